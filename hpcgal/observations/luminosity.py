"""The luminosity function F(M), held as a fine table whatever its source."""

from collections.abc import Callable, Sequence

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, read_table
from hpcgal.observations.user_code import checked

NODES = 4097
# Equation 13 of McMillan & Binney (2013), and the absolute magnitudes between which it holds.
DWARFS, DWARFS_RANGE = np.polynomial.Polynomial([-14.9, 21, -5.4, 0.59, -0.019]), (1.0, 19.0)

type Range = tuple[float, float]


def modulus(distance: np.ndarray) -> np.ndarray:
    """The distance modulus at a distance in kpc."""
    return 5 * np.log10(distance) + 10


def distance_at(modulus: np.ndarray | float) -> np.ndarray:
    return np.power(10.0, modulus / 5 - 2)


class LuminosityFunction:
    """`shape` between two absolute magnitudes, normalised to 1, and zero outside them."""

    def __init__(self, shape: Callable[[np.ndarray], np.ndarray], brightest: float, faintest: float) -> None:
        self.brightest, self.faintest = brightest, faintest
        self.magnitudes, step = np.linspace(brightest, faintest, NODES, retstep=True)
        values = shape(self.magnitudes)
        brighter = np.append(0, np.cumsum(values[1:] + values[:-1]) * step / 2)
        if not (brighter[-1] > 0 and values.min() >= 0):
            raise InputError(
                f"luminosity: must be positive or zero from M = {brightest:g} to {faintest:g}, not all zero"
            )
        self.values, self._brighter = values / brighter[-1], brighter / brighter[-1]

    def __call__(self, magnitude: np.ndarray) -> np.ndarray:
        # A distance that was worked out from an end of the range must not be rounded out of it.
        inside = (magnitude > self.brightest - 1e-9) & (magnitude < self.faintest + 1e-9)
        return self._look_up(self.values, magnitude) * inside

    def brighter_than(self, magnitude: np.ndarray) -> np.ndarray:
        return self._look_up(self._brighter, magnitude)

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return np.interp(share, self._brighter, self.magnitudes)

    def _look_up(self, table: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
        place = np.clip((magnitude - self.brightest) / (self.faintest - self.brightest), 0, 1) * (NODES - 1)
        node = np.minimum(place.astype(np.intp), NODES - 2)
        return table[node] + (place - node) * (table[node + 1] - table[node])


def from_function(function: Callable[..., np.ndarray] | None, span: Range | None) -> LuminosityFunction:
    return LuminosityFunction(checked(function, "luminosity.function") if function else DWARFS, *(span or DWARFS_RANGE))


def from_points(points: Sequence[Range] | np.ndarray, span: Range | None) -> LuminosityFunction:
    """Pairs of M and density, joined by lines."""
    nodes, heights = np.transpose(points)
    return LuminosityFunction(lambda magnitude: np.interp(magnitude, nodes, heights, 0, 0), *(span or nodes[[0, -1]]))


def from_table(source: TableSource, span: Range | None) -> LuminosityFunction:
    rows = read_table(source, {"M": Column("mag"), "density": Column()})
    rows.require(np.abs(rows["M"]) <= 50, "M", "must be an absolute magnitude")
    rows.require(np.append(len(rows) > 1, np.diff(rows["M"]) > 0), "M", "must rise, over two rows or more")
    rows.require(np.isfinite(rows["density"]) & (rows["density"] >= 0), "density", "must be positive or zero")
    return from_points(np.column_stack([rows["M"], rows["density"]]), span)
