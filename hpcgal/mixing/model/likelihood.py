"""How well a trial potential keeps a sample of stars as it is.

Chu (2015), "The likelihood function", has ln ℓ = Σ ln f(x_i, v_i | Φ), where f is the time-averaged kernel density.
Let ρ be f over the present density, at a random subset of the stars. Here ln L = Σ (ln ρ + 1 − ρ), whose first term is
Chu's, up to a constant. With the others each point peaks where ρ = 1, as it is on average in the true potential
whatever the kernel, so smoothing brings no bias. Nor does the choice of points, whose number need not grow with n.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from hpcgal.mixing.data.selection import PhaseSpaceSelection
from hpcgal.mixing.data.stars import DistributedStars
from hpcgal.mixing.model.coordinates import KernelCoordinates, choose_coordinates, plain_coordinates
from hpcgal.mixing.model.flow import WHOLE_MOVE, PhaseFlow
from hpcgal.mixing.model.kernel_sums import PEAK, WEIGHT, Kernels, exact_sums, kernel_sums, new_sources
from hpcgal.mixing.model.trials import PotentialFamily, TrialPotential
from hpcgal.mixing.settings import Settings
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.single import f32

MAX_SOURCES = {False: 2**17, True: 2**23}  # held at once: by a CPU rank, and by a GPU
CARD_BYTES_PER_SOURCE = 100  # its seven numbers, their sorted copy, and its orbit
LARGE_COUNT, LARGE_NEIGHBOURS = 5000, 30  # stars, and neighbours in a kernel, from which a sample is large
EXACT_SUM_STARS = 256  # stars whose snapshots go into the exact sum


@dataclass(frozen=True)
class FitSetup:
    """What the observed sample and the bootstrap's have in common. `count` is the number of stars."""

    settings: Settings
    family: PotentialFamily
    device: Device
    count: int

    @property
    def selection(self) -> PhaseSpaceSelection:
        return PhaseSpaceSelection(self.settings.selection, self.settings.dimensions, self.family.scales)

    @property
    def steps(self) -> float:
        """Per period. The leapfrog's bias goes as its step squared, and is a tenth of the error at 1e6 stars."""
        return self.settings.averaging.steps or 90 * max(self.count / 1e4, 1) ** 0.125

    def flow(self, cube: np.ndarray) -> PhaseFlow:
        return self.flow_in(self.family.at(cube))

    def flow_in(self, trial: TrialPotential) -> PhaseFlow:
        return PhaseFlow(self.device, trial, self.family.scales.reach, self.steps, self.family.turns)

    def coordinates(self, stars: DistributedStars, symmetry: str) -> KernelCoordinates:
        kernel, dimensions, scales = self.settings.kernel, self.settings.dimensions, self.family.scales
        if kernel.position_width and kernel.velocity_width:
            widths = kernel.position_width / scales.length, kernel.velocity_width / scales.speed
            return plain_coordinates(dimensions, *widths)
        return choose_coordinates(stars.pilots, dimensions, symmetry)[0]

    @property
    def share(self) -> float:
        """The share of the stars within a kernel."""
        return self.settings.kernel.share or max(0.15 * (self.count / 1000) ** -0.25, 0.05)

    @property
    def periods(self) -> float:
        """The averaging time T. A longer one gains little, and gives a small sample's likelihood many local peaks.

        In a sphere only the radial phase counts, which turns up to twice as fast.
        """
        longest = max(self.count / 1500, 1) ** 0.25 if self.family.symmetry == "spherical" else np.inf
        return self.settings.averaging.periods or min(2.5 * min(self.count / 3000, 1) ** 0.15, longest)


