"""Ranks, devices and kernels: the only layer that knows MPI, CuPy and numba."""

from hpcgal.runtime.launch import limit_threads

limit_threads()
