"""The command line that every method shares."""

import argparse
import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from hpcgal import MERGING, METHODS
from hpcgal.errors import InputError, Stopped
from hpcgal.runtime.faults import describe, failing_together
from hpcgal.runtime.ranks import world

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130


def add_run_arguments(parser: argparse.ArgumentParser, method: str) -> None:
    parser.add_argument("input", metavar="INPUT.toml", help="an input file; `hpcgal example` lists some")
    parser.add_argument("--output", metavar="DIR", help="a new or empty folder (default: the next runs/NAME-001)")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="replace one key of the input; repeatable",
    )
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu", help="where to compute (default: cpu)")
    parser.add_argument(
        "--resume",
        action="store_true",
        help="go on with the run in --output, or the newest; start one if there is none",
    )
    parser.set_defaults(merge=[])
    if method in MERGING:
        parser.add_argument("--merge", metavar="DIR", nargs="+", help="take a scan's finished points from these parts")


def run_method(method: str, arguments: argparse.Namespace) -> None:
    # Searching the libraries' many objects for cycles costs a tenth of the start-up, and most of the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.path.append("")  # an input may name a function in the working folder, which only `python -m` would search
    package = import_module(f"hpcgal.{method}")
    with failing_together(world()):
        settings = package.Settings.read(arguments.input, arguments.set)
    package.run(settings, arguments.output, arguments.device, resume=arguments.resume, merge=arguments.merge)


def exit_status(action: Callable[[], int | None]) -> int:
    """Run `action`. A failure that reaches here was met by every rank, so the root alone reports it."""
    is_root = True
    try:
        is_root = world().is_root
        return action() or 0
    except Stopped:
        return Stopped.STATUS
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if is_root:
            print(describe(error), file=sys.stderr, flush=True)
        return BAD_INPUT if isinstance(error, InputError) else FAILED


def method_main(method: str, argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=f"python -m hpcgal.{method}", description=METHODS[method])
    add_run_arguments(parser, method)
    arguments = parser.parse_args(argv)
    return exit_status(lambda: run_method(method, arguments))
