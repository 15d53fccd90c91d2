import gzip

import pytest

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, read_table
from hpcgal.runtime import memory
from hpcgal.runtime.ranks import Ranks


@pytest.mark.parametrize(
    ("line", "limits"),
    [
        ("0::/job/step/task", {"job/memory.max": "500000000\n", "job/step/memory.max": "max\n"}),
        ("3:cpu:/other\n4:memory:/job/task", {"memory/job/memory.limit_in_bytes": "500000000\n"}),
    ],
)
def test_a_job_gets_only_the_memory_that_the_batch_system_grants(tmp_path, monkeypatch, line, limits):
    for name, text in (limits | {"own": line}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    memory.require_memory(Ranks(), 3 * 10**8, "count")
    with pytest.raises(InputError, match=r"count: the run needs about 0\.8 GB on a node where it may use 0\.5 GB"):
        memory.require_memory(Ranks(), 7 * 10**8, "count")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_text_table_too_large_to_hold_is_refused_unread(tmp_path, monkeypatch, pack):
    (tmp_path / "stars.csv").write_bytes(pack(b"v\n" + b"1\n" * 1000))
    monkeypatch.setattr(memory, "allowed_bytes", lambda: memory.BYTES_PER_RANK + 100_000)
    with pytest.raises(InputError, match=r"stars\.csv: the run needs .* save it as FITS"):
        read_table(TableSource(tmp_path / "stars.csv"), {"v": Column()})
