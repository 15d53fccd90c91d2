"""Warnings about what a fit left out, and about how well it went."""

from typing import Any

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.m2m.fields import Fields
from hpcgal.m2m.observables.base import IMAGES
from hpcgal.m2m.observables.field_moments import FieldMoments
from hpcgal.m2m.settings import Settings
from hpcgal.m2m.stage import Stage
from hpcgal.m2m.weights import PAPER_TIME_UNIT

RARELY_CAPPED = 1e-4  # share of the changes to weights
FEWEST_UPDATES = 10  # with fewer, the last fifth of a run is too short for a weight to be seen to move
FEWEST_SIGHTINGS = 100  # of particles in a field; its model velocities are then good to a tenth of its dispersion
FEWEST_RINGS = 30
POOR_FIT = 4  # χ² per datum
POOR_STARS = 1.25  # a model whose dispersions are all wrong by half scores about this


def fields_of(stage: Stage) -> tuple[Fields, np.ndarray, np.ndarray] | None:
    """The fields; whether all models visit each; and the models, indexed [model, speed, field, observable]."""
    part = stage.constraints.parts.get("fields")
    if not isinstance(part, FieldMoments):
        return None
    model = stage.model[..., stage.constraints.data["fields"]].reshape(*stage.model.shape[:2], *part.fields.value.shape)
    return part.fields, ~np.isnan(model.sum(axis=(0, 1, 3))), model


def _unvisited(fields: Fields, visited: np.ndarray) -> str:
    missed = np.flatnonzero(~visited)
    named = "; ".join(f"l = {fields.l[k]:.4g}°, b = {fields.b[k]:.4g}° ({fields.place[k]})" for k in missed[:3])
    return named + "; …" * (len(missed) > 3)


def require_data(stage: Stage) -> None:
    if not stage.points[1:].any():
        named = f": {_unvisited(*found[:2])}" if (found := fields_of(stage)) else ""
        raise InputError(f"too few particles visit any field{named}. Check l, b and size, or raise particles.count")


def report_coverage(settings: Settings, stage: Stage, reporter: Reporter) -> int:
    """Returns the number of fields left out."""
    constraints = stage.constraints
    if settings.has_prior and settings.weights.lambda_density and stage.points[0] < FEWEST_RINGS:
        reporter.warn(
            f"the snapshot has so few particles that only {stage.points[0]} rings constrain the density, "
            "which leaves the pattern speed poorly held; use one of 100,000 or more"
        )
    for name, own in constraints.data.items():
        if name != "fields" and (missed := np.sum(constraints.points[own] * ~stage.used[own])):
            reporter.warn(f"{name}: left out {missed:,} measurements, in places that too few particles visit")
    if not (found := fields_of(stage)):
        return 0
    fields, visited, model = found
    if missed := np.sum(~visited):
        reporter.warn(
            f"left out {missed} of {len(fields)} fields, which too few particles visit: {_unvisited(fields, visited)}"
        )
    forgetting = settings.weights.alpha * settings.evolution.update_interval / PAPER_TIME_UNIT
    memory = np.exp(-forgetting * np.arange(len(settings.fitting)))
    sightings = (
        model[stage.best][visited, 0] * IMAGES * settings.particles.count * memory.sum() ** 2 / (memory @ memory)
    )
    if sparse := np.sum(sightings < FEWEST_SIGHTINGS):
        reporter.warn(
            f"the model's counting noise is above 10% in {sparse} of {len(sightings)} fields, which adds to χ²; "
            "raise particles.count"
        )
    return int(missed)


def report_quality(settings: Settings, diagnostics: dict[str, Any], reporter: Reporter) -> None:
    if sum(settings.fitting) < FEWEST_UPDATES:
        reporter.warn(f"not converged: the run is too short to tell; lengthen {settings.length_key}")
    elif not diagnostics["converged"]:
        reporter.warn(
            f"not converged: only {diagnostics['converged_fraction']:.0%} of the best model's weights settled; "
            f"lengthen {settings.length_key} or lower weights.epsilon"
        )
    if diagnostics["capped_fraction"] > RARELY_CAPPED:
        reporter.warn(
            f"the weights' step is unstable: {diagnostics['capped_fraction']:.2%} of their changes were capped; "
            "lower weights.epsilon, the λs or evolution.update_interval"
        )
    if abs(diagnostics["weight_sum"] - 1) > 0.01:
        reporter.warn(f"the weights sum to {diagnostics['weight_sum']:.3g}, not 1; raise weights.lambda_sum")
    # In a changing potential, steps are chosen anew only once they have passed the tolerance.
    if diagnostics["jacobi_error"] > (2 if settings.coupled else 1.1) * settings.evolution.tolerance:
        key = "step" if settings.evolution.step else "jacobi_error"
        reporter.warn(
            f"the Jacobi error is {diagnostics['jacobi_error']:.2g}, above {settings.evolution.tolerance:g}; "
            f"lower evolution.{key}"
        )
    for kind in diagnostics["data_points"]:
        chi2 = diagnostics.get(f"chi2_per_datum_{kind}", 0)
        if kind != "density" and chi2 > (POOR_STARS if kind == "stars" else POOR_FIT):
            advice = ""
            if kind == "stars" or kind.endswith("_mean"):
                advice = "; check each data set's frame and units, and the mass of snapshot and halo"
            elif kind == "light":
                advice = "; check that it is each field's share of the whole Galaxy's light"
            reporter.warn(f"the best model fits {kind} poorly, with χ² = {chi2:.3g} per datum{advice}")
