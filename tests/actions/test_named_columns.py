"""Actions and tori read tables by their columns' names, and refuse a barred potential."""

from functools import partial

import numpy as np
import pytest
from astropy import units as u
from astropy.table import Table

from hpcgal import InputError
from hpcgal.actions import RefinedActions, StaeckelActions, Torus, build_tori
from hpcgal.potentials import Ferrers, Isochrone

GALAXY = Isochrone(2e11, 3)
ROWS = [[30, 10, -2000], [50, 5, -1500]]
TABLE = Table({"L_z": [-2e6, -1.5e6] * u.pc * u.km / u.s, "J_z": [10, 5], "J_r": [30, 50]})


def test_tori_take_actions_and_angles_by_name():
    np.testing.assert_allclose(build_tori(GALAXY, TABLE).actions, ROWS)
    expected = Torus(GALAXY, ROWS[0])([[1, 2, 3]])
    frame = Table({"Lz": [-2000], "Jr": [30], "Jz": [10]}).to_pandas()
    for actions in (frame, frame.iloc[0], TABLE[:1], {"J_z": 10, "L_z": -2000, "J_r": 30}):
        found = Torus(GALAXY, actions)({"theta_phi": [3], "theta_r": [1], "theta_z": ([2] * u.rad).to("deg")})
        np.testing.assert_allclose(found, expected)
    with pytest.raises(InputError, match="J_z"):
        build_tori(GALAXY, TABLE["J_r", "L_z"])


def test_one_row_of_a_dataframe_is_read_by_name():
    star, finder = {"vz": [9], "vy": [220], "vx": [30], "z": [0.1], "y": [0], "x": [-8]}, StaeckelActions(GALAXY)
    np.testing.assert_array_equal(finder(Table(star).to_pandas().iloc[0]), finder([[-8, 0, 0.1, 30, 220, 9]]))


@pytest.mark.parametrize(
    "call", [StaeckelActions, RefinedActions, partial(Torus, actions=ROWS[0]), partial(build_tori, actions=ROWS)]
)
def test_a_barred_potential_is_refused(call):
    with pytest.raises(InputError, match="axisymmetrised"):
        call(Ferrers(1e10, 4, 0.4, 0.25))
