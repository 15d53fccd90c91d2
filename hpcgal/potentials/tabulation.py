"""Make the table that `harmonics` reads, from any potential's values."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Potential, is_built_in
from hpcgal.potentials.disc import Disc
from hpcgal.potentials.expansion import Expansion
from hpcgal.potentials.harmonics import POLE, Harmonics
from hpcgal.potentials.solved import Solved, SolvedMean
from hpcgal.runtime.patches import PATCH

INNER, OUTER = 1e-6, 1e6  # kpc
CELL = 0.25  # its side in ln r, and in v
PLANE = 1 / 256  # the μ below which cells stop shrinking, unless a part is thinner
DEGREE = PATCH - 1
REPEATS = 4  # of each knot, which leaves 3 continuous derivatives
# A harmonic fades out of the table where its force is this share of the whole. Most cells then need few.
FAINT_IF_SOLVED, FAINT_IF_GIVEN = 5e-6, 1e-10
SLACK_FROM = 16  # above this m the share rises with m, to about that at which a solver drops its last harmonics
ROUNDING = 1e-14  # of Φ
MORE_ORDERS = 2.5  # times a given function's `azimuthal_order`, which leaves out more than an orbit may
MAX_ORDERS = {"axisymmetric": 0, "triaxial": 96, "bisymmetric": 48, "none": 24}  # for that: 49 azimuths


def tabulate(solved: Sequence[Potential], given: Sequence[Potential]) -> Harmonics:
    """The sum of the parts, over the radii at which it is finite. `given` are those known only as functions."""
    inner, outer = _finite_radii(given) if given else (INNER, OUTER)
    cell, plane = map(min, zip((CELL, PLANE), (CELL, PLANE), *map(_finest, solved), strict=True))
    length, height = math.log(outer / inner), math.log((1 + 1 / plane) / (1 - 1 / POLE))
    rows, columns = math.ceil(length / cell), math.ceil(height / CELL)
    sides = (1, -1) if any(part.symmetry == "none" for part in (*solved, *given)) else (1,)
    # The samples stop short of the axis, where harmonics vanish.
    radial, angular = _Spline(rows), _Spline(columns, flat_start=len(sides) == 1, end=columns - 0.03)
    log_r, growth = radial.nodes * (length / rows), np.exp(angular.nodes * (height / columns))
    r, mu = inner * np.exp(log_r), (growth - 1) / (1 / plane + growth / POLE)

    terms: dict[int, np.ndarray] = {}
    orders = [part.azimuthal_order for part in solved]
    orders += [min(int(MORE_ORDERS * part.azimuthal_order), MAX_ORDERS[part.symmetry]) for part in given]
    for part, highest in zip((*solved, *given), orders, strict=True):
        for side, sign in enumerate(sides):
            for order, values in _fourier_terms(part, highest, r, sign * mu).items():
                terms.setdefault(order, np.zeros((len(r), len(sides), len(mu))))[:, side] += values
    if not all(np.isfinite(values).all() for values in terms.values()):
        raise InputError(f"potential: is not finite at some points between {inner:.3g} and {outer:.3g} kpc")

    force = np.abs(np.gradient(terms[0], log_r, axis=0)).max(axis=(1, 2))  # r ∂Φ/∂r
    faint = (FAINT_IF_GIVEN if given else FAINT_IF_SOLVED) * force + ROUNDING * np.abs(terms[0]).max(axis=(1, 2))
    for order, values in terms.items():
        weights = angular.weights(radial.weights(values / (1 - mu**2) ** (_axis_power(order) / 2)).T).T
        terms[order] = _faded(weights, faint[:, None, None] / min(abs(order), SLACK_FROM)) if order else weights
    patches, series, places = _laid_out(terms, radial, angular)
    centre = patches[0, 0] - patches[0, PATCH] * rows / length / 2
    numbers = inner, outer, plane, rows, columns, len(sides), rows / length, columns / height, centre
    return Harmonics(patches, series, places, *map(float, numbers))


def _finest(part: Potential) -> tuple[float, float]:
    """The cell in ln r, and the `plane`, that keep all that a solved part holds."""
    if isinstance(part, Disc):
        return CELL, part.scale_height / (part.scale_length + math.sqrt(part.scale_length * part.hole_radius)) / 2
    if isinstance(part, SolvedMean):
        cell, plane = _finest(part.model)
        return cell / 2, plane  # with no harmonics it can afford more cells
    solution = part._solution if isinstance(part, Solved) else part
    if not isinstance(solution, Expansion):
        return CELL, PLANE
    return max(4.2 * solution.radial_step, CELL / 2), solution.first_knot


def _axis_power(order: int) -> int:
    return 2 - order % 2 if order else 0


def _laid_out(weights: dict[int, np.ndarray], radial: _Spline, angular: _Spline) -> tuple[np.ndarray, ...]:
    """The `patches`, `series` and `places` of a table, from the weights of its B-splines for each order."""
    shape = len(radial.own), weights[0].shape[1], len(angular.own)
    counts = {0: np.ones(shape, int)}
    for order in sorted(weights.keys() - {0}, key=abs):
        needed = (weights[order] != 0)[radial.own].any(axis=1)[..., angular.own].any(axis=-1)
        if needed.any():
            first = _axis_power(order) * np.sign(order)
            counts.setdefault(first, np.zeros(shape, int))[needed] = (abs(order) + 1) // 2
    lengths = np.array(list(counts.values()))
    starts = np.cumsum(lengths).reshape(lengths.shape) - lengths
    patches = _aligned(lengths.sum())
    for first, start, length in zip(counts, starts, lengths, strict=True):
        for term in range(length.max()):
            row, side, column = cells = np.nonzero(length > term)
            own = weights[first + 2 * term * np.sign(first)][
                radial.own[row, :, None], side[:, None, None], angular.own[column, None]
            ]
            # Differences keep the rounding of a deep potential out of its gradient.
            powers = radial.to_powers[row] @ (own - own[:, :1, :1]) @ angular.to_powers[column].swapaxes(1, 2)
            powers[:, 0, 0] += own[:, 0, 0]
            powers[(column == 0) & (shape[1] == 1), :, 1] = 0  # even rounding must leave no force across the plane
            patches[start[cells] + term] = powers.reshape(-1, PATCH**2)
    places = np.stack([starts[1:], lengths[1:]], axis=1).reshape(-1, math.prod(shape)).T
    return patches, np.array(list(counts)[1:], np.int64), np.ascontiguousarray(places, float)


def _longest_run(good: np.ndarray) -> tuple[int, int]:
    """The start and the stop of the longest slice that is all true."""
    gaps = np.flatnonzero(np.r_[True, ~good, True])
    longest = np.diff(gaps).argmax()
    return gaps[longest], gaps[longest + 1] - 1


def _finite_radii(parts: Sequence[Potential]) -> tuple[float, float]:
    """The longest stretch over which a user's function has values."""
    r = np.geomspace(INNER, OUTER, 241)[:, None]
    with np.errstate(all="ignore"):
        values = sum(part.potential_xyz(r * [0.8, 0.48, 0], r * [0.6, 0.36, 0], r * [0, 0.8, 1]) for part in parts)
    first, end = _longest_run(np.isfinite(values).all(axis=1))
    if end < first + 2:
        raise InputError(f"potential: is not finite anywhere between {INNER:g} and {OUTER:g} kpc")
    return float(r[first, 0]), float(r[end - 1, 0])


