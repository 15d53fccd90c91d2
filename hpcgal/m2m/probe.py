"""Every kernel of the weight updates on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.m2m.data.catalogue import StarCatalogue
from hpcgal.m2m.data.density_table import DensityMap
from hpcgal.m2m.data.fields import LINE_OF_SIGHT, SHELLS, Fields, square_bounds
from hpcgal.m2m.fitting import kernels
from hpcgal.m2m.model.observables.base import LIGHT_STEPS, Observable
from hpcgal.m2m.model.observables.batch import STEPS, Batch, BatchArrays
from hpcgal.m2m.model.observables.binned import Binned, Stars
from hpcgal.m2m.model.observables.density import RINGS, Rings
from hpcgal.m2m.model.observables.density_map import MappedDensity
from hpcgal.m2m.model.observables.field_moments import FieldMoments
from hpcgal.m2m.model.observables.single_stars import SingleStars
from hpcgal.m2m.model.plan import view_of
from hpcgal.nbody.probe import COUNT, probe_particles
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32
from hpcgal.runtime.sums import collect, new_sums

SUN = (11.0, 250.0, 7.0)
BOUNDS = square_bounds(np.array([-8.0, 4, 9]), np.array([-2.0, 3, 1]), 10)


class _Sides(Binned):
    def locate(self, stars: Stars) -> Array:
        return stars.position[1] > 0

    def quantity(self, stars: Stars) -> Array:
        return stars.v_los


def probe_observables() -> dict[str, Observable]:
    """Three wide fields, of which two overlap and the last has shells; and one observable of each other kind."""
    selection, names = np.outer([0, 0, 1], np.full(SHELLS, 1 / SHELLS)), np.full(3, "probe")
    value, error = np.tile([0.1, 0, 100], (3, 1)), np.tile([0.02, 10, 10], (3, 1))
    fields = Fields(
        names, names, BOUNDS, value, error, selection, np.full((3, 2), np.nan), np.ones(3, bool), np.zeros(3)
    )
    measured = np.array([[50, -5, 1], [-80, np.nan, -2], [np.nan, -7, 0.5], [120, -3, 2]])
    distance = np.array([[7, 1], [9, 0.5], [6, 1], [np.nan, np.nan]])
    parts = measured, np.tile([3, 0.5, 0.5], (4, 1)), np.full(4, 0.3), distance, np.ones(SHELLS)
    grid = np.full((3, 2, 2), 1e9)
    return {
        "rings": Rings(np.full(RINGS, 1 / RINGS), 0.2, 1e-3),
        "fields": FieldMoments(fields, dict.fromkeys(LINE_OF_SIGHT, 1e-4), SUN),
        "stars": SingleStars(StarCatalogue(BOUNDS, np.array([0, 1, 1, 2]), *parts, True, True), 1e-4, SUN),
        "density": MappedDensity(DensityMap(np.array([-2, -1, 0.2]), np.array([2, 1.5, 0.4]), grid, grid / 9), 1e-4),
        "binned": _Sides("sides", "dispersion", [90, 110], 5),
    }


def probe_batch(device: Device, xv: Array, size: int) -> Batch:
    """Two models that differ in everything, and a gradient so large that some forces of change are capped."""
    count, table = xv.shape[1], np.zeros((2, kernels.DECAY + 1), f32)
    table[:, :STEPS] = [view_of(np.array(setting), 8.5, 4e10) for setting in ([25, 0.1, -0.05], [40, 0, 0.05])]
    table[:, STEPS:] = [[LIGHT_STEPS / COUNT, 0, 1.1, 1.1, 0.9], [LIGHT_STEPS / COUNT / 2, 1, 0.9, 0, 1]]
    weights = device.put(np.linspace([0.5, 1.5], [2, 0.7], count).T, f32)
    gradient = device.put(np.outer([0.3, -0.1], np.sin(np.arange(size))), f32)
    forces, sums = device.xp.zeros((2, count), f32), new_sums(device, 2, size)
    return Batch(BatchArrays(xv, weights, forces, device.put(table), gradient, sums), table, range(2), (0, size))


def probe(device: Device) -> dict[str, np.ndarray]:
    xv, models, found = device.put(probe_particles()), range(2), {}
    forces = device.xp.zeros((2, COUNT), f32)
    for name, observable in probe_observables().items():
        observable.start(device, Ranks(), COUNT)
        observable.moved(xv)
        batch = probe_batch(device, xv, observable.size)
        observable.see_all(batch)
        forces = forces + batch.arrays.forces
        found[f"{name} sums"], found[f"{name} forces"] = collect(device, batch.arrays.sums), device.get(forces)
        if isinstance(observable, SingleStars):
            shares = np.outer([1, 0.9], np.tile([1, 0.1, 0.3, -0.9, 1.1, 0, 0.2, -0.05, 0.02, 0.03], 3 * SHELLS)) / 200
            _, found["stars chi2"], found["stars gradient"] = observable.compare(shares, np.ones((2, 3)))
    arrays = probe_batch(device, xv, 2).arrays._replace(forces=forces.copy())
    relaxed, ranges = arrays.weights.copy(), device.xp.ones((2, 3, COUNT), f32)
    kernels.relax_to_prior(device, models, COUNT, relaxed, arrays.table, device.xp.full(COUNT, 0.8, f32), f32(1))
    kernels.apply_forces(device, models, COUNT, arrays, (0, 2), f32(LIGHT_STEPS / COUNT))
    kernels.track_range(device, models, COUNT, arrays.weights, ranges, device.put([1.1, 0.9], f32))
    return found | {
        "relax_to_prior": device.get(relaxed),
        "apply_forces": device.get(arrays.weights),
        "apply_forces sums": collect(device, arrays.sums).T,
        "track_range": device.get(ranges),
    }
