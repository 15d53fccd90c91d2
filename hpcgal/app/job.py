"""The life of one run, from its settings to its files, the same for every method."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

from hpcgal.app.output import claim_folder, release_if_unused
from hpcgal.app.progress import Reporter
from hpcgal.app.settings import RunSettings
from hpcgal.app.summary import print_summary
from hpcgal.app.versions import versions
from hpcgal.io.results import Result, load, write_result, write_summary
from hpcgal.runtime.devices import Device, choose_device
from hpcgal.runtime.faults import failing_together
from hpcgal.runtime.ranks import Ranks, world

S = TypeVar("S", bound=RunSettings)


@dataclass(frozen=True)
class Job:
    ranks: Ranks
    device: Device
    reporter: Reporter
    folder: Path
    timing: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timing[f"{phase}_s"] = self.timing.get(f"{phase}_s", 0) + time.perf_counter() - start


def run_job(
    method: str,
    settings: S,
    compute: Callable[[S, Job], Result],
    draw: Callable[[Result], None],
    output: Path | str | None,
    device: str,
) -> Result:
    """Collective. `compute` gives the same result on every rank, but for its `Slices`."""
    start = time.perf_counter()
    ranks = world()
    # One thread a rank stops ranks from fighting over cores, and keeps the rounding the same on any count.
    threads = None if {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"} & set(os.environ) else 1
    with failing_together(ranks), threadpool_limits(threads):
        chosen = choose_device(device, ranks)
        wanted = Path(output) if output else None
        text = settings.model_dump_json(indent=2)
        folder = ranks.on_root(lambda: claim_folder(wanted, settings.name or method, text))
        job = Job(ranks, chosen, Reporter(ranks.is_root), folder)
        job.reporter.say(f"hpcgal {method} on {ranks.size} {device.upper()} rank{'s' * (ranks.size > 1)}")
        try:
            result = compute(settings, job)
        except BaseException:
            if ranks.is_root:
                release_if_unused(folder)
            raise
        result = replace(
            result,
            method=method,
            diagnostics=result.diagnostics | {"warnings": job.reporter.warnings},
            settings=settings.model_dump(mode="json"),
            versions=ranks.on_root(versions) | {"ranks": str(ranks.size), "device": device},
        )
        with job.timed("write"):
            write_result(ranks, folder, result)

        def finish() -> Result:
            stored = load(folder)
            try:
                with job.timed("figures"):
                    draw(stored)
            finally:
                stored = replace(stored, timing={"total_s": time.perf_counter() - start} | job.timing)
                write_summary(stored)
            print_summary(job.reporter.console, stored)
            return stored

        return ranks.on_root(finish)
