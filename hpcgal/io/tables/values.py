"""Turning one column's cells into numbers or labels."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables.headings import Heading
from hpcgal.io.tables.rows import Rows
from hpcgal.io.tables.source import TableSource
from hpcgal.io.tables.units import conversion, ratio

_SEXAGESIMAL = re.compile(
    r"([-+−]?)(\d+)([hd°:\s])\s*([0-5]?\d(?:\.\d*)?)(?:[m'′:\s]\s*([0-5]?\d(?:\.\d*)?|60(?:\.0*)?)[s\"″]?|[m'′])?"
)
_PADDING = ' "\t\r\n\x0c\xa0\u2009\u202f'
_BLANKS = ("", "null")  # the second is in the Gaia archive's bulk files
_NOTED_AS_HOURS = re.compile(r"\bhms\b|h:m:s|\bhours?\b", re.I)
_NEVER_IN_HOURS = re.compile(r"_?(dec?(lination)?(_?(j?2000|icrs))?|l|b|glon|glat)", re.I)
_ROUNDED_IDENTIFIER = re.compile(r"\d([.,]\d+)?e\+(1[1-9]|20)", re.I)


def to_number(text: str) -> float | None:
    """Like float, but with typeset minus signs and Fortran exponents, and without Python's underscores."""
    try:
        return None if "_" in text else float(text.lower().replace("−", "-").replace("d", "e"))
    except ValueError:
        return None


