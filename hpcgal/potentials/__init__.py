"""Mass models of galaxies: axisymmetric, triaxial and turning; from formulae, densities, snapshots or other libraries.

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
from hpcgal.potentials.bars import BoxyBulge, LongBar
from hpcgal.potentials.base import Composite, Potential
from hpcgal.potentials.disc import Disc
from hpcgal.potentials.ferrers import Ferrers
from hpcgal.potentials.milky_way import hunter2024, mcmillan2011, mcmillan2017
from hpcgal.potentials.spheroids import Einasto, NuclearDisc, Spheroid
from hpcgal.potentials.wrapped import Wrapped, from_agama, from_gala, from_galpy

__all__ = [
    "NFW",
    "BoxyBulge",
    "Composite",
    "Disc",
    "Einasto",
    "Ferrers",
    "Hernquist",
    "Isochrone",
    "KuzminKutuzov",
    "Logarithmic",
    "LongBar",
    "MiyamotoNagai",
    "NuclearDisc",
    "Plummer",
    "Potential",
    "Spheroid",
    "Wrapped",
    "from_agama",
    "from_gala",
    "from_galpy",
    "hunter2024",
    "mcmillan2011",
    "mcmillan2017",
]
