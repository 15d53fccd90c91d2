"""One population of any shape: ln σ_z² is a spline, and the Jeans equation then gives the density.

Zhang et al. (2013), eq. 9, integrates to ν σ² = exp(a − ∫ |K_z| / σ² dz). The constant a is free, so nothing is
assumed about heights beyond the data.
The counts are Poisson's. The cells' mean v² enter by a quasi-likelihood, which uses only their expectation and
variance, so the velocities need not be Gaussian.
"""

from dataclasses import dataclass

import numpy as np

from hpcgal.inference.posterior import quantiles
from hpcgal.jeans.data import splines
from hpcgal.jeans.data.cells import CellSums, HeightCells
from hpcgal.jeans.model.tilt import tilt_basis

CURVATURE_PRIOR = 1.0  # a weak prior on the second differences of the spline's coefficients, for where stars are few
KURTOSIS_STARS, KURTOSIS_SHARE = 400, 0.2  # it is smoothed over this many stars, or this share of those above
STARS_IN_GROUP, MAX_GROUPS = 25, 30


@dataclass(frozen=True)
class LinearisedPopulation:
    """A population's model to first order about one fit. Each matrix multiplies the vector `shared`."""

    residuals: np.ndarray  # with the population's own parameters at their best
    change: np.ndarray  # the Gauss-Newton step that takes those parameters there
    grouped: np.ndarray  # residuals of wide bins: (density or dispersion, bin, ...)
    degrees_of_freedom: float  # their degrees of freedom
    curves: np.ndarray  # (ln ν or ln σ², cell, ...)
    scatter: np.ndarray  # turns unit Gaussians into the curves' random errors at a fixed force


