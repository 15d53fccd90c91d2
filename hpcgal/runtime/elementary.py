"""Elementary functions in float32 that, unlike the library's, let a CPU's loop vectorise."""

import math

from numpy import float32 as f32
from numpy import int32 as i32

from hpcgal.runtime.kernels import scalar

LN2 = math.log(2)  # a GPU would work this out in each thread, in float64


@scalar
def exp(x: f32) -> f32:
    """Of `x` held between −80 and 80, so that the result is never subnormal."""
    held = min(max(x, f32(-80)), f32(80))
    rounded = f32(held * f32(1 / LN2) + f32(1.5 * 2**23))  # its lowest bits now hold a power of two
    power = rounded - f32(1.5 * 2**23)
    r = held - power * f32(0.693359375) + power * f32(2.12194440e-4)  # ln 2, in two parts
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    scale = i32(i32(rounded.view(i32) + i32(127)) << i32(23)).view(f32)
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * scale


@scalar
def log(x: f32) -> f32:
    """Of a positive, finite `x`. Zero gives −88."""
    bits = f32(x).view(i32)
    power = i32(i32(bits - i32(0x3F3504F3)) >> i32(23))  # leaves a factor between √½ and √2
    factor = i32(bits - i32(power << i32(23))).view(f32)
    s = (factor - f32(1)) / (factor + f32(1))
    square = s * s
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return s * series + f32(power) * f32(LN2)


@scalar
def cbrt(x: f32) -> f32:
    """Of a positive `x`."""
    return exp(log(x) * f32(1 / 3))


@scalar
def cos_and_sin(angle: f32) -> tuple[f32, f32]:
    """Of an angle within about ±π."""
    half = f32(0.5) * angle
    square, cos, sin = half * half, f32(1), f32(1)
    for order in range(12, 0, -2):
        cos = f32(1) - cos * square * (f32(1) / f32(order * (order - 1)))
        sin = f32(1) - sin * square * (f32(1) / f32(order * (order + 1)))
    return f32(1) - f32(2) * square * sin * sin, angle * sin * cos
