"""The models of one stage of a run, compared on the data that every one of them reaches."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hpcgal.m2m.fitting.evolution import PlanOutcome
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.plan import Plan


class Stage:
    """Arrays are indexed [model, speed]. The best is the best of the models that are kept."""

    def __init__(self, plans: Mapping[str, Plan], fits: Mapping[str, PlanOutcome], constraints: Constraints) -> None:
        self.names, self.fits, self.constraints = list(fits), list(fits.values()), constraints
        self.plan, self.speeds = plans[self.names[0]], np.array([plans[name].speed for name in fits])
        self.model, each, self.setting, self.speed = (
            np.stack([getattr(fit, name) for fit in self.fits], axis=1)
            for name in ("model", "chi2", "setting", "speed")
        )
        self.reached = ~np.isnan(self.model).any(axis=(0, 1))
        self.used = ~np.isnan(each).any(axis=(0, 1))
        self.each = np.where(self.used, each, 0.0)
        self.chi2 = constraints.total(self.each * self.plan.use[:, None, constraints.groups])
        model, speed = np.unravel_index(np.argmin(self.chi2[: self.plan.kept]), self.chi2.shape)
        self.best = int(model), int(speed)
        self.points = constraints.by_kind(constraints.points * self.used)

    def best_alone(self, mu: float) -> Plan:
        model, column = self.best
        start, use = self.plan.start[[model]], self.plan.use[:1]
        return replace(self.plan, speed=self.speeds[column], start=start, mu=np.array([mu]), use=use, kept=1)

    def statistic(self, name: str) -> np.ndarray:
        return np.stack([fit.statistics[name] for fit in self.fits], axis=1)

    def per_datum(self, chi2: np.ndarray, points: np.ndarray | None = None) -> dict[str, float]:
        """Of each kind that has data, from the χ² of each datum."""
        points = self.points if points is None else points
        parts = zip(self.constraints.kinds, self.constraints.by_kind(chi2), points, strict=True)
        return {kind: total / count for kind, total, count in parts if count}
