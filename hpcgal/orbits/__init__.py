"""Orbits in a tabulated potential."""
