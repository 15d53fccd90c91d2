"""Every kernel of the weight updates on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.m2m import kernels
from hpcgal.m2m.density import RINGS, find_rings
from hpcgal.m2m.fields import SHELLS, Fields, square_bounds
from hpcgal.m2m.sky import first_cells, map_sky, view_of
from hpcgal.nbody.probe import COUNT, probe_particles
from hpcgal.potentials.mesh import f32
from hpcgal.runtime.devices import Device


def probe_fields() -> Fields:
    """Three wide fields. Two overlap, and the last is cut into shells of distance."""
    bounds = square_bounds(np.array([-8.0, 4, 9]), np.array([-2.0, 3, 1]), 10)
    selection = np.outer([0, 0, 1], np.full(SHELLS, 1 / SHELLS))
    value = np.tile([0.1, 0, 100], (3, 1))
    return Fields(np.full(3, "probe"), np.full(3, ""), bounds, value, np.tile([0.02, 10, 10], (3, 1)), selection)


def probe(device: Device) -> dict[str, np.ndarray]:
    fields, view, rescale = probe_fields(), view_of(25, 8.5), f32(1.1)
    grid, sky = map_sky(device, fields)
    size = kernels.FIRST_CELL + 3 * int(first_cells(fields)[-1])
    xv, weights = device.put(probe_particles()), device.put(np.linspace(0.5, 2, COUNT), f32)
    pushes = device.put(0.7 * np.sin(np.arange(size)), f32)  # large enough that some are capped
    rings, pixels = find_rings(device, xv), device.xp.empty((2, COUNT), np.uint16)
    kernels.find_pixels(device, COUNT, *pixels, xv, view, grid)
    relaxed = weights.copy()
    kernels.relax_to_prior(device, COUNT, relaxed, rescale, f32(0.9), f32(1))
    arguments = (weights, xv, rings, *pixels, view, sky, pushes, rescale, f32(kernels.LIGHT_STEPS / COUNT))
    sums = device.get(kernels.observe_and_push(device, COUNT, size, *arguments))
    ranges = device.xp.ones((3, COUNT), f32)
    kernels.track_range(device, COUNT, weights, *ranges, rescale)
    return {
        "find_rings": device.get(rings),
        "find_pixels": device.get(pixels),
        "relax_to_prior": device.get(relaxed),
        "observe_and_push": device.get(weights),
        "observe_and_push rings": sums[:RINGS],
        "observe_and_push cells": sums[kernels.FIRST_CELL :].reshape(-1, 3).T,
        "observe_and_push capped": sums[kernels.CAPPED : kernels.FIRST_CELL],
        "track_range": device.get(ranges),
    }
