"""Potentials to and from galpy.

Its axes are left-handed: the Sun is at x > 0, and azimuth grows with the disc's rotation. So its x is minus our
Galactic x, and its bars' angles and pattern speeds have the signs of ours.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials import analytic
from hpcgal.potentials.adapters.parts import CHECKED, worst_error
from hpcgal.potentials.adapters.turning import long_axis_of, pattern_speed_of
from hpcgal.potentials.base import Potential, is_built_in, leaves_of, turned
from hpcgal.potentials.component import number
from hpcgal.potentials.disc import Disc
from hpcgal.potentials.spheroids import Stratified
from hpcgal.potentials.wrapped import PROBES, Wrapped, call
from hpcgal.units import G


def from_galpy(potential: Any, *, takes_arrays: bool = True) -> Wrapped:
    """A galpy potential, or a sum of them, as it is at t = 0.

    A bar is laid along x, and its angle and pattern speed are found. A model with no long axis, such as a spiral, keeps
    the Galactic axes, with a `bar_angle` of 0.

    Parameters
    ----------
    potential : galpy potential
        In the units set by its `ro` and `vo`.
    takes_arrays : bool
        False calls it point by point. That is also done if it fails on arrays.

    Examples
    --------
    >>> from galpy.potential import DehnenBarPotential, MWPotential2014
    >>> galaxy = from_galpy(MWPotential2014 + DehnenBarPotential(omegab=1.4, rb=0.4, Af=0.01, barphi=np.radians(28)))
    >>> round(galaxy.bar_angle, 3), round(galaxy.pattern_speed, 3)
    (28.0, 38.5)
    """
    import galpy.potential as galpy
    from galpy.util.conversion import get_physical

    terms = galpy.flatten([list(potential) if isinstance(potential, galpy.CompositePotential) else potential])
    if not all(isinstance(term, galpy.Potential) for term in terms):
        raise InputError("potential: must be galpy's three-dimensional potentials, with no dissipative force")
    scales = get_physical(potential)
    galactic = _Imported(tuple(terms), scales["ro"], scales["vo"], takes_arrays)
    try:
        galactic(PROBES[0])
    except (TypeError, ValueError):
        galactic = replace(galactic, takes_arrays=False)

    def at(points: np.ndarray, time: float = 0.0) -> np.ndarray:
        return call(lambda rows: galactic(rows, time), points, "km2/s2", "potential")

    model, speed, angle = Wrapped(galactic), pattern_speed_of(at), 0.0
    if model.symmetry == "axisymmetric":
        return model
    if model.symmetry == "bisymmetric":
        aligned = replace(galactic, bar_angle=-long_axis_of(at))
        if (bar := Wrapped(aligned)).symmetry == "triaxial":
            model, angle = bar, np.degrees(aligned.bar_angle)
    return model.changed(pattern_speed=speed, bar_angle=angle)


def to_galpy(model: Potential, *, ro: Any = 8.0, vo: Any = 220.0, tolerance: float = 1e-3) -> Any:
    """The model as a galpy potential, with its bar at `bar_angle` at t = 0 and turning at `pattern_speed`.

    It is made of galpy's compiled kinds if they hold its forces. Otherwise, as for a thin bar, galpy calls the model
    itself, and so integrates orbits in Python.

    Parameters
    ----------
    model : Potential
    ro, vo : float
        galpy's units of length and speed, in kpc and km/s.
    tolerance : float
        The relative error in force that is allowed, from 0.01 to 100 kpc, where parts become galpy's expansions.

    Returns
    -------
    galpy.potential.Potential

    Examples
    --------
    >>> from hpcgal.potentials import NFW
    >>> print(round(to_galpy(NFW(1e7, 17)).vcirc(17 / 8, quantity=False), 1))
    173.7
    """
    import galpy.potential as galpy

    from hpcgal.potentials.adapters.galpy_callback import Callback

    units = {"ro": number(ro, "kpc", "ro"), "vo": number(vo, "km/s", "vo")}
    leaves = leaves_of(model)
    with np.errstate(all="ignore"):  # galpy tries a disc's density at the very centre
        terms = [_closed_form(leaf, **units) for leaf in leaves]
    true, errors = np.column_stack(model.gradient_xyz(*CHECKED.T)), np.zeros_like(CHECKED)
    if any(term is None and not _expandable(leaf) for leaf, term in zip(leaves, terms, strict=True)):
        return Callback(model, **units)
    for leaf in filter(_expandable, leaves):
        series, error = _expanded(leaf, **units)
        terms, errors = [*terms, series], errors + error
    if worst_error(true + errors, true) > tolerance:
        return Callback(model, **units)
    whole = reduce(add, (term for term in terms if term is not None))
    if model.symmetry == "axisymmetric":
        return whole
    omega, angle = model.pattern_speed * units["ro"] / units["vo"], np.radians(model.bar_angle or 0)
    return galpy.SolidBodyRotationWrapperPotential(pot=whole, omega=omega, pa=angle, **units)


@dataclass(frozen=True)
class _Imported:
    """Φ at points in the axes of a bar at `bar_angle` radians, and at a time in kpc/(km/s)."""

    terms: tuple[Any, ...]
    ro: float
    vo: float
    takes_arrays: bool
    bar_angle: float = 0.0

    def __call__(self, points: np.ndarray, time: float = 0.0) -> np.ndarray:
        x, y, z = turned(points, -self.bar_angle).T / self.ro

        def natural(R: Any, z: Any, phi: Any) -> Any:
            return sum(term(R, z, phi=phi, t=time * self.vo / self.ro, use_physical=False) for term in self.terms)

        evaluate = natural if self.takes_arrays else np.vectorize(natural)
        return self.vo**2 * evaluate(np.hypot(x, y), z, np.arctan2(y, -x))


def _closed_form(part: Potential, ro: float, vo: float) -> Any:
    """galpy's compiled kind for this part, or for a disc's thin part. None if it has none."""
    import galpy.potential as galpy

    units, per_mass = {"ro": ro, "vo": vo}, G / (ro * vo**2)
    if not is_built_in(part):
        return None
    match part:
        case analytic.Plummer():
            return galpy.PlummerPotential(per_mass * part.mass, part.scale_radius / ro, **units)
        case analytic.Isochrone():
            return galpy.IsochronePotential(per_mass * part.mass, part.scale_radius / ro, **units)
        case analytic.Hernquist():
            return galpy.HernquistPotential(2 * per_mass * part.mass, part.scale_radius / ro, **units)
        case analytic.NFW():
            mass = 4 * np.pi * part.scale_density * part.scale_radius**3
            return galpy.NFWPotential(per_mass * mass, part.scale_radius / ro, **units)
        case analytic.MiyamotoNagai():
            sizes = part.scale_length / ro, part.scale_height / ro
            return galpy.MiyamotoNagaiPotential(per_mass * part.mass, *sizes, **units)
        case analytic.KuzminKutuzov() if part.scale_length > part.scale_height:
            a, c = part.scale_length / ro, part.scale_height / ro
            return galpy.KuzminKutuzovStaeckelPotential(per_mass * part.mass, a / c, np.sqrt(a * a - c * c), **units)
        case analytic.Logarithmic():
            ratios = part.axis_ratio, None if part.axis_ratio_y == 1 else part.axis_ratio_y
            return galpy.LogarithmicHaloPotential((part.speed / vo) ** 2, part.core_radius / ro, *ratios, **units)
        case Stratified() if part.axis_ratio == part.axis_ratio_y == 1:
            radii = np.geomspace(1e-6, 1e6, 1500)
            forces = -part.gradient_at(radii, 0 * radii)[0] * ro / vo**2
            centre = float(part.potential_at(radii[0], np.zeros(()))) / vo**2
            return galpy.interpSphericalPotential(
                lambda r: np.interp(r * ro, radii, forces), radii / ro, centre, **units
            )
        case Disc():
            radial = {"type": "exp", "h": part.scale_length / ro, "Rhole": part.hole_radius / ro}

            def thin_density(R: float, z: float) -> np.ndarray:
                place = np.asarray(R * ro), np.asarray(z * ro)
                return per_mass * ro**3 * (part.density_at(*place) - part.residual.density_at(*place))

            # galpy takes out the same thin part. It is given no more, since it would expand the rest slowly.
            return galpy.DiskSCFPotential(
                dens=thin_density,
                Sigma=radial | {"amp": per_mass * ro**2 * part.surface_density},
                hz={"type": "sech2" if part.profile == "sech2" else "exp", "h": part.scale_height / ro},
                **dict.fromkeys(("N", "L", "radial_order", "costheta_order"), 2),
                **units,
            )
    return None


def _expandable(part: Potential) -> bool:
    is_flattened = isinstance(part, Stratified) and part.axis_ratio_y == 1 != part.axis_ratio
    return is_built_in(part) and (is_flattened or isinstance(part, Disc))


def _expanded(part: Potential, ro: float, vo: float) -> tuple[Any, np.ndarray]:
    """A spheroid, or what is not thin of a disc, in galpy's basis; and the error of its gradient at `CHECKED`."""
    from galpy.potential import SCFPotential

    from hpcgal.potentials.adapters.hernquist_basis import HernquistSeries

    radii, source = np.geomspace(1e-4, 1e4, 200), part.residual if isinstance(part, Disc) else part
    # A spheroid has more detail inside the peak of its rotation curve than a disc has.
    size = radii[np.nan_to_num(part.circular_speed(radii)).argmax()] / (1 if isinstance(part, Disc) else 3)
    series = HernquistSeries(source, size)
    error = np.subtract(Wrapped(series).gradient_xyz(*CHECKED.T), source.gradient_xyz(*CHECKED.T))
    coefficients = 2 * G / (ro * vo**2) * series.masses / np.sqrt(2 * np.arange(series.masses.shape[1]) + 1)
    return SCFPotential(Acos=coefficients[..., None], a=size / ro, ro=ro, vo=vo), error.T
