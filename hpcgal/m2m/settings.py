"""The input file of `hpcgal.m2m`. See docs/m2m.md. The defaults are those of Long et al. (2013)."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hpcgal.app.settings import (
    Count,
    Degrees,
    Gyr,
    KmS,
    Kpc,
    Myr,
    NotNegative,
    Number,
    OneOrMany,
    Positive,
    RunSettings,
    Section,
    TableSection,
)
from hpcgal.nbody.settings import HaloSection, MeshSection, ParticleCount, PatternSpeed, SnapshotSource

Weight = Annotated[Number, NotNegative]


def _distinct(values: list[float]) -> list[float]:
    if not 1 <= len(values) <= 1000:
        raise ValueError("must hold 1 to 1,000 values")
    if len(set(values)) < len(values):
        raise ValueError("holds a value twice")
    return sorted(values)


Grid = AfterValidator(_distinct)


class Particles(SnapshotSource):
    count: ParticleCount = 1_000_000


class DataSet(TableSection):
    """A table of fields or of single stars; in [data], without a file, the shipped mock."""

    frame: Literal["heliocentric", "galactocentric"] | None = None
    size: Annotated[Degrees, Field(gt=0, le=90)] | None = None
    min_stars: Annotated[Count, Field(ge=5)] = 30


class Sun(Section):
    distance: Annotated[Kpc, Field(ge=1, le=1000)] = 8.5
    velocity: tuple[KmS, KmS, KmS] = (11.1, 256.6, 7.25)


class Density(Section):
    error: Annotated[Number, Field(gt=0, le=10)] = 0.2


class Weights(Section):
    """`epsilon` and `alpha` are rates per 10 Myr."""

    epsilon: Weight = 2.5e-3
    alpha: Annotated[Number, Positive] = 5e-2
    mu: Weight = 0.0
    entropy: Literal["morganti-gerhard", "syer-tremaine"] = "morganti-gerhard"
    lambda_sum: Weight = 1e4
    lambda_density: Weight = 1e-3
    lambda_light: Weight = 1e-3
    lambda_v_mean: Weight = 1e-4
    lambda_v_sigma: Weight = 1e-4


class Evolution(Section):
    duration: Annotated[Gyr, Field(gt=0, le=100)] = 1.25
    update_interval: Annotated[Myr, Field(ge=0.01, le=20)] = 4.0
    jacobi_error: Annotated[Number, Field(ge=1e-4, le=0.03)] | None = None
    step: Annotated[Myr, Field(ge=0.002)] | None = None

    @property
    def updates(self) -> int:
        return max(round(1000 * self.duration / self.update_interval), 1)

    @property
    def tolerance(self) -> float:
        return self.jacobi_error or 1e-3

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.step and self.jacobi_error:
            raise ValueError("step and jacobi_error conflict: give one step for all, or an error to choose steps by")
        if self.step and self.step > self.update_interval:
            raise ValueError(f"step is longer than update_interval ({self.update_interval:g} Myr)")
        if self.update_interval > 1000 * self.duration:
            raise ValueError("update_interval (in Myr) is longer than duration (in Gyr)")
        return self


class Scan(Section):
    bar_angle: Annotated[list[Annotated[Degrees, Field(ge=-180, le=180)]], OneOrMany, Grid] = Field(default=[30.0])
    pattern_speed: Annotated[list[PatternSpeed], OneOrMany, Grid] | None = None
    groups: Annotated[Count, Positive] | None = None
    part: Annotated[Count, Positive] | None = None
    parts: Annotated[Count, Positive] | None = None

    @property
    def speed_numbers(self) -> range:
        """Which of the pattern speeds this run fits."""
        return range((self.part or 1) - 1, len(self.pattern_speed or [0]), self.parts or 1)

    @model_validator(mode="after")
    def _part_exists(self) -> Self:
        speeds = len(self.pattern_speed or [0])
        if (self.part is None) != (self.parts is None):
            raise ValueError("part and parts go together, as in part = 1, parts = 4")
        if self.part and self.parts and not self.part <= self.parts <= speeds:
            raise ValueError(f"part must be from 1 to parts, and parts at most the {speeds} pattern speeds")
        return self


class Settings(RunSettings):
    data: DataSet = DataSet()
    extra_data: dict[str, DataSet] = Field(default_factory=dict)
    sun: Sun = Sun()
    particles: Particles = Particles()
    halo: HaloSection = HaloSection()
    mesh: MeshSection = MeshSection()
    density: Density = Density()
    weights: Weights = Weights()
    evolution: Evolution = Evolution()
    scan: Scan = Scan()
