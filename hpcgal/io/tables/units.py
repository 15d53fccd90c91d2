"""Units as catalogues spell them."""

import math
import re
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from hpcgal.errors import InputError

_SPELLINGS = {
    r"kms(\^?-1)?|kmps|km/s(ec)?": "km/s",
    r"masyr(\^?-1)?|mas/y(r|ear)": "mas/yr",
    r"m_?(sun|sol|solar|☉|⊙)|solar mass(es)?": "solMass",
    r"deg(rees?)?|d:m:s|dms|dd:mm:ss(\.s+)?": "deg",
    r"h:m:s|hms|hh:mm:ss(\.s+)?": "hourangle",
    r"hours?|hrs": "hour",
    r"days?": "day",
    r"radians?": "rad",
    r"parsecs?|pc": "pc",
    r"kpc": "kpc",
    r"mas": "mas",
    r"mag": "mag",
    r"arcmin(ute)?s?": "arcmin",
    r"arcsec(ond)?s?": "arcsec",
    r"angstroms?": "Angstrom",
}
# Gadget's solar mass differs from today's by 3 parts in 10,000.
SAME_UNIT = 1e-3


@cache
def parse_unit(text: str) -> Any:
    """The astropy unit, or None if the text is not understood."""
    from astropy import units

    text = text.strip("'\" ")
    for spelling, standard in _SPELLINGS.items():
        text = re.sub(rf"(?<![a-z])(?:{spelling})(?![a-z])", standard, text, flags=re.I)
    with warnings.catch_warnings(action="ignore"):
        try:
            return units.Unit(text)
        except (ValueError, TypeError):
            return None


def ratio(unit: str, wanted: str) -> float | None:
    """The factor from one unit to another, or None if there is none."""
    from astropy import units

    have, want = parse_unit(unit), parse_unit(wanted)
    if not (isinstance(have, units.UnitBase) and isinstance(want, units.UnitBase)):
        return 1.0 if have is not None and have == want else None  # logarithmic units have no factor
    if want.is_equivalent(units.deg):
        have = {units.hour: units.hourangle}.get(have, have)
    elif want.is_equivalent(units.Angstrom) and have == units.ampere:
        have = units.Angstrom
    return float(have.to(want)) if have.is_equivalent(want) else None


def conversion(stated: str, given: str, wanted: str, subject: str, key: str) -> float:
    """The factor to `wanted` from the unit that the file states, or that the user gives under `key`."""
    if given and parse_unit(given) is None:
        raise InputError(f'{subject}: {key} = "{given}" is not a unit. Write it like "km/s" or "1e10 Msun".')
    if given and stated and parse_unit(stated) is not None:
        factor = ratio(stated, given) or ratio(given, stated)
        if not math.isclose(factor or 0, 1, rel_tol=SAME_UNIT):
            raise InputError(f'{subject}: the file gives its unit as {stated}, but {key} = "{given}".')
    unit = given or stated
    if not unit:
        return 1.0
    factor = ratio(unit, wanted)
    if factor is not None or not wanted:
        return factor or 1.0
    if parse_unit(unit) is None:
        raise InputError(f'{subject}: the unit {unit!r} is not understood. State it, as in {key} = "{wanted}".')
    raise InputError(f"{subject}: its unit, {unit}, cannot be converted to {wanted}.")


def unit_attribute(attributes: Mapping[str, Any]) -> str:
    """The unit that an HDF5 dataset states as text."""
    values = [np.ravel(attributes[key])[0] for key in attributes if key.lower() in ("unit", "units")]
    return "" if not values else values[0].decode() if isinstance(values[0], bytes) else str(values[0])
