"""The input file of `hpcgal.survey`. See docs/survey.md. The defaults are those of McMillan & Binney (2013)."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from hpcgal.app.potential_settings import PotentialSection, unit_of
from hpcgal.app.settings import (
    Count,
    Degrees,
    Function,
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
from hpcgal.survey.tori.settings import ToriSection

MOST_SCANNED, MOST_VALUES = 6, 100
LENGTHS, DISPERSIONS = (0.5, 30.0), (3.0, 300.0)  # the ranges of a disc's parameters, in kpc and km/s


Magnitude = Annotated[float, in_unit("mag"), Field(ge=-30, le=50)]
Length = Annotated[Kpc, Field(ge=LENGTHS[0], le=LENGTHS[1])]
Dispersion = Annotated[KmS, Field(ge=DISPERSIONS[0], le=DISPERSIONS[1])]
PointCount = Annotated[Count, Field(ge=8, le=8192, multiple_of=2)]
OutlierShare = Annotated[Number, Field(ge=1e-30, le=0.4)]
SpoiltShare = Annotated[Number, Field(ge=1e-30, le=0.1)]
Longitude = Annotated[Degrees, Field(ge=-360, le=360)]
Latitude = Annotated[Degrees, Field(ge=-90, le=90)]


def _as_ranges(value: Any) -> Any:
    return [value] if isinstance(value, list | tuple) and value and not isinstance(value[0], list | tuple) else value


OneOrMoreRanges = BeforeValidator(_as_ranges)


class Errors(Section):
    """One error for every star."""

    parallax: Annotated[float, in_unit("mas"), NotNegative] | None = None
    proper_motion: Annotated[float, in_unit("mas/yr"), NotNegative] | None = None
    radial_velocity: Annotated[KmS, NotNegative] | None = None


class DataSet(TableSection):
    """A table of stars; in [data], without a file, a mock."""

    ignore: Annotated[list[Literal["parallax", "proper_motion", "radial_velocity"]], OneOrMany] = Field(default=[])
    errors: Errors = Errors()
    exact: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.exact and self.errors != Errors():
            raise ValueError("exact and errors conflict: exact data have no errors")
        if {"ra", "dec"} & set(self.columns) and {"l", "b"} & set(self.columns):
            raise ValueError("columns names both ra, dec and l, b; name one pair")
        return self


class Mock(Section):
    count: Annotated[Count, Field(ge=1, le=10**8)] = 10_000
    parallax_error: Annotated[float, in_unit("mas"), NotNegative] = 0.2
    proper_motion_error: Annotated[float, in_unit("mas/yr"), NotNegative] = 0.2
    radial_velocity_error: Annotated[KmS, NotNegative] = 5.0


class Sun(Section):
    distance: Annotated[Kpc, Field(ge=2, le=30)] = 8.5
    height: Annotated[Kpc, Field(ge=-1, le=1)] = 0.0
    peculiar_velocity: tuple[KmS, KmS, KmS] = (11.1, 12.24, 7.25)


class SelectionSection(Section):
    """A range of longitudes runs eastwards, and may pass through 0°."""

    l: Annotated[list[tuple[Longitude, Longitude]], OneOrMoreRanges, Field(min_length=1)] = Field(default=[(0, 360)])
    b: Annotated[list[tuple[Latitude, Latitude]], OneOrMoreRanges, Field(min_length=1), AfterValidator(sorted)] = Field(
        default=[(30, 90)]
    )
    mag_min: Magnitude = -30.0
    mag_max: Magnitude = 17.0
    distance_max: Annotated[Kpc, Field(ge=0.005, le=300)] | None = None
    function: Function | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(south >= north for south, north in self.b) or any(a[1] > b[0] for a, b in pairwise(self.b)):
            raise ValueError("b: each range must run from south to north, and overlap no other")
        spans = sorted((west % 360, (east - west) % 360 or 360) for west, east in self.l)
        overlap = any(a[0] + a[1] > b[0] + 1e-9 for a, b in pairwise([*spans, (spans[0][0] + 360, 0)]))
        if overlap or any(west == east or abs(east - west) > 360 for west, east in self.l):
            raise ValueError("l: each range must be above 0° and at most 360° long, and overlap no other")
        if self.mag_min >= self.mag_max:
            raise ValueError("mag_min must be below mag_max")
        return self


class LuminositySection(TableSection):
    """A table with columns M and density, such pairs as `points`, or a function of M; with none, the paper's."""

    points: list[tuple[Magnitude, Annotated[Number, NotNegative]]] | None = None
    function: Function | None = None
    range: tuple[Magnitude, Magnitude] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(source is not None for source in (self.file, self.points, self.function)) > 1:
            raise ValueError("give only one of file, points and function")
        if self.points is not None and (len(self.points) < 2 or any(a[0] >= b[0] for a, b in pairwise(self.points))):
            raise ValueError("points must be two or more pairs [M, density], with M rising")
        if self.function and not self.range:
            raise ValueError("function needs range, the brightest and faintest absolute magnitudes")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must run from the brightest absolute magnitude to the faintest")
        return self


