"""The checks behind the tables and the figure in docs/survey.md."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hpcgal import survey
from hpcgal.io.figures import save_figure, subplots
from hpcgal.observations.gaia import MEASURED
from hpcgal.results import Result
from hpcgal.runtime.ranks import world
from hpcgal.survey.output.figures import draw_profile
from studies import fit, say

QUALITIES = {
    "exact": ("data.exact=true", *(f"data.columns.{name}=true_{name}" for name in MEASURED)),
    "full": (),
    "astrometry": ("data.ignore=radial_velocity",),
    "motions": ("data.ignore=['radial_velocity', 'parallax']",),
}
INPUT_OF = {"R_d": "survey_length", "z_d": "survey"}
HEIGHTS = {"R_d": 0.3, "z_d": [0.08, 0.2, 0.3, 0.45, 0.8]}
TITLES = {"exact": "Exact data", "full": "μ, ϖ and v∥", "astrometry": "μ and ϖ", "motions": "μ alone"}


def _in_pc(results: list[Result], name: str) -> np.ndarray:
    """Rows of value, low, high and numerical error."""
    pairs = ((result.estimates[name], result.diagnostics["numerical_error"][name]) for result in results)
    return 1000 * np.array([(found.value, found.low, found.high, noise) for found, noise in pairs]).T


def survey_noise(scratch: str, file: str, quality: str, seeds: str = "12") -> None:
    """A row of the paper's Table 3, from a mock FILE; QUALITY is exact, full, astrometry or motions."""
    fixed = (f"data.file={file}", "scan.z_d=[0.2, 0.3, 0.4]", *QUALITIES[quality])
    value, low, high, noise = _in_pc(
        [fit(survey, scratch, "survey", *fixed, f"seed={n}") for n in range(int(seeds))], "z_d"
    )
    say(
        f"{quality}: z_d = {value.mean():.1f} ± {(high - low).mean() / 2:.1f} pc; between seeds it scatters by "
        f"{value.std(ddof=1):.2f} pc, and the runs report {np.sqrt(np.mean(noise**2)):.2f} pc"
    )


def survey_coverage(
    scratch: str, quality: str = "full", stars: str = "2000", mocks: str = "60", name: str = "z_d"
) -> None:
    """Fit z_d or R_d to many mocks, each with its own seed, and count the intervals that hold the truth."""
    fixed = (f"mock.count={stars}", f"scan.z_d={HEIGHTS[name]}", *QUALITIES[quality])
    fixed += ("sampling.incomplete_points=64", f"sampling.volume_points={25 * int(stars)}")
    results = [fit(survey, scratch, INPUT_OF[name], *fixed, f"seed={1000 + n}") for n in range(int(mocks))]
    poor = sum(result.diagnostics["poor_fit"] for result in results)
    results = [result for result in results if not result.diagnostics["poor_fit"]]  # they have no intervals
    value, low, high, _ = _in_pc(results, name)
    bias_error = value.std(ddof=1) / np.sqrt(len(value))
    margin = np.sqrt(0.68 * 0.32 / len(value))
    flagged = sum(bool(result.diagnostics["warnings"]) for result in results)
    say(
        f"{quality}, {mocks} mocks of {stars} stars: {name} = {value.mean():.1f} ± {bias_error:.1f} "
        f"pc, scatter {value.std(ddof=1):.1f} pc, mean error {(high - low).mean() / 2:.1f} pc; "
        f"{flagged} with a warning, and {poor} poor fits left out"
    )
    for key, truth in results[0].diagnostics["truth"].items():
        if truth and results[0].estimates[key].low is not None:
            held = np.mean([result.estimates[key].low < truth < result.estimates[key].high for result in results])
            say(f"  {key}: {held:.0%} of the intervals hold the truth (68% ± {margin:.0%})")


def survey_figure(scratch: str, file: str, picture: str = "survey_scans.png") -> None:
    """The paper's Figures 9 and 10, from a mock FILE with true_* columns."""
    results = {
        (name, quality): fit(survey, scratch, source, f"data.file={file}", *overrides)
        for name, source in INPUT_OF.items()
        for quality, overrides in QUALITIES.items()
    }
    for (name, quality), result in results.items():
        value, low, high, noise = _in_pc([result], name)[:, 0]
        say(f"{quality}: {name} = {value:.0f} pc, from {low:.0f} to {high:.0f}; numerical error {noise:.2g} pc")

    # The right of Figure 9: new points for each potential, and few enough that the noise shows.
    def redrawn(name: str, value: float, seed: int) -> float:
        held = ("scan.z_d=0.3", f"scan.{name}={value}", f"seed={seed}", "sampling.volume_points=65536")
        return fit(survey, scratch, "survey", f"data.file={file}", *QUALITIES["exact"], *held).diagnostics[
            "ln_likelihood"
        ]

    grids = {"R_d": np.linspace(2.75, 3.25, 5), "z_d": np.linspace(0.2, 0.4, 5)}
    noisy = {name: [redrawn(name, value, seed) for seed, value in enumerate(grid)] for name, grid in grids.items()}

    def draw() -> Figure:
        figure, axes = subplots(2, 5, (11, 4.2))
        for row, (name, grid) in zip(axes, grids.items(), strict=True):
            for panel, quality in zip(row, QUALITIES, strict=False):
                draw_profile(panel, results[name, quality], name)
                panel.axvline(grid[2], color="C3", ls="--", lw=1)
            row[-1].plot(grid, np.array(noisy[name]) - noisy[name][2], "k.")
            row[-1].set_xlabel(row[0].get_xlabel())
        for panel, title in zip(axes[0], [*TITLES.values(), "Points redrawn"], strict=True):
            panel.set_title(title)
        return figure

    world().on_root(lambda: save_figure(draw, Path(picture)))


STUDIES = (survey_noise, survey_coverage, survey_figure)