class MixingLikelihood:
    """Collective. Kernels are chosen once, from the stars, in the coordinates that suit `symmetry`."""

    def __init__(self, setup: FitSetup, stars: DistributedStars, symmetry: str | None = None) -> None:
        self.setup, self.stars, kernel = setup, stars, setup.settings.kernel
        self.coordinates = setup.coordinates(stars, symmetry or setup.family.symmetry)
        centres, gaussian = (
            self.coordinates.of(stars.gather_sample(stars.xv, kernel.points)),
            kernel.shape == "gaussian",
        )
        widths = np.ones(centres.shape[1]) if kernel.position_width else self._widths(centres, gaussian)
        self._kernels = Kernels(centres, widths, self.coordinates.used, gaussian)
        self._present = self._unmoved_own = self._unmoved_sums()
        self.neighbours = float(np.median(self._present))
        self.is_large = stars.count >= LARGE_COUNT and self.neighbours >= LARGE_NEIGHBOURS

    def of(self, stars: DistributedStars) -> "MixingLikelihood":
        """With the same kernels, for other stars. If they are fewer, their noise is scaled to that of all."""
        other = copy(self)
        other.stars = stars
        other._unmoved_own = other._unmoved_sums()
        other._present = other._unmoved_own + (1 - stars.count / self.stars.count) * self._present
        return other

    def __call__(self, cube: np.ndarray) -> float:
        """ln L, at a point in the unit cube of the parameters. It is 0 if nothing changes."""
        return -float(np.sum(self.residuals(cube) ** 2)) / 2

    def residuals(self, cube: np.ndarray) -> np.ndarray:
        return self.residuals_in(self.setup.family.at(cube))

    def residuals_in(self, trial: TrialPotential) -> np.ndarray:
        """The Poisson deviance residuals of ρ, whose squares add up to −2 ln L."""
        flow = self.setup.flow_in(trial)
        change, count = (
            self._summed(self._snapshots(flow, xv) for xv in self._chunks()) - self._unmoved_own,
            self.setup.count,
        )
        excess = np.maximum(np.sqrt(count / self.stars.count) * change / np.maximum(self._present, 1e-3), -0.9999)
        residuals = np.sign(excess) * np.sqrt(2 * count / len(excess) * np.maximum(excess - np.log1p(excess), 0))
        if self.setup.selection.is_complete:
            return residuals
        # A potential that sent every star out of sight would change nothing, so changes count per move that is made.
        made = self.stars.ranks.count(flow.moves_made) / (WHOLE_MOVE * self.stars.count)
        return residuals / made if made else np.full_like(residuals, self.stars.count)

    def sum_error(self, cube: np.ndarray) -> float:
        """The largest relative difference from the exact sum, over the snapshots of some of the stars."""
        device, points = self.setup.device, self._kernels
        sources, count = self._snapshots(
            self.setup.flow(cube), self.stars.gather_sample(self.stars.xv, EXACT_SUM_STARS)
        )
        self.coordinates.convert(device, sources, count)
        points = points._replace(centres=points.centres[:, :EXACT_SUM_STARS], widths=points.widths[:EXACT_SUM_STARS])
        exact = exact_sums(device.get(sources), points)
        return float(np.max(abs(kernel_sums(device, sources, points) / PEAK - exact) / np.maximum(exact, 0.1)))

    def _widths(self, centres: np.ndarray, gaussian: bool) -> np.ndarray:
        """Each kernel has the variance of the ball that holds its share of the stars."""
        pilots, axes = self.coordinates.of(self.stars.pilots), self.coordinates.used
        rank = min(max(round(self.setup.share * pilots.shape[1]), 2), pilots.shape[1] - 1)
        middle, radii2 = np.median(pilots, axis=1, keepdims=True), []
        pilots, centres = pilots - middle, centres - middle
        for block in np.array_split(centres.T, -(-centres.shape[1] // 256)):
            distances2 = (pilots**2).sum(axis=0) - 2 * block @ pilots
            radii2.append(np.partition(distances2, rank)[:, rank] + (block**2).sum(axis=1))
        return np.sqrt(np.maximum(np.concatenate(radii2), 1e-6) * (1 if gaussian else axes + 4) / (axes + 2))

    def _chunks(self) -> Iterator[np.ndarray]:
        setup, xv = self.setup, self.stars.xv
        size = MAX_SOURCES[setup.device.is_gpu] // (setup.settings.averaging.snapshots + 1) // 64 * 64
        return (xv[:, start : start + size] for start in range(0, xv.shape[1], size))

    def _unmoved_sums(self) -> np.ndarray:
        return self._summed((self._unmoved(xv), xv.shape[1]) for xv in self._chunks())

    def _unmoved(self, xv: np.ndarray) -> Array:
        device, count = self.setup.device, xv.shape[1]
        sources = new_sources(device, count)
        sources[:WEIGHT, :count], sources[WEIGHT, :count] = device.put(xv, f32), 1
        return sources

    def _snapshots(self, flow: PhaseFlow, xv: np.ndarray) -> tuple[Array, int]:
        setup, count = self.setup, self.setup.settings.averaging.snapshots
        return flow.snapshots(xv, setup.periods, count, setup.selection), xv.shape[1] * (count + 1)

    def _summed(self, chunks: Iterator[tuple[Array, int]]) -> np.ndarray:
        sums = np.zeros(len(self._kernels.widths), np.int64)
        for sources, count in chunks:
            self.coordinates.convert(self.setup.device, sources, count)
            sums += kernel_sums(self.setup.device, sources, self._kernels)
        return self.stars.ranks.sum(sums) / PEAK
