"""The stars shared out among ranks, and their binned densities (Zhang et al. (2013), eq. 11) and dispersions."""

from dataclasses import dataclass

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.jeans.data.bootstrap import BinDispersions, measure
from hpcgal.jeans.data.cells import SIDES
from hpcgal.jeans.data.star_counts import StarCounts, count_stars
from hpcgal.jeans.data.stars import TracerCatalogue
from hpcgal.jeans.settings import Settings
from hpcgal.runtime.ranks import Ranks


@dataclass(frozen=True)
class VerticalProfile:
    """Each has the shape (population, bin), with NaN where a bin has no value."""

    stars: np.ndarray
    measured: np.ndarray  # those with a velocity
    density: np.ndarray
    density_error: np.ndarray  # Poisson's, to which a bootstrap of the counts tends
    height: np.ndarray  # the mean over the bin's volume
    height_variance: np.ndarray
    star_height: np.ndarray
    mean_vz: np.ndarray
    dispersion: np.ndarray
    dispersion_error: np.ndarray


class BinnedSample:
    """Collective. Only the root needs the catalogue; the stars of each bin go to one rank."""

    def __init__(
        self,
        catalogue: TracerCatalogue | None,
        settings: Settings,
        ranks: Ranks,
        reporter: Reporter,
        scale: float = 1.0,
    ) -> None:
        self._settings, self._ranks, stars = settings, ranks, [np.empty((0, 5))]
        self._measured: dict[tuple[str, str], BinDispersions] = {}

        def count() -> StarCounts:
            assert catalogue
            star_counts, stars[0] = count_stars(catalogue, settings, reporter, scale)
            return star_counts

        self.star_counts = ranks.on_root(count)
        self.names, self.cells = self.star_counts.names, self.star_counts.cells
        self._shape = len(self.names), len(self.cells.bin_edges) - 1
        self._stars = ranks.deal(stars[0], self._groups(stars[0]) % ranks.size)

    def dispersions(self, side: str, estimator: str) -> BinDispersions:
        """Collective."""
        if (side, estimator) not in self._measured:
            stars, count = self._stars[np.isin(self._stars[:, 0], SIDES[side])], int(np.prod(self._shape))
            self._measured[side, estimator] = measure(
                self._groups(stars), stars[:, 3], stars[:, 4], count, estimator, self._settings, self._ranks
            )
        return self._measured[side, estimator]

    def profile(self, side: str, estimator: str) -> VerticalProfile:
        """Collective."""
        sums, binned, measured = self.cells.side(side), self.cells.binned, self.dispersions(side, estimator)
        stars, volume = binned(sums["stars"]), binned(sums["volume"])
        square = sums["volume_z"] ** 2 / np.maximum(sums["volume"], 1e-300)
        with np.errstate(invalid="ignore"):
            height = binned(sums["volume_z"]) / volume
            return VerticalProfile(
                stars,
                binned(sums["measured"]),
                stars / volume,
                np.sqrt(stars) / volume,
                height,
                binned(square) / volume - height**2,
                binned(sums["measured_z"]) / binned(sums["measured"]),
                *(part.reshape(self._shape) for part in (measured.parameters[0], measured.dispersion, measured.error)),
            )

    def _groups(self, stars: np.ndarray) -> np.ndarray:
        return (stars[:, 1] * self._shape[1] + stars[:, 2]).astype(int)
