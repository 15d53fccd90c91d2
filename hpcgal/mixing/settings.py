"""The input file of `hpcgal.mixing`. See docs/mixing.md."""

import hashlib
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from hpcgal.app.potential_settings import PotentialSection, Value, unit_of
from hpcgal.app.settings import (
    Count,
    Function,
    KmS,
    Kpc,
    NotNegative,
    Number,
    OneOrMany,
    Positive,
    RunSettings,
    Section,
    TableSection,
)
from hpcgal.errors import InputError
from hpcgal.mixing.data.columns import dimensions_of
from hpcgal.mixing.model.kinds import DEFAULT_FITTED, KINDS, MIN_DIMENSIONS
from hpcgal.potentials.base import Potential, refuse_unknown
from hpcgal.quantities import plain

MAX_FITTED, MAX_SCANNED, MIN_DRAWS, MAX_DRAWS = 12, 100_000, 10, 100_000

Kind = Literal["power_law", "power_force", "logarithmic", "halo", "bar", "galaxy", "function"]


def _as_function(model: Potential) -> Callable[..., Potential]:
    """Its name holds a digest of the model, so that a resumed run can tell it from another."""

    def changed(**changes: float) -> Potential:
        return model.changed(**changes)

    values = model.potential([[0.03, 0.02, 0.01], [0.5, 0.3, 0.2], [2, 3, 0.5], [-7, 4, 1], [30, 20, -40]])
    text = " ".join(f"{value:.6g}" for value in (*values, model.pattern_speed, model.bar_angle or 0))
    changed.__name__ = changed.__qualname__ = f"{type(model).__name__}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    return changed


class TrialPotentialSection(Section):
    """The family of trial potentials, and which of its parameters are fitted."""

    kind: Kind = Field("power_law", description="The family of trial potentials")
    fit: Annotated[list[str], OneOrMany] | None = Field(
        None, description="The parameters to fit; by default the kind's usual ones, or else those with a range"
    )
    values: dict[str, Value] = Field({}, description="Values of fixed parameters, and starts of fitted ones")
    ranges: dict[str, tuple[Value, Value]] = Field(
        {}, description="Limits of fitted parameters; the built-in kinds' follow the size of the sample"
    )
    function: Function | None = Field(
        None, description='For kind "function": `module:name` of Φ(x, **parameters), with x of shape (n, dimensions)'
    )
    symmetry: Literal["none", "mirrored", "axial", "spherical"] | None = Field(
        None,
        description='That of a "function" for all its parameters; by default none. A "galaxy" has its own, and '
        "needs this only if it is spherical",
    )
    galaxy: PotentialSection | None = Field(
        None, description='For kind "galaxy"; by default `mcmillan2011`. From Python, also a `Potential`'
    )

    @property
    def fitted(self) -> list[str]:
        return DEFAULT_FITTED.get(self.kind, list(self.ranges)) if self.fit is None else self.fit

    @property
    def is_built_in(self) -> bool:
        return self.kind in DEFAULT_FITTED

    def unit(self, name: str) -> str:
        known = KINDS[self.kind].get(name)
        return known.unit if known else unit_of(name) if self.kind == "galaxy" else ""

    def number(self, name: str, value: object, key: str) -> float:
        """A value of the parameter `name`, given under `key`, in the parameter's unit."""
        if self.is_built_in:
            try:
                refuse_unknown([name], KINDS[self.kind])
            except InputError as error:
                raise InputError(f"{key}.{error}") from None
        found, known = plain(value, self.unit(name), f"{key}.{name}"), KINDS[self.kind].get(name)
        if isinstance(value, bool) or found.ndim or not math.isfinite(found):
            raise InputError(f"{key}.{name}: must be one finite number (given: {value!r})")
        if known and not known.lower_limit < found < known.upper_limit:
            raise InputError(
                f"{key}.{name}: must lie between {known.lower_limit:g} and {known.upper_limit:g} (given: {value!r})"
            )
        return float(found)

    def numbers(self, values: Mapping[str, object], key: str) -> dict[str, float]:
        return {name: self.number(name, value, key) for name, value in values.items()}

    def limits(self, name: str) -> list[float]:
        return [self.number(name, value, "ranges") for value in self.ranges[name]]

    @model_validator(mode="before")
    @classmethod
    def _take_a_potential(cls, table: Any) -> Any:
        """A `Potential`, as `galaxy` or as `function`, is of kind "galaxy"."""
        for key in ("galaxy", "function") if isinstance(table, Mapping) else ():
            if isinstance(table.get(key), Potential):
                if key == "function" and table.get("galaxy"):
                    raise ValueError("give function or galaxy, not both")
                kind = table.get("kind", key)
                galaxy = {"function": _as_function(table[key])}
                table = {**table, key: None} | {"galaxy": galaxy, "kind": "galaxy" if kind == key else kind}
        return table

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.function is not None) != (self.kind == "function"):
            raise ValueError('function and kind = "function" go together')
        if self.galaxy and self.kind != "galaxy":
            raise ValueError('galaxy needs kind = "galaxy"')
        if self.symmetry and self.is_built_in:
            raise ValueError(f'symmetry: follows from the parameters of kind "{self.kind}"; leave it out')
        if not 1 <= len(self.fitted) == len(set(self.fitted)) <= MAX_FITTED:
            raise ValueError(f"fit: must name from 1 to {MAX_FITTED} different parameters")
        values = self.numbers(self.values, "values")
        for name in self.fitted:
            if self.is_built_in:
                self.number(name, 0.5, "fit")
                if name == "radius":
                    raise ValueError("fit: radius only says where speed is measured, so it cannot be fitted")
            elif name not in self.ranges and name not in KINDS[self.kind]:
                raise ValueError(f"ranges.{name}: is required, as [lowest, highest]")
        for name in self.ranges:
            low, high = self.limits(name)
            if name not in self.fitted:
                raise ValueError(f"ranges.{name}: is the range of a parameter that is not in fit")
            if not low < high:
                raise ValueError(f"ranges.{name}: must be [lowest, highest]")
            if not low <= values.get(name, low) <= high:
                raise ValueError(f"values.{name}: lies outside ranges.{name}")
        if self.function:
            try:
                inspect.signature(self.function).bind(0, **dict.fromkeys({*values, *self.fitted} - {"pattern_speed"}))
            except TypeError as error:
                raise ValueError(f"function: does not fit the parameters: {error}") from None
        return self


