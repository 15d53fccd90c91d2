"""Find how another library's potential turns, by sampling it at several times."""

from collections.abc import Callable

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import turned
from hpcgal.potentials.shape import Field
from hpcgal.potentials.wrapped import probed

FITTED_TIMES = 1e-5, 1e-3, 0.031, 0.37  # kpc/(km/s). Each gives the speed well enough to count the turns in the next
CHECKED_TIMES = 0.0137, 0.29, 1.1, 5.3
ANGLE_STEP = 1e-4


def pattern_speed_of(potential: Callable[[np.ndarray, float], np.ndarray]) -> float:
    """The clockwise rate at which Φ(points, t) turns as one body, from t = 0 on. Any other change is refused."""
    probes, start, tolerance = probed(lambda points: potential(points, 0.0))

    def mismatch(speed: float, time: float) -> np.ndarray:
        return (potential(turned(probes, -speed * time), time) - start) / (tolerance + 1e-300)

    def fits(speed: float) -> bool:
        return all((np.abs(mismatch(speed, time)) <= 1).all() for time in CHECKED_TIMES)

    if fits(speed := 0.0):
        return speed
    ahead, behind = (potential(turned(probes, angle), 0.0) for angle in (ANGLE_STEP, -ANGLE_STEP))
    torque = (ahead - behind) / (2 * ANGLE_STEP * (tolerance + 1e-300))
    if np.abs(torque).max() > 1:
        for time in FITTED_TIMES:
            if np.isfinite(step := (mismatch(speed, time) * torque).sum() / ((torque**2).sum() * time)):
                speed += step
        if fits(speed):
            return float(f"{speed:.8g}")
    raise InputError(
        "potential: changes with time, other than by turning as one body about z at a steady rate. Growing bars, "
        "moving satellites and parts with different pattern speeds are not supported"
    )


def long_axis_of(potential: Field) -> float:
    """The azimuth at which the m = 2 term is deepest, in radians between −π/2 and π/2."""
    azimuths = np.arange(48) * np.pi / 48
    ring = np.stack([np.cos(azimuths), np.sin(azimuths), np.zeros_like(azimuths)], axis=-1)
    quadrupoles = potential(np.array([1, 3, 9])[:, None, None] * ring) @ np.exp(2j * azimuths)
    return float(np.angle(-quadrupoles[np.abs(quadrupoles).argmax()]) / 2)
