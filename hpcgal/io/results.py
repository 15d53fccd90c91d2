"""A run's result, and its files: result.h5 and summary.json."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.parallel import Slices, write_hdf5
from hpcgal.io.storage import flush, require_format, writable_hdf5, write_text, writing
from hpcgal.runtime.ranks import Ranks

FORMAT = 1
RESULT, SUMMARY = "result.h5", "summary.json"
type Drawings = Iterable[Callable[[], None]]  # each writes a figure of a stored result, and any rank may call it


@dataclass(frozen=True)
class Estimate:
    """`low` and `high` bound a 68% interval, where the method gives one. An unmeasurable value is None."""

    value: float | None
    low: float | None = None
    high: float | None = None
    unit: str = ""


@dataclass(frozen=True)
class Result:
    estimates: dict[str, Estimate]
    diagnostics: dict[str, Any]
    arrays: Mapping[str, Any] = field(repr=False)
    units: dict[str, str] = field(repr=False)
    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    versions: dict[str, str] = field(default_factory=dict, repr=False)
    timing: dict[str, float] = field(default_factory=dict)
    folder: Path = Path()


class StoredArrays(Mapping[str, np.ndarray]):
    """Reads each array when it is asked for, so that opening a large result costs nothing."""

    def __init__(self, file: Path, names: list[str]) -> None:
        self._file, self._names = file.absolute(), names

    def __getitem__(self, name: str) -> np.ndarray:
        import h5py

        if name not in self._names:
            raise KeyError(name)
        with h5py.File(self._file) as stored:
            dataset = stored[name]
            return np.asarray(dataset.asstr()[()], str) if dataset.dtype.kind == "O" else dataset[()]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def write_result(ranks: Ranks, folder: Path, result: Result) -> None:
    """Collective."""
    import h5py

    sliced = {name: array for name, array in result.arrays.items() if isinstance(array, Slices)}

    def describe(stored: h5py.File) -> None:
        stored.attrs.update(format=FORMAT, method=result.method)
        for key, value in (_summary(result) | {"settings": result.settings, "versions": result.versions}).items():
            stored.attrs[key] = json.dumps(value)
        for name, array in result.arrays.items():
            if name not in sliced:
                values = np.asarray(array)
                stored[name] = values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
            stored[name].attrs["unit"] = result.units.get(name, "")

    write_hdf5(ranks, folder / RESULT, sliced, describe)


def write_summary(result: Result) -> None:
    """Comes last, and so marks a finished run. It holds the run's time, which it also adds to result.h5."""
    with writing(file := result.folder / RESULT):
        with writable_hdf5(file, "r+") as stored:
            stored.attrs["timing"] = json.dumps(result.timing)
        flush(file)
    write_text(result.folder / SUMMARY, json.dumps(_summary(result), indent=2) + "\n")


def load(folder: Path | str) -> Result:
    """Read back the result in a run's output folder."""
    import h5py

    file = Path(folder) if Path(folder).is_file() else Path(folder) / RESULT
    try:
        with h5py.File(file) as stored:
            require_format(file, stored.attrs["format"], FORMAT)
            names: list[str] = []
            stored.visit(names.append)
            units = {name: stored[name].attrs["unit"] for name in names if isinstance(stored[name], h5py.Dataset)}
            parts = {key: json.loads(stored.attrs[key]) for key in ("diagnostics", "settings", "versions", "timing")}
            estimates = {name: Estimate(**value) for name, value in json.loads(stored.attrs["estimates"]).items()}
            arrays = StoredArrays(file, list(units))
            return Result(
                estimates,
                arrays=arrays,
                units=units,
                method=stored.attrs["method"],
                folder=file.parent,
                **parts,
            )
    except (OSError, KeyError) as error:
        cause = f"is not a whole hpcgal result ({error})" if file.exists() else "does not exist; did the run finish?"
        raise InputError(f"{file}: {cause}") from None


def _summary(result: Result) -> dict[str, Any]:
    estimates = {name: asdict(estimate) for name, estimate in result.estimates.items()}
    return _plain({"estimates": estimates, "diagnostics": result.diagnostics, "timing": result.timing})


def _plain(value: Any) -> Any:
    """Python's own types, with null for NaN, which JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
