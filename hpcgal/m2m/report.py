"""Turn the fitted models into a result: estimates, diagnostics, warnings and arrays."""

from typing import Any

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.frames import at_bar_angle
from hpcgal.io.parallel import Slices
from hpcgal.io.results import Estimate, Result
from hpcgal.m2m.density import RADIAL, VERTICAL, as_density
from hpcgal.m2m.fields import OBSERVABLES
from hpcgal.m2m.model import Fit, FittedParticles
from hpcgal.m2m.observables import KINDS, Constraints, Prediction
from hpcgal.m2m.settings import Settings
from hpcgal.m2m.sky import IMAGES
from hpcgal.m2m.surface import lowest_point
from hpcgal.m2m.weights import PAPER_TIME_UNIT
from hpcgal.nbody.maps import FACE_ON, project
from hpcgal.runtime.ranks import Ranks

WELL_CONVERGED = 0.9  # share of the weights
RARELY_CAPPED = 1e-4  # share of the changes to weights
FEWEST_UPDATES = 10  # with fewer, the last fifth of a run is too short for a weight to be seen to move
FEWEST_SIGHTINGS = 100  # of particles in a field; its model velocities are then good to a tenth of its dispersion
FEWEST_RINGS = 30
POOR_FIT = 4  # χ² per datum
UNITS = {
    "scan/bar_angle": "deg",
    "scan/pattern_speed": "km/s/kpc",
    "scan/mean_step": "Myr",
    "history/time": "Gyr",
    "fields/bounds": "deg",
    "density/radius_edges": "kpc",
    "density/height_edges": "kpc",
    "density/target": "Msun/kpc3",
    "density/model": "Msun/kpc3",
    "particles/position": "kpc",
    "particles/velocity": "km/s",
} | {f"fields/{name}{part}": "km/s" for name in OBSERVABLES[1:] for part in ("", "_error", "_model")}


class ScanOutcome:
    """All of the models, indexed [angle, speed], compared on the fields that every one of them visits."""

    def __init__(self, angles: list[float], speeds: list[float], fits: list[Fit], constraints: Constraints) -> None:
        self.angles, self.speeds, self.fits, self.constraints = (
            np.array(angles),
            np.array(speeds),
            fits,
            constraints,
        )
        self.density = np.stack([fit.prediction.density for fit in fits], axis=1)
        self.fields = np.stack([fit.prediction.fields for fit in fits], axis=1)
        self.visited = ~np.isnan(self.fields).any(axis=(0, 1, 3))
        shared = np.where(self.visited[:, None], self.fields, np.nan)
        self.chi2_parts = np.array(
            [constraints.chi2(Prediction(*row)) for row in zip(self.density, shared, strict=True)]
        )
        self.chi2 = self.chi2_parts @ constraints.lambdas
        angle, speed = np.unravel_index(np.argmin(self.chi2), self.chi2.shape)
        self.best = int(angle), int(speed)
        measured = ~np.isnan(constraints.fields.value[self.visited])
        self.data_points = np.array([np.sum(~np.isnan(constraints.density)), *measured.sum(axis=0)])

    def statistic(self, name: str) -> np.ndarray:
        return np.stack([fit.statistics[name] for fit in self.fits], axis=1)


