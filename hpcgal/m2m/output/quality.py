"""Warnings about what a fit left out, and about how well it went."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.m2m.data.fields import Fields
from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.fitting.weights import PAPER_TIME_UNIT
from hpcgal.m2m.model.observables.base import IMAGES
from hpcgal.m2m.model.observables.field_moments import FieldMoments
from hpcgal.m2m.settings import Settings
from hpcgal.results.findings import Findings

MAX_CAPPED = 1e-4  # share of the changes to weights
MIN_UPDATES = 10  # with fewer, the last fifth of a run is too short for a weight to be seen to move
MIN_SIGHTINGS = 100  # of particles in a field; its model velocities are then good to a tenth of its dispersion
MIN_RINGS = 30
MIN_CONVERGED = 0.9  # share of the weights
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


def report_coverage(settings: Settings, stage: Stage, findings: Findings) -> int:
    """Returns the number of fields left out."""
    constraints = stage.constraints
    if settings.has_prior and settings.weights.lambda_density and stage.points[0] < MIN_RINGS:
        findings.warn(
            f"the snapshot has so few particles that only {stage.points[0]} rings constrain the density, "
            "which leaves the pattern speed poorly held; use one of 100,000 or more"
        )
    for name, own in constraints.data.items():
        if name != "fields" and (missed := np.sum(constraints.points[own] * ~stage.used[own])):
            findings.warn(f"{name}: left out {missed:,} measurements, in places that too few particles visit")
    if not (found := fields_of(stage)):
        return 0
    fields, visited, model = found
    if missed := np.sum(~visited):
        findings.warn(
            f"left out {missed} of {len(fields)} fields, which too few particles visit: {_unvisited(fields, visited)}"
        )
    smoothing_rate = settings.weights.alpha * settings.evolution.update_interval / PAPER_TIME_UNIT
    memory = np.exp(-smoothing_rate * np.arange(len(settings.fitting)))
    sightings = (
        model[stage.best][visited, 0] * IMAGES * settings.particles.count * memory.sum() ** 2 / (memory @ memory)
    )
    if sparse := np.sum(sightings < MIN_SIGHTINGS):
        findings.warn(
            f"the model's counting noise is above 10% in {sparse} of {len(sightings)} fields, which adds to χ²; "
            "raise particles.count"
        )
    return int(missed)


def report_quality(settings: Settings, stage: Stage, statistics: dict[str, float], findings: Findings) -> None:
    """`statistics` are those of the stage's best model."""
    if sum(settings.fitting) < MIN_UPDATES:
        findings.not_converged("the run is too short to tell", f"lengthen {settings.length_key}")
    elif statistics["converged_fraction"] < MIN_CONVERGED:
        findings.not_converged(
            f"only {statistics['converged_fraction']:.0%} of the best model's weights settled",
            f"lengthen {settings.length_key} or lower weights.epsilon",
        )
    if statistics["capped_fraction"] > MAX_CAPPED:
        findings.warn(
            f"the weights' step is unstable: {statistics['capped_fraction']:.2%} of their changes were capped; "
            "lower weights.epsilon, the λs or evolution.update_interval"
        )
    if abs(statistics["weight_sum"] - 1) > 0.01:
        findings.warn(f"the weights sum to {statistics['weight_sum']:.3g}, not 1; raise weights.lambda_sum")
    # In a changing potential, steps are chosen anew only once they have passed the tolerance.
    if statistics["jacobi_error"] > (2 if settings.self_gravitating else 1.1) * settings.evolution.tolerance:
        key = "step" if settings.evolution.step else "jacobi_error"
        findings.warn(
            f"the Jacobi error is {statistics['jacobi_error']:.2g}, above {settings.evolution.tolerance:g}; "
            f"lower evolution.{key}"
        )
    # The starting bar's density is a prior, and so no test of the fit.
    for kind, chi2 in stage.per_datum(stage.each[stage.best]).items():
        if kind != "density" and chi2 > (POOR_STARS if kind == "stars" else POOR_FIT):
            advice = "check those data and their errors, or start from another bar"
            if kind == "stars" or kind.endswith("_mean"):
                advice = "check each data set's frame and units, and the mass of snapshot and halo"
            elif kind == "light":
                advice = "check that it is each field's share of the whole Galaxy's light"
            findings.poor_fit(f"the best model has χ² = {chi2:.3g} per datum of {kind}", advice)
