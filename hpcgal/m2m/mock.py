"""Observe a snapshot as a survey would: `python -m hpcgal.m2m.mock SNAPSHOT OUT.ecsv --bar-angle 27`."""

import argparse
from pathlib import Path

from hpcgal.app.command import exit_status
from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.m2m.data.mock import MOCK_SUN
from hpcgal.m2m.data.observing import KINDS, observed
from hpcgal.m2m.settings import Settings
from hpcgal.nbody.model.starting import StartingBar, prepare
from hpcgal.observations.sun import Sun
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks


def prepared(snapshot: Path) -> StartingBar:
    settings = Settings.of({"particles": {"file": snapshot}})
    return prepare(settings.particles, settings.halo, settings.mesh, Ranks(), CPU, Reporter(speaks=False))


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m hpcgal.m2m.mock", description="observe a snapshot as a survey would"
    )
    parser.add_argument("snapshot", type=Path)
    parser.add_argument("table", type=Path, help="the ECSV file to write")
    parser.add_argument("--bar-angle", type=float, required=True, metavar="DEGREES")
    parser.add_argument("--kind", choices=KINDS, default="fields")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--sun-distance", type=float, default=MOCK_SUN["distance"], metavar="KPC", help="default: %(default)s"
    )
    parser.add_argument(
        "--sun-velocity",
        type=float,
        nargs=3,
        default=MOCK_SUN["velocity"],
        metavar="KM/S",
        help="in the Galaxy's rest frame; default: %(default)s",
    )
    given = parser.parse_args()
    sun = Sun(given.sun_distance, 0, given.sun_velocity)
    table = observed(prepared(given.snapshot), given.kind, given.bar_angle, given.seed, sun)
    try:
        table.write(given.table, format="ascii.ecsv")
    except OSError as error:
        raise InputError(f"{given.table}: {error.strerror or 'already exists'}") from None


if __name__ == "__main__":
    raise SystemExit(exit_status(_main))
