"""What a result was made with."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from hpcgal import __version__

PACKAGES = (
    "numpy",
    "scipy",
    "numba",
    "astropy",
    "h5py",
    "mpi4py",
    "numba-cuda",
    "cupy-cuda12x",
    "cupy-cuda13x",
)


def versions() -> dict[str, str]:
    found = {"hpcgal": __version__, "python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
