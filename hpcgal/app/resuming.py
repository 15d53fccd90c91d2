"""Whether stored work belongs to these settings. A run records its physics, and a later job must match it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from hpcgal.app.fingerprints import fingerprint, is_same_code
from hpcgal.app.output import RECORD
from hpcgal.app.settings import RunSettings, Section
from hpcgal.errors import InputError
from hpcgal.io.checkpoints import FORMAT
from hpcgal.io.storage import require_format, write_text
from hpcgal.io.tables import MemoryTable
from hpcgal.runtime.ranks import Ranks

BLOCK, BLOCKS = 2**20, 256  # of a larger file, this many evenly spread blocks stand for the whole
UNORDERED = (".columns", ".units")
PART_KEYS = ("scan.part", "scan.parts")
CODE = ", code"  # ends the key of a function's fingerprint


class Physics:
    """Every setting that the result depends on. A file or a function counts by its contents, so it may move."""

    def __init__(self, method: str, settings: RunSettings) -> None:
        self._may_grow, self._settings = settings.MAY_GROW, settings
        self._values: dict[str, Any] = {"method": method}
        self._defaults: set[str] = set()
        for key, value, is_default in chain(_flatten(settings), _contents_of_variants(settings)):
            if not any(fnmatchcase(key, pattern) for pattern in (*settings.NOT_PHYSICS, "*.not_missing")):
                self._values[key] = to_jsonable_python(value)
                if is_default:
                    self._defaults.add(key)

    def record(self, folder: Path) -> None:
        write_text(folder / RECORD, json.dumps({"format": FORMAT, "physics": self._values}, indent=2) + "\n")

    def require_match(self, folder: Path, merging: bool = False) -> bool:
        """Refuse a run of other physics. Returns whether this one is longer."""
        stored, longer, faults = _recorded(folder, self._values["method"], self._settings), False, []
        for key in self._values | stored:
            # A key that came with a later release keeps the older behaviour at its default.
            if (key not in stored and key in self._defaults) or (merging and key in PART_KEYS):
                continue
            old, new = stored.get(key), self._values.get(key)
            if key.endswith(CODE):
                if old and new and not is_same_code(old, new):
                    faults.append(f"{key.removesuffix(CODE)} has been edited, or a function or value that it uses has")
            elif key in self._may_grow and old is not None and new is not None and new > old:
                longer = True
            elif old != new:
                faults.append(_describe(key, old, new) + " (a run can only be lengthened)" * (key in self._may_grow))
        if faults:
            more = f"; and {len(faults) - 5} more" * (len(faults) > 5)
            action = "merge" if merging else "resume"
            raise InputError(
                f"cannot {action} {folder} with other physics: {'; '.join(faults[:5])}{more}. "
                f"Give the settings that it had, or leave out --{action} and start a new run"
            )
        return longer


def require_same_on_all_ranks(settings: RunSettings, ranks: Ranks) -> None:
    """Collective. Ranks that each meant to do a fit of their own would otherwise blend them into one."""
    if ranks.size == 1:
        return
    own = {key: to_jsonable_python(value) for key, value, _ in _flatten(settings, read_contents=False)}
    first = ranks.broadcast(own)
    differing = ranks.allgather(next((key for key in first | own if first.get(key) != own.get(key)), ""))
    if any(differing):
        rank = next(rank for rank, key in enumerate(differing) if key)
        raise InputError(
            f"{differing[rank]}: differs between ranks 0 and {rank}, which share one fit. "
            "For a fit on each rank, pass comm=MPI.COMM_SELF"
        )


def stored_sun(method: str, settings: RunSettings, folders: Sequence[Path]) -> dict[str, Any]:
    """The keys of [sun] that the settings leave out, if a stored run had other values for them than the defaults."""
    folder = next((folder for folder in folders if (folder / RECORD).exists()), None)
    if folder is None or (sun := getattr(settings, "sun", None)) is None:
        return {}
    stored, given, now = _recorded(folder, method, settings), settings.given.get("sun", {}), sun.model_dump(mode="json")
    named = given.given if isinstance(given, Section) else given
    kept = {key: stored[f"sun.{key}"] for key in now if key not in named and f"sun.{key}" in stored}
    return kept if any(now[key] != value for key, value in kept.items()) else {}


def decided_keys(method: str, settings: RunSettings, folder: Path) -> dict[str, Any]:
    """The keys that the data decide. A stored run keeps the values that it began with."""
    decided = settings.decided_by_data()
    stored = _recorded(folder, method, settings) if decided and (folder / RECORD).exists() else {}
    return {key: stored.get(key, value) for key, value in decided.items()}


def _describe(key: str, old: Any, new: Any) -> str:
    if isinstance(old, dict) and isinstance(new, dict):
        return f"{key}: there is no file {new['absent']}" if "absent" in new else f"{key} has other contents"
    was, now = (
        "not set" if value is None else "a file" if isinstance(value, dict) else repr(value) for value in (old, new)
    )
    return f"{key} was {was} and is now {now}"


def _recorded(folder: Path, method: str, settings: RunSettings) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"{folder}: is no run of hpcgal, since its {RECORD} cannot be read ({error})") from None
    require_format(folder, record["format"], FORMAT)
    physics = dict(record["physics"])
    return settings.migrate(physics) if physics["method"] == method else physics


def _flatten(
    value: Any, key: str = "", is_default: bool = False, *, read_contents: bool = True
) -> Iterator[tuple[str, Any, bool]]:
    """Each dotted key, its value, and whether that is its default."""
    within = partial(_flatten, read_contents=read_contents)
    prefix = f"{key}." if key else ""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            member = getattr(value, name)
            default = not field.is_required() and member == field.get_default(call_default_factory=True)
            yield from within(member, prefix + name, default)
        if read_contents and isinstance(value, Section):
            for number, file in enumerate(value.further_files(), start=1):
                yield from within(file, f"{prefix}file, piece {number}")
            yield from ((prefix + name, text, False) for name, text in value.further_physics().items() if text)
    elif isinstance(value, dict):
        # Stored arrays follow the order of data sets and of parameters.
        if len(value) > 1 and not key.endswith(UNORDERED):
            yield f"the order of {key}", list(value), False
        for name, member in value.items():
            yield from within(member, f"{prefix}{name}")
    elif isinstance(value, list | tuple) and any(
        isinstance(member, BaseModel | dict | Path | MemoryTable) for member in value
    ):
        yield from within(dict(enumerate(value, start=1)), key)
    elif isinstance(value, MemoryTable):
        yield key, {"sha256": value.digest()}, False
    elif isinstance(value, Path) and read_contents:
        yield key, {"sha256": _digest(value, key)} if value.is_file() else {"absent": str(value)}, False
    elif callable(value):
        yield key, f"{value.__module__}.{value.__qualname__}", is_default
        if read_contents:
            yield key + CODE, fingerprint(value), True  # a record of release 0.1 holds only the name
    else:
        yield key, value, is_default


def _contents_of_variants(settings: RunSettings) -> Iterator[tuple[str, Any, bool]]:
    """A variant's keys are plain text in the settings, so its files and functions would count only by name."""
    for name in getattr(settings, "variants", ()):
        variant = _flatten(settings.fits[name], f"variants.{name}")  # type: ignore[attr-defined]
        for key, value, _ in variant:
            if isinstance(value, dict):
                yield key if key.endswith(CODE) else f"{key}, contents", value, True


def _digest(file: Path, key: str) -> str:
    size = file.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    try:
        with file.open("rb") as stream:
            for start in range(0, size, max(BLOCK, size // BLOCKS)):
                stream.seek(start)
                digest.update(stream.read(BLOCK))
    except OSError as error:
        raise InputError(f"{key}: cannot read {file}: {error.strerror}") from None
    return digest.hexdigest()
