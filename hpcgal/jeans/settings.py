"""The input file of `hpcgal.jeans`. See docs/jeans.md."""

import math
from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hpcgal.app.observation_settings import SunSection
from hpcgal.app.settings import (
    Count,
    Degrees,
    KmS,
    KmSKpc,
    Kpc,
    NotNegative,
    Number,
    OneOrMany,
    Positive,
    RunSettings,
    Section,
    TableSection,
    in_unit,
)
from hpcgal.observations.sun import DISTANCE, HEIGHT

MAX_POPULATIONS, MAX_BINS = 100, 500
MAX_SUN_VZ = 100  # km/s
PAPER_SOLAR_MOTION = 10.0, 5.2, 7.2  # km/s, against the circular orbit: Zhang et al. (2013), section 3.2


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError("must be [low, high], with low below high")
    return limits


def _distinct(laws: list[str]) -> list[str]:
    if len(set(laws)) < len(laws):
        raise ValueError("names a law twice")
    return laws


Rising = AfterValidator(_rising)
Surface = Annotated[float, in_unit("Msun/pc2"), Field(ge=0, le=1e4)]
Density = Annotated[float, in_unit("Msun/pc3"), Field(ge=-10, le=10)]
Magnitude = Annotated[float, in_unit("mag")]
Height = Annotated[Kpc, Field(ge=0, le=10)]
Law = Literal["kg89", "exponential", "erf", "general_1", "general_2"]


class MockSection(Section):
    """Stars in exact equilibrium in the kg89 law, with the gas of [model] and the rotation curve of [rotation]."""

    count: Annotated[Count, Field(ge=100, le=10**8)] = Field(30_000, description="Stars that pass the cuts")
    survey: bool = Field(False, description="Draw observables on SEGUE-like plates, in place of a plain table")
    tracers: Literal["isothermal", "exponential"] = Field("isothermal", description="The populations' shape")
    shares: Annotated[list[Annotated[Number, Positive]], OneOrMany, Field(min_length=1)] = Field(
        [0.52, 0.2, 0.28], description="Each population's share of the stars"
    )
    dispersions: Annotated[list[Annotated[KmS, Field(ge=2, le=150)]], OneOrMany] = Field(
        [18.0, 27.0, 40.0], description="Vertical velocity dispersions of isothermal populations"
    )
    heights: Annotated[list[Annotated[Kpc, Field(ge=0.02, le=3)]], OneOrMany] = Field(
        [0.259, 0.45, 0.852], description="Scale heights of exponential populations"
    )
    stars: Annotated[Surface, Positive] = Field(42.0, description="The true surface density of stars")
    z_h: Annotated[Height, Positive] = Field(0.245, description="The true scale height of their mass")
    rho_dm: Annotated[Density, NotNegative] = Field(0.01, description="The true density of dark matter")
    z_max: Annotated[Kpc, Field(ge=0.1, le=10)] = Field(
        3.0, description="A plain mock has stars within this height of the Sun"
    )
    vz_error: Annotated[KmS, NotNegative] = Field(5.0, description="The median error of vz in a plain mock")

    @property
    def scales(self) -> list[float]:
        return self.dispersions if self.tracers == "isothermal" else self.heights

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.scales) != len(self.shares):
            key = "dispersions" if self.tracers == "isothermal" else "heights"
            raise ValueError(f"shares and {key} must be equally long, with an entry for each population")
        if self.survey and len(self.shares) != 3:
            raise ValueError("a survey has the three populations of Zhang et al. (2013), so it needs three shares")
        return self


class CutsSection(Section):
    """For a table of observables."""

    mag: Annotated[tuple[Magnitude, Magnitude], Rising] | None = Field(None, description="Range of dereddened mag")
    g_r: Annotated[tuple[Magnitude, Magnitude], Rising] | None = Field(None, description="Range of dereddened g − r")
    snr_min: Number | None = Field(None, description="A spectrum with snr at or below this counts as not taken")
    logg_min: Number | None = Field(None, description="A star with logg at or below this is a giant, and is left out")


class AbundanceBoxSection(Section):
    feh: Annotated[tuple[Number, Number], Rising] = Field((-10, 10), description="Range of [Fe/H]")
    alpha: Annotated[tuple[Number, Number], Rising] = Field((-10, 10), description="Range of [α/Fe]")

    def overlaps(self, other: "AbundanceBoxSection") -> bool:
        return all(a[0] < b[1] and b[0] < a[1] for a, b in ((self.feh, other.feh), (self.alpha, other.alpha)))


