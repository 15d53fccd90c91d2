"""Mass models of galaxies: axisymmetric, triaxial and turning; from formulae, densities, snapshots or other libraries.

Importing this package loads neither SciPy nor numba.
"""

from hpcgal.potentials.adapters.agama import from_agama, to_agama
from hpcgal.potentials.adapters.gala import from_gala
from hpcgal.potentials.adapters.galpy import from_galpy, to_galpy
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
from hpcgal.potentials.density_function import from_density
from hpcgal.potentials.disc import Disc
from hpcgal.potentials.ferrers import Ferrers
from hpcgal.potentials.milky_way import hunter2024, mcmillan2011, mcmillan2017
from hpcgal.potentials.particles import from_snapshot
from hpcgal.potentials.spheroids import Einasto, NuclearDisc, Spheroid
from hpcgal.potentials.wrapped import Wrapped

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
    "from_density",
    "from_gala",
    "from_galpy",
    "from_snapshot",
    "hunter2024",
    "mcmillan2011",
    "mcmillan2017",
    "to_agama",
    "to_galpy",
]
