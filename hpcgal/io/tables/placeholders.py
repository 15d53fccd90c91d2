"""Numbers such as -99 that stand for a missing value, although the user has not said so."""

from collections.abc import Collection

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables.rows import Rows
from hpcgal.io.tables.source import TableSource

NINES = [float(f"{'9' * whole}.{'9' * part}") for whole in range(1, 11) for part in range(7)][1:]  # 9.9, 99, 99.99, ...
ROUND = [0.0, *(float(f"1e{power}") for power in range(39)), 2**15 - 1, 2**15, 2**31 - 1, 2**31]
KINEMATIC_UNITS = "km/s", "mas/yr", "mas", "kpc"
OUTLYING, ISOLATED = 2.5, 5  # in spreads: from the median, and from the nearest other value
MIN_DISTINCT = 6  # with fewer values a column is a flag or a grid, where any of them may be common
SAMPLED = 100_000  # rows that give the median and the spread


def refuse_placeholders(rows: Rows, source: TableSource, stars: np.ndarray | None = None) -> None:
    """Stop at a repeated value that stands out from its column.

    Where a star may have several rows, `stars` names the star of each, or is "" for a row that is not used.
    """
    for name, unit in rows.units.items():
        # Fields share their place on the sky, and a limit of 99 means none.
        if unit == "deg" or name.endswith(("_min", "_max")):
            continue
        values, factor = rows[name], rows.factors[name]
        if stars is not None:
            values = np.unique(np.rec.fromarrays([stars, values])[np.isfinite(values) & (stars != "")])["f1"]
        values = values[np.isfinite(values) & ~np.isin(values, _as_read(source.not_missing, factor))]
        if (value := _placeholder(np.sort(values), name, unit, factor)) is not None:
            found, key = rows[name] == value, source.section
            shown = _as_typed(value, factor)
            missing, real = _with(source.missing, shown), _with(source.not_missing, shown)
            raise InputError(
                f"{rows.place(found.argmax())}: {rows.subject(name)} is {shown} in {found.sum():,} of {len(rows):,} "
                f"rows, and stands out from the other values. If it marks a missing value, set {key}.missing "
                f"= {missing}; if it is real, {key}.not_missing = {real}"
            )


def _placeholder(ordered: np.ndarray, name: str, unit: str, factor: float) -> float | None:
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    values, counts = _runs(ordered)
    nines, round_numbers = (_as_read([*usual, *np.negative(usual)], factor) for usual in (NINES, ROUND))
    # The members of a cluster may share a distance, an abundance or an error, but not a velocity.
    is_error = name.endswith("_error")
    kinematic = unit in KINEMATIC_UNITS and not is_error and name != "distance"
    markers = np.flatnonzero(np.isin(values, nines))
    suspects = set(markers) | set(np.flatnonzero(np.isin(values, round_numbers)))
    sample = ordered[:: len(ordered) // SAMPLED + 1]
    sample = sample[~np.isin(sample, nines)]
    if not sample.size:
        return None
    if kinematic:
        suspects.add(counts.argmax())
        middle, spread = _middle_and_spread(sample)
        low, high = np.searchsorted(values, [middle - OUTLYING * spread, middle + OUTLYING * spread])
        suspects |= {start + tail.argmax() for start, tail in ((0, counts[:low]), (high, counts[high:])) if tail.size}
    ordinary = np.delete(values, markers)
    is_rival = (counts > 1) & (values != 0)  # one placeholder must not hide another
    is_rival[markers] = False
    rivals, rival_counts = values[is_rival], counts[is_rival]
    for i in sorted(suspects, key=lambda i: (-counts[i], i)):
        value, count = values[i], counts[i]
        if count < 2 or not (others := sample[sample != value]).size:
            continue
        middle, spread = _middle_and_spread(others)
        gap = np.abs(ordinary[_near(ordinary, value, 0)] - value).min()
        usual = rival_counts[_near(rivals, value, spread)].max(initial=1)
        isolated = gap > max(ISOLATED * spread, abs(value) / 4)
        # Rounding makes a value's neighbours as common as itself.
        spike = len(ordinary) > MIN_DISTINCT and count >= 2 * usual + 3 * np.sqrt(usual)
        if is_error:
            stands_out = value in nines and isolated and abs(value / factor) > 10
        elif value in nines:
            stands_out = spike or isolated
        else:
            outlying = kinematic and abs(value - middle) > OUTLYING * spread
            stands_out = spike and (isolated or (outlying and (value in round_numbers or count >= 10 * usual)))
        if stands_out:
            return float(value)
    return None


def _runs(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    return ordered[starts], np.diff(starts, append=len(ordered))


def _middle_and_spread(ordered: np.ndarray) -> tuple[float, float]:
    """The median, and the σ of a Gaussian with the same quartiles; if they are equal, the mean deviation."""
    low, middle, high = (float(ordered[len(ordered) * quarter // 4]) for quarter in (1, 2, 3))
    return middle, (high - low) / 1.349 or float(np.abs(ordered - middle).mean())


def _near(values: np.ndarray, value: float, reach: float) -> np.ndarray:
    """The indices of the other values within reach, and of the next on each side however far it is."""
    start, below = np.searchsorted(values, [value - reach, value]).tolist()
    above, stop = np.searchsorted(values, [value, value + reach], "right").tolist()
    near = np.arange(max(min(start, below - 1), 0), min(max(stop, above + 1), len(values)))
    return near[values[near] != value]


def _as_read(numbers: Collection[float], factor: float) -> np.ndarray:
    """What a file's numbers become in our unit, from double or single precision."""
    with np.errstate(over="ignore"):
        return np.r_[np.array(numbers, np.float64), np.array(numbers, np.float32)] * factor


def _with(listed: Collection[float | str], added: str) -> str:
    return f"[{', '.join([*map(repr, listed), added])}]"


def _as_typed(value: float, factor: float) -> str:
    """The shortest number which, in the file, is read as `value`."""
    texts = (f"{value / factor:.{digits}g}" for digits in range(6, 18))
    return next((text for text in texts if value in _as_read([float(text)], factor)), repr(value / factor))
