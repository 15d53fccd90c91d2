"""The strength, direction and pattern speed of the bar in one snapshot."""

from typing import NamedTuple

import numpy as np

from hpcgal.runtime.ranks import Ranks

ANNULI = 6
INNER = 0.55  # of the reach. The inner bar, which is what bulge fields see, defines the direction.
WEAKEST_BAR = 0.1  # below this strength the direction and speed of the pattern are mostly noise


class Bar(NamedTuple):
    strength: float  # the largest relative m = 2 amplitude of any annulus
    phase: float  # radians from +x towards +y
    pattern_speed: float  # km/s/kpc, positive clockwise, with the disc
    twist: float  # degrees from the inner bar's direction to the whole bar's; spiral arms cause it


def faintest_bar(count: int) -> float:
    """The strength that stands out from the noise of so many particles."""
    return max(WEAKEST_BAR, 10 / np.sqrt(count))


def measure_bar(ranks: Ranks, xv: np.ndarray, mass: np.ndarray, reach: float) -> Bar:
    """Uses the particles within R = `reach`.

    Phases are those of Z = Σ m (x + iy)² (1 − R²/reach²)². The window is smooth, so dZ/dt counts the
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

    def moment(window: np.ndarray) -> complex:
        return complex(ranks.total(window * real), ranks.total(window * imaginary))

    taper = 1 - radius2 / reach**2
    window, window_rate = mass * taper**2, -4 * mass * taper * (x * vx + y * vy) / reach**2
    whole, inner = moment(window), moment(mass * np.maximum(1 - radius2 / (INNER * reach) ** 2, 0) ** 2)
    rate = moment(window_rate) + 2 * complex(
        ranks.total(window * (x * vx - y * vy)), ranks.total(window * (x * vy + y * vx))
    )
    twist = np.degrees(np.angle(whole * inner.conjugate())) / 2
    speed = -(rate / whole).imag / 2 if whole else 0.0
    return Bar(float(strength), float(np.angle(inner)) / 2, speed, float(twist))


def mean_pattern_speed(times: np.ndarray, bars: list[Bar]) -> float:
    """The slope of the phase against time. Each snapshot's own speed tells how many turns lie between."""
    if len(bars) == 1:
        return bars[0].pattern_speed
    _, phases, speeds, _ = np.array(bars).T
    expected = np.concatenate([[0], np.cumsum(-(speeds[1:] + speeds[:-1]) / 2 * np.diff(times))])
    return -float(np.polyfit(times, expected + np.unwrap(phases - expected, period=np.pi), 1)[0])