def _fourier_terms(part: Potential, highest: int, r: np.ndarray, mu: np.ndarray) -> dict[int, np.ndarray]:
    """The factor of each cos mφ, and under −m of each sin mφ, that the part's symmetry allows."""
    if isinstance(part, Expansion) and is_built_in(part):
        return part.fourier_terms(r, mu)
    if isinstance(part, Solved) and is_built_in(part) and isinstance(part._solution, Expansion):
        return {order: part._amplitude * values for order, values in part._solution.fourier_terms(r, mu).items()}
    R, z = np.outer(r, np.sqrt(1 - mu**2)), np.outer(r, mu)
    with np.errstate(all="ignore"):
        if part.symmetry == "axisymmetric":
            return {0: part.potential_at(R, z)}
        orders = list(range(0, highest + 1, 1 if part.symmetry == "none" else 2))
        if part.symmetry != "triaxial":
            orders += [-order for order in orders[1:]]
        sector = {"triaxial": np.pi / 2, "bisymmetric": np.pi, "none": 2 * np.pi}[part.symmetry]
        angles = (np.arange(len(orders)) + 0.5) / len(orders) * sector
        waves = np.array([np.cos(order * angles) if order >= 0 else np.sin(-order * angles) for order in orders])
        values = np.array([part.potential_xyz(R * np.cos(angle), R * np.sin(angle), z) for angle in angles])
        mean = values.mean(axis=0)
        factors = np.tensordot(waves[1:] * (2 / len(angles)), values - mean, 1)
    return dict(zip(orders, [mean, *factors], strict=True))


def _faded(weights: np.ndarray, faint: np.ndarray) -> np.ndarray:
    """Zero where they are faint, with no step, and nearly unchanged elsewhere. The spline stays as smooth as it was."""
    size = np.abs(weights)
    if weights.shape[1] == 2:  # a term that is odd in z vanishes in the plane, where its force is greatest
        size = size.max(axis=(1, 2), keepdims=True)
    share = np.square(faint / np.maximum(size, faint + 1e-300))
    return np.where(size > faint, weights * (1 - share * share), 0)


class _Spline:
    """On [0, `cells`], with knots at the whole numbers."""

    def __init__(self, cells: int, flat_start: bool = False, end: float = np.inf) -> None:
        from scipy.interpolate import BSpline

        self._knots = knots = np.r_[[0.0] * PATCH, np.repeat(np.arange(1, cells), REPEATS), [cells] * PATCH]
        nodes = np.minimum(np.convolve(knots[1:-1], np.ones(DEGREE), "valid") / DEGREE, end)  # Greville's
        self.nodes, self._flat_start = np.delete(nodes, 1) if flat_start else nodes, flat_start
        self.own = REPEATS * np.arange(cells)[:, None] + np.arange(PATCH)  # the B-splines that reach into each cell
        every_eighth = BSpline(knots, np.eye(PATCH)[np.arange(len(nodes)) % PATCH], DEGREE)
        powers = np.stack([every_eighth(np.arange(cells), power) / math.factorial(power) for power in range(PATCH)], 1)
        self.to_powers = np.take_along_axis(powers, self.own[:, None] % PATCH, axis=2)

    def weights(self, values: np.ndarray) -> np.ndarray:
        """Of the B-splines, from values at the `nodes` along the first axis."""
        from scipy.interpolate import make_interp_spline

        ends = ([(1, np.zeros(values.shape[1:]))], None) if self._flat_start else None
        return make_interp_spline(self.nodes, values, DEGREE, self._knots, ends).c


def _aligned(count: int) -> np.ndarray:
    """Patches none of whose rows straddles two cache lines."""
    room = np.empty(count * PATCH**2 + PATCH)
    return room[-room.ctypes.data // 8 % PATCH :][: count * PATCH**2].reshape(count, -1)
