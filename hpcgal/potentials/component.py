"""Potentials that a few numbers describe. Each number has a unit and a range, checked once."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import TURNING, Potential, checked_turning, turning_of
from hpcgal.quantities import plain


def positive(unit: str, default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={"unit": unit, "zero": False})


def not_negative(unit: str, default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={"unit": unit, "zero": True})


def number(value: Any, unit: str, name: str, zero: bool = False) -> float:
    """One finite value above zero, or at it if `zero`."""
    found = plain(value, unit, name)
    if isinstance(value, bool) or found.ndim or not np.isfinite(found) or found < 0 or (found == 0 and not zero):
        raise InputError(f"{name}: must be one finite number, {'0 or more' if zero else 'above 0'} (given: {value!r})")
    return float(found)


@dataclasses.dataclass(frozen=True)
class Component(Potential):
    """A frozen dataclass, whose fields are declared with `positive` or `not_negative`."""

    pattern_speed: float = dataclasses.field(default=0.0, kw_only=True, repr=False)
    bar_angle: float | None = dataclasses.field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        vars(self).update(checked_turning(turning_of(self)))
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            # Only a cutoff whose default is infinite may be so.
            if field.metadata and not (isinstance(value, float) and value == field.default == math.inf):
                vars(self)[field.name] = number(value, name=field.name, **field.metadata)

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.name not in TURNING
        }

    def _with_parameters(self, changes: dict[str, Any]) -> Self:
        return dataclasses.replace(self, **changes)

    def _require_within(self, low: float, high: float, *names: str) -> None:
        for name in names:
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name}: must lie between {low} and {high}")
