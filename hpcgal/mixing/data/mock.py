"""Mock stars in an exactly steady state. They are drawn from a distribution function, with no orbit followed."""

from typing import TYPE_CHECKING

import numpy as np

from hpcgal.app.job import Job
from hpcgal.errors import InputError
from hpcgal.mixing.data.columns import NAMES, UNITS, phase_rows
from hpcgal.mixing.data.selection import PhaseSpaceSelection
from hpcgal.mixing.data.stars import SampleScales
from hpcgal.mixing.model.trials import PotentialFamily, TrialPotential
from hpcgal.mixing.settings import Settings

if TYPE_CHECKING:
    from astropy.table import Table

SHELLS = np.append(0, np.geomspace(1e-5, 1, 400))
HEADROOM = 1.3  # of the envelope over the highest density that was seen in a shell
CLUMP = 0.05  # the dispersion of the unmixed clump, over the sample's
BATCH, MIN_ACCEPTANCE = 2**18, 1e-3


def mock_table(settings: Settings, job: Job) -> "Table":
    return as_table(draw_mock(settings), settings.dimensions)


def as_table(xv: np.ndarray, dimensions: int) -> "Table":
    from astropy.table import Table

    rows = phase_rows(dimensions)
    return Table(xv[rows].T, names=[NAMES[row] for row in rows], units=[UNITS[row] for row in rows])


def true_model(settings: Settings) -> tuple[PotentialFamily, dict[str, float]]:
    """The mock's potential, in units of `mock.radius` and of 1 km/s, and its parameters."""
    potential, dimensions = settings.potential, settings.dimensions
    scales = SampleScales(settings.mock.radius, 1.0, (0.01,) * dimensions + (0,) * (3 - dimensions), 2.0)
    given = potential.numbers(potential.values, "potential.values") | potential.numbers(
        settings.mock.truth, "mock.truth"
    )
    if missing := [name for name in potential.fitted if name not in given and settings.mock.truth]:
        raise InputError(f"mock.truth: has no value for {', '.join(missing)}")
    # The truth may have less symmetry than the potentials that are fitted to it.
    family = PotentialFamily(potential.model_copy(update={"values": given}), dimensions, scales)
    return family, family.values(family.space.start) | given


def draw_mock(settings: Settings) -> np.ndarray:
    """Positions and velocities, shape (6, n), in kpc and km/s, with their errors added."""
    mock, rows, random = settings.mock, phase_rows(settings.dimensions), np.random.default_rng([settings.seed, 6])
    family, truth = true_model(settings)
    polytrope = _Polytrope(family.build(truth), settings.dimensions, mock.index)
    selection = PhaseSpaceSelection(settings.selection, settings.dimensions, family.scales)
    parts, tried, found, max_probability = [], 0, 0, 0.0
    while found < mock.count:
        xv = polytrope.draw(random, size := min(BATCH, max(4 * mock.count, 4096)))
        probability = selection.probability(xv)
        max_probability = max_probability or probability.max(initial=0)
        parts.append(xv[:, random.random(len(probability)) * max_probability < probability])
        tried, found = tried + size, found + parts[-1].shape[1]
        if tried > BATCH and found < MIN_ACCEPTANCE * tried:
            raise InputError("mock: hardly any of its stars pass the selection; change mock.radius or the selection")
    xv = np.hstack(parts)[:, : mock.count] * family.scales.rows
    clump = round(mock.unmixed * mock.count)
    typical = np.argsort(np.linalg.norm(xv[:3], axis=0))[mock.count * 2 // 3]
    xv[:, :clump] = xv[:, typical, None] + CLUMP * xv.std(axis=1, keepdims=True) * random.normal(size=(6, clump))
    errors = np.repeat([settings.data.position_error or 0, settings.data.velocity_error or 0], 3)
    xv[rows] += errors[rows, None] * random.normal(size=(len(rows), mock.count))
    return xv


class _Polytrope:
    """f ∝ (E₀ − E)^index within the unit sphere, by rejection under an envelope that is constant in shells."""

    def __init__(self, trial: TrialPotential, dimensions: int, index: float) -> None:
        self._trial, self._dimensions, self._index = trial, dimensions, index
        directions = self._directions(np.random.default_rng(0), 500)
        potentials = self._effective((directions[:, None] * SHELLS[1:, None]).reshape(3, -1)).reshape(
            len(SHELLS) - 1, -1
        )
        lowest = potentials.min(axis=1)
        if lowest[-1] < lowest.max():
            raise InputError("mock.radius: the potential does not hold stars so far out (beyond corotation?); lower it")
        self._top, self._depth = lowest[-1], lowest[-1] - lowest.min()
        densest = self._density(self._top - lowest)
        self._envelope = HEADROOM * np.maximum(densest, np.append(0, densest[:-1]))
        self._volumes = SHELLS**dimensions

    def draw(self, random: np.random.Generator, tries: int) -> np.ndarray:
        weights = self._envelope * np.diff(self._volumes)
        shells = random.choice(len(weights), tries, p=weights / weights.sum())
        radii = random.uniform(self._volumes[shells], self._volumes[shells + 1]) ** (1 / self._dimensions)
        x = radii * self._directions(random, tries)
        kinetic = self._top - self._effective(x)
        kept = random.random(tries) * self._envelope[shells] < self._density(kinetic)
        x, kinetic = x[:, kept], kinetic[kept]
        speeds = np.sqrt(2 * kinetic * random.beta(self._dimensions / 2, self._index + 1, len(kinetic)))
        rotation = self._trial.spin * np.array([-x[1], x[0], 0 * x[2]])
        return np.vstack([x, speeds * self._directions(random, len(kinetic)) + rotation])

    def _effective(self, x: np.ndarray) -> np.ndarray:
        return self._trial.shape.potential(x) - self._trial.spin**2 * (x[0] ** 2 + x[1] ** 2) / 2

    def _density(self, kinetic: np.ndarray) -> np.ndarray:
        return np.maximum(kinetic / self._depth, 0) ** (self._index + self._dimensions / 2)

    def _directions(self, random: np.random.Generator, count: int) -> np.ndarray:
        vectors = random.normal(size=(3, count)) * (np.arange(3) < self._dimensions)[:, None]
        return vectors / np.linalg.norm(vectors, axis=0)
