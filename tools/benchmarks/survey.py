"""The likelihood of a star catalogue."""

from functools import partial

from benchmarks import Usage, command
from hpcgal.runtime.devices import gpu_names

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
    print(f"survey.toml, 2 ranks: {two.seconds:.1f} s; compiling first, {survey(ranks=2, cold=True).seconds:.1f} s")


def survey_likelihood() -> None:
    """At the paper's number of actions, from a distribution function that is not yet fitted."""
    tiny()
    print(f"the paper's size, 1 rank: {per_potential(survey('sampling.star_points=950', 'scan.z_d=0.33'))}")


def survey_million() -> None:
    tiny()
    for ranks in (1, 2):
        usage = survey("mock.count=1e6", "scan.z_d=0.3", ranks=ranks)
        print(f"1e6 stars on {ranks}: {usage.seconds:.0f} s, {usage.megabytes:.0f} MB a rank; {per_potential(usage)}")


def survey_gpu() -> None:
    if not gpu_names():
        print("no GPU")
        return
    tiny(device="gpu")
    print(f"1e5 stars, {gpu_names()[0]}: {per_potential(survey('mock.count=1e5', device='gpu'))}")


PARTS = (survey_run, survey_likelihood, survey_million, survey_gpu)
