"""Observe a snapshot as a survey would, for `python -m hpcgal.m2m.mock`.

The particles are counted in plain NumPy, with none of the fit's kernels, so a fit to a mock is a real test.
"""

import numpy as np
from astropy.table import Table
from scipy.special import ndtr

from hpcgal.m2m.data.fields import square_bounds
from hpcgal.m2m.data.mock import ABSOLUTE_MAG, DESCRIPTIONS, MAG_SCATTER
from hpcgal.nbody.model.starting import StartingBar
from hpcgal.observations.frames import at_bar_angle, observe, proper_motions, solar_reflex
from hpcgal.observations.sun import Sun

STARS_PER_FIELD = 110
LIGHT_ERROR = 0.2  # as in Long et al. (2013), section 3.1: a loose tolerance rather than noise
SIZE = 1.0
# BRAVA's three strips and a cut along the minor axis: 78 fields, two of which overlap others.
CENTRES = np.array(
    [(l, b) for b in (-4, -6, -8) for l in range(-10, 11)]
    + [(0, b) for b in (-7, -5, -3.5, -3, -2, 2, 3, 4, 5)]
    + [(l, b) for size, b in ((4, -5), (8, -5), (6, 4.5)) for l in (-size, size)],
    dtype=float,
)
# Red-clump stars over the whole bulge, as in a near-infrared survey.
WIDE_SIZE, WIDE_STARS, WIDE_LIGHT_ERROR = 2.0, 1000, 0.05
WIDE_CENTRES = np.array([(l, b) for b in (-1, -3, -5, -7) for l in range(-11, 12, 2)], dtype=float)
MAG_EDGES = 11.85 + 0.4 * np.arange(6)
PM_NOISE = 0.5  # mas/yr
MIN_BIN_LIGHT = 1e-4  # of the light; the snapshot's own noise would rule a fainter bin
STARS, DISTANCE_ERROR = 10_000, 0.1
DENSITY_CELL, DENSITY_SHAPE = np.array([0.4, 0.3, 0.2]), (20, 12, 6)
IMAGES = [np.array([plane, plane, height] * 2)[:, None] for plane in (1, -1) for height in (1, -1)]
UNITS = {"l": "deg", "b": "deg", "size": "deg", "v": "km/s", "pm": "mas/yr", "distance": "kpc", "mag": "mag"}
UNITS |= dict.fromkeys("xyz", "kpc") | {"density": "Msun/kpc3"}


def count_fields(xv: np.ndarray, shares: np.ndarray, bounds: np.ndarray, sun_distance: float) -> np.ndarray:
    """Light, mean velocity and dispersion in each field, from the particles and their three symmetric images."""
    moments = np.zeros((len(bounds), 3))
    for image in IMAGES:
        l, b, _, v = observe(xv * image, sun_distance)
        for row, (west, east, south, north) in zip(moments, bounds, strict=True):
            strip = np.flatnonzero((b >= south) & (b < north))
            inside = strip[(l[strip] - west) % 360 < east - west]
            row += [np.sum(shares[inside] * v[inside] ** power) / 4 for power in range(3)]
    with np.errstate(invalid="ignore"):
        mean, square = moments[:, 1:].T / moments[:, 0]
        return np.column_stack([moments[:, 0], mean, np.sqrt(square - mean**2)])


def _in_the_bulge(start: StartingBar, bar_angle: float, sun: Sun) -> np.ndarray:
    """Rows of l, b, distance, heliocentric velocity, proper motions and share, for the images in the wide fields."""
    xv, parts = at_bar_angle(start.xv.astype(float), bar_angle), []
    for image in IMAGES:
        l, b, distance, v = observe(xv * image, sun.distance)
        inside = np.flatnonzero((abs(l) < 12) & (b < 0) & (b > -8))
        l, b, distance, v = (part[inside] for part in (l, b, distance, v))
        motions = proper_motions(xv[:, inside] * image, sun.distance, sun.velocity)
        parts.append([l, b, distance, v - solar_reflex(l, b, sun.velocity), *motions, start.shares[inside] / 4])
    return np.hstack(parts)


def _fields(start: StartingBar, bar_angle: float, sun: Sun, random: np.random.Generator) -> dict[str, np.ndarray]:
    """BRAVA's fields, with galactocentric velocities."""
    l, b = CENTRES.T
    bounds = square_bounds(l, b, SIZE)
    light, mean, sigma = count_fields(at_bar_angle(start.xv, bar_angle), start.shares, bounds, sun.distance).T
    columns = {"l": l, "b": b, "size": np.full(len(l), SIZE)} | _noisy("v", mean, sigma, STARS_PER_FIELD, random)
    return {
        name: part[sigma > 0] for name, part in (columns | {"light": light, "light_error": LIGHT_ERROR * light}).items()
    }


def _noisy(
    name: str,
    mean: np.ndarray,
    sigma: np.ndarray,
    stars: int,
    random: np.random.Generator,
    particles: np.ndarray | float = np.inf,
) -> dict[str, np.ndarray]:
    """Adds the noise of this many `stars`. The errors also hold the noise that the snapshot's `particles` left."""
    columns = {}
    for kind, value, spread in (("mean", mean, sigma), ("sigma", sigma, sigma / np.sqrt(2))):
        columns[f"{name}_{kind}"] = value + spread / np.sqrt(stars) * random.standard_normal(len(mean))
        columns[f"{name}_{kind}_error"] = spread / np.sqrt(stars) * np.sqrt(1 + stars / particles)
    return columns


