"""Potentials to and from AGAMA, whose axes are right-handed, like ours."""

from functools import partial
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials import analytic
from hpcgal.potentials.adapters.parts import CHECKED, worst_error
from hpcgal.potentials.adapters.turning import pattern_speed_of
from hpcgal.potentials.base import Composite, Potential, is_built_in, leaves_of
from hpcgal.potentials.disc import Disc
from hpcgal.potentials.wrapped import Wrapped, call
from hpcgal.units import G

MULTIPOLE = {"lmax": 80, "gridSizeR": 240, "rmin": 1e-4, "rmax": 1e4}


def from_agama(potential: Any) -> Wrapped:
    """An AGAMA potential, as it is at t = 0 and along the same axes.

    Parameters
    ----------
    potential : agama.Potential
        Made after `agama.setUnits(length=1, velocity=1, mass=1)`. A steady `rotation` gives the `pattern_speed`.

    Examples
    --------
    >>> bar = from_agama(agama.Potential(type="Ferrers", mass=1e10, scaleRadius=4, p=0.4, q=0.25))  # doctest: +SKIP
    """
    if not isinstance(potential, _agama().Potential):
        raise InputError("potential: must be an agama.Potential")
    speed = pattern_speed_of(lambda x, t: call(partial(potential.potential, t=t), x, "km2/s2", "potential"))
    return Wrapped(potential.potential, potential.force, potential.density).changed(pattern_speed=speed)


def to_agama(model: Potential, *, tolerance: float = 1e-3) -> Any:
    """The model as an AGAMA potential, made only of AGAMA's own compiled kinds.

    It has the model's own axes at t = 0, and turns at its `pattern_speed`, so `agama.orbit` needs no `Omega`. For one
    that stands still, to use with `Omega=-model.pattern_speed`, pass `model.changed(pattern_speed=0)`.

    Parameters
    ----------
    model : Potential
    tolerance : float
        The relative error in force that is allowed, from 0.01 to 100 kpc, where parts become AGAMA's expansions.

    Returns
    -------
    agama.Potential
        In kpc, km/s and M☉. Call `agama.setUnits(length=1, velocity=1, mass=1)` first.

    Examples
    --------
    >>> agama.orbit(potential=to_agama(hunter2024()), ic=[-8, 0, 0, 0, 230, 20], time=1, trajsize=100)  # doctest: +SKIP
    """
    agama, leaves = _agama(), leaves_of(model)
    tables = [_table(leaf) for leaf in leaves]
    parts = [agama.Potential(**table) for table in tables if table]
    if others := {str(index): leaf for index, leaf in enumerate(leaves) if not tables[index]}:
        rest, true = Composite(**others), -np.column_stack(model.gradient_xyz(*CHECKED.T))
        shape = {"symmetry": rest.symmetry, "mmax": min(rest.azimuthal_order, 32)}

        parts.append(agama.Potential(type="Multipole", density=rest.density, **shape, **MULTIPOLE))
        if (error := worst_error(agama.Potential(*parts).force(CHECKED), true)) > tolerance:
            raise InputError(
                f"tolerance: AGAMA's expansions hold this model's forces only to {error:.1e}; allow that much to go on"
            )
    whole = agama.Potential(*parts)
    if model.symmetry == "axisymmetric" or not model.pattern_speed:
        return whole
    return agama.Potential(potential=whole, rotation=[[0, 0], [1, -model.pattern_speed]])


def _agama() -> Any:
    import agama

    units = agama.getUnits()
    if not all(np.isclose(float(np.asarray(units.get(name, 0))), 1) for name in ("length", "velocity", "mass")):
        raise InputError(
            "AGAMA's units must be kpc, km/s and M☉: call agama.setUnits(length=1, velocity=1, mass=1) first"
        )
    return agama


def _table(part: Potential) -> dict[str, Any] | None:
    """AGAMA's parameters for a part, if it has that kind."""
    scale = G / _agama().G  # its G differs from ours in the sixth digit
    if not is_built_in(part):
        return None
    match part:
        case analytic.Plummer() | analytic.Isochrone():
            return {"type": type(part).__name__, "mass": scale * part.mass, "scaleRadius": part.scale_radius}
        case analytic.Hernquist():
            return {"type": "Dehnen", "gamma": 1, "mass": scale * part.mass, "scaleRadius": part.scale_radius}
        case analytic.NFW():
            mass = 4 * np.pi * part.scale_density * part.scale_radius**3
            return {"type": "NFW", "mass": scale * mass, "scaleRadius": part.scale_radius}
        case analytic.MiyamotoNagai():
            sizes = {"scaleRadius": part.scale_length, "scaleHeight": part.scale_height}
            return {"type": "MiyamotoNagai", "mass": scale * part.mass, **sizes}
        case analytic.Logarithmic():
            ratios = {"axisRatioY": part.axis_ratio_y, "axisRatioZ": part.axis_ratio}
            return {"type": "Logarithmic", "v0": part.speed, "scaleRadius": part.core_radius, **ratios}
        case Disc():
            return {
                "type": "Disk",
                "surfaceDensity": scale * part.surface_density,
                "scaleRadius": part.scale_length,
                "scaleHeight": part.scale_height * (-1 if part.profile == "sech2" else 1),
                "innerCutoffRadius": part.hole_radius,
            }
    return None
