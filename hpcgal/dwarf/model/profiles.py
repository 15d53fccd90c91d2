"""Surface-density profiles, which are 1 at the centre. `x` is the radius over the scale radius.

With a `shape` of (a, b, c), the density is (1 + x²)^−a exp(−b x^c).
"""

import numpy as np
from scipy.special import gamma, gammainc, gammaincinv

type Numbers = np.ndarray | float


class ModifiedPlummer:
    """Martinez et al. (2011), eq. 6. A slope of 5 is Plummer's."""

    def __init__(self, slope: Numbers) -> None:
        self._power = np.maximum((slope - 3) / 2, 1e-6)
        self.shape: tuple[Numbers, Numbers, Numbers] = self._power + 1, 0, 0

    def enclosed(self, x: Numbers) -> np.ndarray:
        """The integral over a circle, in units of π times the square of the scale radius."""
        return -np.expm1(-self._power * np.log1p(x * x)) / self._power

    def half_radius(self, x: Numbers) -> np.ndarray:
        """The radius that holds half of the light inside `x`, which may be infinite."""
        return np.sqrt(np.expm1(np.minimum(-np.log1p(-self._power * self.enclosed(x) / 2) / self._power, 50)))


class Sersic:
    """The scale radius holds half of the light."""

    def __init__(self, index: np.ndarray) -> None:
        self._index, self._b = index, gammaincinv(2 * index, 0.5)
        self.shape: tuple[Numbers, Numbers, Numbers] = 0, self._b, 1 / index

    def enclosed(self, x: Numbers) -> np.ndarray:
        twice = 2 * self._index
        return gamma(twice + 1) * self._b**-twice * self._share(x)

    def half_radius(self, x: Numbers) -> np.ndarray:
        return (gammaincinv(2 * self._index, self._share(x) / 2) / self._b) ** self._index

    def _share(self, x: Numbers) -> np.ndarray:
        return gammainc(2 * self._index, self._b * x ** (1 / self._index))


def profile_of(values: dict[str, np.ndarray], prefix: str = "") -> ModifiedPlummer | Sersic:
    if (index := values.get(f"{prefix}sersic_index")) is not None:
        return Sersic(index)
    return ModifiedPlummer(values.get(f"{prefix}slope", 5.0))
