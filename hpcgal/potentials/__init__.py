"""Gravitational potentials: axisymmetric models of galaxies, and the tables that kernels read.

Importing this package loads neither SciPy nor numba.
"""

from hpcgal.potentials.analytic import (
    NFW,
    Hernquist,
    Isochrone,
    KuzminKutuzov,
    Logarithmic,
    MiyamotoNagai,
    Plummer,
)
from hpcgal.potentials.base import Composite, Potential
from hpcgal.potentials.milky_way import mcmillan2011
from hpcgal.potentials.solved import Disc, Spheroid
from hpcgal.potentials.wrapped import Wrapped, from_agama, from_gala, from_galpy

__all__ = [
    "NFW",
    "Composite",
    "Disc",
    "Hernquist",
    "Isochrone",
    "KuzminKutuzov",
    "Logarithmic",
    "MiyamotoNagai",
    "Plummer",
    "Potential",
    "Spheroid",
    "Wrapped",
    "from_agama",
    "from_gala",
    "from_galpy",
    "mcmillan2011",
]
