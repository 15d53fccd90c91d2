"""Potentials from gala, whose axes are right-handed, like ours."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.adapters.turning import pattern_speed_of
from hpcgal.potentials.wrapped import PROBES, Wrapped, call


def from_gala(potential: Any) -> Wrapped:
    """A gala potential, as it is at t = 0 and along the same axes.

    Parameters
    ----------
    potential : gala potential or Hamiltonian
        In any physical unit system. A Hamiltonian's frame may rotate about z, which gives the `pattern_speed`.

    Examples
    --------
    >>> import gala.potential, gala.units
    >>> bar = gala.potential.LongMuraliBarPotential(m=1e10, a=4, b=0.8, c=0.25, units=gala.units.galactic)
    >>> from_gala(bar).symmetry
    'triaxial'
    """
    from gala.potential import ConstantRotatingFrame, Hamiltonian, PotentialBase
    from gala.units import DimensionlessUnitSystem

    frame_speed = 0.0
    if isinstance(potential, Hamiltonian):
        potential, frame = potential.potential, potential.frame
        if isinstance(frame, ConstantRotatingFrame) and not isinstance(frame.units, DimensionlessUnitSystem):
            from astropy.units import dimensionless_angles

            spin = frame.parameters["Omega"].to_value("km/(s kpc)", dimensionless_angles())
            if np.shape(spin) != (3,) or spin[:2].any():
                raise InputError("potential: its frame must rotate about the z axis")
            frame_speed = -spin[2]
    if not isinstance(potential, PotentialBase) or potential.ndim != 3:
        raise InputError("potential: must be one of gala's three-dimensional potentials, or a Hamiltonian")
    if isinstance(potential.units, DimensionlessUnitSystem):
        raise InputError("potential: has no physical units; make it with units=gala.units.galactic")
    speed = pattern_speed_of(lambda x, t: call(partial(_at, potential.energy, time=t), x, "km2/s2", "potential"))
    methods = [potential.energy, potential.acceleration]
    # Where gala has no formula for the density, as for a flattened NFW halo, Poisson's equation gives it.
    with suppress(NotImplementedError):
        if np.isfinite(_at(potential.density, PROBES.reshape(-1, 3))).all():
            methods.append(potential.density)
    return Wrapped(*(partial(_at, method) for method in methods)).changed(pattern_speed=speed + frame_speed)


def _at(method: Any, points: np.ndarray, time: float = 0.0) -> Any:
    from astropy.units import Quantity

    return method(Quantity(points.T, "kpc"), t=Quantity(time, "kpc s/km")).T
