"""Stars on their orbits in one trial potential: x_i(t) and v_i(t) of Chu (2015), and their weights in time."""

import numpy as np

from hpcgal.mixing.data.selection import PhaseSpaceSelection
from hpcgal.mixing.model.kernel_sums import WEIGHT, new_sources
from hpcgal.mixing.model.trials import TrialPotential
from hpcgal.orbits.adaptive import follow
from hpcgal.potentials.lattice import LatticePotential
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.single import f32

RAY = np.geomspace(1e-5, 1, 256)  # radii at which circular periods are found, in units of the sample's reach
X_AXIS = np.eye(3)[:, :1]
WHOLE_MOVE = 2**30  # in `PhaseFlow.moves_made`: the count for one star whose moves the selection all accepts


def _potential_minimum(shape: LatticePotential, radii: np.ndarray) -> float:
    """Its x. Orbits go round this point, which in a user's potential need not be the origin."""
    x = np.append(-radii[::-1], radii)
    potentials = shape.potential(x * X_AXIS)
    if not 0 < (lowest := int(np.argmin(potentials))) < len(x) - 1:
        return 0
    x, potentials = x[lowest - 1 : lowest + 2], potentials[lowest - 1 : lowest + 2]
    return float(np.interp(0, np.diff(potentials) / np.diff(x), (x[1:] + x[:-1]) / 2))


class PhaseFlow:
    """Each star's time is counted in the period of the circular orbit that has its energy.

    The energy does not change along an orbit, so a steady sample stays steady although its stars move for different
    times. That serves all radii at once. In a turning potential, all stars take the period at the median radius.
    """

    def __init__(self, device: Device, trial: TrialPotential, reach: float, steps: float, turning: bool) -> None:
        self._device, self._trial, self._table, self._steps = device, trial, trial.shape.table(device), steps
        self.moves_made = 0
        radii = np.ones(1) if turning else RAY * reach
        centre = (
            _potential_minimum(trial.shape, radii) if isinstance(trial.shape, LatticePotential) and not turning else 0
        )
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

    def moved(self, xv: np.ndarray, duration: np.ndarray | float) -> np.ndarray:
        """The stars after `duration` of their own periods."""
        if not xv.size:
            return xv
        end, periods = new_sources(self._device, xv.shape[1]), self.periods(xv)
        self._follow(self._device.put(xv, f32), periods, duration, end, range(1))
        return self._device.get(end)[:WEIGHT, : xv.shape[1]].astype(float)

    def snapshots(self, xv: np.ndarray, span: float, count: int, selection: PhaseSpaceSelection) -> Array:
        """Sources for the time-averaged density f(x, v | Φ) of Chu (2015), each with its weight.

        They are the stars now, and then at `count` times that are spread over `span` periods about now.
        """
        device, stars, half = self._device, xv.shape[1], count // 2
        sources, start, periods = new_sources(device, stars * (count + 1)), device.put(xv, f32), self.periods(xv)
        sources[:WEIGHT, :stars] = start
        self._follow(start, periods, span / count, sources, range(1, 1 + half))
        self._follow(start, periods, -span / count, sources, range(1 + half, 1 + count))
        # The latest snapshots change most with the potential, so weights fade with time, for a smooth likelihood.
        fading = 1 - np.arange(1, half + 1) / (half + 1)
        moves, end = np.tile(fading, 2)[:, None] / (1 + 2 * fading.sum()), stars * (count + 1)
        if not selection.is_complete:
            allowed = moves * selection.acceptance(xv, device.get(sources)[:WEIGHT, stars:end])
            self.moves_made += int((allowed * (WHOLE_MOVE / moves.sum())).astype(np.int64).sum())
            moves = allowed
        weights = device.put(np.vstack([1 - moves.sum(axis=0), moves]), f32)
        sources[WEIGHT, :end] = (weights * device.xp.ones(stars, f32)).reshape(-1)
        return sources

    def _follow(self, xv: Array, periods: np.ndarray, duration: np.ndarray | float, ends: Array, slots: range) -> None:
        gaps, longest = (self._device.put(periods * share, f32) for share in (duration, 1 / self._steps))
        step_angle = 2 * np.pi / self._steps
        follow(self._device, self._table, self._trial.spin, step_angle, xv, gaps, longest, ends, slots)
