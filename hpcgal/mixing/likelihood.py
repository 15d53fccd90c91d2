"""How well a trial potential keeps a sample of stars as it is.

At chosen stars, let ρ be the time-averaged kernel density over the present one. The likelihood is Σ (ln ρ + 1 − ρ).
The first term is the paper's. With the others each point peaks where ρ = 1, as it is on average in the true potential
whatever the kernel, so smoothing brings no bias. Nor does the choice of points, whose number need not grow with n.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from hpcgal.mixing.coordinates import Coordinates, choose_coordinates, plain_coordinates
from hpcgal.mixing.flow import WHOLE_MOVE, Flow
from hpcgal.mixing.selection import Visibility
from hpcgal.mixing.settings import Settings
from hpcgal.mixing.stars import Stars
from hpcgal.mixing.sums import PEAK, WEIGHT, Points, exact_sums, kernel_sums, new_sources
from hpcgal.mixing.trials import Family
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.single import f32

SOURCES = {False: 2**17, True: 2**23}  # held at once: by a CPU rank, and by a GPU
CARD_BYTES_PER_SOURCE = 100  # its seven numbers, their sorted copy, and its orbit
MANY, CROWDED = 5000, 30  # stars, and neighbours in a kernel, from which a sample is large
CHECKED = 256  # stars whose snapshots go into the exact sum


@dataclass(frozen=True)
class Problem:
    """What the samples of one fit have in common."""

    settings: Settings
    family: Family
    device: Device
    count: int

    @property
    def visibility(self) -> Visibility:
        return Visibility(self.settings.selection, self.settings.dimensions, self.family.scales)

    @property
    def steps(self) -> float:
        """The leapfrog's bias goes as the square of its step. This keeps it near a tenth of the error at 1e6 stars."""
        return self.settings.averaging.steps or 90 * max(self.count / 1e4, 1) ** 0.125

    def flow(self, places: np.ndarray) -> Flow:
        family = self.family
        return Flow(self.device, family.at(places), family.scales.reach, self.steps, family.turns)

    def coordinates(self, stars: Stars, symmetry: str) -> Coordinates:
        kernel, dimensions, scales = self.settings.kernel, self.settings.dimensions, self.family.scales
        if kernel.position_width and kernel.velocity_width:
            widths = kernel.position_width / scales.length, kernel.velocity_width / scales.speed
            return plain_coordinates(dimensions, *widths)
        return choose_coordinates(stars.pilots, dimensions, symmetry)[0]

    @property
    def share(self) -> float:
        """Of the stars, that a kernel spans."""
        return self.settings.kernel.share or max(0.15 * (self.count / 1000) ** -0.25, 0.05)

    @property
    def periods(self) -> float:
        """A longer average gains little, and ripples the likelihood on the scale of a small sample's wide errors.

        In a sphere only the radial phase counts, which turns up to twice as fast.
        """
        most = max(self.count / 1500, 1) ** 0.25 if self.family.symmetry == "spherical" else np.inf
        return self.settings.averaging.periods or min(2.5 * min(self.count / 3000, 1) ** 0.15, most)


