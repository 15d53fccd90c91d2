"""Whether the intervals of `hpcgal.mixing` cover. Ranks share the mocks, and each fits its own."""

from collections.abc import Sequence

import numpy as np

from hpcgal import mixing
from hpcgal.app.job import open_job
from hpcgal.results import Result
from hpcgal.runtime.ranks import Ranks, world
from studies import INPUTS, say

PLUMMER = ("mock.truth.inner_slope=0", "mock.truth.outer_slope=5", "mock.truth.sharpness=2", "mock.radius=300")
CASES = {
    "1d": ("mixing_1d", "mock.count=200", "bootstrap.draws=100"),
    "2d": ("mixing_2d", "mock.count=1000", "scan.q2=0.8"),
    "errors": ("mixing_1d", "mock.count=1000", "bootstrap.draws=30", "data.velocity_error=0.4"),
    "selection": ("mixing_1d", "mock.count=500", "bootstrap.draws=30", "selection.distance=[0.3, 2.5]"),
    "bar": ("mixing_bar", "mock.count=1500", "bootstrap.draws=30", "data.velocity_error=0"),
    "plummer": ("mixing_halo", "mock.count=1000", "bootstrap.draws=20", *PLUMMER, "mock.index=3.5"),
    # These are large enough for the bootstrap's shortcut.
    "2d_large": ("mixing_2d",),
    "errors_large": ("mixing_1d", "mock.count=10000", "bootstrap.draws=30", "data.velocity_error=0.4"),
    "triaxial": ("mixing_triaxial", "bootstrap.draws=50"),
    "halo": ("mixing_halo", "bootstrap.draws=50"),
}


def quiet_fit(name: str, *overrides: str) -> Result:
    """By this process alone, with no files."""
    settings = mixing.Settings.read(INPUTS / f"{name}.toml", overrides)
    return mixing.METHOD.compute(settings, open_job(Ranks(), "cpu", quiet=True))


def outcomes(result: Result) -> dict[str, Sequence[float]]:
    """For each estimate with an interval: its offset, its peak's, its error, and whether it covers."""
    truth, peak = result.diagnostics["truth"], result.diagnostics["peak"]
    return {
        name: (
            (found.value - truth[name]) / (scale := truth[name] if found.unit else 1),
            (peak[name] - truth[name]) / scale,
            (found.high - found.low) / 2 / scale,
            found.low <= truth[name] <= found.high,
        )
        for name, found in result.estimates.items()
        if found.low is not None
    }


def mixing_coverage(scratch: str, case: str = "1d", mocks: str = "200", first: str = "0") -> None:
    """Scatter, bias and coverage over mocks. CASE is 1d, 2d, errors, selection, bar or plummer; or, with 10,000
    stars, 2d_large, errors_large, triaxial or halo.

    For estimates with a unit, the figures are relative. FIRST is the number of mocks to skip. A mock that is flagged as
    unmixed has no interval, and is only counted.
    """
    fits = (quiet_fit(*CASES[case], f"seed={1000 + int(first) + seed}") for seed in world().share(int(mocks)))
    mine = [(outcomes(fit), fit.diagnostics["mixed_probability"], fit.diagnostics["poor_fit"]) for fit in fits]
    every = [row for part in world().gather(mine) for row in part]
    rows, probabilities, flagged = ([row[column] for row in every] for column in range(3))
    for name in dict.fromkeys(name for row in rows for name in row):
        offset, peak, error, covered = np.array([row[name] for row in rows if name in row]).T
        count = len(offset)
        say(
            f"{case}, {name}: {covered.mean():.0%} of {count} intervals cover (68% ± "
            f"{np.sqrt(0.68 * 0.32 / count):.0%} should); scatter {offset.std(ddof=1):.3f}, median error "
            f"{np.median(error):.3f}; mean offset {offset.mean():+.3f} ± {offset.std(ddof=1) / np.sqrt(count):.3f}"
            f", of the raw peak {peak.mean():+.3f}; {sum(flagged)} flagged as unmixed, "
            f"and a median p of {np.median(probabilities):.2f}"
        )


STUDIES = (mixing_coverage,)
