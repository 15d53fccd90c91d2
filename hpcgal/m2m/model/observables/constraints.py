"""All of the observables of a fit, laid end to end."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np

from hpcgal.m2m.data.fields import LINE_OF_SIGHT
from hpcgal.m2m.model.observables.base import Comparison, Observable
from hpcgal.m2m.model.observables.batch import Batch, BatchArrays
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks


def _slices(sizes: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]


class Constraints:
    """Joins the attributes of its observables. `parts` are named as their folders in the result are."""

    def __init__(self, parts: Mapping[str, Observable], device: Device, ranks: Ranks, count: int) -> None:
        self.parts, each = parts, list(parts.values())
        for part in each:
            part.start(device, ranks, count)
        self._sums = dict(zip(parts, _slices(part.size for part in each), strict=True))
        self.data = dict(zip(parts, _slices(len(part.kinds) for part in each), strict=True))
        self.size, self.slow = sum(part.size for part in each), any(part.slow for part in each)
        kinds, self.lambdas, self.points = (
            np.concatenate([getattr(part, name) for part in each]) for name in ("kinds", "lambdas", "points")
        )
        self.kinds = {kind: kinds == kind for kind in ["density", *LINE_OF_SIGHT, *dict.fromkeys(kinds.tolist())]}
        counts = [part.groups.max() + 1 for part in each]
        self.groups = np.concatenate([p.groups + own.start for p, own in zip(each, _slices(counts), strict=True)])
        self.informative = np.bincount(self.groups, self.points * self.lambdas) > 0
        self.can_be_held_out = self.informative & np.repeat([part.can_be_held_out for part in each], counts)

    def moved(self, xv: Array) -> None:
        for part in self.parts.values():
            part.moved(xv)

    def see_all(self, arrays: BatchArrays, table: np.ndarray, rows: range) -> None:
        for name, own in self._sums.items():
            self.parts[name].see_all(Batch(arrays, table, rows, (own.start, own.stop)))

    def compare(self, sums: np.ndarray, use: np.ndarray) -> Comparison:
        """`use` has each model's factor on each group of data."""
        lambdas = self.lambdas * use[:, self.groups]
        found = [p.compare(sums[:, self._sums[name]], lambdas[:, self.data[name]]) for name, p in self.parts.items()]
        return Comparison(*(np.concatenate(columns, axis=1) for columns in zip(*found, strict=True)))

    def scale(self, model: np.ndarray) -> np.ndarray:
        return np.concatenate([part.scale(model[self.data[name]]) for name, part in self.parts.items()])

    def by_kind(self, values: np.ndarray) -> np.ndarray:
        """Add up the last axis, over the data, into one over `kinds`. NaN counts as nothing."""
        return np.stack([np.nansum(values[..., chosen], axis=-1) for chosen in self.kinds.values()], axis=-1)

    def total(self, chi2: np.ndarray) -> np.ndarray:
        """Σ λ χ²: Long et al. (2013), eq. 3."""
        return np.nansum(chi2 * self.lambdas, axis=-1)
