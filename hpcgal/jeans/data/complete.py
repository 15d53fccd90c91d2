"""A table that is complete over the heights that it covers, and says nothing about any others."""

from dataclasses import replace

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.jeans.data.stars import EffectiveVolume, TracerStars
from hpcgal.runtime.random import uniform

NEIGHBOURS = 20
GAP = 40  # mean spacings; chance leaves such a gap once in a billion stars


class CompleteTracers:
    """Each population covers the range between its extreme stars, less any gaps, such as a cut about the plane."""

    volume_unit = "kpc"

    def __init__(self, stars: TracerStars, names: list[str], seed: int, reporter: Reporter) -> None:
        step = _rounding(stars.z)
        # Rounded heights are dithered, or some cells would hold one more of their values than others.
        z = stars.z + step * (uniform(seed, "rounding", range(len(stars)))[0] - 0.5) if step else stars.z
        common, inside, self._ranges = _gaps(np.sort(z)), np.zeros(len(z), bool), []
        for number, name in enumerate(names):
            members = stars.population == number
            heights = np.sort(z[members])
            pooled = np.searchsorted(heights, common[:, 0], side="right") - 1
            ranges = _between(heights, pooled) + np.array([step, -step])
            ranges = ranges[ranges[:, 0] < ranges[:, 1]]
            # The stars at a range's ends define it, so to count them would overstate the density there.
            place = np.searchsorted(ranges.ravel(), z[members])
            inside[members] = (place % 2 == 1) & ~np.isin(z[members], ranges)
            self._ranges.append(ranges)
            if len(ranges) > 1:
                gaps = ", ".join(f"{low:.3g} to {high:.3g}" for low, high in ranges.ravel()[1:-1].reshape(-1, 2)[:5])
                reporter.warn(f"population {name} is empty at z = {gaps} kpc, so those heights count as not observed")
        self.stars = replace(stars, z=z)[inside]

    def effective_volume(self, edges: np.ndarray) -> EffectiveVolume:
        volume, height = np.zeros((2, len(self._ranges), len(edges) - 1))
        for number, ranges in enumerate(self._ranges):
            low, high = np.clip(ranges.T[..., None], edges[:-1], edges[1:])
            volume[number] = (high - low).sum(axis=0)
            height[number] = ((high - low) * (high + low) / 2).sum(axis=0) / np.maximum(volume[number], 1e-300)
        return EffectiveVolume(volume, height)


def _rounding(z: np.ndarray) -> float:
    """The step to which heights were rounded, if enough of them coincide to show it."""
    values = np.unique(z)
    return float(np.quantile(np.diff(values), 0.25)) if 1 < len(values) < 0.8 * len(z) else 0.0


def _before_gaps(heights: np.ndarray) -> np.ndarray:
    """The indices of the sorted stars that a gap follows."""
    index = np.arange(len(heights) - 1)
    first, last = np.maximum(index - NEIGHBOURS, 0), np.minimum(index + 1 + NEIGHBOURS, len(heights) - 1)
    below = (heights[:-1] - heights[first]) / np.maximum(index - first, 1)
    above = (heights[last] - heights[1:]) / np.maximum(last - index - 1, 1)
    return np.flatnonzero(np.diff(heights) > GAP * np.maximum(below, above))


def _gaps(heights: np.ndarray) -> np.ndarray:
    return heights[_before_gaps(heights)[:, None] + np.arange(2)]


def _between(heights: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Rows of low and high. A sparse population also has the gaps that only all stars together can show."""
    breaks = np.union1d(_before_gaps(heights), pooled[(pooled >= 0) & (pooled < len(heights) - 1)])
    return heights[np.column_stack([np.append(0, breaks + 1), np.append(breaks, len(heights) - 1)])]