def _counted(name: str, value: np.ndarray, particles: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    noise = WIDE_LIGHT_ERROR * random.standard_normal(len(value))
    return {name: value * (1 + noise), f"{name}_error": value * np.sqrt(WIDE_LIGHT_ERROR**2 + 1 / particles)}


def _wide_field(l: np.ndarray, b: np.ndarray) -> np.ndarray:
    return ((-b // WIDE_SIZE) * 12 + (l + 12) // WIDE_SIZE).astype(int)


def _motions(start: StartingBar, bar_angle: float, sun: Sun, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Light and heliocentric velocities in bins of magnitude."""
    l, b, distance, v, pm_l, pm_b, share = _in_the_bulge(start, bar_angle, sun)
    field, fields = _wide_field(l, b), len(WIDE_CENTRES)
    v = (
        v
        + solar_reflex(l, b, sun.velocity)
        - solar_reflex(WIDE_CENTRES[field, 0], WIDE_CENTRES[field, 1], sun.velocity)
    )
    brighter = ndtr((MAG_EDGES[:, None] - ABSOLUTE_MAG - 5 * np.log10(100 * distance)) / MAG_SCATTER)
    in_bins = share * np.diff(brighter, axis=0)

    def total(weights: np.ndarray) -> np.ndarray:
        return np.concatenate([np.bincount(field, row, fields) for row in weights])

    bright = np.flatnonzero(total(in_bins) > MIN_BIN_LIGHT)
    light, (bins, places) = total(in_bins)[bright], np.divmod(bright, fields)
    particles = light**2 / total(in_bins**2)[bright]
    columns = {"l": WIDE_CENTRES[places, 0], "b": WIDE_CENTRES[places, 1], "size": np.full(len(light), WIDE_SIZE)}
    columns |= {"mag_min": MAG_EDGES[bins], "mag_max": MAG_EDGES[bins + 1]}
    columns |= _counted("light", light, particles, random)
    for name, values in {"v": v, "pm_l": pm_l, "pm_b": pm_b}.items():
        noise, stars = (0, STARS_PER_FIELD) if name == "v" else (PM_NOISE, WIDE_STARS)
        mean, square = (total(in_bins * values**power)[bright] / light for power in (1, 2))
        columns |= _noisy(name, mean, np.sqrt(square - mean**2 + noise**2), stars, random, particles)
    return columns | {"pm_noise": np.full(len(light), PM_NOISE)}


def _stars(start: StartingBar, bar_angle: float, sun: Sun, random: np.random.Generator) -> dict[str, np.ndarray]:
    """As many stars in each of the wide fields as a spectrograph has fibres, with measured distances."""
    l, b, *_, share = seen = _in_the_bulge(start, bar_angle, sun)
    field = _wide_field(l, b)
    chance = share / np.bincount(field, share)[field]
    l, b, distance, v, pm_l, pm_b, _ = seen[:, random.choice(len(l), STARS, p=chance / chance.sum())]
    columns = {"l": l, "b": b}
    for name, values, error in (
        ("v", v, 2.0),
        ("pm_l", pm_l, 0.2),
        ("pm_b", pm_b, 0.2),
        ("distance", distance, DISTANCE_ERROR * sun.distance),
    ):
        columns |= {name: values + error * random.standard_normal(STARS), f"{name}_error": np.full(STARS, error)}
    return {name: part[columns["distance"] > 0] for name, part in columns.items()}


def _density(start: StartingBar, bar_angle: float, sun: Sun, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Above the plane, in the bar's axes."""
    edges = [
        cell * (np.arange(count + 1) - shift * count)
        for cell, count, shift in zip(DENSITY_CELL, DENSITY_SHAPE, (0.5, 0.5, 0), strict=True)
    ]
    counts = [np.histogramdd((start.xv * image)[:3].T, edges, weights=start.shares)[0].ravel() for image in IMAGES]
    light = np.mean(counts, axis=0)
    density = light * start.mass / DENSITY_CELL.prod()
    centres = np.meshgrid(*((edge[1:] + edge[:-1]) / 2 for edge in edges), indexing="ij")
    columns = {name: part.ravel() for name, part in zip("xyz", centres, strict=True)}
    bright = light > MIN_BIN_LIGHT / 2
    particles = len(IMAGES) * light[bright] * len(start.shares)
    measured = _counted("density", density[bright], particles, random)
    return {name: part[bright] for name, part in columns.items()} | measured


KINDS = {"fields": _fields, "motions": _motions, "stars": _stars, "density": _density}


def observed(start: StartingBar, kind: str, bar_angle: float, seed: int, sun: Sun) -> Table:
    """A mock table, with the true values in `meta["truth"]`, and the Sun and its description in `meta["settings"]`."""
    truth = {
        "bar_angle": float(bar_angle),
        "pattern_speed": round(start.pattern_speed, 2),
        "stellar_mass": round(start.mass, -6),
    }
    table = Table(meta={"truth": truth})
    if kind in DESCRIPTIONS:
        seen_from = {"distance": sun.distance, "height": 0.0, "velocity": list(sun.velocity)}
        table.meta["settings"] = {"sun": seen_from, "data": dict(DESCRIPTIONS[kind])}
    for name, values in KINDS[kind](start, bar_angle, sun, np.random.default_rng(seed)).items():
        table[name] = [float(f"{value:.4g}") for value in values]
        table[name].unit = UNITS.get(name.partition("_")[0])
    return table
