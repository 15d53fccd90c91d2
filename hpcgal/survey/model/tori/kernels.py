"""The line-of-sight integral of a torus and a star: LOSI of McMillan & Binney (2013), eq. 27.

A sightline is cut into panels. The torus is found at the ends of those that it may contribute to. Between them, only
smooth things are interpolated: its coordinates x and y, and the factors of √(1 − x²) and √(1 − y²) in its velocities
and density. The roots and the Gaussians are evaluated at every node of the quadrature.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from hpcgal.actions.tori import Tori
from hpcgal.actions.tori.chart import Index, root
from hpcgal.actions.tori.mapping import branches_at, locate, velocities_at
from hpcgal.runtime.devices import Array
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.single import HALF, ONE, ZERO, f32
from hpcgal.survey.model.kernels import exp

MIN_NODES, MAX_NODES = 16, 1024
NODES_PER_ERROR = f32(1.3)  # that the velocity moves through in a panel
# The smooth factors are read just inside an edge, where the roots that multiply them can still be divided out.
INSIDE, TINY = f32(0.9995), f32(1e-7)
# Nodes are summed as integers, since a CPU does not vectorise a sum of floats. No sum reaches 2⁷.
FIXED_POINT, CHI2_FIXED_POINT, MAX_CHI2 = f32(2**24), f32(2**16), f32(1000)


class Panels(NamedTuple):
    """Star i has the knots from `first[i]` to before `first[i + 1]`. A panel has the number of its nearer knot."""

    first: Array
    stars: Array  # ϖ/σ, 1/σ, the Gaussians' normalisation, and the least and largest L_z
    knots: Array  # distance, R, z, F; then for each measured axis, over its error: e_R, e_z, v per L_z, the measurement
    limits: Array  # of a panel: see `_may_matter`


class Knot(NamedTuple):
    """A torus at one distance. With a = ±√(1 − x²) and b = ±√(1 − y²), the density is (even + odd a b)/|a b|.

    Each axis's misfit is the sum of a triple times (1, a, b); for a proper motion, over the distance.
    """

    distance: f32
    x: f32
    y: f32
    luminosity: f32
    even: f32
    odd: f32
    away: tuple
    first: tuple
    second: tuple


def quadrature_rules() -> np.ndarray:
    """Nodes and weights on (0, 1), for 16, 32, 64, ... nodes in turn: Gauss's, in u, with t = 3u² − 2u³.

    That map cancels an inverse square root at either end.
    """
    rules = []
    for count in MIN_NODES * 2 ** np.arange((MAX_NODES // MIN_NODES).bit_length()):
        nodes, weights = roots_legendre(count)
        u = (nodes + 1) / 2
        rules.append([u * u * (3 - 2 * u), 3 * u * (1 - u) * weights])
    return np.hstack(rules)


@scalar
def _misfit_terms(knots: Array, j: Index, column: int, momentum: f32, radial: tuple, vertical: tuple) -> tuple:
    outwards, upwards = knots[j, column], knots[j, column + 1]
    return (
        knots[j, column + 2] * momentum - knots[j, column + 3],
        outwards * radial[0] + upwards * radial[1],
        outwards * vertical[0] + upwards * vertical[1],
    )


@scalar
def _inside(x: f32) -> tuple:
    """The nearest x that is not on an edge, and 1/√(1 − x²) there."""
    inner = min(max(x, -INSIDE), INSIDE)
    return inner, ONE / root((ONE - inner) * (ONE + inner))


@scalar
def _knot(tori: Tori, k: Index, knots: Array, j: Index, x: f32, y: f32) -> Knot:
    """Without its density, which few knots need."""
    x, y = locate(tori, k, knots[j, 1], knots[j, 2], x, y)
    (inner_x, per_a), (inner_y, per_b) = _inside(x), _inside(y)
    found, momentum = velocities_at(tori, k, inner_x, inner_y), tori.actions[k, 2]
    radial, vertical = (found[0] * per_a, found[1] * per_a), (found[2] * per_b, found[3] * per_b)
    away = _misfit_terms(knots, j, 4, momentum, radial, vertical)
    first = _misfit_terms(knots, j, 8, momentum, radial, vertical)
    second = _misfit_terms(knots, j, 12, momentum, radial, vertical)
    return Knot(knots[j, 0], x, y, knots[j, 3], ZERO, ZERO, away, first, second)


@scalar
def _with_density(tori: Tori, k: Index, at: Knot) -> Knot:
    if at.even != ZERO:
        return at
    (inner_x, per_a), (inner_y, per_b) = _inside(at.x), _inside(at.y)
    found = branches_at(tori, k, inner_x, inner_y)
    even, odd = HALF * (found.like + found.unlike), HALF * (found.like - found.unlike) * per_a * per_b
    return Knot(at.distance, at.x, at.y, at.luminosity, even, odd, at.away, at.first, at.second)


@scalar
def _mix(near: f32, far: f32, t: f32) -> f32:
    return near + t * (far - near)


@scalar
def _mix_terms(near: tuple, far: tuple, t: f32) -> tuple:
    return _mix(near[0], far[0], t), _mix(near[1], far[1], t), _mix(near[2], far[2], t)


@scalar
def _between(near: Knot, far: Knot, t: f32) -> Knot:
    return Knot(
        _mix(near.distance, far.distance, t),
        _mix(near.x, far.x, t),
        _mix(near.y, far.y, t),
        _mix(near.luminosity, far.luminosity, t),
        _mix(near.even, far.even, t),
        _mix(near.odd, far.odd, t),
        _mix_terms(near.away, far.away, t),
        _mix_terms(near.first, far.first, t),
        _mix_terms(near.second, far.second, t),
    )


@scalar
def _within_edges(near: f32, far: f32) -> tuple:
    """The range of t in which a coordinate lies between −1 and 1."""
    per_change = ONE / (far - near if abs(far - near) > TINY else TINY)
    one, other = (-ONE - near) * per_change, (ONE - near) * per_change
    return min(one, other), max(one, other)


@scalar
def _complement(x: f32) -> f32:
    return root(max((ONE - x) * (ONE + x), TINY))


@scalar
def _swing(near: f32, far: f32) -> f32:
    """How far √(1 − x²) moves."""
    middle = _complement(HALF * (near + far))
    return abs(_complement(near) - middle) + abs(_complement(far) - middle)


@scalar
def _travel(near: tuple, far: tuple, swing_a: f32, swing_b: f32) -> f32:
    """The square of how far a misfit can move."""
    change = abs(far[0] - near[0]) + abs(far[1] - near[1]) + abs(far[2] - near[2])
    change += abs(near[1]) * swing_a + abs(near[2]) * swing_b
    return change * change


@scalar
def _path(near: Knot, far: Knot) -> f32:
    """Through how many errors a branch's velocity can move."""
    a, b = _swing(near.x, far.x), _swing(near.y, far.y)
    across = _travel(near.first, far.first, a, b) + _travel(near.second, far.second, a, b)
    return root(_travel(near.away, far.away, a, b) + across / (near.distance * near.distance))


