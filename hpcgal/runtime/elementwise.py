"""The functions of `Packed` kernels, in float64. As written here they take NumPy's arrays, and need no numba.

`runtime.packs` compiles each for a pack of numbers on the CPU, and for one on the GPU. So one formula serves all.
"""

from typing import Any

import numpy as np

type Real = Any  # a float, an array of them, or a pack
type Truth = Any  # what comparing them gives; combine with &, | and ~


def sqrt(x: Real) -> Real:
    return np.sqrt(x)


def floor(x: Real) -> Real:
    return np.floor(x)


def log(x: Real) -> Real:
    return np.log(x)


def log1p(x: Real) -> Real:
    return np.log1p(x)


def where(condition: Truth, x: Real, otherwise: Real) -> Real:
    return np.asarray(np.where(condition, x, otherwise))[()]


def anywhere(condition: Truth) -> bool:
    return bool(np.any(condition))


def take(array: Any, row: Real, column: int) -> Real:
    """Rows are whole numbers held as floats, and must lie in the array."""
    return array[np.int64(row), column]


def put(array: Any, row: Real, column: int, value: Real, wanted: Truth) -> None:
    rows, values, chosen = np.broadcast_arrays(np.int64(row), value, wanted)
    array[rows[chosen], column] = values[chosen]


def smaller(x: Real, limit: Real) -> Real:
    """`limit` if `x` is NaN."""
    return where(x < limit, x, limit)


def larger(x: Real, limit: Real) -> Real:
    """`limit` if `x` is NaN."""
    return where(x > limit, x, limit)


def over(above: Real, below: Real) -> Real:
    """A ratio that is zero where `below` is, as symmetry makes a force at the centre or on the axis."""
    return above / where(below == 0, np.inf, below)
