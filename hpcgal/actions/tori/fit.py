"""The fit of one torus: damped Gauss-Newton steps that make its energy constant, with more terms as needed."""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from hpcgal.actions.tori.chart import NO_ACTION
from hpcgal.actions.tori.energy import BY_ACTIONS, ENERGY, HEIGHT, MOMENTA, RADIUS, ROWS, find_energy
from hpcgal.actions.tori.grids import Grid, checking_grid, fitting_grid, substitution
from hpcgal.actions.tori.guess import guess
from hpcgal.runtime.devices import CPU

TERM_COUNTS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 48)  # the numbers of terms along either axis
FIRST_TERMS = (4, 2)
MIN_ACTION = 1e-9  # of J_r + J_z + |L_z|; a smaller one would be lost in the rounding of Φ
MIN_ACTION_RATIO = 0.1  # the smallest J_r/J_z that is fitted, in tolerances
MARGIN = 0.05  # of the orbit's extent, for its bulges between the checked points
WEAK_ACTION_RATIO = 0.03  # the ratio of actions below which the weaker oscillation is given extra weight
CLEAR_OF_AXIS = 0.3  # the smallest |L_z|/(J_r + J_z) at which the first guess is trusted
MAX_ERROR = 0.1  # an error at which a fit is no longer worth reporting
MAX_STEPS = 30
FIRST_DAMPING, MIN_DAMPING = 1e-3, 1e-7
ANGLE_DAMPINGS = (1e-7, 1e-4, 1e-2)  # near a resonance, the angles fold unless they are damped
NO_BASIS, NO_COLUMNS = np.empty((0, 3, 0)), np.empty((0, 0))


class TorusFit(NamedTuple):
    terms: np.ndarray  # shape (4, vertical, radial, 2)
    focal2: float
    energy: float
    frequencies: np.ndarray
    error: float
    bounds: tuple[float, float, float]


class TrialShape(NamedTuple):
    """A shape, with its energies and their linear model on its fitting grid."""

    shape: np.ndarray  # (vertical, radial, 2)
    points: np.ndarray  # from `find_energy`
    system: np.ndarray  # columns: ∂H/∂term, −1 for the mean, H − its mean, ∂H/∂J
    products: np.ndarray  # of those columns, weighted
    misfit: float  # the weighted mean square of H − its mean


