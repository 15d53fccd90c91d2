"""The input file of `hpcgal.dwarf`. See docs/dwarf.md."""

import math
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    create_model,
    model_validator,
)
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

MAIN = "main"
MAX_COMPONENTS = 3
SHARED_BY_VARIANTS = "variants", "checkpoint", "report"
PERIOD_MEANS, PERIOD_WIDTHS = (-3.0, 10.0), (0.5, 3.0)  # what the binary term's table resolves, in log₁₀ years
ANY, POSITIVE, NOT_NEGATIVE = (-math.inf, math.inf), (1e-30, math.inf), (0.0, math.inf)

type PriorSetting = float | list[float] | dict[str, float]  # a fixed number, [low, high], or {mean, sd}

Magnitude = Annotated[float, in_unit("mag")]
Pc = Annotated[float, in_unit("pc")]
Share = Annotated[Number, Field(ge=0, le=1)]
Conditions = Annotated[list[str], OneOrMany]


def _as_labels(value: object) -> list[str]:
    return [str(label) for label in (value if isinstance(value, list | tuple) else [value])]


class SpectraSection(TableSection):
    """A table with one row a velocity; in [data], without a file, a mock."""

    star_where: Conditions = Field(
        default=[], description="Conditions as in `where`; a star is kept whole if one of its rows meets them all"
    )


class SampleSection(Section):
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


class GalaxySection(Section):
    distance: Annotated[Kpc, Field(gt=0, le=1e5)] | None = Field(
        None, description="Needed for `ra dec`, `separation` and `mag`"
    )
    ra: Annotated[Degrees, Field(ge=0, le=360)] | None = Field(None, description="The centre; needed for `ra dec`")
    dec: Annotated[Degrees, Field(ge=-90, le=90)] | None = Field(None, description="The centre; needed for `ra dec`")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.ra is None) != (self.dec is None) or (self.ra is not None and self.distance is None):
            raise ValueError("the centre needs all of ra, dec and distance")
        return self


class ModelSection(Section):
    profile: Literal["plummer", "modified_plummer", "sersic"] = Field(
        "plummer", description="The members' surface-density profile"
    )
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
    def half_light_of(self) -> Literal["profile", "field"]:
        return self.half_light or ("field" if self.profile == "modified_plummer" else "profile")


