"""The input file of `hpcgal.dwarf`. See docs/dwarf.md."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError, ValidationInfo, model_validator
from pydantic_core import to_jsonable_python

from hpcgal.app.settings import (
    Count,
    Degrees,
    Function,
    KmS,
    Kpc,
    Number,
    OneOrMany,
    RunSettings,
    Section,
    SolarMasses,
    TableSection,
    in_unit,
)
from hpcgal.dwarf.prior_settings import PERIOD_MEANS, PERIOD_WIDTHS, Priors

MAIN = "main"
MOST_COMPONENTS = 3
SHARED_BY_VARIANTS = "variants", "checkpoint", "report"

Magnitude = Annotated[float, in_unit("mag")]
Pc = Annotated[float, in_unit("pc")]
Share = Annotated[Number, Field(ge=0, le=1)]
Conditions = Annotated[list[str], OneOrMany]


def _as_labels(value: Any) -> Any:
    return [str(label) for label in (value if isinstance(value, list | tuple) else [value])]


class Spectra(TableSection):
    """A table with one row a velocity; in [data], without a file, a mock."""

    star_where: Conditions = Field(
        default=[], description="Conditions as in `where`; a star is kept whole if one of its rows meets them all"
    )


class Sample(Section):
    exclude: Annotated[list[str], BeforeValidator(_as_labels)] = Field(
        default=[], description="Stars to leave out, such as RR Lyrae"
    )
    colour_term: Number = Field(0.0, description="c in V = mag − c (mag − mag_red); 0.578 for SDSS g and r")
    colour_cut: list[Annotated[list[tuple[Number, Number]], Field(min_length=3)]] = Field(
        default=[], description="Polygons of [mag − mag_red, mag] corners; a star that lies in none is left out"
    )
    ew_slope: Number = Field(0.0, description="s in the reduced width w = ew + s (V − horizontal_branch), in Å/mag")
    horizontal_branch: Magnitude | None = Field(None, description="Apparent V of the horizontal branch, for `ew_slope`")
    ignore: Annotated[list[Literal["metallicity", "position", "proper_motion"]], OneOrMany] = Field(
        default=[], description="Membership terms to leave out, although the table has their columns"
    )
    reference_instrument: str | None = Field(
        None, description="The instrument with no zero-point offset; by default the one with most spectra"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ew_slope and self.horizontal_branch is None:
            raise ValueError("ew_slope needs horizontal_branch, the magnitude to which widths are reduced")
        return self


class Galaxy(Section):
    distance: Annotated[Kpc, Field(gt=0, le=1e5)] | None = Field(
        None, description="Needed for `ra dec`, `separation` and `mag`"
    )
    ra: Annotated[Degrees, Field(ge=0, le=360)] | None = Field(None, description="Of the centre; needed for `ra dec`")
    dec: Annotated[Degrees, Field(ge=-90, le=90)] | None = Field(None, description="Of the centre; needed for `ra dec`")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.ra is None) != (self.dec is None) or (self.ra is not None and self.distance is None):
            raise ValueError("the centre needs all of ra, dec and distance")
        return self


class ModelSection(Section):
    profile: Literal["plummer", "modified_plummer", "sersic"] = Field("plummer", description="Of the members")
    likelihood: Literal["conditional", "full"] | None = Field(
        None,
        description="`full` fits the positions too, and needs even sampling of a circular field. By default "
        "`conditional`, unless there are fewer than five foreground stars",
    )
    half_light: Literal["profile", "field"] | None = Field(
        None,
        description="Whether `r_half` holds half of the whole profile, or half of the members inside the outermost "
        "star. By default `profile`, but `field` for the modified Plummer profile, whose light can diverge",
    )
    third: Literal["stream", "component"] | None = Field(
        None, description="A third population, uniform on the sky or with a profile of its own; by default none"
    )

    @property
    def half_light_of(self) -> str:
        return self.half_light or ("field" if self.profile == "modified_plummer" else "profile")


class Foreground(TableSection):
    """Gaussians in velocity; or, with a file, a simulated sample (column `v`) that is shifted and stretched."""

    components: Annotated[Count, Field(ge=0, le=MOST_COMPONENTS)] | None = Field(
        None, description="Gaussians; 0 if all stars are members. By default as many as the data ask for"
    )
    metallicities: Literal["separate", "shared"] = Field(
        "separate", description="Whether each Gaussian has its own, as disc and halo do; the paper's are shared"
    )
    binary_fraction: Share = Field(0.5, description="Of foreground stars, with the field's periods; the paper has 0")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.file and self.components is not None:
            raise ValueError("file and components conflict: the sample gives the foreground's shape")
        return self


class Binaries(Section):
    enabled: bool = Field(True, description="Whether any star, member or not, may be a binary")
    period_prior: Literal["composite", "flat", "exponential"] = Field(
        "composite", description="On the mean log period, unless `priors.period_mean` is given"
    )
    primary_mass: Annotated[SolarMasses, Field(ge=0.1, le=20)] = Field(0.8, description="Of the star that is seen")
    radii: Annotated[tuple[tuple[Number, Annotated[Number, Field(ge=0.1, le=1000)]], ...], Field(min_length=2)] = Field(
        default=((-3, 90), (-2, 48), (0, 14.5), (2, 4.7), (3, 2.5), (4, 1.15), (5, 0.8), (7, 0.55)),
        description="Pairs of absolute V and radius in R☉, for the Roche limit; roughly those of old stars",
    )
    mass_ratio: Function | None = Field(
        None, description="`module:function` from arrays of quantiles and periods in days; by default the field's"
    )
    eccentricity: Function | None = Field(None, description="The same for eccentricities")
    error: Annotated[Number, Field(ge=0.002, le=0.5)] = Field(
        0.02, description="Orbits are drawn until a star's binary term has this relative Monte Carlo error"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(a[0] >= b[0] for a, b in pairwise(self.radii)):
            raise ValueError("radii must run from bright to faint")
        return self


class Mock(Section):
    copy_data: bool = Field(
        False, description="Keep the stars, dates, errors, magnitudes and positions of [data], and draw the rest"
    )
    members_where: Conditions = Field(
        default=[], description="With `copy_data`: conditions that name the members; by default `members` are drawn"
    )
    members: Annotated[Count, Field(ge=1, le=50_000)] = Field(60, description="Stars of the galaxy")
    foreground: Annotated[Count, Field(ge=0, le=50_000)] = Field(120, description="Stars of the Milky Way")
    sigma: Annotated[KmS, Field(ge=0, le=100)] = Field(3.7, description="The members' dispersion")
    v_sys: Annotated[KmS, Field(ge=-3000, le=3000)] = Field(209.0, description="Their mean velocity")
    r_half: Annotated[Pc, Field(gt=0)] = Field(30.0, description="Their Plummer radius; the field reaches 3 of these")
    binary_fraction: Share = Field(0.5, description="Of the members")
    period_mean: Annotated[Number, Field(ge=PERIOD_MEANS[0], le=PERIOD_MEANS[1])] = Field(
        2.23, description="Mean of log₁₀ of the period in years"
    )
    period_width: Annotated[Number, Field(ge=PERIOD_WIDTHS[0], le=PERIOD_WIDTHS[1])] = Field(
        2.3, description="Its standard deviation"
    )
    periods: Literal["lognormal", "flat"] = Field("lognormal", description="`flat` is uniform in the logarithm")
    epochs: Annotated[Count, Field(ge=1, le=100)] = Field(3, description="A star has from 1 to this many spectra")
    v_error: Annotated[KmS, Field(gt=0, le=100)] = Field(2.5, description="Typical error of a velocity")
    metallicities: bool = Field(True, description="Whether stars have equivalent widths")


class Sampler(Section):
    live_points: Annotated[Count, Field(ge=200, le=100_000)] = Field(
        1000, description="Of the nested sampler. The time grows with it, and the noise falls as its root"
    )
    most_calls: Annotated[Count, Field(ge=1000, le=10**10)] = Field(
        20_000_000, description="Of the likelihood; a fit that needs more ends, and says that it did not converge"
    )


class Report(Section):
    sigma_limit: Annotated[KmS, Field(gt=0)] = Field(1.0, description="P(σ < this) is reported")
    size_from: str = Field(MAIN, description="The variant that gives `r_half`, `mass_half` and `density_half`")


class Settings(RunSettings):
    MAY_GROW: ClassVar[tuple[str, ...]] = ("sampler.most_calls",)

    data: Spectra = Spectra()
    extra_data: dict[str, Spectra] = Field(default_factory=dict, description="Further tables of spectra, by name")
    star_data: TableSection = TableSection()
    sample: Sample = Sample()
    galaxy: Galaxy = Galaxy()
    model: ModelSection = ModelSection()
    foreground: Foreground = Foreground()
    binaries: Binaries = Binaries()
    priors: Priors = Priors()
    mock: Mock = Mock()
    sampler: Sampler = Sampler()
    report: Report = Report()
    variants: Annotated[
        dict[str, dict[str, Any]], BeforeValidator(lambda tables: to_jsonable_python(tables, fallback=str))
    ] = Field(
        default_factory=dict,
        description="Further fits, by name: the keys that differ, and the `figure` in which to compare them",
    )
    _variants: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def fits(self) -> dict[str, "Settings"]:
        return {MAIN: self} | self._variants

    @property
    def given_priors(self) -> dict[str, Any]:
        """By the parameter's name."""
        given = {name: prior for name, prior in self.priors if prior is not None}
        offsets = given.pop("offset")
        return given | {f"offset_{name}": prior for name, prior in offsets.items()}

    @property
    def is_mock(self) -> bool:
        return self.data.file is None or self.mock.copy_data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.data.file is None and (self.extra_data or self.star_data.file or self.mock.copy_data):
            raise ValueError("extra_data, star_data and mock.copy_data need a table of spectra as data.file")
        if self.mock.members_where and not self.mock.copy_data:
            raise ValueError("mock.members_where needs mock.copy_data = true")
        if self.report.size_from not in (MAIN, *self.variants):
            raise ValueError(f"report.size_from must be one of {', '.join((MAIN, *self.variants))}")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _build_variants(cls, tables: Any, validate: Any, info: ValidationInfo) -> Any:
        settings = validate(tables)
        if not isinstance(tables, Mapping):
            return settings
        base = {key: value for key, value in tables.items() if key not in SHARED_BY_VARIANTS}
        for name, changes in settings.variants.items():
            if name == MAIN or not all(re.fullmatch(r"\w+", str(word)) for word in (name, changes.get("figure", name))):
                raise ValueError(f"variants.{name}: its name and figure must be letters, digits and _, and not {MAIN}")
            changed = {key: value for key, value in changes.items() if key != "figure"}
            try:
                settings._variants[name] = cls.model_validate(_merged(base, changed, name), context=info.context)
            except ValidationError as error:
                fault = error.errors()[0]
                key = ".".join(map(str, ("variants", name, *fault["loc"])))
                raise ValueError(f"{key}: {fault['msg'].removeprefix('Value error, ')}") from None
        return settings


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any], name: str) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if key in ("file", *SHARED_BY_VARIANTS):
            raise ValueError(f"variants.{name}: cannot change `{key}`; make it a run of its own")
        old = base.get(key)
        merged[key] = (
            _merged(old if isinstance(old, Mapping) else {}, value, name) if isinstance(value, dict) else value
        )
    return merged
