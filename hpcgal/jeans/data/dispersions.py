"""Velocity dispersions with the errors deconvolved: Zhang et al. (2013), eq. 20, for many groups of stars at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermeval

UNRESOLVED = 0.01  # of the observed variance, below which the errors explain it all
SMALL_NOISE = 0.5  # of the true variance; smaller squared errors all get the same weight
H3_H4_PRIOR = 0.2  # on h3 and h4, which a few stars leave unbounded
MAX_H3_H4 = 0.3
FLOOR = 1e-3  # of the Gaussian, where the series turns negative
GAUSSIAN_STEPS, MAX_STEPS, TOLERANCE = 8, 30, 1e-3
# Rows H0, H3 and H4 of van der Marel & Franx (1993), as sums of the Hermite polynomials He0 to He4.
GAUSS_HERMITE = np.array([[1, 0, 0, 0, 0], [0, 3, 0, 2, 0], [3, 0, 12, 0, 4]]) / np.sqrt([[1], [3], [24]])
GRID, STEP = np.linspace(-7, 7, 57, retstep=True)  # in widths
ON_GRID = hermeval(GRID, GAUSS_HERMITE.T) * np.exp(-(GRID**2) / 2) * STEP / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class VelocityGroups:
    """Stars in consecutive groups, none empty. A group's fit does not depend on which others are with it."""

    v: np.ndarray
    noise: np.ndarray  # squared errors
    weight: np.ndarray
    sizes: np.ndarray

    @classmethod
    def one(cls, v: np.ndarray, error: np.ndarray) -> "VelocityGroups":
        return cls(v, error**2, np.ones(len(v)), np.array([len(v)]))

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def sum(self, values: np.ndarray | float) -> np.ndarray:
        return np.add.reduceat(self.weight * values, self._starts, axis=-1)

    def per_star(self, values: np.ndarray) -> np.ndarray:
        """Repeat each group's value for each of its stars."""
        return np.repeat(values, self.sizes, axis=-1)

    def only(self, chosen: np.ndarray) -> "VelocityGroups":
        stars = self.per_star(chosen)
        return VelocityGroups(self.v[stars], self.noise[stars], self.weight[stars], self.sizes[chosen])


def velocity_weight(variance: np.ndarray | float, noise: np.ndarray) -> np.ndarray:
    """The weight of a velocity, in which all small errors count alike.

    An error in distance gives a fast star a larger error, and to weigh it less for that would lower the dispersion.
    """
    return 1 / np.maximum(variance + np.maximum(noise, SMALL_NOISE * variance), 1e-12)


def fit_gaussian(groups: VelocityGroups) -> np.ndarray:
    """Rows of mean and dispersion, which is 0 if the errors hide it. Its square is unbiased for any distribution."""
    count = groups.sum(1.0)
    mean = groups.sum(groups.v) / count
    variance = np.maximum(groups.sum((groups.v - groups.per_star(mean)) ** 2) / count, 1e-12)
    # The harmonic mean, so that a few large errors do not raise the floor.
    min_variance = UNRESOLVED * np.minimum(variance, count / groups.sum(1 / (np.abs(groups.noise) + 1e-6)))
    unbiased = groups.per_star(count / np.maximum(count - 1, 1))
    for _ in range(GAUSSIAN_STEPS):
        w = velocity_weight(groups.per_star(variance), groups.noise)
        mean = groups.sum(w * groups.v) / groups.sum(w)
        excess = unbiased * (groups.v - groups.per_star(mean)) ** 2 - groups.noise
        variance = np.maximum(groups.sum(w * w * excess) / groups.sum(w * w), min_variance)
    return np.array([mean, np.sqrt(variance) * (variance > min_variance)])


