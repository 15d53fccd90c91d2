"""Weigh galaxies from the motions of their stars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import hpcgal.runtime  # noqa: F401  # limits the threads of BLAS, which must come before NumPy loads

if TYPE_CHECKING:
    from hpcgal import actions, dwarf, jeans, m2m, mixing, nbody, observations, orbits, potentials, survey
    from hpcgal.errors import InputError, Stopped
    from hpcgal.results import Estimate, Result, load

__version__ = "0.1.0"

__all__ = [
    "Estimate", "InputError", "Result", "Stopped", "actions", "dwarf", "jeans", "load", "m2m", "mixing", "nbody",
    "observations", "orbits", "potentials", "survey",
]  # fmt: skip

_HOMES = dict.fromkeys(("Estimate", "Result", "load"), "results") | dict.fromkeys(("InputError", "Stopped"), "errors")
METHODS = {
    "m2m": "fit a made-to-measure model of the Galactic bar to bulge fields or stars",
    "nbody": "grow a bar from an exponential disc",
    "survey": "measure the Galaxy's potential from a catalogue of stars",
    "mixing": "find the potential in which a sample of stars is phase-mixed",
    "jeans": "weigh the local disc and its dark matter with the vertical Jeans equation",
    "dwarf": "measure a dwarf galaxy's dispersion, allowing for foreground stars and binaries",
}
MERGING = ("m2m",)  # the methods whose scans can be run in parts


def __getattr__(name: str) -> Any:
    # Importing on first use keeps `import hpcgal` and `--help` quick.
    if name in _HOMES:
        return getattr(import_module(f"hpcgal.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"hpcgal.{name}")
    raise AttributeError(f"module 'hpcgal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]  # so that a notebook completes names that have not loaded yet
