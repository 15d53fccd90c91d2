"""Nested sampling of a vectorised likelihood on the unit cube, with its evidence.

Each step drops the worse half of the live points and replaces them all at once, by Markov chains that run side by
side. So the time goes to the likelihood, in large batches that ranks can share, and the state is a few arrays.
Chains move in Gaussian coordinates z, where the prior is a standard normal and has no walls.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr

from hpcgal.runtime.ranks import Ranks

type BatchLikelihood = Callable[[np.ndarray], np.ndarray]  # (points, dimensions) to natural logs

PILOT_STEPS, WALKERS = 150, 128
FOCUS_WIDTH, UNFOCUSED_WIDTH = 4.0, 10.0  # in the pilot chains' standard deviations; and in the unit cube
MIN_MOVES, MAX_MOVES = 4, 60
MAX_CORRELATION = 0.25  # chains run until their correlation with their start, as a root mean square, is this small
ACCEPTANCE = 0.3
REMAINING_EVIDENCE = 0.15  # the live points' share of the evidence at the end; they are kept, so it is not lost


class NestedSamples(NamedTuple):
    """`weights` add up to 1. `correlations` are those left between new points and their parents, in each
    coordinate, while the sampler crossed the posterior.
    """

    cube: np.ndarray
    weights: np.ndarray
    ln_evidence: float
    ln_evidence_error: float
    calls: int
    finished: bool
    correlations: np.ndarray


def shared_out(ln_likelihood: BatchLikelihood, ranks: Ranks, block: int) -> BatchLikelihood:
    """A collective version. Each rank makes one call, on whole blocks of points but for the last.

    A point's value must not depend on which other blocks are in the call.
    """

    def evaluate(cube: np.ndarray) -> np.ndarray:
        values = np.full(len(cube), -np.inf)
        if blocks := ranks.share(-(-len(cube) // block)):
            mine = slice(block * blocks.start, block * blocks.stop)
            values[mine] = ln_likelihood(cube[mine])
        return ranks.max(values)

    return evaluate


def find_focus(ln_likelihood: BatchLikelihood, start: np.ndarray, seed: int) -> np.ndarray:
    """Rows of centres and widths, from short pilot chains. A coordinate whose `start` is NaN starts anywhere."""
    rng, shape = np.random.default_rng(seed), (WALKERS, len(start))
    cube = np.where(np.isnan(start), rng.random(shape), 1 - np.abs(1 - np.abs(start + 0.01 * rng.normal(size=shape))))
    ln_l, seen = np.maximum(ln_likelihood(cube), -1e300), []
    for _ in range(PILOT_STEPS):
        proposed = cube + _differences(cube, WALKERS, rng)
        inside = np.flatnonzero(np.all((proposed > 0) & (proposed < 1), axis=1))
        trial = ln_likelihood(proposed[inside])
        taken = trial - ln_l[inside] > -rng.standard_exponential(len(inside))
        cube[inside[taken]], ln_l[inside[taken]] = proposed[inside[taken]], trial[taken]
        seen.append(cube.copy())
    low, middle, high = np.quantile(np.vstack(seen[-PILOT_STEPS // 3 :]), [0.05, 0.5, 0.95], axis=0)
    return np.array([middle, FOCUS_WIDTH * (high - low) / 3.29])


def _differences(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Differential-evolution moves, in a few coordinates at a time. Those of full length hop between peaks."""
    one, other = points[rng.integers(len(points), size=(2, count))]
    moved = rng.random(one.shape) < 3 / points.shape[1]
    moved[np.arange(count), rng.integers(points.shape[1], size=count)] = True
    return (one - other) * moved * np.minimum(rng.uniform(0.2, 1.2, (count, 1)), 1)


