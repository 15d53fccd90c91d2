"""What a method works with: ranks, a device and a reporter; and in a run, a folder with checkpoints."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hpcgal.app.checkpoints import Checkpoints
from hpcgal.app.progress import Reporter
from hpcgal.app.settings import RunSettings
from hpcgal.app.versions import versions
from hpcgal.io.parallel import Slices
from hpcgal.results import Diagnostics, Result
from hpcgal.results.files import as_stored
from hpcgal.runtime.devices import Device, choose_device
from hpcgal.runtime.launch import thread_setting
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.threads import one_thread


@dataclass(frozen=True)
class Job:
    """Without a `folder` a method writes nothing, and its `checkpoints` store nothing."""

    ranks: Ranks
    device: Device
    reporter: Reporter
    folder: Path | None = None
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    timing: dict[str, float] = field(default_factory=dict)
    began: float = field(default_factory=time.perf_counter)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timing[f"{phase}_s"] = self.timing.get(f"{phase}_s", 0) + time.perf_counter() - start

    def seconds(self) -> dict[str, float]:
        """The time so far, in all and by phase."""
        return {"total_s": time.perf_counter() - self.began} | self.timing


def open_job(ranks: Ranks, device: str, quiet: bool) -> Job:
    """Collective."""
    began = time.perf_counter()
    return Job(ranks, choose_device(device, ranks), Reporter(ranks.is_root and not quiet), began=began)


def computing() -> AbstractContextManager[object]:
    """Holds linear algebra to one thread, unless the user's environment asks for more."""
    return nullcontext() if thread_setting() else one_thread()


def with_origin[D: Diagnostics](result: Result[D], method: str, settings: RunSettings, job: Job) -> Result[D]:
    """Collective. Add the warnings, and what made the result."""
    result.diagnostics["warnings"] = job.reporter.warnings
    where = {"ranks": str(job.ranks.size), "device": "gpu" if job.device.is_gpu else "cpu"}
    used = job.ranks.on_root(versions) | where
    return replace(result, method=method, settings=settings.model_dump(mode="json"), versions=used)


def in_memory[D: Diagnostics](result: Result[D], method: str, settings: RunSettings, job: Job) -> Result[D]:
    """Collective. The result as `load` would give it, whole on every rank."""
    ranks, whole = job.ranks, {}
    for name, array in result.arrays.items():
        if isinstance(array, Slices):
            whole[name] = np.concatenate(ranks.allgather(array.values), array.axis)
    result = replace(with_origin(result, method, settings, job), timing=job.seconds())
    rest = {name: array for name, array in result.arrays.items() if name not in whole}
    # As in a stored result, the root's values stand for all.
    result = ranks.broadcast(replace(result, arrays=rest))
    return as_stored(replace(result, arrays=dict(result.arrays) | whole))
