"""The input file of `hpcgal.m2m`. See docs/m2m.md. The defaults are those of Long et al. (2013)."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hpcgal.app.settings import (
    Count,
    Degrees,
    Function,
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
    in_unit,
)
from hpcgal.nbody.settings import HaloSection, MeshSection, ParticleCount, PatternSpeed, SnapshotSource

Weight = Annotated[Number, NotNegative]
SLOWEST_SUN = 50  # km/s; a slower one was given against the local standard of rest


def _distinct(values: list[float]) -> list[float]:
    if not 1 <= len(values) <= 1000:
        raise ValueError("must hold 1 to 1,000 values")
    if len(set(values)) < len(values):
        raise ValueError("holds a value twice")
    return sorted(values)


Grid = AfterValidator(_distinct)


class Particles(SnapshotSource):
    count: ParticleCount = Field(1_000_000, description="Particles in a model, whatever the snapshot holds")


class DataSet(TableSection):
    """A table of fields or of single stars."""

    frame: Literal["heliocentric", "galactocentric"] | None = Field(
        None,
        description="Whether velocities and proper motions are seen from the moving Sun; "
        "needed but for light and `v_sigma`",
    )
    size: Annotated[Degrees, Field(gt=0, le=90)] | None = Field(
        None,
        description="The side of fields without a column `size`; or of the squares that stars are sorted into (2°)",
    )
    fit: Literal["fields", "stars"] = Field("fields", description="Whether stars are averaged, or fitted one by one")
    min_stars: Annotated[Count, Field(ge=5)] = Field(30, description="The fewest stars that are averaged into a field")
    distances: Literal["posterior", "measured"] = Field(
        "posterior", description="Whether stars' distances already allow for the Galaxy's density and the selection"
    )
    selection: list[tuple[Annotated[Kpc, NotNegative], Annotated[Number, Field(ge=0, le=1)]]] = Field(
        default_factory=list, description="Pairs of a distance and the chance that a star there is observed"
    )
    absolute_mag: Annotated[float, in_unit("mag"), Field(ge=-15, le=25)] | None = Field(
        None, description="Of the stars in bins of magnitude"
    )
    mag_scatter: Annotated[float, in_unit("mag"), Field(ge=0, le=3)] = Field(0.0, description="Its scatter")
    distance_scatter: Annotated[Number, Field(ge=0, le=1)] = Field(
        0.0, description="The scatter in ln distance with which stars were put into bins"
    )

    @model_validator(mode="after")
    def _selection_rises(self) -> Self:
        if any(near[0] >= far[0] for near, far in pairwise(self.selection)):
            raise ValueError("the distances in selection must rise")
        if self.selection and not any(chance for _, chance in self.selection):
            raise ValueError("selection is zero at every distance")
        return self


class MainDataSet(DataSet):
    mock: Literal["fields", "motions", "stars", "other_bar"] | None = Field(
        None,
        description='The shipped mock that is fitted if you give no table at all. By default "fields", '
        "but none beside your own observables",
    )


class Sun(Section):
    distance: Annotated[Kpc, Field(ge=1, le=1000)] = Field(8.5, description="From the Galactic centre")
    velocity: tuple[KmS, KmS, KmS] = Field((11.1, 256.6, 7.25), description="In the Galaxy's rest frame")

    @model_validator(mode="after")
    def _goes_round(self) -> Self:
        if any(self.velocity) and self.velocity[1] < SLOWEST_SUN:
            raise ValueError("velocity must include the Galaxy's rotation, as [11.1, 256.6, 7.25] does, or be all zero")
        return self


class Density(TableSection):
    """Without a file, the starting bar's own density is the target, unless its gravity is live."""

    error: Annotated[Number, Field(gt=0, le=10)] = Field(
        0.2, description="The relative error of the starting bar's density, or of a table without `density_error`"
    )
    prior: bool | None = Field(
        None, description="Whether the starting bar's density is a target. By default, only in a fixed potential"
    )
    mock: bool = Field(False, description='Without a file, fit the density that goes with `data.mock = "other_bar"`')

    @property
    def is_given(self) -> bool:
        return bool(self.file or self.mock)


