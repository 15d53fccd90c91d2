"""The tilt term of Zhang et al. (2013), eq. 1.

If ν⟨vR vz⟩ falls with R as exp(−R/L), it takes (1/L − 1/R)⟨vR vz⟩ off |K_z|. The first factor is `tilt_gradient`.
"""

from dataclasses import dataclass

import numpy as np

from hpcgal.inference.space import Parameter
from hpcgal.jeans.data.cells import CellSums, HeightCells
from hpcgal.jeans.data.populations import MIN_STARS
from hpcgal.jeans.model.force_laws import with_normal_prior
from hpcgal.jeans.settings import Settings

TILT_GRADIENT = "tilt_gradient"
COEFFICIENT_PRIOR = 3000.0  # (km/s)²/kpc, a weak prior on the coefficients


def tilt_basis(z: np.ndarray) -> np.ndarray:
    """⟨vR vz⟩ is 0 in the plane, and its slope may change with height. Two basis functions, along the last axis."""
    return np.stack([z, z * z / (1 + z)], axis=-1)


@dataclass(frozen=True)
class TiltTerm:
    """Each population's ⟨vR vz⟩, in `tilt_basis`. `whitening` turns a change of coefficients into standard errors."""

    coefficients: np.ndarray
    whitening: np.ndarray
    parameters: list[Parameter]  # none if the term is left out


def fit_tilt(cells: HeightCells, sums: CellSums, settings: Settings) -> TiltTerm:
    count, tilt = len(sums["tilted"]), settings.tilt
    if not tilt.include or sums["tilted"].sum() < MIN_STARS:
        return TiltTerm(np.zeros((count, 2)), np.tile(np.eye(2), (count, 1, 1)), [])
    basis, coefficients, whitening = tilt_basis(cells.centres), [], []
    for stars, cross, square in zip(sums["tilted"], sums["cross"], sums["cross2"], strict=True):
        ridge = max(square.sum() / max(stars.sum(), 1), 1) / COEFFICIENT_PRIOR**2 * np.eye(2)
        inverse = np.linalg.inv(basis.T * stars @ basis + ridge)
        coefficients.append(inverse @ basis.T @ cross)
        covariance = inverse @ (basis.T * square @ basis + COEFFICIENT_PRIOR**2 * ridge @ ridge) @ inverse
        whitening.append(np.linalg.inv(np.linalg.cholesky(covariance)))
    mean, error = 1 / tilt.scale_length - 1 / settings.sun.distance, tilt.scale_length_error / tilt.scale_length**2
    return TiltTerm(
        np.array(coefficients), np.array(whitening), [with_normal_prior(TILT_GRADIENT, mean, error, "1/kpc")]
    )