@dataclass(frozen=True)
class FileColumn:
    """The cells of a column, in the rows that are still kept, under the name that the user knows it by."""

    source: TableSource
    rows: Rows
    name: str
    heading: Heading
    cells: np.ndarray

    def labels(self) -> np.ndarray:
        cells, absent = self._unmasked()
        if cells.dtype.kind == "f":
            absent = absent | np.isnan(cells) | self._marked(cells)
            exact = absent | (np.abs(cells) <= 2.0 ** (np.finfo(cells.dtype).nmant + 1))
            self._require(exact, cells, "an identifier stored as floating point has lost digits")
            labels = cells.astype(str)
        else:
            labels = self._texts(cells)
            rounded = np.strings.find(labels, "+") > 0
            rounded[rounded] = [bool(_ROUNDED_IDENTIFIER.fullmatch(label)) for label in labels[rounded]]
            self._require(absent | ~rounded, labels, "an identifier saved with an exponent has lost digits")
        # Spreadsheets and pandas save the label 12 as 12.0.
        whole = np.strings.endswith(labels, ".0")
        labels[whole] = [re.sub(r"^(-?\d+)\.0$", r"\1", label) for label in labels[whole].tolist()]
        markers = [str(marker).strip() for marker in self.source.missing]
        markers += [marker.removesuffix(".0") for marker in markers]
        return np.where(absent | np.isin(labels, ["nan", "NaN", *markers]), "", labels)

    def numbers(self, unit: str) -> np.ndarray:
        """In `unit`, with NaN for missing values."""
        return self.converted(unit)[0]

    def converted(self, unit: str) -> tuple[np.ndarray, float]:
        """The numbers, and the factor that took them to `unit`."""
        cells, absent = self._unmasked()
        stated = self.heading.unit
        if cells.dtype.kind not in "biuf":
            texts = cells if cells.dtype.kind == "O" and isinstance(cells[0], str) else self._texts(cells)
            texts = np.array(texts, object)
            for marker in (*_BLANKS, *(m for m in self.source.missing if isinstance(m, str))):
                absent = absent | (texts == marker)
            texts[absent] = "nan"
            cells, stated = self._parsed(texts, unit)
        values = cells.astype(np.float64)
        values[absent | self._marked(cells)] = np.nan
        factor = conversion(stated, self._given_unit, unit, self._subject, self._unit_key)
        values *= factor
        return values, factor

    def _parsed(self, texts: np.ndarray, unit: str) -> tuple[np.ndarray, str]:
        """The numbers that the texts spell, and the unit that the file gives them."""
        with suppress(ValueError):
            if "_" not in "".join(texts):
                return texts.astype(np.float64), self.heading.unit
        blanks = {*_BLANKS, *(marker.strip() for marker in self.source.missing if isinstance(marker, str))}
        words = self._texts(texts).tolist()
        numbers = [np.nan if word in blanks else to_number(word) for word in words]
        ok = np.array([number is not None for number in numbers])
        values = np.array(numbers, np.float64)
        if ok.all():
            return values, self.heading.unit
        first = words[ok.argmin()]
        if _SEXAGESIMAL.fullmatch(first) and ratio(unit, "deg"):
            return self._angles(words, ok & (np.isnan(values) | self._marked(values)))
        if re.fullmatch(r"[-+−]?[\d.,'\s]*\d[,'\s]\d[\d.]*([eE][-+]?\d+)?", first):
            cause = "write numbers with a decimal point, not a decimal comma or thousands separator"
        else:
            cause = f'not a number. If it marks a missing value, set {self.source.section}.missing = ["{first}"]'
        self._require(ok, np.array(words), cause)
        raise AssertionError

    def _angles(self, words: list[str], absent: np.ndarray) -> tuple[np.ndarray, str]:
        shown = np.array(words)
        matches = [_SEXAGESIMAL.fullmatch(word) for word in words]
        found = np.array([match is not None for match in matches])
        self._require(found | absent, shown, "not a sexagesimal angle like the others in its column")
        parts = [match.groups("0") for match in matches if match]
        values = np.full(len(words), np.nan)
        values[found] = [
            (1 if sign in "+" else -1) * (int(whole) + float(minutes) / 60 + float(seconds) / 3600)
            for sign, whole, _, minutes, seconds in parts
        ]
        marks = {part[2] for part in parts}
        if "h" in marks:
            stated = "hourangle"
        elif marks & {"d", "°"}:
            stated = "deg"
        else:
            stated = self.heading.unit or ("hourangle" if _NOTED_AS_HOURS.search(self.heading.notes) else "")
        if not (stated or self._given_unit or any(map(_NEVER_IN_HOURS.fullmatch, (self.name, self.heading.bare)))):
            cause = f'hours or degrees? Set {self._unit_key} = "hourangle" or "deg"'
            self._require(~found, shown, cause)
        stated = stated or self._given_unit or "deg"
        degrees = np.abs(values) * (ratio(stated, "deg") or 1)
        self._require(~(degrees > 360), shown, f"more than a full turn if its unit is {stated}")
        return values, stated

    def _unmasked(self) -> tuple[np.ndarray, np.ndarray]:
        cells = np.asarray(np.ma.getdata(self.cells))
        nested = cells.dtype.kind == "O" and isinstance(cells[0], np.ndarray)
        if cells.size != len(cells) or nested or cells.dtype.kind in "cV":
            raise InputError(f"{self._subject}: it holds several values in each row, where one is needed.")
        return cells.reshape(-1), np.ma.getmaskarray(self.cells).reshape(-1)

    def _marked(self, cells: np.ndarray) -> np.ndarray:
        # Comparing in the column's own precision lets -9.9 match in single precision too.
        marked = np.zeros(len(cells), bool)
        for marker in self.source.missing:
            if (number := to_number(str(marker))) is not None:
                with np.errstate(over="ignore"):
                    marked |= cells == number
        return marked

    @staticmethod
    def _texts(cells: np.ndarray) -> np.ndarray:
        try:
            texts = cells.astype(str)
        except UnicodeDecodeError:  # bytes that are not ASCII
            texts = np.array([cell.decode(errors="backslashreplace") for cell in cells.tolist()])
        return np.strings.strip(texts, _PADDING)

    def _require(self, ok: np.ndarray, shown: np.ndarray, cause: str) -> None:
        names = {self.name: self.heading.name or str(self.source.columns[self.name])}
        replace(self.rows, arrays={self.name: shown}, file_names=names).require(ok, self.name, cause)

    @property
    def _given_unit(self) -> str:
        return self.source.units.get(self.name, "")

    @property
    def _unit_key(self) -> str:
        return f"{self.source.section}.units.{self.name}"

    @property
    def _subject(self) -> str:
        return f"{self.source.file}, column {self.heading.name or self.name}"
