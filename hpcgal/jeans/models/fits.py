"""A force law and a tracer model together: their best fit, and their posterior."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.optimize import least_squares
from scipy.special import chdtrc

from hpcgal.jeans.models.laws import EXPONENTS, GEV_PER_DENSITY, ForceLaw, Unknown, Values

FEWEST_WALKERS, WALKERS_PER_UNKNOWN = 64, 6
CANDIDATES = 10  # for each walker's start
PRIOR_POINTS = 50
EDGE = 0.02  # of a parameter's error

Draws = dict[str, np.ndarray]


@dataclass(frozen=True)
class Goodness:
    """Equation 28."""

    chi2_density: float
    chi2_dispersion: float
    degrees_of_freedom: int

    @property
    def chi2(self) -> float:
        return self.chi2_density + self.chi2_dispersion

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.degrees_of_freedom, self.chi2)) if self.degrees_of_freedom > 0 else np.nan

    def summary(self) -> dict[str, float]:
        return {"chi2": self.chi2} | asdict(self) | {"p_value": self.p_value}


class TracerModel(Protocol):
    """`values` have the shape (trials, 1)."""

    unknowns: list[Unknown]
    settled: bool  # whether any fit of its own converged

    def residuals(self, law: ForceLaw, values: Values) -> np.ndarray:
        """A row for each trial, whose squares sum to −2 ln L, up to a constant."""

    def goodness(self, law: ForceLaw, values: Values) -> Goodness:
        """Of one trial, before the law's parameters are taken off the degrees of freedom."""

    def curves(self, law: ForceLaw, values: Values, random: np.random.Generator) -> np.ndarray:
        """Densities and dispersions, of shape (2, trial, population, cell), with NaN where there is no model."""


class Fit:
    """Parameters are rows, in the order of `unknowns`, which leaves out those that are `held` at a value."""

    def __init__(self, law: ForceLaw, tracers: TracerModel, held: Values | None = None) -> None:
        self.law, self.tracers, self._held = law, tracers, dict(held or {})
        self.unknowns = [unknown for unknown in law.unknowns + tracers.unknowns if unknown.name not in self._held]
        self._start, self._low, self._high, self._error = (
            np.array([getattr(unknown, part) for unknown in self.unknowns])
            for part in ("start", "low", "high", "error")
        )

    def values(self, rows: np.ndarray) -> Values:
        free = {unknown.name: column[:, None] for unknown, column in zip(self.unknowns, rows.T, strict=True)}
        return self._held | free

    def residuals(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self.tracers.residuals(self.law, self.values(rows)), (rows - self._start) / self._error])

    def ln_posterior(self, rows: np.ndarray) -> np.ndarray:
        inside, found = np.all((rows > self._low) & (rows < self._high), axis=1), np.full(len(rows), -np.inf)
        found[inside] = -0.5 * np.sum(self.residuals(rows[inside]) ** 2, axis=1)
        if self.law.jeffreys:
            stars, z_h = rows[inside, :2].T
            found[inside] += np.log(stars * np.interp(z_h, *self._information))
        return found

    @cached_property
    def _information(self) -> tuple[np.ndarray, np.ndarray]:
        """Jeffreys's prior is the root of the Fisher determinant, which is Σ★ times this function of z_h."""
        heights = self._low[1] + (self._high[1] - self._low[1]) * np.linspace(0.03, 1, PRIOR_POINTS) ** 2
        rows = np.tile(self.best, (PRIOR_POINTS, 1))
        rows[:, 0], rows[:, 1] = self._start[0], heights
        shaping = [unknown.name in EXPONENTS.get(self.law.name, ()) for unknown in self.unknowns]
        slopes = np.delete([self._jacobian(row) * (self._high - self._low) for row in rows], shaping, axis=2)
        logs = np.log(np.linalg.svdvals(slopes) + 1e-300).sum(axis=1)
        return heights, np.exp(logs - logs.max()) + 1e-300

    @cached_property
    def best(self) -> np.ndarray:
        return self.optimum()

    @property
    def best_values(self) -> Values:
        return self.values(self.best[None])

    def draws(self, samples: np.ndarray) -> Draws:
        """The parameters of each sample by name, and what is derived from them."""
        values = self.values(samples)
        derived = {
            "surface_density_1kpc": self.law.surface_density(np.ones(1), values),
            "rho_dm_gev": GEV_PER_DENSITY * values["rho_dm"],
        }
        return {name: column[:, 0] for name, column in {**values, **derived}.items()}

    def optimum(self) -> np.ndarray:
        margin = 1e-7 * (self._high - self._low)
        start = np.clip(self._start, self._low + 1e4 * margin, self._high - 1e4 * margin)
        bounds = self._low + margin, self._high - margin
        return least_squares(lambda row: self.residuals(row[None])[0], start, self._jacobian, bounds, x_scale="jac").x

    @cached_property
    def goodness(self) -> Goodness:
        found = self.tracers.goodness(self.law, self.best_values)
        free = sum(np.isinf(unknown.error) for unknown in self.law.unknowns)
        return Goodness(found.chi2_density, found.chi2_dispersion, int(found.degrees_of_freedom - free))

    @property
    def aic(self) -> float:
        """Akaike's criterion, up to a constant that the laws share."""
        return float(np.sum(self.residuals(self.best[None]) ** 2)) + 2 * len(self.unknowns)

    def on_edge(self, samples: np.ndarray) -> list[str]:
        """The parameters whose best value lies at an end of its range."""
        near = np.minimum(self.best - self._low, self._high - self.best) < EDGE * samples.std(axis=0)
        return [unknown.name for unknown, is_near in zip(self.unknowns, near, strict=True) if is_near]

    def walkers(self, random: np.random.Generator) -> np.ndarray:
        """Starts that already follow the posterior roughly: the likelier of many draws about the best fit."""
        count, width = max(FEWEST_WALKERS, WALKERS_PER_UNKNOWN * len(self.best)), self._high - self._low
        scaled = self._jacobian(self.best) * width
        root = np.linalg.cholesky(np.linalg.inv(scaled.T @ scaled + 12 * np.eye(len(width))))
        places = (self.best - self._low) / width + random.standard_normal((CANDIDATES, count, len(width))) @ root.T
        rows = self._low + width * (1 - np.abs(places % 2 - 1))  # reflected into their ranges
        merit = np.concatenate([self.ln_posterior(part) for part in rows]) + 4 * random.gumbel(size=CANDIDATES * count)
        return np.concatenate(rows)[np.argsort(-merit)[:count]]

    def _jacobian(self, row: np.ndarray) -> np.ndarray:
        steps = 1e-8 * (self._high - self._low)
        found = self.residuals(np.vstack([row, row + np.diag(steps)]))
        return (found[1:] - found[0]).T / steps
