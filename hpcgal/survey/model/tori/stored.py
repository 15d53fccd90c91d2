"""Tables on disk: an index of what they were made from, and a checksummed HDF5 file for each block of tori."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hpcgal.errors import InputError
from hpcgal.io.checkpoints import Damaged, read_checkpoint, write_checkpoint
from hpcgal.io.parallel import Slices
from hpcgal.io.storage import require_format, write_text, writing
from hpcgal.runtime.ranks import Ranks
from hpcgal.survey.model.tori.integrals import sparse_rows

FORMAT = 1
INDEX = "index.json"
ROUNDING = 1e-7  # between machines, in the numbers that stand for a function


class TableBlock(NamedTuple):
    """`losi` has a row for each of this rank's stars. The other arrays run over all of the block's tori."""

    losi: csr_array
    actions: np.ndarray
    ln_density: np.ndarray  # f_S
    visibility: np.ndarray  # two independent estimates of each
    error: np.ndarray  # of each torus's fit; NaN if it failed
    lost: np.ndarray  # the number of pairs whose torus could not be found on the sightline
    seconds: np.ndarray  # of CPU time over all ranks: for tori, visibilities and integrals


class TableStore:
    """Collective. The tables of one catalogue, in each potential of a scan."""

    def __init__(self, index: Path, ranks: Ranks) -> None:
        self.index, self._ranks = index, ranks
        text = ranks.on_root(self._read_index)
        self._made_from, self._stamp = json.loads(text)["made_from"], zlib.crc32(text.encode())

    @classmethod
    def create(cls, folder: Path, made_from: dict[str, Any], ranks: Ranks) -> "TableStore":
        """Or take up the tables that an earlier job left there."""

        def begin() -> None:
            if not (folder / INDEX).exists():
                with writing(folder):
                    folder.mkdir(exist_ok=True)
                write_text(folder / INDEX, json.dumps({"format": FORMAT, "made_from": made_from}, indent=1) + "\n")

        ranks.on_root(begin)
        return cls(folder / INDEX, ranks)

    def require_match(self, wanted: dict[str, Any]) -> None:
        stored, wanted = self._made_from, json.loads(json.dumps(wanted))
        faults = [
            f"{key} differs"
            if isinstance(stored.get(key), dict) or isinstance(wanted.get(key), dict)
            else f"{key} was {stored.get(key)} and is now {wanted.get(key)}"
            for key in wanted | stored
            if not _same(stored.get(key), wanted.get(key))
        ]
        if faults:
            raise InputError(
                f"{self.index}: these tables were made from other inputs: {'; '.join(faults)}. "
                "Give the settings and stars that they had, or start a new run without tori.file"
            )

    def file(self, potential: int, block: int) -> Path:
        return self.index.parent / f"potential-{potential}-block-{block:05d}.h5"

    def write(self, file: Path, block: TableBlock) -> None:
        losi = block.losi
        rows = {"lengths": np.diff(losi.indptr), "torus": losi.indices, "value": losi.data}
        state = block._asdict() | {"stamp": self._stamp} | {name: Slices(part) for name, part in rows.items()}
        del state["losi"]
        write_checkpoint(self._ranks, file, state)

    def read(self, file: Path, stars: int) -> TableBlock:
        """With this rank's number of `stars`. Raises `Damaged` unless the file is there, whole, and of this index."""
        if not self._ranks.on_root(file.exists):
            raise Damaged("it is missing")
        state = read_checkpoint(self._ranks, file)
        if state.get("stamp") != self._stamp:
            raise Damaged("it belongs to another table")
        lengths = self._ranks.recut(state["lengths"], stars)
        torus, value = (self._ranks.recut(state[name], int(lengths.sum())) for name in ("torus", "value"))
        losi = sparse_rows(lengths, torus, value, len(state["actions"]))
        return TableBlock(losi, *(state[name] for name in TableBlock._fields[1:]))

    def _read_index(self) -> str:
        try:
            text = self.index.read_text(encoding="utf-8")
            record = json.loads(text)
            number, _ = int(record["format"]), dict(record["made_from"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is no index of tables"
            raise InputError(f"tori.file: cannot read {self.index}: {cause}; give a run's tables/{INDEX}") from None
        require_format(self.index, number, FORMAT)
        return text


def _same(stored: Any, wanted: Any) -> bool:
    if isinstance(stored, dict) and isinstance(wanted, dict) and "samples" in stored.keys() & wanted.keys():
        old, new = np.array(stored["samples"]), np.array(wanted["samples"])
        return old.shape == new.shape and np.allclose(old, new, ROUNDING, 0)
    return bool(stored == wanted)
