"""The potential of the user's own density."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Symmetry
from hpcgal.potentials.shape import force_errors, implies, scattered_points, symmetry_of
from hpcgal.potentials.wrapped import Function, call, points_of

if TYPE_CHECKING:
    from hpcgal.potentials.expansion import Expansion

RESOLUTIONS = 0.6, 1, 2, 4
SETTLED, UNRESOLVED = 2e-3, 2e-2  # the change in force between two resolutions
LARGEST = 3e6  # coefficients: the next grid would take minutes and gigabytes
ASYMMETRY = 1e-5  # of the density


def from_density(density: Function, *, symmetry: Symmetry | None = None) -> Expansion:
    """Solve Poisson's equation for any density: a spheroid, a thin disc, a bar, or all of them at once.

    The grid follows the density, and is refined until the forces settle.

    Parameters
    ----------
    density : function
        Takes positions in kpc, of shape (n, 3), and returns M☉/kpc³ or a quantity. It must be finite from 1e-8 to
        1e7 kpc, shallower than r⁻² at the centre, and steeper far away.
    symmetry : {"axisymmetric", "triaxial", "bisymmetric", "none"}, optional
        By default, the highest that the density is found to have. One that it lacks is refused.

    Returns
    -------
    Potential
        With the density's total as its `mass`.

    Examples
    --------
    >>> bar = from_density(lambda x: 1e9 * np.exp(-np.sqrt(x**2 @ [1, 4, 16])))
    >>> print(bar.symmetry, f"{bar.mass:.4e}")
    triaxial 3.1416e+09
    """
    from hpcgal.potentials.sampling import extent_of, solve

    if not callable(density):
        raise InputError("density: must be a function of positions, shape (n, 3)")
    checked = _Checked(density)
    extent = extent_of(checked.finite, "none")
    points = scattered_points(4000, np.exp(max(extent.inner, extent.body[0] - 3)), np.exp(extent.outer))
    values, r2 = checked.at(points), (points**2).sum(axis=1)
    found = symmetry_of(
        checked.at, points, values, ASYMMETRY * (np.abs(values) + 1e-3 * np.abs(values * r2).max() / r2)
    )
    if symmetry is not None and not implies(found, symmetry):
        raise InputError(
            f"symmetry: the density is not {symmetry}; its symmetry is '{found}'. Leave `symmetry` out, and call "
            ".axisymmetrised() on the result if you want its mean over azimuth"
        )

    points = scattered_points(400, np.exp(extent.body[0] - 1), np.exp(extent.body[1] + 1))
    previous = None
    for resolution in RESOLUTIONS:
        solution = solve(checked.finite, symmetry or found, resolution, extent, may_jump=True)
        forces = np.column_stack(solution.gradient_xyz(*points.T))
        change = np.inf if previous is None else np.quantile(force_errors(previous, forces, points), 0.99)
        if change < SETTLED or (previous is not None and solution.size > LARGEST):
            break
        previous = forces
    if change > UNRESOLVED:
        raise InputError(
            f"density: is too sharp to be resolved; on the finest grids its forces still differ by {change:.0%}. "
            "Smooth its edges, turn a tilted disc into the plane z = 0, or add small clumps as parts of their own"
        )
    solution.exact_density = checked
    return solution


@dataclass(frozen=True)
class _Checked:
    function: Function

    def __call__(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self.at(points_of(x, y, z))

    def at(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # exponentials overflow harmlessly far away
            return call(self.function, points, "Msun/kpc3", "density")

    def finite(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        values = self(x, y, z)
        if not (good := np.isfinite(values)).all():
            place = ", ".join(f"{each:.3g}" for each in points_of(x, y, z)[~good][0])
            raise InputError(f"density: is {values[~good][0]} at ({place}) kpc; return 0 where there is no mass")
        return values