def fit_gauss_hermite(groups: VelocityGroups, start: np.ndarray, free: int = 4) -> np.ndarray:
    """Rows of centre, width, h3 and h4, of which the first `free` are fitted. `start` may lack the last two."""
    best = np.vstack([start, np.zeros((4 - len(start), start.shape[1]))])
    trial, step, best_ln_l = best.copy(), np.zeros_like(best), np.full(best.shape[1], -np.inf)
    active, prior = np.arange(best.shape[1]), np.array([0, 0, 1, 1])[:free, None] / H3_H4_PRIOR**2
    for _ in range(MAX_STEPS):
        here = trial[:, active]
        ln_density, scores = convolved(groups, here)
        ln_l = groups.sum(ln_density) - np.sum(prior * here[:free] ** 2, axis=0) / 2
        gradient = groups.sum(scores[:free]) - prior * here[:free]
        # The outer product of the stars' gradients estimates minus the Hessian.
        curvature = np.array([groups.sum(score * scores[:free]) for score in scores[:free]]).T
        change = np.linalg.solve(curvature + np.diag(prior[:, 0] + 1e-9), gradient.T[..., None])[..., 0].T
        gain = np.sum(gradient * change, axis=0)
        change /= np.maximum(1, 10 * np.abs([change[1] / here[1], *change[2:]]).max(axis=0))
        better = ln_l > best_ln_l[active]
        improved = active[better]
        best[:, improved], best_ln_l[improved], step[:free, improved] = here[:, better], ln_l[better], change[:, better]
        step[:, active[~better]] /= 2
        trial = best + step
        trial[2:] = np.clip(trial[2:], -MAX_H3_H4, MAX_H3_H4)
        unfinished = ~better | (gain >= TOLERANCE)
        if not unfinished.any():
            break
        groups, active = groups.only(unfinished), active[unfinished]
    return best


def convolved(groups: VelocityGroups, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of a Gauss-Hermite density blurred by errors, and its derivatives by the four parameters.

    Each term is a derivative of a Gaussian, and stays one when it is blurred.
    """
    centre, width, h3, h4 = groups.per_star(parameters)
    offset, precision = groups.v - centre, 1 / np.maximum(width**2 + groups.noise, UNRESOLVED * width**2)
    x, ratio = offset * precision * width, precision * width**2
    terms = [np.ones_like(x), x]
    for n in range(1, 6):
        terms.append(x * terms[n] - n * ratio * terms[n - 1])
    third, fourth = (
        [sum(row[n] * terms[n + shift] for n in np.flatnonzero(row)) for shift in range(3)] for row in GAUSS_HERMITE[1:]
    )
    series, by_centre, by_blur = (terms[n] + h3 * third[n] + h4 * fourth[n] for n in range(3))
    by_powers = sum(
        n * (h3 * GAUSS_HERMITE[1, n] if n % 2 else h4 * GAUSS_HERMITE[2, n]) * terms[n] for n in range(1, 5)
    )
    positive, series = series > FLOOR, np.maximum(series, FLOOR)
    masses = _masses(parameters)
    norm, norm_gradient = masses.sum(axis=-1), ((masses > 0) * ON_GRID[1:, None]).sum(axis=-1)
    scores = np.array([by_centre / width, (by_blur + by_powers) / width, third[0], fourth[0]]) * (positive / series)
    scores[:2] += ~positive * np.array([terms[1], terms[2]]) / width
    scores[2:] -= groups.per_star(norm_gradient / norm)
    return np.log(series / groups.per_star(norm) * np.sqrt(precision / (2 * np.pi))) - offset**2 * precision / 2, scores


def second_moment(parameters: np.ndarray) -> np.ndarray:
    """The dispersion that the Jeans equation needs, which is not the series' width."""
    masses = _masses(parameters)
    mean, square = ((masses * GRID**power).sum(axis=-1) / masses.sum(axis=-1) for power in (1, 2))
    return parameters[1] * np.sqrt(square - mean**2)


def _masses(parameters: np.ndarray) -> np.ndarray:
    """Each group's series on `GRID`, without its negative wings, which a fit would use to inflate the rest."""
    return np.maximum(ON_GRID[0] + parameters[2, :, None] * ON_GRID[1] + parameters[3, :, None] * ON_GRID[2], 0)
