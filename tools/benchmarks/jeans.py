"""The vertical Jeans equation, from tables to converged posteriors and figures."""

import tempfile
from pathlib import Path

from benchmarks import INPUTS, command
from hpcgal.jeans import Settings
from hpcgal.jeans.data.mock import FILES, mock_tables, write_mock


def from_tables(name: str, stars: int, ranks: int) -> None:
    """The mock is drawn first, so that the time is a user's."""
    with tempfile.TemporaryDirectory() as scratch:
        tables = mock_tables(Settings.read(INPUTS / f"{name}.toml", [f"mock.count={stars}"]))
        write_mock(tables, Path(scratch))
        usage = command("jeans", name, *(f"{key}.file={Path(scratch, FILES[key])}" for key in tables), ranks=ranks)
    laws, timing = usage.summary["diagnostics"]["laws"], usage.summary["timing"]
    converged = sum(law["converged"] for law in laws.values())
    print(
        f"{name}.toml, {stars:,} stars, {ranks} rank{'s' * (ranks > 1)}: {usage.seconds:.1f} s, "
        f"{usage.megabytes:.0f} MB; sampling {timing['sampling_s']:.1f} s ({converged} of {len(laws)} laws converged), "
        f"figures {timing['figures_s']:.1f} s"
    )


def jeans_run() -> None:
    for name in ("jeans", "jeans_segue"):
        from_tables(name, 9157, ranks=1)


def jeans_million() -> None:
    for name in ("jeans", "jeans_segue"):
        from_tables(name, 1_000_000, ranks=2)


PARTS = (jeans_run, jeans_million)
