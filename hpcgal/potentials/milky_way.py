"""The Galaxy of McMillan & Binney (2013): their Table 1, and the family of their Table 4."""

from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.analytic import NFW
from hpcgal.potentials.base import Composite, refuse_unknown
from hpcgal.potentials.component import number
from hpcgal.potentials.solved import Disc, Spheroid

# Thin disc: R_d, Σ₀. Thick disc: R_d, Σ₀. Bulge: ρ₀. Halo: ρ₀, r_h. In kpc, M☉/pc² and M☉/pc³.
TABLE_4 = {
    2.25: (740.3, 2.62, 161.7, 86.1, 0.0271, 12.5),
    2.50: (704.1, 2.92, 163.4, 86.5, 0.0214, 13.8),
    2.75: (851.3, 3.21, 199.8, 92.4, 0.0127, 17.0),
    3.00: (753.0, 3.50, 182.0, 94.1, 0.0125, 17.0),
    3.25: (673.8, 3.79, 165.0, 98.7, 0.0232, 11.7),
    3.50: (505.8, 4.08, 128.5, 99.7, 0.0322, 10.4),
    3.75: (410.5, 4.38, 103.7, 99.4, 0.0613, 7.5),
}


def mcmillan2011(*, z_d: Any = 0.3, R_d: Any = 3.0, **changes: Any) -> Composite:
    """Parts `thin`, `thick`, `bulge` and `halo`.

    `z_d` is the thin disc's scale height, and a third of the thick disc's. `R_d` picks a member of Table 4, in which
    every part is refitted. `changes` then replace single parameters, such as `halo_scale_radius`.
    """
    z_d, R_d = number(z_d, "kpc", "z_d"), number(R_d, "kpc", "R_d")
    thin_sigma, thick_length, thick_sigma, bulge_rho, halo_rho, halo_radius = _member(R_d)
    galaxy = Composite(
        thin=Disc(1e6 * thin_sigma, R_d, z_d),
        thick=Disc(1e6 * thick_sigma, thick_length, 3 * z_d),
        bulge=Spheroid(1e9 * bulge_rho, 0.075, inner_slope=0, outer_slope=1.8, axis_ratio=0.5, cutoff_radius=2.1),
        halo=NFW(1e9 * halo_rho, halo_radius),
    )
    refuse_unknown(changes, ["z_d", "R_d", *galaxy.parameters])
    return galaxy.changed(**changes)


def _member(R_d: float) -> tuple[float, ...]:
    if R_d in TABLE_4:
        return TABLE_4[R_d]
    if not min(TABLE_4) < R_d < max(TABLE_4):
        raise InputError(
            f"R_d: the refitted family spans {min(TABLE_4)} to {max(TABLE_4)} kpc (given: {R_d}); "
            "thin_scale_length changes that length alone"
        )
    from scipy.interpolate import CubicSpline

    # A spline is linear in the logs, so it keeps the products of parameters that the fits hold fixed.
    return tuple(np.exp(CubicSpline(list(TABLE_4), np.log(list(TABLE_4.values())), bc_type="natural")(R_d)))
