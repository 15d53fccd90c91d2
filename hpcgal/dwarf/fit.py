"""One fit, from stars to posterior; and all the fits of a run."""

import json
from dataclasses import replace

import numpy as np

from hpcgal.app.job import Job
from hpcgal.dwarf.binary_table import Tabulator
from hpcgal.dwarf.checks import Fit
from hpcgal.dwarf.data import Stars
from hpcgal.dwarf.likelihood import THIRD, Model
from hpcgal.dwarf.priors import Layout, Space, choose_priors
from hpcgal.dwarf.report import make_result
from hpcgal.dwarf.search import Found, find_galaxy, find_zero_points
from hpcgal.dwarf.settings import MAIN, Settings
from hpcgal.dwarf.star_terms import WIDTH
from hpcgal.errors import InputError
from hpcgal.inference.nested import WIDEST, NestedSampler, Posterior, find_focus, shared_out
from hpcgal.results import Result
from hpcgal.runtime.memory import require_memory

BYTES_PER_STAR = 40_000


def fit_all(settings: Settings, stars: dict[str, Stars], job: Job) -> Result:
    require_memory(job.ranks, BYTES_PER_STAR * sum(map(len, stars.values())), "data")
    tabulator, fits = Tabulator(job), dict[str, Fit]()
    for name, each in settings.fits.items():
        components = each.foreground.components
        if components is None and fits and np.array_equal(stars[name].velocities, stars[MAIN].velocities):
            components = fits[MAIN].found.layout.components  # so that their evidences can be compared
        fits[name] = _fit(name, each, stars[name], components, tabulator, job)
    with job.timed("report"):
        return job.ranks.on_root(lambda: make_result(settings, fits, job.reporter))


def _fit(name: str, settings: Settings, stars: Stars, components: int | None, tabulator: Tabulator, job: Job) -> Fit:
    job.reporter.say(f"{name}: {stars.described()}")
    zero_points = find_zero_points(stars, settings)
    stars = replace(stars, velocities=stars.velocities - zero_points @ stars.marks)
    with job.timed("binaries"):
        table = tabulator.table(name, stars, settings) if settings.binaries.enabled else None
    model = Model(stars, table, settings, zero_points)
    with job.timed("search"):
        found = _search(name, model, settings, components, job)
    space = Space(choose_priors(settings, stars, found.layout))
    if len(space.free) < 2:
        raise InputError("priors: at least two parameters must be left free")
    with job.timed("sampling"):
        return Fit(settings, model, found, space, _sample(name, model, space, found, settings, job))


def _search(name: str, model: Model, settings: Settings, components: int | None, job: Job) -> Found:
    """It is stored, since another kind of CPU might settle on other priors than the stored sampler's."""

    def search() -> dict[str, np.ndarray]:
        text = job.ranks.on_root(lambda: json.dumps(find_galaxy(model, settings, components)))
        return {"json": np.frombuffer(text.encode(), np.uint8)}

    layout, *rest = json.loads(job.checkpoints.once(f"{name}_search", job.ranks, search)["json"].tobytes())
    return Found(Layout(*layout), *rest)


def _sample(name: str, model: Model, space: Space, found: Found, settings: Settings, job: Job) -> Posterior:
    series, options = f"{name}_sampler", settings.sampler
    ln_likelihood = shared_out(
        lambda cube: model.ln_likelihood(space.values(cube), found.layout.full), job.ranks, WIDTH
    )
    if state := job.checkpoints.latest(series, job.ranks)[1]:
        sampler = NestedSampler(ln_likelihood, settings.seed, state)
    else:
        focus = find_focus(ln_likelihood, space.locate(found.start | model.zero_points), settings.seed)
        focus[1, [key.startswith(THIRD) for key in space.free]] = WIDEST  # it has no one peak for a chain to find
        sampler = NestedSampler.begin(ln_likelihood, settings.seed, focus, options.live_points)
    with job.reporter.progress(f"{name} sampling", 100) as advance:
        advance(skipped=(shown := min(int(100 * sampler.share_done), 99)))
        last = sampler.finished or sampler.calls >= options.most_calls
        while not last:
            sampler.step()
            last = sampler.finished or sampler.calls >= options.most_calls
            job.checkpoints.after_step(series, job.ranks, sampler.steps, lambda: sampler.state, last)
            for _ in range(shown, shown := 100 if last else max(shown, min(int(100 * sampler.share_done), 99))):
                advance()
    return sampler.posterior()
