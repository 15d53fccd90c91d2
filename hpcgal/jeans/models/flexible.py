"""The default model: tracers of any shape, whose own parameters are integrated out.

About the joint best fit, the likelihood is Gaussian in each population's parameters and in the force. So the
integral is a projection, and what remains is one small matrix, for any number of stars and populations.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import chdtrc

from hpcgal.jeans.catalogues.populations import LEAST_STARS
from hpcgal.jeans.cells import Cells, Sums
from hpcgal.jeans.models.fits import Fit, Goodness
from hpcgal.jeans.models.laws import ForceLaw, Values
from hpcgal.jeans.models.population_model import PopulationModel
from hpcgal.jeans.models.tilt import GRADIENT, Tilt

NODES = 40  # at which the force is evaluated
MOST_ROUNDS, HALVINGS = 60, 25
BOLDEST = 1.0  # step in ln σ²
SETTLED = 0.01  # in −2 ln L
FINENESSES, POOR = (1, 2, 4), 1e-3  # a population that fits with a lower p-value gets more knots


class FlexibleTracers:
    """`law` serves only to find the fit about which the likelihood is expanded."""

    def __init__(self, cells: Cells, sums: Sums, tilt: Tilt, law: ForceLaw) -> None:
        self.unknowns, self._shape = tilt.unknowns, sums["stars"].shape
        roots = np.linspace(cells.middles[0] ** 0.5, cells.middles[-1] ** 0.5, NODES)
        self._nodes, from_nodes = roots**2, CubicSpline(roots, np.eye(NODES))(np.sqrt(cells.middles))
        self._models: dict[int, PopulationModel] = {}
        poor = np.flatnonzero(sums["measured"].sum(axis=1) >= LEAST_STARS).tolist()
        for fineness in FINENESSES:
            for n in poor:
                own = {name: part[n] for name, part in sums.items()}
                self._models[n] = PopulationModel(
                    cells, own, from_nodes, tilt.coefficients[n], tilt.whitening[n], fineness
                )
            self.settled, shared = self._settle(law)
            chances = [chdtrc(linear.freedom, np.sum((linear.grouped @ shared) ** 2)) for linear in self._linear]
            if not (poor := [n for n, chance in zip(self._models, chances, strict=True) if chance < POOR]):
                break

    def residuals(self, law: ForceLaw, values: Values) -> np.ndarray:
        return self._shared(law, values) @ self._matrix.T

    def goodness(self, law: ForceLaw, values: Values) -> Goodness:
        grouped = np.hstack([linear.grouped @ self._shared(law, values)[0] for linear in self._linear])
        density, dispersion = np.sum(grouped**2, axis=1)
        return Goodness(density, dispersion, round(sum(linear.freedom for linear in self._linear)))

    def curves(self, law: ForceLaw, values: Values, random: np.random.Generator) -> np.ndarray:
        shared = self._shared(law, values)
        logs = np.full((2, len(shared), *self._shape), np.nan)
        for (number, model), linear in zip(self._models.items(), self._linear, strict=True):
            draws = random.standard_normal((len(shared), linear.scatter.shape[-1]))
            logs[:, :, number, model.span] = shared @ linear.curves.mT + draws @ linear.scatter.mT
        return np.exp(np.minimum([logs[0], logs[1] / 2], 200))

    def _shared(self, law: ForceLaw, values: Values) -> np.ndarray:
        force = law.force(self._nodes, values)
        ones = np.ones((len(force), 1))
        return np.hstack([force, ones * values.get(GRADIENT, 0.0), ones])

    def _settle(self, law: ForceLaw) -> tuple[bool, np.ndarray]:
        """Fisher scoring, with steps halved until they help. Returns whether it converged, and the shared values."""
        held = {unknown.name: unknown.start for unknown in law.unknowns + self.unknowns if np.isfinite(unknown.error)}
        models, fit = list(self._models.values()), Fit(law, self, held)
        shared = self._shared(law, fit.values(np.array([[unknown.start for unknown in fit.unknowns]])))[0]
        own = [model.normalised(model.start, shared) for model in models]
        for _ in range(MOST_ROUNDS):
            self._linear = [model.linear(mine, shared) for model, mine in zip(models, own, strict=True)]
            # The last row of the triangle is a constant.
            self._matrix = np.linalg.qr(np.vstack([linear.residuals for linear in self._linear])).R[: NODES + 1]
            aim = self._shared(law, fit.values(fit.optimum()[None]))[0]
            aim = min(aim, shared, key=lambda trial: np.sum((self._matrix @ trial) ** 2))
            changes = [linear.change @ aim for linear in self._linear]
            worths = [model.worth(mine) for model, mine in zip(models, own, strict=True)]
            before = self._misfit(own, shared, worths)
            largest = max(np.abs(change[1:-2]).max() for change in changes)
            for step in 0.5 ** np.arange(HALVINGS) / max(1, largest / BOLDEST):
                trial = [mine + step * change for mine, change in zip(own, changes, strict=True)]
                moved = shared + step * (aim - shared)
                if (gain := before - self._misfit(trial, moved, worths)) > -SETTLED:
                    break
            if gain < SETTLED * step:
                return bool(step > 0.01), shared
            own, shared = trial, moved
        return False, shared

    def _misfit(self, own: list[np.ndarray], shared: np.ndarray, worths: list[np.ndarray]) -> float:
        parts = zip(self._models.values(), own, worths, strict=True)
        return sum(model.misfit(mine, shared, worth) for model, mine, worth in parts)