class TorusFitter:
    def __init__(self, cells: np.ndarray, actions: np.ndarray, tolerance: float) -> None:
        self.cells, self.actions, self.tolerance = cells, actions, tolerance
        self.given = np.append(actions, 0.0)
        self.given[:2] = np.maximum(actions[:2], MIN_ACTION * np.abs(actions).sum())
        self.given[0] = max(self.given[0], MIN_ACTION_RATIO * tolerance * actions[1])
        self.gain = WEAK_ACTION_RATIO * float(self.given[:2].max() / self.given[:2].min())
        self.has_top = False
        self.damping, self.energies = FIRST_DAMPING, (math.nan, math.nan)  # J_r Ω_r and J_z Ω_z, roughly

    def run(self, most_terms: int) -> TorusFit | None:
        """The first torus that meets the tolerance, or else the best that is regular."""
        guessed, fits = self.guessed_shape(), []
        if abs(self.given[2]) < CLEAR_OF_AXIS * self.given[:2].sum():
            self.has_top = True
            fits.append(self.fit_from(self.approached_shape(), most_terms))
            self.has_top, self.damping = False, FIRST_DAMPING
        if not any(fit and fit.error <= self.tolerance for fit in fits):
            fits.append(self.fit_from(guessed, most_terms))
        return _best(fits)

    def fit_from(self, first: np.ndarray, most_terms: int) -> TorusFit | None:
        trial, stalls, smallest, stages = self.linearise(first), 0, math.inf, []
        while trial is not None:
            trial = self.descend(trial)
            grid = checking_grid(*trial.shape.shape[1::-1])
            points = self.evaluate(trial.shape, grid, NO_BASIS, NO_COLUMNS)
            power, weak_error = self.spectrum(points[ENERGY], grid)
            left = math.sqrt(power.sum())
            if left < math.inf:  # or else the map folds between the fitted points
                stages.append((trial, grid, points, weak_error))
                if left < 1.1 * self.tolerance and (fit := self.finish(*stages[-1])) and fit.error <= self.tolerance:
                    return fit
                stalls, smallest = 0 if left < 0.8 * smallest else stalls + 1, min(smallest, left)
            shape = self.grown(trial.shape, power, most_terms) if stalls < 2 else None
            trial = None if shape is None else self.unfolded(shape, first)
        return _best([self.finish(*stage) for stage in stages])

    def unfolded(self, shape: np.ndarray, first: np.ndarray) -> TrialShape | None:
        """If the shape folds on its new grid, it is drawn back towards the first guess."""
        for retreat in (0.03, 0.1, 0.3, 1, 1):
            if trial := self.linearise(shape):
                break
            shape = (1 - retreat) * shape
            shape[: FIRST_TERMS[1], : FIRST_TERMS[0]] += retreat * first
            self.damping = FIRST_DAMPING
        return trial

    def spectrum(self, energy: np.ndarray, grid: Grid) -> tuple[np.ndarray, float]:
        """The energy's power in each harmonic, scaled to be compared with the tolerance, and the weak error.

        Harmonics that involve the weaker oscillation, measured by its own energy, spoil its frequency in second order.
        """
        left, right = grid.harmonics
        power = (left @ (energy - energy[0]).reshape(grid.shape) @ right.T) ** 2
        power *= 1 / (grid.count * sum(self.energies) ** 2)
        power[0, 0] = 0
        weak = power[:, 1:] if self.energies[0] < self.energies[1] else power[1:]
        gain = (2 * sum(self.energies) / min(self.energies)) ** 2
        weak_error = gain * float(weak.sum())
        weak *= max(gain * self.tolerance, 1)
        return power, weak_error

    def approached_shape(self) -> np.ndarray:
        """From an orbit that keeps clear of the axis, which is tilted by steps."""
        _, J_z, L_z, focal2 = self.given
        for step, momentum in enumerate(
            np.geomspace(CLEAR_OF_AXIS * self.given[:2].sum(), abs(L_z), 5, endpoint=False)
        ):
            self.given[1:3] = max(J_z + abs(L_z) - momentum, J_z / 2), momentum
            if step == 0:
                shape, self.given[3] = self.guessed_shape(), focal2
            shape = self.descend(trial).shape if (trial := self.linearise(shape)) else shape
        self.given[1:3] = J_z, L_z
        return shape

    def guessed_shape(self) -> np.ndarray:
        found = np.empty((1, 5))
        guess(CPU, 1, self.given[None, :3], self.cells, found)
        self.given[3], inner, middle, outer, top = found[0].tolist()
        shape, bend = np.zeros((FIRST_TERMS[1], FIRST_TERMS[0], 2)), (inner + outer) / 4 - middle / 2
        shape[0, :3, 0], shape[0, 0, 1] = (middle + bend, (outer - inner) / 2, bend), top
        return shape

    def evaluate(self, shape: np.ndarray, grid: Grid, basis: np.ndarray, system: np.ndarray) -> np.ndarray:
        points, terms = np.empty((ROWS, grid.count)), shape.reshape(1, 1, -1, 2)
        find_energy(CPU, grid.count, grid.nodes, basis, terms, grid.sizes, self.given, self.cells, points, system)
        return points

    def linearise(self, shape: np.ndarray, to_beat: float = math.inf) -> TrialShape | None:
        grid = fitting_grid(shape.shape[1], len(shape), self.has_top)
        system = np.empty((grid.count, shape.size + 5))
        points = self.evaluate(shape, grid, grid.basis, system)
        residual = points[ENERGY] - points[ENERGY].sum() / grid.count
        weighted = self.weigh(residual, grid)
        misfit = float(weighted @ weighted) / grid.count
        if not misfit < to_beat:
            return None
        system[:, -5], system[:, -4], system[:, -3:] = -1, residual, points[BY_ACTIONS].T
        columns = self.weigh(system, grid)
        return TrialShape(shape, points, system, columns.T @ columns, misfit)

    def weigh(self, values: np.ndarray, grid: Grid) -> np.ndarray:
        """Raise the harmonics that belong to a weak oscillation, or the fit would bend it to help the strong one."""
        if self.gain <= 1:
            return values
        table = values.reshape(*grid.shape, -1)
        if self.given[0] > self.given[1]:
            mean = table.sum(axis=0) / len(table)
            return (self.gain * (table - mean) + mean).reshape(values.shape)
        waves, gains = grid.harmonics[1], np.full(grid.shape[1], self.gain)
        gains[:2] = 1, math.sqrt(self.gain)
        return ((waves.T * gains) @ (waves @ (table - table[:, :1])) + table[:, :1]).reshape(values.shape)

    def solve(self, trial: TrialShape, damping: float, columns: int | slice) -> np.ndarray:
        """The change in the terms, and last in the energy, that best cancels those columns."""
        count = trial.shape.size + 1
        normal = trial.products[:count, :count].copy()
        normal.reshape(-1)[: -1 : count + 1] *= 1 + damping
        _, solution, failed = dposv(normal.T, trial.products[:count, columns], lower=True, overwrite_a=True)
        return solution * (math.nan if failed else -1)

    def descend(self, trial: TrialShape) -> TrialShape:
        for count in range(MAX_STEPS):
            self.energies = (self.given[:2] * trial.points[1:3].sum(axis=1) / len(trial.system)).tolist()
            step = self.solve(trial, self.damping, -4)
            gain = -float(step @ trial.products[-4, :-4]) / len(trial.system)
            is_slight = gain < 0.2 * trial.misfit or gain < (0.03 * self.tolerance * sum(self.energies)) ** 2
            if count and is_slight and self.damping <= FIRST_DAMPING:
                break
            better = self.linearise(trial.shape + step[:-1].reshape(trial.shape.shape), trial.misfit)
            if better is None:
                self.damping = max(10 * self.damping, 1e-5)
                if self.damping > 1e3:
                    break
                continue
            trial, is_stuck = better, better.misfit > 0.9 * trial.misfit and is_slight
            self.damping = max(self.damping / 10, MIN_DAMPING)
            if is_stuck and self.damping < 0.1:
                break
        self.damping = min(self.damping, FIRST_DAMPING)
        return trial

    def grown(self, shape: np.ndarray, power: np.ndarray, most_terms: int) -> np.ndarray | None:
        """Padded with enough terms for the harmonics that are left in the energy."""
        vertical, radial = shape.shape[:2]
        allowed = max(1e-3 * power.sum(), (0.5 * self.tolerance) ** 2)
        # Counted from the top, the harmonics that can be done without.
        spare_radial = int(power.sum(axis=0)[::-1].cumsum().searchsorted(allowed))
        spare_vertical = int(power.sum(axis=1)[::-1].cumsum().searchsorted(allowed))
        wanted = [power.shape[1] - spare_radial, (len(power) - spare_vertical + 1) // 2]
        if math.isnan(allowed) or (wanted[0] <= radial and wanted[1] <= vertical):
            wanted = [radial + 1, vertical + 1]
        now = TERM_COUNTS.index(radial), TERM_COUNTS.index(vertical)
        indices = [
            min(max(bisect_left(TERM_COUNTS, size), at), len(TERM_COUNTS) - 1)
            for size, at in zip(wanted, now, strict=True)
        ]
        while TERM_COUNTS[indices[0]] * TERM_COUNTS[indices[1]] > most_terms:
            indices[indices[1] - now[1] > indices[0] - now[0]] -= 1
        if tuple(indices) == now:
            return None
        larger = np.zeros((TERM_COUNTS[indices[1]], TERM_COUNTS[indices[0]], 2))
        larger[:vertical, :radial] = shape
        return larger

    def finish(self, trial: TrialShape, fine: Grid, points: np.ndarray, weak_error: float) -> TorusFit | None:
        """Add the angles, θ = ∂W/∂J, from the change of the shape with the actions."""
        grid = fitting_grid(trial.shape.shape[1], len(trial.shape), self.has_top)
        value, (p_s, p_tau), (left, right) = grid.basis[:, 0], trial.points[MOMENTA], grid.angle_projection
        if self.gain > 1:  # the angles need no weights, being all of one size
            trial = trial._replace(products=trial.system.T @ trial.system)
        for damping in ANGLE_DAMPINGS:
            changes = self.solve(trial, damping, slice(-3, None))
            periodic = -(value[:, ::2] @ changes[:-1:2]).T * p_s - (value[:, 1::2] @ changes[1:-1:2]).T * p_tau
            periodic[:2] += grid.nodes[::2] * grid.nodes[1::2]
            angles = left @ periodic.reshape(3, 1, *grid.shape) @ right
            fine_weights = _angle_density(angles, fine)
            if fine_weights.min() > 0:
                break
        else:
            return None

        weights = _angle_density(angles, grid)
        rates = trial.system[:, :-5] @ changes[:-1] + trial.system[:, -3:]  # dθ/dt at each point
        frequencies, energy = weights @ rates, float(fine_weights @ points[ENERGY])
        unevenness = float((weights @ (rates / frequencies - 1) ** 2).max())
        excess = float((self.given[:2] - self.actions[:2]) @ frequencies[:2])
        scatter = math.sqrt(fine_weights @ (points[ENERGY] - energy) ** 2)
        scale = float(self.given[:2] @ frequencies[:2])
        if not min(frequencies[:2]) > 0:
            return None

        terms = np.concatenate([trial.shape[None], angles.transpose(0, 2, 3, 1)])
        if excess > 0:
            _narrow(terms, *np.sqrt(np.maximum(self.actions[:2], float(NO_ACTION)) / self.given[:2]))
        if self.given[0] == MIN_ACTION_RATIO * self.tolerance * self.actions[1]:
            scatter += (self.given[0] - self.actions[0]) * frequencies[0]
        inner, outer, height = points[RADIUS].min(), points[RADIUS].max(), points[HEIGHT].max()
        bounds = max(inner - MARGIN * (outer - inner), 0), outer + MARGIN * (outer - inner), (1 + MARGIN) * height
        error = max(scatter / scale, weak_error, unevenness)
        return TorusFit(terms, self.given[3], energy - excess, frequencies, error, bounds)


def _best(fits: list[TorusFit | None]) -> TorusFit | None:
    return min((fit for fit in fits if fit and fit.error < MAX_ERROR), key=lambda fit: fit.error, default=None)


def _narrow(terms: np.ndarray, radial: float, vertical: float) -> None:
    """Keep the middle of the square. That turns the thinnest torus that can be fitted into any thinner one.

    An angle keeps its dependence on its own oscillation, which does not fade with the amplitude.
    """
    in_x, in_w = substitution(terms.shape[2], radial, 0), substitution(terms.shape[1], vertical**2, vertical**2 - 1)
    terms[[0, 2, 3]] = in_x @ terms[[0, 2, 3]]
    terms[2:, ..., 0] *= radial
    terms[0] = np.tensordot(in_w, terms[0], 1) * (1, vertical)


def _angle_density(angles: np.ndarray, grid: Grid) -> np.ndarray:
    """∂(θ_r, θ_z)/∂(α, β) at each point, over the number of points."""
    left, right = grid.angle_basis
    (r_alpha, r_beta), (z_alpha, z_beta) = (left[1:] @ angles[:2, None] @ right[1:]).sum(axis=2)
    density = ((1 + r_alpha) * (1 + z_beta) - r_beta * z_alpha).ravel()
    return density / density.sum()
