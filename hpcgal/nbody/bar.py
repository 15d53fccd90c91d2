"""The strength, direction and pattern speed of the bar in one snapshot."""

from typing import NamedTuple

import numpy as np

from hpcgal.runtime.ranks import Ranks

ANNULI = 6
WEAKEST_BAR = 0.1  # below this strength the direction and speed of the pattern are mostly noise


class Bar(NamedTuple):
    strength: float  # the largest relative m = 2 amplitude of any annulus
    phase: float  # radians from +x towards +y
    pattern_speed: float  # km/s/kpc, positive clockwise, with the disc


def measure_bar(ranks: Ranks, xv: np.ndarray, mass: np.ndarray, reach: float) -> Bar:
    """Uses the particles within R = `reach`.

    The phase is that of Z = Σ m (x + iy)² (1 − R²/reach²)². The window is smooth, so dZ/dt counts the
    particles that cross it, and one snapshot gives an unbiased speed (Dehnen, Semczuk & Schönrich 2023).
    """
    inside = np.flatnonzero(xv[0] ** 2 + xv[1] ** 2 < reach**2)
    x, y, vx, vy = (xv[row, inside].astype(np.float64) for row in (0, 1, 3, 4))
    mass, radius2 = mass[inside].astype(np.float64), x * x + y * y
    real, imaginary = x * x - y * y, 2 * x * y

    annulus = np.minimum(np.sqrt(radius2) * ANNULI / reach, ANNULI - 1).astype(np.intp)
    per_radius2 = mass / np.maximum(radius2, 1e-30)
    total, cos, sin = (
        ranks.total(part, annulus, ANNULI) for part in (mass, per_radius2 * real, per_radius2 * imaginary)
    )
    well_filled = total > 0.05 * total.sum()
    strength = np.max(np.hypot(cos, sin)[well_filled] / total[well_filled], initial=0)

    taper = 1 - radius2 / reach**2
    window, window_rate = mass * taper**2, -4 * mass * taper * (x * vx + y * vy) / reach**2
    moment = complex(ranks.total(window * real), ranks.total(window * imaginary))
    rate = complex(
        ranks.total(window_rate * real + 2 * window * (x * vx - y * vy)),
        ranks.total(window_rate * imaginary + 2 * window * (x * vy + y * vx)),
    )
    return Bar(float(strength), float(np.angle(moment)) / 2, -(rate / moment).imag / 2 if moment else 0.0)


def mean_pattern_speed(times: np.ndarray, bars: list[Bar]) -> float:
    """The slope of the phase against time. Each snapshot's own speed tells how many turns lie between."""
    if len(bars) == 1:
        return bars[0].pattern_speed
    _, phases, speeds = np.array(bars).T
    expected = np.concatenate([[0], np.cumsum(-(speeds[1:] + speeds[:-1]) / 2 * np.diff(times))])
    return -float(np.polyfit(times, expected + np.unwrap(phases - expected, period=np.pi), 1)[0])
