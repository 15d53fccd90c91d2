"""Bin a star catalogue into fields, and record which distances each field's stars sample."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.frames import signed_longitude
from hpcgal.io.tables import Rows
from hpcgal.m2m.fields import SHELL_WIDTH, SHELLS, Fields
from hpcgal.m2m.settings import DataSet

DEFAULT_SIZE = 2.0  # degrees
RARE = 1e-3  # shells with a smaller share of a field's stars are ignored


def bin_stars(rows: Rows, v: np.ndarray, key: str, data: DataSet, warnings: list[str]) -> Fields:
    """`v` is galactocentric. The bins are squares centred on multiples of their size."""
    l, b = signed_longitude(rows["l"]), rows["b"]
    error = rows["v_error"] if "v_error" in rows else np.zeros(len(rows))
    rows.require(~(error < 0) & ~np.isinf(error), "v_error", "must be finite and not negative")
    # A star with no distance is probably far, so the others' distances cannot stand for it.
    needed = [name for name in ("l", "b", "v", "v_error", "distance") if name in rows]
    complete = ~np.isnan([rows[name] for name in needed]).any(axis=0)
    if not complete.any():
        raise InputError(f"{rows.file}: no star has all of {', '.join(needed)}; remove a column that is empty")
    if not complete.all():
        where = rows.place(int(np.argmin(complete)))
        warnings.append(
            f"left out {np.sum(~complete):,} stars that lack one of {', '.join(needed)}, the first at {where}"
        )

    size = data.size or DEFAULT_SIZE
    stars = np.flatnonzero(complete)
    squares = np.floor(l[stars] / size + 0.5) + 1j * np.floor(b[stars] / size + 0.5)
    _, square, counts = np.unique(squares, return_inverse=True, return_counts=True)
    full = counts >= data.min_stars
    if not full.any():
        raise InputError(
            f"{rows.file}: no {size:g}° square holds {data.min_stars} usable stars; "
            f"raise {key}.size or lower {key}.min_stars"
        )
    if not full.all():
        warnings.append(
            f"{rows.file}: left out {counts[~full].sum():,} stars in squares of fewer than {data.min_stars}"
        )
    stars, square = stars[full[square]], square[full[square]]
    stars, counts = stars[np.argsort(square, kind="stable")], counts[full]
    starts = np.cumsum(counts) - counts

    # As in the paper, a field is the box around its stars; but it keeps enough area to catch particles.
    sides = []
    for angle in (l[stars], b[stars]):
        low, high = np.minimum.reduceat(angle, starts), np.maximum.reduceat(angle, starts)
        padding = np.maximum(size / 2 - (high - low), 0) / 2
        sides += [low - padding, high + padding]
    value, uncertainty = _moments(v[stars], error[stars], starts, counts)
    places = np.array(
        [f"{rows.file}, the stars around {rows.place(star).rpartition(', ')[2]}" for star in stars[starts]]
    )
    if (lost := np.isnan(value[:, 2])).any():
        warnings.append(
            f"left out the dispersion of {lost.sum()} fields, where v_error explains all of the scatter, "
            f"the first at {places[lost][0]}"
        )
    selection = _selection(rows, stars, starts)
    return Fields(np.full(len(starts), key), places, np.stack(sides, axis=1), value, uncertainty, selection)


def _moments(v: np.ndarray, error: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each field's mean and error-free dispersion by restricted maximum likelihood, and their errors."""

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)

    floor = 1e-6  # (km/s)²; a dispersion this small was lost in the errors
    variance = np.full(len(starts), 100.0**2)
    for _ in range(100):
        weight = 1 / (np.repeat(variance, counts) + error**2)
        mean = total(weight * v) / total(weight)
        excess = (v - np.repeat(mean, counts)) ** 2 + np.repeat(1 / total(weight), counts) - error**2
        before, variance = variance, np.maximum(total(weight**2 * excess) / total(weight**2), floor)
        if np.allclose(variance, before, rtol=1e-9):
            break
    sigma = np.where(variance > floor, np.sqrt(variance), np.nan)
    sigma_error = np.sqrt(2 / total(weight**2) * counts / (counts - 1)) / (2 * sigma)
    no_light = np.full(len(starts), np.nan)
    return np.column_stack([no_light, mean, sigma]), np.column_stack([no_light, total(weight) ** -0.5, sigma_error])


def _selection(rows: Rows, stars: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The share of each field's stars in each shell, with every star spread out by its distance error."""
    from scipy.special import ndtr

    if "distance" not in rows:
        return np.zeros((len(starts), SHELLS))
    distance = rows["distance"]
    rows.require(~((distance <= 0) | (distance > 300)), "distance", "must be above 0 and at most 300 kpc")
    error = rows["distance_error"] if "distance_error" in rows else np.zeros(len(rows))
    rows.require(~(error < 0) & ~np.isinf(error), "distance_error", "must be finite and not negative")
    distance, error = distance[stars], np.fmax(error[stars], 1e-9)
    edges = [*(SHELL_WIDTH * np.arange(SHELLS)), np.inf]
    nearer = [np.add.reduceat(ndtr((edge - distance) / error), starts) for edge in edges]
    shares = np.diff(nearer, axis=0).T
    shares[shares < RARE * shares.sum(axis=1, keepdims=True)] = 0
    return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
