"""Orbits and likelihoods on a tiny, fixed input, for `hpcgal info --check`."""

from typing import Any

import numpy as np

from hpcgal.dwarf.model import likelihood_kernel as rows
from hpcgal.dwarf.model.binary_term import BASIS_SIZE, GAUSSIANS
from hpcgal.dwarf.model.kepler import double_curve_sums
from hpcgal.dwarf.model.orbit_draws import double_spread
from hpcgal.dwarf.model.orientations import double_orient
from hpcgal.runtime.devices import Device

COUNT = 8


def probe(device: Device) -> dict[str, np.ndarray]:
    def filled(*shape: int, dtype: Any = np.float32) -> Any:
        return device.put(0.5 + 0.4 * np.sin(np.arange(np.prod(shape)) ** 1.5).reshape(shape), dtype)

    quantiles, volume, sums, found = (filled(*lead, COUNT, dtype=float) for lead in ((7,), (), (7,), (5,)))
    even, epochs = filled(COUNT, dtype=float), device.put([[-3.0, 1, 4], [0, 2, 1], [5, 1, -6]])
    double_spread(device, COUNT, quantiles[2], volume, even, 0.3, device.put([0, 0.2, 1]))
    double_curve_sums(device, COUNT, sums, (even, quantiles[1], filled(COUNT)), epochs)
    double_orient(device, COUNT, found, sums, 9 * filled(COUNT), quantiles, volume, (4.0, 54.0))

    shapes = (rows.EXPANDED_ROWS, 3), (), (), (2,), (5,), (GAUSSIANS + 1, BASIS_SIZE), (GAUSSIANS, 2)
    stars, width = rows.StarArrays(*(filled(1, *shape) for shape in shapes)), rows.WIDTH
    stars = stars._replace(motion=device.put([[0.3, 0.2, 0.5, 0.6, 0.1]], np.float32))
    populations, totals = filled(1, 2, rows.POPULATION_ROWS * width), filled(1, 3 * width, dtype=float)
    trials = rows.ParameterBlocks(populations, filled(1, 3 * width), filled(1, BASIS_SIZE * width), 1, True, False)
    rows.double_likelihood(
        device, 1, totals, filled(1, 1, 2, 3 * width), filled(1, rows.STAR_ROWS * width), stars, trials
    )
    results = {
        "double_spread": quantiles,
        "double_curve_sums": sums,
        "double_orient": found,
        "double_likelihood": totals,
    }
    return {name: device.get(values) for name, values in results.items()}
