"""Binary orbits: their distributions, the Roche limit, and the primary's velocity.

Martinez et al. (2011), section 3.2, take the distributions of field binaries, here from Duquennoy & Mayor (1991).
"""

from dataclasses import dataclass

import numpy as np

from hpcgal.dwarf.model.kepler import double_curve_sums
from hpcgal.dwarf.settings import BinariesSection
from hpcgal.errors import InputError
from hpcgal.inference.priors import Normal
from hpcgal.runtime.devices import CPU

LOG_YEAR = float(np.log10(365.25))
FIELD_PERIOD_MEAN, FIELD_PERIOD_WIDTH = 2.23, 2.3  # log₁₀ years
FOREGROUND_RADIUS = 0.8  # R☉; foreground stars are mostly dwarfs
BRIGHTEST, FAINTEST = -2.0, 5.0  # the absolute magnitudes allowed for a star that has none
CIRCULAR_BELOW, THERMAL_ABOVE, MAX_ECCENTRICITY = 11.0, 1000.0, 0.99  # periods in days, and a cap
SEPARATION, SPEED = 4.20828, 212.909  # R☉ and km/s, for 1 M☉ in all and a period of one day
LEVELS = 2**14  # entries in the look-up tables of the slower quantile functions

_QUANTILES = (np.arange(LEVELS + 1) + 0.5) / (LEVELS + 1)
_WIDE_RATIOS = Normal(0, 1, mean=0.23, sd=0.42).quantile(_QUANTILES)  # mass ratios of long periods
_BELL = Normal(0, 1, mean=0.3, sd=0.16).quantile(_QUANTILES)  # eccentricities of middling periods, with a mean of 0.31


def field_mass_ratio(quantile: np.ndarray, period: np.ndarray) -> np.ndarray:
    return np.where(period < THERMAL_ABOVE, quantile, _WIDE_RATIOS[(quantile * LEVELS).astype(int)])


def field_eccentricity(quantile: np.ndarray, period: np.ndarray) -> np.ndarray:
    bell = _BELL[(quantile * LEVELS).astype(int)] * (period >= CIRCULAR_BELOW)
    return np.where(period < THERMAL_ABOVE, bell, np.sqrt(quantile))


def stellar_radius(absolute_magnitude: np.ndarray, binaries: BinariesSection) -> np.ndarray:
    magnitudes, radii = np.transpose(binaries.radii)
    return np.exp(np.interp(absolute_magnitude, magnitudes, np.log(radii)))


@dataclass(frozen=True)
class BinaryOrbits:
    """Periods are in days, and in double precision, so that phases stay true over many turns."""

    period: np.ndarray
    mass_ratio: np.ndarray
    eccentricity: np.ndarray
    primary_mass: float

    @classmethod
    def at(cls, log_period: np.ndarray, quantiles: np.ndarray, binaries: BinariesSection) -> "BinaryOrbits":
        """`quantiles` has a row for the mass ratio and a row for the eccentricity."""
        period = np.exp(np.log(10) * log_period)
        ratio = np.asarray((binaries.mass_ratio or field_mass_ratio)(quantiles[0], period), np.float32)
        eccentricity = np.asarray((binaries.eccentricity or field_eccentricity)(quantiles[1], period), np.float32)
        for key, values, top in (("mass_ratio", ratio, 100), ("eccentricity", eccentricity, 1)):
            if values.shape != period.shape or not (values.min() >= 0 and values.max() <= top):
                raise InputError(f"binaries.{key}: must return one value from 0 to {top} for each quantile")
        return cls(period, np.maximum(ratio, 1e-6), np.minimum(eccentricity, MAX_ECCENTRICITY), binaries.primary_mass)

    def roche_radius(self) -> np.ndarray:
        """Of the primary at pericentre, in R☉, by Eggleton's formula."""
        mass = self.primary_mass * (1 + self.mass_ratio)
        pericentre = SEPARATION * np.cbrt(mass * self.period.astype(np.float32) ** 2) * (1 - self.eccentricity)
        root = np.cbrt(1 / self.mass_ratio)
        return pericentre * 0.49 * root**2 / (0.6 * root**2 + np.log1p(root))

    def speed(self) -> np.ndarray:
        """The primary's, in km/s, if the orbit were circular."""
        mass = self.primary_mass / (1 + self.mass_ratio) ** 2
        return SPEED * self.mass_ratio * np.cbrt(mass / self.period.astype(np.float32))

    def edge_on_velocity(self, days: np.ndarray, phase: np.ndarray, pericentre_angle: np.ndarray) -> np.ndarray:
        """Of each orbit's primary on its own day, in km/s. `phase` is in turns, at day 0."""
        first, second = self.sums(days / self.period + phase, np.array([[0.0, 1, 0]]))[:2]
        return self.speed() * (np.cos(pericentre_angle) * first + np.sin(pericentre_angle) * second)

    def sums(self, phase: np.ndarray, epochs: np.ndarray) -> np.ndarray:
        """Σ of w f, w s, w f², w f s, w s², w v f and w v s, over rows of (day, weight w, velocity v).

        f and s are the edge-on velocities for pericentres at 0° and at 90°, in units of `speed`.
        """
        sums = np.empty((7, len(phase)))
        double_curve_sums(CPU, len(phase), sums, (1 / self.period, phase, self.eccentricity), epochs)
        return sums
