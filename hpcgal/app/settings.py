"""Input files: TOML in, validated settings out."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, wraps
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ImportString,
    PlainSerializer,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    field_validator,
    model_validator,
)

from hpcgal.app.annotations import field_at, units_of
from hpcgal.errors import InputError
from hpcgal.io.tables import MemoryTable, TableSource, is_table


def in_unit(unit: str) -> BeforeValidator:
    """Take a bare number to be in `unit`, and convert a value that carries its own."""
    return BeforeValidator(partial(_converted, unit=unit))


def _converted(value: Any, *, unit: str) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if not isinstance(value, str) and not hasattr(value, "unit"):
        return value
    from astropy.units import Quantity

    try:
        quantity = Quantity(value)
        return quantity.to_value(unit if str(quantity.unit) else "")
    except (TypeError, ValueError):
        raise ValueError(f"must be a number{f' in {unit}, or in a unit that converts to it' * bool(unit)}") from None


def _beside_input(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or Path()) / path.expanduser()).absolute()


def _path_or_table(value: Any, as_path: Callable[[Any], Path]) -> Path | MemoryTable:
    if is_table(value):
        return value if isinstance(value, MemoryTable) else MemoryTable(value)
    if not isinstance(value, str | PathLike):
        raise ValueError("must be a path, an astropy Table, a DataFrame or a dictionary of named columns")
    return as_path(value)


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0 else [value]


def _named(function: Callable[..., Any]) -> Callable[..., Any]:
    """Settings are stored with the names of their functions, which an interpolator or a partial lacks."""
    if hasattr(function, "__qualname__"):
        return function
    named: Any = wraps(type(function), updated=())(lambda *values, **keywords: function(*values, **keywords))
    named.__wrapped__ = function  # for its signature
    return named


Positive, NotNegative, OneOrMany = Field(gt=0), Field(ge=0), BeforeValidator(_as_list)
Number = Annotated[float, in_unit("")]
Count = Annotated[int, in_unit("")]
Kpc = Annotated[float, in_unit("kpc")]
KmS = Annotated[float, in_unit("km/s")]
KmSKpc = Annotated[float, in_unit("km/(s kpc)")]
Degrees = Annotated[float, in_unit("deg")]
Gyr = Annotated[float, in_unit("Gyr")]
Myr = Annotated[float, in_unit("Myr")]
Seconds = Annotated[float, in_unit("s")]
SolarMasses = Annotated[float, in_unit("Msun")]
Function = Annotated[ImportString[Callable[..., Any]], AfterValidator(_named)]
InputPath = Annotated[Path, AfterValidator(_beside_input)]
if TYPE_CHECKING:
    type TableFile = Path | MemoryTable
else:
    TableFile = Annotated[InputPath, WrapValidator(_path_or_table), PlainSerializer(str, when_used="json")]


class Section(BaseModel):
    """A table of an input file."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @property
    def given(self) -> Mapping[str, Any]:
        """The keys that the user gave, without the defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def further_files(self) -> list[Path]:
        """Files that this section reads but does not name, on which a resumed run depends too."""
        return []

    def further_physics(self) -> dict[str, str]:
        """What else a resumed run must match. A record that lacks one of these matches only an empty text."""
        return {}

    def require_tables(self, prefix: str = "") -> None:
        """Refuse a table that is named but absent, before the libraries that would read it are loaded."""
        for name, value in self:
            members = (
                {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
            )
            for key, member in members.items():
                if isinstance(member, TableSection) and member.file:
                    member.existing_file(prefix + key)
                if isinstance(member, Section):
                    member.require_tables(f"{prefix}{key}.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, Mapping) else ():
            if key not in cls.model_fields:
                nearest = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1, cutoff=0.5)
                hint = f"did you mean '{nearest[0]}'?" if nearest else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key '{key}'; {hint}")
        return table

    @field_validator("*", mode="before")
    @classmethod
    def _take_choices_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[info.field_name or ""].annotation
        choices = [word for part in (kind, *get_args(kind)) if get_origin(part) is Literal for word in get_args(part)]
        spellings = {str(word).casefold(): word for word in choices}
        return spellings.get(value.casefold(), value) if isinstance(value, str) else value


class TableSection(Section):
    """The keys that say how to read a table. See docs/tables.md."""

    file: TableFile | None = Field(
        default=None,
        description="Any [table](tables.md); from Python, also one in memory. Without one, a method uses its mock",
    )
    source: str = Field(default="", description="Where to get the file; shown if it is absent")
    columns: dict[str, str | int] = Field(
        default_factory=dict,
        description="For one of our names, the file's name for that column, or its position from 1",
    )
    units: dict[str, str] = Field(
        default_factory=dict, description="For one of our names, the unit of the file's column"
    )
    missing: Annotated[list[float | str], OneOrMany] = Field(
        default_factory=list, description="Numbers or words that mark a missing value"
    )
    not_missing: Annotated[list[float], OneOrMany] = Field(
        default_factory=list,
        description="Numbers that are real, although they look like [placeholders](tables.md#missing-values)",
    )
    where: Annotated[list[str], OneOrMany] = Field(
        default_factory=list, description='Conditions that a row must meet, such as `"feh > -0.5"`'
    )

    def table_source(self, key: str, shipped: Path | None = None) -> TableSource:
        """What the readers take. `key` is this section's name, and `shipped` stands in when it has no file."""
        source = TableSource.of(self.existing_file(key, shipped), key)
        source = replace(source, missing=self.missing, not_missing=self.not_missing)
        return replace(source, columns=self.columns, units=self.units, where=self.where)

    def existing_file(self, key: str, shipped: Path | None = None) -> Path | MemoryTable:
        file = self.file or shipped
        if file is None:
            raise InputError(f"{key}.file: is required")
        if isinstance(file, MemoryTable):
            return file
        if file.is_dir():
            raise InputError(f"{key}.file: {file} is a folder; name a file in it")
        if not file.is_file():
            advice = f" {self.source.strip()} Then pass --set {key}.file=PATH." if self.source else ""
            raise InputError(f"{key}.file: there is no file {file}.{advice}")
        return file


