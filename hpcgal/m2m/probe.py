"""Every kernel of the weight updates on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.m2m import kernels
from hpcgal.m2m.catalogue import Catalogue
from hpcgal.m2m.density_table import DensityMap
from hpcgal.m2m.fields import LINE_OF_SIGHT, SHELLS, Fields, square_bounds
from hpcgal.m2m.observables.base import LIGHT_STEPS, Observable, Sample
from hpcgal.m2m.observables.binned import Binned, Stars
from hpcgal.m2m.observables.density import RINGS, Rings
from hpcgal.m2m.observables.density_map import MappedDensity
from hpcgal.m2m.observables.field_moments import FieldMoments
from hpcgal.m2m.observables.single_stars import SingleStars
from hpcgal.m2m.plan import view_of
from hpcgal.nbody.probe import COUNT, probe_particles
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32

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
        "stars": SingleStars(Catalogue(BOUNDS, np.array([0, 1, 1, 2]), *parts, True, True), 1e-4, SUN),
        "density": MappedDensity(DensityMap(np.array([-2, -1, 0.2]), np.array([2, 1.5, 0.4]), grid, grid / 9), 1e-4),
        "binned": _Sides("sides", "dispersion", [90, 110], 5),
    }


def probe(device: Device) -> dict[str, np.ndarray]:
    view, rescale, steps = view_of(np.array([25, 0.1, -0.05]), 8.5, 4e10), f32(1.1), f32(LIGHT_STEPS / COUNT)
    xv, weights = device.put(probe_particles()), device.put(np.linspace(0.5, 2, COUNT), f32)
    pushes, found = device.xp.zeros(COUNT, f32), {}
    for name, observable in probe_observables().items():
        observable.start(device, Ranks(), COUNT)
        observable.moved(xv)
        slopes = device.put(0.3 * np.sin(np.arange(observable.size)), f32)  # large enough that some pushes are capped
        found[f"{name} sums"] = device.get(observable.see(Sample(xv, weights, steps, pushes, view), slopes))
        found[f"{name} pushes"] = device.get(pushes.copy())
        if isinstance(observable, SingleStars):
            shares = np.tile([1, 0.1, 0.3, -0.9, 1.1, 0, 0.2, -0.05, 0.02, 0.03], (1, 3 * SHELLS)) / 200
            _, found["stars chi2"], found["stars gradient"] = observable.compare(shares, np.ones((1, 3)))
    relaxed, ranges = weights.copy(), device.xp.ones((3, COUNT), f32)
    kernels.relax_to_prior(device, COUNT, relaxed, ranges[0] * f32(0.8), rescale, f32(0.9), f32(1))
    totals = device.get(kernels.apply_pushes(device, COUNT, 2, weights, pushes, rescale, steps))
    kernels.track_range(device, COUNT, weights, *ranges, rescale)
    return found | {
        "relax_to_prior": device.get(relaxed),
        "apply_pushes": device.get(weights),
        "apply_pushes sums": totals[:, None],
        "track_range": device.get(ranges),
    }
