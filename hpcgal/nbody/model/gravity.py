"""The potential of a set of particles in the rigid halo: Long et al. (2013), section 3.3 and eq. 18."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hpcgal.nbody.settings import HaloSection, MeshSection
from hpcgal.orbits.leapfrog import finish_step
from hpcgal.potentials.direct import direct_remainder
from hpcgal.potentials.mesh import Axis, Mesh
from hpcgal.potentials.poisson import PoissonSolver
from hpcgal.potentials.symmetry import HALF_TURN, TRIAXIAL, Symmetry, symmetrised
from hpcgal.potentials.table import Field, Halo, make_field
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import ZERO, f32


class Gravity:
    """`shares` are the particles' float32 fractions of the stellar `mass`."""

    def __init__(self, device: Device, ranks: Ranks, mesh: MeshSection, halo: HaloSection, mass: float) -> None:
        self.device, self.ranks, self.mass, self.softening = device, ranks, mass, mesh.softening
        self.mesh = Mesh(Axis(mesh.plane_cells, mesh.plane_cell), Axis(mesh.height_cells, mesh.height_cell))
        self.halo = Halo(halo.v_c, halo.r_c)

    def on_mesh(self, xv: Array, shares: Array, symmetry: Symmetry) -> Field:
        return self.of_deposit(self.deposit(xv, shares), symmetry)

    def deposit(self, xv: Array, shares: Array) -> Array:
        return self.mesh.deposit(self.device, self.ranks, xv, shares)

    def of_deposit(self, deposit: Array, symmetry: Symmetry) -> Field:
        return self._field(self._solve(deposit, symmetry))

    def step(self, xv: Array, shares: Array, dt: float) -> None:
        """One leapfrog step under the particles' own gravity.

        The density is made point-symmetric, or the disc would start to slosh in the rigid halo.
        """
        xp, count = self.device.xp, xv.shape[1]
        xv[:3] += f32(dt / 2) * xv[3:]
        field = self.on_mesh(xv, shares, HALF_TURN)
        finish_step(self.device, xv, xp.full(count, dt, f32), xp.ones(count, np.int32), field, ZERO)

    def by_direct_sum(self, xv: Array, shares: Array, symmetry: Symmetry) -> Field:
        remainder = direct_remainder(self.device, self.ranks, self.mesh, xv, shares, self.softening)
        return self._field(symmetrised(self.device, remainder, symmetry))

    def of_density(self, density: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Field:
        """For a smooth `density(R, |z|)`, of any normalisation."""
        deposit = self.mesh.deposit_smooth(density)
        return self.of_deposit(self.device.put(deposit / deposit.sum()), TRIAXIAL)

    @cached_property
    def _solve(self) -> PoissonSolver:
        return PoissonSolver(self.device, self.mesh, self.softening)

    def _field(self, remainder: Array) -> Field:
        return make_field(self.device, self.mesh, remainder, self.mass, self.halo)
