"""Made-to-measure models of the Galactic bar, after Long, Mao, Shen & Wang (2013, MNRAS 428, 3478)."""

from importlib import import_module
from typing import Any

from hpcgal.m2m.run import run
from hpcgal.m2m.settings import Settings

__all__ = ["Settings", "run"]
_HOMES = {"Binned": "binned", "Stars": "binned", "Observable": "base", "Comparison": "base"}


def __getattr__(name: str) -> Any:
    # These need numba, which `--help` should not wait for.
    if name in _HOMES:
        return getattr(import_module(f"hpcgal.m2m.observables.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hpcgal.m2m' has no attribute {name!r}")
