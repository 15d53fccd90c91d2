"""The sections of an input file that say how stars were observed: [sun], [selection] and [luminosity]."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hpcgal.app.settings import Degrees, Function, KmS, Kpc, NotNegative, Number, Section, TableSection, in_unit
from hpcgal.observations.sun import DISTANCE, HEIGHT, VELOCITY, Sun

if TYPE_CHECKING:
    from hpcgal.observations.luminosity import LuminosityFunction
    from hpcgal.observations.selection import Selection

Magnitude = Annotated[float, in_unit("mag"), Field(ge=-30, le=50)]
Longitude = Annotated[Degrees, Field(ge=-360, le=360)]
Latitude = Annotated[Degrees, Field(ge=-90, le=90)]


def _as_ranges(value: Any) -> Any:
    return [value] if isinstance(value, list | tuple) and value and not isinstance(value[0], list | tuple) else value


OneOrMoreRanges = BeforeValidator(_as_ranges)


class SunSection(Section):
    """The same keys and defaults in every method. See `hpcgal.observations.Sun`."""

    distance: Annotated[Kpc, Field(ge=1, le=1000)] = Field(
        default=DISTANCE, description="From the Galactic centre ([sources of the defaults](inputs.md#the-sun))"
    )
    height: Annotated[Kpc, Field(ge=-1, le=1)] = Field(default=HEIGHT, description="Above the Galactic plane")
    velocity: tuple[KmS, KmS, KmS] = Field(
        default=VELOCITY,
        description="The total, in the Galaxy's rest frame: towards the centre, along the rotation, and north",
    )

    def build(self) -> Sun:
        return Sun(self.distance, self.height, self.velocity)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        self.build()
        return self


class SelectionSection(Section):
    """A range of longitudes runs eastwards, and may pass through 0°."""

    l: Annotated[list[tuple[Longitude, Longitude]], OneOrMoreRanges, Field(min_length=1)] = Field(
        default=[(0, 360)], description="A range of longitudes, or a list of ranges. `[350, 20]` passes through 0°"
    )
    b: Annotated[list[tuple[Latitude, Latitude]], OneOrMoreRanges, Field(min_length=1), AfterValidator(sorted)] = Field(
        default=[(30, 90)], description="A range of latitudes, or a list of ranges"
    )
    mag_min: Magnitude = Field(default=-30.0, description="The bright limit")
    mag_max: Magnitude = Field(default=17.0, description="The faint limit")
    distance_max: Annotated[Kpc, Field(ge=0.005, le=300)] | None = Field(
        default=None, description="For a sample cut at a parallax that is known to 5%"
    )
    function: Function | None = Field(
        default=None, description="The completeness within those limits, from l, b and mag; by default 1"
    )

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

    def build(self) -> Selection:
        from hpcgal.observations.selection import Selection

        return Selection(**dict(self))


class LuminositySection(TableSection):
    """A table with columns M and density, such pairs as `points`, or a function of M; with none, a built-in one."""

    points: list[tuple[Magnitude, Annotated[Number, NotNegative]]] | None = Field(
        default=None, description="Pairs [M, density], joined by lines, in place of a file of `M` and `density`"
    )
    function: Function | None = Field(
        default=None,
        description="The density at M, on any scale. With no file, points or function, "
        "equation 13 of McMillan & Binney (2013)",
    )
    range: tuple[Magnitude, Magnitude] | None = Field(
        default=None,
        description="The brightest and faintest M: by default the table's, or [1, 19]. A function needs it",
    )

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

    def build(self) -> LuminosityFunction:
        from hpcgal.observations import luminosity

        if self.file:
            return luminosity.from_table(self.table_source("luminosity"), self.range)
        if self.points:
            return luminosity.from_points(self.points, self.range)
        return luminosity.from_function(self.function, self.range)
