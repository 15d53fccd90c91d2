"""Orbits, coordinates and kernel sums on a tiny, fixed input, for `hpcgal info --check`."""

import numpy as np

from hpcgal.mixing.data.selection import PhaseSpaceSelection
from hpcgal.mixing.data.stars import SampleScales
from hpcgal.mixing.model.coordinates import SYSTEMS, choose_coordinates
from hpcgal.mixing.model.flow import PhaseFlow
from hpcgal.mixing.model.kernel_sums import WEIGHT, Kernels, kernel_sums
from hpcgal.mixing.model.trials import TrialPotential
from hpcgal.mixing.settings import PhaseSpaceSelectionSection
from hpcgal.potentials.ellipsoidal import RADII, EllipsoidalPotential
from hpcgal.potentials.lattice import LatticePotential
from hpcgal.runtime.devices import Device

COUNT, SNAPSHOTS = 8, 2


def probe(device: Device) -> dict[str, np.ndarray]:
    xv = np.sin(np.outer([1, 2, 3, 5, 7, 11], np.arange(1, COUNT + 1) ** 1.5))
    triaxial = EllipsoidalPotential(RADII**2 / (RADII**2 + 0.3), (0.8, 0.6), angle=0.4)
    disc = LatticePotential(lambda x: np.log(0.3 + x[0] ** 2 + 2 * x[2] ** 2) / 2, (0.3, 0.3, 0.3), 8, axial=True)
    everywhere, end = (
        PhaseSpaceSelection(PhaseSpaceSelectionSection(), 3, SampleScales.of(xv, 3)),
        COUNT * (SNAPSHOTS + 1),
    )
    found = {}
    for name, trial in {
        "follow_lattice": TrialPotential(disc, 0.3),
        "follow_ellipsoidal": TrialPotential(triaxial, 0.3),
    }.items():
        sources = PhaseFlow(device, trial, 4, 30, turning=False).snapshots(xv, 0.4, SNAPSHOTS, everywhere)
        found[name] = device.get(sources)[:, :end].copy()
    converted, sums = [], []
    for number, symmetry in enumerate(SYSTEMS):
        coordinates, copy = choose_coordinates(xv, 3, symmetry)[0], sources.copy()
        coordinates.convert(device, copy, end)
        converted.append(device.get(copy)[:WEIGHT, :end].reshape(-1))
        points = Kernels(coordinates.of(xv[:, :2]), np.array([2.0, 3.0]), coordinates.used, gaussian=number % 2 == 0)
        sums.append(kernel_sums(device, copy, points))
    return found | {"convert": np.array(converted), "add_tile": np.array(sums)}