class DiscSection(Section):
    """`fraction` is this disc's share of itself and the discs before it."""

    length: Length
    sigma_r: Dispersion
    sigma_z: Dispersion
    sigma_length: Length | None = None
    fraction: Annotated[Number, Field(gt=0, lt=1)] | None = None


PAPER_DISCS = {
    "thin": DiscSection(length=3.0, sigma_r=27.0, sigma_z=20.0),
    "thick": DiscSection(length=3.5, sigma_r=48.0, sigma_z=44.0, fraction=0.23),
}


class DistributionSection(Section):
    """The values are where a fit starts, and a mock's truth. Each of `parameters` is start, low and high."""

    discs: Annotated[dict[str, DiscSection], Field(max_length=8)] = Field(default_factory=dict)
    function: Function | None = None
    parameters: dict[str, tuple[Number, Number, Number]] = Field(default_factory=dict)
    halo_fraction: OutlierShare = 1e-3
    outlier_fraction: Annotated[Number, Field(ge=1e-30, le=0.2)] = 1e-3
    bad_parallax_fraction: SpoiltShare = 1e-3
    bad_velocity_fraction: SpoiltShare = 1e-3
    fixed: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    marginalise: bool = False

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


class Sampling(Section):
    """`star_points` are for a star with parallax, proper motion and line-of-sight velocity."""

    star_points: PointCount = 32
    incomplete_points: PointCount = 128
    volume_points: Annotated[Count, Field(ge=2**12, le=2**33)] | None = None

    def volume_count(self, stars: int, incomplete: int) -> int:
        """A power of two. Incomplete stars constrain the model less, so the same noise moves their fit further."""
        return 2 ** math.ceil(math.log2(self.volume_points or max(5e3 * math.sqrt(stars + 15 * incomplete), 2**17)))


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
        if not 1 <= len(set(grids[name])) == len(grids[name]) <= MOST_VALUES:
            raise ValueError(f"{name}: must hold 1 to {MOST_VALUES} values, all different")
    if sum(len(grid) > 1 for grid in grids.values()) > MOST_SCANNED:
        raise ValueError(f"at most {MOST_SCANNED} parameters can be fitted together")
    return grids


class Settings(RunSettings):
    data: DataSet = DataSet()
    extra_data: dict[str, DataSet] = Field(default_factory=dict)
    mock: Mock = Mock()
    sun: Sun = Sun()
    selection: SelectionSection = SelectionSection()
    luminosity: LuminositySection = LuminositySection()
    df: DistributionSection = DistributionSection()
    potential: PotentialSection = PotentialSection()
    scan: Annotated[dict[str, list[float]], BeforeValidator(_grids)] = Field(
        default={"z_d": [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6]}
    )
    sampling: Sampling = Sampling()
    tori: ToriSection | None = None

    @model_validator(mode="before")
    @classmethod
    def _tori_scan_only_if_asked(cls, tables: Any) -> Any:
        return {"scan": {}, **tables} if isinstance(tables, Mapping) and tables.get("tori") is not None else tables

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
        if self.data.errors != Errors() and not self.data.file:
            raise ValueError("data.errors would contradict the mock's own noise; set mock.parallax_error and the like")
        for name, grid in self.scan.items():
            for end in (grid[0], grid[-1]):
                try:
                    self.potential.build(**self.middle | {name: end})
                except ValueError as error:
                    raise ValueError(f"scan: {error}") from None
        return self
