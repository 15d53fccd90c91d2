"""Distribution functions f(J): sums of quasi-isothermal discs, or the user's own.

Sample points come in batches of device arrays. What depends only on the potential is prepared once, and `sums` is
then called for each trial of the parameters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hpcgal.inference.priors import over_range
from hpcgal.inference.space import Parameter
from hpcgal.observations.user_code import checked
from hpcgal.potentials import Potential
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.single import f32
from hpcgal.survey.model import kernels
from hpcgal.survey.model.kernels import CELLS, CELLS_IN_ALL, KNEE, L_0, LN_ZERO, TERMS, DiscShape
from hpcgal.survey.settings import DISPERSIONS, LENGTHS, PAPER_DISCS, DiscSection, DistributionSection

LENGTH_RATIO = 0.45  # R_d / R_σ, unless a disc has its own sigma_length
POSITIVE = 1e-6, np.inf
# For each parameter of a disc: its prior, its unit, and the limits beyond which it has no meaning.
SHAPE = {
    "length": (over_range(*LENGTHS), "kpc", POSITIVE),
    "sigma_r": (over_range(*DISPERSIONS), "km/s", POSITIVE),
    "sigma_z": (over_range(*DISPERSIONS), "km/s", POSITIVE),
    "sigma_length": (over_range(*LENGTHS), "kpc", POSITIVE),
}
FRACTION = over_range(0.0, 1.0), "", (0.0, 1.0)

type Prepared = Any  # what a distribution function's `prepare` gives and its `sums` takes


class CircularOrbits:
    """R_c, κ, ν and Ω of a potential, tabulated against |L_z|."""

    def __init__(self, potential: Potential, device: Device) -> None:
        share = np.maximum(np.arange(CELLS + 1), 1) / CELLS_IN_ALL
        self.device, self.momentum = device, (KNEE * share / (1 - share)) ** 2
        radius = potential.guiding_radius(self.momentum)
        kappa, nu, omega = potential.epicycle_frequencies(radius)
        self.columns = np.nan_to_num([radius, kappa, nu, omega])
        # The factor of cut(L_z), eq. 4, that depends on the sign of L_z is left to the kernel.
        factor = omega * nu / kappa / (1 + np.exp(-2 * self.momentum / L_0))
        ln_factor = np.log(factor, out=np.full_like(factor, LN_ZERO), where=factor > 0)
        self.table = device.put(np.array([ln_factor, *self.columns[:3]]).T, f32)


class DistributionFunction(Protocol):
    parameters: list[Parameter]

    def prepare(self, circular: CircularOrbits, actions: Array, ln_weight: Array) -> Prepared:
        """`actions` is J_r, J_z and L_z, of shape (3, n); NaN marks an unbound point, where f is 0."""

    def sums(
        self, device: Device, prepared: Prepared, values: np.ndarray, width: int, gradient: bool = True
    ) -> np.ndarray:
        """Weight times f, summed over each `width` points; with `gradient`, then its derivatives."""


def distribution_function(section: DistributionSection, sun_radius: float) -> DistributionFunction:
    if section.function:
        parameters = [
            Parameter(name, start, over_range(low, high), limits=(low, high))
            for name, (start, low, high) in section.parameters.items()
        ]
        return UserFunction(checked(section.function, "df.function"), parameters)
    return QuasiIsothermal(section.discs or PAPER_DISCS, sun_radius)


class QuasiIsothermal:
    """McMillan & Binney (2013), eq. 6, for any number of discs. Cool discs integrate to 1 over phase space."""

    def __init__(self, discs: dict[str, DiscSection], sun_radius: float) -> None:
        self._sun, self.parameters = sun_radius, list[Parameter]()
        self._places: list[dict[str, int]] = []
        for name, disc in discs.items():
            self._places.append({})
            for key, description in (SHAPE | {"fraction": FRACTION}).items():
                if (start := getattr(disc, key)) is not None:
                    self._places[-1][key] = len(self.parameters)
                    self.parameters.append(Parameter(f"{name}_{key}", start, *description))

    def prepare(self, circular: CircularOrbits, actions: Array, ln_weight: Array) -> Array:
        orbits = circular.device.xp.empty((4, len(ln_weight)), f32)
        kernels.describe_orbits(circular.device, len(ln_weight), orbits, actions, ln_weight, circular.table)
        return orbits

    def sums(
        self, device: Device, prepared: Array, values: np.ndarray, width: int, gradient: bool = True
    ) -> np.ndarray:
        count = prepared.shape[1]
        terms, sums = device.xp.empty((TERMS, count), f32), np.zeros((1 + len(values), count // width))
        for places in self._places:
            length, sigma_r, sigma_z = (values[places[key]] for key in ("length", "sigma_r", "sigma_z"))
            sigma_length = values[places["sigma_length"]] if "sigma_length" in places else length / LENGTH_RATIO
            ln_norm = -np.log(4 * np.pi**3 * (length * sigma_r * sigma_z) ** 2)
            shape = DiscShape(*map(f32, (ln_norm, 1 / length, 1 / sigma_length, sigma_r**-2, sigma_z**-2, self._sun)))
            kernels.disc_terms(device, count, terms, prepared, shape)
            f, *derivatives = device.row_sums(terms.reshape(TERMS, -1, width)[: TERMS if gradient else 1]).astype(float)
            fraction = 1.0
            if "fraction" in places:
                fraction, change = values[places["fraction"]], f - sums[0]
                sums *= 1 - fraction
                sums[1 + places["fraction"]] = change
            sums[0] += fraction * f
            for key, derivative in zip(SHAPE, derivatives, strict=gradient):
                place = places.get(key, places["length"])
                sums[1 + place] += fraction / values[place] * derivative
        return sums if gradient else sums[:1]


@dataclass(frozen=True)
class BoundOrbits:
    """What the user's function is given: bound orbits' actions, and the circular orbits of the same |L_z|."""

    J_r: np.ndarray
    J_z: np.ndarray
    L_z: np.ndarray
    R_c: np.ndarray
    kappa: np.ndarray
    nu: np.ndarray
    omega: np.ndarray

    def __len__(self) -> int:
        return len(self.L_z)


class UserFunction:
    """`function(orbits, **parameters)`, in NumPy on the host, and differentiated by finite differences."""

    def __init__(self, function: Callable[..., np.ndarray], parameters: Sequence[Parameter]) -> None:
        self._function, self.parameters = function, list(parameters)

    def prepare(self, circular: CircularOrbits, actions: Array, ln_weight: Array) -> tuple:
        actions, ln_weight = circular.device.get(actions), circular.device.get(ln_weight).astype(float)
        bound = np.isfinite(actions).all(axis=0)
        actions = actions[:, bound].astype(float)
        columns = (np.interp(np.abs(actions[2]), circular.momentum, column) for column in circular.columns)
        return BoundOrbits(*actions, *columns), np.exp(np.minimum(ln_weight[bound], 300)), bound

    def sums(
        self, device: Device, prepared: tuple, values: np.ndarray, width: int, gradient: bool = True
    ) -> np.ndarray:
        orbits, weight, bound = prepared
        names = [parameter.name for parameter in self.parameters]

        def summed(trial: np.ndarray) -> np.ndarray:
            terms = np.zeros(len(bound))
            terms[bound] = weight * self._function(orbits, **dict(zip(names, trial.tolist(), strict=True)))
            return terms.reshape(-1, width).sum(axis=1)

        rows = [summed(values)]
        if not gradient:
            return np.array(rows)
        for unit, value, parameter in zip(np.eye(len(values)), values, self.parameters, strict=True):
            size = 1e-7 * (value if parameter.low > 0 else parameter.high - parameter.low)
            step = size if value + size < parameter.high else -size
            rows.append((summed(values + step * unit) - rows[0]) / step)
        return np.array(rows)
