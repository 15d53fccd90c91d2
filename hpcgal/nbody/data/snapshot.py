"""A snapshot's particles, checked, centred and turned into the plane. Functions of `ranks` are collective."""

from pathlib import Path

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.snapshots import Snapshot
from hpcgal.runtime.ranks import Ranks

SHIPPED_BAR = Path(__file__).with_name("bar.hdf5")
MIN_PARTICLES = 100


def usable_particles(snapshot: Snapshot, file: Path, ranks: Ranks, reporter: Reporter) -> tuple[np.ndarray, np.ndarray]:
    def first_of(faulty: np.ndarray) -> int:
        first_here = float((snapshot.first + 1.0 + np.flatnonzero(faulty)).min(initial=np.inf))
        return round(-float(ranks.max(-first_here)))

    negative = snapshot.mass < 0
    if ranks.count(negative.sum()):
        raise InputError(f"{file}: particle {first_of(negative)} has a negative mass")
    broken = ~(np.isfinite(snapshot.xv).all(axis=1) & np.isfinite(snapshot.mass))
    if count := ranks.count(broken.sum()):
        reporter.warn(
            f"{file}: left out {count:,} particles with missing or non-finite values, "
            f"the first being particle {first_of(broken)}"
        )
    keep = ~broken & (snapshot.mass > 0)
    if (count := ranks.count(keep.sum())) < MIN_PARTICLES:
        raise InputError(f"{file}: has {count} particles with a mass and finite values; {MIN_PARTICLES} are needed")
    return np.ascontiguousarray(snapshot.xv[keep].T), snapshot.mass[keep]


def spherical_radii(xv: np.ndarray) -> np.ndarray:
    return np.sqrt(xv[0] ** 2 + xv[1] ** 2 + xv[2] ** 2)


def _half_mass_radius(ranks: Ranks, radii: np.ndarray, shares: np.ndarray) -> float:
    """To 2%, from a histogram, since no rank has all of the radii."""
    bins = np.clip(50 * np.log(radii + 1e-300) + 3000, 0, 5999).astype(np.intp)
    enclosed = np.cumsum(ranks.total(shares, bins, 6000))
    return float(np.exp((np.searchsorted(enclosed, enclosed[-1] / 2) + 1 - 3000) / 50))


def centre(ranks: Ranks, xv: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Move the densest part to the origin, at rest. Returns where it was, and the half-mass radius."""
    offset = np.zeros(6)

    def move(rows: slice, weight: np.ndarray) -> np.ndarray:
        shift = ranks.total(xv[rows] * weight) / ranks.total(weight)
        xv[rows] -= shift[:, None]
        offset[rows] += shift
        return shift

    move(slice(0, 3), shares)
    for _ in range(50):
        radii = spherical_radii(xv)
        radius = _half_mass_radius(ranks, radii, shares)
        # The window is smooth and about as wide as a bar, so outliers and companions do not count.
        if np.linalg.norm(move(slice(0, 3), shares * np.maximum(1 - (radii / radius) ** 2, 0))) < 3e-4 * radius:
            break
    move(slice(3, 6), shares * (radii < 2 * radius))
    return offset, radius


def lay_flat(ranks: Ranks, xv: np.ndarray, weight: np.ndarray) -> float:
    """Turn the particles until their angular momentum points along −z. Returns the angle, in degrees."""
    spin = ranks.total(np.cross(xv[:3], xv[3:], axis=0) * weight)
    new_z = -spin / np.linalg.norm(spin) if spin.any() else np.array([0.0, 0, 1])
    new_y = np.cross(new_z, np.eye(3)[np.argmin(np.abs(new_z))])
    new_y /= np.linalg.norm(new_y)
    rotation = np.array([np.cross(new_y, new_z), new_y, new_z])
    for part in (xv[:3], xv[3:]):
        # A matrix product could round a particle differently according to its place in the rank's array.
        part[:] = [row[0] * part[0] + row[1] * part[1] + row[2] * part[2] for row in rotation]
    return float(np.degrees(np.arccos(np.clip(new_z[2], -1, 1))))
