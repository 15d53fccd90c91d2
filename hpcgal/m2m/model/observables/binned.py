"""An observable that sorts stars into bins. Users subclass `Binned`; see docs/m2m_data.md."""

from abc import abstractmethod
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hpcgal.errors import InputError
from hpcgal.m2m.model.observables.base import IMAGES, Comparison, Observable
from hpcgal.m2m.model.observables.batch import Batch, BatchArrays, WeightedParticles, pick_model
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import each_row, scalar
from hpcgal.runtime.single import f32
from hpcgal.runtime.sums import add_to

MASS_UNIT = 1e11
MAX_QUANTITY = f32(50)  # quantity over `typical`; the fixed-point sums of squares have room for this much
MIRRORS = ((1, 1), (1, -1), (-1, 1), (-1, -1))  # each image's signs, in the plane and in height
STATISTICS = ("light", "mass", "mean", "dispersion")


class Stars:
    """One of the four symmetric images of the particles, in Galactic axes, as arrays of the library `xp`.

    `Binned.locate` and `Binned.quantity` are given one. It has `position` in kpc and `velocity` in km/s; and from a
    Sun at rest, `l` and `b` in degrees, `distance` in kpc and `v_los` in km/s.

    Examples
    --------
    >>> def in_the_north(stars: hpcgal.m2m.Stars):
    ...     return stars.xp.where(stars.b > 0, 0, -1)
    """

    def __init__(self, device: Device, sample: WeightedParticles, side: int, height: int) -> None:
        self.xp, self.sample, self.side, self.height = device.xp, sample, f32(side), f32(height)

    def _turned(self, first: int, factor: f32) -> tuple[Array, Array, Array]:
        x, y, z = (self.sample.xv[first + row] for row in range(3))
        cos, sin = (self.side * factor * part for part in self.sample.viewing[:2])
        return cos * x + sin * y, cos * y - sin * x, self.height * factor * z

    @cached_property
    def position(self) -> tuple[Array, Array, Array]:
        """x, y and z from the Galactic centre, in kpc."""
        return self._turned(0, self.sample.viewing.size)

    @cached_property
    def velocity(self) -> tuple[Array, Array, Array]:
        """In the Galaxy's rest frame, in km/s."""
        return self._turned(3, self.sample.viewing.speed)

    @cached_property
    def _from_sun(self) -> tuple[Array, Array, Array]:
        x, y, z = self.position
        return x + self.sample.viewing.sun * self.sample.viewing.size, y, z

    @cached_property
    def distance(self) -> Array:
        return self.xp.sqrt(sum(part * part for part in self._from_sun))

    @cached_property
    def l(self) -> Array:
        return self.xp.degrees(self.xp.arctan2(self._from_sun[1], self._from_sun[0]))

    @cached_property
    def b(self) -> Array:
        return self.xp.degrees(self.xp.arcsin(self._from_sun[2] / self.distance))

    @cached_property
    def v_los(self) -> Array:
        """For a Sun at rest."""
        return sum(x * v for x, v in zip(self._from_sun, self.velocity, strict=True)) / self.distance