class CheckpointSection(Section):
    """See docs/clusters.md."""

    enabled: bool = Field(default=True, description="If false, none is written, and signals end the run at once")
    every: Annotated[Seconds, NotNegative] = Field(
        default=300.0, description="Wall time between checkpoints. One also ends a run, and each point of a scan"
    )
    wall_time: Annotated[Seconds, NotNegative] | None = Field(
        default=None, description="Stop with a checkpoint at the first step after this long. Leave room for the write"
    )
    retry_failed: bool = Field(default=False, description="With `--resume`, try a scan's failed points again")

    @model_validator(mode="after")
    def _can_stop(self) -> Self:
        if self.wall_time is not None and not self.enabled:
            raise ValueError("wall_time and enabled = false conflict: the run would stop and lose its work")
        return self


class RunSettings(Section):
    """A whole input file. A resumed run may change the keys in `NOT_PHYSICS`, and raise those in `MAY_GROW`."""

    NOT_PHYSICS: ClassVar[tuple[str, ...]] = ("checkpoint.*", "scan.groups", "*.source")
    MAY_GROW: ClassVar[tuple[str, ...]] = ("evolution.duration",)

    seed: Annotated[Count, NotNegative] = Field(default=1, description="Fixes all randomness")
    checkpoint: CheckpointSection = CheckpointSection()
    _given: Mapping[str, Any] | None = PrivateAttr(None)
    _file: Path | None = PrivateAttr(None)

    @property
    def given(self) -> Mapping[str, Any]:
        return super().given if self._given is None else self._given

    def __eq__(self, other: object) -> bool:
        """By their values, however those were given."""
        return type(other) is type(self) and vars(other) == vars(self)

    @property
    def name(self) -> str:
        """The input file's stem, which names the output folder."""
        return self._file.stem if self._file else ""

    @classmethod
    def read(cls, file: PathLike[str] | str, overrides: Iterable[str] = ()) -> Self:
        """Read an input file.

        Parameters
        ----------
        file : path
            In TOML.
        overrides : list of str
            Each is `KEY=VALUE`, as `--set` takes it.
        """
        tables = _read_toml(Path(file))
        for override in overrides:
            _apply(override, tables)
        return cls._validated(tables, Path(file))

    @classmethod
    def of(
        cls, settings: Self | Mapping[str, Any] | PathLike[str] | str | None, changes: Mapping[str, Any] | None = None
    ) -> Self:
        """Settings from themselves, from nested dictionaries, or from an input file; with `changes` to some keys."""
        if isinstance(settings, cls):
            return cls._validated(_changed(settings.given, changes), settings._file) if changes else settings
        if isinstance(settings, str | PathLike):
            return cls._validated(_changed(_read_toml(Path(settings)), changes or {}), Path(settings))
        if not isinstance(settings, Mapping | None):
            raise InputError(f"settings: must be a dictionary, a path or this method's Settings, not {type(settings)}")
        return cls._validated(_changed(settings or {}, changes or {}), None)

    def decided_by_data(self) -> dict[str, Any]:
        """Values for keys that the user left out, and that follow from the data. Only the root calls this."""
        return {}

    @classmethod
    def migrate(cls, physics: dict[str, Any]) -> dict[str, Any]:
        """The dotted keys that an earlier release recorded with a run, as today's settings would say the same."""
        return physics

    @classmethod
    def _validated(cls, tables: Mapping[str, Any], file: Path | None) -> Self:
        try:
            settings = cls.model_validate(tables, context=file.parent if file else Path())
        except ValidationError as error:
            origin = f"{file}: " if file else ""
            raise InputError("\n".join(origin + _describe(fault, cls) for fault in error.errors())) from None
        settings._given, settings._file = tables, file
        return settings


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}; `hpcgal example` lists inputs to start from") from None
    except ValueError as error:
        raise InputError(f"{file}: is not TOML in UTF-8: {error}") from None


def _changed(tables: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(tables)
    for key, value in changes.items():
        old = merged.get(key, {})
        if isinstance(old, Section):
            old = old.given
        if not isinstance(value, Mapping):
            merged[key] = value
        elif isinstance(old, Mapping):  # anything else stays, and is refused by name
            merged[key] = _changed(old, value)
    return merged


def _describe(fault: Mapping[str, Any], settings: type[Section]) -> str:
    key = ".".join(map(str, fault["loc"]))
    cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if fault["type"] == "model_type":
        cause = f"must be a table, such as [{key}]"
    if fault["type"].startswith(("less_than", "greater_than")):
        units = units_of(field_at(settings, fault["loc"]))
        cause += f" {units[0]}" if len(units) == 1 else ""
    given = "" if is_table(fault["input"]) else f" (given: {shorten(repr(fault['input']), 200)})"
    return f"{key}: {cause}{given}" if key else cause


def _apply(override: str, tables: dict[str, Any]) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise InputError(f"--set {override}: must be KEY=VALUE, as in --set particles.count=1e5")
    *parents, last = key.split(".")
    for parent in parents:
        tables = tables.setdefault(parent, {})
        if not isinstance(tables, dict):
            raise InputError(f"--set {override}: '{parent}' is a value, not a table of keys")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        value = text  # a shell takes the quotes off a string
    if last == "file":
        value = Path(value if isinstance(value, str) else text).expanduser().absolute()
    tables[last] = value
