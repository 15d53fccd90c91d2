"""How stars are observed: the Sun, sky frames, Gaia's columns, and selection and luminosity functions."""

from hpcgal.observations.coordinates import on_sky, phase_space, positions
from hpcgal.observations.sun import Sun

__all__ = ["Sun", "on_sky", "phase_space", "positions"]
