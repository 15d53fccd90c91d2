"""Ranks, devices and kernels: the only layer that knows MPI, CuPy and numba."""
