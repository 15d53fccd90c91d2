import numpy as np
import pytest

from hpcgal.potentials.direct import direct_potential
from hpcgal.potentials.symmetry import HALF_TURN, NO_SYMMETRY, TRIAXIAL
from hpcgal.potentials.table import evaluate
from hpcgal.runtime.devices import CPU
from tests.helpers import ALONE, MASS, G, gravity, relative_error, shipped_bar


def points_between(near, far, count=300):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(3, count)) * [[1], [1], [0.3]]
    return directions / np.linalg.norm(directions, axis=0) * np.geomspace(near, far, count)


def miyamoto_nagai(points, a, b):
    x, y, z = points
    thick = np.hypot(z, b)
    depth = (x**2 + y**2 + (a + thick) ** 2) ** -0.5
    return -G * MASS * depth, -G * MASS * depth**3 * np.array([x, y, z * (a + thick) / thick])


def pair_sums(points, sources, shares, softening):
    """Potential and acceleration."""
    apart = sources[:, None, :].astype(float) - points[:, :, None]
    inverse = ((apart**2).sum(axis=0) + softening**2) ** -0.5
    return -G * MASS * inverse @ shares, G * MASS * (apart * inverse**3) @ shares


def clump(count):
    """Lopsided and of unequal masses, so that no mix-up of axes can hide."""
    rng = np.random.default_rng(1)
    xv = np.zeros((6, count), np.float32)
    xv[:3] = rng.normal(size=(3, count)) * [[1.5], [0.8], [0.4]] + [[0.4], [-0.2], [0.1]]
    shares = rng.uniform(0.2, 1, count)
    return xv, (shares / shares.sum()).astype(np.float32)


@pytest.mark.parametrize(("a", "b"), [(0, 1.0), (0, 5.0), (3, 0.3)], ids=["small Plummer", "large Plummer", "disc"])
def test_mesh_converges_at_second_order_on_closed_forms(a, b):
    def density(radius, z):
        thick = np.hypot(z, b)
        return (a * radius**2 + (a + 3 * thick) * (a + thick) ** 2) / (radius**2 + (a + thick) ** 2) ** 2.5 / thick**3

    points = points_between(0.2, 30)
    potential, acceleration = miyamoto_nagai(points, a, b)
    halved = {"plane_cells": 192, "height_cells": 128, "plane_cell": 0.04, "height_cell": 0.02}
    usual, fine = (evaluate(CPU, gravity(softening=0.001, **mesh).of_density(density), points) for mesh in ({}, halved))
    assert usual[0] == pytest.approx(potential, rel=1e-3)
    # The force vanishes at the centre, so the worst error is measured against the strongest force.
    assert np.linalg.norm(usual[2:] - acceleration, axis=0).max() < 0.01 * np.linalg.norm(acceleration, axis=0).max()
    usual_error, fine_error = (relative_error(values[2:], acceleration).mean() for values in (usual, fine))
    assert fine_error < 2e-3
    assert usual_error / fine_error == pytest.approx(4, rel=0.2)


def test_direct_summation_matches_numpy():
    xv, shares = clump(1000)
    points = np.column_stack([points_between(0.01, 1e4), xv[:3, 0]])
    potential = G * MASS * direct_potential(CPU, ALONE, points, xv, shares, 0.06)
    assert potential == pytest.approx(pair_sums(points, xv[:3], shares, 0.06)[0], rel=2e-6)


@pytest.mark.parametrize(
    ("symmetry", "images"),
    [
        (NO_SYMMETRY, [(1, 1, 1)]),
        (HALF_TURN, [(1, 1, 1), (-1, -1, 1)]),
        (TRIAXIAL, [(x, y, z) for x in (1, -1) for y in (1, -1) for z in (1, -1)]),
    ],
)
def test_mesh_matches_pair_sums_over_the_images(symmetry, images):
    xv, shares = clump(2000)
    points = points_between(0.3, 30, 100)
    values = evaluate(CPU, gravity(softening=0.3).on_mesh(xv, shares, symmetry), points)
    sources = np.concatenate([xv[:3] * np.array(signs)[:, None] for signs in images], axis=1)
    potential, acceleration = pair_sums(points, sources, np.tile(shares, len(images)) / len(images), 0.3)
    assert values[0] == pytest.approx(potential, rel=1e-3)
    assert relative_error(values[2:], acceleration).mean() < 3e-3


def test_direct_table_matches_mesh_table():
    xv, shares = clump(2000)
    small = gravity(plane_cells=32, height_cells=24, plane_cell=0.12, height_cell=0.1, softening=0.3)
    points = points_between(0.3, 30)
    direct, mesh = (evaluate(CPU, way(xv, shares, NO_SYMMETRY), points) for way in (small.by_direct_sum, small.on_mesh))
    assert direct[0] == pytest.approx(mesh[0], rel=5e-3)
    assert direct[0] == pytest.approx(pair_sums(points, xv[:3], shares, 0.3)[0], rel=5e-3)
    assert relative_error(direct[2:], mesh[2:]).mean() < 0.02


def test_force_is_the_gradient_of_the_potential():
    field, points = shipped_bar().field, points_between(0.3, 30)
    step = 0.002 * (1 + np.linalg.norm(points, axis=0))

    def potential(at):
        return evaluate(CPU, field, at)[:2].astype(float).sum(axis=0)

    slopes = [(potential(points + e * step) - potential(points - e * step)) / (2 * step) for e in np.eye(3)[:, :, None]]
    assert relative_error(evaluate(CPU, field, points)[2:], -np.array(slopes)).max() < 3e-3


def test_origin_axis_and_remote_points_are_finite_and_continuous():
    points = np.array([[0, 0, 0], [0, 0, 1], [1e-9, 0, 1], [8, 0, 250], [1e12, 0, 0], [0, 0, -1e12]]).T
    values = evaluate(CPU, shipped_bar().field, points)
    assert np.isfinite(values).all()
    assert values[2:, 0] == pytest.approx(0, abs=1)  # of about 30,000 (km/s)²/kpc nearby
    assert values[:, 1] == pytest.approx(values[:, 2], rel=1e-5, abs=0.1)
    assert values[4, 1] < 0


@pytest.mark.parametrize("v_c", [0, 248])
def test_far_away_the_stars_pull_as_a_point_mass(v_c):
    start = shipped_bar()
    bound = np.linalg.norm(start.xv[:3], axis=0) < 20
    field = gravity(v_c).on_mesh(start.xv[:, bound].copy(), start.shares[bound] / start.shares[bound].sum(), TRIAXIAL)
    points = points_between(100, 1e12)
    radius = np.linalg.norm(points, axis=0)
    values = evaluate(CPU, field, points)
    expected = -points * (G * MASS / radius**3 + v_c**2 / (radius**2 + 15.2**2))
    assert relative_error(values[2:], expected).max() < 0.01
    assert values[1] == pytest.approx(v_c**2 / 2 * np.log1p((radius / 15.2) ** 2), rel=1e-5)
    assert values[0] == pytest.approx(-G * MASS / radius, rel=0.01, abs=0.05)
