"""Each star's sightline in panels, with the integrals of motion that a torus needs to matter in each."""

import numpy as np

from hpcgal.observations.luminosity import modulus
from hpcgal.potentials import Potential
from hpcgal.runtime.single import f32
from hpcgal.survey.data.catalogue import StarCatalogue
from hpcgal.survey.data.observer import Survey
from hpcgal.survey.model.populations import LocalPopulations
from hpcgal.survey.model.sightlines import Sightlines
from hpcgal.survey.model.tori.kernels import Panels
from hpcgal.units import KMS_PER_KPC_MASYR

TOGETHER = 512  # stars
TRIAL_NODES = 128
TEMPERING = 0.8  # the power of f_S by which a star's distances are judged
RARE = 1e-3  # the weight of the outliers beside f_S
PER_RADIUS, PER_PARALLAX_ERROR = 0.6, 15  # a panel's greatest length in these units, over `step`
MIN_RADIUS = 0.3  # kpc; panels shrink no further towards the axis
UNMEASURED = 1e4  # km/s, as an error


def panels_of(stars: StarCatalogue, survey: Survey, potential: Potential, reach: float, step: float) -> Panels:
    """`step` is a panel's greatest length in ln distance, and `reach` the largest misfit that counts."""
    parts: list[tuple] = [(np.zeros(1, int), np.empty((0, 5), f32), np.empty((0, 16), f32), np.empty((0, 15), f32))]
    for start in range(0, len(stars), TOGETHER):
        some = stars[start : start + TOGETHER]
        owner, distance, allowed = _Lines(some, survey).divide(reach, step)
        lines, first = _Lines(some[owner], survey), np.flatnonzero(np.diff(owner, prepend=-1))
        following = np.arange(len(owner)) + (np.diff(owner, append=-1) == 0)
        ends = distance[:, None] + (distance[following] - distance)[:, None] * [0, 0.5, 1]
        limits = lines.limits(ends, np.maximum(allowed, allowed[following]), potential)
        momenta = np.minimum.reduceat(limits[:, 0], first), np.maximum.reduceat(limits[:, 1], first)
        rows = np.column_stack([lines.constants()[first], *momenta])
        parts.append((np.bincount(owner), *(part.astype(f32) for part in (rows, lines.knots(ends[:, :1]), limits))))
    counts, *arrays = map(np.concatenate, zip(*parts, strict=True))
    return Panels(np.cumsum(counts), *arrays)


