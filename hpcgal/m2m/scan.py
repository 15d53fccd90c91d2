"""The stages of a run: a grid of models, which may be one; then validation, refinement and free evolution."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.m2m.data import read_data
from hpcgal.m2m.export import export, particle_arrays
from hpcgal.m2m.groups import Groups
from hpcgal.m2m.memory import require_room
from hpcgal.m2m.plan import Plan
from hpcgal.m2m.quality import require_data
from hpcgal.m2m.refinement import final_plans, free_parameters, size_plan
from hpcgal.m2m.report import summarise
from hpcgal.m2m.settings import Settings
from hpcgal.m2m.stability import evolve_freely
from hpcgal.m2m.validation import Validation, folds_of, held_out_plan
from hpcgal.results import Result


def scan(settings: Settings, job: Job) -> Result:
    world, reporter = job.ranks, job.reporter
    with job.timed("read"):
        data = world.on_root(lambda: read_data(settings))
    for line in data.lines:
        reporter.say(line)
    for warning in data.warnings:
        reporter.warn(warning)
    asked, numbers = settings.scan.groups, settings.scan.speed_numbers
    if asked and asked > min(world.size, len(numbers)):
        raise InputError(
            f"scan.groups: {asked} is more than the {world.size} ranks or the {len(numbers)} pattern speeds"
        )
    require_room(settings, data, world, job.device)
    groups = Groups(settings, data, job)
    group = groups.divide(len(numbers))
    snapshot, arrays = group.snapshot, dict[str, Any](group.maps)
    if settings.validation.folds:
        folds_of(settings, group.constraints)  # refuses too many before the work starts
    speeds = settings.scan.pattern_speed or [snapshot["pattern_speed"]]
    if max(speeds) < 0:
        reporter.warn("the bar turns against its disc at these speeds; the paper's −40 km/s/kpc is +40 here")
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
        mu, found, arrays = validation.mu, validation.diagnostics(), arrays | validation.arrays()
    resized = None
    if whole and (trial := size_plan(settings, grid, mu)):
        resized = groups.fit({f"resized_{trial.tag(updates)}": trial}, "Trying another size")
    if whole and (settings.scan.refine or mu != settings.weights.mu):
        plans = {f"final_{plan.tag(updates)}": plan for plan in final_plans(settings, grid, mu)}
        final = groups.fit(plans, "Refining")
    for speed, failure in groups.failed:
        reporter.warn(
            f"left out the pattern speed {speed:g}, which failed ({failure.reason.splitlines()[-1]}); "
            "to try it again, add --resume --set checkpoint.retry_failed=true"
        )

    particles = groups.particles(final.names[final.best[1]], final.best[0])
    if whole and settings.stability.duration:
        drifts, histories = evolve_freely(settings, job, groups.divide(1).galaxy, final, particles)
        found, arrays = found | drifts, arrays | histories
    groups.close()
    arrays |= particle_arrays(world, particles, final, settings)
    if settings.export.snapshot:
        export(job, arrays, final, snapshot["mass"])
    result = summarise(settings, grid, final, resized, snapshot, data.truth, reporter)
    failed = [{"pattern_speed": speed, "reason": failure.reason} for speed, failure in groups.failed]
    diagnostics = result.diagnostics | found | {"failed_points": failed}
    return replace(result, diagnostics=diagnostics, arrays=arrays | dict(result.arrays))


def _first_plan(settings: Settings, groups_of_data: int) -> Plan:
    """Where weights make gravity, each angle would need its own orbits; so one model starts midway, and steers."""
    angles = settings.scan.bar_angle
    angles, free = ([(angles[0] + angles[-1]) / 2], free_parameters(settings)) if settings.coupled else (angles, ())
    start, models = np.outer(angles, [1.0, 0, 0]), len(angles)
    return Plan(0, start, np.full(models, settings.weights.mu), np.ones((models, groups_of_data)), free, models)
