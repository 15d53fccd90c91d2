"""Gadget's conventions for particle types and units, which hold whatever the file's format."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import TableSource
from hpcgal.io.tables.units import SAME_UNIT, conversion, unit_attribute

STELLAR_TYPES, FORMED_STARS = (2, 3, 4), 4
EVERY_TYPE = (-1,)  # as `types`, whichever the file holds
PATTERN_SPEED = "hpcgal_pattern_speed_km_s_kpc"


@dataclass(frozen=True)
class Snapshot:
    xv: np.ndarray  # (n, 6), in kpc and km/s
    mass: np.ndarray  # (n,), in Msun
    first: int  # the index of this part's first particle in the whole snapshot
    total: int
    pattern_speed: float | None = None  # km/s/kpc, if write_snapshot stored one


@dataclass(frozen=True)
class Quantity:
    key: str  # in TableSource.units
    dataset: str
    unit: str  # ours
    cgs: float  # the size of our unit
    default: float  # Gadget's usual unit, in ours
    a_power: float  # Gadget's convention in cosmological runs
    h_power: float
    attributes: tuple[str, ...]  # that give the file's unit in cgs: Gadget's, GIZMO's, SWIFT's


LENGTH = Quantity(
    "x", "Coordinates", "kpc", 3.0856775814913673e21, 1, 1, -1,
    ("UnitLength_in_cm", "UnitLength_In_CGS", "Unit length in cgs (U_L)"),
)  # fmt: skip
VELOCITY = Quantity(
    "vx", "Velocities", "km/s", 1e5, 1, 0.5, 0,
    ("UnitVelocity_in_cm_per_s", "UnitVelocity_In_CGS"),
)  # fmt: skip
MASS = Quantity(
    "mass", "Masses", "Msun", 1.988409870698051e33, 1e10, 0, -1,
    ("UnitMass_in_g", "UnitMass_In_CGS", "Unit mass in cgs (U_M)"),
)  # fmt: skip
# A dataset's own attributes, as Gadget-4 and AREPO, EAGLE, and SWIFT name them.
_TO_CGS = (
    "to_cgs",
    "CGSConversionFactor",
    "Conversion factor to CGS (not including cosmological corrections)",
)
_A_POWER = ("a_scaling", "aexp-scale-exponent", "a-scale exponent")
_H_POWER = ("h_scaling", "h-scale-exponent", "h-scale exponent")


def refuse_table_keys(source: TableSource, kind: str) -> None:
    for key in ("columns", "missing", "where"):
        if getattr(source, key):
            raise InputError(f"{source.file} is {kind}, and particles.{key} applies only to tables.")
    source.check_keys([LENGTH.key, VELOCITY.key, MASS.key])


def choose_types(
    file: Path, counts: Mapping[int, int], types: Sequence[int] | None, settings: Mapping[str, Any]
) -> list[int]:
    """The user's `types`, or else the stars among those present. `settings` are the header's attributes."""
    # A zoom simulation keeps its coarse dark matter in types 2 and 3.
    stars = (FORMED_STARS,) if FORMED_STARS in counts and _scale_factor(settings) else STELLAR_TYPES
    types = list(counts) if types is EVERY_TYPE else types
    chosen = sorted(set(types if types is not None else counts.keys() & stars))
    if not chosen or not counts.keys() >= set(chosen):
        lacking = [kind for kind in chosen if kind not in counts]
        fault = f"particles of type {lacking[0]}" if lacking else "stars (types 2, 3, 4)"
        if types is not None and not types:
            fault = "type chosen"
        listed = ", ".join(f"{kind} ({count} particles)" for kind, count in counts.items()) or "none"
        raise InputError(f"{file} has no {fault}. The types present are: {listed}. Choose with particles.types.")
    return chosen


def number(attributes: Mapping[str, Any], names: Sequence[str]) -> float | None:
    return next((float(np.ravel(attributes[name])[0]) for name in names if name in attributes), None)


def factor(
    source: TableSource, quantity: Quantity, settings: Mapping[str, Any], datasets: Mapping[Quantity, Any] | None = None
) -> float:
    """From stored values to physical ones in our units. `datasets` holds the attributes of each quantity's own."""
    own, of_length = ((datasets or {}).get(wanted, {}) for wanted in (quantity, LENGTH))
    key, given = f"particles.units.{quantity.key}", source.units.get(quantity.key, "")
    cgs = number(own, _TO_CGS) or number(settings, quantity.attributes)
    size = _rounded(cgs / quantity.cgs) if cgs else None
    stated = f"{size:.12g} {quantity.unit}" if size else unit_attribute(own)
    if given or (stated and not size):
        size = conversion(stated, given, quantity.unit, f"{source.file}, {quantity.dataset}", key)

    scale_factor = _scale_factor(settings)
    a_power, h_power = number(own, _A_POWER), number(own, _H_POWER)
    if h_power is None:
        # MassTable has no attributes, but carries h whenever the coordinates do.
        declared = number(of_length, _H_POWER)
        h_power = quantity.h_power if (scale_factor if declared is None else declared) else 0
    h = number(settings, ["HubbleParam"]) or 1
    a = scale_factor or 1
    return (size or quantity.default) * h**h_power * a ** (quantity.a_power if a_power is None else a_power)


def _rounded(size: float) -> float:
    """Codes round the parsec and the solar mass differently, but all mean a power of ten of them."""
    power = 10.0 ** round(math.log10(size))
    return power if math.isclose(size, power, rel_tol=SAME_UNIT) else size


def _scale_factor(settings: Mapping[str, Any]) -> float | None:
    """None unless the run is cosmological. Only then is Time the scale factor."""
    time, redshift, comoving, matter, box = (
        number(settings, names)
        for names in (
            ["Scale-factor", "Time"],
            ["Redshift"],
            ["ComovingIntegrationOn"],
            ["Omega0"],
            ["BoxSize"],
        )
    )
    if comoving is None and time and redshift is not None:
        comoving = math.isclose(time * (1 + redshift), 1, rel_tol=1e-3) and bool(redshift or (matter and box))
    return time if comoving else None
