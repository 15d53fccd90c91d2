"""A run: a grid of models (Long et al. 2013, section 4); then validation, refinement and free evolution."""

from dataclasses import replace
from typing import cast

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.m2m.data.tables import BulgeData, read_data
from hpcgal.m2m.fitting.groups import RankGroups
from hpcgal.m2m.fitting.memory import require_room
from hpcgal.m2m.fitting.refinement import final_plans, free_parameters, size_plan
from hpcgal.m2m.fitting.stability import evolve_freely
from hpcgal.m2m.fitting.validation import Validation, folds_of, held_out_plan
from hpcgal.m2m.model.plan import Plan
from hpcgal.m2m.output.diagnostics import M2MDiagnostics
from hpcgal.m2m.output.export import particle_arrays, write_best_model
from hpcgal.m2m.output.quality import require_data
from hpcgal.m2m.output.report import summarise
from hpcgal.m2m.settings import Settings
from hpcgal.results import Result
from hpcgal.results.findings import Findings


def compute(settings: Settings, job: Job) -> Result[M2MDiagnostics]:
    world, reporter = job.ranks, job.reporter
    data = read_and_report(settings, job)
    asked, numbers = settings.scan.groups, settings.scan.speed_numbers
    if asked and asked > min(world.size, len(numbers)):
        raise InputError(
            f"scan.groups: {asked} is more than the {world.size} ranks or the {len(numbers)} pattern speeds"
        )
    require_room(settings, data, world, job.device)
    groups = RankGroups(settings, data, job)
    group = groups.divide(len(numbers))
    snapshot, findings = group.snapshot, Findings(reporter.warn)
    findings.arrays |= group.maps
    if settings.validation.folds:
        folds_of(settings, group.constraints)  # refuses too many before the work starts
    speeds = settings.scan.pattern_speed or [snapshot["pattern_speed"]]
    if max(speeds) < 0:
        reporter.warn(
            "the bar turns against its disc at these speeds; the −40 km/s/kpc of Long et al. (2013) is +40 here"
        )
    first = _first_plan(settings, len(group.constraints.informative))
    del group

    with job.timed("grid"):
        grid = final = groups.fit({f"speed_{k + 1}": replace(first, speed=speeds[k]) for k in numbers}, "Fitting")
    require_data(grid)
    whole, mu, updates, found = (settings.scan.parts or 1) == 1, settings.weights.mu, len(settings.fitting), {}
    if not whole:
        reporter.warn(f"this is only part {settings.scan.part} of {settings.scan.parts}; join the parts with --merge")
    if whole and settings.validation.folds:
        plan = held_out_plan(settings, grid)
        final = groups.fit({f"held_out_{plan.tag(updates)}": plan}, "Validating")
        validation = Validation(settings, final)
        mu, found = validation.mu, validation.diagnostics()
        findings.arrays |= validation.arrays()
    resized = None
    if whole and (trial := size_plan(settings, grid, mu)):
        resized = groups.fit({f"resized_{trial.tag(updates)}": trial}, "Trying another size")
    if whole and (settings.scan.refine or mu != settings.weights.mu):
        plans = {f"final_{plan.tag(updates)}": plan for plan in final_plans(settings, grid, mu)}
        final = groups.fit(plans, "Refining")
    for speed, failure in groups.failed:
        reporter.warn(
            f"left out the pattern speed {speed:g}, which failed ({failure.reason.splitlines()[-1]}); "
            "to try it again, resume the run with checkpoint.retry_failed=true"
        )

    particles = groups.particles(final.names[final.best[1]], final.best[0])
    if whole and settings.stability.duration:
        drifts, histories = evolve_freely(settings, job, groups.divide(1).setup, final, particles)
        found |= drifts
        findings.arrays |= histories
    groups.close()
    findings.arrays |= particle_arrays(world, particles, final, settings)
    diagnostics = summarise(settings, grid, final, resized, snapshot, findings, reporter)
    diagnostics.update(cast(M2MDiagnostics, found))
    diagnostics["failed_points"] = [{"pattern_speed": speed, "reason": why.reason} for speed, why in groups.failed]
    result = findings.result(diagnostics, data.truth or None)
    if settings.export.snapshot and job.folder:
        write_best_model(job.folder, result, world)
    return result


def read_and_report(settings: Settings, job: Job) -> BulgeData:
    with job.timed("read"):
        data = job.ranks.on_root(lambda: read_data(settings))
    for line in data.lines:
        job.reporter.say(line)
    for warning in data.warnings:
        job.reporter.warn(warning)
    return data


def _first_plan(settings: Settings, groups_of_data: int) -> Plan:
    """Under self-gravity each angle would need its own orbits, so one model starts midway and fits its angle."""
    angles = settings.scan.bar_angle
    angles, free = (
        ([(angles[0] + angles[-1]) / 2], free_parameters(settings)) if settings.self_gravitating else (angles, ())
    )
    start, models = np.outer(angles, [1.0, 0, 0]), len(angles)
    return Plan(0, start, np.full(models, settings.weights.mu), np.ones((models, groups_of_data)), free, models)
