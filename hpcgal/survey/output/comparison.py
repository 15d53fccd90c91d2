"""What the best model says of each star, and how the catalogue's histograms compare with the model's."""

from typing import NamedTuple

import numpy as np

from hpcgal.observations.frames import signed_longitude
from hpcgal.runtime.random import uniform
from hpcgal.survey.data.catalogue import StarCatalogue
from hpcgal.survey.data.observer import SunInPotential
from hpcgal.survey.fitting.objective import StaeckelLikelihood
from hpcgal.survey.model.populations import OUTLIERS, LocalPopulations
from hpcgal.survey.model.samples import SOBOL_SETS
from hpcgal.survey.model.sightlines import HALVES
from hpcgal.survey.model.volume import SobolSet

QUANTITIES = {
    "R": "kpc",
    "z": "kpc",
    "mag": "mag",
    "b": "deg",
    "l": "deg",
    "v_R": "km/s",
    "v_phi": "km/s",
    "v_z": "km/s",
}
BINS, MODEL_POINTS = 40, 2**16
TAIL = 1e-3  # of the model, beyond each end of a histogram; the end bins take it in


class Histogram(NamedTuple):
    edges: np.ndarray
    data: np.ndarray
    model: np.ndarray

    @property
    def ks_distance(self) -> float:
        """The largest difference between the cumulative shares, as in the Kolmogorov-Smirnov test."""
        return float(np.abs(np.cumsum(self.data - self.model)).max() / max(self.model.sum(), 1))


def compare(
    stars: StarCatalogue, likelihood: StaeckelLikelihood, x: np.ndarray, seed: int
) -> tuple[dict[str, np.ndarray], dict[str, Histogram]]:
    """Collective. Columns for this rank's stars, and histograms of all.

    A star counts by its chance of being in the discs, at one draw of its position and velocity.
    """
    samples, trial = likelihood.samples, likelihood.trial
    ranks, sun, terms = samples.ranks, samples.volume.survey.sun, likelihood.terms(x)
    values, shares = np.split(likelihood.space.values(x), [-len(OUTLIERS)])
    back = np.argsort(samples.order)
    in_discs = terms.in_discs[back]
    drawn, distance = _posteriors(likelihood, values, uniform(seed, "posterior", samples.numbers)[0][samples.order])
    seen = _quantities(sun, drawn[:, back], stars.mag, stars.b, stars.l)

    points = samples.volume.draw(SobolSet(seed, SOBOL_SETS).take(MODEL_POINTS))
    counts = trial.counts(points, values)
    counts *= ranks.total(in_discs) / counts.sum()
    points.xv[4] += sun.boost(trial.circular_speed)
    histograms = {}
    for name, expected in _quantities(sun, points.xv, points.mag, points.b, points.l).items():
        ends = np.quantile(expected, [TAIL, 1 - TAIL], weights=counts + 1e-300, method="inverted_cdf")
        edges = np.linspace(ends[0], ends[1], BINS + 1)
        data = ranks.total(in_discs, np.digitize(seen[name], edges[1:-1]), BINS)
        histograms[name] = Histogram(edges, data, np.bincount(np.digitize(expected, edges[1:-1]), counts, BINS))

    columns = dict(zip(("data_set", "row", "source_id"), stars.origin, strict=True)) | {"distance": distance[back]}
    for name, share, density in zip(OUTLIERS, shares, samples.outliers, strict=True):
        columns[f"{name}_probability"] = (share * density / terms.likelihood)[back]
    return columns, histograms


def _posteriors(likelihood: StaeckelLikelihood, values: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One of each star's points, chosen by weight, and its mean distance; both if it belongs to the discs."""
    trial, sun = likelihood.trial, likelihood.samples.volume.survey.sun
    drawn, distance, done = np.empty((6, len(u))), np.empty(len(u)), 0
    for batch, prepared in zip(likelihood.samples.star_batches, likelihood.prepared, strict=True):
        weight = trial.df.sums(trial.device, prepared, values, 1, gradient=False)[0].reshape(-1, HALVES * batch.width)
        xv = trial.device.get(trial.boosted(batch.xv)).reshape(6, *weight.shape)
        rows, below = np.arange(len(weight)), np.cumsum(weight, axis=1)
        mine = slice(done, done := done + len(weight))
        drawn[:, mine] = xv[:, rows, np.argmax(below >= u[mine, None] * below[:, -1:], axis=1)]
        away = np.sqrt((xv[0] + sun.radius) ** 2 + xv[1] ** 2 + (xv[2] - sun.height) ** 2)
        distance[mine] = (weight * away).sum(axis=1) / np.where(below[:, -1] > 0, below[:, -1], np.nan)
    return drawn, distance


def _quantities(
    sun: SunInPotential, xv: np.ndarray, mag: np.ndarray, b: np.ndarray, l: np.ndarray
) -> dict[str, np.ndarray]:
    place = LocalPopulations(sun, xv[:3])
    columns = place.radius, place.z, mag, b, signed_longitude(l), *place.cylindrical(xv[3:])
    return dict(zip(QUANTITIES, columns, strict=True))