class DistancesSection(TableSection):
    """`file` has the columns feh, abs_mag, and g_r or g_i or both. Without it, Ivezić et al. (2008) is used."""

    method: Literal["photometric", "parallax", "given"] | None = Field(
        None, description="Where distances come from; by default, the only one that the table allows"
    )
    scatter: Annotated[Number, Field(ge=0, le=0.5)] = Field(
        0.05, description="Relative error of photometric distances, besides the colours' disagreement"
    )


class PlatesSection(TableSection):
    """`file` has the columns plate, l, b, mag_min, mag_max and n_photo, and may have n_spec and radius."""

    radius: Annotated[Degrees, Field(gt=0, le=90)] = Field(
        1.49, description="The plates' angular radius, if their table has none"
    )


class VolumeSection(Section):
    heights: Annotated[tuple[Height, Height], Rising] = Field((0.0, 3.0), description="The range of |z| that is fitted")
    radii: Annotated[tuple[Annotated[Kpc, NotNegative], Annotated[Kpc, Field(le=50)]], Rising] = Field(
        (7.0, 9.0), description="The range of Galactocentric R, for a table of observables"
    )
    bin_width: Annotated[Kpc, Field(ge=0.005, le=1)] = Field(
        0.1, description="Width of the bins in |z| of the density and dispersion profiles"
    )
    least_stars: Annotated[Count, Field(ge=5)] = Field(20, description="A bin needs this many stars for a dispersion")
    complete: bool = Field(
        False, description="The table of observables is equally complete at all z, so needs no plates"
    )

    @model_validator(mode="after")
    def _not_too_many_bins(self) -> Self:
        if self.heights[1] - self.heights[0] > MAX_BINS * self.bin_width:
            raise ValueError(f"bin_width: gives more than {MAX_BINS} bins; widen it, or narrow heights")
        return self


