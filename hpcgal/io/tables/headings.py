"""Column names: the unit that one may carry, and finding a column by name."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

# An abundance such as [Fe/H] is part of a name, although it looks like a unit.
ABUNDANCE = r"\[\w+/(?i:H|Fe|M|N|O|Mg)\]"
_BRACKETED = re.compile(rf"(.+?)[\s_]*(?!{ABUNDANCE})(?:\[(.*)\]|\((.*)\))")
_SUFFIXED = re.compile(
    r"(.+?)_((?:au|pc|kpc|km|mas)_(?:per_)?(?:s|yr)|au|pc|kpc|deg|arcmin|arcsec|mas|masyr|kms|msun)", re.I
)
_EPOCH = re.compile(r"[JB]\d{4}(\.\d)?|ICRS", re.I)


@dataclass(frozen=True)
class Heading:
    name: str
    bare: str  # the name without its unit
    unit: str = ""
    notes: str = ""  # the file's description and metadata

    @classmethod
    def parse(cls, name: str, unit: str = "", notes: str = "") -> "Heading":
        """A unit that the format itself states wins over one in the name."""
        name = name.strip()
        if match := _BRACKETED.fullmatch(name):
            named = (match[2] or match[3] or "").strip()
            return cls(name, match[1], unit or ("" if _EPOCH.fullmatch(named) else named), notes)
        if match := _SUFFIXED.fullmatch(name):
            return cls(name, match[1], unit or re.sub("_(per_)?", "/", match[2].lower()), notes)
        return cls(name, name, unit, notes)

    @classmethod
    def of_column(cls, name: str, column: object) -> "Heading":
        """With the unit and description that an astropy column or quantity carries."""
        if (unit := getattr(column, "unit", None)) is None and not hasattr(column, "description"):
            return cls.parse(name)
        info = getattr(column, "info", None)
        return cls.parse(name, unit_text(unit), f"{info.description} {info.meta}" if info is not None else "")


def unit_text(unit: object) -> str:
    """Units go back to text, because the FITS and VOTable parsers reject or misread common spellings."""
    from astropy.units import CompositeUnit

    if isinstance(unit, CompositeUnit) and unit.scale != 1:
        return f"{float(unit.scale)!r} {CompositeUnit(1, unit.bases, unit.powers)}"
    return "" if unit is None else str(unit)


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", re.sub(r"\s+(?=[\[(])", "", name.strip())).casefold()


def matching(headings: Sequence[Heading], name: str) -> list[int]:
    """The columns that best fit a name. Exact spelling wins, since R and r may both be present."""
    name = name.strip()
    return (
        [i for i, heading in enumerate(headings) if heading.name == name]
        or [i for i, heading in enumerate(headings) if heading.bare == name]
        or [i for i, h in enumerate(headings) if folded(name) in (folded(h.name), folded(h.bare))]
    )


def count_sought(names: Iterable[str], sought: Collection[str]) -> int:
    """How many of the folded names in `sought` are among a file's names."""
    spellings = {folded(spelling) for name in names for spelling in (name, Heading.parse(name).bare)}
    return len(spellings.intersection(sought))
