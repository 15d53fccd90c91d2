"""A star in prolate spheroidal coordinates, and its momenta along the two coordinate lines through it.

With R = s cos ψ, |z| = √(s² + Δ²) sin ψ and D = s² + Δ² cos²ψ, the Stäckel approximation (Binney 2012, as used by
McMillan & Binney 2013) gives on either line

    p² = C + 2D (E − Φ) − L_z²/w,

where w is s²/(s² + Δ²) on the radial line and cos²ψ on the vertical one. Nothing here is singular at Δ = 0. The
vertical line is measured by τ = tan(ψ/2), which needs no trigonometry.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hpcgal.actions.focus import Focus, focal_square
from hpcgal.potentials.meridional import Meridional, Place, Real, place, value, value_and_slopes, value_in_plane
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import look_up, scalar
from hpcgal.runtime.single import HALF, ONE, ZERO, f32

TWO = f32(2)

OK, UNBOUND, NOT_FINITE, UNRESOLVED = map(np.int32, range(4))


class StaeckelModel(NamedTuple):
    """A potential, and the limits of the arithmetic."""

    table: Meridional
    focus: Focus
    inner: Real
    outer: Real
    escape_energy: Real  # Φ at `outer`
    rounding: Real  # the relative error of an energy
    tolerance: Real  # a search for a turning point ends with a step this small, relative to the orbit
    axis_tolerance: Real  # a search has reached the axis when this share of the way is left
    min_action: Real  # the smallest that is resolved, if the orbit comes within `inner` of the centre


class CylindricalPoint(NamedTuple):
    """Mirrored to z ≥ 0."""

    R: Real
    z: Real
    r: Real
    v_R: Real
    v_z: Real
    v_phi: Real
    is_finite: Real


class LocalPotential(NamedTuple):
    Phi: Real
    by_r: Real
    by_mu: Real
    kinetic: Real
    third: Real


class SpheroidalOrbit(NamedTuple):
    focal2: Real
    s: Real
    tau: Real
    Phi: Real
    kinetic: Real
    L_z: Real
    p_radial: Real
    p_vertical: Real
    c_radial: Real
    c_vertical: Real
    by_s: Real  # ∂Φ/∂s
    by_tau: Real
    speed2: Real  # about v_c²
    status: np.int32


class LinePoint(NamedTuple):
    """A point on the radial or the vertical coordinate line."""

    cell: np.int32
    along_r: Real
    along_mu: Real
    size2: Real  # D
    weight: Real  # w
    measure: Real  # the derivative, by s or τ, of the coordinate that p belongs to


@scalar
def root(x: Real) -> Real:
    return type(x)(math.sqrt(x if x > ZERO else type(x)(0)))


@look_up
def read(i: int, xv: Array) -> tuple:
    return xv[0, i], xv[1, i], xv[2, i], xv[3, i], xv[4, i], xv[5, i]


@scalar
def to_cylindrical(point: tuple, model: StaeckelModel) -> CylindricalPoint:
    x, y, z, v_x, v_y, v_z = point
    is_finite = abs(x) + abs(y) + abs(z) + abs(v_x) + abs(v_y) + abs(v_z) < f32(math.inf)
    # Just off the axis, every direction is defined.
    offset = model.rounding * (abs(z) + model.inner)
    x = offset if abs(x) + abs(y) < offset else x
    R2 = x * x + y * y
    R = root(R2)
    v_R, v_phi = (x * v_x + y * v_y) / R, (x * v_y - y * v_x) / R
    return CylindricalPoint(R, abs(z), root(R2 + z * z), v_R, -v_z if z < ZERO else v_z, v_phi, type(R)(is_finite))


@scalar
def place_star(star: CylindricalPoint, model: StaeckelModel) -> Place:
    return place(star.r, star.z / star.r, model.table)


@look_up
def local_potential(star: CylindricalPoint, at: Place, model: StaeckelModel) -> LocalPotential:
    Phi, by_r, by_mu = value_and_slopes(at, model.table)
    kinetic = HALF * (star.v_R * star.v_R + star.v_z * star.v_z + star.v_phi * star.v_phi)
    # The third integral for Δ = 0: L² − L_z² + 2r² (Φ − Φ in the plane).
    swing, tilt = star.R * star.v_z - star.z * star.v_R, star.z * star.v_phi
    third = swing * swing + tilt * tilt + TWO * star.r * star.r * (Phi - value_in_plane(at, model.table))
    return LocalPotential(Phi, by_r, by_mu, kinetic, third)


@scalar
def choose_focus(here: LocalPotential, model: StaeckelModel) -> Real:
    return focal_square(here.Phi + here.kinetic, here.third, model.focus)


@scalar
def to_spheroidal(star: CylindricalPoint, here: LocalPotential, focal2: Real, model: StaeckelModel) -> SpheroidalOrbit:
    R, z, r, v_R, v_z, v_phi, is_finite = star
    excess = r * r - focal2
    larger = HALF * (abs(excess) + root(excess * excess + f32(4) * focal2 * R * R))
    s2 = larger if excess > ZERO else focal2 * R * R / larger
    s, major = root(s2), root(s2 + focal2)
    cos, sin, per_r = R / s, z / major, ONE / r

    p_radial, p_vertical = v_R * major * cos + v_z * s * sin, v_z * major * cos - v_R * s * sin
    speed2 = max(abs(r * here.by_r), model.rounding * abs(here.Phi))
    c_radial = -p_vertical * p_vertical - v_phi * v_phi * s2 * sin * sin
    c_vertical = -p_radial * p_radial - v_phi * v_phi * focal2 * cos * cos

    by_s = s * per_r * (here.by_r - here.by_mu * z * focal2 * cos * cos * per_r * per_r / (s2 + focal2))
    by_tau = (ONE + cos) * cos * per_r * (here.by_r * focal2 * sin + here.by_mu * major * s2 * per_r * per_r)
    is_bound = (here.Phi + here.kinetic < model.escape_energy) & (r < model.outer)
    status = (OK if is_bound else UNBOUND) if is_finite > ZERO else NOT_FINITE
    return SpheroidalOrbit(
        focal2, s, sin / (ONE + cos), here.Phi, here.kinetic, R * v_phi,
        p_radial, p_vertical, c_radial, c_vertical, by_s, by_tau, speed2, status,
    )  # fmt: skip


@scalar
def cos_and_sin(tau: Real) -> tuple[Real, Real]:
    scale = ONE / (ONE + tau * tau)
    return (ONE - tau) * (ONE + tau) * scale, TWO * tau * scale


@scalar
def point_on_line(x: Real, orbit: SpheroidalOrbit, is_vertical: bool, model: StaeckelModel) -> LinePoint:
    """The point where τ, or else s, is x."""
    s = orbit.s if is_vertical else x
    cos, sin = cos_and_sin(x if is_vertical else orbit.tau)
    s2 = s * s
    major, r = root(s2 + orbit.focal2), root(s2 + orbit.focal2 * sin * sin)
    shared = ONE / (major * r)
    per_major = shared * r
    lean = cos if is_vertical else s * per_major
    cell, along_r, along_mu, _, _ = place(r, sin * major * major * shared, model.table)
    measure = ONE + cos if is_vertical else per_major
    return LinePoint(cell, along_r, along_mu, s2 + orbit.focal2 * cos * cos, lean * lean, measure)


@look_up
def potential_at(point: LinePoint, model: StaeckelModel) -> Real:
    return value(point.cell, point.along_r, point.along_mu, model.table)


@scalar
def weighted_p2(point: LinePoint, Phi: Real, orbit: SpheroidalOrbit, is_vertical: bool) -> Real:
    """w p², which unlike p² is finite on the axis."""
    constant = orbit.c_vertical if is_vertical else orbit.c_radial
    return point.weight * (constant + TWO * point.size2 * (orbit.Phi - Phi + orbit.kinetic)) - orbit.L_z * orbit.L_z