class Weights(Section):
    epsilon: Weight = Field(2.5e-3, description="The rate at which weights change, per 10 Myr")
    alpha: Annotated[Number, Positive] = Field(5e-2, description="The rate at which sums are forgotten, per 10 Myr")
    mu: Weight = Field(0.0, description="The weight of the entropy")
    entropy: Literal["morganti-gerhard", "syer-tremaine"] = Field(
        "morganti-gerhard", description="The paper's equation 8, or its equation 7"
    )
    lambda_sum: Weight = Field(1e4, description="Holds the total weight at 1")
    lambda_density: Weight = Field(1e-3, description="The factor on χ² of the starting bar's density")
    lambda_light: Weight | None = Field(
        None,
        description="The same for fields' light. By default 1e-3 for a table whose errors are 20% or more, as the "
        "paper's are, falling as their square to 1e-4",
    )
    lambda_v_mean: Weight = Field(1e-4, description="The same for mean line-of-sight velocities")
    lambda_v_sigma: Weight = Field(1e-4, description="The same for their dispersions")
    lambda_pm_mean: Weight = Field(1e-4, description="The same for mean proper motions")
    lambda_pm_sigma: Weight = Field(1e-4, description="The same for their dispersions")
    lambda_stars: Weight = Field(1e-4, description="The same for −2 ln L of single stars")
    lambda_density_map: Weight = Field(1e-4, description="The same for `density.file`")
    resample_below: Annotated[Number, Field(ge=0, le=0.99)] | None = Field(
        None,
        description="Resample when the effective number of particles falls below this share. By default 0.5 if "
        "weights make gravity, and never otherwise",
    )


class GravitySection(Section):
    live: bool = Field(False, description="Whether the potential follows the weighted particles while they are fitted")


class Phase(Section):
    kind: Literal["fit", "free"] = Field(description="M2M, or plain N-body evolution with the weights held")
    duration: Annotated[Gyr, Field(gt=0, le=400)] = Field(description="Its length")


class ValidationSection(Section):
    folds: Annotated[Count, Field(ge=0, le=20)] = Field(
        0, description="Each holds out one part of the fields; 0 for none"
    )
    mu: Annotated[list[Weight], OneOrMany, Grid, Field(max_length=20)] | None = Field(
        None, description="The entropy weights to choose among. By default only `weights.mu`"
    )

    @model_validator(mode="after")
    def _can_judge(self) -> Self:
        if self.folds == 1 or (self.mu and not self.folds):
            raise ValueError("needs folds = 2 or more, so that some fields are fitted and some held out")
        return self


class Stability(Section):
    duration: Annotated[Gyr, Field(ge=0, le=20)] = Field(0.0, description="How long the best model then evolves freely")


class Export(Section):
    snapshot: bool = Field(False, description="Write the best model to `snapshot.hdf5`, as Gadget HDF5")


class Evolution(Section):
    duration: Annotated[Gyr, Field(gt=0, le=100)] = Field(1.25, description="Of a fit without `phases`")
    update_interval: Annotated[Myr, Field(ge=0.01, le=20)] = Field(4.0, description="Between changes of the weights")
    jacobi_error: Annotated[Number, Field(ge=1e-4, le=0.03)] | None = Field(
        None, description="The tolerance by which each particle's step is chosen; by default 1e-3"
    )
    step: Annotated[Myr, Field(ge=0.002)] | None = Field(
        None, description="One step for all particles instead. An unstable one is refused"
    )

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
    bar_angle: Annotated[list[Annotated[Degrees, Field(ge=-180, le=180)]], OneOrMany, Grid] = Field(
        [30.0], description="One value or a list of up to 1,000; positive with the near end at l > 0"
    )
    pattern_speed: Annotated[list[PatternSpeed], OneOrMany, Grid] | None = Field(
        None, description="The same; positive with the disc's rotation. By default the snapshot's"
    )
    refine: bool = Field(
        False, description="Fit closer speeds around the minimum, with the angle free, and give intervals"
    )
    refits: Annotated[Count, Field(ge=0, le=1000, multiple_of=2)] = Field(
        16, description="Of resampled data in the refinement, for the intervals; 0 for none"
    )
    free: Annotated[list[Literal["stellar_mass", "size"]], OneOrMany] = Field(
        default_factory=list, description="Scales that are fitted too, in the refinement or with live gravity"
    )
    groups: Annotated[Count, Positive] | None = Field(
        None, description="How many groups of ranks share out the speeds. By default the fastest number"
    )
    part: Annotated[Count, Positive] | None = Field(None, description="Which of the `parts` this job is, from 1")
    parts: Annotated[Count, Positive] | None = Field(
        None, description="Fit only every `parts`-th speed, for a job array"
    )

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
        if 0 < self.refits < 8:
            raise ValueError("refits must be 8 or more to give an interval, or 0 for none")
        return self


