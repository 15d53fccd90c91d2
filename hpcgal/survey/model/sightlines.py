"""Each star's sample points: its possible distances and velocities, given what was measured.

See McMillan & Binney (2013), eqs. 29-32.
Distance is the variable, so a parallax is never inverted. At a given distance the three velocity components are
independent, along the line of sight and the two axes of the proper motion's error ellipse.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hpcgal.observations.frames import dot, motion_axes
from hpcgal.observations.luminosity import modulus
from hpcgal.survey.data.catalogue import CORRELATED, StarCatalogue
from hpcgal.survey.data.observer import Survey
from hpcgal.survey.model.populations import GaussianPopulation, LocalPopulations, along
from hpcgal.survey.model.quasi_random import TabulatedDensities, lattice, long_tailed
from hpcgal.units import KMS_PER_KPC_MASYR

HALVES = 2  # independent sets of points for each star, whose difference shows the noise
IMPORTANCE = 1.0, 0.7, 0.05, 0.05  # of distance, line-of-sight velocity and the proper motions
SHIFTS = HALVES * len(IMPORTANCE)
NODES = 40
PRECISE_VELOCITY = 8.0  # km/s; f changes little within a smaller error
BAD_PARALLAX = 3.0  # mas; the half-width of a Cauchy distribution
BAD_ERRORS = {(0, 0, 0, 60.0): 0.7, (0, 10.0, 10.0, 0): 0.3}  # added to those of MEASURED, and the share of each
TEMPERING = 0.7  # the power of f_S by which distances are drawn, unless the parallax is precise


class StarPoints(NamedTuple):
    """The sum of exp(`ln_weight`) f over a star's points, times exp(`ln_scale`), is its eq. 29 without A S."""

    xv: np.ndarray  # (6, stars, points)
    ln_weight: np.ndarray
    ln_scale: np.ndarray
    outliers: np.ndarray  # the same sum for each outlier population