class ForegroundSection(TableSection):
    """Gaussians in velocity; or, with a file, a simulated sample (column `v`) that is shifted and stretched."""

    components: Annotated[Count, Field(ge=0, le=MAX_COMPONENTS)] | None = Field(
        None, description="Gaussians in velocity; 0 if all stars are members. By default chosen from the data"
    )
    metallicities: Literal["separate", "shared"] = Field(
        "separate", description="Whether each Gaussian has its own mean and spread of metallicity, as disc and halo do"
    )
    binary_fraction: Share = Field(
        0.5, description="The share of foreground stars that are binaries; Martinez et al. (2011) take 0"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.file and self.components is not None:
            raise ValueError("file and components conflict: the sample gives the foreground's shape")
        return self


class BinariesSection(Section):
    enabled: bool = Field(True, description="Whether any star, member or not, may be a binary")
    period_prior: Literal["composite", "flat", "exponential"] = Field(
        "composite", description="The prior on the mean log period, unless `priors.period_mean` is given"
    )
    primary_mass: Annotated[SolarMasses, Field(ge=0.1, le=20)] = Field(
        0.8, description="Mass of the star of a binary that is seen"
    )
    radii: Annotated[tuple[tuple[Number, Annotated[Number, Field(ge=0.1, le=1000)]], ...], Field(min_length=2)] = Field(
        default=((-3, 90), (-2, 48), (0, 14.5), (2, 4.7), (3, 2.5), (4, 1.15), (5, 0.8), (7, 0.55)),
        description="Pairs of absolute V and radius in R☉, for the Roche limit; roughly those of old stars",
    )
    mass_ratio: Function | None = Field(
        None,
        description="A function from arrays of quantiles and periods in days to mass ratios; by default those of "
        "Duquennoy & Mayor (1991)",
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


class PriorKey(NamedTuple):
    """A key of [priors], and so a parameter of the model. If `logarithmic`, a range is uniform in the logarithm."""

    description: str
    unit: str = ""
    limits: tuple[float, float] = ANY
    logarithmic: bool = False


def _scale(description: str, unit: str = "") -> PriorKey:
    return PriorKey(f"{description}; uniform in the logarithm", unit, POSITIVE, True)


POPULATION = {
    "sigma": PriorKey(
        "Intrinsic velocity dispersion; like each prior, a fixed number, `[low, high]` or `{mean, sd}`",
        "km/s",
        NOT_NEGATIVE,
    ),
    "v_sys": PriorKey("Systemic velocity", "km/s"),
    "density_ratio": _scale("The members' central surface density over the foreground's, N_gal"),
    "scale_radius": _scale("Scale radius, which is the half-light radius of a Plummer or Sérsic profile", "pc"),
    "slope": PriorKey("Outer logarithmic slope α of the modified Plummer profile", "", (3.0, 30.0)),
    "sersic_index": PriorKey("Sérsic index", "", (0.3, 8.0)),
    "metallicity": PriorKey("The members' mean `ew` or `feh`"),
    "metallicity_spread": _scale("The intrinsic spread of their `ew` or `feh`"),
    "pmra": PriorKey("Mean proper motion in right ascension", "mas/yr"),
    "pmdec": PriorKey("Mean proper motion in declination", "mas/yr"),
}
PRIOR_KEYS = {
    **POPULATION,
    "binary_fraction": PriorKey("The share of the members that are binaries", "", (0.0, 1.0)),
    "period_mean": PriorKey("Mean of log₁₀ of the period in years", "", PERIOD_MEANS),
    "period_width": PriorKey("Standard deviation of log₁₀ of the period", "", PERIOD_WIDTHS),
    "foreground_v_1": PriorKey("Mean velocity of the foreground's first and narrowest Gaussian", "km/s"),
    "foreground_sigma_1": _scale("Dispersion of the first", "km/s"),
    "foreground_v_2": PriorKey("Mean of the second", "km/s"),
    "foreground_sigma_2": _scale("Dispersion of the second", "km/s"),
    "foreground_share_2": PriorKey("The share of the foreground that is not in the first", "", (0.0, 1.0)),
    "foreground_v_3": PriorKey("Mean of the third", "km/s"),
    "foreground_sigma_3": _scale("Dispersion of the third", "km/s"),
    "foreground_share_3": PriorKey("The part of `foreground_share_2` in the third", "", (0.0, 1.0)),
    "foreground_shift": PriorKey("δ, added to the velocities in `foreground.file`", "km/s"),
    "foreground_stretch": _scale("S, which stretches them about their mean"),
    **{
        f"foreground_{name}": POPULATION[name]._replace(description=f"The foreground's `{name}`")
        for name in ("metallicity", "metallicity_spread", "pmra", "pmdec")
    },
    **{
        f"foreground_{name}_{k}": POPULATION[name]._replace(
            description=f"The `{name}` of the foreground's Gaussian {k}"
        )
        for k in (2, 3)
        for name in ("metallicity", "metallicity_spread")
    },
    "foreground_pm_spread": _scale("Width of the core of the foreground's proper motions", "mas/yr"),
    **{
        f"third_{name}": key._replace(description=f"The third population's `{name}`")
        for name, key in POPULATION.items()
    },
}
OFFSET = PriorKey("Zero point of each instrument, by name; by default normal, 0 ± 5", "km/s")


def prior_key(name: str) -> PriorKey:
    """Of a parameter, where each instrument's zero point is named `offset_NAME`."""
    return OFFSET if name.startswith("offset_") else PRIOR_KEYS[name]


def _prior(key: PriorKey) -> Any:
    """The annotation that checks a `PriorSetting` of this key."""
    lowest, highest = key.limits

    def read(given: Any) -> Any:
        number = TypeAdapter(Annotated[float, in_unit(key.unit), Field(allow_inf_nan=False)]).validate_python
        try:
            if isinstance(given, Mapping):
                prior: Any = {name: number(value) for name, value in given.items()}
                values, sound = [prior.get("mean", 0)], set(prior) == {"mean", "sd"} and prior["sd"] > 0
            elif isinstance(given, list | tuple):
                prior = values = [number(value) for value in given]
                sound = len(values) == 2 and values[0] < values[1]
            else:
                prior, values, sound = number(given), [number(given)], True
        except ValueError:
            sound = False
        if not sound:
            unit = f", in {key.unit}" * bool(key.unit)
            raise ValueError(f"must be a fixed number, a range [low, high], or {{mean = …, sd = …}}{unit}")
        if min(values) < lowest or max(values) > highest:
            within = "be positive" if key.limits == POSITIVE else f"lie between {lowest:g} and {highest:g}"
            raise ValueError(f"must {within}")
        return prior

    return Annotated[Any, BeforeValidator(read)]


def _described(key: PriorKey) -> str:
    return key.description + f" ({key.unit})" * bool(key.unit)


_keys: dict[str, Any] = {
    name: (_prior(key) | None, Field(None, description=_described(key))) for name, key in PRIOR_KEYS.items()
}
_keys["offset"] = dict[str, _prior(OFFSET)], Field(default_factory=dict, description=_described(OFFSET))  # type: ignore[misc]
PriorsSection: Any = create_model(
    "PriorsSection",
    __base__=Section,
    __doc__="Each is a fixed number, a range `[low, high]`, or `{mean, sd}`. Those not given are found from the data.",
    **_keys,
)


class MockSection(Section):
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
    binary_fraction: Share = Field(0.5, description="The share of the members that are binaries")
    period_mean: Annotated[Number, Field(ge=PERIOD_MEANS[0], le=PERIOD_MEANS[1])] = Field(
        2.23, description="Mean of log₁₀ of the period in years"
    )
    period_width: Annotated[Number, Field(ge=PERIOD_WIDTHS[0], le=PERIOD_WIDTHS[1])] = Field(
        2.3, description="Standard deviation of log₁₀ of the period"
    )
    periods: Literal["lognormal", "flat"] = Field("lognormal", description="`flat` is uniform in the logarithm")
    epochs: Annotated[Count, Field(ge=1, le=100)] = Field(3, description="A star has from 1 to this many spectra")
    v_error: Annotated[KmS, Field(gt=0, le=100)] = Field(2.5, description="Typical error of a velocity")
    metallicities: bool = Field(True, description="Whether stars have equivalent widths")


class SamplerSection(Section):
    live_points: Annotated[Count, Field(ge=200, le=100_000)] = Field(
        1000, description="Live points of the nested sampler. The time grows with it, and the noise falls as its root"
    )
    most_calls: Annotated[Count, Field(ge=1000, le=10**10)] = Field(
        20_000_000, description="Limit on likelihood calls; a fit that needs more ends as not converged"
    )


class ReportSection(Section):
    sigma_limit: Annotated[KmS, Field(gt=0)] = Field(1.0, description="P(σ < this) is reported")
    size_from: str = Field(MAIN, description="The variant that gives `r_half`, `mass_half` and `density_half`")


class Settings(RunSettings):
    """The settings of `hpcgal.dwarf`, with a field for each table of its input file. See docs/keys.md."""

    MAY_GROW: ClassVar[tuple[str, ...]] = ("sampler.most_calls",)

    data: SpectraSection = SpectraSection()
    extra_data: dict[str, SpectraSection] = Field(
        default_factory=dict, description="Further tables of spectra, by name"
    )
    star_data: TableSection = TableSection()
    sample: SampleSection = SampleSection()
    galaxy: GalaxySection = GalaxySection()
    model: ModelSection = ModelSection()
    foreground: ForegroundSection = ForegroundSection()
    binaries: BinariesSection = BinariesSection()
    priors: PriorsSection = PriorsSection()
    mock: MockSection = MockSection()
    sampler: SamplerSection = SamplerSection()
    report: ReportSection = ReportSection()
    variants: Annotated[
        dict[str, dict[str, Any]], BeforeValidator(lambda tables: to_jsonable_python(tables, fallback=str))
    ] = Field(
        default_factory=dict,
        description="Further fits, by name: the keys that differ, and the `figure` in which to compare them",
    )
    _variants: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def fits(self) -> dict[str, "Settings"]:
        """The settings of the main fit, and of each variant, by name."""
        return {MAIN: self} | self._variants

    @property
    def given_priors(self) -> dict[str, PriorSetting]:
        """By the parameter's name."""
        given = {name: prior for name, prior in self.priors if prior is not None}
        offsets = given.pop("offset")
        return given | {f"offset_{name}": prior for name, prior in offsets.items()}

    @property
    def is_mock(self) -> bool:
        return self.data.file is None or self.mock.copy_data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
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
        if isinstance(old := base.get(key), Section):
            old = old.given
        merged[key] = (
            _merged(old if isinstance(old, Mapping) else {}, value, name) if isinstance(value, dict) else value
        )
    return merged
