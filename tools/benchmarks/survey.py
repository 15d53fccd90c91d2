"""The likelihood of a star catalogue."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

from benchmarks import INPUTS, Usage, command
from hpcgal.runtime.devices import gpu_names
from hpcgal.survey import Settings, mock_table

survey = partial(command, "survey", "survey")
tiny = partial(survey, "mock.count=100", "scan.z_d=0.3")
PHASES = "potentials", "actions", "df"


def per_potential(usage: Usage) -> str:
    diagnostics, timing = usage.summary["diagnostics"], usage.summary["timing"]
    seconds = [timing[f"{phase}_s"] / diagnostics["potentials"] for phase in PHASES]
    return (
        f"{sum(seconds):.2f} s each for {diagnostics['potentials']} potentials at {diagnostics['sample_points']:.3g} "
        f"points ({', '.join(f'{phase} {part:.2f}' for phase, part in zip(PHASES, seconds, strict=True))}); "
        f"drawing the points takes {timing['sampling_s']:.1f} s"
    )


def survey_run() -> None:
    tiny()  # fills the cache of kernels
    one, two = survey(), survey(ranks=2)
    print(f"survey.toml, 1 rank: {one.seconds:.1f} s, {one.megabytes:.0f} MB; {per_potential(one)}")
    print(f"survey.toml, 2 ranks: {two.seconds:.1f} s")


def survey_likelihood() -> None:
    """At the paper's number of actions, from a distribution function that is not yet fitted."""
    tiny()
    print(f"the paper's size, 1 rank: {per_potential(survey('sampling.star_points=1080', 'scan.z_d=0.33'))}")


def survey_startup() -> None:
    def answer(*words: str) -> float:
        call = partial(subprocess.run, [sys.executable, "-m", "hpcgal.survey", *words], capture_output=True)
        return min(timeit.repeat(call, number=1, repeat=3))

    with tempfile.TemporaryDirectory() as scratch:
        given = str(INPUTS / "survey.toml"), "--output", f"{scratch}/run", "--set"
        Path(scratch, "bad.csv").write_text("a,b\n1,2\n")
        faults = "mock.cont=1", f"data.file={scratch}/absent.csv", f"data.file={scratch}/bad.csv"
        print(f"--help: {answer('--help'):.2f} s")
        taken = ", ".join(f"{answer(*given, fault):.2f}" for fault in faults)
        print(f"an unknown key, an absent table, a table without our columns: {taken} s")
    tiny()
    usage, first = (survey("mock.count=300", "scan.z_d=0.3", cold=cold) for cold in (False, True))
    figures = usage.summary["timing"]["figures_s"]
    print(
        f"300 stars in one potential: {usage.seconds:.1f} s, of which {figures:.1f} s draw figures; "
        f"{usage.megabytes:.0f} MB; compiling first, {first.seconds:.1f} s"
    )


def survey_large() -> None:
    """Ten times the stars, in a text file, with another selection and truth and smaller errors."""
    tiny()
    keys = "selection.b=[[-90, -15], [15, 90]]", "selection.mag_max=15.5", "scan.z_d=[0.15, 0.6]"
    keys += ("luminosity.points=[[-2, 1e-3], [1, 0.1], [12, 8], [16, 1]]",)
    mock = "seed=77", "potential.parameters.z_d=0.36", "mock.count=1e5", "mock.radial_velocity_error=2"
    mock += "mock.parallax_error=0.03", "mock.proper_motion_error=0.03"
    stars = mock_table(Settings.read(INPUTS / "survey.toml", keys + mock))
    stars["radial_velocity"][stars["mag"] > 14] = float("nan")
    with tempfile.TemporaryDirectory() as scratch:
        stars.write(file := f"{scratch}/stars.csv")
        usage = survey(*keys, f"data.file={file}", ranks=2)
    print(
        f"1e5 stars, 60% without v∥, 2 ranks: {usage.seconds:.0f} s, {usage.megabytes:.0f} MB a rank; "
        + per_potential(usage)
    )


def survey_million() -> None:
    tiny()
    usage = survey("mock.count=1e6", "scan.z_d=0.3", ranks=2)
    print(
        f"1e6 stars, with their mock, 2 ranks: {usage.seconds:.0f} s, {usage.megabytes:.0f} MB a rank; "
        + per_potential(usage)
    )


def survey_gpu() -> None:
    if not gpu_names():
        print("no GPU")
        return
    tiny(device="gpu")
    print(f"1e5 stars, {gpu_names()[0]}: {per_potential(survey('mock.count=1e5', device='gpu'))}")


PARTS = (survey_startup, survey_run, survey_likelihood, survey_large, survey_million, survey_gpu)
