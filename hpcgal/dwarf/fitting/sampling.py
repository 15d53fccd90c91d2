"""The posterior of Martinez et al. (2011), eq. 9, and its evidence, by nested sampling."""

from typing import NamedTuple

import numpy as np

from hpcgal.app.job import Job
from hpcgal.dwarf.fitting.priors import nearest_cube, parameter_space
from hpcgal.dwarf.fitting.search import Detection
from hpcgal.dwarf.fitting.setup import DwarfSetup
from hpcgal.dwarf.model.likelihood_kernel import WIDTH
from hpcgal.dwarf.model.membership import THIRD, MembershipModel
from hpcgal.dwarf.settings import PriorSetting, Settings
from hpcgal.errors import InputError
from hpcgal.inference.nested import UNFOCUSED_WIDTH, NestedSampler, NestedSamples, find_focus, shared_out
from hpcgal.inference.space import ParameterSpace


class DwarfFit(NamedTuple):
    """A finished fit. The samples of `posterior` lie in the unit cube of `space`."""

    settings: Settings
    model: MembershipModel
    detection: Detection
    priors: dict[str, PriorSetting]
    space: ParameterSpace
    posterior: NestedSamples


def sample_posterior(name: str, settings: Settings, setup: DwarfSetup, job: Job) -> DwarfFit:
    """Collective."""
    space = parameter_space(setup.priors)
    if len(space.free) < 2:
        raise InputError("priors: at least two parameters must be left free")
    with job.timed("sampling"):
        return DwarfFit(settings, *setup, space, _sample(name, settings, setup, space, job))


def _sample(name: str, settings: Settings, setup: DwarfSetup, space: ParameterSpace, job: Job) -> NestedSamples:
    (model, detection, _), series, max_calls = setup, f"{name}_sampler", settings.sampler.most_calls

    def at_cube(cube: np.ndarray) -> np.ndarray:
        return model.ln_likelihood(space.named(cube), detection.choice.full)

    ln_likelihood = shared_out(at_cube, job.ranks, WIDTH)
    if state := job.checkpoints.latest(series, job.ranks)[1]:
        sampler = NestedSampler(ln_likelihood, settings.seed, state)
    else:
        focus = find_focus(ln_likelihood, nearest_cube(space, detection.start | model.zero_points), settings.seed)
        # A third population has no single peak for the pilot chains to find.
        focus[1, [key.startswith(THIRD) for key in space.names]] = UNFOCUSED_WIDTH
        sampler = NestedSampler.begin(ln_likelihood, settings.seed, focus, settings.sampler.live_points)
    with job.reporter.progress(f"{name} sampling", 100) as advance:
        advance(skipped=(shown := min(int(100 * sampler.share_done), 99)))
        last = sampler.finished or sampler.calls >= max_calls
        while not last:
            sampler.step()
            last = sampler.finished or sampler.calls >= max_calls
            job.checkpoints.after_step(series, job.ranks, sampler.steps, lambda: sampler.state, last)
            for _ in range(shown, shown := 100 if last else max(shown, min(int(100 * sampler.share_done), 99))):
                advance()
    return sampler.posterior()
