"""Fit the models of one pattern speed: one integration of the orbits serves every bar angle."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcgal.errors import InputError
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


def fit_models(
    settings: Settings,
    constraints: Constraints,
    frame: RotatingFrame,
    xv: np.ndarray,
    ids: np.ndarray,
    ranks: Ranks,
    advance: Callable[[], None],
) -> tuple[Fit, FittedParticles]:
    """Collective. `xv` is left as it is. `advance` is called after each update."""
    device, evolution = frame.device, settings.evolution
    steps = _steps(evolution, frame, xv, ids, ranks)
    mean_step = evolution.update_interval / ranks.mean(steps)
    order = np.argsort(steps, kind="stable")
    xv, ids, steps = device.put(xv.take(order, axis=1)), ids[order], device.put(steps[order])
    del order
    dt = device.put(evolution.update_interval * MYR / steps, f32)
    watched = device.put(sample(ranks, ids, WATCHED))
    watch = JacobiWatch(frame, xv[:, watched])
    weights = WeightEvolution(settings, constraints, ranks, device, len(ids))
    history = []
    for update in range(evolution.updates):
        frame.advance(xv, dt, steps)
        watch.see(xv[:, watched])
        prediction = weights.update(xv)
        history.append(constraints.chi2(prediction))
        if update + 1 >= 0.8 * evolution.updates:
            weights.track_convergence()
        advance()

    models = range(len(settings.scan.bar_angle))
    rows = [weights.statistics(model) for model in models]
    statistics = {name: np.array([row[name] for row in rows]) for name in rows[0]} | {
        "jacobi_error": np.full(len(models), ranks.mean(watch.errors())),
        "mean_step": np.full(len(models), mean_step),
        "capped_fraction": weights.capped / (settings.particles.count * evolution.updates),
    }
    particles = FittedParticles(device.get(xv), ids, np.array([weights.weights(model) for model in models]))
    least_chi2 = float(np.min(history[-1] @ constraints.lambdas))
    return Fit(prediction, np.stack(history, axis=1), statistics, least_chi2), particles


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
