"""A force law and a tracer model together: their best fit, and their posterior (Zhang et al. (2013), section 3.4)."""

from functools import cached_property

import numpy as np
from scipy.optimize import least_squares

from hpcgal.inference.priors import Normal
from hpcgal.jeans.model.force_laws import EXPONENTS, GEV_PER_DENSITY, ForceLaw, ParameterValues, is_nuisance
from hpcgal.jeans.model.tracers import ChiSquare, TracerModel

MIN_WALKERS, WALKERS_PER_PARAMETER = 64, 6
CANDIDATES = 10  # for each walker's start
PRIOR_POINTS = 50
EDGE = 0.02  # a best value this near an end of its range, in posterior standard deviations, lies on the edge

PosteriorSamples = dict[str, np.ndarray]


class ForceFit:
    """Parameters are rows, in the order of `parameters`, which leaves out those that are `held` at a value."""

    def __init__(self, law: ForceLaw, tracers: TracerModel, held: ParameterValues | None = None) -> None:
        self.law, self.tracers, self._held = law, tracers, dict(held or {})
        self.parameters = [
            parameter for parameter in law.parameters + tracers.parameters if parameter.name not in self._held
        ]
        self._start, self._low, self._high = np.array([(p.start, p.low, p.high) for p in self.parameters], float).T
        # A Gaussian prior, whose mean is the start, counts as one more residual.
        self._prior_sd = np.array([p.prior.sd if isinstance(p.prior, Normal) else np.inf for p in self.parameters])

    def values(self, rows: np.ndarray) -> ParameterValues:
        free = {parameter.name: column[:, None] for parameter, column in zip(self.parameters, rows.T, strict=True)}
        return self._held | free

    def residuals(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self.tracers.residuals(self.law, self.values(rows)), (rows - self._start) / self._prior_sd])

    def ln_posterior(self, rows: np.ndarray) -> np.ndarray:
        inside, found = np.all((rows > self._low) & (rows < self._high), axis=1), np.full(len(rows), -np.inf)
        found[inside] = -0.5 * np.sum(self.residuals(rows[inside]) ** 2, axis=1)
        if self.law.jeffreys:
            stars, z_h = rows[inside, :2].T
            found[inside] += np.log(stars * np.interp(z_h, *self._jeffreys_in_z_h))
        return found

    @cached_property
    def _jeffreys_in_z_h(self) -> tuple[np.ndarray, np.ndarray]:
        """Jeffreys's prior is the root of the Fisher determinant, which is Σ★ times this function of z_h."""
        heights = self._low[1] + (self._high[1] - self._low[1]) * np.linspace(0.03, 1, PRIOR_POINTS) ** 2
        rows = np.tile(self.best, (PRIOR_POINTS, 1))
        rows[:, 0], rows[:, 1] = self._start[0], heights
        is_exponent = [parameter.name in EXPONENTS.get(self.law.name, ()) for parameter in self.parameters]
        jacobians = np.delete([self._jacobian(row) * (self._high - self._low) for row in rows], is_exponent, axis=2)
        logs = np.log(np.linalg.svdvals(jacobians) + 1e-300).sum(axis=1)
        return heights, np.exp(logs - logs.max()) + 1e-300

    @cached_property
    def best(self) -> np.ndarray:
        return self.optimum()

    @property
    def best_values(self) -> ParameterValues:
        return self.values(self.best[None])

    def draws(self, samples: np.ndarray) -> PosteriorSamples:
        """The parameters of each sample by name, and what is derived from them."""
        values = self.values(samples)
        derived = {
            "surface_density_1kpc": self.law.surface_density(np.ones(1), values),
            "rho_dm_gev": GEV_PER_DENSITY * values["rho_dm"],
        }
        return {name: np.asarray(column)[:, 0] for name, column in {**values, **derived}.items()}

    def optimum(self) -> np.ndarray:
        margin = 1e-7 * (self._high - self._low)
        start = np.clip(self._start, self._low + 1e4 * margin, self._high - 1e4 * margin)
        bounds = self._low + margin, self._high - margin
        return least_squares(lambda row: self.residuals(row[None])[0], start, self._jacobian, bounds, x_scale="jac").x

    @cached_property
    def goodness(self) -> ChiSquare:
        found = self.tracers.goodness(self.law, self.best_values)
        free = sum(not is_nuisance(parameter) for parameter in self.law.parameters)
        return ChiSquare(found.chi2_density, found.chi2_dispersion, int(found.degrees_of_freedom - free))

    @property
    def aic(self) -> float:
        """Akaike's criterion, up to a constant that the laws share."""
        return float(np.sum(self.residuals(self.best[None]) ** 2)) + 2 * len(self.parameters)

    def on_edge(self, samples: np.ndarray) -> list[str]:
        """The parameters whose best value lies at an end of its range."""
        near = np.minimum(self.best - self._low, self._high - self.best) < EDGE * samples.std(axis=0)
        return [parameter.name for parameter, is_near in zip(self.parameters, near, strict=True) if is_near]

    def walkers(self, random: np.random.Generator) -> np.ndarray:
        """Starts that already follow the posterior roughly: the likelier of many draws about the best fit."""
        count, width = max(MIN_WALKERS, WALKERS_PER_PARAMETER * len(self.best)), self._high - self._low
        scaled = self._jacobian(self.best) * width
        cholesky = np.linalg.cholesky(np.linalg.inv(scaled.T @ scaled + 12 * np.eye(len(width))))
        places = (self.best - self._low) / width + random.standard_normal((CANDIDATES, count, len(width))) @ cholesky.T
        rows = self._low + width * (1 - np.abs(places % 2 - 1))  # reflected into their ranges
        score = np.concatenate([self.ln_posterior(part) for part in rows]) + 4 * random.gumbel(size=CANDIDATES * count)
        return np.concatenate(rows)[np.argsort(-score)[:count]]

    def _jacobian(self, row: np.ndarray) -> np.ndarray:
        steps = 1e-8 * (self._high - self._low)
        found = self.residuals(np.vstack([row, row + np.diag(steps)]))
        return (found[1:] - found[0]).T / steps
