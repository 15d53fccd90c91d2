"""Fields on the sky, and what was measured in them."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

LINE_OF_SIGHT = ("light", "v_mean", "v_sigma")
PROPER_MOTIONS = ("pm_l_mean", "pm_l_sigma", "pm_b_mean", "pm_b_sigma")
OBSERVABLES = LINE_OF_SIGHT + PROPER_MOTIONS
SHELLS, SHELL_WIDTH = 40, 0.5  # kpc; the last shell has no outer edge


@dataclass(frozen=True)
class Fields:
    """One row a field. Line-of-sight velocities are galactocentric. NaN marks what a field lacks."""

    data_set: np.ndarray  # the name of each field's data set
    place: np.ndarray  # where in its file the field comes from, for messages
    bounds: np.ndarray  # (n, 4): least and greatest l, then b, in degrees
    value: np.ndarray  # (n, 3 or 7), in the order of OBSERVABLES
    error: np.ndarray
    selection: np.ndarray  # (n, SHELLS): the share of its stars in each shell of distance; zeros if it sees all
    # (n, 2): its range of distance; NaN if none. With one, `selection` is the share of a shell that it sees.
    bins: np.ndarray
    moving: np.ndarray  # whether its proper motions are seen from the moving Sun
    pm_noise: np.ndarray  # the scatter from measurement errors that its dispersions of proper motion include

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def l(self) -> np.ndarray:
        return self.bounds[:, :2].mean(axis=1)

    @property
    def b(self) -> np.ndarray:
        return self.bounds[:, 2:].mean(axis=1)

    @property
    def observables(self) -> tuple[str, ...]:
        return OBSERVABLES[: self.value.shape[1]]

    @classmethod
    def joined(cls, parts: list[Fields]) -> Fields:
        def padded(values: np.ndarray) -> np.ndarray:
            missing = max(len(part.observables) for part in parts) - values.shape[1]
            return np.pad(values, ((0, 0), (0, missing)), constant_values=np.nan)

        parts = [replace(part, value=padded(part.value), error=padded(part.error)) for part in parts]
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))


def square_bounds(l: np.ndarray, b: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    return np.stack([l - size / 2, l + size / 2, b - size / 2, b + size / 2], axis=1)
