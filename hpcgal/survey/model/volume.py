"""Points that fill the survey's part of phase space, for 1/A (McMillan & Binney 2013, eq. 28) and for mocks."""

import warnings
from typing import NamedTuple

import numpy as np

from hpcgal.errors import InputError
from hpcgal.observations.frames import direction
from hpcgal.observations.luminosity import distance_at, modulus
from hpcgal.survey.data.observer import MAX_DISTANCE, SunInPotential, Survey
from hpcgal.survey.model.populations import BADLY_MEASURED, LocalPopulations
from hpcgal.survey.model.quasi_random import TabulatedDensities, long_tailed

DIMENSIONS = 7
B_CELLS, L_CELLS, NODES = 32, 8, 257  # powers of two, whose edges fall on those of Sobol's strata
TEMPERING = 0.7  # the power of f_S's star counts by which positions are drawn; below 1, it bounds the weights
HALO_SHARE = 1e-4


class VolumePoints(NamedTuple):
    """The mean of `weight` times f is the share of all stars that the survey holds, 1/A."""

    xv: np.ndarray
    weight: np.ndarray
    outliers: np.ndarray  # the same, for each outlier population in place of f
    l: np.ndarray
    b: np.ndarray
    distance: np.ndarray
    mag: np.ndarray


class SurveyVolume:
    """Draws b, then l, then distance from tables of f_S's star counts, then a magnitude and a velocity."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        limits, luminosity = survey.selection, survey.luminosity
        far = min(float(distance_at(limits.mag_max - luminosity.brightest)), limits.distance_max or MAX_DISTANCE)
        near = max(float(distance_at(limits.mag_min - luminosity.faintest)), min(far / 500, 2e-3))
        if near >= far:
            raise InputError(f"selection: no star of the luminosity function is within its limits and {far:g} kpc")
        self._near, self._depth = near, np.log(far / near)
        nodes, coarse = np.linspace(0, 1, NODES), np.linspace(0, 1, 33)
        b_middles, l_middles = ((np.arange(cells) + 0.5) / cells for cells in (B_CELLS, L_CELLS))
        self._b = TabulatedDensities(
            self._counts(nodes[:, None], l_middles, coarse).sum(axis=(1, 2))[None] ** TEMPERING
        )
        b_shares = self._b.draw(0, b_middles)[0][:, None]
        self._l = TabulatedDensities(self._counts(b_shares, coarse, coarse).sum(axis=2) ** TEMPERING)
        l_shares = self._l.draw(np.arange(B_CELLS)[:, None], l_middles)[0]
        self._distance = TabulatedDensities(self._counts(b_shares, l_shares, nodes).reshape(-1, NODES) ** TEMPERING)

    def draw(self, u: np.ndarray) -> VolumePoints:
        """One point for each column of `u`, which holds DIMENSIONS numbers in (0, 1)."""
        sun, selection = self.survey.sun, self.survey.selection
        u_distance, u_vz, u_vphi, u_b, u_vr, u_l, u_mag = u
        b_cell, l_cell = (u_b * B_CELLS).astype(np.intp), (u_l * L_CELLS).astype(np.intp)
        b_share, b_density = self._b.draw(0, u_b)
        l_share, l_density = self._l.draw(b_cell, u_l)
        depth_share, depth_density = self._distance.draw(b_cell * L_CELLS + l_cell, u_distance)
        l, b, distance = selection.longitude(l_share), selection.latitude(b_share), self._distance_at(depth_share)
        too_bright, visible = self._visible(distance)
        mag = self.survey.luminosity.quantile(too_bright + u_mag * visible) + modulus(distance)
        weight = selection.solid_angle * self._depth * distance**3 * visible / (b_density * l_density * depth_density)
        if selection.completeness:
            weight *= selection.completeness(l, b, mag)

        position = sun.position(sun.level(direction(l, b)), distance)
        place = LocalPopulations(sun, position)
        velocity, jacobian = _velocities(place, sun, u_vr, u_vphi, u_vz)
        densities = [sum(part.density for part in parts) for parts in place.outliers()]
        outliers = weight * np.array(densities + [place.disc_density] * len(BADLY_MEASURED))
        return VolumePoints(np.vstack([position, velocity]), weight * jacobian, outliers, l, b, distance, mag)

    def _distance_at(self, share: np.ndarray) -> np.ndarray:
        return self._near * np.exp(self._depth * share)

    def _visible(self, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares of the stars at a distance that are too bright, and that are within the magnitude limits."""
        limits, brighter = self.survey.selection, self.survey.luminosity.brighter_than
        dimming = modulus(distance)
        too_bright = brighter(limits.mag_min - dimming)
        return too_bright, brighter(limits.mag_max - dimming) - too_bright

    def _counts(self, b_shares: np.ndarray, l_shares: np.ndarray, depth_shares: np.ndarray) -> np.ndarray:
        sun, selection = self.survey.sun, self.survey.selection
        l, b = np.broadcast_arrays(selection.longitude(l_shares), selection.latitude(b_shares))
        distance = self._distance_at(depth_shares)
        place = LocalPopulations(sun, sun.position(sun.level(direction(l, b))[..., None], distance))
        return (place.disc_density + HALO_SHARE * place.halo_density) * distance**3 * self._visible(distance)[1]


def _velocities(
    place: LocalPopulations, sun: SunInPotential, u_vr: np.ndarray, u_vphi: np.ndarray, u_vz: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Velocities, and the volume of velocity space that each stands for."""
    _, rotation, (sigma_r, sigma_phi, sigma_z) = place.blend()
    (radial, radial_jacobian), (vertical, vertical_jacobian) = long_tailed(u_vr), long_tailed(u_vz)
    azimuthal, azimuthal_jacobian = long_tailed(u_vphi, skew=0.3)
    azimuthal = rotation + sigma_phi * azimuthal
    # Stars that lag come from the inner disc, which is hotter.
    dispersion_scale = np.exp(np.clip((rotation - azimuthal) / sun.circular_speed, -0.3, 1))
    velocity = place.cartesian(dispersion_scale * sigma_r * radial, azimuthal, dispersion_scale * sigma_z * vertical)
    jacobian = dispersion_scale**2 * sigma_r * sigma_phi * sigma_z
    return velocity, jacobian * radial_jacobian * azimuthal_jacobian * vertical_jacobian


class SobolSet:
    """One of a seed's independent scramblings of Sobol's sequence, read onwards from point `start`."""

    def __init__(self, seed: int, number: int, start: int = 0) -> None:
        from scipy.stats.qmc import Sobol

        self._engine = Sobol(DIMENSIONS, seed=np.random.default_rng([seed, number, DIMENSIONS]))
        if start:
            self._engine.fast_forward(start)

    def take(self, count: int) -> np.ndarray:
        # A rank's share need not be a power of two, as the whole set is.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return np.ascontiguousarray(self._engine.random(count).T) + 2.0**-31
