"""Every kernel of tori on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.actions.tori import energy
from hpcgal.actions.tori.grids import fitting_grid
from hpcgal.actions.tori.guess import guess
from hpcgal.actions.tori.library import build_tori, table_of
from hpcgal.actions.tori.mapping import find_offsets
from hpcgal.potentials import MiyamotoNagai
from hpcgal.runtime.devices import Device
from hpcgal.runtime.random import uniform

COUNT = 140  # more than one block of threads, and not a whole number of them
DISC = MiyamotoNagai(1e11, 3, 0.3)
ACTIONS = np.array([[90, 20, 1500], [120, 30, -1100], [60, 40, 0]])  # the last one fails


def probe(device: Device) -> dict[str, np.ndarray]:
    def put(array: np.ndarray) -> np.ndarray:
        return device.put(array, np.float32)

    def empty(*shape: int) -> np.ndarray:
        return device.xp.zeros(shape, np.float32)

    host, index = build_tori(DISC, ACTIONS), np.arange(COUNT) % len(ACTIONS)
    tori, cells, random = host.on(device), put(table_of(DISC)), uniform(1, "probe", range(COUNT), each=3)
    points = tori.points(device.put(index), put(2 * np.pi * random), device)
    places = np.array([[7.5], [0]]) + np.array([[1], [0.4]]) * (random[:2] - 0.5)
    places[0, :3] = 20
    branches = tori.branches(device.put(index), put(places), device)

    offsets, guesses = empty(2, 2), empty(2, 5)
    find_offsets(device, 2, tori, put(np.array([[8, 7], [0.2, -0.3], [90, -40], [10, 70]])), offsets)
    guess(device, 2, put(ACTIONS[:2]), cells, guesses)

    grid = fitting_grid(*host.sizes[0].tolist())
    shape, given = host.terms[:1, :1].copy(), np.append(ACTIONS[0], host.focal2[0])
    levels, by_term = empty(energy.ROWS, grid.count), empty(grid.count, grid.basis.shape[2])
    arguments = put(grid.nodes), put(grid.basis), put(shape), device.put(grid.sizes), put(given), cells
    energy.find_energy(device, grid.count, *arguments, levels, by_term)

    found = {"points": points, "branches": branches, "offsets": offsets, "guess": guesses, "energy": levels}
    results = {name: np.nan_to_num(device.get(values), nan=0) for name, values in found.items()}
    return results | {"by term": device.get(by_term).T}
