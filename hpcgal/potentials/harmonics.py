"""Any potential as a float64 table: Φ = Σ f(u, v) sinᵖθ cos mφ, with terms in sin mφ too if it has them.

u is ln r. v is a logarithm of μ = |z|/r, which resolves thin discs. Each f is a spline of degree 7, stored as one
polynomial for each cell, and forces are its exact gradient, so orbits in it keep their energy. p is 0 for m = 0, 1 for
odd m and 2 for even m, which makes each f smooth on the axis.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.elementwise import Real, floor, larger, log, over, smaller, sqrt, take, where
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.patches import PATCH, fourier_patch, patch

POLE = 9 / 8  # v follows ln((1 + μ/plane) / (1 − μ/POLE))


class Harmonics(NamedTuple):
    """Cells are numbered by radius, side of the plane and angle, the last changing fastest."""

    patches: Array  # the term with m = 0 of each cell, and then the terms of each series in each cell
    series: Array  # the first m of each, which then rises by 2; negative for sin |m|φ
    places: Array  # for each cell and series, the row of its first term, and how many it has
    inner: float = 0.0  # further in, it is a harmonic core
    outer: float = np.inf  # further out, it has no meaning
    plane: float = 0.0  # the μ below which cells stop shrinking
    rows: float = 0.0
    columns: float = 0.0
    sides: float = 0.0  # 1 if the two sides of the plane are alike
    per_u: float = 0.0
    per_v: float = 0.0
    centre: float = 0.0  # Φ at r = 0

    def on(self, device: Device) -> Harmonics:
        return self._replace(**{name: device.put(getattr(self, name)) for name in ("patches", "series", "places")})


EMPTY = Harmonics(np.empty((0, PATCH**2)), np.empty(0, np.int64), np.empty((0, 0)))


@scalar
def tabulated(x: Real, y: Real, z: Real, table: Harmonics) -> tuple[Real, Real, Real, Real]:
    """Φ, ∂Φ/∂x, ∂Φ/∂y and ∂Φ/∂z. Any point, even NaN, reads a cell of the table."""
    rows, columns, per_inner2 = table.rows, table.columns, 1 / (table.inner * table.inner)
    R2 = x * x + y * y
    r2 = R2 + z * z
    per_r, per_v, plane = over(1.0, sqrt(r2)), table.per_v, table.plane
    mu = abs(z) * per_r
    stretch = 1 / ((plane + mu) * (POLE - mu))
    u = smaller(larger(log(r2 * per_inner2) * (table.per_u / 2), 0.0), rows)
    v = larger(log((plane + mu) * (plane + mu) * stretch * (POLE / plane)) * per_v, 0.0)
    row, column = smaller(floor(u), rows - 1), smaller(floor(v), columns - 1)
    side = where(z < 0, table.sides - 1, 0.0)
    cell, u, v = (row * table.sides + side) * columns + column, u - row, v - column
    total, by_u, by_v = patch(table.patches, cell, u, v)

    across_x = across_y = along = 0.0  # r times the gradient of sinᵖθ cos mφ: along x and y, and outwards
    if len(table.series):
        R = sqrt(R2)
        per_R, s = over(1.0, R), R * per_r
        cos, sin = where(R2 == 0, 1.0, x * per_R), y * per_R
        twice, by_s, by_phi = (cos * cos - sin * sin, 2 * sin * cos), 0.0, 0.0
        for number in range(len(table.series)):
            p, is_sine = abs(table.series[number]), table.series[number] < 0
            wave = (s * twice[0], s * twice[1]) if p == 2 else (cos, sin)  # without one factor of sin θ
            wave = (wave[1], -wave[0]) if is_sine else wave
            first, count = take(table.places, cell, 2 * number), take(table.places, cell, 2 * number + 1)
            f, f_by_u, f_by_v, f_by_phi = fourier_patch(table.patches, first, count, u, v, p, *wave, *twice)
            total, by_u, by_v = total + s * f, by_u + s * f_by_u, by_v + s * f_by_v
            by_s, by_phi = by_s + p * f, by_phi + f_by_phi
        across_x, across_y, along = by_s * cos - by_phi * sin, by_s * sin + by_phi * cos, -by_s * s

    by_mu = by_v * stretch * (per_v * (plane + POLE))
    outside, depth = r2 * per_inner2 >= 1, total - table.centre
    core = smaller(r2 * per_inner2, 1.0)
    radial = (where(outside, by_u * table.per_u, 2 * depth) - by_mu * mu + along) * per_r
    upward, scale = where(z < 0, -by_mu, by_mu), core * per_r
    total = where(outside, total, table.centre + depth * core)
    return total, scale * (radial * x + across_x), scale * (radial * y + across_y), scale * (radial * z + upward)
