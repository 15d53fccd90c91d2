"""A potential as float64 kernels read it: a sum of closed forms, and one table of all its other parts."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hpcgal.potentials import formulas
from hpcgal.potentials.harmonics import Harmonics, tabulated
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.elementwise import Real, anywhere, put, take, where
from hpcgal.runtime.kernels import scalar
from hpcgal.runtime.packed import Packed, compiled_as

FORMULAS = tuple(map(scalar, formulas.ALL))
HELPERS = tuple(map(scalar, formulas.HELPERS))
CONSTANTS = 5  # the most that a formula has


class Field(NamedTuple):
    forms: Array  # a row for each closed form: its place in `FORMULAS`, and its constants
    table: Harmonics

    def on(self, device: Device) -> Field:
        return Field(device.put(self.forms), self.table.on(device))

    def gravity(self, x: Real, y: Real, z: Real) -> tuple[Real, Real, Real, Real]:
        return _sum_of_terms(x, y, z, self)


def _sum_of_terms(x: Real, y: Real, z: Real, field: Field) -> tuple[Real, Real, Real, Real]:
    x2, y2, z2, forms = x * x, y * y, z * z, field.forms
    total = by_x = by_y = by_z = 0.0
    for row in range(len(forms)):
        kind, constants = forms[row, 0], (forms[row, 1], forms[row, 2], forms[row, 3], forms[row, 4], forms[row, 5])
        if kind == 0:
            term = formulas.plummer(x2, y2, z2, constants)
        elif kind == 1:
            term = formulas.hernquist(x2, y2, z2, constants)
        elif kind == 2:
            term = formulas.isochrone(x2, y2, z2, constants)
        elif kind == 3:
            term = formulas.nfw(x2, y2, z2, constants)
        elif kind == 4:
            term = formulas.miyamoto_nagai(x2, y2, z2, constants)
        elif kind == 5:
            term = formulas.logarithmic(x2, y2, z2, constants)
        elif kind == 6:
            term = formulas.kuzmin_kutuzov(x2, y2, z2, constants)
        else:
            term = formulas.ferrers(x2, y2, z2, constants)
        total, by_x, by_y, by_z = total + term[0], by_x + term[1] * x, by_y + term[2] * y, by_z + term[3] * z
    if len(field.table.patches):
        term = tabulated(x, y, z, field.table)
        total, by_x, by_y, by_z = total + term[0], by_x + term[1], by_y + term[2], by_z + term[3]
    return total, by_x, by_y, by_z


@compiled_as(_sum_of_terms)
def gravity(x: Real, y: Real, z: Real, field: Any) -> tuple[Real, Real, Real, Real]:
    """Φ, ∂Φ/∂x, ∂Φ/∂y and ∂Φ/∂z. A kernel that Python runs may be given any object with this method."""
    return field.gravity(x, y, z)


@Packed
def double_evaluate(
    i: Real, work: Any, points: Array, out: Array, strays: Array, field: Field, inner: float, outer: float
) -> None:
    """Φ if `out` has one column, or else the acceleration.

    It is NaN unless the radius is from `inner` to `outer`, and then the one number in `strays` becomes 1.
    """
    x, y, z = take(points, i, 0), take(points, i, 1), take(points, i, 2)
    found, r2 = gravity(x, y, z, field), x * x + y * y + z * z
    stray = (r2 < inner * inner) | (r2 > outer * outer)
    if anywhere(stray):
        put(strays, 0.0, 0, 1.0, stray)
    sign = where(stray, np.nan, where(r2 >= 0, 1.0, np.nan))
    if out.shape[1] == 1:
        put(out, i, 0, sign * found[0], True)
    else:
        put(out, i, 0, -sign * found[1], True)
        put(out, i, 1, -sign * found[2], True)
        put(out, i, 2, -sign * found[3], True)