@scalar
def _chi2(at: Knot, a: f32, b: f32, per_square: f32) -> f32:
    away = at.away[0] + at.away[1] * a + at.away[2] * b
    first = at.first[0] + at.first[1] * a + at.first[2] * b
    second = at.second[0] + at.second[1] * a + at.second[2] * b
    return away * away + (first * first + second * second) * per_square


@scalar
def _min_misfit(at: Knot) -> f32:
    a, b, per_square = _complement(at.x), _complement(at.y), ONE / (at.distance * at.distance)
    like = min(_chi2(at, a, b, per_square), _chi2(at, -a, -b, per_square))
    return root(min(like, min(_chi2(at, a, -b, per_square), _chi2(at, -a, b, per_square))))


@scalar
def _integrate(near: Knot, far: Knot, parallax: f32, per_error: f32, path: f32, rules: Array) -> tuple:
    """The integral between two knots that the torus reaches, and the least χ² of the velocities there."""
    count = MIN_NODES
    while f32(count) < NODES_PER_ERROR * path and count < MAX_NODES:
        count *= 2
    min_parallax_misfit = max(max(parallax - per_error / near.distance, per_error / far.distance - parallax), ZERO)
    largest = max(near.even + abs(near.odd), far.even + abs(far.odd)) * far.distance * far.distance
    largest *= max(max(near.luminosity, far.luminosity), f32(1e-20))
    largest /= _complement(HALF * (near.x + far.x)) * _complement(HALF * (near.y + far.y))
    scale, total, lowest = FIXED_POINT / largest, np.int32(0), np.int32(MAX_CHI2 * CHI2_FIXED_POINT)
    for node in range(np.uint64(count - MIN_NODES), np.uint64(2 * count - MIN_NODES)):
        at = _between(near, far, rules[0, node])
        a, b, per_distance = _complement(at.x), _complement(at.y), ONE / at.distance
        misfit, per_square = parallax - per_error * per_distance, per_distance * per_distance
        shift = HALF * (min_parallax_misfit - misfit) * (min_parallax_misfit + misfit)
        up_out, down_in = _chi2(at, a, b, per_square), _chi2(at, -a, -b, per_square)
        down_out, up_in = _chi2(at, a, -b, per_square), _chi2(at, -a, b, per_square)
        like, unlike = (
            exp(shift - HALF * up_out) + exp(shift - HALF * down_in),
            exp(shift - HALF * down_out) + exp(shift - HALF * up_in),
        )
        density = at.even * (like + unlike) / (a * b) + at.odd * (like - unlike)
        term = scale * rules[1, node] * density * at.luminosity * at.distance * at.distance
        total = np.int32(total + np.int32(term + HALF))
        best = min(min(min(up_out, down_in), min(down_out, up_in)), MAX_CHI2)
        lowest = min(lowest, np.int32(best * CHI2_FIXED_POINT))
    length = (far.distance - near.distance) * exp(-HALF * min_parallax_misfit * min_parallax_misfit)
    return f32(total) * length / scale, f32(lowest) / CHI2_FIXED_POINT


