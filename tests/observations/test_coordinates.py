"""Stars given in each way that users have them, against astropy's own transformation."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import CartesianRepresentation, Galactocentric, SkyCoord
from astropy.table import QTable, Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcgal import InputError
from hpcgal.actions import RefinedActions, StaeckelActions
from hpcgal.observations import Sun, on_sky, phase_space, positions
from hpcgal.potentials import MiyamotoNagai

RANDOM = np.random.default_rng(3)
GAIA = {
    "ra": RANDOM.uniform(0, 360, 6),
    "dec": RANDOM.uniform(-90, 90, 6),
    "parallax": RANDOM.uniform(0.5, 5, 6),
    "pmra": RANDOM.normal(0, 5, 6),
    "pmdec": RANDOM.normal(0, 5, 6),
    "radial_velocity": RANDOM.normal(0, 40, 6),
}
COORDINATE = SkyCoord(
    GAIA["ra"] * u.deg,
    GAIA["dec"] * u.deg,
    1e3 / GAIA["parallax"] * u.pc,
    pm_ra_cosdec=GAIA["pmra"] * u.mas / u.yr,
    pm_dec=GAIA["pmdec"] * u.mas / u.yr,
    radial_velocity=GAIA["radial_velocity"] * u.km / u.s,
)
GALACTIC = {
    name: getattr(COORDINATE.galactic, name) for name in ("l", "b", "distance", "pm_l_cosb", "pm_b", "radial_velocity")
}
VIZIER = dict(zip(("RA_ICRS", "DE_ICRS", "Plx", "pmRA", "pmDE", "RV"), GAIA.values(), strict=True))


def by_astropy(frame):
    found = COORDINATE.transform_to(frame)
    return np.vstack([found.cartesian.xyz.to_value("kpc"), found.velocity.d_xyz.to_value("km/s")]).T


def assert_same_stars(found, expected):
    """Astropy aims at Sgr A* as Reid & Brunthaler define l = b = 0, which is 0.3″ from Gaia's."""
    assert_allclose(found[..., :3], expected[..., :3], atol=1e-5)
    assert_allclose(found[..., 3:], expected[..., 3:], atol=1e-3)


@pytest.mark.parametrize(
    "stars",
    [
        GAIA,
        pd.DataFrame(GAIA).iloc[:, ::-1],
        Table(GAIA).as_array(),
        Table(VIZIER),
        QTable(GALACTIC),
        COORDINATE,
        COORDINATE.galactic,
        COORDINATE.icrs.frame,
        COORDINATE.transform_to(Galactocentric()),
    ],
    ids=lambda stars: type(stars).__name__,
)
def test_the_default_sun_gives_astropys_frame(stars):
    assert_same_stars(phase_space(stars), by_astropy(Galactocentric()))
    assert_array_equal(positions(stars).round(10), phase_space(stars)[:, :3].round(10))
    assert on_sky(stars)


@given(st.floats(6, 10), st.floats(-0.1, 0.1), st.floats(200, 280))
def test_any_sun_gives_astropys_frame(distance, height, speed):
    velocity = CartesianRepresentation([-5, speed, 12] * u.km / u.s)
    frame = Galactocentric(galcen_distance=distance * u.kpc, z_sun=height * u.kpc, galcen_v_sun=velocity)
    assert_same_stars(phase_space(GAIA, frame), by_astropy(frame))


def test_cartesian_columns_go_by_name_and_unit():
    table = {"VZ": [6], "v_y": [5e3] * u.m / u.s, "vx": [4], "z [pc]": [3e3], "y": [2], "x": [1], "name": ["a"]}
    assert_allclose(phase_space(table), [[1, 2, 3, 4, 5, 6]])
    assert not on_sky(table) and not on_sky(np.ones(6))


def test_one_coordinate_gives_one_row():
    assert_array_equal(phase_space(COORDINATE[2]), phase_space(COORDINATE)[2])


@pytest.mark.parametrize("finder", [StaeckelActions, RefinedActions])
def test_actions_of_a_dataframe_are_those_of_its_stars(finder):
    sun, galaxy = {"distance": 8.3}, MiyamotoNagai(1.5e11, 3, 0.5)
    expected = finder(galaxy)(by_astropy(Galactocentric(galcen_distance=8.3 * u.kpc)))
    assert np.isfinite(expected).sum() >= 12
    assert_allclose(finder(galaxy, sun=sun)(pd.DataFrame(GAIA)), expected, rtol=1e-2)


def test_a_star_with_a_missing_value_or_no_distance_has_nan_and_spoils_no_other():
    table = pd.DataFrame(GAIA).convert_dtypes()
    table.loc[0, "parallax"], table.loc[1, "radial_velocity"] = -0.2, pd.NA
    found = phase_space(table)
    assert np.isnan(found[0]).all() and np.isnan(found[1, 3:]).all()
    assert_array_equal(found[2:], phase_space(GAIA)[2:])


@pytest.mark.parametrize(
    ("stars", "message"),
    [
        (pd.DataFrame(np.ones((3, 6))), "needs the columns x y z vx vy vz"),
        (pd.DataFrame(GAIA).drop(columns="radial_velocity"), "lacks: radial_velocity"),
        (GAIA | dict.fromkeys("xyz", np.ones(6)), "Keep one set"),
        (GAIA | {"dec": np.arange(6) * 40}, r"row 4 \(index 3\): dec is 120"),
        (GAIA | {"ra": [1, 2]}, "differ in length"),
        (GAIA | {"pmra": np.ones(6) * u.km / u.s}, "cannot be converted to mas/yr"),
        (SkyCoord(1 * u.deg, 2 * u.deg), "no distance"),
        (SkyCoord(1 * u.deg, 2 * u.deg, 3 * u.kpc), "proper motions"),
        (SkyCoord(1 * u.deg, 2 * u.deg, 3 * u.kpc, radial_velocity=1 * u.km / u.s), "proper motions"),
        (SkyCoord(1 * u.deg, 2 * u.deg, 3 * u.kpc, pm_ra_cosdec=1 * u.mas / u.yr, pm_dec=1 * u.mas / u.yr), "radial"),
    ],
)
def test_stars_that_cannot_be_placed_are_refused(stars, message):
    with pytest.raises(InputError, match=message):
        phase_space(stars)


@pytest.mark.parametrize(
    ("sun", "message"),
    [({"velocity": [11, 12, 7]}, "rotation"), ({"height": 20.8}, "in kpc"), ({"R0": 8}, "dictionary of distance")],
)
def test_an_impossible_sun_is_refused(sun, message):
    with pytest.raises(InputError, match=message):
        Sun.of(sun)


def test_lists_of_quantities_keep_their_units():
    galaxy, x, v = MiyamotoNagai(1.5e11, 3, 0.5), [8, 0, 0.1], [10, 200, 5]
    finder = StaeckelActions(galaxy)
    assert_allclose(finder([(x * u.kpc).to("pc")], [(v * u.km / u.s).to("m/s")]), finder([x], [v]))
    assert_allclose(galaxy.circular_speed([[[4000, 8000] * u.pc]]), [[galaxy.circular_speed([4, 8])]])
    with pytest.raises(InputError, match="like units, or none"):
        galaxy.circular_speed([[4, 8], [4000, 8000] * u.pc])
