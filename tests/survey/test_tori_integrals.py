"""Line-of-sight integrals, visibilities and the sampling density, against sums over points of a torus."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from hpcgal.actions import build_tori
from hpcgal.observations.frames import direction, motion_axes
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.random import uniform
from hpcgal.survey import Settings
from hpcgal.survey.model.distribution import distribution_function
from hpcgal.survey.model.tori.integrals import SightlineIntegrator
from hpcgal.survey.model.tori.panels import panels_of
from hpcgal.survey.model.tori.sampling import SamplingDensity
from hpcgal.survey.model.tori.visibility import rings_of, visibility
from hpcgal.survey.model.volume import SurveyVolume
from hpcgal.survey.settings import ToriSection
from tests.survey.common import SMALL, K, one_star, paper_luminosity, survey_of

GALAXY = Settings.of(SMALL).potential.build()
DEFAULTS = ToriSection()
ACTIONS = np.array([[40, 15, -1850], [150, 70, -1550], [8, 4, -1960]])
NAN = np.nan
SIDE, IN_CELL = 400, 377
CELLS = np.indices((SIDE, SIDE)).reshape(2, -1)


@cache
def library():
    return build_tori(GALAXY, ACTIONS)


def points_on(k, cells):
    """R, z, v_R, v_φ and v_z, at θ_r and θ_z in units of a grid's cells."""
    angles = np.vstack([2 * np.pi * cells / SIDE, np.zeros(cells.shape[1])])
    x, y, z, vx, vy, vz = library().points(np.full(angles.shape[1], k), angles)
    R = np.hypot(x, y)
    return np.array([R, z, (x * vx + y * vy) / R, (x * vy - y * vx) / R, vz])


@cache
def grid_on(k):
    return points_on(k, CELLS + 0.5)


@cache
def seen_from(sun, k, l, b):
    """The torus's points in a thin strip along the sightline: distances, observables, and their weights in ∫ρ s² ds."""
    away, half_width = sun.level(direction(l, b)), 0.002 * np.ptp(grid_on(k)[0])

    def on_sightline(R, z, within):
        distance = (z - sun.height) / away[2]
        x, y = distance * away[0] - sun.radius, distance * away[1]
        return (distance > 0) & (np.abs(np.hypot(x, y) - R) < within), distance, x, y

    # Only the cells near the strip are filled with points.
    cells = CELLS[:, on_sightline(*grid_on(k)[:2], 8 * half_width)[0]]
    inside = np.outer([1, 233], np.arange(IN_CELL)) / IN_CELL + 0.5 / IN_CELL
    points = points_on(k, (cells[..., None] + inside[:, None] % 1).reshape(2, -1))
    near, *place = on_sightline(*points[:2], half_width)
    distance, x, y, R, _, v_R, v_phi, v_z = (part[near] for part in (*place, *points))
    cos, sin = np.array([x, y]) / np.hypot(x, y)
    velocity = np.array([v_R * cos - v_phi * sin, v_R * sin + v_phi * cos, v_z]) - np.array(sun.velocity)[:, None]
    east, north, along = (sun.level(axis[:, 0]) @ velocity for axis in motion_axes(np.array([l]), np.array([b])))
    weight = distance**2 / (2 * half_width * 2 * np.pi * R * abs(away[2]) * SIDE**2 * IN_CELL)
    return distance, np.array([1 / distance, east / (K * distance), north / (K * distance), along]), weight


def integrals(star, survey, tori, reach=DEFAULTS.reach, step=DEFAULTS.step):
    losi, lost = SightlineIntegrator(panels_of(star, survey, GALAXY, reach, step), CPU)(tori)
    assert lost == 0
    return losi.toarray()


@pytest.mark.parametrize(
    ("errors", "correlations"),
    [
        ((0.2, 0.6, 0.6, 5), (0, 0, 0)),
        ((0.3, 0.8, 1.5, 4), (0.5, -0.4, 0.3)),
        ((0.2, 0.5, 0.5, NAN), (0, 0, 0)),
        ((NAN, 1, 1, NAN), (0, 0, 0)),
        ((0.3, NAN, NAN, 3), (0, 0, 0)),
    ],
)
@pytest.mark.parametrize(("k", "l", "b"), [(0, 40, 45), (1, 170, 31), (1, 300, -70), (2, 95, 35)])
def test_integrals_match_sums_over_the_torus(k, l, b, errors, correlations):
    """The stars lie on the torus: on any branch, and from the nearest point to the very edge."""
    survey = survey_of(sun=SMALL["sun"] | {"height": 0.02})
    distance, observables, weight = seen_from(survey.sun, k, l, b)
    known, matrix = ~np.isnan(errors), np.eye(4)
    matrix[[0, 0, 1], [1, 2, 2]] = matrix[[1, 2, 2], [0, 0, 1]] = correlations
    for chosen in np.argsort(distance)[(np.array([0.5, 0.7, 0.8, 0.9, 1]) * (len(distance) - 1)).astype(int)]:
        widths = np.multiply(errors, [*[max(1 / distance[chosen], 1)] * 3, 1])  # so that enough points count
        values = observables[:, chosen] + 0.5 * widths
        gaussian = multivariate_normal(values[known], (matrix * np.outer(widths, widths))[np.ix_(known, known)])
        expected = weight * paper_luminosity(14 - 5 * np.log10(100 * distance)) @ gaussian.pdf(observables[known].T)
        found = integrals(one_star(values, widths, correlations, l, b), survey, library())[0, k]
        assert found == pytest.approx(expected, rel=0.02)