class Settings(RunSettings):
    MAY_GROW = (*RunSettings.MAY_GROW, "stability.duration", "export.snapshot")

    data: MainDataSet = MainDataSet()
    extra_data: dict[str, DataSet] = Field(default_factory=dict)
    sun: Sun = Sun()
    particles: Particles = Particles()
    halo: HaloSection = HaloSection()
    mesh: MeshSection = MeshSection()
    density: Density = Density()
    weights: Weights = Weights()
    evolution: Evolution = Evolution()
    scan: Scan = Scan()
    gravity: GravitySection = GravitySection()
    phases: Annotated[list[Phase], Field(max_length=100)] = Field(default_factory=list)
    validation: ValidationSection = ValidationSection()
    stability: Stability = Stability()
    export: Export = Export()
    observables: dict[Annotated[str, Field(pattern=r"^\w+$")], Function] = Field(
        default_factory=dict, description='Your own, each as `NAME = "module:Class"`'
    )

    @property
    def mock(self) -> str | None:
        """The shipped mock that is fitted. Mixed with real data, it would falsify their result."""
        if self.data.file or self.extra_data or self.density.file:
            return None
        return self.data.mock or (None if self.observables else "fields")

    @property
    def fitting(self) -> list[bool]:
        """For each update, whether weights are fitted in it."""
        if not self.phases:
            return [True] * self.evolution.updates
        per_gyr = 1000 / self.evolution.update_interval
        return [phase.kind == "fit" for phase in self.phases for _ in range(max(round(phase.duration * per_gyr), 1))]

    @property
    def length_key(self) -> str:
        """What to lengthen for a longer fit."""
        return "the last fit in phases" if self.phases else "evolution.duration"

    @property
    def coupled(self) -> bool:
        """Whether the weights act back on the orbits."""
        return self.gravity.live or any(phase.kind == "free" for phase in self.phases)

    @property
    def has_prior(self) -> bool:
        return not self.coupled if self.density.prior is None else self.density.prior

    @property
    def resample_below(self) -> float:
        return 0.5 * self.coupled if self.weights.resample_below is None else self.weights.resample_below

    @property
    def mus(self) -> list[float]:
        return self.validation.mu or [self.weights.mu]

    @model_validator(mode="after")
    def _no_conflicts(self) -> Self:
        if self.phases and self.evolution.duration != Evolution().duration:
            raise ValueError("phases and evolution.duration conflict: each phase has its own duration")
        if self.phases and not any(phase.kind == "fit" for phase in self.phases):
            raise ValueError('phases: one at least must have kind = "fit"')
        if self.coupled and self.particles.potential == "direct":
            raise ValueError(
                'particles.potential = "direct" conflicts with live gravity and free phases, which use the mesh'
            )
        if self.scan.free and not (self.scan.refine or self.coupled):
            raise ValueError("scan.free needs scan.refine = true, or gravity.live = true")
        if self.density.mock and not self.density.file and self.mock != "other_bar":
            raise ValueError("density.mock: would mix a mock density with other data; give your own as density.file")
        if len(self.scan.bar_angle) > 1 and not (self.mock or self.data.file or self.extra_data or self.observables):
            raise ValueError("scan.bar_angle: a density alone says nothing of the angle; give one value, or data.file")
        return self
