"""Tables that were never files."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table
from astropy.utils.masked import Masked
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hpcgal import InputError
from hpcgal.io.tables import Column, MemoryTable, TableSource, read_table

WANTED = {"v": Column("km/s"), "star": Column(kind="label")}
GAIA_ID = 5853498713190525697  # not a float64


def read(table, wanted=WANTED):
    return read_table(TableSource.of(table), wanted)


@pytest.mark.parametrize(
    "table",
    [
        {"v": [1.5, None], "star": [GAIA_ID, None]},
        {"V (m/s)": np.ma.masked_array([1500, 7], [0, 1]), "Star": [str(GAIA_ID), ""]},
        {"v": Masked([1500, 7] * u.m / u.s, [0, 1]), "star": np.ma.masked_array([GAIA_ID, 1], [0, 1])},
        pd.DataFrame({"v": [1.5, np.nan], "star": pd.array([GAIA_ID, None], "Int64")}, index=[7, 3]),
        pd.DataFrame({"v": pd.array([1.5, None], "Float32"), "star": [str(GAIA_ID), None]}).set_index("star"),
        pd.DataFrame({"v": ["1.5", None], "star": pd.Categorical([str(GAIA_ID), None]), "other": [[], {}]}),
        pd.DataFrame({"v": [1.5, np.nan], "star": pd.Categorical([GAIA_ID, None])}),
        Table({"v": MaskedColumn([1500, 7], mask=[0, 1], unit="m/s"), "star": [str(GAIA_ID).encode(), b""]}),
        QTable({"v": [1500, np.nan] * u.m / u.s, "star": [str(GAIA_ID), ""], "sky": SkyCoord([1, 2], 3, unit="deg")}),
        np.array([(1.5, str(GAIA_ID)), (np.nan, "")], [("v", ">f4"), ("star", "U19")]),
    ],
)
def test_units_missing_values_and_long_identifiers_survive(table):
    rows = read(table)
    assert_array_equal(rows["v"], [1.5, np.nan])
    assert rows["star"].tolist() == [str(GAIA_ID), ""]


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=20))
def test_values_are_exact_and_the_users_table_is_left_alone(values):
    frame = pd.DataFrame({"v": values})
    rows = read(frame, {"v": Column()})
    assert_array_equal(rows["v"], values)
    rows["v"][:] = 0
    assert_array_equal(frame["v"], values)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "<dict> has no columns"),
        (pd.DataFrame({"v": [], "star": []}), "<DataFrame> has no rows"),
        ({"v": [1, 2], "star": [1]}, "v has 2, star has 1"),
        ({"v": [1, "fast"], "star": [1, 2]}, r"row 2 \(index 1\): v is 'fast'"),
        ({"v": np.ones((2, 3)), "star": [1, 2]}, "several values in each row"),
        ({"v": [1 * u.km / u.s, 2 * u.m / u.s], "star": [1, 2]}, "column v: must be one array or quantity"),
        (pd.DataFrame([[1, 2, 3]], columns=["v", "v", "star"]), "fits more than one column"),
    ],
)
def test_faults_are_named(table, message):
    with pytest.raises(InputError, match=message):
        read(table)


def test_the_digest_follows_values_and_units_but_not_the_kind_of_table():
    tables = {"v": [1.0, 2]}, pd.DataFrame({"v": [1.0, 2]}), {"v": [1.0, 3]}, {"v": [1.0, 2] * u.m / u.s}
    first, same, *others = (MemoryTable(table).digest() for table in tables)
    assert first == same and len({first, *others}) == 3
