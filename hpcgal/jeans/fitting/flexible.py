"""The default model: tracers of any shape, whose own parameters are integrated out.

About the joint best fit, the likelihood is Gaussian in each population's parameters and in the force. So the
integral is a projection, and what remains is one small matrix, for any number of stars and populations.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import chdtrc

from hpcgal.jeans.data.cells import CellSums, HeightCells
from hpcgal.jeans.data.populations import MIN_STARS
from hpcgal.jeans.fitting.posterior import ForceFit
from hpcgal.jeans.model.force_laws import ForceLaw, ParameterValues, is_nuisance
from hpcgal.jeans.model.population_model import PopulationModel
from hpcgal.jeans.model.tilt import TILT_GRADIENT, TiltTerm
from hpcgal.jeans.model.tracers import ChiSquare

NODES = 40  # at which the force is evaluated
MAX_ITERATIONS, HALVINGS = 60, 25
MAX_STEP = 1.0  # step in ln σ²
TOLERANCE = 0.01  # in −2 ln L
KNOT_FACTORS, REFINING_P_VALUE = (
    (1, 2, 4),
    1e-3,
)  # a population whose p-value is below the second gets the next multiple of knots


class FlexibleTracers:
    """`law` serves only to find the fit about which the likelihood is expanded."""

    def __init__(self, cells: HeightCells, sums: CellSums, tilt: TiltTerm, law: ForceLaw) -> None:
        self.parameters, self._shape = tilt.parameters, sums["stars"].shape
        roots = np.linspace(cells.centres[0] ** 0.5, cells.centres[-1] ** 0.5, NODES)
        self._nodes, from_nodes = roots**2, CubicSpline(roots, np.eye(NODES))(np.sqrt(cells.centres))
        self._models: dict[int, PopulationModel] = {}
        poor = np.flatnonzero(sums["measured"].sum(axis=1) >= MIN_STARS).tolist()
        for knot_factor in KNOT_FACTORS:
            for n in poor:
                own = {name: part[n] for name, part in sums.items()}
                self._models[n] = PopulationModel(
                    cells, own, from_nodes, tilt.coefficients[n], tilt.whitening[n], knot_factor
                )
            self.converged, shared = self._maximise(law)
            p_values = [
                chdtrc(linear.degrees_of_freedom, np.sum((linear.grouped @ shared) ** 2)) for linear in self._linear
            ]
            if not (
                poor := [n for n, p_value in zip(self._models, p_values, strict=True) if p_value < REFINING_P_VALUE]
            ):
                break

    def residuals(self, law: ForceLaw, values: ParameterValues) -> np.ndarray:
        return self._shared(law, values) @ self._matrix.T

    def goodness(self, law: ForceLaw, values: ParameterValues) -> ChiSquare:
        grouped = np.hstack([linear.grouped @ self._shared(law, values)[0] for linear in self._linear])
        density, dispersion = np.sum(grouped**2, axis=1)
        return ChiSquare(density, dispersion, round(sum(linear.degrees_of_freedom for linear in self._linear)))

    def curves(self, law: ForceLaw, values: ParameterValues, random: np.random.Generator) -> np.ndarray:
        shared = self._shared(law, values)
        logs = np.full((2, len(shared), *self._shape), np.nan)
        for (number, model), linear in zip(self._models.items(), self._linear, strict=True):
            draws = random.standard_normal((len(shared), linear.scatter.shape[-1]))
            logs[:, :, number, model.span] = shared @ linear.curves.mT + draws @ linear.scatter.mT
        return np.exp(np.minimum([logs[0], logs[1] / 2], 200))

    def _shared(self, law: ForceLaw, values: ParameterValues) -> np.ndarray:
        """A row for each trial: the force at the nodes, the tilt's gradient, and 1."""
        force = law.force(self._nodes, values)
        ones = np.ones((len(force), 1))
        return np.hstack([force, ones * values.get(TILT_GRADIENT, 0.0), ones])

    def _maximise(self, law: ForceLaw) -> tuple[bool, np.ndarray]:
        """Fisher scoring, with steps halved until they help. Returns whether it converged, and the shared values."""
        held = {
            parameter.name: parameter.start for parameter in law.parameters + self.parameters if is_nuisance(parameter)
        }
        models, fit = list(self._models.values()), ForceFit(law, self, held)
        shared = self._shared(law, fit.values(np.array([[parameter.start for parameter in fit.parameters]])))[0]
        own = [model.normalised(model.start, shared) for model in models]
        for _ in range(MAX_ITERATIONS):
            self._linear = [model.linearise(mine, shared) for model, mine in zip(models, own, strict=True)]
            # The last row of the triangle is a constant.
            self._matrix = np.linalg.qr(np.vstack([linear.residuals for linear in self._linear])).R[: NODES + 1]
            target = self._shared(law, fit.values(fit.optimum()[None]))[0]
            target = min(target, shared, key=lambda trial: np.sum((self._matrix @ trial) ** 2))
            changes = [linear.change @ target for linear in self._linear]
            dofs = [model.dof(mine) for model, mine in zip(models, own, strict=True)]
            before = self._deviance(own, shared, dofs)
            largest = max(np.abs(change[1:-2]).max() for change in changes)
            for step in 0.5 ** np.arange(HALVINGS) / max(1, largest / MAX_STEP):
                trial = [mine + step * change for mine, change in zip(own, changes, strict=True)]
                moved = shared + step * (target - shared)
                if (gain := before - self._deviance(trial, moved, dofs)) > -TOLERANCE:
                    break
            if gain < TOLERANCE * step:
                return bool(step > 0.01), shared
            own, shared = trial, moved
        return False, shared

    def _deviance(self, own: list[np.ndarray], shared: np.ndarray, dofs: list[np.ndarray]) -> float:
        parts = zip(self._models.values(), own, dofs, strict=True)
        return sum(model.deviance(mine, shared, dof) for model, mine, dof in parts)
