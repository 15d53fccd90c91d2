"""The reference of input keys, read from the settings themselves."""

import json
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from inspect import get_annotations
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
from pydantic import ImportString
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from hpcgal import METHODS
from hpcgal.app.annotations import parts_of, units_of
from hpcgal.app.settings import RunSettings, Section, TableSection

PAGE = Path(__file__).resolve().parents[1] / "docs/keys.md"
HEAD = """# Input keys

<!-- Written by tools/keys from each method's settings. Change the descriptions there. -->

A key `a.b` is `b` under `[a]` in an [input file](inputs.md), or `--set a.b=VALUE`. `NAME` is any name of your choice. A
bare number has the unit shown, and a value such as `"250 pc"` may carry its own. A value beyond its limits is refused.
"""
BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most", "multiple_of": "a multiple of"}
WORDS = {bool: "true or false", Path: "a path", ImportString: '`"module:name"`'}


class Key(NamedTuple):
    name: str
    default: str
    values: str
    meaning: str


def _number(value: float) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e6:
        return f"{value:.12g}"
    return min(f"{value:.12g}", np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", ""), key=len)


def _toml(value: Any) -> str:
    if isinstance(value, Section):
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_toml(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return _number(value) if type(value) in (int, float) else json.dumps(value, default=str, ensure_ascii=False)


def _default(value: Any) -> str:
    if value is PydanticUndefined:
        return "required"
    return "" if value in (None, "", [], (), {}) else f"`{_toml(value)}`"


def _values(field: FieldInfo) -> str:
    parts = list(parts_of(field))
    choices = [f"`{_toml(word)}`" for part in parts if get_origin(part) is Literal for word in get_args(part)]
    words = [word for kind, word in WORDS.items() if any(part is kind or type(part) is kind for part in parts)]
    units = units_of(field)
    bounds = {name: _number(getattr(part, name)) for name in BOUNDS for part in parts if hasattr(part, name)}
    if any(get_origin(part) is tuple and len(set(map(repr, get_args(part))) - {"Ellipsis"}) > 1 for part in parts):
        bounds = {}  # the members of a pair have limits of their own
    if bounds.get("gt", "") == bounds.get("ge"):
        del bounds["ge"]
    limits = [f"{bounds.pop('ge')} to {bounds.pop('le')}"] if {"ge", "le"} <= set(bounds) else []
    limits += [f"{BOUNDS[name]} {bound}" for name, bound in bounds.items()]
    limits += [f"up to {part.max_length} of them" for part in parts if hasattr(part, "max_length")]
    return "; ".join(filter(None, [", ".join(choices), *words, *dict.fromkeys(units), ", ".join(limits)]))


def _owner(model: type[Section], name: str) -> type:
    return next(kind for kind in model.__mro__ if name in get_annotations(kind))


def keys(model: type[Section], prefix: str = "", start: Any = None, seen: Any = None) -> Iterator[Key]:
    """`start` is the section's default. A section that was `seen` under another name is not listed again."""
    seen = {} if seen is None else seen
    if issubclass(model, TableSection) and prefix:
        yield Key(f"{prefix}file`, `.columns`, `.units", "", "", "[The table, and how to read it](#every-table)")
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True) if start is None else getattr(start, name)
        if _owner(model, name) in (RunSettings, TableSection) and (prefix or _owner(model, name) is not model):
            continue  # these have chapters of their own
        parts = list(parts_of(field))
        section = next((part for part in parts if isinstance(part, type) and issubclass(part, Section)), None)
        named = any(get_origin(part) is dict for part in parts)
        key = prefix + name + ".NAME" * named
        is_section = isinstance(default, Section)
        if section in seen and section is not TableSection and (not is_section or default == seen[section][1]):
            like = f"The keys of `{seen[section][0]}.*`"
            yield Key(f"{key}.*", "", _values(field), ". ".join(filter(None, [field.description, like])))
            continue
        if not section or field.description:
            yield Key(key, "" if is_section else _default(default), _values(field), field.description or "")
        if section:
            seen[section] = key, default
            yield from keys(section, f"{key}.", default if is_section else None, seen)


def chapters() -> dict[str, list[Key]]:
    methods = {name: import_module(f"hpcgal.{name}").Settings for name in METHODS if find_spec(f"hpcgal.{name}")}
    models = {"Every run": RunSettings, "Every table": TableSection} | methods
    return {title: list(keys(model)) for title, model in models.items()}


def undescribed() -> list[str]:
    return [f"{title}: {key.name}" for title, rows in chapters().items() for key in rows if not key.meaning]


def page() -> str:
    text = HEAD
    for title, rows in chapters().items():
        text += f"\n## {title}\n\n"
        if title in METHODS:
            text += f"To [{METHODS[title]}]({title}.md).\n\n"
        text += "| Key | Default | Unit, limits or choices | Meaning |\n| --- | --- | --- | --- |\n"
        for name, *cells in rows:
            text += "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{name}`", *cells)) + " |\n"
    return text
