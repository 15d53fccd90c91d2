"""Orbits: `integrate` for any potential, and the leapfrogs that move the particles of M2M models."""

from hpcgal.orbits.integration import integrate
from hpcgal.orbits.result import Orbits
from hpcgal.orbits.status import Status

__all__ = ["Orbits", "Status", "integrate"]
