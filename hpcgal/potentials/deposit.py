"""Project particles on the basis of an `Expansion`, and find which harmonics they truly have."""

import numpy as np
from scipy.interpolate import NdBSpline
from scipy.ndimage import uniform_filter1d

from hpcgal.errors import InputError
from hpcgal.potentials.base import SYMMETRIES, Symmetry
from hpcgal.potentials.expansion import EMPTY_REACH, RADIAL_STEP, Expansion, Source, harmonics_of
from hpcgal.potentials.latitudes import DEGREE, Harmonic, latitudes_for
from hpcgal.potentials.shape import implies
from hpcgal.runtime.elementwise import over
from hpcgal.units import G

MAX_ORDER = 16
SHELLS = 12  # of equal numbers of particles, in which the harmonics are measured
SIGNIFICANT = 5.0  # times the shot noise
ASYMMETRY = 0.01  # of a shell's mass
CORE_PARTICLES = 30  # the innermost, which are too few to have a shape
NOISE_SHARE = 0.48  # of a particle's m² that reaches the nodes: the integral of the cubic B-spline's square
FILTER_NODES = 13
BLOCK = 32768


def expand(x: np.ndarray, masses: np.ndarray, symmetry: Symmetry | None, symmetrise: bool) -> Expansion:
    r = np.linalg.norm(x, axis=1)
    present = _significant_harmonics(x, r, masses)
    strong = {harmonic for harmonic, amplitude in present.items() if amplitude > ASYMMETRY}
    found = next(each for each in SYMMETRIES if strong <= set(harmonics_of(each, MAX_ORDER)))
    if symmetry is not None and not implies(found, symmetry) and not symmetrise:
        worst = max(strong - set(harmonics_of(symmetry, MAX_ORDER)), key=present.__getitem__)
        term = f"{'sin' if worst.sine else 'cos'} {worst.m}φ{', odd in z,' * worst.odd}"
        raise InputError(
            f"symmetry: the particles are not {symmetry}: the mean of {term} reaches {present[worst]:.2g} in one "
            "shell. Centre them and turn the bar to x, leave `symmetry` out, or impose it with symmetrise=True"
        )
    symmetry = symmetry or found
    # The next harmonics after the last significant one still hold more signal than noise.
    harmonics = harmonics_of(symmetry, min(max(harmonic.m for harmonic in present) + 2, MAX_ORDER))

    resolution = 2 ** (round(np.log10(len(x) / 1e7)) / 3)
    thinnest = np.quantile(np.abs(over(x[:, 2], r)), 0.2)
    latitudes = latitudes_for(int(np.clip(np.log2(thinnest + 1e-30), -10, -2)), resolution)
    step, core = RADIAL_STEP / (2 * resolution), np.partition(r[r > 0], CORE_PARTICLES)[CORE_PARTICLES]
    log_r = np.arange(np.log(core / 100), np.log(r.max() * EMPTY_REACH), step)

    # Each particle is shared among four radii by a cubic B-spline.
    knots = log_r[0] + step * np.arange(-2, len(log_r) + 2), latitudes.knots
    sums, squares = np.zeros((2, len(log_r) * (len(latitudes.knots) - DEGREE - 1), len(harmonics)))
    outside = np.flatnonzero(r >= core)
    for block in np.split(outside, range(BLOCK, len(outside), BLOCK)):
        places = np.column_stack([np.log(r[block]), np.minimum(np.abs(x[block, 2]) / r[block], 1)])
        shares = NdBSpline.design_matrix(places, knots, (3, DEGREE))
        weights = masses[block, None] * _waves(x[block], r[block], harmonics)
        sums[: shares.shape[1]] += shares.T @ weights
        squares[: shares.shape[1]] += shares.T @ weights**2
    to_modes = np.array([latitudes.eigenfunctions(each).coefficients * (2 if each.m else 1) for each in harmonics])
    per_node = np.einsum("rbh,hbe->rhe", sums.reshape(len(log_r), -1, len(harmonics)), to_modes)
    variance = NOISE_SHARE * np.einsum("rbh,hbe->rhe", squares.reshape(len(log_r), -1, len(harmonics)), to_modes**2)
    # Wiener's filter: each mode but the monopole fades where, over nearby radii, it is mostly shot noise.
    signal, noise = (uniform_filter1d(power, FILTER_NODES, axis=0) for power in (per_node**2, variance))
    kept = np.clip(1 - over(noise, np.maximum(signal, 1e-6 * np.abs(noise))), 0, 1)
    kept[:, 0, 0] = 1
    per_node *= kept
    gaussian = np.exp(3 * log_r - 2.5 * np.exp(2 * log_r) / core**2)
    per_node[:, 0, 0] += masses[r < core].sum() * gaussian / gaussian.sum()
    return Expansion(
        Source(G * per_node / (step * np.exp(log_r))[:, None, None], log_r, latitudes, harmonics), symmetry
    )


def _waves(x: np.ndarray, r: np.ndarray, harmonics: list[Harmonic]) -> np.ndarray:
    """Each harmonic's factor at each particle, without its spline."""
    R = np.hypot(x[:, 0], x[:, 1])
    turn = over(x[:, 0], R) + 1j * over(x[:, 1], R)
    powers = np.vander(turn, harmonics[-1].m + 1, increasing=True).T
    envelopes, side = (1, over(R, r), over(R, r) ** 2), np.sign(x[:, 2])
    return np.column_stack(
        [
            (powers[each.m].imag if each.sine else powers[each.m].real)
            * (envelopes[each.axis_power] * side if each.odd else envelopes[each.axis_power])
            for each in harmonics
        ]
    )


def _significant_harmonics(x: np.ndarray, r: np.ndarray, masses: np.ndarray) -> dict[Harmonic, float]:
    """Those whose mean in some shell stands above the shot noise, with the largest such mean."""
    harmonics = harmonics_of("none", MAX_ORDER)
    largest = np.zeros(len(harmonics))
    for shell in np.array_split(np.argsort(r), SHELLS):
        shell = shell[:: -(-len(shell) // BLOCK)]  # a sample of a large shell is enough
        weights, waves = masses[shell] / masses[shell].sum(), _waves(x[shell], r[shell], harmonics)
        means, noise = np.abs(weights @ waves), np.sqrt(weights**2 @ waves**2)
        largest = np.maximum(largest, np.where(means > SIGNIFICANT * noise, means, 0))
    return {Harmonic(0): 1.0} | {each: mean for each, mean in zip(harmonics, largest, strict=True) if mean}