class PopulationModel:
    """Its own `parameters` are a, the spline's coefficients, and the two of ⟨vR vz⟩.

    `shared` is what all populations have in common: the force at the nodes, the tilt's gradient, and a constant 1.
    `from_nodes` interpolates the force to the cells.
    """

    def __init__(
        self,
        cells: HeightCells,
        sums: CellSums,
        from_nodes: np.ndarray,
        cross: np.ndarray,
        cross_whitening: np.ndarray,
        knot_factor: int,
    ) -> None:
        reached = np.flatnonzero(sums["volume"])
        self.span = slice(reached[0], reached[-1] + 1)
        self._sums = sums = {name: part[self.span] for name, part in sums.items()}
        z, lower = cells.centres[self.span], cells.edges[:-1][self.span]
        self._width, self._from_nodes, self._tilt_basis = (
            np.diff(cells.edges)[self.span],
            from_nodes[self.span],
            tilt_basis(z),
        )
        self._height_in_cell = np.maximum(sums["volume_z"] / np.maximum(sums["volume"], 1e-300) - lower, 0)
        knots = splines.knots(z, sums["measured"], lower[0], lower[-1] + self._width[-1], knot_factor)
        self._basis = splines.basis(z, knots)
        size = self._basis.shape[1]
        self._noise, excess = (sums[name] / np.maximum(sums["w"], 1e-300) for name in ("w_noise", "w_excess"))
        self._mean_square = excess + self._noise

        above = np.cumsum(sums["measured"][::-1])[::-1, None] - sums["measured"][:, None] / 2
        self._smoothing = np.exp(-0.5 * ((above - above.T) / np.maximum(KURTOSIS_STARS, KURTOSIS_SHARE * above)) ** 2)
        count = max(min(int(np.sqrt(sums["measured"].sum() / STARS_IN_GROUP)), MAX_GROUPS), size)
        edges = quantiles(z, 1 - (1 - np.arange(1, count) / count) ** 1.5, sums["measured"])
        group = np.unique(np.searchsorted(edges, z), return_inverse=True)[1]
        self._groups = np.eye(group.max() + 1)[:, group]

        self._prior = np.zeros((size, size + 3))
        self._prior[:-2, 1:-2], self._prior[-2:, -2:] = (
            np.diff(np.eye(size), 2, axis=0) / CURVATURE_PRIOR,
            cross_whitening,
        )
        level = max(sums["w_excess"].sum(), 0.1 * sums["w_noise"].sum(), sums["w"].sum()) / sums["w"].sum()
        self.start = np.concatenate([[0], np.full(size, np.log(level)), cross])

    def normalised(self, parameters: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """With the a that gives the right number of stars."""
        ratio = self._sums["stars"].sum() / self._expected(self._logs(parameters, shared)[0]).sum()
        return parameters + np.log(ratio) * np.eye(len(parameters))[0]

    def weights(self, parameters: np.ndarray) -> np.ndarray:
        """One over the variance of each cell's mean v², with the kurtosis that the stars show near that height."""
        sums, variance = self._sums, np.exp(self._basis @ parameters[1:-2])
        gaussian = 2 * (variance**2 * sums["w2"] + 2 * variance * sums["w2_noise"] + sums["w2_noise2"])
        scatter = sums["w2_excess2"] - 2 * variance * sums["w2_excess"] + variance**2 * sums["w2"]
        kurtosis = self._smoothing @ ((scatter - gaussian) / variance**2) / (self._smoothing @ sums["w2"] + 1e-300)
        return sums["w"] ** 2 / np.maximum(gaussian + np.maximum(kurtosis, -1.5) * variance**2 * sums["w2"], 1e-300)

    def deviance(self, parameters: np.ndarray, shared: np.ndarray, dof: np.ndarray) -> float:
        """−2 ln L, where each cell's mean v² has `dof` degrees of freedom."""
        ln_density, ln_variance, _ = self._logs(parameters, shared)
        expected, total = self._expected(ln_density), np.exp(ln_variance) + self._noise
        counts = 2 * np.sum(expected - self._sums["stars"] * ln_density)
        prior = np.sum((self._prior @ (parameters - self.start)) ** 2)
        return float(counts + dof @ (self._mean_square / total + np.log(total)) + prior)

    def dof(self, parameters: np.ndarray) -> np.ndarray:
        """The degrees of freedom of a χ² that would scatter as each cell's mean v² does."""
        return 2 * self.weights(parameters) * (np.exp(self._basis @ parameters[1:-2]) + self._noise) ** 2

    def linearise(self, parameters: np.ndarray, shared: np.ndarray) -> LinearisedPopulation:
        ln_density, ln_variance, force = self._logs(parameters, shared)
        variance, cells = np.exp(ln_variance), len(force)
        per_variance, expected = 1 / variance[:, None], self._expected(ln_density)
        # The Jacobians of ln ν and ln σ², by the population's own parameters and by the shared ones.
        own, common = np.zeros((2, cells, len(parameters))), np.zeros((2, cells, len(shared)))
        own[0, :, 0], own[1, :, 1:-2] = 1, self._basis
        own[0, :, 1:-2] = self._integral(force[:, None] * per_variance * self._basis) - self._basis
        own[0, :, -2:] = shared[-2] * self._integral(per_variance * self._tilt_basis)
        common[0, :, :-2] = -self._integral(per_variance * self._from_nodes)
        common[0, :, -2:-1] = self._integral(per_variance * (self._tilt_basis @ parameters[-2:, None]))
        common[..., -1] = -common @ shared

        # Each cell's residual, as a change in ln ν or ln σ², and one over its error.
        cell_residuals = (
            np.array([self._sums["stars"] / np.maximum(expected, 1e-20), (self._mean_square - self._noise) / variance])
            - 1
        )
        inverse_errors = np.array([np.sqrt(expected), variance * np.sqrt(self.weights(parameters))])
        last = np.eye(len(shared))[-1]
        design = np.vstack([*(inverse_errors[..., None] * own), self._prior])
        prior_residuals = self._prior @ (self.start - parameters)
        target = np.vstack(
            [
                *(inverse_errors[..., None] * (cell_residuals[..., None] * last - common)),
                prior_residuals[:, None] * last,
            ]
        )
        orthogonal, triangle = np.linalg.qr(design)
        inverse = np.linalg.pinv(triangle)
        change = inverse @ (orthogonal.T @ target)
        residuals = target - design @ change
        curves = np.array([ln_density, ln_variance])[..., None] * last + common + own @ change
        return LinearisedPopulation(
            residuals, change, *self._grouped(inverse_errors, design, residuals), curves, own @ inverse
        )

    def _grouped(
        self, inverse_errors: np.ndarray, design: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Cells hold too few stars for a χ², so they are merged, and the population is fitted to them again."""
        merging = self._groups * inverse_errors[:, None]
        merging /= np.maximum(np.linalg.norm(merging, axis=2, keepdims=True), 1e-300)
        design, residuals = (
            np.vstack(
                [
                    *(merging @ rows[: inverse_errors.size].reshape(*inverse_errors.shape, -1)),
                    rows[inverse_errors.size :],
                ]
            )
            for rows in (design, residuals)
        )
        orthogonal, count = np.linalg.qr(design).Q, 2 * len(self._groups)
        left = residuals[:count] - orthogonal[:count] @ (orthogonal.T @ residuals)
        degrees_of_freedom = np.sum((np.eye(count) - orthogonal[:count] @ orthogonal[:count].T) ** 2)
        return left.reshape(2, len(self._groups), -1), float(degrees_of_freedom)

    def _logs(self, parameters: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """ln ν, ln σ², and the force less the tilt term."""
        ln_variance = self._basis @ parameters[1:-2]
        force = self._from_nodes @ shared[:-2] - shared[-2] * (self._tilt_basis @ parameters[-2:])
        fall = self._integral((force / np.exp(ln_variance))[:, None])[:, 0]
        return parameters[0] - ln_variance - fall, ln_variance, force

    def _expected(self, ln_density: np.ndarray) -> np.ndarray:
        return self._sums["volume"] * np.exp(np.clip(ln_density, -200, 200))

    def _integral(self, columns: np.ndarray) -> np.ndarray:
        """From the population's lowest cell to the middle of the observed part of each."""
        whole = columns * self._width[:, None]
        return np.cumsum(whole, axis=0) - whole + columns * self._height_in_cell[:, None]
