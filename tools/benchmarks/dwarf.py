"""Dwarf galaxies, from table to posterior and evidence."""

from functools import partial

from benchmarks import INPUTS, Usage, command

DATA = INPUTS.parents[1] / "shared/data/dwarfs"
PHASES = "binaries", "search", "sampling", "figures"

dwarf = partial(command, "dwarf")


def described(usage: Usage) -> str:
    diagnostics, timing = usage.summary["diagnostics"], usage.summary["timing"]
    calls = sum(fit["likelihood_calls"] for fit in (diagnostics, *diagnostics["variants"].values()))
    sigma = usage.summary["estimates"]["sigma"]["value"]
    phases = ", ".join(f"{phase} {timing[phase + '_s']:.1f}" for phase in PHASES)
    return (
        f"{usage.seconds:.0f} s ({phases}), "
        f"{1e9 * timing['sampling_s'] / calls / diagnostics['stars']:.0f} ns a star in each of {calls / 1e6:.2f} "
        f"million likelihoods, {usage.megabytes:.0f} MB a rank; σ = {sigma:.1f} km/s"
    )


def dwarf_mock() -> None:
    print(f"dwarf.toml, 180 stars, 1 rank: {described(dwarf('dwarf'))}")


def dwarf_large() -> None:
    stars = dwarf("dwarf", "mock.members=600", "mock.foreground=1200", ranks=2)
    print(f"dwarf.toml with ten times the stars, 2 ranks: {described(stars)}")
    print(f"dwarf.toml with ten times the epochs, 2 ranks: {described(dwarf('dwarf', 'mock.epochs=30', ranks=2))}")


def dwarf_segue1() -> None:
    if not DATA.is_dir():
        print("no data")
        return
    usage = dwarf("segue1", f"data.file={DATA}/segue1_simon2011.csv", ranks=2)
    print(f"segue1.toml, both likelihoods, 2 ranks: {described(usage)}")


def dwarf_carina() -> None:
    if not DATA.is_dir():
        print("no data")
        return
    tables = f"data.file={DATA}/carina_walker2009_spectra.csv", f"star_data.file={DATA}/carina_walker2009_stars.csv"
    print(f"carina.toml, 1,982 stars, 2 ranks: {described(dwarf('carina', *tables, ranks=2))}")


PARTS = (dwarf_mock, dwarf_large, dwarf_segue1, dwarf_carina)