class DataSection(TableSection):
    """A table of stars; without a file, a mock."""

    centre: tuple[Kpc, ...] = Field((), description="The potential's centre, in kpc; by default the origin")
    centre_velocity: tuple[KmS, ...] = Field((), description="That centre's velocity, in km/s")
    position_error: Annotated[Kpc, NotNegative] | None = Field(
        None, description="One error for every coordinate of every star, in place of the file's; a mock is given it"
    )
    velocity_error: Annotated[KmS, NotNegative] | None = Field(
        None, description="The same, for each component of velocity"
    )


class MockSection(Section):
    """Stars with f ∝ (E₀ − E)^index, where E is the energy or, in a turning potential, the Jacobi integral."""

    count: Count = Field(1000, ge=1, le=10**8, description="Stars in the mock")
    truth: dict[str, Value] = Field({}, description="The true parameters, on top of `potential.values`")
    radius: Annotated[Kpc, Positive] = Field(6.0, description="The largest radius that a star can reach, which sets E₀")
    index: Number = Field(5.0, ge=0, le=50, description="Of f ∝ (E₀ − E)^index; a larger one concentrates the stars")
    unmixed: Number = Field(0.0, ge=0, le=1, description="The share of the stars that are put in one clump")


class PhaseSpaceSelectionSection(Section):
    """The probability that a star is in the table is the product of these."""

    distance: tuple[Annotated[Kpc, NotNegative], Kpc] | None = Field(
        None, description="Only stars between these distances from the observer, in kpc, are seen"
    )
    observer: tuple[Kpc, ...] = Field((), description="Where those distances start, in kpc; by default the centre")
    function: Function | None = Field(
        None, description="`module:name` of the relative completeness S(x, v), with each of shape (n, dimensions)"
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.distance and not self.distance[0] < self.distance[1]:
            raise ValueError("distance: must be [nearest, furthest]")
        if self.observer and not self.distance:
            raise ValueError("observer: needs distance")
        return self


class KernelSection(Section):
    shape: Literal["gaussian", "epanechnikov"] = Field("gaussian", description="The kernel K of the density estimate")
    points: Count = Field(
        128, ge=8, le=10**5, description="The largest number of stars at which the density is evaluated"
    )
    share: Annotated[Number, Field(ge=0.002, le=1)] | None = Field(
        None, description="The share of the stars within a kernel; by default from 0.5 for 8 stars to 0.05 for 1e5"
    )
    position_width: Annotated[Kpc, Positive] | None = Field(
        None, description="A fixed bandwidth in position, as in Chu (2015); by default chosen from the stars"
    )
    velocity_width: Annotated[KmS, Positive] | None = Field(None, description="A fixed bandwidth in velocity")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.position_width is None) != (self.velocity_width is None):
            raise ValueError("give both position_width and velocity_width, or neither")
        if self.position_width and self.share:
            raise ValueError("give share or the two widths, not both")
        return self


