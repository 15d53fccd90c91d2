"""Ensemble MCMC with emcee, in blocks of steps, until the chain has converged."""

import zlib
from collections.abc import Callable, Mapping

import emcee
import numpy as np
from scipy.cluster.vq import kmeans, vq

BLOCK = 200  # steps
MIN_AUTOCORRELATION_TIMES = 50  # autocorrelation times in a converged chain, as emcee advises
MAX_R_HAT = 1.05
BURN_IN = 0.25  # of the steps
STUDENT_DOF = 5  # of the Student distribution that proposes independent jumps
CLUSTERS, SAMPLES_PER_AXIS, MAX_FITTED = 12, 80, 8000

LnPosterior = Callable[[np.ndarray], np.ndarray]


class Chain:
    """`ln_posterior` takes a row for each walker, as `start` has, and gives −inf outside the prior.

    It has converged once it has `min_effective` effective samples, and it stops at `max_steps` in any case.
    A block's random numbers depend only on `seed`, `name` and the step, so a chain that is given its earlier
    `state` goes on exactly as it would have done.
    """

    def __init__(
        self, ln_posterior: LnPosterior, start: np.ndarray, seed: int, name: str, min_effective: int, max_steps: int
    ) -> None:
        self._ln_posterior, self._key = ln_posterior, [seed, zlib.crc32(name.encode())]
        self._min_effective, self._max_steps = min_effective, max_steps
        self.restore({"steps": start[None], "time": np.array(np.inf), "r_hat": np.array(np.inf)})

    def state(self) -> dict[str, np.ndarray]:
        return {"steps": self._steps, "time": np.array(self.time), "r_hat": np.array(self.r_hat)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._steps = state["steps"]
        self.time = float(state["time"])  # the longest autocorrelation time, in steps
        self.r_hat = float(state["r_hat"])  # Gelman and Rubin's, between halves of walkers

    @property
    def length(self) -> int:
        return len(self._steps) - 1

    @property
    def effective_samples(self) -> float:
        return self._kept[..., 0].size / self.time

    @property
    def converged(self) -> bool:
        long_enough = (
            len(self._kept) >= MIN_AUTOCORRELATION_TIMES * self.time and self.effective_samples >= self._min_effective
        )
        return long_enough and self.r_hat < MAX_R_HAT

    @property
    def finished(self) -> bool:
        return self.converged or self.length >= self._max_steps

    @property
    def samples(self) -> np.ndarray:
        """Rows after the burn-in, thinned to two in each autocorrelation time."""
        return np.concatenate(self._kept[:: int(np.clip(self.time / 2, 1, len(self._kept)))])

    @property
    def _kept(self) -> np.ndarray:
        return self._steps[int(BURN_IN * len(self._steps)) :]

    def advance(self) -> None:
        """Take a block of steps, and check convergence. Blocks lengthen, so that the checks stay cheap."""
        count = min(max(BLOCK, self.length // 4), self._max_steps - self.length)
        random = np.random.RandomState(np.random.MT19937([*self._key, self.length]))
        proposal = _IndependenceProposal(np.concatenate(self._steps[len(self._steps) // 2 :]), random)
        # Independent jumps cross what is known of the posterior at once; differential evolution finds the rest.
        moves = [(emcee.moves.MHMove(proposal), 0.75), (emcee.moves.DEMove(), 0.25)]
        walkers, size = self._steps.shape[1:]
        sampler = _Sampler(walkers, size, self._ln_posterior, moves=moves)
        state = emcee.State(self._steps[-1], random_state=random.get_state())
        sampler.run_mcmc(state, count, skip_initial_state_check=True)
        self._steps = np.concatenate([self._steps, sampler.get_chain()])
        self.time, self.r_hat = _time_and_r_hat(self._kept)


class _Sampler(emcee.EnsembleSampler):
    def compute_log_prob(self, coords: np.ndarray) -> tuple[np.ndarray, None]:
        """For all walkers at once. emcee's own goes through their values one by one."""
        values = self.log_prob_fn(coords)
        if np.isnan(values).any():
            raise ValueError("the posterior is NaN")
        return values, None


class _IndependenceProposal:
    """Independent proposals: a Student distribution over all earlier samples, and one over each cluster of them,
    which together follow a curved ridge."""

    def __init__(self, samples: np.ndarray, random: np.random.RandomState) -> None:
        samples = samples[:: 1 + len(samples) // MAX_FITTED]
        size, whole = samples.shape[1], np.atleast_2d(np.cov(samples.T))
        count = min(CLUSTERS, len(samples) // (SAMPLES_PER_AXIS * size))
        parts = [samples]
        if count > 1:
            scaled = samples / samples.std(axis=0)
            labels = vq(scaled, kmeans(scaled, scaled[random.choice(len(scaled), count, replace=False)])[0])[0]
            parts += [samples[labels == label] for label in np.flatnonzero(np.bincount(labels) > 10 * size)]
        self._means = np.array([part.mean(axis=0) for part in parts])
        self._cholesky = np.linalg.cholesky([np.cov(part.T) + 1e-4 * whole for part in parts])
        self._whitening = np.linalg.inv(self._cholesky).mT
        weights = np.array([len(samples) / 4, *map(len, parts[1:])])
        self._weights = weights / weights.sum()
        self._ln_norms = np.log(self._weights) - np.linalg.slogdet(self._cholesky)[1]

    def __call__(self, here: np.ndarray, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        """New places, and the log of the ratio of the proposal's densities at the old and the new."""
        part = random.choice(len(self._weights), len(here), p=self._weights)
        steps = random.standard_normal(here.shape) * np.sqrt(
            STUDENT_DOF / random.chisquare(STUDENT_DOF, (len(here), 1))
        )
        new = self._means[part] + (self._cholesky[part] @ steps[..., None])[..., 0]
        squares = (((np.vstack([here, new]) - self._means[:, None]) @ self._whitening) ** 2).sum(axis=2)
        terms = self._ln_norms[:, None] - (STUDENT_DOF + here.shape[1]) / 2 * np.log1p(squares / STUDENT_DOF)
        return new, np.subtract(*np.logaddexp.reduce(terms, axis=0).reshape(2, -1))


def _time_and_r_hat(steps: np.ndarray) -> tuple[float, float]:
    """The autocorrelation time and R-hat of the worst parameter."""
    half = len(steps) // 2
    halves = np.concatenate([steps[:half], steps[-half:]], axis=1)
    if not np.ptp(steps, axis=0).all():  # a walker has never moved
        return float(len(steps)), np.inf
    r_hat = np.sqrt(np.concatenate(halves).var(axis=0) / halves.var(axis=0).mean(axis=0))
    return max(float(emcee.autocorr.integrated_time(steps, tol=0).max()), 1.0), float(r_hat.max())
