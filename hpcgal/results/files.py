"""A result's files: result.h5 and summary.json."""

from __future__ import annotations

import fcntl
import hashlib
import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.parallel import Slices, write_hdf5
from hpcgal.io.storage import flush, require_format, writable_hdf5, write_text, writing
from hpcgal.results.findings import AT_EDGE
from hpcgal.results.result import Diagnostics, Drawings, Estimate, Result
from hpcgal.runtime.ranks import Ranks

FORMAT = 1
RESULT, SUMMARY, SETTINGS, LOCK = "result.h5", "summary.json", "settings.json", ".lock"
EARLIER = "earlier-"  # with a number, the folder that keeps a result when its run goes on


class StoredArrays(Mapping[str, np.ndarray]):
    """Reads each array when it is asked for, so that opening a large result costs nothing.

    It follows its file into `EARLIER` folders, and knows it by its attributes. An open file could not be pickled.
    """

    def __init__(self, file: Path, paths: dict[str, str], identity: str) -> None:
        self._file, self._paths, self._identity = file.absolute(), paths, identity

    def __getitem__(self, name: str) -> np.ndarray:
        import h5py

        path = self._paths[name]
        for file in self._places():
            with suppress(FileNotFoundError), h5py.File(file) as stored:
                if _identity(stored) == self._identity:
                    dataset = stored[path]
                    return np.asarray(dataset.asstr()[()], str) if dataset.dtype.kind == "O" else dataset[()]
        raise InputError(f"{self._file}: was removed or replaced after this result was opened, so its arrays are gone")

    def _places(self) -> Iterator[Path]:
        yield self._file
        yield from self._file.parent.glob(f"{EARLIER}*/{RESULT}")

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def write_result(ranks: Ranks, folder: Path, result: Result) -> None:
    """Collective."""
    import h5py

    paths = _paths(result.arrays)
    sliced = {paths[name]: array for name, array in result.arrays.items() if isinstance(array, Slices)}

    def describe(stored: h5py.File) -> None:
        stored.attrs.update(format=FORMAT, method=result.method)
        for key, value in (_summary(result) | {"settings": result.settings, "versions": result.versions}).items():
            stored.attrs[key] = json.dumps(value)
        for name, path in paths.items():
            if path not in sliced:
                values = np.asarray(result.arrays[name])
                stored[path] = values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
            stored[path].attrs["unit"] = result.units.get(name, "")
            if path != name:
                stored[path].attrs["name"] = json.dumps(name)

    write_hdf5(ranks, folder / RESULT, sliced, describe)


def _paths(names: Collection[str]) -> dict[str, str]:
    """Where each array is stored: under its name, if HDF5 can keep that, and else with its end percent-encoded.

    Users' text is part of some names. Beside `offset_VLT`, `offset_VLT/FLAMES` would need a group of the same name.
    """
    paths, taken = {}, {*names, *(name[:at] for name in names for at, mark in enumerate(name) if mark == "/")}
    for name in names:
        paths[name], parts = name, name.split("/")
        for index, part in enumerate(parts):
            is_group_and_array = index < len(parts) - 1 and "/".join(parts[: index + 1]) in names
            if is_group_and_array or part in ("", ".") or not part.isprintable():
                end = quote("/".join(parts[index:]), safe="", errors="surrogatepass")
                path = "/".join([*parts[:index], end if end.strip(".") else f"%{end}"])
                while path in taken:
                    path += "_"
                taken.add(path)
                paths[name] = path
                break
    return paths


def _identity(stored: Any) -> str:
    """Tells a result's file from the next of the same run. Its timing is added later, so it does not count."""
    told = "".join(stored.attrs.get(key, "") for key in ("settings", "estimates", "diagnostics"))
    return hashlib.sha256(told.encode()).hexdigest()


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
            visited: list[str] = []
            stored.visit(visited.append)
            found = {path: dict(item.attrs) for path in visited if isinstance(item := stored[path], h5py.Dataset)}
            paths = {json.loads(about["name"]) if "name" in about else path: path for path, about in found.items()}
            units = {name: found[path]["unit"] for name, path in paths.items()}
            parts = {key: json.loads(stored.attrs[key]) for key in ("diagnostics", "settings", "versions", "timing")}
            estimates = {name: Estimate(**value) for name, value in json.loads(stored.attrs["estimates"]).items()}
            _list_edges(parts["diagnostics"])
            arrays = StoredArrays(file, paths, _identity(stored))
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
