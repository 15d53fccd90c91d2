"""Values on the mesh, taken apart by their parities: whether they are even (1) or odd (−1) in z, x and y.

A symmetry is the parities that it allows. Work on one part needs only an octant of the mesh.
"""

from collections.abc import Callable
from itertools import product

from hpcgal.runtime.devices import Array, Device

Parities = tuple[int, ...]
Symmetry = tuple[Parities, ...]

NO_SYMMETRY: Symmetry = tuple(product((1, -1), repeat=3))
HALF_TURN: Symmetry = tuple(parities for parities in NO_SYMMETRY if parities[1] == parities[2])  # about z
TRIAXIAL: Symmetry = ((1, 1, 1),)


def by_parts(
    device: Device, values: Array, symmetry: Symmetry, work: Callable[[Array, Parities], Array], known: Parities = ()
) -> Array:
    """Fold the values into each allowed part, a signed sum of eight octants, and unfold what `work` makes of it."""
    if (axis := len(known)) == 3:
        return work(values, known)
    before, half = (slice(None),) * axis, values.shape[axis] // 2
    upper, lower = (*before, slice(half, None)), (*before, slice(half - 1, None, -1))
    whole, xp = device.xp.empty(values.shape), device.xp
    parts = {
        sign: by_parts(device, fold(values[upper], values[lower]), symmetry, work, (*known, sign))
        for sign, fold in ((1, xp.add), (-1, xp.subtract))
        if any(parities[: axis + 1] == (*known, sign) for parities in symmetry)
    }
    even, odd = parts.get(1, 0), parts.get(-1, 0)
    xp.add(even, odd, out=whole[upper])
    xp.subtract(even, odd, out=whole[lower])
    return whole


def symmetrised(device: Device, values: Array, symmetry: Symmetry) -> Array:
    return by_parts(device, values, symmetry, lambda octant, _: octant / 8)
