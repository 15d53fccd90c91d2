"""Potentials of the library as the rigid matter around the particles."""

import numpy as np
import pytest

from hpcgal import m2m, nbody
from hpcgal.app.potential_settings import PotentialSection
from hpcgal.errors import InputError
from hpcgal.nbody.model.gravity import Gravity
from hpcgal.nbody.settings import HaloSection, MeshSection
from hpcgal.potentials.symmetry import TRIAXIAL
from hpcgal.potentials.table import evaluate
from hpcgal.runtime.devices import CPU
from tests.helpers import ALONE, MASS, relative_error, shipped_bar

NFW = {"halo": {"kind": "nfw", "scale_density": "0.008 Msun/pc3", "scale_radius": 19}}
GAS = {"gas": {"kind": "miyamoto_nagai", "mass": 1e10, "scale_length": 5, "scale_height": 0.15}}
LOGARITHMIC = {"halo": {"kind": "logarithmic", "speed": 248, "core_radius": 15.2}}
SMALL = {"particles": {"count": 3000}, "evolution": {"duration": 0.02}, "mesh": {"plane_cells": 48, "height_cells": 48}}


@pytest.mark.parametrize("parts", [NFW, NFW | GAS, LOGARITHMIC])
def test_forces_are_those_of_the_library_added_to_the_stars(parts):
    start, section = shipped_bar(), PotentialSection(parts=parts)
    forces = []
    for rigid in (section, HaloSection(v_c=0)):
        field = Gravity(CPU, ALONE, MeshSection(), rigid, MASS).on_mesh(start.xv, start.shares, TRIAXIAL)
        forces.append(evaluate(CPU, field, start.xv[:, :5000])[2:])
    errors = relative_error(forces[0], forces[1] + section.build().acceleration(start.xv[:3, :5000].T).T)
    assert np.median(errors) < 1e-3
    assert np.percentile(errors, 99) < 0.01


def test_the_logarithmic_halo_gives_the_same_disc_either_way():
    exact, tabulated = (
        nbody.fit(None, SMALL | more, quiet=True) for more in ({}, {"potential": {"parts": LOGARITHMIC}})
    )
    for name, tolerance in (("position", 2e-3), ("velocity", 0.3)):
        assert np.median(abs(exact.arrays[f"particles/{name}"] - tabulated.arrays[f"particles/{name}"])) < tolerance
    change = exact.arrays["history/energy_change"]
    assert tabulated.arrays["history/energy_change"] == pytest.approx(change, abs=5e-5)


def test_a_fit_in_a_potential_of_the_library_can_be_repeated_from_its_settings():
    result = m2m.fit(None, SMALL | {"potential": {"parts": LOGARITHMIC}}, quiet=True)
    assert result.diagnostics["snapshot"]["virial_ratio"] == pytest.approx(
        shipped_bar().report["virial_ratio"], abs=0.01
    )
    assert result.diagnostics["jacobi_error"] < 1.1e-3
    assert result.diagnostics["halo"] == {"mass": 1, "size": 1}
    assert m2m.Settings.of(result.settings).potential.parts == LOGARITHMIC


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"potential": {"parts": NFW}, "halo": {"v_c": 248}}, "halo and potential conflict"),
        ({"potential": {}}, "as parts"),
        ({"potential": {"model": "hunter2024"}}, "axisymmetr"),
        (
            {"potential": {"parts": NFW | GAS}, "mesh": {"plane_cells": 16, "height_cells": 16}},
            "wrong by .* raise mesh",
        ),
    ],
)
def test_rigid_matter_that_cannot_be_used_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        nbody.mock_table(SMALL | settings)
