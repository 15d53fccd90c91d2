"""The observables that a run's data and settings call for."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.m2m.data.fields import OBSERVABLES, Fields
from hpcgal.m2m.data.tables import BulgeData
from hpcgal.m2m.model.observables.base import Observable
from hpcgal.m2m.model.observables.density_map import MappedDensity
from hpcgal.m2m.model.observables.field_moments import FieldMoments
from hpcgal.m2m.model.observables.single_stars import SingleStars
from hpcgal.m2m.settings import Settings

PAPERS_LIGHT_ERROR, LIGHT_LAMBDAS = 0.2, (1e-4, 1e-3)


def light_lambdas(fields: Fields) -> np.ndarray:
    """Each field's λ for light: that of Long et al. (2013), table 1, for their 20% errors, and less for smaller ones.

    With small errors and their λ, the weights would fit the noise, and could make up for a wrong bar angle.
    """
    lambdas, lit = np.full(len(fields), LIGHT_LAMBDAS[1]), fields.value[:, 0] > 0
    for name in np.unique(fields.data_set[lit]):
        own = fields.data_set == name
        error = np.median(fields.error[own & lit, 0] / fields.value[own & lit, 0])
        lambdas[own] *= (error.round(3) / PAPERS_LIGHT_ERROR) ** 2
    return np.clip(lambdas, *LIGHT_LAMBDAS)


def observables(settings: Settings, data: BulgeData) -> dict[str, Observable]:
    """By the names of their folders in the result."""
    weights, sun, found = settings.weights, settings.sun.velocity, dict[str, Observable]()
    if data.fields:
        keys = {kind: kind.replace("pm_l", "pm").replace("pm_b", "pm") for kind in OBSERVABLES}
        lambdas = {kind: getattr(weights, f"lambda_{key}") for kind, key in keys.items()}
        if weights.lambda_light is None:
            lambdas["light"] = light_lambdas(data.fields)
        found["fields"] = FieldMoments(data.fields, lambdas, sun)
    for number, catalogue in enumerate(data.catalogues, start=1):
        found["stars" + f"_{number}" * (number > 1)] = SingleStars(catalogue, weights.lambda_stars, sun)
    if data.density:
        found["density_map"] = MappedDensity(data.density, weights.lambda_density_map)
    for name, make in settings.observables.items():
        found[f"observables/{name}"] = own = make()
        if not isinstance(own, Observable):
            raise InputError(f"observables.{name}: must make an hpcgal.m2m.Observable, not a {type(own).__name__}")
        for kind in {"density", "density_map", "stars", *OBSERVABLES} & set(own.kinds):
            raise InputError(f"observables.{name}: the name '{kind}' is that of a built-in observable")
    return found
