"""The binary terms of all stars, which the ranks tabulate between them."""

import hashlib
from typing import NamedTuple

import numpy as np

from hpcgal.app.job import Job
from hpcgal.dwarf.binary_term import FINEST, Term, tabulate
from hpcgal.dwarf.data import Stars
from hpcgal.dwarf.orbit_draws import Series
from hpcgal.dwarf.orbits import BRIGHTEST, FAINTEST, FOREGROUND_RADIUS, stellar_radius
from hpcgal.dwarf.settings import Settings

BLOCK = 256  # terms between checkpoints
MAGNITUDE_STEP = 0.25  # stars with one spectrum share a term, if their magnitudes and errors are alike


class BinaryTable(NamedTuple):
    """Each field of a `Term` has a first axis of stars. `foreground` is None if it has no binaries."""

    members: Term
    foreground: Term | None


class Tabulator:
    """Remembers the terms, so that variants of a fit share them."""

    def __init__(self, job: Job) -> None:
        self._job, self._known = job, dict[tuple, dict[int, Term]]()

    def table(self, name: str, stars: Stars, settings: Settings) -> BinaryTable:
        """Collective."""
        members = self._terms(f"{name}_member_binaries", stars, settings, shaped=True)
        if not settings.foreground.binary_fraction or settings.foreground.components == 0:
            return BinaryTable(members, None)
        return BinaryTable(members, self._terms(f"{name}_foreground_binaries", stars, settings, shaped=False))

    def _terms(self, name: str, stars: Stars, settings: Settings, shaped: bool) -> Term:
        physics = settings.binaries.model_copy(update={"period_prior": "composite"})
        known = self._known.setdefault((physics, settings.seed, shaped), {})
        every = [_series(stars, star, settings, shaped) for star in range(len(stars))]
        keys = list(map(_fingerprint, every))
        new = {key: series for key, series in zip(keys, every, strict=True) if key not in known}
        # Neighbours in this order cost about the same, so dealing them out in turn balances the ranks.
        if pairs := sorted(new.items(), key=lambda pair: pair[1].chi2):
            known |= dict(zip(dict(pairs), self._tabulate(name, pairs, settings, shaped), strict=True))
        return _stack([known[key] for key in keys])

    def _tabulate(self, name: str, pairs: list[tuple[int, Series]], settings: Settings, shaped: bool) -> list[Term]:
        ranks, size = self._job.ranks, BLOCK * -(-self._job.ranks.size // 32)
        done, state = self._job.checkpoints.latest(name, ranks)
        terms = [Term(*(state[field][i] for field in Term._fields)) for i in range(done)]
        with self._job.reporter.progress(name.replace("_", " "), len(pairs[ranks.rank :: ranks.size])) as advance:
            advance(skipped=done // ranks.size)
            for start in range(done, len(pairs), size):
                block, mine = pairs[start : start + size], []
                for key, series in block[ranks.rank :: ranks.size]:
                    mine.append(tabulate(series, settings.binaries, [settings.seed, key, shaped], shaped))
                    advance()
                dealt = ranks.allgather(mine)
                terms.extend(dealt[i % ranks.size][i // ranks.size] for i in range(len(block)))
                last = len(terms) == len(pairs)
                self._job.checkpoints.after_step(name, ranks, len(terms), lambda: _stack(terms)._asdict(), last)
        return terms


def _series(stars: Stars, star: int, settings: Settings, shaped: bool) -> Series:
    rows, magnitude = stars.spectra(star), stars.absolute_magnitude[star]
    days, v, errors, marks = stars.days[rows], stars.velocities[rows], stars.errors[rows], stars.marks[:, rows]
    if len(v) == 1:
        magnitude = MAGNITUDE_STEP * np.rint(magnitude / MAGNITUDE_STEP)
        errors = FINEST * 4 ** np.floor(np.log(np.maximum(errors / FINEST, 1)) / np.log(4)) if shaped else np.ones(1)
        days, v, marks = np.zeros(1), np.zeros(1), np.zeros_like(marks)
    magnitudes = [FAINTEST, BRIGHTEST] if np.isnan(magnitude) else [magnitude] * 2
    low, high = sorted(stellar_radius(np.array(magnitudes), settings.binaries)) if shaped else [FOREGROUND_RADIUS] * 2
    return Series(days, v, errors, marks, (low, high))


def _fingerprint(series: Series) -> int:
    """It also seeds the orbits, so a star's term depends on neither its place in the table nor its rank."""
    numbers = np.concatenate([series.days - series.days[0], series.v, series.v_error, series.radii, *series.marks])
    return int.from_bytes(hashlib.sha256(numbers.astype("<f4").tobytes()).digest()[:8])


def _stack(terms: list[Term]) -> Term:
    return Term(*map(np.array, zip(*terms, strict=True)))  # type: ignore[arg-type]
