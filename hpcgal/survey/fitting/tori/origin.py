"""What a table depends on, by the key of the input file. A function counts by its values, whatever its name."""

import zlib
from typing import Any

import numpy as np

from hpcgal.potentials import Potential
from hpcgal.runtime.random import uniform
from hpcgal.runtime.ranks import Ranks
from hpcgal.survey.data.catalogue import StarCatalogue
from hpcgal.survey.data.observer import Survey
from hpcgal.survey.fitting.problem import SurveyProblem

UNSTORED = {"tori": {"file", "least_n_eff", "draws"}, "selection": {"function"}, "sun": set()}
POTENTIAL_SAMPLES, SELECTION_SAMPLES, GROUPS = 32, 2**16, 16


def made_from(problem: SurveyProblem, potentials: list[Potential]) -> dict[str, Any]:
    """Collective."""
    settings, stars, survey, ranks = problem.settings, problem.stars, problem.survey, problem.job.ranks
    keys = {
        f"{section}.{key}": value
        for section, unstored in UNSTORED.items()
        for key, value in getattr(settings, section).model_dump(mode="json", exclude=unstored).items()
    }
    keys |= {f"scan.{name}": grid for name, grid in settings.scanned.items()}
    radius, height = np.geomspace(0.3, 30, POTENTIAL_SAMPLES), np.resize([0, 0.1, 0.5, 3], POTENTIAL_SAMPLES)
    luminosity = survey.luminosity
    sampled: dict[str, Any] = {
        "potential": [potential.potential_at(radius, height) for potential in potentials],
        "luminosity": [luminosity.brightest, luminosity.faintest, *luminosity.quantile(np.linspace(0.01, 0.99, 50))],
        "selection.function": _completeness(survey),
    }
    keys |= {key: {"samples": np.ravel(values).tolist()} for key, values in sampled.items()}
    return keys | {"data (number of stars)": ranks.count(len(stars)), "data": {"checksum": _checksum(stars, ranks)}}


def _completeness(survey: Survey) -> np.ndarray:
    selection = survey.selection
    if not selection.completeness:
        return np.empty(0)
    l, b, mag = uniform(0, "selection", range(SELECTION_SAMPLES), 3)
    span = min(selection.mag_max - selection.mag_min, 30)
    values = selection.completeness(selection.longitude(l), selection.latitude(b), selection.mag_max - span * mag)
    return values.reshape(GROUPS, -1).mean(axis=1)


def _checksum(stars: StarCatalogue, ranks: Ranks) -> int:
    """Of the stars in their order, in single precision, since machines round l and b differently."""
    columns = np.vstack([stars.l, stars.b, stars.mag, stars.values, stars.errors, stars.correlations])
    rows = np.nan_to_num(columns.T, nan=np.inf, posinf=np.inf).astype(np.float32, order="C")
    return ranks.count(sum(zlib.crc32(row, n) for n, row in enumerate(rows, ranks.count_before(len(rows)))))