def particle_arrays(world: Ranks, particles: FittedParticles, angle: int, settings: Settings) -> dict[str, Any]:
    """Collective. The best model's particles, in Galactic axes and in order of their numbers."""
    rows = np.empty((len(particles.ids), 8), np.float32)
    rows[:, :6] = at_bar_angle(particles.xv, settings.scan.bar_angle[angle]).T
    rows[:, 6], rows.view(np.int32)[:, 7] = particles.weights[angle], particles.ids
    rows = world.deal(rows.view(np.int32), particles.ids.astype(np.int64) * world.size // settings.particles.count)
    rows = rows[np.argsort(rows[:, 7])].view(np.float32)
    return {
        "maps/weights_face_on": project(world, rows[:, 0], rows[:, 1], rows[:, 6], FACE_ON),
        "particles/position": Slices(rows[:, :3]),
        "particles/velocity": Slices(rows[:, 3:6]),
        "particles/weight": Slices(rows[:, 6]),
    }


def summarise(
    settings: Settings,
    outcome: ScanOutcome,
    snapshot: dict[str, float],
    truth: dict[str, float],
    arrays: dict[str, Any],
    reporter: Reporter,
) -> Result:
    _report_unvisited(outcome, reporter)
    _report_sparse(settings, outcome, reporter)
    best = outcome.best
    diagnostics: dict[str, Any] = {"chi2": outcome.chi2[best]}
    for kind, chi2, points in zip(KINDS, outcome.chi2_parts[best], outcome.data_points, strict=True):
        if points:
            diagnostics[f"chi2_per_datum_{kind}"] = chi2 / points
    diagnostics |= {name: outcome.statistic(name)[best] for name in outcome.fits[0].statistics}
    diagnostics["jacobi_error"] = outcome.statistic("jacobi_error").max()
    long_enough = settings.evolution.updates >= FEWEST_UPDATES
    diagnostics["converged"] = long_enough and diagnostics["converged_fraction"] >= WELL_CONVERGED
    diagnostics["fields_left_out"] = np.sum(~outcome.visited)
    _warn_of_quality(settings, diagnostics, reporter)

    estimates, notes = {}, {}
    lowest = lowest_point(outcome.angles, outcome.speeds, outcome.chi2)
    axes = ("bar_angle", "pattern_speed"), (outcome.angles, outcome.speeds)
    for name, grid, value, index in zip(*axes, lowest, best, strict=True):
        estimates[name] = Estimate(value, unit=UNITS[f"scan/{name}"])
        if len(grid) == 1:
            notes[name] = "held fixed"
        elif index in (0, len(grid) - 1):
            notes[name] = "at the edge"
            reporter.warn(f"the best {name} is at the edge of the scan, so it is only a limit; widen scan.{name}")
    diagnostics |= {
        "on_edge": "at the edge" in notes.values(),
        "best_model": {"bar_angle": outcome.angles[best[0]], "pattern_speed": outcome.speeds[best[1]]},
        "data_points": dict(zip(KINDS, outcome.data_points, strict=True)),
        "snapshot": snapshot,
        "notes": notes,
        "mock": bool(truth),
        "truth": truth,
    }
    if outcome.chi2.size > 1 and settings.weights.lambda_density:
        diagnostics["prior"] = (
            "The density target comes from the starting bar. It is a prior, which draws the fit towards that "
            f"bar's {snapshot['pattern_speed']:.1f} km/s/kpc; repeat the scan from another."
        )
        reporter.say(diagnostics["prior"])
    return Result(estimates, diagnostics, arrays | _arrays(settings, outcome, snapshot["mass"]), UNITS)


def _report_unvisited(outcome: ScanOutcome, reporter: Reporter) -> None:
    fields, missed = outcome.constraints.fields, np.flatnonzero(~outcome.visited)
    named = "; ".join(f"l = {fields.l[k]:.4g}°, b = {fields.b[k]:.4g}° ({fields.place[k]})" for k in missed[:3])
    named += "; …" * (len(missed) > 3)
    if len(missed) == len(fields):
        raise InputError(f"too few particles visit any field: {named}. Check l, b and size, or raise particles.count")
    if len(missed):
        reporter.warn(f"left out {len(missed)} of {len(fields)} fields, which too few particles visit: {named}")


def _report_sparse(settings: Settings, outcome: ScanOutcome, reporter: Reporter) -> None:
    if settings.weights.lambda_density and outcome.data_points[0] < FEWEST_RINGS:
        reporter.warn(
            f"the snapshot has so few particles that only {outcome.data_points[0]} rings constrain the density, "
            "which leaves the pattern speed poorly held; use one of 100,000 or more"
        )
    evolution = settings.evolution
    memory = np.exp(
        -settings.weights.alpha * evolution.update_interval / PAPER_TIME_UNIT * np.arange(evolution.updates)
    )
    looks = memory.sum() ** 2 / (memory**2).sum()
    sightings = outcome.fields[outcome.best][outcome.visited, 0] * IMAGES * settings.particles.count * looks
    if sparse := np.sum(sightings < FEWEST_SIGHTINGS):
        reporter.warn(
            f"the model's counting noise is above 10% in {sparse} of {len(sightings)} fields, which adds to χ²; "
            "raise particles.count"
        )


def _warn_of_quality(settings: Settings, diagnostics: dict[str, Any], reporter: Reporter) -> None:
    if settings.evolution.updates < FEWEST_UPDATES:
        reporter.warn("not converged: the run is too short to tell; lengthen evolution.duration")
    elif not diagnostics["converged"]:
        reporter.warn(
            f"not converged: only {diagnostics['converged_fraction']:.0%} of the best model's weights settled; "
            "lengthen evolution.duration or lower weights.epsilon"
        )
    if diagnostics["capped_fraction"] > RARELY_CAPPED:
        reporter.warn(
            f"the weights' step is unstable: {diagnostics['capped_fraction']:.2%} of their changes were capped; "
            "lower weights.epsilon, the λs or evolution.update_interval"
        )
    if abs(diagnostics["weight_sum"] - 1) > 0.01:
        reporter.warn(f"the weights sum to {diagnostics['weight_sum']:.3g}, not 1; raise weights.lambda_sum")
    if diagnostics["jacobi_error"] > 1.1 * settings.evolution.tolerance:
        key = "step" if settings.evolution.step else "jacobi_error"
        reporter.warn(
            f"the Jacobi error is {diagnostics['jacobi_error']:.2g}, above {settings.evolution.tolerance:g}; "
            f"lower evolution.{key}"
        )
    for kind in OBSERVABLES:
        if (chi2 := diagnostics.get(f"chi2_per_datum_{kind}", 0)) > POOR_FIT:
            advice = "; check each data set's frame, and the mass of snapshot and halo" * (kind == "v_mean")
            reporter.warn(f"the best model fits {kind} poorly, with χ² = {chi2:.3g} per datum{advice}")


def _arrays(settings: Settings, outcome: ScanOutcome, mass: float) -> dict[str, np.ndarray]:
    fields, evolution, (angle, speed) = outcome.constraints.fields, settings.evolution, outcome.best
    arrays = {
        "scan/bar_angle": outcome.angles,
        "scan/pattern_speed": outcome.speeds,
        "scan/chi2": outcome.chi2,
        "history/time": np.arange(1, evolution.updates + 1) * evolution.update_interval / 1000,
        "fields/data_set": fields.data_set,
        "fields/bounds": fields.bounds,
        "fields/selection": fields.selection,
        "fields/used": outcome.visited,
        "density/radius_edges": RADIAL.edges,
        "density/height_edges": VERTICAL.edges,
        "density/target": as_density(outcome.constraints.density, mass),
        "density/model": as_density(outcome.density[angle, speed], mass),
    }
    arrays |= {f"scan/{name}": outcome.statistic(name) for name in outcome.fits[0].statistics}
    for column, kind in enumerate(KINDS):
        arrays[f"scan/chi2_{kind}"] = outcome.chi2_parts[..., column]
        arrays[f"history/chi2_{kind}"] = outcome.fits[speed].chi2_history[angle, :, column]
    for column, name in enumerate(OBSERVABLES):
        arrays[f"fields/{name}"], arrays[f"fields/{name}_error"] = (
            fields.value[:, column],
            fields.error[:, column],
        )
        arrays[f"fields/{name}_model"] = outcome.fields[..., column]
    return arrays