class Likelihood:
    """Collective. Kernels are chosen once, from the stars, in the coordinates that suit `symmetry`."""

    def __init__(self, problem: Problem, stars: Stars, symmetry: str | None = None) -> None:
        self.problem, self.stars, kernel = problem, stars, problem.settings.kernel
        self.coordinates = problem.coordinates(stars, symmetry or problem.family.symmetry)
        places, gaussian = self.coordinates.of(stars.sample(stars.xv, kernel.points)), kernel.shape == "gaussian"
        widths = np.ones(places.shape[1]) if kernel.position_width else self._widths(places, gaussian)
        self._points = Points(places, widths, self.coordinates.used, gaussian)
        self._present = self._own = self._unmoved_sums()
        self.neighbours = float(np.median(self._present))
        self.is_large = stars.count >= MANY and self.neighbours >= CROWDED

    def of(self, stars: Stars) -> "Likelihood":
        """With the same kernels, for other stars. If they are fewer, their noise is scaled to that of all."""
        other = copy(self)
        other.stars = stars
        other._own = other._unmoved_sums()
        other._present = other._own + (1 - stars.count / self.stars.count) * self._present
        return other

    def __call__(self, places: np.ndarray) -> float:
        """ln L, for the parameters at these places in their ranges. It is 0 if nothing changes."""
        return -float(np.sum(self.residuals(places) ** 2)) / 2

    def residuals(self, places: np.ndarray) -> np.ndarray:
        """Their squares add up to −2 ln L."""
        flow = self.problem.flow(places)
        change, count = self._summed(self._snapshots(flow, xv) for xv in self._chunks()) - self._own, self.problem.count
        excess = np.maximum(np.sqrt(count / self.stars.count) * change / np.maximum(self._present, 1e-3), -0.9999)
        residuals = np.sign(excess) * np.sqrt(2 * count / len(excess) * np.maximum(excess - np.log1p(excess), 0))
        if self.problem.visibility.is_complete:
            return residuals
        # A potential that sent every star out of sight would change nothing, so changes count per move that is made.
        made = self.stars.ranks.count(flow.moves_made) / (WHOLE_MOVE * self.stars.count)
        return residuals / made if made else np.full_like(residuals, self.stars.count)

    def sum_error(self, places: np.ndarray) -> float:
        """The largest relative difference from the exact sum, over the snapshots of some of the stars."""
        device, points = self.problem.device, self._points
        sources, count = self._snapshots(self.problem.flow(places), self.stars.sample(self.stars.xv, CHECKED))
        self.coordinates.convert(device, sources, count)
        points = points._replace(places=points.places[:, :CHECKED], widths=points.widths[:CHECKED])
        exact = exact_sums(device.get(sources), points)
        return float(np.max(abs(kernel_sums(device, sources, points) / PEAK - exact) / np.maximum(exact, 0.1)))

    def _widths(self, places: np.ndarray, gaussian: bool) -> np.ndarray:
        """Each kernel has the variance of the ball that holds its share of the stars."""
        pilots, axes = self.coordinates.of(self.stars.pilots), self.coordinates.used
        rank = min(max(round(self.problem.share * pilots.shape[1]), 2), pilots.shape[1] - 1)
        middle, squares = np.median(pilots, axis=1, keepdims=True), []
        pilots, places = pilots - middle, places - middle
        for block in np.array_split(places.T, -(-places.shape[1] // 256)):
            distances2 = (pilots**2).sum(axis=0) - 2 * block @ pilots
            squares.append(np.partition(distances2, rank)[:, rank] + (block**2).sum(axis=1))
        return np.sqrt(np.maximum(np.concatenate(squares), 1e-6) * (1 if gaussian else axes + 4) / (axes + 2))

    def _chunks(self) -> Iterator[np.ndarray]:
        problem, xv = self.problem, self.stars.xv
        size = SOURCES[problem.device.is_gpu] // (problem.settings.averaging.snapshots + 1) // 64 * 64
        return (xv[:, start : start + size] for start in range(0, xv.shape[1], size))

    def _unmoved_sums(self) -> np.ndarray:
        return self._summed((self._unmoved(xv), xv.shape[1]) for xv in self._chunks())

    def _unmoved(self, xv: np.ndarray) -> Array:
        device, count = self.problem.device, xv.shape[1]
        sources = new_sources(device, count)
        sources[:WEIGHT, :count], sources[WEIGHT, :count] = device.put(xv, f32), 1
        return sources

    def _snapshots(self, flow: Flow, xv: np.ndarray) -> tuple[Array, int]:
        problem, count = self.problem, self.problem.settings.averaging.snapshots
        return flow.snapshots(xv, problem.periods, count, problem.visibility), xv.shape[1] * (count + 1)

    def _summed(self, chunks: Iterator[tuple[Array, int]]) -> np.ndarray:
        sums = np.zeros(len(self._points.widths), np.int64)
        for sources, count in chunks:
            self.coordinates.convert(self.problem.device, sources, count)
            sums += kernel_sums(self.problem.device, sources, self._points)
        return self.stars.ranks.sum(sums) / PEAK