class AveragingSection(Section):
    periods: Annotated[Number, Field(ge=0.1, le=100)] | None = Field(
        None, description="The time averaged over, in each star's own periods; by default 2.5, and less for few stars"
    )
    snapshots: Count = Field(
        20, ge=2, le=1000, multiple_of=2, description="Times in that average; half lie in the past"
    )
    steps: Annotated[Count, Field(ge=20, le=10**4)] | None = Field(
        None, description="Leapfrog steps in a circular period; by default 90, and more beyond 10,000 stars"
    )


class BootstrapSection(Section):
    draws: Count = Field(
        100,
        ge=0,
        le=MAX_DRAWS,
        description="Samples with random orbital phases; 0 gives no interval, bias or test of mixing",
    )

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if 0 < self.draws < MIN_DRAWS:
            raise ValueError(f"draws: must be 0, or at least {MIN_DRAWS}")
        return self


class ReportSection(Section):
    radius: Annotated[Kpc, Positive] | None = Field(
        None, description="Of `enclosed_mass`, which 3-D fits give; by default the stars' median radius"
    )
    published: dict[str, tuple[Number, Number]] = Field(
        {}, description="95% intervals from elsewhere, by estimate, to show beside ours"
    )


class Settings(RunSettings):
    MAY_GROW = ("bootstrap.draws",)

    dimensions: Count = Field(
        1, ge=1, le=3, description="Of space: 1 needs x vx, 2 also y vy, 3 also z vz. If left out, the table decides"
    )
    data: DataSection = DataSection()
    mock: MockSection = MockSection()
    potential: TrialPotentialSection = TrialPotentialSection()
    selection: PhaseSpaceSelectionSection = PhaseSpaceSelectionSection()
    kernel: KernelSection = KernelSection()
    averaging: AveragingSection = AveragingSection()
    scan: dict[str, Annotated[list[Value], OneOrMany]] = Field(
        {}, description="Values of fitted parameters: a grid to scan; by default a small one about the peak"
    )
    bootstrap: BootstrapSection = BootstrapSection()
    report: ReportSection = ReportSection()

    def decided_by_data(self) -> dict[str, Any]:
        return {"dimensions": dimensions_of(self.data.table_source("data"))} if self._awaits_table else {}

    @property
    def _awaits_table(self) -> bool:
        return self.data.file is not None and "dimensions" not in self.model_fields_set

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        potential, data = self.potential, self.data
        truth = potential.numbers(self.mock.truth, "mock.truth")
        if not self._awaits_table:
            self._require_dimensions({*potential.fitted, *potential.values, *truth})
        for name, values in self.scan.items():
            if name not in potential.fitted or not values:
                raise ValueError(f"scan.{name}: must be values of a fitted parameter: {', '.join(potential.fitted)}")
            self.scanned(name)
        if math.prod(map(len, self.scan.values())) > MAX_SCANNED:
            raise ValueError(f"scan: may have at most {MAX_SCANNED:,} points")
        if (data.position_error or data.velocity_error) and not self.bootstrap.draws:
            raise ValueError("bootstrap.draws = 0 conflicts with errors in data, which the bootstrap allows for")
        return self

    def _require_dimensions(self, parameters: set[str]) -> None:
        potential, data = self.potential, self.data
        for name in sorted(parameters & set(KINDS[potential.kind])):
            if self.dimensions < (needed := MIN_DIMENSIONS.get(name, 1)):
                columns = "y and vy" if needed == 2 else "y, z, vy and vz"
                raise ValueError(f"potential: {name} needs dimensions = {needed} or more, and so {columns}")
        if self.dimensions < 3 and (potential.kind == "galaxy" or potential.symmetry == "axial"):
            raise ValueError("potential: a galaxy, or axial symmetry, needs dimensions = 3, and so x, y, z, vx, vy, vz")
        if self.dimensions < 2 and potential.kind == "bar":
            raise ValueError("potential: a bar needs dimensions = 2 or 3, and so y and vy")
        if self.dimensions < 3 and self.report.radius:
            raise ValueError("report.radius: there is an enclosed mass only with dimensions = 3")
        vectors = {"data.centre": data.centre, "data.centre_velocity": data.centre_velocity}
        for key, vector in (vectors | {"selection.observer": self.selection.observer}).items():
            if len(vector) not in (0, self.dimensions):
                raise ValueError(f"{key}: must have {self.dimensions} numbers, since dimensions = {self.dimensions}")
        for name in set(self.report.published) - {*potential.fitted, *["enclosed_mass"] * (self.dimensions == 3)}:
            raise ValueError(f"report.published.{name}: is not an estimate of this fit")

    def scanned(self, name: str) -> list[float]:
        return sorted({self.potential.number(name, value, "scan") for value in self.scan[name]})
