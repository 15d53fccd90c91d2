"""Observe a snapshot as the BRAVA survey would: `python -m hpcgal.m2m.mock SNAPSHOT OUT.ecsv --bar-angle 27`.

The particles are counted in plain NumPy, with none of the fit's kernels, so a fit to a mock is a real test.
"""

import argparse
from pathlib import Path

import numpy as np
from astropy.table import Table

from hpcgal.app.command import exit_status
from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.frames import at_bar_angle, observe
from hpcgal.m2m.fields import square_bounds
from hpcgal.m2m.settings import Settings
from hpcgal.nbody.starting import prepare
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks

STARS_PER_FIELD = 110
LIGHT_ERROR = 0.2  # as in the paper, a loose tolerance rather than noise
SIZE = 1.0
# BRAVA's three strips and a cut along the minor axis: 78 fields, two of which overlap others.
CENTRES = np.array(
    [(l, b) for b in (-4, -6, -8) for l in range(-10, 11)]
    + [(0, b) for b in (-7, -5, -3.5, -3, -2, 2, 3, 4, 5)]
    + [(l, b) for size, b in ((4, -5), (8, -5), (6, 4.5)) for l in (-size, size)],
    dtype=float,
)


def count_fields(xv: np.ndarray, shares: np.ndarray, bounds: np.ndarray, sun_distance: float) -> np.ndarray:
    """Light, mean velocity and dispersion in each field, from the particles and their three symmetric images."""
    moments = np.zeros((len(bounds), 3))
    for plane, height in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        l, b, _, v = observe(xv * np.array([plane, plane, height] * 2)[:, None], sun_distance)
        for row, (west, east, south, north) in zip(moments, bounds, strict=True):
            strip = np.flatnonzero((b >= south) & (b < north))
            inside = strip[(l[strip] - west) % 360 < east - west]
            row += [np.sum(shares[inside] * v[inside] ** power) / 4 for power in range(3)]
    with np.errstate(invalid="ignore"):
        mean, square = moments[:, 1:].T / moments[:, 0]
        return np.column_stack([moments[:, 0], mean, np.sqrt(square - mean**2)])


def mock_table(snapshot: Path, bar_angle: float, seed: int = 1) -> Table:
    """Mock fields, with the true angle and speed in `meta["truth"]`."""
    settings = Settings.of({"particles": {"file": snapshot}})
    start = prepare(settings.particles, settings.halo, settings.mesh, Ranks(), CPU, Reporter(speaks=False))
    l, b = CENTRES.T
    bounds = square_bounds(l, b, SIZE)
    light, mean, sigma = count_fields(at_bar_angle(start.xv, bar_angle), start.shares, bounds, settings.sun.distance).T
    mean_error, sigma_error = sigma / np.sqrt(STARS_PER_FIELD), sigma / np.sqrt(2 * STARS_PER_FIELD)
    noise = np.random.default_rng(seed).standard_normal((2, len(l)))
    table = Table(meta={"truth": {"bar_angle": float(bar_angle), "pattern_speed": round(start.pattern_speed, 2)}})
    for name, values, unit, style in (
        ("l", l, "deg", "g"),
        ("b", b, "deg", "g"),
        ("size", np.full(len(l), SIZE), "deg", "g"),
        ("v_mean", mean + mean_error * noise[0], "km/s", ".2f"),
        ("v_mean_error", mean_error, "km/s", ".2f"),
        ("v_sigma", sigma + sigma_error * noise[1], "km/s", ".2f"),
        ("v_sigma_error", sigma_error, "km/s", ".2f"),
        ("light", light, None, ".4g"),
        ("light_error", LIGHT_ERROR * light, None, ".4g"),
    ):
        table[name] = [float(format(value, style)) for value in values]
        table[name].unit = unit
    return table[sigma > 0]


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hpcgal.m2m.mock", description="observe a snapshot in 78 fields")
    parser.add_argument("snapshot", type=Path)
    parser.add_argument("table", type=Path, help="the ECSV file to write")
    parser.add_argument("--bar-angle", type=float, required=True, metavar="DEGREES")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    table = mock_table(arguments.snapshot, arguments.bar_angle, arguments.seed)
    try:
        table.write(arguments.table, format="ascii.ecsv")
    except OSError as error:
        raise InputError(f"{arguments.table}: {error.strerror or 'already exists'}") from None


if __name__ == "__main__":
    raise SystemExit(exit_status(_main))
