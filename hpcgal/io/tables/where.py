"""The row filter: conditions of the form NAME OPERATOR VALUE. A missing value meets none."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables.cautions import caution
from hpcgal.io.tables.source import Column, TableSource
from hpcgal.io.tables.values import FileColumn, to_number

_Test = Callable[[np.ndarray, Any], np.ndarray]
_ORDER: dict[str, _Test] = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_EQUALITY: dict[str, _Test] = {"==": operator.eq, "!=": operator.ne, "=": operator.eq}
_TEXT: dict[str, _Test] = {
    "startswith": np.strings.startswith,
    "endswith": np.strings.endswith,
    "contains": lambda labels, part: np.strings.find(labels, part) >= 0,
}
_TRUTHS = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_SAMPLED = 100_000
_TESTS = _ORDER | _EQUALITY | _TEXT
# An operator between spaces is tried first, because names such as <HV> hold the same signs.
_FORMS = (rf"(.+?)\s+({'|'.join(_TESTS)})\s+(.+)", rf"(.+?)\s*({'|'.join(_ORDER | _EQUALITY)})\s*(.+)")


@dataclass(frozen=True)
class Condition:
    text: str
    name: str
    test: _Test
    value: str
    number: float | None  # None if the comparison is of text

    @classmethod
    def parse(cls, text: str, source: TableSource) -> "Condition":
        subject = f"{source.file}: {source.section}.where has {text!r}"
        match = next(filter(None, (re.fullmatch(form, text.strip()) for form in _FORMS)), None)
        if not match:
            raise InputError(f"{subject}. Write NAME OPERATOR VALUE, with one of: {' '.join(_TESTS)}.")
        name, sign, value = match.groups()
        quoted = re.fullmatch(r"\"([^\"]*)\"|'([^']*)'", value)
        if not quoted and re.search(r"\s(and|or)\s|[<>=&|]", value, re.I):
            raise InputError(f'{subject}. List one comparison at a time, as in ["x > 1", "x < 2"].')
        number = None if quoted or sign in _TEXT else to_number(value)
        if sign in _ORDER and number is None:
            raise InputError(f"{subject}, but {sign} needs a number, with no unit, and {value} is not one.")
        if number is not None and np.isnan(number):
            raise InputError(f"{subject}, but a missing value meets no condition. Compare with a number.")
        if sign in _EQUALITY and value.isdigit() and int(value) >= 2**53:
            number = None  # an identifier, too long for floating point
        return cls(text, name, _TESTS[sign], value[1:-1] if quoted else value, number)

    def compares_numbers(self, wanted: Column) -> bool:
        return self.number is not None and (wanted.kind == "number" or self.test in _ORDER.values())

    def holds(self, column: FileColumn, wanted: Column) -> np.ndarray:
        if not self.compares_numbers(wanted):
            labels = column.labels()
            if self.test in _EQUALITY.values():
                return self.test(self._equal(labels, column), True) & (labels != "")
            return self.test(labels, self.value) & (labels != "")
        values = column.numbers(wanted.unit)
        if column.cells.dtype.kind == "f" and column.cells.itemsize == 4:
            values = values.astype(np.float32)  # so that a stored 0.95 equals a typed one
        return self.test(values, self.number) & ~np.isnan(values)

    def _equal(self, labels: np.ndarray, column: FileColumn) -> np.ndarray:
        """Each program spells true and false in its own way."""
        value, words = self.value.casefold(), []
        for word, *short in _TRUTHS:
            words += [word, *short] if value == word else [word] * (value in short)
        equal = np.isin(labels, [self.value, *(case(w) for w in words for case in (str.lower, str.upper, str.title))])
        idle = self.test is operator.ne and not equal.any()
        if idle and (alike := [label for label in labels[:_SAMPLED].tolist() if label and label.casefold() == value]):
            caution(
                f"{column.source.file}: {self.text!r} in {column.source.section}.where removes no row, "
                f"since the file spells it {alike[0]!r}"
            )
        return equal