@cache
def density():
    settings = Settings.of(SMALL)
    return SamplingDensity(GALAXY, distribution_function(settings.df, 8.5), SurveyVolume(survey_of()), 1)


@cache
def many_tori():
    return build_tori(GALAXY, density().draw(range(300))[0], 1e-2)


@given(
    l=st.floats(0, 360),
    b=st.floats(-89, 89),
    parallax=st.floats(0.2, 5),
    speeds=st.tuples(*[st.floats(-60, 60)] * 3),
    error=st.floats(0.3, 10),
    missing=st.sampled_from([(), (3,), (0,), (0, 3), (1, 2)]),
)
def test_skipping_pairs_early_loses_nothing(l, b, parallax, speeds, error, missing):
    values = np.array([parallax, speeds[0] * parallax / K, speeds[1] * parallax / K, speeds[2]])
    errors = np.array([0.2, error * parallax / K, error * parallax / K, 5])
    values[list(missing)] = errors[list(missing)] = NAN
    panels = panels_of(one_star(values, errors, l=l, b=b), survey_of(), GALAXY, DEFAULTS.reach, DEFAULTS.step)
    found = SightlineIntegrator(panels, CPU)(many_tori())[0].toarray()
    panels.limits[:, [0, 3, 11, 13]], panels.limits[:, [1, 4, 12, 14]], panels.stars[:, 3:] = -1e9, 1e9, (-1e9, 1e9)
    every = SightlineIntegrator(panels, CPU)(many_tori())[0].toarray()
    np.testing.assert_allclose(found, every, rtol=0.02, atol=2e-3 * every.max())


@pytest.mark.parametrize(
    "selection", [{}, {"l": [300, 40], "b": [-50, 10], "mag_max": 14, "function": lambda l, b, mag: 0.3 + 0 * mag}]
)
def test_visibility_matches_counts_of_the_torus_s_stars(selection):
    survey = survey_of(selection=selection)
    random, rings = uniform(1, "test", range(len(ACTIONS)), 4), rings_of(SurveyVolume(survey), 1, 2**18)
    found = visibility(library(), rings, 2**14, random, CPU).mean(axis=1)
    magnitudes = np.linspace(1, 19, 2000)
    brighter = np.cumsum(paper_luminosity(magnitudes)) * 18 / 1999
    for k, value in enumerate(found):
        R, z = grid_on(k)[:2, None]
        azimuth = (np.arange(-2, 2)[:, None] + np.random.default_rng(2).random(SIDE**2)) * np.pi / 2
        x, y = 8.5 - R * np.cos(azimuth), R * np.sin(azimuth)
        distance, l = np.sqrt(x**2 + y**2 + z**2), np.degrees(np.arctan2(y, x))
        b = np.degrees(np.arcsin(z / distance))
        inside = 0.3 * (l > -60) * (l < 40) * (b > -50) * (b < 10) if selection else b > 30
        terms = inside * np.interp(selection.get("mag_max", 17) - 5 * np.log10(100 * distance), magnitudes, brighter, 0)
        assert value == pytest.approx(terms.mean(), abs=0.005 * value + 2.5 * terms.std() / np.sqrt(terms.size))


def test_the_library_follows_its_stated_density():
    """The mean of g/f_S is the integral of g, which is 1 here."""
    actions, ln_density = density().draw(range(20_000))
    J_r, J_z, L_z = actions.T
    g = np.exp(-J_r / 40 - J_z / 15 - ((L_z + 1800) / 200) ** 2 / 2) / (40 * 15 * 200 * np.sqrt(2 * np.pi))
    ratios = g / np.exp(ln_density)
    assert ratios.std() < 2
    assert ratios.mean() == pytest.approx(1, abs=2.5 * ratios.std() / np.sqrt(len(ratios)))


def test_a_torus_that_is_not_ok_counts_for_nothing():
    survey, tori = survey_of(), library()._replace(status=np.array([0, 1, 2], np.int32))
    star = one_star([2, 0, 0, 0], [0.2, 30, 30, 100])
    assert (integrals(star, survey, library()) > 0).all()
    assert (integrals(star, survey, tori)[0] > 0).tolist() == [True, False, False]
    seen = visibility(tori, rings_of(SurveyVolume(survey), 1, 2**14), 256, np.full((4, 3), 0.3), CPU)
    assert (seen.sum(axis=1) > 0).tolist() == [True, False, False]
