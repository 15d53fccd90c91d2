"""Published mass models of the Milky Way."""

import math
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.analytic import NFW, Plummer
from hpcgal.potentials.bars import BoxyBulge, LongBar
from hpcgal.potentials.base import TURNING, Composite, refuse_unknown
from hpcgal.potentials.component import number
from hpcgal.potentials.disc import Disc
from hpcgal.potentials.spheroids import Einasto, NuclearDisc, Spheroid

# McMillan & Binney (2013), by the thin disc's R_d.
# Thin disc: Σ₀. Thick disc: R_d, Σ₀. Bulge: ρ₀. Halo: ρ₀, r_h. In kpc, M☉/pc² and M☉/pc³.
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
    """The axisymmetric Galaxy of McMillan & Binney (2013), their Table 1, with the Sun at 8.5 kpc.

    Parameters
    ----------
    z_d : float
        The thin disc's scale height, and a third of the thick disc's, in kpc.
    R_d : float
        The thin disc's scale length, in kpc. It picks a member of their Table 4, in which every part is refitted.
    **changes
        Then replace single parameters, such as `halo_scale_radius`.

    Returns
    -------
    Composite
        With the parts `thin`, `thick`, `bulge` and `halo`.

    Examples
    --------
    >>> print(mcmillan2011().circular_speed(8.5).round(2))
    244.37
    """
    z_d, R_d = number(z_d, "kpc", "z_d"), number(R_d, "kpc", "R_d")
    thin_sigma, thick_length, thick_sigma, bulge_rho, halo_rho, halo_radius = _member(R_d)
    galaxy = Composite(
        thin=Disc(1e6 * thin_sigma, R_d, z_d),
        thick=Disc(1e6 * thick_sigma, thick_length, 3 * z_d),
        bulge=Spheroid(1e9 * bulge_rho, 0.075, inner_slope=0, outer_slope=1.8, axis_ratio=0.5, cutoff_radius=2.1),
        halo=NFW(1e9 * halo_rho, halo_radius),
    )
    refuse_unknown(changes, ["z_d", "R_d", *galaxy.parameters, *TURNING])
    return galaxy.changed(**changes)


def mcmillan2017(**changes: Any) -> Composite:
    """The best-fitting axisymmetric Galaxy of McMillan (2017), with gas.

    Parameters
    ----------
    **changes
        Replace single parameters, such as `thin_scale_height`.

    Returns
    -------
    Composite
        With the parts `thin`, `thick`, `atomic_gas`, `molecular_gas`, `bulge` and `halo`.

    Examples
    --------
    >>> print(mcmillan2017(halo_scale_radius=20).circular_speed(8.2).round())
    235.0
    """
    return Composite(
        thin=Disc(8.95679e8, 2.49955, 0.3),
        thick=Disc(1.83444e8, 3.02134, 0.9),
        atomic_gas=Disc(5.31319e7, 7, 0.085, hole_radius=4, profile="sech2"),
        molecular_gas=Disc(2.17995e9, 1.5, 0.045, hole_radius=12, profile="sech2"),
        bulge=Spheroid(9.8351e10, 0.075, inner_slope=0, outer_slope=1.8, axis_ratio=0.5, cutoff_radius=2.1),
        halo=NFW(8.53702e6, 19.5725),
    ).changed(**changes)


def hunter2024(**changes: Any) -> Composite:
    """The barred Galaxy of Hunter et al. (2024), without its spiral arms.

    The bar is that of Sormani et al. (2022). It lies along x, turns at 37.5 km/s/kpc, and has a `bar_angle` of 0.44
    radians, or 25.2°.

    Parameters
    ----------
    **changes
        Replace single parameters, such as `bulge_mass`, `pattern_speed` or `bar_angle`.

    Returns
    -------
    Composite
        With the parts `black_hole`, `nuclear_cluster`, `nuclear_disc`; `bulge`, `bar` and `long_bar`, which are
        triaxial; and `thin`, `thick`, `atomic_gas`, `molecular_gas` and `halo`.

    Examples
    --------
    >>> galaxy = hunter2024()
    >>> print(galaxy.pattern_speed, galaxy.circular_speed([2, 8.2]).round())
    37.5 [196. 229.]
    """
    # The masses are those of the published central densities, and the cluster's density is that of its 6.1e7 M☉.
    alpha = 0.1704
    return Composite(
        black_hole=Plummer(4.1e6, 1e-3),
        nuclear_cluster=Spheroid(
            9.044278e13, 0.0059, inner_slope=0.71, outer_slope=4, axis_ratio=0.73, cutoff_radius=0.1
        ),
        nuclear_disc=NuclearDisc(6.398323e8),
        bulge=BoxyBulge(1.2765816e10),
        bar=LongBar(
            3.332705e9,
            scale_length=5.36363324,
            scale_width=0.958522229,
            scale_height=0.610542494,
            boxiness=0.96964522,
            sharpness=3.05125124,
            cutoff_radius=3.19043585,
            cutoff_sharpness=16.7310332,
            hole_radius=0.558255674,
            hole_sharpness=3.19575493,
        ),
        long_bar=LongBar(
            2.154502e9,
            scale_length=0.477961423,
            scale_width=0.266853061,
            scale_height=0.25151692,
            boxiness=1.87882599,
            sharpness=0.98013671,
            hole_radius=7.60708626,
            hole_sharpness=1.62966434,
            inner_edge_radius=2.20415408,
            inner_edge_sharpness=27.2907665,
        ),
        thin=Disc(1.332e9, 2.0, 0.3, hole_radius=2.7),
        thick=Disc(8.97e8, 2.8, 0.9, hole_radius=2.7),
        atomic_gas=Disc(5.81e7, 7, 0.085, hole_radius=4, profile="sech2"),
        molecular_gas=Disc(2.68e9, 1.5, 0.045, hole_radius=12, profile="sech2"),
        # Published as 2.774e11 exp(−(r / 8.682e-6 kpc)^α).
        halo=Einasto(2.774e11 * math.exp(-2 / alpha), 8.682e-6 * (2 / alpha) ** (1 / alpha), alpha),
    ).changed(**{"pattern_speed": 37.5, "bar_angle": math.degrees(0.44)} | changes)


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
