"""Sort a table of stars into boxes on the sky, to be fitted one by one or as each box's averages."""

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Rows
from hpcgal.m2m.data.catalogue import StarCatalogue
from hpcgal.m2m.data.distances import shares_in_shells, survey_selection, without_rare
from hpcgal.m2m.data.fields import SHELLS, Fields
from hpcgal.m2m.settings import DataSetSection
from hpcgal.observations.frames import signed_longitude

COMPONENTS = ("v", "pm_l", "pm_b")
DEFAULT_SIZE = 2.0  # degrees
MAX_SINGLE_STARS = 2_000_000
CHUNK = 100_000


def as_catalogue(rows: Rows, reflex: np.ndarray, key: str, data: DataSetSection, warnings: list[str]) -> StarCatalogue:
    """A star may lack some of its velocity's components."""
    if len(rows) > MAX_SINGLE_STARS:
        raise InputError(
            f"{rows.file}: has {len(rows):,} stars, and the limit for single stars is {MAX_SINGLE_STARS:,}; "
            f'set {key}.fit = "fields"'
        )
    value, error, distance = _measurements(rows, reflex, key, data)
    for column, name in enumerate(COMPONENTS):
        usable = ~np.isnan(error[:, column]) | np.isnan(value[:, column])
        rows.require(usable, f"{name}_error", f"is needed where {name} is given")
    correlation = np.nan_to_num(_column(rows, "pm_correlation", 0))
    rows.require(np.abs(correlation) <= 1, "pm_correlation", "must be from −1 to 1")
    posterior = "distance" in rows and data.distances == "posterior"
    needed = {"l": rows["l"], "b": rows["b"], "any velocity": np.fmax.reduce(value, axis=1)}
    needed |= {"distance": distance[:, 0]} if posterior else {}
    stars, counts, bounds = _boxes(rows, _complete(rows, needed, warnings), key, data.size, 1, warnings)
    box, moving = np.repeat(np.arange(len(counts)), counts), data.frame == "heliocentric"
    measured = value[stars], error[stars], correlation[stars], distance[stars]
    return StarCatalogue(bounds, box, *measured, survey_selection(data), not posterior, moving)


