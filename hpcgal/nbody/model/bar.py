"""The strength, direction and pattern speed of the bar in one snapshot."""

import math
from typing import NamedTuple

import numpy as np

from hpcgal.runtime.devices import CPU, Array, Device, fixed_point_scale
from hpcgal.runtime.kernels import Map, unfused
from hpcgal.runtime.ranks import Ranks

ANNULI = 6
INNER = 0.55  # of the reach. The inner bar, which is what bulge fields see, defines the direction.
TERMS, BY_ANNULUS = 11, 3  # that each particle adds; and how many of those, the first, are kept for each annulus
GPU_THREADS = 2**15  # each makes sums of its own
MIN_BAR_STRENGTH = 0.1  # below this strength the direction and speed of the pattern are mostly noise


class Bar(NamedTuple):
    strength: float  # the largest relative m = 2 amplitude of any annulus
    phase: float  # radians from +x towards +y
    pattern_speed: float  # km/s/kpc, positive clockwise, with the disc
    twist: float  # degrees from the inner bar's direction to the whole bar's; spiral arms cause it


def min_bar_strength(count: int) -> float:
    """The strength that stands out from the noise of so many particles."""
    return max(MIN_BAR_STRENGTH, 10 / np.sqrt(count))


def measure_bar(ranks: Ranks, xv: Array, mass: Array, reach: float, device: Device = CPU) -> Bar:
    """Uses the particles within R = `reach`.

    Phases are those of Z = Σ m (x + iy)² (1 − R²/reach²)². The window is smooth, so dZ/dt counts the
    particles that cross it, and one snapshot gives an unbiased speed (Dehnen, Semczuk & Schönrich 2023).
    """
    totals = _totals(ranks, device, device.put(xv), device.put(mass), reach)
    total, cos, sin = totals[: BY_ANNULUS * ANNULI].reshape(BY_ANNULUS, ANNULI)
    well_filled = total > 0.05 * total.sum()
    strength = np.max(np.hypot(cos, sin)[well_filled] / total[well_filled], initial=0)
    whole, inner, crossing, turning = (complex(*pair) for pair in totals[BY_ANNULUS * ANNULI :].reshape(-1, 2))
    rate = crossing + 2 * turning
    twist = np.degrees(np.angle(whole * inner.conjugate())) / 2
    speed = -(rate / whole).imag / 2 if whole else 0.0
    return Bar(float(strength), float(np.angle(inner)) / 2, speed, float(twist))


def _totals(ranks: Ranks, device: Device, xv: Array, mass: Array, reach: float) -> np.ndarray:
    """The terms' sums, in fixed point so that the ranks cannot matter. A first pass finds each term's scale."""
    xp, threads = device.xp, GPU_THREADS if device.is_gpu else 1
    threads = max(min(threads, len(mass)), 1)
    edge = float(np.result_type(xv.dtype, reach).type(reach**2))  # rounded as the particles' radii are
    window = edge, float(reach), float(reach**2), float((INNER * reach) ** 2)
    largest, counts = xp.zeros((TERMS, threads)), xp.zeros(threads, np.int64)
    double_largest_terms(device, threads, largest, counts, xv, mass, window)
    scales = fixed_point_scale(ranks.max(device.get(largest.max(axis=1))), ranks.count(int(counts.sum())))
    per_sum = np.repeat(scales, np.where(np.arange(TERMS) < BY_ANNULUS, ANNULI, 1))
    sums = xp.zeros((len(per_sum), threads), np.int64)
    double_sum_terms(device, threads, sums, device.put(scales), xv, mass, window)
    return ranks.sum(device.get(sums.sum(axis=1))) / per_sum


@unfused
def _is_inside(i: int, xv: Array, window: tuple) -> bool:
    return xv[0, i] * xv[0, i] + xv[1, i] * xv[1, i] < window[0]


@unfused
def _terms(i: int, xv: Array, masses: Array, window: tuple) -> tuple:
    """A particle's radius; its mass and m = 2 amplitudes; and its part of Z, of the inner Z, and of dZ/dt."""
    _, _, reach2, inner2 = window
    x, y, vx, vy = np.float64(xv[0, i]), np.float64(xv[1, i]), np.float64(xv[3, i]), np.float64(xv[4, i])
    mass, radius2 = np.float64(masses[i]), x * x + y * y
    real, imaginary, per_radius2 = x * x - y * y, 2 * x * y, mass / max(radius2, 1e-30)
    taper, inner_taper = 1 - radius2 / reach2, max(1 - radius2 / inner2, 0.0)
    whole, inner = mass * (taper * taper), mass * (inner_taper * inner_taper)
    crossing = -4 * mass * taper * (x * vx + y * vy) / reach2
    return (
        math.sqrt(radius2),
        mass,
        per_radius2 * real,
        per_radius2 * imaginary,
        whole * real,
        whole * imaginary,
        inner * real,
        inner * imaginary,
        crossing * real,
        crossing * imaginary,
        whole * (x * vx - y * vy),
        whole * (x * vy + y * vx),
    )


@Map
def double_largest_terms(thread: int, largest: Array, counts: Array, xv: Array, mass: Array, window: tuple) -> None:
    for i in range(np.int64(thread), len(mass), len(counts)):
        if _is_inside(i, xv, window):
            terms = _terms(i, xv, mass, window)
            counts[thread] += 1
            for term in range(TERMS):
                largest[term, thread] = max(largest[term, thread], abs(terms[term + 1]))


@Map
def double_sum_terms(thread: int, sums: Array, scales: Array, xv: Array, mass: Array, window: tuple) -> None:
    for i in range(np.int64(thread), len(mass), sums.shape[1]):
        if _is_inside(i, xv, window):
            terms = _terms(i, xv, mass, window)
            annulus = min(int(terms[0] * ANNULI / window[1]), ANNULI - 1)
            for term in range(TERMS):
                place = term * ANNULI + annulus if term < BY_ANNULUS else term + BY_ANNULUS * (ANNULI - 1)
                sums[place, thread] += round(terms[term + 1] * scales[term])


def mean_pattern_speed(times: np.ndarray, bars: list[Bar]) -> float:
    """The slope of the phase against time. Each snapshot's own speed tells how many turns lie between."""
    if len(bars) == 1:
        return bars[0].pattern_speed
    _, phases, speeds, _ = np.array(bars).T
    expected = np.concatenate([[0], np.cumsum(-(speeds[1:] + speeds[:-1]) / 2 * np.diff(times))])
    return -float(np.polyfit(times, expected + np.unwrap(phases - expected, period=np.pi), 1)[0])
