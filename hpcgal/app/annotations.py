"""What the annotations of settings say: their types, limits and units."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo


def parts_of(kind: Any) -> Iterator[Any]:
    """An annotation, and every type and constraint within it."""
    if isinstance(kind, FieldInfo):
        for part in (kind.annotation, *kind.metadata):
            yield from parts_of(part)
        return
    yield kind
    if get_origin(kind) is not Literal:
        for part in get_args(kind):
            yield from parts_of(part)


def units_of(kind: Any) -> list[str]:
    units = (getattr(getattr(part, "func", None), "keywords", {}).get("unit") for part in parts_of(kind))
    return list(dict.fromkeys(filter(None, units)))


def field_at(kind: Any, keys: Sequence[str | int]) -> Any:
    """The field that these keys lead to. Users' names and places in lists are passed over."""
    for key in keys:
        kind = next(
            (part.model_fields[key] for part in parts_of(kind) if key in getattr(part, "model_fields", ())), kind
        )
    return kind
