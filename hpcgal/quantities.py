"""Arguments of library calls, which may be bare numbers in the internal units or carry their own."""

from typing import Any

import numpy as np

from hpcgal.errors import InputError


def plain(value: Any, unit: str, name: str) -> np.ndarray:
    """Native float64 in `unit`, from numbers, a quantity or text such as "300 pc". Masked values become NaN."""
    try:
        if isinstance(value, str) or has_unit(value):
            from astropy.units import Quantity

            mask = getattr(value, "mask", None)
            quantity = Quantity(value, dtype=float)
            numbers = np.asarray(quantity.to_value(unit if str(quantity.unit) else ""))
            return numbers if mask is None else np.where(mask, np.nan, numbers)
        if holds_quantities(value):
            if not all(has_unit(item) or holds_quantities(item) for item in value):
                raise ValueError("a list's items must all have like units, or none")
            return np.array([plain(item, unit, name) for item in value])
        if np.ma.isMaskedArray(value):
            return np.ma.filled(value.astype(float), np.nan)
        return np.asarray(value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: must be numbers{f' in {unit} or a like unit' * bool(unit)} ({error})") from None


def rows_of(width: int, value: Any, unit: str, name: str) -> np.ndarray:
    if hasattr(value, "columns"):
        raise InputError(f"{name}: must be an array of shape (n, {width}); a table's columns may be in any order")
    numbers = plain(value, unit, name)
    if numbers.shape[-1:] != (width,):
        raise InputError(f"{name}: must have shape (n, {width}) or ({width},), not {numbers.shape}")
    return numbers


def has_unit(value: Any) -> bool:
    return getattr(value, "unit", None) is not None and not hasattr(value, "columns")


def holds_quantities(value: object) -> bool:
    """Whether this is a list of quantities, whose units NumPy would drop without a word."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return any(map(has_unit, value)) or holds_quantities(value[0])


def like(given: Any, numbers: Any, unit: str) -> Any:
    """Answer with a quantity if the question was `given` as one."""
    if not has_unit(given):
        return numbers
    from astropy.units import Quantity

    return Quantity(numbers, unit)
