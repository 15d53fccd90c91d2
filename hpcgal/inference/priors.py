"""Priors of one parameter, each on a finite range."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Prior(ABC):
    """A probability distribution from `low` to `high`."""

    low: float
    high: float

    @abstractmethod
    def quantile(self, share: np.ndarray) -> np.ndarray:
        """The value below which lies this share of the probability."""

    @abstractmethod
    def cdf(self, value: np.ndarray) -> np.ndarray:
        """The inverse of `quantile`."""

    @abstractmethod
    def density(self, value: np.ndarray) -> np.ndarray:
        """The probability density, for values within the range."""

    def ln_density(self, value: ArrayLike) -> np.ndarray:
        """The logarithm of the density; −∞ outside the range."""
        values = np.asarray(value, float)
        inside = (values >= self.low) & (values <= self.high)
        return np.where(inside, np.log(self.density(np.where(inside, values, self.low))), -np.inf)


@dataclass(frozen=True)
class Uniform(Prior):
    def quantile(self, share: np.ndarray) -> np.ndarray:
        return self.low + (self.high - self.low) * share

    def cdf(self, value: np.ndarray) -> np.ndarray:
        return (value - self.low) / (self.high - self.low)

    def density(self, value: np.ndarray) -> np.ndarray:
        return np.full(np.shape(value), 1 / (self.high - self.low))


@dataclass(frozen=True)
class LogUniform(Prior):
    """Uniform in the logarithm, as suits a scale."""

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return self.low * (self.high / self.low) ** share

    def cdf(self, value: np.ndarray) -> np.ndarray:
        return np.log(value / self.low) / math.log(self.high / self.low)

    def density(self, value: np.ndarray) -> np.ndarray:
        return 1 / (value * math.log(self.high / self.low))


@dataclass(frozen=True)
class Normal(Prior):
    """A Gaussian, cut at the ends of the range."""

    mean: float
    sd: float

    def quantile(self, share: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        first, last = self._ends
        return np.clip(self.mean + self.sd * ndtri(first + (last - first) * share), self.low, self.high)

    def cdf(self, value: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        first, last = self._ends
        return (ndtr((value - self.mean) / self.sd) - first) / (last - first)

    def density(self, value: np.ndarray) -> np.ndarray:
        first, last = self._ends
        return np.exp(-0.5 * ((value - self.mean) / self.sd) ** 2) / (math.sqrt(2 * math.pi) * self.sd * (last - first))

    @property
    def _ends(self) -> list[float]:
        """The uncut Gaussian's probability below each end."""
        return [math.erfc((self.mean - end) / (self.sd * math.sqrt(2))) / 2 for end in (self.low, self.high)]


@dataclass(frozen=True)
class Exponential(Prior):
    """Falls by a factor e over each `scale`."""

    scale: float

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return self.low - self.scale * np.log1p(-share * self._kept)

    def cdf(self, value: np.ndarray) -> np.ndarray:
        return -np.expm1((self.low - value) / self.scale) / self._kept

    def density(self, value: np.ndarray) -> np.ndarray:
        return np.exp((self.low - value) / self.scale) / (self.scale * self._kept)

    @property
    def _kept(self) -> float:
        return -math.expm1((self.low - self.high) / self.scale)


def over_range(low: float, high: float) -> Prior:
    """The usual prior where only a range is known: uniform, and in the logarithm if `low` is positive."""
    return LogUniform(low, high) if low > 0 else Uniform(low, high)