def as_averages(rows: Rows, reflex: np.ndarray, key: str, data: DataSetSection, warnings: list[str]) -> Fields:
    if data.distances == "measured":
        raise InputError(f'{key}.distances: "measured" needs {key}.fit = "stars"')
    value, error, distance = _measurements(rows, reflex, key, data)
    # A star with no distance is probably far, so the others' distances cannot stand for it.
    names = ["l", "b", *(name + suffix for name in COMPONENTS for suffix in ("", "_error")), "distance"]
    complete = _complete(rows, {name: rows[name] for name in names if name in rows}, warnings)
    stars, counts, bounds = _boxes(rows, complete, key, data.size, data.min_stars, warnings)
    starts, boxes = np.cumsum(counts) - counts, len(counts)
    places = np.array(
        [f"{rows.file}, the stars around {rows.place(star).rpartition(', ')[2]}" for star in stars[starts]]
    )
    averages = np.full((2, boxes, 7 if "pm_l" in rows or "pm_b" in rows else 3), np.nan)
    for column, name in enumerate(COMPONENTS):
        if name in rows:
            found = _moments(value[stars, column], error[stars, column], starts, counts)
            averages[..., 1 + 2 * column : 3 + 2 * column] = found
            if (lost := np.isnan(found[0][:, 1])).any():
                warnings.append(
                    f"left out the dispersion of {lost.sum()} fields, where {name}_error explains all of the scatter, "
                    f"the first at {places[lost][0]}"
                )
    selection, bins = np.zeros((boxes, SHELLS)), np.full((boxes, 2), np.nan)
    if "distance" in rows:
        box = np.repeat(np.arange(boxes), counts)
        for part in np.array_split(np.arange(len(stars)), len(stars) // CHUNK + 1):
            owners, firsts = np.unique(box[part], return_index=True)
            selection[owners] += np.add.reduceat(shares_in_shells(*distance[stars[part]].T), firsts)
        selection = without_rare(selection)
    elif data.selection:
        selection[:], bins[:] = survey_selection(data), (0, np.inf)
    moving = np.full(boxes, data.frame == "heliocentric")
    return Fields(
        np.full(boxes, key), places, bounds, averages[0], averages[1], selection, bins, moving, np.zeros(boxes)
    )


def _column(rows: Rows, name: str, default: float) -> np.ndarray:
    return rows[name] if name in rows else np.full(len(rows), default, float)


def _measurements(
    rows: Rows, reflex: np.ndarray, key: str, data: DataSetSection
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three components, their errors, and the distance beside its error."""
    if data.absolute_mag is not None or data.mag_scatter or data.distance_scatter:
        raise InputError(f"{key}: absolute_mag and the scatters describe bins of fields, but {rows.file} lists stars")
    if data.selection and "distance" in rows and data.distances == "posterior":
        raise InputError(
            f"{key}.selection: posterior distances already hold the survey's selection; leave it out, "
            f'or set {key}.distances = "measured"'
        )
    for name in (f"{name}_error" for name in (*COMPONENTS, "distance") if f"{name}_error" in rows):
        rows.require(~(rows[name] < 0) & ~np.isinf(rows[name]), name, "must be finite and not negative")
    value = np.column_stack([_column(rows, name, np.nan) for name in COMPONENTS])
    value[:, 0] += reflex
    error = np.column_stack([_column(rows, f"{name}_error", 0) for name in COMPONENTS])
    distance = np.column_stack([_column(rows, "distance", np.nan), _column(rows, "distance_error", 0)])
    cause = f"must be above 0 and at most 300 kpc; if it is in another unit, set {key}.units.distance"
    rows.require(~((distance[:, 0] <= 0) | (distance[:, 0] > 300)), "distance", cause)
    usable = ~np.isnan(distance[:, 1]) | np.isnan(distance[:, 0])
    rows.require(usable, "distance_error", "is needed where distance is given")
    return value, error, distance


def _complete(rows: Rows, needed: dict[str, np.ndarray], warnings: list[str]) -> np.ndarray:
    complete = ~np.isnan(list(needed.values())).any(axis=0)
    if not complete.any():
        raise InputError(f"{rows.file}: no star has all of {', '.join(needed)}; remove a column that is empty")
    if not complete.all():
        where = rows.place(int(np.argmin(complete)))
        warnings.append(
            f"left out {np.sum(~complete):,} stars that lack one of {', '.join(needed)}, the first at {where}"
        )
    return np.flatnonzero(complete)


def _boxes(
    rows: Rows, stars: np.ndarray, key: str, size: float | None, min_stars: int, warnings: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stars in order of their boxes, the boxes' counts, and their bounds. Squares centre on multiples of `size`."""
    l, b, size = signed_longitude(rows["l"]), rows["b"], size or DEFAULT_SIZE
    squares = np.floor(l[stars] / size + 0.5) + 1j * np.floor(b[stars] / size + 0.5)
    _, square, counts = np.unique(squares, return_inverse=True, return_counts=True)
    full = counts >= min_stars
    if not full.any():
        raise InputError(
            f"{rows.file}: no {size:g}° square holds {min_stars} usable stars; "
            f"raise {key}.size or lower {key}.min_stars"
        )
    if not full.all():
        warnings.append(f"{rows.file}: left out {counts[~full].sum():,} stars in squares of fewer than {min_stars}")
    stars, square = stars[full[square]], square[full[square]]
    stars, counts = stars[np.argsort(square, kind="stable")], counts[full]
    starts = np.cumsum(counts) - counts

    # A field is the box around its stars (Long et al. 2013, section 3.1), but at least half a square wide.
    sides = []
    for angle in (l[stars], b[stars]):
        low, high = np.minimum.reduceat(angle, starts), np.maximum.reduceat(angle, starts)
        padding = np.maximum(size / 2 - (high - low), 0) / 2
        sides += [low - padding, high + padding]
    return stars, counts, np.stack(sides, axis=1)


def _moments(v: np.ndarray, error: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each field's mean and error-free dispersion by restricted maximum likelihood, and their errors."""

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)

    floor = 1e-6  # a variance this small was lost in the errors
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
    return np.column_stack([mean, sigma]), np.column_stack([total(weight) ** -0.5, sigma_error])
