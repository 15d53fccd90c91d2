"""Potentials that a few numbers describe. Each number has a unit and a range, checked once."""

import dataclasses
from typing import Any, Self

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Potential, refuse_unknown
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
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.metadata and value is not field.default:
                object.__setattr__(self, field.name, number(value, name=field.name, **field.metadata))

    @property
    def parameters(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def changed(self, **changes: Any) -> Self:
        refuse_unknown(changes, self.parameters)
        return dataclasses.replace(self, **changes)
