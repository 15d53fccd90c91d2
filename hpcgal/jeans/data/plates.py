"""A survey on plates: their weights, and the effective volume of each population."""

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, TableSource, read_table
from hpcgal.jeans.data.stars import EffectiveVolume, TracerStars
from hpcgal.jeans.data.volumes import SurveyPlates, effective_volumes
from hpcgal.jeans.settings import Settings
from hpcgal.observations.frames import direction

COLUMNS = (
    {"plate": Column(kind="label"), "n_photo": Column(), "n_spec": Column(required=False)}
    | {"l": Column("deg"), "b": Column("deg"), "radius": Column("deg", required=False)}
    | {"mag_min": Column("mag"), "mag_max": Column("mag")}
)
MAGNITUDE_STEP, MAX_MAGNITUDE_BINS = 0.1, 60
RINGS, STEPS_IN_RING = 4, 4  # the map has 0.5 kpc bins in R by default; the radial fit has finer ones
RADIUS_MARGIN = 1.05  # of a plate's radius
ITERATIONS = 60


def read_plates(
    source: TableSource, stars: Rows, away: np.ndarray, measured: np.ndarray, settings: Settings, reporter: Reporter
) -> SurveyPlates:
    """Weights by Zhang et al. (2013), eq. 13. By default, n_spec counts a plate's `measured` stars, giants too."""
    rows = read_table(source, COLUMNS)
    for name in COLUMNS.keys() & set(rows) - {"plate"}:
        rows.require(np.isfinite(rows[name]), name, "must be a number")
    radius = rows.arrays.get("radius", np.full(len(rows), settings.plates.radius))
    rows.require((radius > 0) & (radius <= 90), "radius", "must be above 0° and at most 90°")
    rows.require(np.abs(rows["b"]) <= 90, "b", "must be within ±90°")
    rows.require(rows["mag_min"] < rows["mag_max"], "mag_max", "must be above mag_min")
    labels, first = np.unique(rows["plate"], return_index=True)
    rows.require(np.isin(np.arange(len(rows)), first), "plate", "occurs more than once")
    for name in ("plate", "mag"):
        if name not in stars:
            raise InputError(f"{stars.file}: has no column {name}, which plates.file needs; name it in [data.columns]")

    plate = first[np.minimum(np.searchsorted(labels, stars["plate"]), len(labels) - 1)]
    stars.require(~measured | (rows["plate"][plate] == stars["plate"]), "plate", f"{rows.file} has no such plate")
    cosine = np.sum(away * direction(rows["l"], rows["b"])[:, plate], axis=0)
    inside = cosine >= np.cos(np.radians(RADIUS_MARGIN * radius))[plate]
    stars.require(~measured | inside, "plate", f"the star lies beyond that plate's radius in {rows.file}")
    bright, faint = rows["mag_min"][plate], rows["mag_max"][plate]
    within = (stars["mag"] >= bright) & (stars["mag"] <= faint)
    stars.require(~measured | within, "mag", f"lies outside its plate's mag_min and mag_max in {rows.file}")

    found = np.bincount(plate[measured], minlength=len(rows))
    if stars.filtered and "n_spec" not in rows:
        reporter.warn(
            "data.where lowers the plates' weights, which is right only for a cut on the quality of spectra; "
            f"for any other, give {rows.file.name} a column n_spec"
        )
    spectra = rows.arrays.get("n_spec", found)
    rows.require(spectra >= found, "n_spec", f"is below the number of that plate's stars in {stars.file}")
    rows.require(spectra <= rows["n_photo"], "n_photo", "is below the number of that plate's spectra")
    limits = np.clip([rows["mag_min"], rows["mag_max"]], *(settings.cuts.mag or (-np.inf, np.inf)))
    weight = spectra / np.maximum(rows["n_photo"], 1e-300)
    return SurveyPlates(rows["plate"], rows["l"], rows["b"], radius, limits[0], limits[1], weight)


class PlateTracers:
    """A population's density is taken to be a function of height, times an exponential in R, times a function of
    absolute magnitude. The last two are fitted here, and folded into the volumes, which then refer to the Sun's R."""

    volume_unit = "kpc3"

    def __init__(
        self, stars: TracerStars, radius: np.ndarray, abs_mag: np.ndarray, plates: SurveyPlates, settings: Settings
    ) -> None:
        self.stars, self._radius, self._plates, self._sun = stars, radius, plates, settings.sun.distance
        self._radii = np.linspace(*settings.volume.radii, RINGS * STEPS_IN_RING + 1)
        step = max(MAGNITUDE_STEP, np.ptp(abs_mag) / MAX_MAGNITUDE_BINS)
        _, self._magnitude_bin = np.unique(np.floor(abs_mag / step), return_inverse=True)
        self._abs_mags = np.bincount(self._magnitude_bin, abs_mag) / np.bincount(self._magnitude_bin)

    def effective_volume(self, edges: np.ndarray) -> EffectiveVolume:
        volumes = effective_volumes(self._plates, self._abs_mags, self._radii, edges, self._sun)
        volumes[..., len(edges) // 2 - 1] = 0  # too wide a cell to have one density
        stars, count = self.stars, self.stars.population.max() + 1
        bin_edges = [np.arange(count + 1) - 0.5, np.arange(len(volumes) + 1) - 0.5, self._radii, edges]
        offsets = (self._radii[1:] + self._radii[:-1]) / 2 - self._sun
        points = np.column_stack([stars.population, self._magnitude_bin, self._radius, stars.z])
        counts = np.histogramdd(points, bin_edges)[0] * (volumes > 0)
        shares, gradients = map(
            np.array, zip(*(_luminosity_and_gradient(part, volumes, offsets) for part in counts), strict=True)
        )
        by_radius = np.tensordot(shares, volumes, 1)
        at_sun = np.einsum("prz,pr->pz", by_radius, np.exp(gradients[:, None] * offsets))
        maps = {
            name: part.reshape(count, RINGS, STEPS_IN_RING, -1).sum(axis=2)
            for name, part in (("stars", counts.sum(axis=1)), ("volume", by_radius))
        }
        return EffectiveVolume(at_sun, np.broadcast_to((edges[1:] + edges[:-1]) / 2, at_sun.shape), maps)


def _luminosity_and_gradient(counts: np.ndarray, volumes: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, float]:
    """The share of each absolute magnitude and d ln ν / dR, by Poisson likelihood, improving each factor in turn.

    The magnitudes of the observed stars would not do, since bright ones are seen through more volume.
    """
    by_magnitude, by_radius, by_height = (counts.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    shares, gradient = by_magnitude / max(by_magnitude.sum(), 1), 0.0
    for _ in range(ITERATIONS * bool(counts.any())):
        radial = np.exp(gradient * offsets)
        reach = np.tensordot(shares, volumes, 1) * radial[:, None]
        density = by_height / np.maximum(reach.sum(axis=0), 1e-300)
        expected = reach @ density
        # The 1 is a weak prior, for surveys that span no range of R.
        gradient += (offsets @ (by_radius - expected) - gradient) / (offsets**2 @ expected + 1)
        shares = by_magnitude / np.maximum(volumes @ density @ radial, 1e-300)
        shares /= shares.sum()
    return shares, gradient
