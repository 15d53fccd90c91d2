"""What a fit needs of any model of the tracers, and the test of its goodness."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import chdtrc

from hpcgal.inference.space import Parameter
from hpcgal.jeans.model.force_laws import ForceLaw, ParameterValues


@dataclass(frozen=True)
class ChiSquare:
    """Zhang et al. (2013), eq. 28."""

    chi2_density: float
    chi2_dispersion: float
    degrees_of_freedom: int

    @property
    def chi2(self) -> float:
        return self.chi2_density + self.chi2_dispersion

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.degrees_of_freedom, self.chi2)) if self.degrees_of_freedom > 0 else np.nan

    def __str__(self) -> str:
        return f"χ² = {self.chi2:.1f} for {self.degrees_of_freedom} degrees of freedom"


class TracerModel(Protocol):
    """`values` have the shape (trials, 1)."""

    parameters: list[Parameter]
    converged: bool  # whether any fit of its own converged

    def residuals(self, law: ForceLaw, values: ParameterValues) -> np.ndarray:
        """A row for each trial, whose squares sum to −2 ln L, up to a constant."""

    def goodness(self, law: ForceLaw, values: ParameterValues) -> ChiSquare:
        """Of one trial, before the law's parameters are taken off the degrees of freedom."""

    def curves(self, law: ForceLaw, values: ParameterValues, random: np.random.Generator) -> np.ndarray:
        """Densities and dispersions, of shape (2, trial, population, cell), with NaN where there is no model."""
