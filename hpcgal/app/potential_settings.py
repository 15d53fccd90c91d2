"""The section of an input file that describes a potential. See docs/potentials.md."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hpcgal import potentials
from hpcgal.app.settings import Function, Section
from hpcgal.errors import InputError
from hpcgal.potentials import Composite, Potential
from hpcgal.potentials.base import TURNING, refuse_unknown
from hpcgal.potentials.component import Component
from hpcgal.quantities import has_unit

KINDS: dict[str, type[Component]] = {
    "disc": potentials.Disc,
    "spheroid": potentials.Spheroid,
    "nfw": potentials.NFW,
    "plummer": potentials.Plummer,
    "hernquist": potentials.Hernquist,
    "isochrone": potentials.Isochrone,
    "miyamoto_nagai": potentials.MiyamotoNagai,
    "logarithmic": potentials.Logarithmic,
    "kuzmin_kutuzov": potentials.KuzminKutuzov,
    "einasto": potentials.Einasto,
    "nuclear_disc": potentials.NuclearDisc,
    "ferrers": potentials.Ferrers,
    "boxy_bulge": potentials.BoxyBulge,
    "long_bar": potentials.LongBar,
}

# A quantity is kept as text, so that the settings can be stored with a result.
Value = Annotated[Any, BeforeValidator(lambda value: str(value) if has_unit(value) else value)]


class PotentialSection(Section):
    """A sum of `parts`, or what `function` returns, or else a published `model`; each with `parameters` changed."""

    model: Literal["mcmillan2011", "mcmillan2017", "hunter2024"] = Field(
        default="mcmillan2011",
        description="A [published Galaxy](potentials.md#the-milky-way), if there are no `parts` or `function`",
    )
    parts: dict[str, dict[str, Value]] = Field(
        default_factory=dict,
        description="One term of [your own potential](potentials.md#in-an-input-file): a `kind` and its parameters",
    )
    function: Function | None = Field(
        default=None,
        description="Takes the parameters and returns a potential",
    )
    parameters: dict[str, Value] = Field(
        default_factory=dict, description="A new value for a parameter, such as `z_d` or `halo_scale_radius`"
    )
    axisymmetrised: bool = Field(
        default=False, description="Take the mean over azimuth, as a method that needs axisymmetry must of a bar"
    )

    def build(self, **changes: Any) -> Potential:
        """The potential, with `changes` on top of the section's own parameters."""
        model = self._model(self.parameters | changes)
        return model.axisymmetrised() if self.axisymmetrised else model

    def _model(self, values: dict[str, Any]) -> Potential:
        if self.parts:
            return Composite(**{name: _part(name, table) for name, table in self.parts.items()}).changed(**values)
        if self.function is None:
            return getattr(potentials, self.model)(**values)
        try:
            inspect.signature(self.function).bind(**values)
        except TypeError as error:
            raise InputError(f"function: does not fit the parameters: {error}") from None
        if not isinstance(built := self.function(**values), Potential):
            raise InputError("function: must return a Potential; `Wrapped` makes one from a function of position")
        return built

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.parts and self.function:
            raise ValueError("give parts or function, not both")
        if self.model != "mcmillan2011" and (self.parts or self.function):
            raise ValueError(f"give model or {'parts' if self.parts else 'function'}, not both")
        if self.function is None:  # the user's function may be slow, or wait for a parameter that is scanned
            self.build()
        return self


def unit_of(name: str) -> str:
    """The unit of a bare number for a parameter such as `z_d` or `halo_scale_radius`; empty if it has none."""
    units = {
        field.name: field.metadata.get("unit", "") for kind in KINDS.values() for field in dataclasses.fields(kind)
    }
    return next(
        (unit for key, unit in (units | {"z_d": "kpc", "R_d": "kpc"} | TURNING).items() if name.endswith(key)), ""
    )


def _part(name: str, table: dict[str, Any]) -> Potential:
    values = dict(table)
    kind = KINDS.get(str(values.pop("kind", None)))
    try:
        if kind is None:
            raise InputError(f"kind: must be one of {', '.join(KINDS)}")
        refuse_unknown(values, (field.name for field in dataclasses.fields(kind)))
        for field in dataclasses.fields(kind):
            if field.default is dataclasses.MISSING and field.name not in values:
                raise InputError(f"{field.name}: is required")
        return kind(**values)
    except InputError as error:
        raise InputError(f"parts.{name}.{error}") from None
