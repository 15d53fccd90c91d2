"""Which shells of distance a star, a bin or a survey sees."""

import numpy as np
from scipy.special import ndtr

from hpcgal.errors import InputError
from hpcgal.io.tables import Rows
from hpcgal.m2m.data.fields import SHELL_WIDTH, SHELLS
from hpcgal.m2m.settings import DataSetSection

EDGES = np.array([*(SHELL_WIDTH * np.arange(SHELLS)), np.inf])
MIN_SHARE = 1e-3  # shells with a smaller share are ignored
SLICES = 10  # of a shell, over which a chance is averaged
FINE = SHELL_WIDTH * (np.arange(SHELLS * SLICES) + 0.5) / SLICES
LOG_DISTANCE_PER_MAG = np.log(10) / 5
BIN_COLUMNS = {"distance_min": "kpc", "distance_max": "kpc", "mag_min": "mag", "mag_max": "mag"}


def shares_in_shells(distance: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Each star, spread out by its error: (stars, SHELLS)."""
    return np.diff(ndtr((EDGES - distance[:, None]) / np.fmax(error, 1e-9)[:, None]), axis=1)


def without_rare(shares: np.ndarray) -> np.ndarray:
    """Each row adds up to 1."""
    shares = np.where(shares < MIN_SHARE * shares.sum(axis=1, keepdims=True), 0, shares)
    return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)


def _by_shell(chance: np.ndarray) -> np.ndarray:
    volume = (FINE**2).reshape(SHELLS, SLICES)
    return (chance.reshape(-1, SHELLS, SLICES) * volume).sum(axis=-1) / volume.sum(axis=-1)


def _selected(data: DataSetSection) -> np.ndarray:
    return np.interp(FINE, *np.transpose(data.selection)) if data.selection else np.ones_like(FINE)


def survey_selection(data: DataSetSection) -> np.ndarray:
    return _by_shell(_selected(data))[0]


def field_bins(rows: Rows, key: str, data: DataSetSection) -> tuple[np.ndarray, np.ndarray]:
    """`Fields.bins` and `Fields.selection` for a table of fields."""
    bins = np.full((len(rows), 2), np.nan)
    given = [kind for kind in ("distance", "mag") if f"{kind}_min" in rows or f"{kind}_max" in rows]
    if len(given) == 2:
        raise InputError(f"{rows.file}: has bins of both distance and magnitude; use two data sets")
    if (data.absolute_mag is None) == (given == ["mag"]):
        cause = f"is needed for the bins of magnitude in {rows.file}" if data.absolute_mag is None else None
        raise InputError(f"{key}.absolute_mag: {cause or f'is given, but {rows.file} has no mag_min or mag_max'}")
    for kind in given:
        ends = [rows[name] if name in rows else bins[:, 0] for name in (f"{kind}_min", f"{kind}_max")]
        bins = np.column_stack(ends)
        rows.require(~(bins[:, 0] >= bins[:, 1]), f"{kind}_max", f"must be above {kind}_min")
        if data.absolute_mag is not None:
            bins = 0.01 * np.exp(LOG_DISTANCE_PER_MAG * np.minimum(bins - data.absolute_mag, 100))
        rows.require(~(bins[:, 0] < 0), f"{kind}_min", "must not be negative")
        rows.require(
            ~(bins[:, 0] >= FINE[-1]), f"{kind}_min", f"lies beyond {SHELLS * SHELL_WIDTH:g} kpc, the last shell"
        )
    if not given and (data.mag_scatter or data.distance_scatter):
        raise InputError(f"{key}: mag_scatter and distance_scatter blur bins, but {rows.file} has none")
    binned = ~np.isnan(bins).all(axis=1) | bool(data.selection)
    bins[binned] = np.where(np.isnan(bins[binned]), [0, np.inf], bins[binned])

    ranges, which = np.unique(bins[binned], axis=0, return_inverse=True)
    # A sharp edge is blurred over one slice, so that the bin's volume varies smoothly with it.
    scatter = np.hypot(data.distance_scatter, LOG_DISTANCE_PER_MAG * data.mag_scatter)
    scatter = np.maximum(scatter, 0.5 * SHELL_WIDTH / SLICES / FINE)
    near, far = (ndtr(np.log(np.maximum(edge, 1e-9)[:, None] / FINE) / scatter) for edge in ranges.T)
    chance = _by_shell((far - near) * _selected(data))
    selection = np.zeros((len(rows), SHELLS))
    selection[binned] = np.where(chance < 1e-2 * MIN_SHARE * chance.max(axis=1, keepdims=True, initial=0), 0, chance)[
        which
    ]
    rows.require(selection.any(axis=1) | ~binned, f"{(given or ['distance'])[0]}_max", "leaves the bin empty")
    return bins, selection
