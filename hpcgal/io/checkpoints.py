"""A checkpoint file: named arrays of numbers, each with a checksum, that any number of ranks can read back."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hpcgal.errors import StorageError
from hpcgal.io.parallel import Slices, write_hdf5
from hpcgal.io.storage import require_format, system_errno
from hpcgal.runtime.ranks import Ranks

FORMAT = 1
type State = Mapping[str, Any]  # `Slices`, or numbers and arrays that are the same on every rank


class Damaged(Exception):
    """A checkpoint is not as it was written."""


def write_checkpoint(ranks: Ranks, file: Path, state: State) -> None:
    """Collective."""
    sliced = {name: part for name, part in state.items() if isinstance(part, Slices)}
    checksums = _sum_words(ranks, {name: part.values for name, part in sliced.items()})

    def describe(stored: Any) -> None:
        stored.attrs["format"] = FORMAT
        for name, part in state.items():
            if name in sliced:
                stored[name].attrs.update(axis=part.axis % part.values.ndim, word_sum=checksums[name])
            else:
                stored[name] = values = np.asarray(part)
                stored[name].attrs["crc32"] = zlib.crc32(values.tobytes())

    write_hdf5(ranks, file, sliced, describe)


def read_checkpoint(ranks: Ranks, file: Path) -> dict[str, np.ndarray]:
    """Collective. Of what were `Slices`, each rank gets its `ranks.share`, and reads no more."""
    import h5py

    def read_slices() -> None:
        with h5py.File(file) as stored:
            for name, (axis, _) in layout.items():
                mine = ranks.share(stored[name].shape[axis])
                sliced[name] = stored[name][(slice(None),) * axis + (slice(mine.start, mine.stop),)]

    sliced: dict[str, np.ndarray] = {}
    try:
        whole, layout = ranks.on_root(lambda: _read_whole(file))
        with ranks.agreeing() as attempt:
            attempt(read_slices)
    except (OSError, KeyError, RuntimeError) as error:
        if system_errno(error):  # the file system's fault, which may pass
            raise StorageError(f"cannot read {file}: {error}") from None
        raise Damaged("it is cut short, or is not whole HDF5") from None
    for name, checksum in _sum_words(ranks, sliced).items():
        if checksum != layout[name][1]:
            raise Damaged(f"the checksum of {name} is wrong")
    return whole | sliced


def _read_whole(file: Path) -> tuple[dict[str, np.ndarray], dict[str, tuple[int, int]]]:
    """The arrays that all ranks share; and the axis and checksum of each of the others."""
    import h5py

    whole, layout = {}, {}
    with h5py.File(file) as stored:
        require_format(file, stored.attrs["format"], FORMAT)
        names: list[str] = []
        stored.visit(names.append)
        for name in names:
            dataset = stored[name]
            if "axis" in dataset.attrs:
                layout[name] = int(dataset.attrs["axis"]), int(dataset.attrs["word_sum"])
            elif isinstance(dataset, h5py.Dataset):
                whole[name] = dataset[...]
                if zlib.crc32(whole[name].tobytes()) != dataset.attrs["crc32"]:
                    raise Damaged(f"the checksum of {name} is wrong")
    return whole, layout


def _sum_words(ranks: Ranks, arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    """The sum of each array's 32-bit words, modulo 2³², which does not depend on how it is shared out."""
    sums = [np.ascontiguousarray(array).view(np.uint32).sum(dtype=np.uint32) for array in arrays.values()]
    return dict(zip(arrays, (ranks.sum(np.array(sums, np.int64)) % 2**32).tolist(), strict=True))
