"""Read a user's three-dimensional density, on a regular grid in the bar's own axes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, Rows, read_table
from hpcgal.m2m.settings import DensitySection

COLUMNS = dict.fromkeys("xyz", Column("kpc")) | {
    "density": Column("Msun/kpc3"),
    "density_error": Column("Msun/kpc3", required=False),
}
MAX_CELLS = 1_000_000
PLAUSIBLE_MASS = 1e7, 1e13


@dataclass(frozen=True)
class DensityMap:
    """Arrays are indexed [x, y, z], and hold NaN where the table has no value."""

    first: np.ndarray  # the centre of the first cell
    spacing: np.ndarray
    density: np.ndarray
    error: np.ndarray


def read_density(section: DensitySection, mock: Path, lines: list[str]) -> DensityMap:
    rows = read_table(section.table_source("density", mock), COLUMNS)
    first, spacing, index = map(np.array, zip(*(_axis(rows, name) for name in "xyz"), strict=True))
    shape = index.max(axis=1) + 1
    if shape.prod(dtype=float) > MAX_CELLS:
        raise InputError(f"{rows.file}: its grid has {' × '.join(map(str, shape))} cells; the limit is {MAX_CELLS:,}")
    cell = np.ravel_multi_index(tuple(index), tuple(shape))
    rows.require(np.isin(np.arange(len(rows)), np.unique(cell, return_index=True)[1]), "x", "repeats an earlier cell")
    density = rows["density"]
    rows.require(~(density < 0) & ~np.isinf(density), "density", "must be finite and not negative")
    if "density_error" in rows:
        error = rows["density_error"]
        rows.require((error > 0) & np.isfinite(error) | np.isnan(density), "density_error", "must be a positive number")
    else:
        error = section.error * density
        rows.require(density != 0, "density", "has no relative error; add a column density_error, or leave it out")
    mass = np.nansum(density) * spacing.prod()
    if not PLAUSIBLE_MASS[0] < mass < PLAUSIBLE_MASS[1]:
        raise InputError(
            f"{rows.file}: holds {mass:.3g} solar masses in all. "
            'State its units, as in [density.units] density = "Msun/pc3"'
        )
    grids = np.full((2, *shape), np.nan)
    grids[:, *index] = density, error
    kind = "density" if section.file else "mock density"
    lines.append(f"{rows.file.name}: a {kind} in {np.sum(~np.isnan(density)):,} cells, which hold {mass:.3g} Msun")
    return DensityMap(first, spacing, grids[0], grids[1])


def _axis(rows: Rows, name: str) -> tuple[float, float, np.ndarray]:
    """The first centre, the spacing, and each row's number along this axis."""
    values = rows[name]
    rows.require(np.abs(values) < 300, name, "must be within 300 kpc of the centre")
    centres = np.unique(values.round(4))
    if len(centres) < 2:
        raise InputError(f"{rows.file}: all of its rows have the same {name}; a density needs a grid in x, y and z")
    span = centres[-1] - centres[0]
    spacing = span / np.rint(np.diff(centres) / np.diff(centres).min()).sum()
    place = (values - centres[0]) / spacing
    rows.require(np.abs(place - np.rint(place)) < 0.06, name, f"is off the even grid of step {spacing:.4g} kpc")
    return centres[0], spacing, np.rint(place).astype(int)