class NestedSampler:
    """Nested sampling with an importance density, the `focus`, which `find_focus` gives.

    It spends the points where the posterior is thought to be, which shortens the way in and keeps a small peak from
    being lost. Each coordinate is drawn from a Cauchy distribution of that centre and width, and the likelihood is
    divided by its density, so neither posterior nor evidence depends on it. The keys of `state` are in checkpoints.
    """

    def __init__(self, ln_likelihood: BatchLikelihood, seed: int, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a `state`. See `begin`."""
        self._ln_likelihood, self._seed, self.state = ln_likelihood, seed, dict(state)
        self._centre, self._width = state["focus"]
        self._first = np.arctan(-self._centre / self._width)
        self._span = np.arctan((1 - self._centre) / self._width) - self._first

    @classmethod
    def begin(cls, ln_likelihood: BatchLikelihood, seed: int, focus: np.ndarray, live_points: int) -> "NestedSampler":
        live, none = np.random.default_rng([seed, 0]).normal(size=(live_points, focus.shape[1])), np.zeros(0)
        state = {"focus": focus, "live": live, "dead": live[:0], "dead_ln_weight": none, "correlations": live[:0]}
        sampler = cls(
            ln_likelihood, seed, state | {"ln_volumes": np.zeros(1), "calls": np.array(0), "stride": np.ones(1)}
        )
        sampler.state["ln_l"] = sampler._evaluate(live)
        return sampler

    @property
    def steps(self) -> int:
        return len(self.state["correlations"])

    @property
    def calls(self) -> int:
        return int(self.state["calls"])

    @property
    def finished(self) -> bool:
        ln_l, dead = self.state["ln_l"], self.state["dead_ln_weight"]
        if np.median(ln_l) == ln_l.max():
            return True
        return bool(dead.size and logsumexp(self._live_ln_weights()) < np.log(REMAINING_EVIDENCE) + logsumexp(dead))

    @property
    def share_done(self) -> float:
        """A guess at the share of the steps that are done, which takes the peak to be Gaussian."""
        lower, middle = np.quantile(np.maximum(self.state["ln_l"], -1e30), [0.25, 0.5])
        done, dimensions = -self.state["ln_volumes"][-1], len(self._centre)
        left = dimensions / 2 * np.log(max((middle - lower) / np.log(1.5), 1e-9)) + 2 + np.sqrt(dimensions)
        return float(done / (done + max(left, 0.5)))

    def step(self) -> None:
        state, rng = self.state, np.random.default_rng([self._seed, self.steps + 1])
        threshold = np.quantile(state["ln_l"], 0.5, method="lower")
        kept = state["ln_l"] > threshold
        state["dead"] = np.vstack([state["dead"], state["live"][~kept]])
        state["dead_ln_weight"] = np.r_[state["dead_ln_weight"], self._live_ln_weights()[~kept]]
        state["ln_volumes"] = np.r_[state["ln_volumes"], state["ln_volumes"][-1] + np.log(kept.mean())]
        order = rng.permutation(np.flatnonzero(kept))
        live, ln_l = state["live"][order], state["ln_l"][order]
        parents = np.sort(np.resize(rng.permutation(len(live)), np.sum(~kept)))
        new, new_ln_l = self._run_chains(live, ln_l, parents, threshold, rng)
        state["live"], state["ln_l"] = np.vstack([live, new]), np.r_[ln_l, new_ln_l]

    def posterior(self) -> NestedSamples:
        """Without the points that hold next to none of the weight."""
        state, count = self.state, len(self.state["live"])
        ln_weights = np.r_[state["dead_ln_weight"], self._live_ln_weights()]
        ln_evidence = float(logsumexp(ln_weights))
        weights = np.exp(ln_weights - ln_evidence)
        # An error in one step's volume scales all the evidence that comes after it.
        shrinkage = np.exp(np.diff(state["ln_volumes"]))
        later = 1 - np.cumsum(weights)[np.cumsum(np.rint(count * (1 - shrinkage))).astype(int) - 1]
        typical = np.sqrt(np.mean(state["correlations"] ** 2, axis=1)).clip(0, 0.9)
        inflation = (1 + typical) / (1 - typical)
        error = float(np.sqrt(np.sum(later**2 * (1 / shrinkage - 1) / count * inflation)))
        crossed = np.abs(np.diff(later, prepend=1)) + 1e-300
        correlations = crossed @ state["correlations"] / (crossed.sum() or 1)
        kept = weights > 1e-3 / len(weights)
        cube = self._to_cube(np.vstack([state["dead"], state["live"]])[kept])
        return NestedSamples(
            cube, weights[kept] / weights[kept].sum(), ln_evidence, error, self.calls, self.finished, correlations
        )

    def _run_chains(
        self, live: np.ndarray, ln_l: np.ndarray, parents: np.ndarray, threshold: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Chains from `parents`, within the contour. Each half of the live points shapes the other half's moves."""
        z, ln_l, middle = live[parents], ln_l[parents], len(live) // 2
        cut = int(np.searchsorted(parents, middle))
        halves = (slice(None, cut), _Proposals(live[middle:])), (slice(cut, None), _Proposals(live[:middle]))
        step_size, start = float(self.state["stride"][0]), (z - z.mean(axis=0)) / (z.std(axis=0) + 1e-300)
        for move in range(1, MAX_MOVES + 1):
            is_crank_nicolson = move % 3 > 0
            parts = [
                proposals.crank_nicolson(z[half], step_size, rng)
                if is_crank_nicolson
                else proposals.differential_evolution(z[half], rng)
                for half, proposals in halves
            ]
            proposed, ln_ratio = (np.concatenate(part) for part in zip(*parts, strict=True))
            ln_ratio += 0.5 * (np.sum(z * z, axis=1) - np.sum(proposed * proposed, axis=1))
            tried = np.flatnonzero(ln_ratio > -rng.standard_exponential(len(z)))
            trial = self._evaluate(proposed[tried])
            taken = tried[trial > threshold]
            z[taken], ln_l[taken] = proposed[taken], trial[trial > threshold]
            if is_crank_nicolson:
                step_size = min(step_size * np.exp(0.5 * (len(taken) / len(z) - ACCEPTANCE)), 1.0)
            correlations = np.mean(start * z, axis=0) / (z.std(axis=0) + 1e-300)
            if move >= MIN_MOVES and np.mean(correlations**2) < MAX_CORRELATION**2:
                break
        self.state["stride"] = np.array([step_size])
        self.state["correlations"] = np.vstack([self.state["correlations"], correlations])
        return z, ln_l

    def _live_ln_weights(self) -> np.ndarray:
        return self.state["ln_l"] + self.state["ln_volumes"][-1] - np.log(len(self.state["ln_l"]))

    def _evaluate(self, z: np.ndarray) -> np.ndarray:
        self.state["calls"] = self.state["calls"] + len(z)
        cube = self._to_cube(z)
        ln_l = self._ln_likelihood(cube)
        if np.isnan(ln_l).any():
            raise FloatingPointError(f"the likelihood is NaN at {cube[np.isnan(ln_l)][0]} of the unit cube")
        return ln_l + np.log(self._span * (self._width + (cube - self._centre) ** 2 / self._width)).sum(axis=1)

    def _to_cube(self, z: np.ndarray) -> np.ndarray:
        return np.clip(self._centre + self._width * np.tan(self._first + self._span * ndtr(z)), 0, 1)


class _Proposals:
    """Proposals in the shape of some points. Each comes with the log of its Hastings ratio."""

    def __init__(self, points: np.ndarray) -> None:
        self._points, self._mean = points, points.mean(axis=0)
        self._root = np.linalg.cholesky(np.atleast_2d(np.cov(points.T)) + 1e-14 * np.eye(points.shape[1]))
        self._whitening = np.linalg.inv(self._root).T

    def crank_nicolson(
        self, z: np.ndarray, step_size: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A Crank-Nicolson step, which leaves the points' Gaussian as it is, and so can be long in many dimensions."""
        old = (z - self._mean) @ self._whitening
        new = np.sqrt(1 - step_size**2) * old + step_size * rng.standard_normal(z.shape)
        return self._mean + new @ self._root.T, 0.5 * np.sum(new * new - old * old, axis=1)

    def differential_evolution(self, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return z + _differences(self._points, len(z), rng), np.zeros(len(z))
