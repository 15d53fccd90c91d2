import shutil
from pathlib import Path

import numpy as np
import pytest

import hpcgal
from hpcgal.m2m.fitting import kernels
from hpcgal.m2m.model.observables.constraints import Constraints
from hpcgal.m2m.model.observables.density import RINGS
from hpcgal.m2m.probe import probe_batch, probe_observables
from hpcgal.nbody.probe import COUNT, probe_particles
from hpcgal.orbits.leapfrog import leapfrog
from hpcgal.potentials.mesh import Axis, Mesh
from hpcgal.potentials.poisson import PoissonSolver
from hpcgal.potentials.symmetry import NO_SYMMETRY
from hpcgal.potentials.table import Halo, evaluate, make_field
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32

MESH = Mesh(Axis(8, 0.5), Axis(6, 0.3))
SHARES = np.full(COUNT, 1 / COUNT, f32)
BROKEN = 70  # shares a block of lanes with sound particles


def one_update(xv):
    """Rows for each particle: position, velocity, potentials, acceleration, weight. Also the sums."""
    remainder = PoissonSolver(CPU, MESH, 0.2)(MESH.deposit(CPU, Ranks(), probe_particles(), SHARES), NO_SYMMETRY)
    field, count = make_field(CPU, MESH, remainder, 4e10, Halo(250, 15)), xv.shape[1]
    leapfrog(CPU, xv, np.full(count, 1e-3, f32), np.full(count, 3, np.int32), field, f32(-40))
    observables = {name: part for name, part in probe_observables().items() if name != "binned"}
    constraints = Constraints(observables, CPU, Ranks(), count)
    batch = probe_batch(CPU, xv, constraints.size + 2)
    arrays = batch.arrays._replace(gradient=batch.arrays.gradient / 15)
    arrays.weights[:] = 1
    constraints.moved(xv)
    constraints.see_all(arrays, batch.table, range(1))
    kernels.apply_forces(CPU, range(1), count, arrays, (constraints.size, constraints.size + 2), f32(2**40))
    return np.vstack([xv, evaluate(CPU, field, xv), arrays.weights[0]]), arrays.sums[0, 0, :-2]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 2, 4])
def test_a_broken_particle_harms_no_other(row, value):
    xv = probe_particles()
    expected, expected_sums = one_update(np.delete(xv, BROKEN, axis=1).copy())
    xv[row, BROKEN] = value
    found, sums = one_update(xv)
    np.testing.assert_array_equal(np.delete(found, BROKEN, axis=1), expected)
    assert np.isfinite(expected).all()
    assert np.isnan(found[:6, BROKEN]).all()
    # Its light goes to the ring that takes all that lies outside, and to no field.
    assert np.flatnonzero(sums != expected_sums).tolist() == [RINGS - 1]


def test_a_nan_particle_is_deposited_at_infinity():
    xv, shares = probe_particles(), SHARES.copy()
    shares[BROKEN] = 0
    expected = MESH.deposit(CPU, Ranks(), xv, shares)
    xv[:, BROKEN] = np.nan
    found = MESH.deposit(CPU, Ranks(), xv, SHARES)
    np.testing.assert_array_equal(found[3:], expected[3:])
    assert found.sum() == pytest.approx(1, abs=1e-6)


@pytest.fixture
def scratch(tmp_path):
    """A copy of the package, which Python finds first when started in this folder."""
    ignore = shutil.ignore_patterns("__pycache__", "*.hdf5")
    shutil.copytree(Path(hpcgal.__file__).parent, tmp_path / "hpcgal", ignore=ignore)
    return tmp_path


@pytest.mark.slow
def test_ranks_on_an_empty_cache_compile_each_kernel_once(python, scratch):
    script = """
import numpy as np
from hpcgal.m2m.fitting import kernels
from hpcgal.m2m.model.observables import density
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import world

ranks, ranges = world(), np.ones((1, 3, 4), np.float32)
kernels.track_range(CPU, range(1), 4, np.float32([[0, 1, 2, 3]]), ranges, np.float32([1]))
found = ranks.gather([density.find_rings(CPU, np.ones((6, 4), np.float32)), ranges])
launchers = density._find_rings, kernels.track_range
compiled = {ranks.count(launcher._cpu.stats.cache_misses.total()) for launcher in launchers}
if ranks.is_root:
    np.testing.assert_equal(found, [found[0]] * 3)
    print(compiled)
"""
    for expected in ("{1}", "{0}"):
        # numba's key for a kernel can differ between a module read from source and one read from its .pyc.
        done = python("-c", script, ranks=3, cwd=scratch, HPCGAL_CACHE=scratch / "cache", PYTHONDONTWRITEBYTECODE=1)
        assert done.stdout.strip() == expected, done.stderr


def test_editing_a_callee_in_another_file_changes_the_result(python, scratch):
    script = """
import numpy as np
from hpcgal.m2m.model.observables.cells import find_pixels
from hpcgal.m2m.model.plan import view_of
from hpcgal.m2m.model.observables.sky import PixelGrid
from hpcgal.runtime.devices import CPU

pixels = np.empty((1, 2, 1), np.uint16)
table = np.array([view_of(np.zeros(3), 8, 1)])
find_pixels(CPU, range(1), 1, pixels, np.ones((6, 1), np.float32), table, PixelGrid(*np.float32([-1, -1, 64, 64])))
print(pixels[0, 0, 0])
"""

    def pixel():
        done = python("-c", script, cwd=scratch, HPCGAL_CACHE=scratch / "cache")
        assert done.returncode == 0, done.stderr
        return int(done.stdout)

    before, callee = pixel(), scratch / "hpcgal/m2m/model/observables/sky.py"
    callee.write_text(callee.read_text().replace("np.int32(row) + 1)", "np.int32(row) + 1001)"))
    assert pixel() == before + 1000
