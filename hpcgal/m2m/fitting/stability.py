"""Let the fitted model run as a free N-body system, and watch how it drifts."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpcgal.app.job import Job
from hpcgal.io.checkpoints import State
from hpcgal.m2m.fitting.evolution import ModelEvolution, ModelParticles, ModelSetup
from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.model.plan import Plan, speed_factor
from hpcgal.m2m.settings import PhaseSection, Settings
from hpcgal.nbody.model.bar import measure_bar

RECORD_INTERVAL = 20.0  # Myr
MAX_DRIFT = 0.1  # the largest drift of a model that holds


def evolve_freely(
    settings: Settings, job: Job, setup: ModelSetup, final: Stage, particles: ModelParticles
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Diagnostics and arrays. All ranks take part, and `galaxy` is theirs."""
    ranks, constraints, interval = job.ranks, setup.constraints, settings.evolution.update_interval
    setting, speed, fitted = final.setting[final.best], final.speed[final.best], final.model[final.best]
    factor = float(speed_factor(setting))  # a scaled model's clock runs faster by as much
    # One free phase replaces the fit's own. `model_copy` does not validate, so it allows that.
    free = settings.model_copy(
        update={"phases": [PhaseSection(kind="free", duration=settings.stability.duration * factor)]}
    )
    plan = Plan(speed, setting[None], np.zeros(1), final.plan.use[:1])
    updates, name = len(free.fitting), f"stability_{plan.tag(len(settings.fitting))}"
    owners = particles.ids % ranks.size
    particles = ModelParticles(*(np.ascontiguousarray(ranks.deal(part.T, owners).T) for part in particles))
    first = measure_bar(ranks, particles.xv, particles.shares, setup.reach)
    setup = setup._replace(frame=replace(setup.frame, pattern_speed=speed / factor))

    done, stored = job.checkpoints.latest(name, ranks)
    records = list(stored.pop("records", ()))
    models = ModelEvolution(free, plan, setup, lambda: particles, stored)
    if not done:
        models.weights.recall(final.fits[final.best[1]].smoothed[[final.best[0]]])
    del stored
    self_gravity = models.self_gravity
    assert self_gravity
    scale, counts = constraints.scale(fitted), constraints.by_kind(1.0 * final.used)
    watched = final.used & (scale > 0)

    def state() -> State:
        return {**models.state(), "records": np.reshape(records, (-1, 3 + 2 * len(counts)))}

    with job.timed("stability"), job.reporter.progress("Evolving freely", updates) as advance:
        for update in job.checkpoints.steps(name, ranks, done, updates, state, advance):
            models.update()
            if update % round(RECORD_INTERVAL / interval) == 0 or update == updates:
                (model,), (chi2,), _ = models.weights.compare()
                change = np.where(watched, np.nan_to_num(model - fitted, nan=0) / np.where(watched, scale, 1), 0)
                drift = np.sqrt(constraints.by_kind(change**2) / np.maximum(counts, 1))
                bar = update * interval / 1000 / factor, self_gravity.bars[-1].strength, self_gravity.speed * factor
                records.append([*bar, *drift, *constraints.by_kind(chi2 * final.used) / np.maximum(final.points, 1)])

    time, strength, speeds, *columns = np.transpose(records)
    arrays = {"time": time, "bar_strength": strength, "pattern_speed": speeds}
    diagnostics = {"bar_strength_fitted": first.strength, "bar_strength_evolved": strength[-5:].mean()}
    diagnostics["pattern_speed_evolved"] = speeds[-1]
    for kind, count, drift, chi2 in zip(constraints.kinds, counts, columns, columns[len(counts) :], strict=False):
        if count:
            arrays |= {f"drift_{kind}": drift, f"chi2_{kind}": chi2}
            diagnostics[f"drift_{kind}"] = drift.max()
    moved = [
        kind for kind in constraints.kinds if kind != "density" and diagnostics.get(f"drift_{kind}", 0) > MAX_DRIFT
    ]
    if moved:
        when = min(time[np.argmax(arrays[f"drift_{kind}"] > MAX_DRIFT)] for kind in moved)
        job.reporter.warn(
            f"left to itself for {when:.2g} Gyr, the model drifts by {MAX_DRIFT:.0%} in {', '.join(moved)}; "
            "the particles' own noise is part of that, and falls with particles.count"
        )
    return diagnostics | {"stable": not moved}, {f"stability/{key}": values for key, values in arrays.items()}