class _Lines(Sightlines):
    def divide(self, reach: float, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each knot's star and distance, and the χ² that is left there for the velocities."""
        even = np.linspace(0, 1, TRIAL_NODES)
        ln_distance = np.log(self._near) + self._depth * even
        ln_discs, *ln_outliers = self._ln_sampling_densities(np.exp(ln_distance))
        ln_sampling = np.logaddexp(ln_discs, np.log(RARE) + np.logaddexp(*ln_outliers))
        allowed = reach**2 - 2 * TEMPERING * (ln_sampling.max(axis=1, keepdims=True) - ln_sampling)

        distance = np.exp(ln_distance)
        radius = np.maximum(self._place(distance).radius, MIN_RADIUS)
        sharpness = np.where(self._known[0], 1 / (distance * self._parallax_error + 1e-30), 0)
        density = np.maximum(np.maximum(1, distance / radius / PER_RADIUS), sharpness / PER_PARALLAX_ERROR) / step
        counted = np.cumsum(density * self._depth / (TRIAL_NODES - 1), axis=1)
        owners, distances, budgets = [], [], []
        for star, (places, along, left) in enumerate(zip(distance, counted, allowed, strict=True)):
            near, far = np.clip(np.flatnonzero(left > 0)[[0, -1]] + [-1, 1], 0, TRIAL_NODES - 1)
            knots = np.linspace(along[near], along[far], 2 + int(along[far] - along[near]))
            owners.append(np.full(len(knots), star))
            distances.append(np.interp(knots, along, places))
            budgets.append(np.interp(knots, along, left))
        return np.hstack(owners), np.hstack(distances), np.maximum(np.hstack(budgets), 0)

    def constants(self) -> np.ndarray:
        per_error = self._known[0] / np.where(self._known[0], self._parallax_error, 1)
        widths = np.sqrt(2 * np.pi) * np.array([self._parallax_error, *self._errors])
        norm = 1 / np.where([self._known[0], *self._measured], widths, 1).prod(axis=0)
        return np.hstack([self._parallax * per_error, per_error, norm])

    def knots(self, distance: np.ndarray) -> np.ndarray:
        place = self._place(distance)
        columns = [distance, place.radius, place.z, self._survey.luminosity(self._mag - modulus(distance))]
        for index, (seen, _) in enumerate(self._seen(distance)):
            measured, (outwards, azimuthal, upwards) = self._measured[index], place.cylindrical(self._axes[index])
            per_error = measured / np.where(measured, self._errors[index] * (KMS_PER_KPC_MASYR if index else 1), 1)
            columns += [per_error * part for part in (outwards, upwards, -azimuthal / place.radius, seen)]
        return np.hstack(columns)

    def limits(self, distance: np.ndarray, allowed: np.ndarray, potential: Potential) -> np.ndarray:
        """Of all velocities within χ² = `allowed`, at the ends and the middle of each panel."""
        place, (seen, errors) = self._place(distance), np.array(self._seen_in_full(distance)).swapaxes(0, 1)
        axes = np.array([np.broadcast_arrays(*place.cylindrical(axis)) for axis in self._axes]).swapaxes(0, 1)
        errors = np.where(self._measured, errors * np.sqrt(allowed)[:, None], UNMEASURED)
        low, high = _extremes(-place.radius * axes[1], seen, errors)
        slowest, fastest = _squared_speeds(axes[0], axes[2], seen, errors)
        phi = potential.potential_at(place.radius, place.z)

        spin = 0.5 / place.radius**2
        squares = np.array([np.clip(0, low, high) ** 2, np.maximum(low**2, high**2)])
        level = phi + squares * (spin - spin[:, 1:2])
        energies = level.min(axis=(0, 2)) + slowest / 2, level.max(axis=(0, 2)) + fastest / 2
        height = np.abs(np.clip(0, place.z.min(axis=1), place.z.max(axis=1)))
        radii = place.radius.min(axis=1), place.radius.max(axis=1)
        across = self._limits_across(place, phi, axes[1], seen, errors)
        return np.column_stack([low, high, spin[:, 1], *energies, height, *radii, allowed, *across])

    def _limits_across(
        self, place: LocalPopulations, phi: np.ndarray, azimuthal: np.ndarray, seen: np.ndarray, errors: np.ndarray
    ) -> list[np.ndarray]:
        """What the proper motion alone adds to L_z and to E − Ω L_z, in a frame that turns with the disc at Ω."""
        omega = -self._survey.sun.circular_speed / np.maximum(place.radius[:, 1:2], MIN_RADIUS)
        motion, lever = (seen + omega * place.radius * azimuthal)[1:], -place.radius * azimuthal
        momenta = _extremes(lever[1:], motion, errors[1:], omega * place.radius**2)
        first, second = np.eye(2)[..., None, None]
        slowest, fastest = _squared_speeds(first, second, motion, errors[1:])
        level = phi - (omega * place.radius) ** 2 / 2
        return [
            omega,
            2 * lever[0, :, 1] ** 2,
            *momenta,
            level.min(axis=1) + slowest / 2,
            level.max(axis=1) + fastest / 2,
        ]

    def _seen_in_full(self, distance: np.ndarray) -> list:
        return [np.broadcast_arrays(seen, error, distance)[:2] for seen, error in self._seen(distance)]

    def _place(self, distance: np.ndarray) -> LocalPopulations:
        return LocalPopulations(self._survey.sun, self._survey.sun.position(self._axes[0], distance))


def _extremes(parts: np.ndarray, seen: np.ndarray, errors: np.ndarray, offset: np.ndarray | float = 0) -> np.ndarray:
    """The least and largest value in each panel, as columns, of a linear function of the measured velocities."""
    mean, margin = offset + (parts * seen).sum(axis=0), np.sqrt(((parts * errors) ** 2).sum(axis=0))
    return np.array([(mean - margin).min(axis=1, keepdims=True), (mean + margin).max(axis=1, keepdims=True)])


def _squared_speeds(first: np.ndarray, second: np.ndarray, seen: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Bounds on the square of the speed in the plane of two axes, from a box that points along the velocity."""
    heading = np.arctan2((second * seen).sum(axis=0), (first * seen).sum(axis=0))[:, 1:2]
    cos, sin = np.cos(heading), np.sin(heading)
    ahead, aside = (_extremes(axis, seen, errors) for axis in (cos * first + sin * second, cos * second - sin * first))
    return np.array([np.maximum(ahead[0], 0) ** 2, (ahead**2).max(axis=0) + (aside**2).max(axis=0)])[..., 0]
