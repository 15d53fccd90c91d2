"""Single precision, in which kernels work. A bare Python float would turn a whole expression into float64."""

from numpy import float32 as f32

__all__ = ["HALF", "ONE", "ZERO", "f32"]

ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
