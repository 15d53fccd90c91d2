"""Judge the best model, and each entropy weight μ, on fields that the fit has not seen."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.plan import Plan
from hpcgal.m2m.settings import Settings


def folds_of(settings: Settings, constraints: Constraints) -> np.ndarray:
    """The fold in which each group of data is held out; −1 if in none."""
    groups, folds = np.flatnonzero(constraints.can_be_held_out), settings.validation.folds
    if len(groups) < folds:
        raise InputError(f"validation.folds: {folds} is more than the {len(groups)} fields that could be held out")
    fold = np.full(len(constraints.can_be_held_out), -1)
    fold[np.random.default_rng([settings.seed, 2]).permutation(groups)] = np.arange(len(groups)) % folds
    return fold


def held_out_plan(settings: Settings, scan: Stage) -> Plan:
    """The best model, and one more for each μ and fold."""
    first, folds = scan.best_alone(settings.weights.mu), settings.validation.folds
    use = 1.0 * (folds_of(settings, scan.constraints) != np.arange(folds)[:, None])
    return first.with_refits(np.tile(use, (len(settings.mus), 1)), np.repeat(settings.mus, folds))


class Validation:
    """Arrays are indexed [μ, datum], and hold χ²; 0 for data that are never held out."""

    def __init__(self, settings: Settings, stage: Stage) -> None:
        constraints, folds = stage.constraints, settings.validation.folds
        hidden = folds_of(settings, constraints)[constraints.groups] == np.arange(folds)[:, None]
        each = stage.each[1:, 0].reshape(len(settings.mus), folds, -1)
        self._stage, self.mus = stage, np.array(settings.mus)
        self._held_out = (each * hidden).sum(axis=1)
        self._fitted = (each * (hidden.any(axis=0) & ~hidden)).sum(axis=1) / (folds - 1)
        self._points = constraints.by_kind(constraints.points * stage.used * hidden.any(axis=0))
        self._best = int(np.argmin(constraints.total(self._held_out)))
        self.mu = float(self.mus[self._best])

    def diagnostics(self) -> dict[str, float]:
        quality = self._stage.per_datum(self._held_out[self._best], self._points)
        return {"mu": self.mu} | {f"held_out_chi2_{kind}": value for kind, value in quality.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        constraints = self._stage.constraints
        measurements = np.sum(constraints.lambdas * constraints.points * (self._held_out[0] > 0))
        parts = {"held_out": self._held_out, "fitted": self._fitted}
        found = {f"validation/chi2_{name}": constraints.total(chi2) / measurements for name, chi2 in parts.items()}
        return {"validation/mu": self.mus} | found
