"""The `hpcgal` command."""

import argparse
from collections.abc import Sequence

from hpcgal import METHODS, __version__
from hpcgal.app.command import add_run_arguments, exit_status, run_method
from hpcgal.app.examples import example
from hpcgal.app.info import info


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="hpcgal", description="Weigh galaxies from the motions of their stars.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for method, purpose in METHODS.items():
        add_run_arguments(commands.add_parser(method, help=purpose, description=purpose), method)
    examples = commands.add_parser("example", help="list the shipped inputs, or write one here")
    examples.add_argument("name", nargs="?")
    about = commands.add_parser("info", help="show versions, the MPI library, ranks and GPUs")
    about.add_argument("--check", action="store_true", help="test each GPU kernel against the CPU")
    arguments = parser.parse_args(argv)
    if arguments.command == "example":
        return exit_status(lambda: example(arguments.name))
    if arguments.command == "info":
        return exit_status(lambda: info(arguments.check))
    return exit_status(lambda: run_method(arguments.command, arguments))


if __name__ == "__main__":
    raise SystemExit(main())
