"""Fit the models of one pattern speed: one integration of the orbits serves every bar angle."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.checkpoints import State
from hpcgal.io.parallel import Slices
from hpcgal.m2m.observables import Constraints, Prediction
from hpcgal.m2m.settings import Evolution, Settings
from hpcgal.m2m.weights import WeightEvolution
from hpcgal.orbits.stepping import PILOTS, JacobiWatch, RotatingFrame, choose_steps, jacobi_errors, sample
from hpcgal.potentials.mesh import f32
from hpcgal.runtime.ranks import Ranks
from hpcgal.units import MYR

WATCHED = 2**13  # particles whose Jacobi integral is followed, at the least; their mean is good to 1%
UNSTABLE = 0.05  # Jacobi error


@dataclass(frozen=True)
class Fit:
    """The outcome at one pattern speed. Arrays start with an axis over the bar angles."""

    prediction: Prediction
    chi2_history: np.ndarray  # (angles, updates, KINDS)
    statistics: dict[str, np.ndarray]
    least_chi2: float


@dataclass(frozen=True)
class FittedParticles:
    """This rank's particles at the end, with the bar along x."""

    xv: np.ndarray
    ids: np.ndarray
    weights: np.ndarray  # (angles, n)


class Models:
    """The models of one pattern speed, part of the way through their evolution. All methods are collective."""

    def __init__(
        self,
        settings: Settings,
        constraints: Constraints,
        frame: RotatingFrame,
        ranks: Ranks,
        start: Callable[[], tuple[np.ndarray, np.ndarray]],
        stored: Mapping[str, np.ndarray],
    ) -> None:
        """Go on from `stored`, or else begin with the particles and numbers that `start` gives."""
        self._settings, self._constraints, self._frame, self._ranks = settings, constraints, frame, ranks
        device, evolution = frame.device, settings.evolution
        if stored:
            stored = _dealt(_dealt(stored, "particles/", "steps", ranks), "watched/", "ids", ranks)
            xv, self._ids, steps = (stored[f"particles/{name}"] for name in ("xv", "ids", "steps"))
        else:
            xv, ids = start()
            steps = _steps(evolution, frame, xv, ids, ranks)
            order = np.argsort(steps, kind="stable")
            xv, self._ids, steps = xv.take(order, axis=1), ids[order], steps[order]
            del order
        self._xv, self._steps = device.put(xv), device.put(steps)
        self._dt = device.put(evolution.update_interval * MYR / steps, f32)
        watched = sample(ranks, self._ids, WATCHED)
        self._watched = device.put(watched[np.argsort(self._ids[watched])])
        self._watch = JacobiWatch(frame, self._xv[:, self._watched])
        self._weights = WeightEvolution(settings, constraints, ranks, device, len(self._ids))
        self._history = list(stored.get("chi2_history", ()))
        if stored:
            self._watch.start, self._watch.largest = (device.put(row) for row in stored["watched/jacobi"])
            self._prediction = self._weights.restore(stored, self._in_last_fifth())

    def update(self) -> None:
        self._frame.advance(self._xv, self._dt, self._steps)
        self._watch.see(self._xv[:, self._watched])
        self._prediction = self._weights.update(self._xv)
        self._history.append(self._constraints.chi2(self._prediction))
        if self._in_last_fifth():
            self._weights.track_convergence()

    def state(self) -> State:
        get = self._frame.device.get
        sliced = {
            "particles/xv": get(self._xv),
            "particles/ids": self._ids,
            "particles/steps": get(self._steps),
            "watched/ids": self._ids[get(self._watched)],
            "watched/jacobi": np.stack([get(self._watch.start), get(self._watch.largest)]),
        }
        own = {name: Slices(values, axis=-1) for name, values in sliced.items()}
        return {**own, **self._weights.state(), "chi2_history": np.array(self._history)}

    def outcome(self) -> tuple[Fit, FittedParticles]:
        settings, weights, get = self._settings, self._weights, self._frame.device.get
        models = range(len(settings.scan.bar_angle))
        rows = [weights.statistics(model) for model in models]
        statistics = {name: np.array([row[name] for row in rows]) for name in rows[0]} | {
            "jacobi_error": np.full(len(models), self._ranks.mean(self._watch.errors())),
            "mean_step": np.full(len(models), settings.evolution.update_interval / self._ranks.mean(get(self._steps))),
            "capped_fraction": weights.capped / (settings.particles.count * len(self._history)),
        }
        particles = FittedParticles(get(self._xv), self._ids, np.array([weights.weights(model) for model in models]))
        least_chi2 = float(np.min(self._history[-1] @ self._constraints.lambdas))
        return Fit(self._prediction, np.stack(self._history, axis=1), statistics, least_chi2), particles

    def _in_last_fifth(self) -> bool:
        return len(self._history) >= 0.8 * self._settings.evolution.updates


def _dealt(stored: Mapping[str, np.ndarray], group: str, sort_by: str, ranks: Ranks) -> dict[str, np.ndarray]:
    """Give the ranks a group's particles in rotation, which evens out their work however many stored them."""
    owners = stored[f"{group}ids"] % ranks.size
    order = np.argsort(ranks.deal(stored[group + sort_by], owners), kind="stable")
    return {
        name: ranks.deal(values.T, owners).T.take(order, axis=-1) if name.startswith(group) else values
        for name, values in stored.items()
    }


def _steps(evolution: Evolution, frame: RotatingFrame, xv: np.ndarray, ids: np.ndarray, ranks: Ranks) -> np.ndarray:
    interval = evolution.update_interval * MYR
    if evolution.step is None:
        return choose_steps(frame, ranks, xv, ids, interval, evolution.updates, evolution.tolerance)
    each = max(int(np.ceil(evolution.update_interval / evolution.step - 1e-9)), frame.fewest_steps(interval))
    steps, pilots = np.full(len(ids), each, np.int32), sample(ranks, ids, PILOTS)
    error = ranks.mean(jacobi_errors(frame, xv[:, pilots], steps[pilots], interval, evolution.updates))
    if error > UNSTABLE:
        raise InputError(
            f"evolution.step: {evolution.step:g} Myr is unstable (the Jacobi error is {error:.2g}); "
            "shorten it, or leave it out to have steps chosen"
        )
    return steps