@scalar
def _may_matter(summary: Array, k: Index, limits: Array, j: Index) -> bool:
    """Whether a torus's L_z, energy and bounds suit a panel.

    Columns 0 to 8 are the range of L_z, 1/2R², the range of E − L_z²/2R², the least |z|, the range of R, and the
    largest χ². The rest serve when the line-of-sight speed u is free, and adds h u to L_z and u²/2 to E − Ω L_z: they
    are Ω, 2h², and the ranges of those two without u.
    """
    momentum, lowest, highest = summary[k, 0], summary[k, 1], summary[k, 2]
    spin = momentum * momentum * limits[j, 2]
    in_momentum = (momentum >= limits[j, 0]) & (momentum <= limits[j, 1])
    in_energy = (highest - spin >= limits[j, 3]) & (lowest - spin <= limits[j, 4])
    in_space = (summary[k, 5] >= limits[j, 5]) & (summary[k, 4] >= limits[j, 6]) & (summary[k, 3] <= limits[j, 7])
    if not in_momentum & in_energy & in_space:
        return False
    turning, below, above = limits[j, 9] * momentum, limits[j, 11] - momentum, momentum - limits[j, 12]
    nearest, farthest = max(max(below, above), ZERO), min(below, above)
    fast_enough = nearest * nearest <= limits[j, 10] * (highest - turning - limits[j, 13])
    return fast_enough & (farthest * farthest >= limits[j, 10] * (lowest - turning - limits[j, 14]))


@Map
def sightline_integrals(
    i: int, out: Array, start: int, tori: Tori, summary: Array, panels: Panels, rules: Array
) -> None:
    """`out` has a row for each star from `start`, and a column for each torus. It is NaN where a torus is not found.

    A row of `summary` is L_z, the least and largest energy, and the torus's bounds.
    """
    row, k = np.uint64(i) // np.uint64(out.shape[1]), np.uint64(i) % np.uint64(out.shape[1])
    star, momentum = np.uint64(row + np.uint64(start)), summary[k, 0]
    stars, knots, limits = panels.stars, panels.knots, panels.limits
    out[row, k] = ZERO
    if not stars[star, 3] <= momentum <= stars[star, 4]:
        return
    total, matters, is_known, nothing = ZERO, False, False, (ZERO, ZERO, ZERO)
    far = Knot(ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, nothing, nothing, nothing)
    for j in range(np.uint64(panels.first[star]), np.uint64(panels.first[star + np.uint64(1)] - 1)):
        if not _may_matter(summary, k, limits, j):
            is_known = False
            continue
        near = far if is_known else _knot(tori, k, knots, j, far.x, far.y)
        far, is_known = _knot(tori, k, knots, np.uint64(j + 1), near.x, near.y), True
        if not abs(near.x + near.y + far.x + far.y) < f32(np.inf):
            out[row, k] = f32(np.nan)
            return
        in_x, in_y = _within_edges(near.x, far.x), _within_edges(near.y, far.y)
        enters, leaves = max(max(in_x[0], in_y[0]), ZERO), min(min(in_x[1], in_y[1]), ONE)
        if not enters < leaves:
            continue
        entry, way_out = _between(near, far, enters), _between(near, far, leaves)
        path = _path(entry, way_out)
        if _min_misfit(entry) + _min_misfit(way_out) - path > f32(2) * (root(limits[j, 8]) + ONE):
            continue
        near, far = _with_density(tori, k, near), _with_density(tori, k, far)
        entry, way_out = _between(near, far, enters), _between(near, far, leaves)
        part, lowest = _integrate(entry, way_out, stars[star, 0], stars[star, 1], path, rules)
        total, matters = total + part, matters or lowest < limits[j, 8]
    if matters:
        out[row, k] = total * stars[star, 2]
