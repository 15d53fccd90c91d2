"""Read particle snapshots: Gadget HDF5, or any table of positions, velocities and masses."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, read_table
from hpcgal.io.tables.formats import is_hdf5, reading
from hpcgal.io.tables.units import SAME_UNIT, conversion, unit_attribute
from hpcgal.runtime.ranks import Ranks

_STELLAR_TYPES = (2, 3, 4)
PATTERN_SPEED = "hpcgal_pattern_speed_km_s_kpc"
_PHASE_SPACE = ("x", "y", "z", "vx", "vy", "vz")


@dataclass(frozen=True)
class Snapshot:
    xv: np.ndarray  # (n, 6), in kpc and km/s
    mass: np.ndarray  # (n,), in Msun
    first: int  # the index of this part's first particle in the whole snapshot
    total: int
    pattern_speed: float | None = None  # km/s/kpc, if write_snapshot stored one


@dataclass(frozen=True)
class _Quantity:
    key: str  # in TableSource.units
    dataset: str
    unit: str  # ours
    cgs: float  # the size of our unit
    default: float  # Gadget's usual unit, in ours
    a_power: float  # Gadget's convention in cosmological runs
    h_power: float
    attributes: tuple[str, ...]  # that give the file's unit in cgs: Gadget's, GIZMO's, SWIFT's


LENGTH = _Quantity(
    "x", "Coordinates", "kpc", 3.0856775814913673e21, 1, 1, -1,
    ("UnitLength_in_cm", "UnitLength_In_CGS", "Unit length in cgs (U_L)"),
)  # fmt: skip
VELOCITY = _Quantity(
    "vx", "Velocities", "km/s", 1e5, 1, 0.5, 0,
    ("UnitVelocity_in_cm_per_s", "UnitVelocity_In_CGS"),
)  # fmt: skip
MASS = _Quantity(
    "mass", "Masses", "Msun", 1.988409870698051e33, 1e10, 0, -1,
    ("UnitMass_in_g", "UnitMass_In_CGS", "Unit mass in cgs (U_M)"),
)  # fmt: skip
# A dataset's own attributes, as Gadget-4 and AREPO, EAGLE, and SWIFT name them.
_TO_CGS = (
    "to_cgs",
    "CGSConversionFactor",
    "Conversion factor to CGS (not including cosmological corrections)",
)
_A_POWER = ("a_scaling", "aexp-scale-exponent", "a-scale exponent")
_H_POWER = ("h_scaling", "h-scale-exponent", "h-scale exponent")


def read_snapshot(source: TableSource, part: int = 0, parts: int = 1, types: Sequence[int] | None = None) -> Snapshot:
    """Particles [total * part // parts, total * (part + 1) // parts), which may be none. NaNs are kept."""
    source = replace(source, file=Path(source.file), section="particles")
    with reading(source.file), ExitStack() as stack:
        if is_hdf5(source.file):
            root = stack.enter_context(h5py.File(source.file))
            if _types_in(root):
                others = [stack.enter_context(h5py.File(file)) for file in _pieces(source.file, root)]
                return _read_gadget(source, others or [root], part, parts, types)
    if types is not None:
        raise InputError(f"{source.file} is not Gadget HDF5, so particles.types does not apply to it.")
    return _read_tabulated(source, part, parts)


def share_snapshot(source: TableSource, ranks: Ranks, types: Sequence[int] | None = None) -> Snapshot:
    """Collective. Each rank reads its own part of a Gadget file. A table has no index, so the root reads it for all."""
    if ranks.size == 1 or ranks.on_root(lambda: _is_gadget(Path(source.file))):
        return read_snapshot(source, ranks.rank, ranks.size, types)
    rows = np.empty((0, 7))

    def read() -> int:
        nonlocal rows
        whole = read_snapshot(source, types=types)
        rows = np.column_stack([whole.xv, whole.mass])
        return whole.total

    total = ranks.on_root(read)
    rows = ranks.deal(rows, ((np.arange(len(rows)) + 1) * ranks.size - 1) // total)
    return Snapshot(rows[:, :6], rows[:, 6], ranks.share(total).start, total)


def pieces_of(file: Path) -> list[Path]:
    if not _is_gadget(file):
        return []
    with reading(file), h5py.File(file) as root:
        return _pieces(file, root)


def snapshot_time(file: Path) -> float:
    with h5py.File(file) as root:
        return float(root["Header"].attrs["Time"])


def _is_gadget(file: Path) -> bool:
    with reading(file):
        if not is_hdf5(file):
            return False
        with h5py.File(file) as root:
            return bool(_types_in(root))


def _read_tabulated(source: TableSource, part: int, parts: int) -> Snapshot:
    quantities = dict(zip(_PHASE_SPACE, [LENGTH] * 3 + [VELOCITY] * 3, strict=True)) | {"mass": MASS}
    units = {name: source.units[q.key] for name, q in quantities.items() if q.key in source.units}
    wanted = {name: Column(quantity.unit) for name, quantity in quantities.items()}
    rows = read_table(replace(source, units=units | dict(source.units)), wanted)
    first, last = len(rows) * part // parts, len(rows) * (part + 1) // parts
    xv = np.column_stack([rows[name][first:last] for name in _PHASE_SPACE])
    return Snapshot(xv, rows["mass"][first:last].copy(), first, len(rows))


def _read_gadget(
    source: TableSource, roots: list[h5py.File], part: int, parts: int, types: Sequence[int] | None
) -> Snapshot:
    for key in ("columns", "missing", "where"):
        if getattr(source, key):
            raise InputError(f"{source.file} is Gadget HDF5, and particles.{key} applies only to tables.")
    source.check_keys([LENGTH.key, VELOCITY.key, MASS.key])
    blocks = list(_blocks(source.file, roots, types))
    total = sum(count for *_, count in blocks)
    first, last = total * part // parts, total * (part + 1) // parts
    xv, mass = np.empty((last - first, 6)), np.empty(last - first)
    offset = 0
    # Every part visits every block, even to read nothing, so that all ranks meet the same errors.
    for kind, group, count in blocks:
        low, high = (min(max(index - offset, 0), count) for index in (first, last))
        start = max(offset - first, 0)
        into = slice(start, start + high - low)
        for quantity, target in ((LENGTH, xv[into, :3]), (VELOCITY, xv[into, 3:]), (MASS, mass[into])):
            dataset = _dataset(group, quantity)
            if dataset is None and quantity is MASS:
                target[:] = _tabulated_mass(group, kind)
            elif getattr(dataset, "shape", None) == (count, *target.shape[1:]):
                target[:] = dataset[low:high]
            else:
                shape = (count, *target.shape[1:])
                raise InputError(f"{group.file.filename}: {group.name} needs {quantity.dataset} of shape {shape}.")
            target *= _factor(source, group, quantity)
        offset += count
    return Snapshot(xv, mass, first, total, _number(_settings(roots[0]), [PATTERN_SPEED]))


def _types_in(root: h5py.File) -> list[int]:
    return [int(name[8:]) for name in root if re.fullmatch(r"PartType\d+", name)]


def _pieces(file: Path, root: h5py.File) -> list[Path]:
    """All the files of a snapshot that is split over several; otherwise none."""
    count = int(_number(_settings(root), ["NumFilesPerSnapshot"]) or 1)
    if count == 1:
        return []
    match = re.fullmatch(r"(.*\.)\d+(\.\w+)", file.name)
    if not match:
        raise InputError(f"{file} is one of {count} files of a snapshot. Name them NAME.0.hdf5, NAME.1.hdf5, ...")
    pieces = [file.with_name(f"{match[1]}{i}{match[2]}") for i in range(count)]
    for piece in pieces:
        if not piece.is_file():
            raise InputError(f"{file} is one of {count} files of a snapshot, but {piece} is missing.")
    return pieces


def _blocks(file: Path, roots: list[h5py.File], types: Sequence[int] | None) -> Iterator[tuple[int, Any, int]]:
    """The type, group and particle count of each block to read, ordered by type and then by file."""
    present: dict[int, list[tuple[int, Any, int]]] = {}
    for root in roots:
        for kind in _types_in(root):
            group = root[f"PartType{kind}"]
            datasets = (group.get(name) for name in ("Coordinates", "Velocities", "ParticleIDs"))
            if count := next((len(dataset) for dataset in datasets if getattr(dataset, "shape", ())), 0):
                present.setdefault(kind, []).append((kind, group, count))
    counts = {kind: sum(count for *_, count in present[kind]) for kind in sorted(present)}
    chosen = sorted(set(types if types is not None else present.keys() & _STELLAR_TYPES))
    if not chosen or not present.keys() >= set(chosen):
        lacking = [kind for kind in chosen if kind not in present]
        fault = f"particles of type {lacking[0]}" if lacking else "stars (types 2, 3, 4)"
        if types is not None and not types:
            fault = "type chosen"
        listed = ", ".join(f"{kind} ({count} particles)" for kind, count in counts.items()) or "none"
        raise InputError(f"{file} has no {fault}. The types present are: {listed}. Choose with particles.types.")
    header = _settings(roots[0])
    totals, here = (np.ravel(header.get(key, [])) for key in ("NumPart_Total", "NumPart_ThisFile"))
    split = len(roots) > 1 or (here.size and not np.array_equal(totals, here))
    for kind in chosen:
        # The high word of a count is stored apart.
        if split and kind < totals.size and int(totals[kind]) % 2**32 > counts[kind] % 2**32:
            raise InputError(
                f"{file} is only part of a snapshot: it has {counts[kind]} of {totals[kind]} particles of type {kind}."
            )
        yield from present[kind]


def _dataset(group: h5py.Group, quantity: _Quantity) -> Any:
    singular = {"Velocities": "Velocity", "Masses": "Mass"}.get(quantity.dataset, quantity.dataset)  # EAGLE's
    return group.get(quantity.dataset, group.get(singular))


def _tabulated_mass(group: h5py.Group, kind: int) -> float:
    table = np.ravel(_settings(group.file).get("MassTable", []))
    if kind >= table.size or not table[kind] > 0:
        raise InputError(f"{group.file.filename}: {group.name} has no Masses, and no mass in Header/MassTable.")
    return float(table[kind])


def _settings(root: h5py.File) -> dict[str, Any]:
    groups = [root[name].attrs for name in ("Header", "Units", "Parameters") if name in root]
    return {key: value for attributes in groups for key, value in attributes.items()}


def _number(attributes: Mapping[str, Any], names: Sequence[str]) -> float | None:
    return next((float(np.ravel(attributes[name])[0]) for name in names if name in attributes), None)


def _factor(source: TableSource, group: h5py.Group, quantity: _Quantity) -> float:
    """From stored values to physical ones in our units."""
    settings, own = _settings(group.file), getattr(_dataset(group, quantity), "attrs", {})
    key, given = f"particles.units.{quantity.key}", source.units.get(quantity.key, "")
    cgs = _number(own, _TO_CGS) or _number(settings, quantity.attributes)
    size = _rounded(cgs / quantity.cgs) if cgs else None
    stated = f"{size:.12g} {quantity.unit}" if size else unit_attribute(own)
    if given or (stated and not size):
        size = conversion(stated, given, quantity.unit, f"{source.file}, {quantity.dataset}", key)

    scale_factor = _scale_factor(settings)
    a_power, h_power = _number(own, _A_POWER), _number(own, _H_POWER)
    if h_power is None:
        # MassTable has no attributes, but carries h whenever the coordinates do.
        declared = _number(getattr(_dataset(group, LENGTH), "attrs", {}), _H_POWER)
        h_power = quantity.h_power if (scale_factor if declared is None else declared) else 0
    h = _number(settings, ["HubbleParam"]) or 1
    a = scale_factor or 1
    return (size or quantity.default) * h**h_power * a ** (quantity.a_power if a_power is None else a_power)


def _rounded(size: float) -> float:
    """Codes round the parsec and the solar mass differently, but all mean a power of ten of them."""
    power = 10.0 ** round(math.log10(size))
    return power if math.isclose(size, power, rel_tol=SAME_UNIT) else size


def _scale_factor(settings: Mapping[str, Any]) -> float | None:
    """None unless the run is cosmological. Only then is Time the scale factor."""
    time, redshift, comoving, matter, box = (
        _number(settings, names)
        for names in (
            ["Scale-factor", "Time"],
            ["Redshift"],
            ["ComovingIntegrationOn"],
            ["Omega0"],
            ["BoxSize"],
        )
    )
    if comoving is None and time and redshift is not None:
        comoving = math.isclose(time * (1 + redshift), 1, rel_tol=1e-3) and bool(redshift or (matter and box))
    return time if comoving else None
