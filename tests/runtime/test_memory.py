import gzip
from importlib import import_module
from pathlib import Path

import pytest

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, read_table
from hpcgal.runtime import memory
from hpcgal.runtime.ranks import Ranks
from tests.runtime import stand_in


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


@pytest.mark.parametrize(
    ("method", "name", "key"),
    [
        ("m2m", "bar", "particles.count"),
        ("nbody", "grow_bar", "particles.count"),
        ("survey", "survey", "mock.count"),
        ("survey", "survey_tori", "mock.count"),
        ("mixing", "mixing_2d", "device 'gpu'"),
    ],
)
def test_a_run_that_the_card_cannot_hold_is_refused(method, name, key, launches, monkeypatch, tmp_path):
    monkeypatch.setattr(stand_in.RUNTIME, "memGetInfo", lambda: (memory.CARD_BYTES_PER_RANK + 10**6, 10**11))
    with pytest.raises(InputError, match=rf"{key}: the run needs about .* GB on a GPU where it may use 0\.3 GB"):
        import_module(f"hpcgal.{method}").run(Path(__file__).parents[2] / f"inputs/{name}.toml", tmp_path, "gpu")


def test_ranks_that_share_a_card_share_its_memory(python):
    script = """
from hpcgal.errors import InputError
from hpcgal.runtime.memory import require_card_memory
from hpcgal.runtime.ranks import world
from tests.runtime.stand_in import RUNTIME, STAND_IN

for card in (bytes([world().rank]), b"one"):
    RUNTIME.getDeviceProperties = lambda number: {"uuid": card}
    try:
        verdict = require_card_memory(world(), STAND_IN, 50 * 10**9, "count")
    except InputError as error:
        verdict = error
    if world().is_root:
        print(verdict)
"""
    done = python("-c", script, ranks=2)
    assert done.stdout.startswith("None\ncount: the run needs about 100.6 GB on a GPU where it may use 80.0 GB"), (
        done.stderr
    )
