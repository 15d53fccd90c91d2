import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import CartesianDifferential, Galactic, Galactocentric, SkyCoord
from hypothesis import given
from hypothesis import strategies as st

from hpcgal.actions import StaeckelActions
from hpcgal.observations.frames import at_bar_angle, observe, signed_longitude, solar_reflex, turn
from hpcgal.potentials import Isochrone

angles = st.floats(-360, 360)


@given(angles)
def test_signed_longitude_names_the_same_direction(l):
    signed = signed_longitude(np.array(l))
    assert abs(signed) <= 180
    assert np.exp(1j * np.radians(signed)) == pytest.approx(np.exp(1j * np.radians(l)))


@given(st.floats(-179, 179), st.floats(-89, 89), st.floats(0.1, 100), st.floats(-500, 500))
def test_observe_inverts_astropys_galactic_axes(l, b, distance, v):
    direction = SkyCoord(l=l * u.deg, b=b * u.deg, frame="galactic").cartesian.xyz.value
    across = np.cross(direction, [30, -70, 110])
    xv = np.concatenate([distance * direction - [8.2, 0, 0], v * direction + across])
    assert observe(xv, 8.2) == pytest.approx((l, b, distance, v), abs=1e-7)


def test_heliocentric_velocities_convert_as_in_astropy():
    xv = np.random.default_rng(0).normal(size=(6, 200)) * np.repeat([5, 150], 3)[:, None]
    sun = (11.1, 256.6, 7.25)
    stars = Galactocentric(
        *(xv[:3] * u.kpc),
        *(xv[3:] * u.km / u.s),
        galcen_distance=8.5 * u.kpc,
        z_sun=0 * u.pc,
        galcen_v_sun=CartesianDifferential(sun * u.km / u.s),
    ).transform_to(Galactic())
    converted = stars.radial_velocity.to_value("km/s") + solar_reflex(stars.l.deg, stars.b.deg, sun)
    assert converted == pytest.approx(observe(xv, 8.5)[3], abs=0.01)


@given(angles)
def test_turn_is_a_right_handed_rotation_of_a_copy(angle):
    xv = np.arange(1.0, 7)
    turned = turn(xv, angle)
    assert turned[::3] + 1j * turned[1::3] == pytest.approx(np.array([1 + 2j, 4 + 5j]) * np.exp(1j * angle))
    assert list(turned[2::3]) == [3, 6]
    assert list(xv) == [1, 2, 3, 4, 5, 6]


@given(st.floats(1, 80))
def test_the_near_end_of_the_bar_is_at_positive_longitude(angle):
    ends = np.zeros((6, 2))
    ends[0] = -3, 3
    l, _, distance, _ = observe(at_bar_angle(ends, angle), 8.5)
    assert distance[0] == pytest.approx(np.sqrt(8.5**2 + 3**2 - 2 * 8.5 * 3 * np.cos(np.radians(angle))))
    assert l[0] > 0 > l[1]


def test_the_disc_has_negative_angular_momentum_and_carries_the_sun_towards_l_90():
    sun = np.array([-8.2, 0, 0, 0, 230, 0])
    assert StaeckelActions(Isochrone(2e11, 3))(sun)[2] == pytest.approx(-1886)
    l, _, _, v = observe(sun + np.array([0, 1e-3, 0, 0, 0, 0]), 8.2)
    assert (l, v) == pytest.approx((90, 230))
