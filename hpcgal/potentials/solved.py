"""Components that are given by their density, and whose potential is solved on first use."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hpcgal.potentials.azimuthal_mean import AzimuthalMean
from hpcgal.potentials.base import Cartesian, Pair, Potential, Triple, is_built_in
from hpcgal.potentials.component import Component


@dataclass(frozen=True)
class Solved(Component, Cartesian):
    """A subclass gives `symmetry` and `_profile`. Its first parameter is a `mass` or a `scale_density`."""

    @abstractmethod
    def _profile(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The density at a `scale_density` of 1; or, if the model has a `mass`, up to any factor."""

    @cached_property
    def azimuthal_order(self) -> int:
        return 0 if self.symmetry == "axisymmetric" else self._solution.azimuthal_order

    def potential_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._amplitude * self._solution.potential_xyz(x, y, z)

    def gradient_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        along_x, along_y, along_z = self._solution.gradient_xyz(x, y, z)
        return self._amplitude * along_x, self._amplitude * along_y, self._amplitude * along_z

    def density_xyz(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self._amplitude * self._quiet_profile(x, y, z)

    def _quiet_profile(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # an exponent may be infinite, at the centre or far away
            return self._profile(x, y, z)

    @cached_property
    def _solution(self) -> Any:
        """The potential of `_profile`."""
        from hpcgal.potentials.sampling import solve

        return solve(self._quiet_profile, self.symmetry)

    @cached_property
    def _amplitude(self) -> float:
        values = self.parameters
        return values["mass"] / self._solution.mass if "mass" in values else values["scale_density"]

    def _with_parameters(self, changes: dict[str, Any]) -> Self:
        model, old = super()._with_parameters(changes), self.parameters
        reshaped = {name for name, value in model.parameters.items() if value != old[name]} - {"mass", "scale_density"}
        if not reshaped and "_solution" in vars(self):
            vars(model)["_solution"] = self._solution
        return model

    @cached_property
    def _azimuthal_mean(self) -> Potential:
        return SolvedMean(self) if is_built_in(self) else AzimuthalMean(self)


class SolvedMean(AzimuthalMean):
    """The solution's term with m = 0 is the mean, with no need to go round."""

    model: Solved

    def potential_at(self, R: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self.model._amplitude * self.model._solution.axisymmetrised().potential_at(R, z)

    def gradient_at(self, R: np.ndarray, z: np.ndarray) -> Pair:
        outward, upward = self.model._solution.axisymmetrised().gradient_at(R, z)
        return self.model._amplitude * outward, self.model._amplitude * upward
