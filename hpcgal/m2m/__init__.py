"""Made-to-measure models of the Galactic bar, after Long, Mao, Shen & Wang (2013, MNRAS 428, 3478)."""

from hpcgal.m2m.run import run
from hpcgal.m2m.settings import Settings

__all__ = ["Settings", "run"]
