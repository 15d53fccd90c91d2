"""Orbits, gravity and the observables of a model."""
