"""The input file of `hpcgal.m2m`. See docs/m2m.md. The defaults are those of Long et al. (2013)."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hpcgal.app.observation_settings import SunSection
from hpcgal.app.settings import (
    Count,
    Degrees,
    Function,
    Gyr,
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
from hpcgal.m2m.data.described import description
from hpcgal.m2m.data.mock import MOCK_SUN
from hpcgal.nbody.settings import ParticleCount, ParticleRunSettings, PatternSpeed, SnapshotSourceSection
from hpcgal.observations.sun import HEIGHT

Weight = Annotated[Number, NotNegative]


def _distinct(values: list[float]) -> list[float]:
    if not 1 <= len(values) <= 1000:
        raise ValueError("must hold 1 to 1,000 values")
    if len(set(values)) < len(values):
        raise ValueError("holds a value twice")
    return sorted(values)


Grid = AfterValidator(_distinct)


class ParticlesSection(SnapshotSourceSection):
    count: ParticleCount = Field(1_000_000, description="Particles in a model, whatever the snapshot holds")


class DataSetSection(TableSection):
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
    mag_scatter: Annotated[float, in_unit("mag"), Field(ge=0, le=3)] = Field(
        0.0, description="The scatter of that absolute magnitude"
    )
    distance_scatter: Annotated[Number, Field(ge=0, le=1)] = Field(
        0.0, description="The scatter in ln distance with which stars were put into bins"
    )

    def defaults_from(self, keys: Mapping[str, object]) -> dict[str, object]:
        """The keys of a mock's description that the user left out. Averages of stars take no measured distances."""
        unsuitable = {*self.given, *["distances"] * (self.fit != "stars")}
        return {key: value for key, value in keys.items() if key not in unsuitable}

    @model_validator(mode="after")
    def _selection_rises(self) -> Self:
        if any(near[0] >= far[0] for near, far in pairwise(self.selection)):
            raise ValueError("the distances in selection must rise")
        if self.selection and not any(chance for _, chance in self.selection):
            raise ValueError("selection is zero at every distance")
        return self


class DataSection(DataSetSection):
    mock: Literal["fields", "motions", "stars", "other_bar"] | None = Field(
        None,
        description='The shipped mock that is fitted if you give no table at all. By default "fields", '
        "but none beside your own observables",
    )


class SunInPlaneSection(SunSection):
    """With a mock, the defaults are those of the Sun that it was observed from."""

    height: Annotated[Kpc, Field(ge=-1, le=1)] = Field(
        default=HEIGHT, description="Not used: `m2m` observes its models from the Galactic plane"
    )


class DensitySection(TableSection):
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


class WeightsSection(Section):
    epsilon: Weight = Field(
        2.5e-3, description="ε, the rate at which weights change, per 10 Myr (Long et al. 2013, eq. 2)"
    )
    alpha: Annotated[Number, Positive] = Field(
        5e-2, description="α, the rate of the smoothing of observables in time, per 10 Myr (eq. 11)"
    )
    mu: Weight = Field(0.0, description="μ, the weight of the entropy (eq. 1)")
    entropy: Literal["morganti-gerhard", "syer-tremaine"] = Field(
        "morganti-gerhard", description="The form of the entropy: eq. 8, or eq. 7"
    )
    lambda_sum: Weight = Field(1e4, description="λ of the constraint that the weights add up to 1 (eq. 9)")
    lambda_density: Weight = Field(1e-3, description="λ, the factor on χ² (eq. 3), of the starting bar's density")
    lambda_light: Weight | None = Field(
        None,
        description="λ of the fields' light. By default 1e-3 for a table whose errors are 20% or more, as the "
        "paper's are, falling as their square to 1e-4",
    )
    lambda_v_mean: Weight = Field(1e-4, description="λ of mean line-of-sight velocities")
    lambda_v_sigma: Weight = Field(1e-4, description="λ of line-of-sight dispersions")
    lambda_pm_mean: Weight = Field(1e-4, description="λ of mean proper motions")
    lambda_pm_sigma: Weight = Field(1e-4, description="λ of the dispersions of proper motions")
    lambda_stars: Weight = Field(1e-4, description="λ of −2 ln L of single stars")
    lambda_density_map: Weight = Field(1e-4, description="λ of `density.file`")
    resample_below: Annotated[Number, Field(ge=0, le=0.99)] | None = Field(
        None,
        description="Resample when the effective number of particles falls below this share. By default 0.5 with "
        "live gravity or free phases, and never otherwise",
    )


class GravitySection(Section):
    live: bool = Field(False, description="Whether the potential follows the weighted particles while they are fitted")


class PhaseSection(Section):
    kind: Literal["fit", "free"] = Field(description="M2M, or plain N-body evolution with the weights held")
    duration: Annotated[Gyr, Field(gt=0, le=400)] = Field(description="The length of the phase")


