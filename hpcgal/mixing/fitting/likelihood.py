"""The likelihood of a sample of stars: as the fit takes it, and as `hpcgal.mixing.likelihood` hands it out."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.inference.likelihood import LogLikelihood
from hpcgal.mixing.data.sample import GIVE_BANDWIDTHS, ObservedStars, load_sample
from hpcgal.mixing.settings import Settings
from hpcgal.runtime.memory import require_card_memory

if TYPE_CHECKING:
    from hpcgal.mixing.model.likelihood import MixingLikelihood

MIN_DISPERSION = 1e-5  # in median radii and speeds; float32 cannot resolve less


def log_likelihood(settings: Settings, job: Job) -> LogLikelihood:
    """Collective. The function whose peak `fit` finds, before the bootstrap takes off its bias.

    Its curvature is no error bar, and it makes no allowance for measurement errors. Parameters start at their
    `potential.values`, or else at the peak.
    """
    sample = load_sample(settings, job.ranks, job.reporter)
    likelihood = likelihood_of(sample, settings, job)
    from hpcgal.mixing.fitting.search import find_peak, unrecorded

    if sample.errors is not None:
        job.reporter.warn("this likelihood ignores the stars' errors, which bias its peak; `fit` allows for them")
    family, given = likelihood.setup.family, settings.potential.values
    parameters = family.space.parameters
    if not set(family.space.names) <= set(given):
        peak = family.values(find_peak(likelihood, unrecorded).cube)
        parameters = [each if each.name in given else replace(each, start=peak[each.name]) for each in parameters]

    def ln_likelihood(values: dict[str, float]) -> float:
        return -float(np.sum(likelihood.residuals_in(family.build(family.fixed | values)) ** 2)) / 2

    return LogLikelihood(parameters, ln_likelihood)


def likelihood_of(sample: ObservedStars, settings: Settings, job: Job) -> "MixingLikelihood":
    """Collective. numba loads only now, after any fault in the table has been reported."""
    from hpcgal.mixing.model.coordinates import choose_coordinates
    from hpcgal.mixing.model.likelihood import CARD_BYTES_PER_SOURCE, MAX_SOURCES, FitSetup, MixingLikelihood
    from hpcgal.mixing.model.trials import PotentialFamily

    stars, family = sample.stars, PotentialFamily(settings.potential, settings.dimensions, sample.scales)
    automatic = not settings.kernel.position_width
    if automatic and choose_coordinates(stars.pilots, settings.dimensions, family.symmetry)[1] < MIN_DISPERSION:
        raise InputError(
            f"{settings.data.file or 'mock'}: no bandwidth can be chosen, since the stars lie on one surface in phase "
            f"space, as they do on circular orbits or at one radius. Check the columns, or {GIVE_BANDWIDTHS}"
        )
    job.reporter.say(
        f"{stars.count:,} stars in {settings.dimensions}-D, with a median radius of {sample.scales.length:.4g} kpc "
        f"and speed of {sample.scales.speed:.4g} km/s; fitting {', '.join(family.space.names)}"
    )
    card_bytes = CARD_BYTES_PER_SOURCE * MAX_SOURCES[True]
    require_card_memory(job.ranks, job.device, card_bytes, "device 'gpu'", "use fewer ranks on each GPU")
    return MixingLikelihood(FitSetup(settings, family, job.device, stars.count), stars)
