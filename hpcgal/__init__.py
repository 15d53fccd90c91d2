"""Weigh galaxies from the motions of their stars."""

__version__ = "0.1.0"