class Binned(Observable):
    """One `statistic` of the stars in each bin, measured as `value` ± `error`; NaN marks a bin without a datum.

    "light" is the bin's share of all stars and "mass" its solar masses; "mean" and "dispersion" are of `quantity`.

    Parameters
    ----------
    name : str
        Labels its χ².
    statistic : "light", "mass", "mean" or "dispersion"
    value, error : array
        One for each bin, or one error for all.
    strength : float
        λ, the factor on its χ² (Long et al. 2013, eq. 3).

    Examples
    --------
    >>> class Inner(hpcgal.m2m.Binned):
    ...     def locate(self, stars):
    ...         return stars.distance // 6
    >>> Inner("nearby", "light", value=[0.1], error=0.01).size
    1
    """

    def __init__(
        self,
        name: str,
        statistic: Literal["light", "mass", "mean", "dispersion"],
        value: ArrayLike,
        error: ArrayLike,
        strength: float = 1e-4,
    ) -> None:
        self.statistic, self.value = statistic, np.array(value, float).ravel()
        if statistic not in STATISTICS:
            raise InputError(f"{name}: its statistic must be one of {', '.join(STATISTICS)}, not {statistic!r}")
        if np.size(error) not in (1, len(self.value)):
            raise InputError(f"{name}: has {len(self.value)} values but {np.size(error)} errors")
        self.error = np.ravel(error) * np.ones(len(self.value))
        self.points = 1 * ~np.isnan(self.value)
        if (faulty := self.points & ~(np.isfinite(self.value) & np.isfinite(self.error) & (self.error > 0))).any():
            raise InputError(f"{name}: bin {np.argmax(faulty)} needs a finite value and a positive error")
        if statistic == "dispersion" and (self.value <= 0).any():
            raise InputError(f"{name}: bin {np.argmax(self.value <= 0)} needs a positive dispersion")
        self.kinds, self.lambdas = np.full(len(self.value), name), np.full(len(self.value), strength)
        self.groups = np.arange(len(self.value))
        self._width = 3 if statistic in ("mean", "dispersion") else 1
        self.size = self._width * len(self.value)
        # The mean of N stars has an error of 1/√N of their scatter, so this leaves room for any usual N.
        self.typical = float(np.nanmax(np.abs(self.value) + 300 * self.error, initial=1e-30))

    @abstractmethod
    def locate(self, stars: Stars) -> Array:
        """The number of each star's bin. Any other number, such as −1, leaves the star out."""

    def quantity(self, stars: Stars) -> Array:
        raise InputError(f"{self.kinds[0]}: a {self.statistic} needs a method quantity(stars)")

    def see_all(self, batch: Batch) -> None:
        """`locate` and `quantity` take one image of one model at a time."""
        for row in batch.rows:
            sample = batch.sample(row)
            for side, height in MIRRORS:
                stars = Stars(self.device, sample, side, height)
                bins = self.device.put(self.locate(stars))
                bins = self.device.put(bins // 1 if bins.dtype.kind == "f" else bins, np.int32)  # or −0.5 is in bin 0
                values = sample.weights
                if self._width > 1:
                    values = self.device.put(self.quantity(stars) / self.typical, f32)
                if not bins.shape == values.shape == sample.weights.shape:
                    raise InputError(f"{self.kinds[0]}: locate and quantity must give one number for each star")
                self._add_up(batch.alone(row), bins[None], 1 / IMAGES, values[None])

    def _add_up(self, batch: Batch, bins: Array, part: float, values: Array = None) -> None:
        """`bins` and `values` have a row for each model, or one for all. They stand for this `part` of a particle."""
        layout = np.uint32(len(self.value)), np.uint32(self._width), self.statistic == "mass", f32(part)
        values = batch.arrays.weights if values is None else values  # only a mean or a dispersion uses them
        _accumulate(self.device, batch.rows, batch.count, batch.arrays, batch.span, bins, values, layout)

    def compare(self, sums: np.ndarray, lambdas: np.ndarray) -> Comparison:
        gradient, light = np.zeros_like(sums), sums[:, :: self._width]
        if self._width == 1:
            unit = MASS_UNIT if self.statistic == "mass" else 1
            model, derivatives = light * unit, [np.full_like(light, unit)]
        else:
            light = np.where(light * IMAGES >= self.min_light, light, np.nan)
            mean, square = sums[:, 1::3] / light, sums[:, 2::3] / light
            if self.statistic == "mean":
                model, derivatives = mean, [-mean, np.ones_like(mean), np.zeros_like(mean)]
            else:
                model = np.sqrt(np.maximum(square - mean**2, 1e-12))
                derivatives = [part / (2 * model) for part in (2 * mean**2 - square, -2 * mean, 1)]
            model, derivatives = model * self.typical, [derivative * self.typical / light for derivative in derivatives]
        residual = (model - self.value) / self.error
        for power, derivative in enumerate(derivatives):
            gradient[:, power :: self._width] = np.nan_to_num(lambdas * residual / self.error * derivative)
        return Comparison(model, residual**2, gradient)

    def scale(self, model: np.ndarray) -> np.ndarray:
        """A mean may pass through zero, so it is judged by the largest."""
        return np.full_like(model, np.nanmax(abs(self.value))) if self.statistic == "mean" else np.abs(model)

    def arrays(self, model: np.ndarray) -> dict[str, np.ndarray]:
        return {"value": self.value, "error": self.error, "model": model}


@scalar
def _pick_bins(
    row: int, thread: int, arrays: BatchArrays, span: tuple, bins: Array, values: Array, layout: tuple
) -> tuple:
    sums, sample, gradient = pick_model(row, thread, arrays, span)
    count, width, by_mass, part = layout
    gain = sample.viewing.mass / f32(MASS_UNIT) * part if by_mass else part
    return sums, sample, gradient, bins[row % len(bins)], values[row % len(values)], count, width, gain


@each_row(_pick_bins)
def _accumulate(
    i: int,
    sums: Array,
    sample: WeightedParticles,
    gradient: Array,
    bins: Array,
    values: Array,
    count: np.uint32,
    width: np.uint32,
    gain: f32,
) -> None:
    if np.uint32(bins[i]) >= count or values[i] != values[i]:
        return
    at, light = np.uint64(np.uint32(bins[i]) * width), sample.weights[i] * (sample.steps_per_weight * gain)
    add_to(sums, at, np.int64(light))
    force = gradient[at]
    if width > 1:
        value = min(max(values[i], -MAX_QUANTITY), MAX_QUANTITY)
        second, third = at + np.uint64(1), at + np.uint64(2)
        add_to(sums, second, np.int64(light * value))
        add_to(sums, third, np.int64(light * value * value))
        force += value * (gradient[second] + value * gradient[third])
    sample.force_of_change[i] += gain * force
