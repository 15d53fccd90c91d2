"""The whole analysis: the fits that the settings ask for, and their chains."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.inference.mcmc import Chain
from hpcgal.jeans.catalogues.populations import LEAST_STARS
from hpcgal.jeans.catalogues.stars import Catalogue
from hpcgal.jeans.models.exponential import LEAST_BINS, ExponentialTracers, usable_bins
from hpcgal.jeans.models.fits import Draws, Fit, TracerModel
from hpcgal.jeans.models.flexible import FlexibleTracers
from hpcgal.jeans.models.laws import ForceLaw
from hpcgal.jeans.models.tilt import fit_tilt
from hpcgal.jeans.sample import Sample
from hpcgal.jeans.settings import Settings

SERIES = "chains"


@dataclass(frozen=True)
class Analysis:
    """Fits are named after their laws; or, with the first law, south, north, nearer and farther."""

    sample: Sample
    fits: dict[str, Fit]
    chains: dict[str, Chain]

    @cached_property
    def draws(self) -> dict[str, Draws]:
        return {name: fit.draws(self.chains[name].samples) for name, fit in self.fits.items()}

    def converged(self, name: str) -> bool:
        return self.chains[name].converged and self.fits[name].tracers.settled


def analyse(catalogue: Catalogue | None, settings: Settings, job: Job) -> Analysis:
    """Collective."""
    kind, checks, law = settings.model.tracers, settings.checks, ForceLaw(settings.model.laws[0], settings)
    with job.timed("prepare"):
        sample = Sample(catalogue, settings, job.ranks, job.reporter)
        if kind == "exponential":
            _report_thin_bins(sample, settings, job.reporter)
        tracers = tracer_model(sample, "both", kind, settings)
        assert tracers
        fits: dict[str, Fit] = {name: Fit(ForceLaw(name, settings), tracers) for name in settings.model.laws}
        others = {side: (sample, side) for side in ("south", "north") if checks.north_south and sample.cells.two_sided}
        for name, sign in (("nearer", -1), ("farther", 1)) if checks.distance_error else ():
            scale = 1 + sign * checks.distance_error
            stretched = _stretched(settings, scale, sample.census.sun_height)
            others[name] = Sample(catalogue, stretched, job.ranks, Reporter(speaks=False), scale), "both"
        for name, (other, side) in others.items():
            if model := tracer_model(other, side, kind, settings):
                fits[name] = Fit(law, model)
            else:
                job.reporter.warn(f"the {name} check is left out: it has too few stars")
    with job.timed("sampling"):
        return Analysis(sample, fits, _run_chains(fits, settings, job))


def tracer_model(sample: Sample, side: str, kind: str, settings: Settings) -> TracerModel | None:
    """Collective. None if there are too few stars for it."""
    sums = sample.cells.side(side)
    if sums["measured"].sum(axis=1).max() < LEAST_STARS:
        return None
    tilt = fit_tilt(sample.cells, sums, settings)
    if kind == "flexible":
        return FlexibleTracers(sample.cells, sums, tilt, ForceLaw(settings.model.laws[0], settings))
    profile = sample.profile(side, settings.model.dispersion)
    return ExponentialTracers(profile, sample.names, sample.cells.middles, tilt) if usable_bins(profile).any() else None


def _stretched(settings: Settings, scale: float, sun_height: float) -> Settings:
    """The volume and its bins grow with the distances. Otherwise other stars would be fitted, and their noise would
    pass for the effect of the distances."""
    volume, sun = settings.volume, settings.sun
    sizes = {
        "heights": tuple(scale * height for height in volume.heights),
        "radii": tuple(sun.distance + scale * (radius - sun.distance) for radius in volume.radii),
        "bin_width": scale * volume.bin_width,
    }
    changes = {"volume": volume.model_copy(update=sizes), "sun": sun.model_copy(update={"height": scale * sun_height})}
    return settings.model_copy(update=changes)


def _report_thin_bins(sample: Sample, settings: Settings, reporter: Reporter) -> None:
    profile, edges = sample.profile("both", settings.model.dispersion), sample.cells.bin_edges
    usable, least = usable_bins(profile), settings.volume.least_stars
    need = f"{LEAST_BINS} bins with {least} stars and a dispersion that their errors do not hide"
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


def _run_chains(fits: dict[str, Fit], settings: Settings, job: Job) -> dict[str, Chain]:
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
        while going := [chain for chain in chains.values() if not chain.finished]:
            for chain in going[ranks.rank :: ranks.size]:
                chain.advance()
            for number, chain in enumerate(going):
                chain.restore(ranks.broadcast(chain.state(), number % ranks.size))
                if chain.finished:
                    advance()
            done += 1
            job.checkpoints.after_step(SERIES, ranks, done, state)
    return chains
