"""The Galaxy as the Sun sees it. The Sun is at x = −R0, y points to l = 90°, and z points north."""

from collections.abc import Sequence

import numpy as np

from hpcgal.units import KMS_PER_KPC_MASYR

# The north Galactic pole in the ICRS, and the longitude of the celestial pole, which define Gaia's l and b.
POLE_RA, POLE_DEC, POLE_L = 192.85948, 27.12825, 122.93192


def direction(longitude: np.ndarray | float, latitude: np.ndarray | float) -> np.ndarray:
    """Unit vectors, along the first axis."""
    longitude, latitude = np.radians(longitude), np.radians(latitude)
    return np.array([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)])


def _about_other_pole(
    longitude: np.ndarray, latitude: np.ndarray, old: float, new: float
) -> tuple[np.ndarray, np.ndarray]:
    """`old` is the new pole's longitude in the old system, and `new` the old pole's in the new."""
    x, y, z = direction(longitude - old, latitude)
    sin, cos = np.sin(np.radians(POLE_DEC)), np.cos(np.radians(POLE_DEC))
    x, z = cos * z - sin * x, sin * z + cos * x
    return (new - np.degrees(np.arctan2(y, x))) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def to_galactic(ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _about_other_pole(ra, dec, POLE_RA, POLE_L)


def to_icrs(l: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _about_other_pole(l, b, POLE_L, POLE_RA)


def motion_axes(l: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The unit vectors of pmra, pmdec and radial_velocity, in Galactic axes: shape (3, 3, n)."""
    away = direction(l, b)
    east = np.cross(direction(POLE_L, POLE_DEC), away, axisb=0, axisc=0)
    east /= np.sqrt(dot(east, east))
    return np.array([east, np.cross(away, east, axis=0), away])


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # Unlike BLAS, this rounds a star alike wherever it stands in its rank's share.
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def signed_longitude(l: np.ndarray) -> np.ndarray:
    """Degrees in [−180, 180)."""
    return np.where((l >= -180) & (l < 180), l, (l + 180) % 360 - 180)


def observe(xv: np.ndarray, sun_distance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """l and b in degrees, distance, and the line-of-sight velocity for a Sun at rest, from columns of xv."""
    x, y, z = xv[0] + sun_distance, xv[1], xv[2]
    distance = np.sqrt(x * x + y * y + z * z)
    v_los = (x * xv[3] + y * xv[4] + z * xv[5]) / distance
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z / distance)), distance, v_los


def proper_motions(xv: np.ndarray, sun_distance: float, sun_velocity: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """In l, with the factor cos b, and in b: mas/yr, as seen from a Sun of this velocity."""
    l, b, distance, _ = observe(xv, sun_distance)
    l, b = np.radians(l), np.radians(b)
    vx, vy, vz = (xv[3 + axis] - sun_velocity[axis] for axis in range(3))
    along_l, along_b = vy * np.cos(l) - vx * np.sin(l), vz * np.cos(b) - (vx * np.cos(l) + vy * np.sin(l)) * np.sin(b)
    return along_l / (KMS_PER_KPC_MASYR * distance), along_b / (KMS_PER_KPC_MASYR * distance)


def solar_reflex(l: np.ndarray, b: np.ndarray, sun_velocity: Sequence[float]) -> np.ndarray:
    """What to add to a heliocentric line-of-sight velocity to make it galactocentric."""
    l, b = np.radians(l), np.radians(b)
    u, v, w = sun_velocity
    return (u * np.cos(l) + v * np.sin(l)) * np.cos(b) + w * np.sin(b)


def turn(xv: np.ndarray, angle: float) -> np.ndarray:
    """A copy of the columns of xv, turned about z by `angle` radians from +x towards +y."""
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    turned = xv.copy()
    for x, y in ((0, 1), (3, 4)):
        turned[x], turned[y] = cos * xv[x] - sin * xv[y], sin * xv[x] + cos * xv[y]
    return turned


def at_bar_angle(xv: np.ndarray, bar_angle: float) -> np.ndarray:
    """Turn a bar that lies along x to `bar_angle` degrees, positive with its near end at l > 0."""
    return turn(xv, -np.radians(bar_angle))