class ValidationSection(Section):
    folds: Annotated[Count, Field(ge=0, le=20)] = Field(
        0, description="The number of folds of cross-validation over the fields; 0 for none"
    )
    mu: Annotated[list[Weight], OneOrMany, Grid, Field(max_length=20)] | None = Field(
        None, description="The entropy weights to choose among. By default only `weights.mu`"
    )

    @model_validator(mode="after")
    def _can_judge(self) -> Self:
        if self.folds == 1 or (self.mu and not self.folds):
            raise ValueError("needs folds = 2 or more, so that some fields are fitted and some held out")
        return self


class StabilitySection(Section):
    duration: Annotated[Gyr, Field(ge=0, le=20)] = Field(0.0, description="How long the best model then evolves freely")


class ExportSection(Section):
    snapshot: bool = Field(False, description="Write the best model to `snapshot.hdf5`, as Gadget HDF5")


class EvolutionSection(Section):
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


class ScanSection(Section):
    bar_angle: Annotated[list[Annotated[Degrees, Field(ge=-180, le=180)]], OneOrMany, Grid] = Field(
        [30.0], description="One value or a list of up to 1,000; positive with the near end at l > 0"
    )
    pattern_speed: Annotated[list[PatternSpeed], OneOrMany, Grid] | None = Field(
        None, description="One value or a list; positive with the disc's rotation. By default the snapshot's"
    )
    refine: bool = Field(
        False, description="Fit closer speeds around the minimum, with the angle free, and give intervals"
    )
    refits: Annotated[Count, Field(ge=0, le=1000, multiple_of=2)] = Field(
        16, description="How many fits to resampled data give the intervals; 0 for none"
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


class Settings(ParticleRunSettings):
    NOT_PHYSICS = (*RunSettings.NOT_PHYSICS, "sun.height")
    MAY_GROW = (*RunSettings.MAY_GROW, "stability.duration", "export.snapshot")

    data: DataSection = DataSection()
    extra_data: dict[str, DataSetSection] = Field(default_factory=dict)
    sun: SunInPlaneSection = SunInPlaneSection()
    particles: ParticlesSection = ParticlesSection()
    density: DensitySection = DensitySection()
    weights: WeightsSection = WeightsSection()
    evolution: EvolutionSection = EvolutionSection()
    scan: ScanSection = ScanSection()
    gravity: GravitySection = GravitySection()
    phases: Annotated[list[PhaseSection], Field(max_length=100)] = Field(default_factory=list)
    validation: ValidationSection = ValidationSection()
    stability: StabilitySection = StabilitySection()
    export: ExportSection = ExportSection()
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
    def self_gravitating(self) -> bool:
        """Whether the potential depends on the weights: with live gravity, or a free phase."""
        return self.gravity.live or any(phase.kind == "free" for phase in self.phases)

    @property
    def has_prior(self) -> bool:
        return not self.self_gravitating if self.density.prior is None else self.density.prior

    @property
    def resample_below(self) -> float:
        return 0.5 * self.self_gravitating if self.weights.resample_below is None else self.weights.resample_below

    @property
    def mus(self) -> list[float]:
        return self.validation.mu or [self.weights.mu]

    def decided_by_data(self) -> dict[str, Any]:
        """A mock that is given as a table brings its Sun and its description, for the keys that were left out."""
        changes: dict[str, Any] = {}
        for name, data in [(None, self.data), *self.extra_data.items()]:
            sun, keys = description(data.file) if data.file else ({}, {})
            if sun := {key: value for key, value in sun.items() if key not in self.sun.given}:
                changes.setdefault("sun", sun)
            if keys := data.defaults_from(keys):
                section = changes if name is None else changes.setdefault("extra_data", {})
                section["data" if name is None else name] = keys
        return changes

    @model_validator(mode="after")
    def _shipped_mock_has_its_own_sun(self) -> Self:
        if self.mock:
            # Straight into the field, so that `given` still holds only what the user gave.
            vars(self)["sun"] = SunInPlaneSection.model_validate(MOCK_SUN | dict(self.sun.given))
        return self

    @model_validator(mode="after")
    def _no_conflicts(self) -> Self:
        if self.phases and self.evolution.duration != EvolutionSection().duration:
            raise ValueError("phases and evolution.duration conflict: each phase has its own duration")
        if self.phases and not any(phase.kind == "fit" for phase in self.phases):
            raise ValueError('phases: one at least must have kind = "fit"')
        if self.self_gravitating and self.particles.potential == "direct":
            raise ValueError(
                'particles.potential = "direct" conflicts with live gravity and free phases, which use the mesh'
            )
        if self.scan.free and not (self.scan.refine or self.self_gravitating):
            raise ValueError("scan.free needs scan.refine = true, or gravity.live = true")
        if self.density.mock and not self.density.file and self.mock != "other_bar":
            raise ValueError("density.mock: would mix a mock density with other data; give your own as density.file")
        if len(self.scan.bar_angle) > 1 and not (self.mock or self.data.file or self.extra_data or self.observables):
            raise ValueError("scan.bar_angle: a density alone says nothing of the angle; give one value, or data.file")
        return self
