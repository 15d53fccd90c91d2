"""Directions on the sky, and the Sun's place in the Galaxy. Vectors run along their first axis."""

from dataclasses import dataclass

import numpy as np

KMS_PER_KPC_MASYR = 4.740470463533348
# The north Galactic pole in the ICRS, and the longitude of the celestial pole, which define Gaia's l and b.
POLE_RA, POLE_DEC, POLE_L = 192.85948, 27.12825, 122.93192


def direction(longitude: np.ndarray | float, latitude: np.ndarray | float) -> np.ndarray:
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


@dataclass(frozen=True)
class Observer:
    """The Sun. `speed` is the circular speed at `distance`, to which its `peculiar` velocity adds."""

    distance: float
    height: float
    peculiar: tuple[float, float, float]
    speed: float

    @property
    def radius(self) -> float:
        return float(np.sqrt(self.distance**2 - self.height**2))

    @property
    def velocity(self) -> np.ndarray:
        return np.add(self.peculiar, (0, self.speed, 0))

    def level(self, vector: np.ndarray) -> np.ndarray:
        """From Galactic axes, whose x points at the Galactic centre, to axes whose x lies in the plane."""
        sin, cos = self.height / self.distance, self.radius / self.distance
        return np.array([cos * vector[0] + sin * vector[2], vector[1], cos * vector[2] - sin * vector[0]])

    def position(self, away: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Of a point at `distance` along the levelled direction `away`."""
        return np.array([distance * away[0] - self.radius, distance * away[1], distance * away[2] + self.height])
