"""A galpy potential that calls one of ours. Importing this module imports galpy."""

from typing import Any

import numpy as np
from galpy.potential import NumericalPotentialDerivativesMixin
from galpy.potential import Potential as GalpyPotential

from hpcgal.potentials.base import Potential
from hpcgal.units import G


class Callback(NumericalPotentialDerivativesMixin, GalpyPotential):
    """The methods and their arguments are galpy's, in its natural units. Second derivatives come from differences."""

    def __init__(self, model: Potential, ro: float, vo: float) -> None:
        NumericalPotentialDerivativesMixin.__init__(self, {})
        GalpyPotential.__init__(self, amp=1.0, ro=ro, vo=vo)
        self._model, self._length, self._speed = model, ro, vo
        self.isNonAxi = model.symmetry != "axisymmetric"

    def _place(self, R: Any, z: Any, phi: Any, t: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The point in the model's axes, and the cosine and sine of its azimuth there, which runs against galpy's."""
        bar = np.radians(self._model.bar_angle or 0) + self._model.pattern_speed * self._length / self._speed * t
        azimuth = np.pi + bar - (0 if phi is None else phi)
        cos, sin = np.cos(azimuth), np.sin(azimuth)
        return self._length * np.stack(np.broadcast_arrays(R * cos, R * sin, z), axis=-1), cos, sin

    def _forces(self, R: Any, z: Any, phi: Any, t: Any) -> tuple[Any, Any, Any]:
        points, cos, sin = self._place(R, z, phi, t)
        force = self._model.acceleration(points) * (self._length / self._speed**2)
        along_x, along_y = force[..., 0], force[..., 1]
        return along_x * cos + along_y * sin, R * (along_x * sin - along_y * cos), force[..., 2][()]

    def _evaluate(self, R: Any, z: Any, phi: Any = 0.0, t: Any = 0.0) -> Any:
        return self._model.potential(self._place(R, z, phi, t)[0]) / self._speed**2

    def _Rforce(self, R: Any, z: Any, phi: Any = 0.0, t: Any = 0.0) -> Any:
        return self._forces(R, z, phi, t)[0]

    def _phitorque(self, R: Any, z: Any, phi: Any = 0.0, t: Any = 0.0) -> Any:
        return self._forces(R, z, phi, t)[1]

    def _zforce(self, R: Any, z: Any, phi: Any = 0.0, t: Any = 0.0) -> Any:
        return self._forces(R, z, phi, t)[2]

    def _dens(self, R: Any, z: Any, phi: Any = 0.0, t: Any = 0.0) -> Any:
        return self._model.density(self._place(R, z, phi, t)[0]) * G * (self._length / self._speed) ** 2
