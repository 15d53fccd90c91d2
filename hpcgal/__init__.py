"""Weigh galaxies from the motions of their stars."""

from importlib import import_module
from typing import Any

import hpcgal.runtime  # noqa: F401  # limits the threads of BLAS, which must come before NumPy loads

__version__ = "0.1.0"

_HOMES = {"load": "hpcgal.io.results", "InputError": "hpcgal.errors", "Stopped": "hpcgal.errors"}
METHODS = {
    "m2m": "fit a made-to-measure model of the Galactic bar to bulge fields or stars",
    "nbody": "grow a bar from an exponential disc",
    "survey": "measure the Galaxy's potential from a catalogue of stars",
    "mixing": "find the potential in which a sample of stars is phase-mixed",
    "jeans": "weigh the local disc and its dark matter with the vertical Jeans equation",
    "dwarf": "measure a dwarf galaxy's dispersion, allowing for foreground stars and binaries",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps `import hpcgal` and `--help` quick.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in METHODS or name in ("potentials", "orbits", "actions", "observations"):
        return import_module(f"hpcgal.{name}")
    raise AttributeError(f"module 'hpcgal' has no attribute {name!r}")
