"""Functions that users give, such as a completeness or a distribution function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpcgal.errors import InputError


def checked(function: Callable[..., Any], key: str) -> Callable[..., np.ndarray]:
    """`function`, held to giving a finite value, positive or zero, for each item of its first argument."""

    def call(first: Any, *others: Any, **parameters: float) -> np.ndarray:
        values = np.asarray(function(first, *others, **parameters), float)
        if values.shape not in ((), (len(first),)):
            raise InputError(
                f"{key}: gave shape {values.shape} for {len(first)} items; it must give one value for each"
            )
        if not (usable := np.isfinite(values) & (values >= 0)).all():
            at = "".join(f", {name} = {value:.4g}" for name, value in parameters.items())
            raise InputError(f"{key}: gave {values[~usable][0]}{at}; its values must be finite, and positive or zero")
        return np.broadcast_to(values, len(first))

    return call
