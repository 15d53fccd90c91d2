"""Stars on their orbits in one trial potential."""

import numpy as np

from hpcgal.mixing.selection import Visibility
from hpcgal.mixing.sums import WEIGHT, new_sources
from hpcgal.mixing.trials import Trial
from hpcgal.orbits.adaptive import follow
from hpcgal.potentials.lattice import Lattice
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.single import f32

RAY = np.geomspace(1e-5, 1, 256)  # of the reach
X_AXIS = np.eye(3)[:, :1]
WHOLE_MOVE = 2**30  # in `Flow.moves_made`: a star that a selection lets go to all of its snapshots


def _lowest_point(shape: Lattice, radii: np.ndarray) -> float:
    """Along the x axis. Orbits go round it, and a user's potential may have it away from the origin."""
    x = np.append(-radii[::-1], radii)
    heights = shape.potential(x * X_AXIS)
    if not 0 < (lowest := int(np.argmin(heights))) < len(x) - 1:
        return 0
    x, heights = x[lowest - 1 : lowest + 2], heights[lowest - 1 : lowest + 2]
    return float(np.interp(0, np.diff(heights) / np.diff(x), (x[1:] + x[:-1]) / 2))


class Flow:
    """Each star keeps time by its own period, which depends on its energy alone.

    The energy does not change along an orbit, so a steady sample stays steady although its stars move for different
    times. That serves all radii at once. In a turning potential, all stars take the period at the median radius.
    """

    def __init__(self, device: Device, trial: Trial, reach: float, steps: float, turning: bool) -> None:
        self._device, self._trial, self._table, self._steps = device, trial, trial.shape.table(device), steps
        self.moves_made = 0
        radii = np.ones(1) if turning else RAY * reach
        centre = _lowest_point(trial.shape, radii) if isinstance(trial.shape, Lattice) and not turning else 0
        offsets = np.append(radii, -radii)
        line = (centre + offsets) * X_AXIS
        potentials, speeds2 = (
            values.reshape(2, -1).mean(axis=0)
            for values in (trial.shape.potential(line), trial.shape.virial(line) * offsets / line[0])
        )
        # The floor gives a period to orbits that a weak or lumpy trial potential does not hold.
        speeds2 = np.maximum(speeds2, 0.01 * np.minimum(radii**2, 1 / radii))
        self._energies = np.maximum.accumulate(potentials + speeds2 / 2)
        self._periods = 2 * np.pi / np.hypot(np.sqrt(speeds2) / radii, trial.spin)

    def periods(self, xv: np.ndarray) -> np.ndarray:
        return np.interp(self._trial.jacobi(xv), self._energies, self._periods)

    def moved(self, xv: np.ndarray, turns: np.ndarray | float) -> np.ndarray:
        """The stars after so many of their own periods."""
        if not xv.size:
            return xv
        end, periods = new_sources(self._device, xv.shape[1]), self.periods(xv)
        self._follow(self._device.put(xv, f32), periods, turns, end, range(1))
        return self._device.get(end)[:WEIGHT, : xv.shape[1]].astype(float)

    def snapshots(self, xv: np.ndarray, span: float, count: int, visibility: Visibility) -> Array:
        """Weighted sources: the stars now, then at `count` times that are spread over `span` periods about now."""
        device, stars, half = self._device, xv.shape[1], count // 2
        sources, start, periods = new_sources(device, stars * (count + 1)), device.put(xv, f32), self.periods(xv)
        sources[:WEIGHT, :stars] = start
        self._follow(start, periods, span / count, sources, range(1, 1 + half))
        self._follow(start, periods, -span / count, sources, range(1 + half, 1 + count))
        # The latest snapshots change most with the potential, so weights fade with time, for a smooth likelihood.
        fading = 1 - np.arange(1, half + 1) / (half + 1)
        moves, end = np.tile(fading, 2)[:, None] / (1 + 2 * fading.sum()), stars * (count + 1)
        if not visibility.is_complete:
            allowed = moves * visibility.acceptance(xv, device.get(sources)[:WEIGHT, stars:end])
            self.moves_made += int((allowed * (WHOLE_MOVE / moves.sum())).astype(np.int64).sum())
            moves = allowed
        weights = device.put(np.vstack([1 - moves.sum(axis=0), moves]), f32)
        sources[WEIGHT, :end] = (weights * device.xp.ones(stars, f32)).reshape(-1)
        return sources

    def _follow(self, xv: Array, periods: np.ndarray, turns: np.ndarray | float, ends: Array, places: range) -> None:
        gaps, longest = (self._device.put(periods * share, f32) for share in (turns, 1 / self._steps))
        turn = 2 * np.pi / self._steps
        follow(self._device, self._table, self._trial.spin, turn, xv, gaps, longest, ends, places)
