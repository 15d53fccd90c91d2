"""A result's files: result.h5 and summary.json."""

from __future__ import annotations

import fcntl
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.parallel import Slices, write_hdf5
from hpcgal.io.storage import flush, require_format, writable_hdf5, write_text, writing
from hpcgal.results.findings import AT_EDGE
from hpcgal.results.result import Diagnostics, Drawings, Estimate, Result
from hpcgal.runtime.ranks import Ranks

FORMAT = 1
RESULT, SUMMARY, SETTINGS, LOCK = "result.h5", "summary.json", "settings.json", ".lock"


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


def write_summary(result: Result, folder: Path) -> None:
    """Comes last, and so marks a finished run. It holds the run's time, which it also adds to result.h5."""
    with writing(file := folder / RESULT):
        with writable_hdf5(file, "r+") as stored:
            stored.attrs["timing"] = json.dumps(result.timing)
        flush(file)
    write_text(folder / SUMMARY, json.dumps(_summary(result), indent=2) + "\n")


def save(result: Result, folder: Path, drawings: Drawings, export: Callable[[Result, Path], None]) -> Path:
    """Write all of a result's files from this process. Ranks that hold the same result take turns, and one writes."""
    from hpcgal.io.figures import save_figure

    def is_saved() -> bool:
        if (folder / SUMMARY).exists() and json.loads((folder / SUMMARY).read_bytes()) == _summary(result):
            return True
        if {file.name for file in folder.iterdir()} - {LOCK}:
            raise InputError(f"{folder}: already holds files; save the result in a new or empty folder")
        return False

    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            (folder / LOCK).touch()
        if not (folder / LOCK).exists() and is_saved():
            return folder
        with (folder / LOCK).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if is_saved():
                return folder
            write_text(folder / SETTINGS, json.dumps(result.settings, indent=2))
            write_result(Ranks(), folder, result)
            write_summary(result, folder)
            export(result, folder)
            for name, draw in drawings.items():
                save_figure(draw, folder / f"{name}.png")
    return folder


def as_stored[D: Diagnostics](result: Result[D]) -> Result[D]:
    """With the plain types that a result has once it is saved and loaded."""
    summary = json.loads(json.dumps(_summary(result)))
    arrays = {name: np.asarray(result.arrays[name])[()] for name in sorted(result.arrays)}
    estimates = {name: Estimate(**value) for name, value in summary["estimates"].items()}
    units = {name: result.units.get(name, "") for name in arrays}
    return replace(result, estimates=estimates, diagnostics=summary["diagnostics"], arrays=arrays, units=units)


def load(folder: PathLike[str] | str) -> Result:
    """Read back a result that `run`, the command or `Result.save` wrote, in this release or any earlier one.

    Parameters
    ----------
    folder : path
        The folder, or its result.h5.

    Returns
    -------
    Result
        Its arrays are read when they are asked for.

    Examples
    --------
    >>> folder = hpcgal.jeans.run({"mock": {"count": 3000}}, quiet=True).folder
    >>> hpcgal.load(folder).method
    'jeans'
    """
    import h5py

    given = Path(folder).expanduser()
    file = given if given.is_file() else given / RESULT
    try:
        with h5py.File(file) as stored:
            require_format(file, stored.attrs["format"], FORMAT)
            names: list[str] = []
            stored.visit(names.append)
            units = {name: stored[name].attrs["unit"] for name in names if isinstance(stored[name], h5py.Dataset)}
            parts = {key: json.loads(stored.attrs[key]) for key in ("diagnostics", "settings", "versions", "timing")}
            estimates = {name: Estimate(**value) for name, value in json.loads(stored.attrs["estimates"]).items()}
            _list_edges(parts["diagnostics"])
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


def _list_edges(diagnostics: dict[str, Any]) -> None:
    """Release 0.1 stored `on_edge` of m2m and survey as true or false."""
    if isinstance(diagnostics.get("on_edge"), bool):
        noted = [name for name, note in diagnostics["notes"].items() if AT_EDGE in note]
        diagnostics["on_edge"] = diagnostics.get("parameters_on_edge", noted)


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
