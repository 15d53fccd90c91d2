"""The checks behind the tables in docs/m2m.md."""

from pathlib import Path

import numpy as np

from hpcgal import m2m
from hpcgal.m2m.fields import OBSERVABLES
from hpcgal.m2m.mock import mock_table
from hpcgal.runtime.ranks import world
from studies import fit, say

ANGLES = {"first": (27, 18, 52), "second": (43, 24, 35)}


def recovery(scratch: str, first: str, second: str) -> None:
    """Scan mocks of two bars; FIRST and SECOND are runs of the two grow_*.toml inputs.

    Every mock has its own angle and its own noise. The first of each bar is also fitted from the other.
    """
    bars = {"first": Path(first), "second": Path(second)}
    say("| Mock of | Fitted from | True angle | Found | True speed | Found |")
    for observed, angles in ANGLES.items():
        for seed, angle in enumerate(angles, start=1):
            table = mock_table(bars[observed] / "other_particles.hdf5", angle, seed)
            file = Path(scratch, f"{observed}_{seed}.ecsv")
            world().on_root(lambda table=table, file=file: table.write(file))
            for start in bars if seed == 1 else [observed]:
                snapshot = bars[start] / "snapshot.hdf5"
                result = fit(
                    m2m, scratch, "bar_scan", "particles.count=1e5", f"data.file={file}", f"particles.file={snapshot}"
                )
                cells = (
                    f"{table.meta['truth'][key]:.1f} | {found.value:.1f}" for key, found in result.estimates.items()
                )
                say(f"| {observed} | {start} | {' | '.join(cells)} |")


def halving(scratch: str) -> None:
    """How far bar.toml's observables move when the step and the update interval are halved.

    Another seed at the same settings shows how much of the change is particle noise.
    """
    usual = fit(m2m, scratch, "bar")
    # The error of a leapfrog goes as the square of its step, but a little slower in a rough potential.
    halved = fit(m2m, scratch, "bar", "evolution.update_interval=2", "evolution.jacobi_error=2.6e-4")
    for title, other in (("halved", halved), ("another seed", fit(m2m, scratch, "bar", "seed=2"))):
        say(f"{title}: mean step {usual.diagnostics['mean_step']:.3f} to {other.diagnostics['mean_step']:.3f} Myr")
        errors = {f"fields/{name}_model": usual.arrays[f"fields/{name}_error"] for name in OBSERVABLES}
        errors["density/model"] = usual.settings["density"]["error"] * usual.arrays["density/target"]
        for key, error in errors.items():
            moved = np.abs(other.arrays[key] - usual.arrays[key]) / error
            say(f"  {key}: {np.sqrt(np.nanmean(moved**2)):.3f} errors rms, {np.nanmax(moved):.3f} at most")


STUDIES = (recovery, halving)
