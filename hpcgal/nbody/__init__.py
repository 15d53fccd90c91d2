"""Grow a bar from an exponential disc, and make any snapshot ready for modelling."""

from hpcgal.nbody.run import run
from hpcgal.nbody.settings import Settings

__all__ = ["Settings", "run"]
