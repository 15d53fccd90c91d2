"""Warnings about a table that can be read, but may not be whole."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=warnings.warn)


@contextmanager
def cautions_to(listener: Callable[[str], None]) -> Iterator[None]:
    """A method keeps them with its result. Elsewhere they are Python's warnings."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def caution(text: str) -> None:
    _listener.get()(text)


def cut_short(file: Path, status: str) -> str:
    return (
        f"{file} is marked {status}: the archive cut the query short, so stars are missing, and seldom at random. "
        "Repeat the query with a higher limit on rows, or in parts"
    )
