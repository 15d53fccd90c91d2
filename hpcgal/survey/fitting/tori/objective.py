"""The catalogue's likelihood from a table of tori: McMillan & Binney (2013), eq. 26.

Outliers, priors and the fit are the Stäckel route's.
"""

import numpy as np
from scipy.special import xlogy

from hpcgal.inference.maximise import maximise
from hpcgal.potentials import Potential
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.single import f32
from hpcgal.survey.fitting.objective import DfFit, LikelihoodTerms, StaeckelLikelihood
from hpcgal.survey.model.distribution import CircularOrbits
from hpcgal.survey.model.populations import OUTLIER_FRACTIONS
from hpcgal.survey.model.sightlines import HALVES
from hpcgal.survey.model.tori.stored import TableBlock

GROUPS = 16  # of blocks, which the jackknife leaves out in turn
LN_ANGLES = 3 * np.log(2 * np.pi)  # turns f into a density in action space


class TorusLikelihood(StaeckelLikelihood):
    """Collective. Stars whose N_eff at the start is below `least_n_eff` take the Stäckel route's likelihood.

    The logarithm of a sum over a few tori is biased, and a star with none would pass for an outlier.
    `by_staeckel` marks them, in the order of `LikelihoodTerms`.
    """

    def __init__(
        self, blocks: list[TableBlock], potential: Potential, staeckel: StaeckelLikelihood, least_n_eff: float
    ) -> None:
        self.blocks, self.staeckel, self.samples, self.space = blocks, staeckel, staeckel.samples, staeckel.space
        self._df, self._ranks = staeckel.trial.df, self.samples.ranks
        actions, ln_density, halves = (
            np.concatenate([getattr(block, name) for block in blocks])
            for name in ("actions", "ln_density", "visibility")
        )
        self._orbits = self._df.prepare(
            CircularOrbits(potential, CPU), CPU.put(actions.T, f32), CPU.put(LN_ANGLES - ln_density, f32)
        )
        sizes = [len(block.actions) for block in blocks]
        self._splits, self._group = np.cumsum(sizes[:-1]), np.repeat(np.arange(len(blocks)) % GROUPS, sizes)
        self.visibility, self._per_scale = halves.mean(axis=1, dtype=float), np.exp(-self.samples.ln_scales)
        share = self._ranks.share(len(actions))
        self._mine = slice(share.start, share.stop)
        self._last = None
        self._falls_back = least_n_eff > 0
        self.by_staeckel = self.effective_tori(self.space.start)[0][self.samples.order] < least_n_eff

    def weights(self, values: np.ndarray, gradient: bool = False) -> np.ndarray:
        """f/f_S of each torus; with `gradient`, then its derivatives.

        Only ratios matter, so it is scaled to suit float32.
        """
        weights = self._df.sums(CPU, self._orbits, values, 1, gradient) * (self.visibility > 0)
        return weights / max(weights[0].max(), 1e-300)

    def ln_likelihood(self, values: np.ndarray) -> float:
        df_values, shares = np.split(values, [-len(OUTLIER_FRACTIONS)])
        weights = self.weights(df_values)
        seen = float(self._ranks.total((weights[0] * self.visibility)[self._mine]))
        by_tori = self.with_outliers(shares, self._by_group(weights, 1)[0, :, 0] / (seen or np.nan))
        likelihood = np.where(self.by_staeckel, self.staeckel.of_stars(values)[0], by_tori)
        return float(self._ranks.total(np.log(likelihood))) + self.samples.ln_scale

    def ln_posterior(self, x: np.ndarray) -> float:
        """What a call gives, up to a constant, without the gradient, which would take most of the time."""
        return self.ln_likelihood(self.space.values(x)) + self.space.ln_prior(x)[0]

    def fit(self, start: np.ndarray, marginalise: bool) -> DfFit:
        """Unlike the Stäckel route's, its noise can be large, so no bias is taken out by a small-noise formula."""
        x, value, converged = maximise(self, self.information, start)
        return DfFit(value + self.samples.ln_scale, x, self.noise(x), converged)

    def noise(self, x: np.ndarray) -> np.ndarray:
        """By the jackknife, which leaves out each group of tori in turn; then the Stäckel stars' share."""
        weights = self.weights(self.df_values(x))
        others = 1 - np.eye(GROUPS)
        stars, seen = self._by_group(weights, GROUPS)[0], self._seen_by_group(weights[0])
        discs = (stars[:, None] * others).sum(axis=2) / np.maximum(others @ seen, 1e-300)
        mixtures = self.with_outliers(self.outlier_fractions(x), discs.T)
        # A star that loses its only tori would take the Stäckel route's likelihood.
        known = np.where(discs.T > 0, mixtures, self.staeckel.terms(x).likelihood if self._falls_back else mixtures)
        values = self._ranks.total(np.log(known) * ~self.by_staeckel)
        fallback = self.staeckel.noise(x) * np.sqrt(self._ranks.mean(self.by_staeckel.astype(float)))
        return np.append((values - values.mean()) * np.sqrt(1 - 1 / GROUPS), fallback)

    def by_tori_alone(self, x: np.ndarray) -> LikelihoodTerms:
        return super()._evaluate(x)

    def effective_tori(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each star's N_eff (eqs. 35-37, with the weights f/f_S) and number of tori, in the catalogue's order."""
        total, entropy, count = np.zeros((3, len(self._per_scale)))
        for block, weights in zip(self.blocks, np.split(self.weights(self.df_values(x))[0], self._splits), strict=True):
            rows = np.repeat(np.arange(len(total)), np.diff(block.losi.indptr))
            terms = block.losi.data * weights[block.losi.indices]
            for sums, part in ((total, terms), (entropy, -xlogy(terms, terms)), (count, terms > 0)):
                sums += np.bincount(rows, part, len(total))
        safe = np.where(total > 0, total, 1)
        return np.maximum(np.exp(entropy / safe + np.log(safe)), 1) * (total > 0), count.astype(int)

    def _evaluate(self, x: np.ndarray) -> LikelihoodTerms:
        own, other = self.by_tori_alone(x), self.staeckel.terms(x)
        parts = {
            name: np.where(self.by_staeckel, getattr(other, name), getattr(own, name))
            for name in ("likelihood", "in_discs", "errors", "scores")
        }
        value, gradient = float(self._ranks.total(np.log(parts["likelihood"]))), self._ranks.total(parts["scores"])
        return LikelihoodTerms(x, row_shares=own.row_shares, value=value, gradient=gradient, **parts)

    def _integrals(self, values: np.ndarray, gradient: bool = True) -> tuple[np.ndarray, np.ndarray]:
        weights = self.weights(values, gradient)
        # The base class takes the mean over the volume's points.
        return (weights * self.visibility)[:, self._mine] * self.samples.volume_count, self._by_group(weights, HALVES)

    def _seen_by_group(self, weights: np.ndarray) -> np.ndarray:
        return self._ranks.total((weights * self.visibility)[self._mine], self._group[self._mine], GROUPS)

    def _by_group(self, weights: np.ndarray, groups: int) -> np.ndarray:
        """Shape (rows of `weights`, stars, groups): the numerator of eq. 26, from each group of blocks."""
        sums = np.zeros((groups, len(self._per_scale), len(weights)))
        columns = np.split(np.ascontiguousarray(weights.T, f32), self._splits)
        for number, (block, own) in enumerate(zip(self.blocks, columns, strict=True)):
            sums[number % groups] += block.losi @ own
        return np.ascontiguousarray(sums.T[:, self.samples.order]) * self._per_scale[:, None]
