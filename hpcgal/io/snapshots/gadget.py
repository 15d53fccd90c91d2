"""Gadget's conventions for particle types and units, which hold whatever the file's format."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import TableSource
from hpcgal.io.tables.units import SAME_UNIT, conversion, unit_attribute

GAS, STELLAR_TYPES, FORMED_STARS = 0, (2, 3, 4), 4
EVERY_TYPE = (-1,)  # as `types`, whichever the file holds
PATTERN_SPEED = "hpcgal_pattern_speed_km_s_kpc"


@dataclass(frozen=True)
class Snapshot:
    xv: np.ndarray  # (n, 6), in kpc and km/s
    mass: np.ndarray  # (n,), in Msun
    first: int  # the index of this part's first particle in the whole snapshot
    total: int
    pattern_speed: float | None = None  # km/s/kpc, if write_snapshot stored one
    reading: str = ""  # which types, units and factors of h and a were taken; empty for a table
    doubt: str = ""  # why the reading is only a guess, if it is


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


@dataclass(frozen=True)
class Scale:
    """What a stored 1 stands for."""

    size: float
    unit: str
    h_power: float = 0
    a_power: float = 0

    def __str__(self) -> str:
        powers = {"h": self.h_power, "a": self.a_power}
        factors = [name if power == 1 else f"{name}^{power:g}" for name, power in powers.items() if power]
        return " ".join([f"{self.size:.4g}", self.unit, *factors])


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
_SWIFT_FLAG, _SWIFT_TIME = "Cosmological run", "Unit time in cgs (U_t)"


def refuse_table_keys(source: TableSource, kind: str) -> None:
    for key in ("columns", "missing", "where"):
        if getattr(source, key):
            raise InputError(f"{source.file} is {kind}, and particles.{key} applies only to tables.")
    source.check_keys([LENGTH.key, VELOCITY.key, MASS.key])


def number(attributes: Mapping[str, Any], names: Sequence[str]) -> float | None:
    return next((float(np.ravel(attributes[name])[0]) for name in names if name in attributes), None)


class Conventions:
    """What the header's attributes say of types and units. The user's `cosmological` overrules them."""

    def __init__(self, source: TableSource, header: Mapping[str, Any], cosmological: bool | None = None) -> None:
        self._source, self._header, self._isolated_by_user = source, header, cosmological is False
        self._is_swift = _SWIFT_FLAG in header or _SWIFT_TIME in header
        self._h = number(header, ["HubbleParam"]) or 1
        time, redshift, matter, box = (
            number(header, names) for names in (["Scale-factor", "Time"], ["Redshift"], ["Omega0"], ["BoxSize"])
        )
        flag = number(header, ["ComovingIntegrationOn", _SWIFT_FLAG]) if cosmological is None else cosmological
        time_is_a = bool(time and redshift is not None and math.isclose(time * (1 + redshift), 1, rel_tol=1e-3))
        # An isolated run writes Redshift = 0 and its unused cosmology, so at Time = 1 it looks like one at z = 0.
        self._is_ambiguous = flag is None and time_is_a and not redshift and self._h != 1
        self._is_cosmological = bool(time_is_a and (redshift or (matter and box)) if flag is None else flag)
        if cosmological and not (time and 0 < time < math.inf):
            raise InputError(f"{source.file} is said to be cosmological, but its Time, {time}, is no scale factor.")
        self._a = (time or 1) if self._is_cosmological else 1

    def types(self, counts: Mapping[int, int], types: Sequence[int] | None) -> list[int]:
        """The user's `types`, or else the stars among those present."""
        # Types 2 and 3 are a zoom simulation's coarse dark matter; in SWIFT, always background dark matter and sinks.
        only_formed = self._is_swift or (self._is_cosmological and FORMED_STARS in counts)
        stars = (FORMED_STARS,) if only_formed else STELLAR_TYPES
        types = list(counts) if types is EVERY_TYPE else types
        chosen = sorted(set(types if types is not None else counts.keys() & stars))
        if not chosen or not counts.keys() >= set(chosen):
            lacking = [kind for kind in chosen if kind not in counts]
            fault = f"particles of type {lacking[0]}" if lacking else f"stars ({_listed(stars)})"
            if types is not None and not types:
                fault = "type chosen"
            listed = ", ".join(f"{kind} ({count} particles)" for kind, count in counts.items()) or "none"
            raise InputError(
                f"{self._source.file} has no {fault}. The types present are: {listed}. Choose with particles.types."
            )
        return chosen

    def scale(self, quantity: Quantity, datasets: Mapping[Quantity, Any] | None = None) -> Scale:
        """`datasets` holds the attributes of each quantity's own."""
        own, of_length = ((datasets or {}).get(wanted, {}) for wanted in (quantity, LENGTH))
        key, given = f"particles.units.{quantity.key}", self._source.units.get(quantity.key, "")
        cgs = number(own, _TO_CGS) or self._unit_in_cgs(quantity)
        size = _rounded(cgs / quantity.cgs) if cgs else None
        stated = f"{size:.12g} {quantity.unit}" if size else unit_attribute(own)
        if given or (stated and not size):
            size = conversion(stated, given, quantity.unit, f"{self._source.file}, {quantity.dataset}", key)

        a_power, h_power = number(own, _A_POWER), number(own, _H_POWER)
        if a_power is None:
            a_power = 0 if self._is_swift and quantity is VELOCITY else quantity.a_power
        if h_power is None:
            # MassTable has no attributes, but carries h whenever the coordinates do.
            declared = number(of_length, _H_POWER)
            h_power = quantity.h_power if (self._is_cosmological if declared is None else declared) else 0
        # SWIFT's units have no h, and GIZMO divides its own by h before it writes them.
        is_gizmos = cgs and cgs == number(self._header, quantity.attributes[1:2]) and not number(own, _TO_CGS)
        has_h = not (self._is_swift or is_gizmos or self._isolated_by_user)
        return Scale(size or quantity.default, quantity.unit, h_power * has_h, a_power * self._is_cosmological)

    def factor(self, scale: Scale) -> float:
        """From stored values to physical ones in our units."""
        return scale.size * self._h**scale.h_power * self._a**scale.a_power

    def reading(self, types: Sequence[int], scales: Iterable[Scale]) -> str:
        scales = list(dict.fromkeys(scales))
        run = f"a cosmological run at a = {self._a:.4g}" if self._is_cosmological else "an isolated run"
        h = f"h = {self._h:.4g}" if any(scale.h_power for scale in scales) else "no further factor of h"
        return f"read {_listed(types)} of {run}, in units of {', '.join(map(str, scales))}, with {h}"

    def doubt(self, datasets: Mapping[Quantity, Any] | None = None) -> str:
        if not self._is_ambiguous or number((datasets or {}).get(LENGTH, {}), _H_POWER) is not None:
            return ""
        taken = "cosmological, and lengths and masses were" if self._is_cosmological else "isolated, and nothing was"
        return (
            "its header fits both a cosmological run at z = 0 and an isolated one at Time = 1. "
            f"It was taken as {taken} divided by h = {self._h:.4g}"
        )

    def correction(self, present: Iterable[int], types: Sequence[int] | None) -> str:
        """How this reading of the header differs from that of release 0.1."""
        if self._is_cosmological and self._h != 1 and LENGTH.attributes[1] in self._header:
            return "GIZMO's h taken once"
        if self._is_swift and types is None and self._a == 1 and {2, 3} & set(present):
            return "SWIFT's type 4 alone"
        return ""

    def _unit_in_cgs(self, quantity: Quantity) -> float | None:
        length, time = number(self._header, LENGTH.attributes), number(self._header, [_SWIFT_TIME])
        return length / time if quantity is VELOCITY and length and time else number(self._header, quantity.attributes)


def _listed(types: Sequence[int]) -> str:
    return f"type{'s' * (len(types) > 1)} {', '.join(map(str, types))}"


def _rounded(size: float) -> float:
    """Codes round the parsec and the solar mass differently, but all mean a power of ten of them."""
    power = 10.0 ** round(math.log10(size))
    return power if math.isclose(size, power, rel_tol=SAME_UNIT) else size
