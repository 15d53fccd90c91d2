"""Find a function's symmetry, and the harmonics in azimuth that a potential needs, by sampling them."""

from collections.abc import Callable

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import SYMMETRIES, Potential, Symmetry, turned

Field = Callable[[np.ndarray], np.ndarray]  # of points along the last axis

NEGLIGIBLE_HARMONIC = 1e-4  # of the force at its radius
ROUNDING = 1e-13  # of Φ, which deep in a core is all that varies
MAX_ORDER = 128
RING_RADII = 0.02 * 100 ** (np.arange(-9, 19) / 9)  # from 0.2 pc to 200 kpc


def symmetry_of(field: Field, points: np.ndarray, values: np.ndarray, tolerance: np.ndarray) -> Symmetry:
    """The highest symmetry under which the field's `values` at `points` change by no more than `tolerance`."""

    def alike(images: np.ndarray) -> bool:
        return bool((np.abs(field(images) - values) <= tolerance).all())

    if not (alike(points * [1, 1, -1]) and alike(points * [-1, -1, 1])):
        return "none"
    if not alike(points * [1, -1, 1]):
        return "bisymmetric"
    return "axisymmetric" if alike(turned(points, 1.0)) else "triaxial"


def implies(found: Symmetry, stated: Symmetry) -> bool:
    if stated not in SYMMETRIES:
        raise InputError(f"symmetry: must be one of {', '.join(SYMMETRIES)} (given: {stated!r})")
    return SYMMETRIES.index(found) <= SYMMETRIES.index(stated)


def spherical_to_cartesian(r: np.ndarray, latitude: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """Points along the last axis."""
    R = r * np.cos(latitude)
    return np.stack(np.broadcast_arrays(R * np.cos(azimuth), R * np.sin(azimuth), r * np.sin(latitude)), axis=-1)


def azimuthal_order_of(model: Potential) -> int:
    """The highest m whose force matters, on rings in and above the plane."""
    turns = 1 if model.symmetry == "none" else 2  # of the pattern in a full circle
    radii, latitudes = RING_RADII[:, None, None], np.array([0, 0.4])[:, None]
    count = 16
    while True:
        azimuths = np.arange(count) * 2 * np.pi / (turns * count)
        x, y, z = np.moveaxis(spherical_to_cartesian(radii, latitudes, azimuths), -1, 0)
        rings = model.potential_xyz(x, y, z)
        orders = turns * np.arange(count // 2 + 1)
        torques = 2 * orders * np.abs(np.fft.rfft(rings)).max(axis=1) / count
        force = np.abs(np.gradient(rings[:, 0].mean(axis=-1), np.log(RING_RADII))) + torques.max(axis=1)
        least = NEGLIGIBLE_HARMONIC * force + ROUNDING * np.abs(rings).max(axis=(1, 2))
        order = orders[(torques > least[:, None]).any(axis=0)].max(initial=turns)
        if order < 0.75 * orders[-1] or orders[-1] >= MAX_ORDER:
            return int(order)
        count *= 2


def scattered_points(count: int, inner: float, outer: float) -> np.ndarray:
    """The same points every time: even in ln r, in every direction, and crowded towards the plane."""
    radial, vertical, around = np.random.default_rng(0).random((3, count))
    return spherical_to_cartesian(
        inner * (outer / inner) ** radial, np.pi / 2 * (2 * vertical - 1) ** 3, 2 * np.pi * around
    )


def force_errors(forces: np.ndarray, true: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Relative to the true force; or, where that passes through zero, to a small part of the deepest r |force|."""
    size, r = np.linalg.norm(true, axis=1), np.linalg.norm(points, axis=1)
    floor = 0.03 * np.minimum((size * r).max() / r, size.max())
    return np.linalg.norm(forces - true, axis=1) / np.maximum(size, floor)
