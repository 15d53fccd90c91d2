"""The checks behind the tables in docs/m2m.md."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from hpcgal import m2m
from hpcgal.m2m.data.fields import LINE_OF_SIGHT
from hpcgal.m2m.data.mock import MOCK_SUN
from hpcgal.m2m.data.observing import observed
from hpcgal.m2m.mock import prepared
from hpcgal.observations import Sun
from hpcgal.results import Result
from hpcgal.runtime.ranks import world
from studies import fit, say

NAMES = "bar_angle", "pattern_speed", "stellar_mass"
SMALL = "particles.count=5e4", "scan.pattern_speed=[20, 30, 40, 50, 60]", "scan.refits=8"
others = cache(lambda bar: prepared(Path(bar, "other_particles.hdf5")))


def mock(scratch: str, key: str, bar: str, kind: str, seed: int) -> tuple[list[str], dict[str, float]]:
    """The settings of a data set, with an angle and noise of its own, and the truth."""
    file = Path(scratch, f"{kind}_{seed}.ecsv")

    def write() -> dict[str, float]:
        angle = round(np.random.default_rng([seed, 0]).uniform(15, 50), 1)
        table = observed(others(bar), kind, angle, seed, Sun(**MOCK_SUN))
        table.write(file, overwrite=True)
        return table.meta["truth"]

    return [f"{key}.file={file}", *[f"{key}.fit=stars"] * (kind == "stars")], world().on_root(write)


def compare(title: str, result: Result, truth: dict[str, float]) -> np.ndarray:
    """Prints a row; returns each estimate's offset, half-width, and whether its interval holds the truth."""
    rows, cells = [], []
    for name in NAMES:
        found, unit = result.estimates[name], 1e10 if name == "stellar_mass" else 1
        low, high = (np.nan, np.nan) if found.low is None else (found.low, found.high)
        rows.append([(found.value - truth[name]) / unit, (high - low) / 2 / unit, low <= truth[name] <= high])
        cells.append(f"{truth[name] / unit:.3g} | {found.value / unit:.3g} ({low / unit:.3g} to {high / unit:.3g})")
        if f"refits/{name}" in result.arrays:
            cells[-1] += f", refits {np.sqrt(np.mean((result.arrays[f'refits/{name}'] - found.value) ** 2)) / unit:.2g}"
    size = result.diagnostics.get("preferred_size", np.nan)
    say(f"| {title} | {' | '.join(cells)} | size {size:.2f} {result.diagnostics['notes'] or ''}")
    return np.array(rows)


def conclude(title: str, found: list[np.ndarray]) -> None:
    for name, (offset, error, inside) in zip(NAMES, np.transpose(found, (1, 2, 0)), strict=True):
        say(
            f"{title}, {name}: mean offset {offset.mean():+.2f}, rms {np.sqrt(np.mean(offset**2)):.2f}, "
            f"median error {np.nanmedian(error):.2f}; {inside.sum():.0f} of {len(inside)} inside"
        )


def bar_coverage(scratch: str, each: str, bars: str) -> None:
    """EACH mocks of BRAVA's fields for every bar, fitted by bar_scan.toml from that bar's other particles.

    BARS lists runs of `hpcgal.nbody`, with commas between.
    """
    found = []
    for seed, bar in enumerate(bars.split(",") * int(each), start=2001):
        data, truth = mock(scratch, "data", bar, "fields", seed)
        result = fit(m2m, scratch, "bar_scan", *SMALL, *data, f"particles.file={bar}/snapshot.hdf5", f"seed={seed}")
        found.append(compare(bar, result, truth))
    conclude("fields", found)


def bar_additions(scratch: str, kind: str, bars: str) -> None:
    """The first mock of each bar in `bar_coverage`, together with one of this KIND: motions or stars."""
    found = []
    for seed, bar in enumerate(bars.split(","), start=2001):
        data, truth = mock(scratch, "data", bar, "fields", seed)
        data += mock(scratch, "extra_data.more", bar, kind, seed)[0] + ["weights.lambda_light=1e-4"] * (
            kind == "motions"
        )
        result = fit(m2m, scratch, "bar_scan", *SMALL, *data, f"particles.file={bar}/snapshot.hdf5", f"seed={seed}")
        found.append(compare(bar, result, truth))
    conclude(f"fields and {kind}", found)


def wrong_bar(scratch: str, name: str, bars: str) -> None:
    """Fit a mock of each bar from the next one. NAME is bar_scan, for BRAVA's fields, or bar_live, for motions."""
    live = ["particles.count=6e4", "scan.refine=false", "stability.duration=1"]
    for seed, (bar, start) in enumerate(pairwise(bars.split(",")), start=201):
        data, truth = mock(scratch, "data", bar, "motions" if name == "bar_live" else "fields", seed)
        size = live if name == "bar_live" else SMALL
        result = fit(m2m, scratch, name, *size, *data, f"particles.file={start}/snapshot.hdf5")
        compare(f"{bar} from {start}", result, truth)
        shown = ("chi2_per", "drift", "bar_strength", "pattern_speed_evolved") * (name == "bar_live")
        say(", ".join(f"{key} {value:.3g}" for key, value in result.diagnostics.items() if key.startswith(shown)))


def halving(scratch: str) -> None:
    """How far bar.toml's observables move when the step and the update interval are halved.

    Another seed at the same settings shows how much of the change is particle noise.
    """
    usual = fit(m2m, scratch, "bar")
    # The error of a leapfrog goes as the square of its step, but a little slower in a rough potential.
    halved = fit(m2m, scratch, "bar", "evolution.update_interval=2", "evolution.jacobi_error=2.6e-4")
    for title, other in (("halved", halved), ("another seed", fit(m2m, scratch, "bar", "seed=2"))):
        say(f"{title}: mean step {usual.diagnostics['mean_step']:.3f} to {other.diagnostics['mean_step']:.3f} Myr")
        errors = {f"fields/{name}_model": usual.arrays[f"fields/{name}_error"] for name in LINE_OF_SIGHT}
        errors["density/model"] = usual.settings["density"]["error"] * usual.arrays["density/target"]
        for key, error in errors.items():
            moved = np.abs(other.arrays[key] - usual.arrays[key]) / error
            say(f"  {key}: {np.sqrt(np.nanmean(moved**2)):.3f} errors rms, {np.nanmax(moved):.3f} at most")


STUDIES = (bar_coverage, bar_additions, wrong_bar, halving)
