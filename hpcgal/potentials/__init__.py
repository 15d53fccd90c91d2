"""Gravitational potentials, as tables that kernels can read."""
