"""The potential of a set of particles in the rigid halo: Long et al. (2013), section 3.3 and eq. 18."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hpcgal.nbody.model.rigid import RigidTable
from hpcgal.nbody.settings import HaloSection, MeshSection, RigidSection
from hpcgal.orbits.leapfrog import finish_step
from hpcgal.potentials.direct import direct_remainder
from hpcgal.potentials.mesh import Axis, Mesh
from hpcgal.potentials.poisson import PoissonSolver
from hpcgal.potentials.symmetry import HALF_TURN, TRIAXIAL, Symmetry, symmetrised
from hpcgal.potentials.table import Field, Halo, evaluate, make_field
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import ZERO, f32


class Gravity:
    """`shares` are the particles' float32 fractions of the stellar `mass`."""

    def __init__(self, device: Device, ranks: Ranks, mesh: MeshSection, rigid: RigidSection, mass: float) -> None:
        self.device, self.ranks, self.mass, self.softening = device, ranks, mass, mesh.softening
        self.mesh = Mesh(Axis(mesh.plane_cells, mesh.plane_cell), Axis(mesh.height_cells, mesh.height_cell))
        self._table = None
        if isinstance(rigid, HaloSection):
            self.halo = Halo(rigid.v_c, rigid.r_c)
        else:
            self._table = RigidTable(device, self.mesh, rigid.build(), mass)
            self.halo = self._table.halo

    def require_accuracy(self, reach: float) -> None:
        """Refuse a rigid potential that the mesh cannot hold out to `reach` kpc. The halo of eq. 18 is exact."""
        if self._table:
            self._table.require_accuracy(reach)

    def potential_energy(self, xv: Array, shares: Array) -> Array:
        """Each particle's, per unit mass: half of the stars' potential, and all of the rigid matter's."""
        tabulated, halo = evaluate(self.device, self.on_mesh(xv, shares, HALF_TURN), xv)[:2]
        if self._table:
            tabulated = tabulated + evaluate(self.device, self._table.field, xv)[0]
        return tabulated / 2 + halo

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
        if self._table:
            remainder = remainder + self._table.coefficients
        return make_field(self.device, self.mesh, remainder, self.mass, self.halo)
