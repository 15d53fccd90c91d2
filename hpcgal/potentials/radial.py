"""The radial half of Poisson's equation, for one angular mode of degree l, on an even grid in x = ln r.

With the source S = 4πG r² ρ, the equation is Φ″ + Φ′ − l(l + 1) Φ = S. Its solution is −(within + beyond) / (2l + 1),
where `within` sums S (r′/r)^(l+1) dx′ over the shells inside r, and `beyond` sums S (r/r′)^l dx′ over those outside.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import hyp1f1

from hpcgal.runtime.elementwise import over

STENCIL = np.arange(-2, 4)  # the nodes whose polynomial stands for the source between nodes 0 and 1
MARGIN = 2  # the nodes of the source past each end of the grid


class Extrapolation(NamedTuple):
    """Past either end of the grid, Φ tends to its limit as the power of r that keeps the mean force continuous."""

    ends: tuple[float, float]  # in ln r
    central_potential: float
    powers: tuple[float, float]

    def place(self, r2: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The nearest ln r on the grid; and limit, power and factor in Φ = limit + factor (Φ_there − limit)."""
        with np.errstate(divide="ignore"):
            log_r = np.log(r2) / 2
        clipped = np.clip(log_r, *self.ends)
        power = np.select([log_r < clipped, log_r > clipped], self.powers)
        limit = np.where(log_r < clipped, self.central_potential, 0)
        return clipped, limit, power, np.exp(power * (log_r - clipped))


class Modes(NamedTuple):
    """The potential of each mode at each node. The first mode is the monopole, whose GM(<r)/r is `monopole_speed2`."""

    potentials: np.ndarray
    monopole_speed2: np.ndarray
    extrapolation: Extrapolation


def solve_modes(log_r: np.ndarray, source: np.ndarray, l: np.ndarray, rise: float, fall: float) -> Modes:
    """`source` has a column for each mode, and `MARGIN` more rows at each end. Past those it is r^rise and r^−fall."""
    step = (log_r[-1] - log_r[0]) / (len(log_r) - 1)
    within = _accumulate(source, l + 1, rise, step)
    beyond = _accumulate(source[::-1], l, fall, step)[::-1]
    potentials = -(within + beyond) / (2 * l + 1)
    centre, outer_power = potentials[0, 0] - within[0, 0] / rise, float(over(within[-1, 0], potentials[-1, 0]))
    return Modes(potentials, within[:, 0], Extrapolation((log_r[0], log_r[-1]), centre, (rise, outer_power)))


def decay_rate(end: float, next_to_end: float, step: float) -> float:
    """How fast the source dies away past an end of the grid, per unit of ln r. An empty end counts as a core."""
    return float(np.log(next_to_end / end) / step) if 0 < end < next_to_end else 2.0


def _accumulate(source: np.ndarray, decay: np.ndarray, slope: float, step: float) -> np.ndarray:
    """∫ source(x′) exp(−decay (x − x′)) dx′ up to each node x. The exponential is exact, however steep."""
    count, powers = len(source) - 2 * MARGIN, np.arange(1, len(STENCIL) + 1)[:, None]
    moments = step * hyp1f1(powers, powers + 1, -step * decay) / powers  # of the distance back from node 1
    kernel = np.linalg.inv(np.vander(1 - STENCIL, increasing=True)).T @ moments
    sums = np.empty((count, len(decay)))
    sums[0] = source[MARGIN] / (decay + slope)
    sums[1:] = sum(weight * source[offset : offset + count - 1] for offset, weight in enumerate(kernel))
    kept = np.exp(-step * decay)
    for node in range(1, count):
        sums[node] += kept * sums[node - 1]
    return sums
