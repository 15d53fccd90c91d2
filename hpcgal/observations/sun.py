"""The Sun's place and motion in the Galaxy. Vectors run along their first axis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.quantities import plain

# The values of astropy's Galactocentric frame.
DISTANCE = 8.122  # kpc; GRAVITY Collaboration (2018, A&A 615, L15)
HEIGHT = 0.0208  # kpc; Bennett & Bovy (2019, MNRAS 482, 1417)
VELOCITY = 12.9, 245.6, 7.78  # km/s; Drimmel & Poggio (2018, RNAAS 2, 210)
SLOWEST = 50  # km/s; a slower Sun was given against the local standard of rest

type GivenSun = Sun | Mapping[str, Any] | None


@dataclass(frozen=True)
class Sun:
    """The Sun, at x = −R₀ in axes whose y points to l = 90° and whose z points north.

    The defaults are those of astropy's `Galactocentric` frame. Wherever a call takes `sun`, a dictionary of these
    parameters, or such a frame, will do as well.

    Parameters
    ----------
    distance : float or Quantity
        From the Galactic centre, in kpc.
    height : float or Quantity
        Above the Galactic plane, in kpc.
    velocity : three floats or Quantity
        The total velocity in the Galaxy's rest frame, in km/s, so with the disc's rotation included.

    Examples
    --------
    >>> Sun(distance=8.2, height="25 pc")
    Sun(distance=8.2, height=0.025, velocity=(12.9, 245.6, 7.78))
    """

    distance: float = DISTANCE
    height: float = HEIGHT
    velocity: tuple[float, float, float] = VELOCITY

    def __post_init__(self) -> None:
        for name, unit, shape in (("distance", "kpc", ()), ("height", "kpc", ()), ("velocity", "km/s", (3,))):
            value = plain(getattr(self, name), unit, name)
            if value.shape != shape or not np.isfinite(value).all():
                raise InputError(f"{name}: must be {'three finite numbers' if shape else 'one finite number'}")
            object.__setattr__(self, name, tuple(value.tolist()) if shape else float(value))
        if not abs(self.height) < self.distance <= 1000:
            raise InputError("distance and height: must be in kpc, with the distance the larger")
        if any(self.velocity) and self.velocity[1] < SLOWEST:
            raise InputError(f"velocity must include the Galaxy's rotation, as {list(VELOCITY)} does, or be all zero")

    @classmethod
    def of(cls, given: Any) -> Sun:
        """From a `Sun`, a dictionary, an astropy `Galactocentric` frame, or None for the defaults."""
        if isinstance(given, cls):
            return given
        if hasattr(given, "galcen_distance"):
            return cls(given.galcen_distance, given.z_sun, given.galcen_v_sun.xyz)
        names = [field.name for field in fields(cls)]
        if given is not None and not (isinstance(given, Mapping) and set(given) <= set(names)):
            raise InputError(f"sun: must be a Sun, a Galactocentric frame, or a dictionary of {', '.join(names)}")
        return cls(**given or {})

    @property
    def radius(self) -> float:
        """The distance from the Galaxy's axis, in kpc."""
        return float(np.sqrt(self.distance**2 - self.height**2))

    def level(self, vector: np.ndarray) -> np.ndarray:
        """Turn a vector from Galactic axes, whose x points at the Galactic centre, to axes with x in the plane."""
        sin, cos = self.height / self.distance, self.radius / self.distance
        return np.array([cos * vector[0] + sin * vector[2], vector[1], cos * vector[2] - sin * vector[0]])

    def position(self, away: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """The Galactocentric position of a point at `distance` kpc along the levelled direction `away`."""
        return np.array([distance * away[0] - self.radius, distance * away[1], distance * away[2] + self.height])