def ln_gaussian(offset: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -0.5 * (offset**2 / variance + np.log(2 * np.pi * variance))


class Sightlines:
    """Arrays have a row for each star, and a column for each of its distances."""

    def __init__(self, stars: StarCatalogue, survey: Survey) -> None:
        self._stars, self._survey, self._mag = stars, survey, stars.mag[:, None]
        self._known = ~np.isnan(stars.values[..., None])
        values, errors = (np.where(self._known, part[..., None], 0) for part in (stars.values, stars.errors))
        self._parallax, self._parallax_error = values[0], errors[0]
        self._exact_parallax = self._known[0] & (errors[0] == 0)
        near, far = stars.distance_limits(survey.luminosity)
        self._near, self._depth = near[:, None], np.log(far / near)[:, None]

        # Given the error in parallax, the proper motions' errors have a shifted mean and a smaller covariance.
        with_ra, with_dec, between = stars.correlations[..., None]
        shift = errors[1] * with_ra, errors[2] * with_dec
        ra, dec = errors[1] ** 2 - shift[0] ** 2, errors[2] ** 2 - shift[1] ** 2
        mixed = errors[1] * errors[2] * between - shift[0] * shift[1]
        angle = np.where(mixed == 0, 0, np.arctan2(2 * mixed, ra - dec) / 2)
        cos, sin = np.cos(angle), np.sin(angle)

        def turned(east: np.ndarray, north: np.ndarray) -> list[np.ndarray]:
            return [cos * east + sin * north, cos * north - sin * east]

        east, north, away = (survey.sun.level(axis)[..., None] for axis in motion_axes(stars.l, stars.b))
        variances = (
            cos**2 * ra + 2 * cos * sin * mixed + sin**2 * dec,
            sin**2 * ra - 2 * cos * sin * mixed + cos**2 * dec,
        )
        self._axes = [away, *turned(east, north)]
        self._values, self._shifts = [values[3], *turned(values[1], values[2])], [0, *turned(*shift)]
        self._errors = [errors[3], *np.sqrt(np.maximum(variances, 0))]
        self._measured = self._known[[3, 1, 2]]

    def points(self, shifts: np.ndarray, count: int) -> StarPoints:
        """`count` points a star, in HALVES lattices moved by its column of `shifts`. Exact stars need only HALVES."""
        nodes = np.linspace(0, 1, NODES if count > HALVES else 2)
        ln_discs, *ln_outliers = self._ln_sampling_densities(self._near * np.exp(self._depth * nodes))
        ln_scale = np.max([ln_discs, *ln_outliers], axis=(0, 2))
        outliers = np.trapezoid(np.exp(np.array(ln_outliers) - ln_scale[:, None]), nodes)
        badly_measured = self._ln_badly_measured() if count > HALVES else np.full((2, len(ln_scale)), -np.inf)
        outliers = np.vstack([outliers, np.exp(np.minimum(badly_measured - ln_scale, 300))])
        precise_parallax = self._stars.precise_parallax[:, None]
        proposal = TabulatedDensities(
            np.exp(np.where(precise_parallax, 1, TEMPERING) * (ln_discs - ln_discs.max(axis=1, keepdims=True)))
        )

        shifts = shifts.reshape(-1, HALVES, len(ln_scale), 1).swapaxes(1, 2)
        u = (lattice(count // HALVES, IMPORTANCE)[:, None, None] + shifts).reshape(len(IMPORTANCE), -1, count)
        u = np.clip(u - np.floor(u), 1e-12, 1 - 1e-12)
        u[0] = np.where(precise_parallax, _folded(u[0]), u[0])
        share, density = proposal.draw(np.arange(len(ln_scale))[:, None], u[0])
        distance = self._near * np.exp(self._depth * share)
        ln_weight = self._ln_distance_factor(distance) - np.log(np.where(self._exact_parallax, 1, density) * count)

        position = self._survey.sun.position(self._axes[0], distance)
        place, velocity = LocalPopulations(self._survey.sun, position), np.zeros_like(position)
        for index, (seen, error) in enumerate(self._seen(distance)):
            speed, ln_jacobian = self._draw_speed(index, seen, error, place, u[1 + index])
            velocity += self._axes[index] * speed
            ln_weight += ln_jacobian
        return StarPoints(np.vstack([position, velocity]), ln_weight - ln_scale[:, None], ln_scale, outliers)

    def _ln_badly_measured(self) -> np.ndarray:
        """The integrals for each of BADLY_MEASURED. An absent or exact measurement cannot be bad."""
        stars, fallible = self._stars, self._stars.errors > 0
        ln_parallax, ln_velocity = np.full((2, len(stars)), -np.inf)
        if (some := fallible[0]).any():
            chosen, has_parallax = stars[some], np.array([[1], [0], [0], [0]], bool)
            blind = replace(
                chosen,
                values=np.where(has_parallax, np.nan, chosen.values),
                errors=np.where(has_parallax, np.nan, chosen.errors),
                correlations=chosen.correlations * [[0], [0], [1]],
            )
            distance, ln_discs = Sightlines(blind, self._survey)._disc_sampling_density()
            cauchy = BAD_PARALLAX / np.pi / (BAD_PARALLAX**2 + (chosen.values[0, :, None] - 1 / distance) ** 2)
            ln_parallax[some] = _ln_integral(ln_discs + np.log(cauchy))
        for added, share in BAD_ERRORS.items():
            if (some := fallible[np.argmax(added)]).any():
                chosen = stars[some]
                errors = np.hypot(chosen.errors, np.array(added)[:, None])
                kept = np.nan_to_num(chosen.errors / np.where(errors > 0, errors, 1))
                correlations = chosen.correlations * [kept[i] * kept[j] for i, j in CORRELATED]
                noisy = Sightlines(replace(chosen, errors=errors, correlations=correlations), self._survey)
                ln_term = np.log(share) + _ln_integral(noisy._disc_sampling_density()[1])
                ln_velocity[some] = np.logaddexp(ln_velocity[some], ln_term)
        return np.array([ln_parallax, ln_velocity])

    def _disc_sampling_density(self) -> tuple[np.ndarray, np.ndarray]:
        distance = self._near * np.exp(self._depth * np.linspace(0, 1, NODES))
        return distance, self._ln_sampling_densities(distance, with_outliers=False)[0]

    def _misfit(self, distance: np.ndarray) -> np.ndarray:
        """The parallax's error, in units of its standard error."""
        error = self._parallax_error
        return (self._parallax - 1 / distance) / np.where(error > 0, error, np.inf)

    def _ln_distance_factor(self, distance: np.ndarray) -> np.ndarray:
        """All of the integrand that does not depend on velocity or f, for each unit of the way along the range."""
        error = np.where(self._parallax_error > 0, self._parallax_error, 1)
        ln_parallax = np.where(self._parallax_error > 0, -np.log(np.sqrt(2 * np.pi) * error), 0)
        length = distance * np.where(self._exact_parallax, distance, self._depth)
        counts = distance**2 * length * self._survey.luminosity(self._mag - modulus(distance))
        ln_motions = self._measured[1:].sum(axis=0) * np.log(KMS_PER_KPC_MASYR * distance)
        return np.log(counts + 1e-300) + ln_motions + ln_parallax - self._misfit(distance) ** 2 / 2

    def _seen(self, distance: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """For each axis, the measured galactocentric velocity and its error."""
        misfit = self._misfit(distance)
        for index, axis in enumerate(self._axes):
            to_speed = KMS_PER_KPC_MASYR * distance if index else 1
            speed = (self._values[index] - self._shifts[index] * misfit) * to_speed
            yield speed + dot(axis, np.array(self._survey.sun.velocity)), self._errors[index] * to_speed

    def _ln_sampling_densities(self, distance: np.ndarray, with_outliers: bool = True) -> list[np.ndarray]:
        """The integrand over distance, with velocities integrated out: for the discs, then each outlier term."""
        place = LocalPopulations(self._survey.sun, self._survey.sun.position(self._axes[0], distance))
        axes = list(zip(map(place.cylindrical, self._axes), self._measured, self._seen(distance), strict=True))

        def ln_seen(population: GaussianPopulation) -> np.ndarray:
            squares, spread = np.zeros_like(distance), np.ones_like(distance)
            for axis, measured, (seen, error) in axes:
                if measured.any():
                    mean, variance = along(population, axis)
                    variance = variance + error**2
                    squares += measured * (seen - mean) ** 2 / variance
                    spread *= np.where(measured, 2 * np.pi * variance, 1)
            return np.log(population.density / np.sqrt(spread)) - squares / 2

        ln_factor = self._ln_distance_factor(distance)
        populations = [place.discs(), *(place.outliers() if with_outliers else ())]
        return [ln_factor + _ln_sum(list(map(ln_seen, parts))) for parts in populations]

    def _draw_speed(
        self, index: int, seen: np.ndarray, error: np.ndarray, place: LocalPopulations, u: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """A precise measurement is sampled from its own Gaussian; others from its product with f_S, with a weight."""
        measured = self._measured[index]
        precise = measured & (error < PRECISE_VELOCITY)
        by_error = seen + error * ndtri(_folded(u)) if precise.any() else 0 * u
        if precise.all():
            return by_error, 0
        mean, variance = along(place.blend(), place.cylindrical(self._axes[index]))
        error_variance = np.maximum(error, PRECISE_VELOCITY) ** 2
        data_weight = measured * variance / (variance + error_variance)
        width, (deviate, jacobian) = np.sqrt(variance * (1 - data_weight)), long_tailed(u)
        speed = mean + data_weight * (seen - mean) + width * deviate
        ln_jacobian = np.log(width * jacobian) + measured * ln_gaussian(speed - seen, error_variance)
        return np.where(precise, by_error, speed), np.where(precise, 0, ln_jacobian)


def _folded(u: np.ndarray) -> np.ndarray:
    """The tent map, after which a lattice integrates a linear function exactly."""
    return np.maximum(np.abs(2 * u - 1), 1e-12)


def _ln_integral(ln_values: np.ndarray) -> np.ndarray:
    largest = ln_values.max(axis=1)
    return largest + np.log(np.trapezoid(np.exp(ln_values - largest[:, None]), dx=1 / (NODES - 1)))


def _ln_sum(terms: list[np.ndarray]) -> np.ndarray:
    largest = np.max(terms, axis=0)
    return largest + np.log(np.exp(terms - largest).sum(axis=0))
