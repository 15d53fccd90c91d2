"""The luminosity function F(M), held as a fine table whatever its source."""

from collections.abc import Callable

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, read_table
from hpcgal.survey.settings import LuminositySection
from hpcgal.survey.user_code import checked

NODES = 4097
PAPER = np.polynomial.Polynomial([-14.9, 21, -5.4, 0.59, -0.019])  # equation 13
PAPER_RANGE = 1.0, 19.0


def modulus(distance: np.ndarray) -> np.ndarray:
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

    @classmethod
    def of(cls, section: LuminositySection) -> "LuminosityFunction":
        if section.file or section.points:
            nodes, heights = _read(section) if section.file else np.transpose(section.points or ())
            return cls(lambda magnitude: np.interp(magnitude, nodes, heights, 0, 0), *(section.range or nodes[[0, -1]]))
        shape = checked(section.function, "luminosity.function") if section.function else PAPER
        return cls(shape, *(section.range or PAPER_RANGE))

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


def _read(section: LuminositySection) -> np.ndarray:
    rows = read_table(section.table_source("luminosity"), {"M": Column("mag"), "density": Column()})
    rows.require(np.abs(rows["M"]) <= 50, "M", "must be an absolute magnitude")
    rows.require(np.append(len(rows) > 1, np.diff(rows["M"]) > 0), "M", "must rise, over two rows or more")
    rows.require(np.isfinite(rows["density"]) & (rows["density"] >= 0), "density", "must be positive or zero")
    return np.array([rows["M"], rows["density"]])
