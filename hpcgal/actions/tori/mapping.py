"""What kernels ask of torus k of a library: the point at given angles, and the velocities at a given place.

The angles are θ_r = α + f_r, θ_z = β + f_z and θ_φ = φ + f_φ, with each f = A(x, w) sin α + B(x, w) sin 2β.
All results are NaN unless the torus's status is OK.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hpcgal.actions.tori.chart import (
    AZIMUTHAL,
    NO_ACTION,
    RADIAL,
    TWO,
    VERTICAL,
    Index,
    chart_at,
    cos_and_sin,
    root,
    series,
    spheroid_at,
    spheroidal_place,
    velocity,
)
from hpcgal.potentials.meridional import Real
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.single import HALF, ONE, f32

if TYPE_CHECKING:
    from hpcgal.actions.tori.library import Tori

NAN, PER_VOLUME = f32(math.nan), f32((2 * math.pi) ** -3)
MAX_STEPS = 60
STEP_TOLERANCE = f32(3e-4)  # Newton's method is left with about its square


class Phase(NamedTuple):
    x: Real
    sin_alpha: Real
    y: Real
    cos_beta: Real


class Branches(NamedTuple):
    """At one place, (v_R, v_z) = ±(radial_R, radial_z) ± (vertical_R, vertical_z).

    The share of the torus's stars in unit volume is, on each of the two branches with like signs, `like` over
    √((1 − x²)(1 − y²)), and on the other two `unlike` over the same. Both are smooth up to the edges.
    """

    radial_R: Real
    radial_z: Real
    vertical_R: Real
    vertical_z: Real
    v_phi: Real
    like: Real
    unlike: Real


@scalar
def _peak_momenta(tori: Tori, k: Index) -> tuple:
    return TWO * max(tori.actions[k, 0], NO_ACTION), TWO * max(tori.actions[k, 1], NO_ACTION)


@scalar
def _angle_series(tori: Tori, k: Index, part: int, x: Real, y: Real) -> tuple:
    return series(tori.terms, tori.sizes, k, part, x, TWO * y * y - ONE)


@scalar
def _periodic_part(values: tuple, at: Phase) -> tuple:
    """f, and its derivatives by α and β."""
    a, a_x, a_w, b, b_x, b_w = values
    sin, sin2, cos2 = at.sin_alpha, TWO * at.y * at.cos_beta, ONE - TWO * at.y * at.y
    by_alpha = sin * (sin * a_x + sin2 * b_x) - at.x * a
    return sin * a + sin2 * b, by_alpha, TWO * (sin2 * (sin * a_w + sin2 * b_w) + cos2 * b)


@scalar
def _phase(alpha: Real, beta: Real) -> Phase:
    (cos_alpha, sin_alpha), (cos_beta, sin_beta) = cos_and_sin(alpha), cos_and_sin(beta)
    return Phase(-cos_alpha, sin_alpha, sin_beta, cos_beta)


@scalar
def angle_jacobian(tori: Tori, k: Index, at: Phase) -> tuple:
    """f_r, f_z, and the rows of ∂(θ_r, θ_z)/∂(α, β)."""
    f_r, r_alpha, r_beta = _periodic_part(_angle_series(tori, k, RADIAL, at.x, at.y), at)
    f_z, z_alpha, z_beta = _periodic_part(_angle_series(tori, k, VERTICAL, at.x, at.y), at)
    return f_r, f_z, ONE + r_alpha, r_beta, z_alpha, ONE + z_beta


@scalar
def _phase_at_angles(tori: Tori, k: Index, theta_r: Real, theta_z: Real) -> Phase:
    real = type(theta_r)
    alpha, beta, step_alpha, step_beta, smallest = theta_r, theta_z, real(0), real(0), real(math.inf)
    for _ in range(MAX_STEPS):
        f_r, f_z, r_alpha, r_beta, z_alpha, z_beta = angle_jacobian(tori, k, _phase(alpha, beta))
        miss_r, miss_z = theta_r - alpha - f_r, theta_z - beta - f_z
        if miss_r * miss_r + miss_z * miss_z > smallest:  # overshot, so go half of the way back
            step_alpha, step_beta = HALF * step_alpha, HALF * step_beta
            alpha, beta = alpha - step_alpha, beta - step_beta
            continue
        smallest, per_det = miss_r * miss_r + miss_z * miss_z, ONE / (r_alpha * z_beta - r_beta * z_alpha)
        step_alpha = (z_beta * miss_r - r_beta * miss_z) * per_det
        step_beta = (r_alpha * miss_z - z_alpha * miss_r) * per_det
        alpha, beta = alpha + step_alpha, beta + step_beta
        if not abs(step_alpha) + abs(step_beta) > STEP_TOLERANCE:
            return _phase(alpha, beta)
    return _phase(real(NAN), real(NAN))


@scalar
def point_at(tori: Tori, k: Index, theta_r: Real, theta_z: Real, theta_phi: Real) -> tuple:
    """x, y, z, v_x, v_y, v_z. θ_r is 0 at pericentre, and θ_z where the star rises through the plane."""
    real = type(theta_r)
    at = _phase_at_angles(tori, k, theta_r if tori.status[k] == 0 else real(NAN), theta_z)
    chart = chart_at(tori.terms, tori.sizes, k, at.x, at.y)
    place, (p_x, p_y) = spheroid_at(chart.s, chart.tau, tori.focal2[k]), _peak_momenta(tori, k)
    v_R, v_z = velocity(chart, place, p_x * at.sin_alpha, p_y * at.cos_beta)
    R, phi = place.s * place.cos, theta_phi - _periodic_part(_angle_series(tori, k, AZIMUTHAL, at.x, at.y), at)[0]
    (cos, sin), v_phi = cos_and_sin(phi), tori.actions[k, 2] / R
    return R * cos, R * sin, place.major * place.sin, v_R * cos - v_phi * sin, v_R * sin + v_phi * cos, v_z


@scalar
def clipped(x: Real) -> Real:
    return min(max(x, type(x)(-1)), type(x)(1))


@scalar
def locate(tori: Tori, k: Index, R: Real, z: Real, x: Real, y: Real) -> tuple:
    """The (x, y) of a place, searched from the given one: a neighbour's, or else (0, 0).

    The torus reaches the place if |x| < 1 and |y| < 1. Beyond its edges, x and y go on smoothly along the tangents.
    """
    real = type(R)
    s, tau = spheroidal_place(R, z, tori.focal2[k])
    from_x, from_y, stride = clipped(x), clipped(y), real(1)
    for count in range(MAX_STEPS if tori.status[k] == 0 else 0):
        chart = chart_at(tori.terms, tori.sizes, k, from_x, from_y)
        miss_s, miss_tau = (s - chart.s) / chart.det, (tau - chart.tau) / chart.det
        x = from_x + chart.tau_y * miss_s - chart.s_y * miss_tau
        y = from_y + chart.s_x * miss_tau - chart.tau_x * miss_s
        step_x, step_y = clipped(x) - from_x, clipped(y) - from_y
        if not abs(step_x) + abs(step_y) > STEP_TOLERANCE + f32(2.5e-7) * abs(s / chart.s_x):  # the rounding of s
            return x, y
        stride = real(0.25) if count > 20 else (real(0.5) if count > 6 else stride)  # breaks cycles
        from_x, from_y = from_x + stride * step_x, from_y + stride * step_y
    is_outside = tori.status[k] == 0 and max(abs(x), abs(y)) > f32(1.2)
    return (x, y) if is_outside else (real(NAN), real(NAN))


@scalar
def _angle_density(radial: tuple, vertical: tuple, at: Phase) -> Real:
    _, r_alpha, r_beta = _periodic_part(radial, at)
    _, z_alpha, z_beta = _periodic_part(vertical, at)
    return (ONE + r_alpha) * (ONE + z_beta) - r_beta * z_alpha


@scalar
def velocities_at(tori: Tori, k: Index, x: Real, y: Real) -> tuple:
    """The first four of `Branches`, at a third of the cost."""
    chart, zero = chart_at(tori.terms, tori.sizes, k, x, y), type(x)(0)
    place, (p_x, p_y) = spheroid_at(chart.s, chart.tau, tori.focal2[k]), _peak_momenta(tori, k)
    radial_R, radial_z = velocity(chart, place, p_x * root((ONE - x) * (ONE + x)), zero)
    vertical_R, vertical_z = velocity(chart, place, zero, p_y * root((ONE - y) * (ONE + y)))
    return radial_R, radial_z, vertical_R, vertical_z


@scalar
def branches_at(tori: Tori, k: Index, x: Real, y: Real) -> Branches:
    """For |x| ≤ 1 and |y| ≤ 1, as `locate` gives them."""
    x = x if tori.status[k] == 0 else type(x)(NAN)
    sin_alpha, cos_beta = root((ONE - x) * (ONE + x)), root((ONE - y) * (ONE + y))
    chart = chart_at(tori.terms, tori.sizes, k, x, y)
    place = spheroid_at(chart.s, chart.tau, tori.focal2[k])
    radial_R, radial_z, vertical_R, vertical_z = velocities_at(tori, k, x, y)
    radial, vertical, R = (
        _angle_series(tori, k, RADIAL, x, y),
        _angle_series(tori, k, VERTICAL, x, y),
        place.s * place.cos,
    )
    scale = PER_VOLUME * place.major / (R * place.size2 * (ONE + place.cos) * chart.det)
    like = scale * _angle_density(radial, vertical, Phase(x, sin_alpha, y, cos_beta))
    unlike = scale * _angle_density(radial, vertical, Phase(x, sin_alpha, y, -cos_beta))
    return Branches(radial_R, radial_z, vertical_R, vertical_z, tori.actions[k, 2] / R, like, unlike)


@Map
def map_angles(i: int, tori: Tori, index: Array, angles: Array, xv: Array) -> None:
    point = point_at(tori, np.uint64(index[i]), angles[0, i], angles[1, i], angles[2, i])
    xv[0, i], xv[1, i], xv[2, i], xv[3, i], xv[4, i], xv[5, i] = point


@Map
def find_branches(i: int, tori: Tori, index: Array, places: Array, out: Array) -> None:
    """`out` has shape (4, 4, n): for each branch, v_R, v_z, v_φ and the density."""
    k, real = np.uint64(index[i]), type(places[0, i])
    x, y = locate(tori, k, places[0, i], places[1, i], real(0), real(0))
    is_outside = abs(x) >= ONE or abs(y) >= ONE
    found = branches_at(tori, k, real(NAN) if is_outside else x, y)
    for branch in range(4):
        out_or_in, up_or_down = -ONE if branch & 1 else ONE, -ONE if branch & 2 else ONE
        out[branch, 0, i] = out_or_in * found.radial_R + up_or_down * found.vertical_R
        out[branch, 1, i] = out_or_in * found.radial_z + up_or_down * found.vertical_z
        smooth = found.like if out_or_in == up_or_down else found.unlike
        density = real(0) if is_outside else smooth / root((ONE - x * x) * (ONE - y * y))
        out[branch, 2, i], out[branch, 3, i] = found.v_phi, density


@Map
def find_offsets(i: int, tori: Tori, stars: Array, out: Array) -> None:
    """The actions of star i, given as R, z, v_R and v_z, less those of torus i, to first order."""
    k, real = np.uint64(i), type(stars[0, i])
    x, y = locate(tori, k, stars[0, i], stars[1, i], real(0), real(0))
    chart = chart_at(tori.terms, tori.sizes, k, clipped(x), clipped(y))
    s, tau = spheroidal_place(stars[0, i], stars[1, i], tori.focal2[k])
    _, major, cos, sin, _ = spheroid_at(s, tau, tori.focal2[k])
    p_s = stars[2, i] * cos + stars[3, i] * s * sin / major
    p_tau = (ONE + cos) * (stars[3, i] * major * cos - stars[2, i] * s * sin)
    peak_x, peak_y = _peak_momenta(tori, k)
    sin_alpha = (chart.s_x * p_s + chart.tau_x * p_tau) / peak_x + NO_ACTION  # gives the very centre a phase
    cos_beta = (chart.s_y * p_s + chart.tau_y * p_tau) / peak_y + NO_ACTION

    # The oscillators' own actions differ from the torus's by the transposed Jacobian of the angles times the offset.
    radial, vertical = root(x * x + sin_alpha * sin_alpha), root(y * y + cos_beta * cos_beta)
    at = Phase(x / radial, sin_alpha / radial, y / vertical, cos_beta / vertical)
    _, _, r_alpha, r_beta, z_alpha, z_beta = angle_jacobian(tori, k, at)
    more_x, more_y = HALF * peak_x * (radial * radial - ONE), HALF * peak_y * (vertical * vertical - ONE)
    per_det = ONE / (r_alpha * z_beta - r_beta * z_alpha)
    out[0, i] = (z_beta * more_x - z_alpha * more_y) * per_det
    out[1, i] = (r_alpha * more_y - r_beta * more_x) * per_det
