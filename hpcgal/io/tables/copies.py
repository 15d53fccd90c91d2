"""Rows that are given more than once, and would make a fit's intervals too narrow."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables.rows import Rows

VELOCITY_UNITS = "km/s", "mas/yr"
DEPENDENCE = 10  # how many times more chance ties there may be than if velocity were independent of the rest
LOG_ODDS = 14  # against chance, before ties count as copies
MIN_DISTINCT = 16  # rows, before it means something that each comes an even number of times
SAMPLED = 10_000  # rows that choose the column which tells them apart best


def refuse_copies(tables: Iterable[Rows]) -> None:
    """Stop at equal rows, unless rounding explains them. Tables with the same columns are also compared."""
    alike = defaultdict(list)
    for rows in tables:
        alike[frozenset(rows.units)].append(rows)
    for group in alike.values():
        _refuse_among(group)


def _refuse_among(tables: Sequence[Rows]) -> None:
    units = tables[0].units
    columns = {name: np.concatenate([t[name] for t in tables]) if tables[1:] else tables[0][name] for name in units}
    measured = [name for name in units if not name.endswith("_error")]
    key = max(measured, key=lambda name: _merit(columns[name], units[name]))
    # Errors are kept out of the estimate of chance ties, since they may follow from the values.
    rest = _hashed(np.zeros(len(columns[key]), np.uint64), (columns[name] for name in measured if name != key))
    whole = _hashed(rest.copy(), (columns[name] for name in units if name == key or name not in measured))
    known = np.flatnonzero(~np.isnan(columns[key]))
    whole = whole[known]
    counts = _counts(whole)
    if len(counts) == len(whole) or not (
        _all_repeated(counts) or _beyond_chance(counts, rest[known], columns[key][known])
    ):
        return
    first = np.unique(whole, return_index=True)[1]
    copy = np.flatnonzero(np.bincount(first, minlength=len(whole)) == 0)[0]
    original, more = np.argmax(whole == whole[copy]), len(whole) - len(counts) - 1
    raise InputError(
        f"{_place(tables, known[copy])}: is a duplicate of {_place(tables, known[original])}, and would count twice. "
        f"Remove it{f', and {more:,} more' * bool(more)}"
    )


def _merit(values: np.ndarray, unit: str) -> tuple[bool, int]:
    sample = values[:: len(values) // SAMPLED + 1]
    distinct = len(np.unique(sample[~np.isnan(sample)]))
    return unit in VELOCITY_UNITS and distinct > 1, distinct


def _hashed(hashes: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Fold columns into one number for each row, which sorts far faster than the rows would."""
    for values in columns:
        hashes ^= np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)  # one NaN, and one zero
        for _ in range(2):
            hashes ^= hashes >> 32
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _counts(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return np.diff(np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True][: len(values) + 1]))


def _pairs(counts: np.ndarray) -> float:
    return float(np.sum(counts * (counts - 1) // 2))


def _all_repeated(counts: np.ndarray) -> bool:
    """However coarse the rounding, chance leaves about half of the counts odd."""
    return any(10 * np.count_nonzero(counts % times) <= len(counts) - MIN_DISTINCT for times in (2, 3, 5))


def _beyond_chance(counts: np.ndarray, rest: np.ndarray, key: np.ndarray) -> bool:
    """The pairs of rows that agree in only the key, or only the rest, tell how many should agree in both."""
    both = _pairs(counts)
    only_key, only_rest = (_pairs(_counts(values)) - both for values in (key, rest))
    neither = math.comb(len(key), 2) - both - only_key - only_rest
    expected = DEPENDENCE * (only_key + 1) * (only_rest + 1) / max(neither, 1)
    return both > expected and both * math.log(both / expected) - both + expected > LOG_ODDS  # Poisson's tail


def _place(tables: Sequence[Rows], row: int) -> str:
    for rows in tables:
        if row < len(rows):
            break
        row -= len(rows)
    return rows.place(row)