class JeansSunSection(SunSection):
    """The stars' symmetry about the plane gives the Sun's height and vertical velocity, unless they are given."""

    distance: Annotated[Kpc, Field(ge=2, le=30)] = Field(
        default=DISTANCE, description=SunSection.model_fields["distance"].description
    )
    height: Annotated[Kpc, Field(ge=-0.3, le=0.3)] = Field(
        default=HEIGHT, description="Above the Galactic plane; added to every z. Fitted unless it is given"
    )
    vertical_velocity: Annotated[KmS, Field(ge=-MAX_SUN_VZ, le=MAX_SUN_VZ)] | None = Field(
        default=None, description="The third component of `velocity` alone; added to every vz. Fitted unless given"
    )
    fit: Annotated[list[Literal["height", "vertical_velocity"]], OneOrMany] = Field(
        default=["height", "vertical_velocity"], description="Which of these are fitted; by default, those not given"
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_not_given(cls, table: object) -> object:
        """The settings that release 0.1 stored have a null for a fitted height."""
        return {key: value for key, value in table.items() if value is not None} if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _choose_what_is_fitted(self) -> Self:
        given, (u, v, w), vz = self.model_fields_set, self.velocity, self.vertical_velocity
        if vz is not None and "velocity" in given and not math.isclose(vz, w):
            raise ValueError(f"vertical_velocity = {vz:g} and the third component of velocity, {w:g}, conflict")
        if abs(w) > MAX_SUN_VZ:
            raise ValueError(f"velocity: its third component, the vertical one, must be within ±{MAX_SUN_VZ} km/s")
        held = {"height": "height" in given, "vertical_velocity": vz is not None or "velocity" in given}
        fit = sorted(set(self.fit)) if "fit" in given else [name for name in held if not held[name]]
        # Stored settings have every key, so only a value other than the default shows that the user chose it.
        for name, chosen in (("height", self.height != HEIGHT), ("vertical_velocity", vz is not None)):
            if chosen and name in fit:
                raise ValueError(f"{name} is given, but fit names it too; leave out one of them")
        vars(self).update(fit=fit, velocity=(u, v, w if vz is None else vz))  # the section is frozen
        return self


class RotationSection(Section):
    speed: Annotated[KmS, Field(ge=0, le=1000)] = Field(
        220.0, description="Circular speed at the Sun, by which `slope` is multiplied"
    )
    slope: Annotated[KmSKpc, Field(ge=-100, le=100)] = Field(
        0.0, description="Its gradient dv_c/dR, for eq. 7 of Zhang et al. (2013)"
    )
    slope_error: Annotated[KmSKpc, Field(ge=0, le=100)] = Field(
        0.0, description="The error of `slope`, which is marginalised over"
    )


class TiltSection(Section):
    include: bool = Field(True, description="Include the tilt term, if radial velocities vR are known")
    scale_length: Annotated[Kpc, Field(ge=0.1)] = Field(1.5, description="Over which ν⟨vR vz⟩ falls by e with R")
    scale_length_error: Annotated[Kpc, Positive] = Field(0.5, description="Its error, which is marginalised over")


class ModelSection(Section):
    tracers: Literal["flexible", "exponential"] = Field(
        "flexible", description="The tracers' density: of any shape, or exponential as in Zhang et al. (2013)"
    )
    laws: Annotated[list[Law], OneOrMany, Field(min_length=1), AfterValidator(_distinct)] = Field(
        ["kg89"], description="Force laws to fit and compare; the first gives the estimates"
    )
    gas: Surface = Field(13.0, description="Surface density of gas, held fixed")
    gas_height: Height = Field(0.0, description="The gas's exponential scale height; 0 is a thin sheet")
    dispersion: Literal["gaussian", "gauss_hermite"] = Field(
        "gaussian", description="The likelihood whose second moments exponential tracers are fitted to"
    )


class PriorsSection(Section):
    shape: Literal["jeffreys", "uniform"] = Field(
        "jeffreys", description="The prior within the ranges. A uniform one favours thick, heavy discs, and lowers ρ_DM"
    )
    stars: Annotated[tuple[Surface, Surface], Rising] = Field((0.0, 500.0), description="Range of Σ★")
    z_h: Annotated[tuple[Height, Height], Rising] = Field((0.0, 1.0), description="Range of z_h")
    rho_dm: Annotated[tuple[Density, Density], Rising] = Field((0.0, 0.2), description="Range of ρ_DM")


class SamplerSection(Section):
    effective_samples: Annotated[Count, Field(ge=100, le=10**6)] = Field(
        2000, description="Effective samples that a converged chain must have"
    )
    most_steps: Annotated[Count, Field(ge=20, le=10**5)] = Field(
        10_000, description="A chain stops after this many steps, converged or not"
    )
    bootstrap: Annotated[Count, Field(ge=20, le=10**4)] = Field(
        200, description="Bootstrap resamplings, for the errors of binned dispersions"
    )


class ChecksSection(Section):
    north_south: bool = Field(True, description="Fit each side of the plane alone, and compare them")
    distance_error: Annotated[Number, Field(ge=0, le=0.5)] = Field(
        0.0, description="Repeat the analysis with all distances shorter and longer by this fraction"
    )


class PublishedSection(Section):
    """Other people's values, by name."""

    rho_dm: dict[str, tuple[Density, Annotated[Density, Positive], Annotated[Density, Positive]]] = Field(
        {}, description="[value, error below, error above], to combine with this fit"
    )
    surface_density: dict[str, tuple[Height, Surface, Surface]] = Field(
        {}, description="[height, value, error], to draw beside this fit"
    )


class Settings(RunSettings):
    MAY_GROW = ("sampler.most_steps",)

    data: TableSection = TableSection()
    mock: MockSection = MockSection()
    cuts: CutsSection = CutsSection()
    populations: Annotated[dict[str, AbundanceBoxSection], Field(max_length=MAX_POPULATIONS)] = Field(
        {}, description="Boxes in abundance, by name; without them, the table's population column is used"
    )
    distances: DistancesSection = DistancesSection()
    plates: PlatesSection = PlatesSection()
    volume: VolumeSection = VolumeSection()
    sun: JeansSunSection = JeansSunSection()
    rotation: RotationSection = RotationSection()
    tilt: TiltSection = TiltSection()
    model: ModelSection = ModelSection()
    priors: PriorsSection = PriorsSection()
    sampler: SamplerSection = SamplerSection()
    checks: ChecksSection = ChecksSection()
    published: PublishedSection = PublishedSection()

    @classmethod
    def migrate(cls, physics: dict[str, Any]) -> dict[str, Any]:
        """Release 0.1 recorded a null for what it fitted, and had `PAPER_SOLAR_MOTION` in the plane."""
        if "sun.fit" in physics:
            return physics
        (u, v, w), height, vz = PAPER_SOLAR_MOTION, physics["sun.height"], physics["sun.vertical_velocity"]
        return physics | {
            "sun.height": HEIGHT if height is None else height,
            "sun.velocity": [u, round(v + physics["rotation.speed"], 9), w if vz is None else vz],
            "sun.fit": [name for name in ("height", "vertical_velocity") if physics[f"sun.{name}"] is None],
        }

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for (name, box), (other_name, other) in combinations(self.populations.items(), 2):
            if box.overlaps(other):
                raise ValueError(f"populations: {name} and {other_name} overlap, so a star could be counted twice")
        if self.plates.file and not self.data.file:
            raise ValueError("plates.file cannot go with a mock; give the plates' stars as data.file")
        if self.plates.file and self.volume.complete:
            raise ValueError("plates.file and volume.complete conflict: a complete table has no plates")
        if self.distances.file and self.distances.method in ("parallax", "given"):
            raise ValueError(f"distances.file and distances.method = '{self.distances.method}' conflict")
        return self
