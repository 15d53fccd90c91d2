"""The binary terms of all stars (Martinez et al. 2011, end of section 3.1), which the ranks tabulate between them."""

import hashlib
from typing import NamedTuple

import numpy as np

from hpcgal.app.job import Job
from hpcgal.dwarf.data.stars import MultiEpochStars
from hpcgal.dwarf.model.binary_orbits import BRIGHTEST, FAINTEST, FOREGROUND_RADIUS, stellar_radius
from hpcgal.dwarf.model.binary_term import MIN_RESOLUTION, BinaryTerm, tabulate
from hpcgal.dwarf.model.orbit_draws import VelocitySeries
from hpcgal.dwarf.settings import Settings

BLOCK = 256  # terms between checkpoints
MAGNITUDE_STEP = 0.25  # stars with one spectrum share a term, if their magnitudes and errors are alike
# What checkpoints call the fields of a `BinaryTerm`, in order.
STORED_FIELDS = "shares", "means", "variances", "kept", "ln_scale", "slope", "curvature", "error", "least_chi2"


class BinaryTable(NamedTuple):
    """Each field of a `BinaryTerm` has a first axis of stars. `foreground` is None if it has no binaries."""

    members: BinaryTerm
    foreground: BinaryTerm | None


class BinaryTabulator:
    """Remembers the terms, so that variants of a fit share them."""

    def __init__(self, job: Job) -> None:
        self._job, self._known = job, dict[tuple, dict[int, BinaryTerm]]()

    def table(self, name: str, stars: MultiEpochStars, settings: Settings) -> BinaryTable:
        """Collective."""
        members = self._terms(f"{name}_member_binaries", stars, settings, is_member=True)
        if not settings.foreground.binary_fraction or settings.foreground.components == 0:
            return BinaryTable(members, None)
        return BinaryTable(members, self._terms(f"{name}_foreground_binaries", stars, settings, is_member=False))

    def _terms(self, name: str, stars: MultiEpochStars, settings: Settings, is_member: bool) -> BinaryTerm:
        physics = settings.binaries.model_copy(update={"period_prior": "composite"})
        known = self._known.setdefault((physics, settings.seed, is_member), {})
        every = [_series(stars, star, settings, is_member) for star in range(len(stars))]
        keys = list(map(_fingerprint, every))
        new = {key: series for key, series in zip(keys, every, strict=True) if key not in known}
        # Neighbours in this order cost about the same, so dealing them out in turn balances the ranks.
        if pairs := sorted(new.items(), key=lambda pair: pair[1].chi2):
            known |= dict(zip(dict(pairs), self._tabulate(name, pairs, settings, is_member), strict=True))
        return _stack([known[key] for key in keys])

    def _tabulate(
        self, name: str, pairs: list[tuple[int, VelocitySeries]], settings: Settings, is_member: bool
    ) -> list[BinaryTerm]:
        ranks, size = self._job.ranks, BLOCK * -(-self._job.ranks.size // 32)
        done, state = self._job.checkpoints.latest(name, ranks)
        terms = [BinaryTerm(*(state[field][i] for field in STORED_FIELDS)) for i in range(done)]
        with self._job.reporter.progress(name.replace("_", " "), len(pairs[ranks.rank :: ranks.size])) as advance:
            advance(skipped=done // ranks.size)
            for start in range(done, len(pairs), size):
                block, mine = pairs[start : start + size], []
                for key, series in block[ranks.rank :: ranks.size]:
                    mine.append(tabulate(series, settings.binaries, [settings.seed, key, is_member], is_member))
                    advance()
                dealt = ranks.allgather(mine)
                terms.extend(dealt[i % ranks.size][i // ranks.size] for i in range(len(block)))
                last = len(terms) == len(pairs)
                self._job.checkpoints.after_step(
                    name, ranks, len(terms), lambda: dict(zip(STORED_FIELDS, _stack(terms), strict=True)), last
                )
        return terms


def _series(stars: MultiEpochStars, star: int, settings: Settings, is_member: bool) -> VelocitySeries:
    rows, magnitude = stars.spectra(star), stars.absolute_magnitude[star]
    days, v, errors, instrument_flags = (
        stars.days[rows],
        stars.velocities[rows],
        stars.errors[rows],
        stars.instrument_flags[:, rows],
    )
    if len(v) == 1:
        magnitude = MAGNITUDE_STEP * np.rint(magnitude / MAGNITUDE_STEP)
        errors = (
            MIN_RESOLUTION * 4 ** np.floor(np.log(np.maximum(errors / MIN_RESOLUTION, 1)) / np.log(4))
            if is_member
            else np.ones(1)
        )
        days, v, instrument_flags = np.zeros(1), np.zeros(1), np.zeros_like(instrument_flags)
    magnitudes = [FAINTEST, BRIGHTEST] if np.isnan(magnitude) else [magnitude] * 2
    low, high = (
        sorted(stellar_radius(np.array(magnitudes), settings.binaries)) if is_member else [FOREGROUND_RADIUS] * 2
    )
    return VelocitySeries(days, v, errors, instrument_flags, (low, high))


def _fingerprint(series: VelocitySeries) -> int:
    """It also seeds the orbits, so a star's term depends on neither its place in the table nor its rank."""
    numbers = np.concatenate(
        [series.days - series.days[0], series.v, series.v_error, series.radii, *series.instrument_flags]
    )
    return int.from_bytes(hashlib.sha256(numbers.astype("<f4").tobytes()).digest()[:8])


def _stack(terms: list[BinaryTerm]) -> BinaryTerm:
    return BinaryTerm(*map(np.array, zip(*terms, strict=True)))  # type: ignore[arg-type]
