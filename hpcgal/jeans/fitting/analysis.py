"""The whole analysis: the fits that the settings ask for, and their chains."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.inference.mcmc import Chain
from hpcgal.jeans.data.populations import MIN_STARS
from hpcgal.jeans.data.profiles import BinnedSample
from hpcgal.jeans.data.stars import TracerCatalogue
from hpcgal.jeans.fitting.flexible import FlexibleTracers
from hpcgal.jeans.fitting.posterior import ForceFit, PosteriorSamples
from hpcgal.jeans.model.exponential import MIN_BINS, ExponentialTracers, usable_bins
from hpcgal.jeans.model.force_laws import ForceLaw
from hpcgal.jeans.model.tilt import fit_tilt
from hpcgal.jeans.model.tracers import TracerModel
from hpcgal.jeans.settings import Settings

SERIES = "chains"


@dataclass(frozen=True)
class JeansAnalysis:
    """Fits are named after their laws; or, with the first law, south, north, nearer and farther."""

    sample: BinnedSample
    fits: dict[str, ForceFit]
    chains: dict[str, Chain]

    @cached_property
    def draws(self) -> dict[str, PosteriorSamples]:
        return {name: fit.draws(self.chains[name].samples) for name, fit in self.fits.items()}

    def converged(self, name: str) -> bool:
        return self.chains[name].converged and self.fits[name].tracers.converged


def analyse(catalogue: TracerCatalogue | None, settings: Settings, job: Job) -> JeansAnalysis:
    """Collective."""
    kind, checks = settings.model.tracers, settings.checks
    with job.timed("prepare"):
        sample, first = main_fit(catalogue, settings, job)
        fits: dict[str, ForceFit] = {
            name: ForceFit(ForceLaw(name, settings), first.tracers) for name in settings.model.laws
        }
        others = {side: (sample, side) for side in ("south", "north") if checks.north_south and sample.cells.two_sided}
        for name, sign in (("nearer", -1), ("farther", 1)) if checks.distance_error else ():
            scale = 1 + sign * checks.distance_error
            stretched = _stretched(settings, scale, sample.star_counts.sun_height)
            others[name] = BinnedSample(catalogue, stretched, job.ranks, Reporter(speaks=False), scale), "both"
        for name, (other, side) in others.items():
            if model := tracer_model(other, side, kind, settings):
                fits[name] = ForceFit(first.law, model)
            else:
                job.reporter.warn(f"the {name} check is left out: it has too few stars")
    with job.timed("sampling"):
        return JeansAnalysis(sample, fits, _run_chains(fits, settings, job))


def main_fit(catalogue: TracerCatalogue | None, settings: Settings, job: Job) -> tuple[BinnedSample, ForceFit]:
    """Collective. The first law with the stars of both sides, which gives the estimates."""
    sample = BinnedSample(catalogue, settings, job.ranks, job.reporter)
    if settings.model.tracers == "exponential":
        _report_thin_bins(sample, settings, job.reporter)
    tracers = tracer_model(sample, "both", settings.model.tracers, settings)
    assert tracers
    return sample, ForceFit(ForceLaw(settings.model.laws[0], settings), tracers)


def tracer_model(sample: BinnedSample, side: str, kind: str, settings: Settings) -> TracerModel | None:
    """Collective. None if there are too few stars for it."""
    sums = sample.cells.side(side)
    if sums["measured"].sum(axis=1).max() < MIN_STARS:
        return None
    tilt = fit_tilt(sample.cells, sums, settings)
    if kind == "flexible":
        return FlexibleTracers(sample.cells, sums, tilt, ForceLaw(settings.model.laws[0], settings))
    profile = sample.profile(side, settings.model.dispersion)
    return ExponentialTracers(profile, sample.names, sample.cells.centres, tilt) if usable_bins(profile).any() else None


def _stretched(settings: Settings, scale: float, sun_height: float) -> Settings:
    """The volume and its bins grow with the distances. Otherwise other stars would be fitted, and their noise would
    pass for the effect of the distances."""
    volume, sun = settings.volume, settings.sun
    sizes = {
        "heights": tuple(scale * height for height in volume.heights),
        "radii": tuple(sun.distance + scale * (radius - sun.distance) for radius in volume.radii),
        "bin_width": scale * volume.bin_width,
    }
    held = {"height": scale * sun_height, "fit": [name for name in sun.fit if name != "height"]}
    return settings.model_copy(update={"volume": volume.model_copy(update=sizes), "sun": sun.model_copy(update=held)})


def _report_thin_bins(sample: BinnedSample, settings: Settings, reporter: Reporter) -> None:
    profile, edges = sample.profile("both", settings.model.dispersion), sample.cells.bin_edges
    usable, min_stars = usable_bins(profile), settings.volume.least_stars
    need = f"{MIN_BINS} bins with {min_stars} stars and a dispersion that their errors do not hide"
    if not usable.any():
        raise InputError(f"volume.bin_width: no population has {need}; change the width, or use flexible tracers")
    for name, kept, stars, density in zip(sample.names, usable, profile.stars, profile.density, strict=True):
        if not kept.any():
            reporter.warn(f"population {name} is left out: it has too few stars for {need}")
            continue
        thin = ~kept & np.isfinite(density)
        for bins, fault in ((thin & (stars == 0), "empty"), (thin & (stars > 0), "too thin for a dispersion")):
            if bins.any():
                runs = edges[np.flatnonzero(np.diff(bins, prepend=False, append=False))].reshape(-1, 2)
                listed = ", ".join(f"{low:.3g} to {high:.3g}" for low, high in runs)
                reporter.warn(f"population {name}: the bins at |z| = {listed} kpc are {fault}, and are left out")


def _run_chains(fits: dict[str, ForceFit], settings: Settings, job: Job) -> dict[str, Chain]:
    """Collective. In each round the ranks share out the unfinished chains, and take a block of steps in each."""
    ranks, sampler, chains = job.ranks, settings.sampler, {}
    done, stored = job.checkpoints.latest(SERIES, ranks)
    for name, fit in fits.items():
        start = fit.walkers(np.random.default_rng([settings.seed, zlib.crc32(name.encode())]))
        chains[name] = Chain(
            fit.ln_posterior, start, settings.seed, name, sampler.effective_samples, sampler.most_steps
        )
        if done:
            chains[name].restore({key: stored[f"{name}/{key}"] for key in chains[name].state()})

    def state() -> dict[str, np.ndarray]:
        return {f"{name}/{key}": part for name, chain in chains.items() for key, part in chain.state().items()}

    with job.reporter.progress("Sampling", sum(not chain.finished for chain in chains.values())) as advance:
        while unfinished := [chain for chain in chains.values() if not chain.finished]:
            for chain in unfinished[ranks.rank :: ranks.size]:
                chain.advance()
            for number, chain in enumerate(unfinished):
                chain.restore(ranks.broadcast(chain.state(), number % ranks.size))
                if chain.finished:
                    advance()
            done += 1
            job.checkpoints.after_step(SERIES, ranks, done, state)
    return chains
