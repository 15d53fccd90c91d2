"""The input file of `hpcgal.survey`. See docs/survey.md. Defaults but the Sun follow McMillan & Binney (2013)."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, TypeAdapter, model_validator

from hpcgal.app.observation_settings import LuminositySection, SelectionSection, SunSection
from hpcgal.app.potential_settings import PotentialSection, unit_of
from hpcgal.app.settings import (
    Count,
    Function,
    InputPath,
    KmS,
    Kpc,
    NotNegative,
    Number,
    OneOrMany,
    RunSettings,
    Section,
    TableSection,
    in_unit,
)
from hpcgal.observations.sun import DISTANCE, VELOCITY, Sun

MAX_SCANNED, MAX_VALUES = 6, 100
LENGTHS, DISPERSIONS = (0.5, 30.0), (3.0, 300.0)  # the ranges of a disc's parameters, in kpc and km/s


Length = Annotated[Kpc, Field(ge=LENGTHS[0], le=LENGTHS[1])]
Dispersion = Annotated[KmS, Field(ge=DISPERSIONS[0], le=DISPERSIONS[1])]
PointCount = Annotated[Count, Field(ge=8, le=8192, multiple_of=2)]
HaloFraction = Annotated[Number, Field(ge=1e-30, le=0.4)]
BadFraction = Annotated[Number, Field(ge=1e-30, le=0.1)]


class ErrorsSection(Section):
    parallax: Annotated[float, in_unit("mas"), NotNegative] | None = Field(
        default=None, description="One error for every star, in place of the file's"
    )
    proper_motion: Annotated[float, in_unit("mas/yr"), NotNegative] | None = Field(
        default=None, description="The same, for both proper motions"
    )
    radial_velocity: Annotated[KmS, NotNegative] | None = Field(
        default=None, description="The same, for the line-of-sight velocity"
    )


class DataSection(TableSection):
    """A table of stars; in [data], without a file, a mock."""

    ignore: Annotated[list[Literal["parallax", "proper_motion", "radial_velocity"]], OneOrMany] = Field(
        default=[], description="Measurements to leave out"
    )
    errors: ErrorsSection = ErrorsSection()
    exact: bool = Field(default=False, description="Take every error as 0")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.exact and self.errors != ErrorsSection():
            raise ValueError("exact and errors conflict: exact data have no errors")
        if {"ra", "dec"} & set(self.columns) and {"l", "b"} & set(self.columns):
            raise ValueError("columns names both ra, dec and l, b; name one pair")
        return self


class MockSection(Section):
    count: Annotated[Count, Field(ge=1, le=10**8)] = Field(
        default=10_000, description="Stars, drawn from `[potential]`, `[df]`, `[selection]` and `[luminosity]`"
    )
    parallax_error: Annotated[float, in_unit("mas"), NotNegative] = Field(
        default=0.2, description="The noise of each parallax"
    )
    proper_motion_error: Annotated[float, in_unit("mas/yr"), NotNegative] = Field(
        default=0.2, description="The noise of each proper motion"
    )
    radial_velocity_error: Annotated[KmS, NotNegative] = Field(
        default=5.0, description="The noise of each line-of-sight velocity"
    )


class SurveySunSection(SunSection):
    """One of `velocity` and `peculiar_velocity` is None.

    A total velocity suits only a potential with the right circular speed, so it is not the default.
    """

    distance: Annotated[Kpc, Field(ge=2, le=30)] = Field(
        default=DISTANCE, description=SunSection.model_fields["distance"].description
    )
    velocity: tuple[KmS, KmS, KmS] | None = Field(  # type: ignore[assignment]
        default=None,
        description=f"{SunSection.model_fields['velocity'].description}. It is then the same in every trial potential",
    )
    peculiar_velocity: tuple[KmS, KmS, KmS] | None = Field(
        default=(11.1, 12.24, 7.25),
        description="Unless `velocity` is given: added to each trial potential's circular speed",
    )

    def build(self, circular_speed: float = VELOCITY[1]) -> Sun:
        """`circular_speed`, at the Sun, matters only with `peculiar_velocity`."""
        inwards, along, north = self.peculiar_velocity or (0, 0, 0)
        return Sun(self.distance, self.height, self.velocity or (inwards, along + circular_speed, north))

    @model_validator(mode="before")
    @classmethod
    def _one_velocity(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        if table.get("velocity") is None:
            return {key: value for key, value in table.items() if key != "peculiar_velocity" or value is not None}
        if table.get("peculiar_velocity") is not None:
            raise ValueError("give velocity, which is the total, or peculiar_velocity, not both")
        return {**table, "peculiar_velocity": None}


class DiscSection(Section):
    length: Length = Field(description="The radial scale length")
    sigma_r: Dispersion = Field(description="The radial dispersion at the Sun")
    sigma_z: Dispersion = Field(description="The vertical dispersion at the Sun")
    sigma_length: Length | None = Field(
        default=None, description="The dispersions' scale length. Fitted if given, and otherwise `length` / 0.45"
    )
    fraction: Annotated[Number, Field(gt=0, lt=1)] | None = Field(
        default=None, description="This disc's fraction of the stars in it and the discs before it. Not for the first"
    )


PAPER_DISCS = {
    "thin": DiscSection(length=3.0, sigma_r=27.0, sigma_z=20.0),
    "thick": DiscSection(length=3.5, sigma_r=48.0, sigma_z=44.0, fraction=0.23),
}


class DistributionSection(Section):
    discs: Annotated[dict[str, DiscSection], Field(max_length=8)] = Field(
        default_factory=dict,
        description="A quasi-isothermal disc: where its fit starts, and a mock's truth. "
        "By default Table 2 of McMillan & Binney (2013)",
    )
    function: Function | None = Field(
        default=None, description="[Your own f](survey.md#your-own-functions), in place of discs"
    )
    parameters: dict[str, tuple[Number, Number, Number]] = Field(
        default_factory=dict, description="`[start, low, high]` for a parameter of that function"
    )
    halo_fraction: HaloFraction = Field(default=1e-3, description="The starting value of the fraction of halo stars")
    outlier_fraction: Annotated[Number, Field(ge=1e-30, le=0.2)] = Field(
        default=1e-3, description="The same, for stars with grossly wrong velocities"
    )
    bad_parallax_fraction: BadFraction = Field(default=1e-3, description="The same, for disc stars with a bad parallax")
    bad_velocity_fraction: BadFraction = Field(default=1e-3, description="The same, for disc stars with a bad velocity")
    fixed: Annotated[list[str], OneOrMany] = Field(
        default_factory=list, description="Names of estimates to hold at their starting values"
    )
    marginalise: bool = Field(
        default=False, description="Integrate over the parameters of f, by Laplace's method, in place of maximising"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.function and self.discs:
            raise ValueError("give discs or function, not both")
        if self.parameters and not self.function:
            raise ValueError("parameters belong to a function; those of the discs are under discs")
        for name, (start, low, high) in self.parameters.items():
            if not low <= start <= high or low == high:
                raise ValueError(f"parameters.{name}: must be [start, low, high], with start between low and high")
        for number, (name, disc) in enumerate(self.discs.items()):
            if (disc.fraction is None) != (number == 0):
                raise ValueError(f"discs.{name}.fraction: every disc but the first needs one, and the first has none")
        return self


class SamplingSection(Section):
    star_points: PointCount = Field(
        default=32,
        description="Sample points for a star with all four measurements; half as many with a 10% parallax",
    )
    incomplete_points: PointCount = Field(default=128, description="The same, for each other star")
    volume_points: Annotated[Count, Field(ge=2**12, le=2**33)] | None = Field(
        default=None,
        description="Sample points for the normalisation 1/A; rounded up to a power of two. "
        "By default 5,000 √N, four times that for incomplete stars "
        "without such a parallax, and at least 2¹⁷",
    )

    def volume_count(self, stars: int, poorly_measured: int) -> int:
        """A power of two. Poorly measured stars constrain the model less, so the same noise moves their fit more."""
        return 2 ** math.ceil(
            math.log2(self.volume_points or max(5e3 * math.sqrt(stars + 15 * poorly_measured), 2**17))
        )


class ToriSection(Section):
    """Chooses the torus route. See docs/survey_tori.md."""

    count: Annotated[Count, Field(ge=64, le=10**8)] = Field(default=50_000, description="Tori in the library")
    file: InputPath | None = Field(
        default=None, description="The `index.json` of an earlier run's tables, to use again"
    )
    tolerance: Annotated[Number, Field(ge=1e-6, le=0.1)] = Field(
        default=3e-3, description="The [error](tori.md#error-and-status) to which each torus is fitted"
    )
    reach: Annotated[Number, Field(ge=3, le=6)] = Field(
        default=4.5, description="A torus that misses a star by more standard errors than this is left out of its sum"
    )
    step: Annotated[Number, Field(ge=0.005, le=0.2)] = Field(
        default=0.05, description="The longest step of the integral along a line of sight, in ln distance"
    )
    visibility_points: Annotated[Count, Field(ge=64, le=2**17)] = Field(
        default=1024,
        description="Points on a torus for its visibility φ. Narrow beams need more, and a warning says so",
    )
    least_n_eff: Annotated[Number, Field(ge=0, le=1000)] = Field(
        default=10.0, description="Stars with fewer effective tori take the Stäckel route's likelihood"
    )
    draws: Annotated[Count, Field(ge=0, le=10**6)] = Field(
        default=512, description="The number of samples of the posterior, drawn by importance sampling"
    )


def _sun_of_table(index: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of [sun] that are not `given`, as a stored torus table has them."""
    try:
        made_from = dict(json.loads(index.read_bytes())["made_from"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}  # the fit refuses such a file, with the cause
    velocities = {"velocity", "peculiar_velocity"}
    absent = set(SurveySunSection.model_fields) - set(given) - (velocities if velocities & set(given) else set())
    return {key: made_from[f"sun.{key}"] for key in absent if f"sun.{key}" in made_from}


def _grids(scan: Any) -> Any:
    """Sorted lists of numbers, each in the unit of its parameter."""
    if not isinstance(scan, Mapping):
        return scan
    grids = {}
    for name, given in scan.items():
        unit = unit_of(name)
        reader: Any = Annotated[list[Annotated[float, in_unit(unit), Field(allow_inf_nan=False)]], OneOrMany]
        try:
            grids[name] = sorted(TypeAdapter(reader).validate_python(given))
        except ValueError:
            raise ValueError(f"{name}: must be a list of numbers{f' in {unit}' * bool(unit)}, not {given!r}") from None
        if not 1 <= len(set(grids[name])) == len(grids[name]) <= MAX_VALUES:
            raise ValueError(f"{name}: must hold 1 to {MAX_VALUES} values, all different")
    if sum(len(grid) > 1 for grid in grids.values()) > MAX_SCANNED:
        raise ValueError(f"at most {MAX_SCANNED} parameters can be fitted together")
    return grids


class Settings(RunSettings):
    data: DataSection = DataSection()
    extra_data: dict[str, DataSection] = Field(default_factory=dict, description="More stars of the same survey")
    mock: MockSection = MockSection()
    sun: SurveySunSection = SurveySunSection()
    selection: SelectionSection = SelectionSection()
    luminosity: LuminositySection = LuminositySection()
    df: DistributionSection = DistributionSection()
    potential: PotentialSection = PotentialSection()
    scan: Annotated[dict[str, list[float]], BeforeValidator(_grids)] = Field(
        default={"z_d": [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6]},
        description="For a parameter of the potential: one value holds it, two are a range, and up to 100 a grid. "
        "Up to six are fitted together; by tori one, and by default none",
    )
    sampling: SamplingSection = SamplingSection()
    tori: ToriSection | None = Field(default=None, description="This table chooses the [torus route](survey_tori.md)")

    @model_validator(mode="before")
    @classmethod
    def _tori_scan_only_if_asked(cls, tables: Any) -> Any:
        return {"scan": {}, **tables} if isinstance(tables, Mapping) and tables.get("tori") is not None else tables

    @model_validator(mode="wrap")
    @classmethod
    def _table_brings_its_sun(cls, tables: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        settings = validate(tables)
        if isinstance(tables, Mapping) and settings.tori and settings.tori.file:
            given = settings.sun.given
            if stored := _sun_of_table(settings.tori.file, given):
                return validate({**tables, "sun": {**stored, **given}})
        return settings

    @classmethod
    def migrate(cls, physics: dict[str, Any]) -> dict[str, Any]:
        """Release 0.1 knew only the Sun's peculiar velocity."""
        return {"sun.velocity": None} | physics

    @property
    def scanned(self) -> dict[str, list[float]]:
        return {name: grid for name, grid in self.scan.items() if len(grid) > 1}

    @property
    def middle(self) -> dict[str, float]:
        """The potential's parameters in the middle of the scan, with those that it holds fixed."""
        return {name: (grid[len(grid) // 2] + grid[(len(grid) - 1) // 2]) / 2 for name, grid in self.scan.items()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.tori and (len(self.scanned) > 1 or self.df.marginalise):
            raise ValueError("tori: scan at most one parameter, without df.marginalise; the Stäckel route does both")
        if self.extra_data and not self.data.file:
            raise ValueError("extra_data cannot be added to a mock; give one of your tables as data.file")
        if self.data.errors != ErrorsSection() and not self.data.file:
            raise ValueError("data.errors would contradict the mock's own noise; set mock.parallax_error and the like")
        for name, grid in self.scan.items():
            for end in (grid[0], grid[-1]):
                try:
                    self.potential.build(**self.middle | {name: end})
                except ValueError as error:
                    raise ValueError(f"scan: {error}") from None
        return self
