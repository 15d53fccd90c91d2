"""An orbit's inclination and pericentre angle ω, drawn only where they can fit a star's velocities.

The velocities are x f + y s, with the curves of `BinaryOrbits.sums` and (x, y) ∝ sin i (cos ω, sin ω), so χ² is a
paraboloid in x and y. Its terms nearly cancel for a star that varies strongly, which takes double precision.
"""

import math

from hpcgal.runtime.devices import Array
from hpcgal.runtime.elementary import cos_and_sin, log
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.single import f32

MAX_DEVIATION = 4.5  # orientations are drawn within this many standard errors of the best


@Map
def double_orient(
    i: int, found: Array, sums: Array, speeds: Array, quantiles: Array, volume: Array, star: tuple
) -> None:
    """Finds x, y, the mean velocity, χ², and the log of the weight. `star` is Σ 1/e², and χ² of a constant velocity."""
    (precision, constant_chi2), speed, first, second = star, speeds[i], sums[0, i], sums[1, i]
    mean_first, mean_second, square = first / precision, second / precision, speed * 1.0 * speed
    xx, yy = square * (sums[2, i] - first * mean_first), square * (sums[4, i] - second * mean_second)
    xy, projection_x, projection_y = square * (sums[3, i] - first * mean_second), speed * sums[5, i], speed * sums[6, i]
    middle_x, middle_y, window = 1.0, 0.0, math.pi
    if constant_chi2 > MAX_DEVIATION**2:
        middle_x, middle_y, window = _angles_that_fit(xx, xy, yy, projection_x, projection_y)
    along, across = cos_and_sin(f32(window * (quantiles[3, i] - 0.5)))
    cos, sin = middle_x * along - middle_y * across, middle_y * along + middle_x * across

    # χ² is now a parabola in sin i, whose sign stands for the other half of the angles.
    curvature, projection = (
        max(cos * cos * xx + 2 * cos * sin * xy + sin * sin * yy, 1e-12),
        cos * projection_x + sin * projection_y,
    )
    best = projection / curvature
    reach = math.sqrt((_clipped(best) - best) ** 2 + MAX_DEVIATION**2 / curvature)
    low, high = _tilt(_clipped(best - reach)), _tilt(_clipped(best + reach))
    tilt = low + (high - low) * quantiles[2, i]
    sine = math.copysign(math.sqrt(abs(tilt) * (2 - abs(tilt))), tilt)

    x, y, chi2 = speed * sine * cos, speed * sine * sin, constant_chi2 + sine * (sine * curvature - 2 * projection)
    share = volume[i] * (high - low) * window / (2 * math.pi)
    found[0, i], found[1, i], found[2, i], found[3, i] = x, y, x * mean_first + y * mean_second, chi2
    found[4, i] = log(f32(share)) - 0.5 * chi2 if volume[i] > 0 else -math.inf


@scalar
def _angles_that_fit(
    xx: float, xy: float, yy: float, projection_x: float, projection_y: float
) -> tuple[float, float, float]:
    """The cosine and sine of the middle of a range of ω that holds all good fits, and its width."""
    # Any allowed point sets a safe threshold. This is the best one, drawn in to where sin i ≤ 1.
    x, y = (yy + 1) * projection_x - xy * projection_y, (xx + 1) * projection_y - xy * projection_x
    scale = 1 / max((xx + 1) * (yy + 1) - xy * xy, math.sqrt(x * x + y * y), 1.0)
    x, y = scale * x, scale * y
    threshold = (
        2 * (x * projection_x + y * projection_y) - (x * x * xx + 2 * x * y * xy + y * y * yy) - MAX_DEVIATION**2
    )
    # Along ω, χ² falls by more than the threshold wherever level + cosine cos 2ω + sine sin 2ω is positive.
    along_x, along_y = projection_x**2 - threshold * xx, projection_y**2 - threshold * yy
    level, cosine, sine = (along_x + along_y) / 2, (along_x - along_y) / 2, projection_x * projection_y - threshold * xy
    per_swing = 1 / (math.sqrt(cosine**2 + sine**2) + 1e-100)
    twice, half = _clipped(cosine * per_swing), math.sqrt((1 + _clipped(level * per_swing)) / 2)
    window = half * (2 + (math.pi - 2) * half * half)  # a little more than 2 arcsin(half)
    return math.sqrt((1 + twice) / 2), math.copysign(math.sqrt((1 - twice) / 2), sine), window


@scalar
def _clipped(sine: float) -> float:
    return min(max(sine, -1.0), 1.0)


@scalar
def _tilt(sine: float) -> float:
    """±(1 − cos i), which is uniform."""
    return sine * abs(sine) / (1 + math.sqrt(1 - sine * sine))
