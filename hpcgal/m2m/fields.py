"""Fields on the sky, and what was measured in them."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

OBSERVABLES = ("light", "v_mean", "v_sigma")
SHELLS, SHELL_WIDTH = 40, 0.5  # kpc; the last shell has no outer edge


@dataclass(frozen=True)
class Fields:
    """One row a field. Velocities are galactocentric. NaN marks what a field lacks."""

    data_set: np.ndarray  # the name of each field's data set
    place: np.ndarray  # where in its file the field comes from, for messages
    bounds: np.ndarray  # (n, 4): least and greatest l, then b, in degrees
    value: np.ndarray  # (n, 3), in the order of OBSERVABLES
    error: np.ndarray
    selection: np.ndarray  # (n, SHELLS): the share of its stars in each shell of distance; zeros if it sees all

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def l(self) -> np.ndarray:
        return self.bounds[:, :2].mean(axis=1)

    @property
    def b(self) -> np.ndarray:
        return self.bounds[:, 2:].mean(axis=1)

    @classmethod
    def joined(cls, parts: list[Fields]) -> Fields:
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))


def square_bounds(l: np.ndarray, b: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    return np.stack([l - size / 2, l + size / 2, b - size / 2, b + size / 2], axis=1)
