"""The life of one run, from its settings to its files, the same for every method."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpcgal.app.checkpoints import STOP, Checkpoints
from hpcgal.app.output import CHECKPOINTS, RECORD, SETTINGS, Claim, claim_folder, is_finished, set_result_aside
from hpcgal.app.progress import Reporter
from hpcgal.app.resuming import Physics
from hpcgal.app.settings import RunSettings
from hpcgal.app.summary import print_summary
from hpcgal.app.versions import versions
from hpcgal.errors import InputError, Stopped
from hpcgal.io.parallel import try_out
from hpcgal.io.results import Drawings, Result, load, write_result, write_summary
from hpcgal.io.storage import write_text, writing
from hpcgal.runtime.devices import Device, choose_device
from hpcgal.runtime.faults import failing_together
from hpcgal.runtime.launch import thread_setting
from hpcgal.runtime.ranks import Ranks, world
from hpcgal.runtime.signals import catching_signals
from hpcgal.runtime.threads import one_thread

MOST_DRAWERS = 8  # ranks that share the figures; each has to load matplotlib


@dataclass(frozen=True)
class Job:
    ranks: Ranks
    device: Device
    reporter: Reporter
    folder: Path
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    timing: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timing[f"{phase}_s"] = self.timing.get(f"{phase}_s", 0) + time.perf_counter() - start


def run_job[S: RunSettings](
    method: str,
    settings: S,
    compute: Callable[[S, Job], Result],
    figures: Callable[[Result], Drawings],
    output: Path | str | None,
    device: str,
    resume: bool = False,
    merge: Sequence[Path | str] = (),
    cpu_only: bool = False,
) -> Result:
    """Collective. `compute` gives the same result on every rank, but for its `Slices`."""
    if cpu_only and device == "gpu":
        raise InputError(f"device 'gpu': {method} runs on CPUs only; leave the option out")
    start = time.perf_counter()
    ranks, threads, merged = world(), thread_setting(), [Path(folder) for folder in merge]
    reporter = Reporter(ranks.is_root)
    with ExitStack() as held:
        signals = held.enter_context(catching_signals()) if settings.checkpoint.enabled else None
        with failing_together(ranks):
            chosen = choose_device(device, ranks)
            folder = claim_folder(Path(output) if output else None, settings.name or method, resume)
            claim = ranks.on_root(lambda: held.enter_context(folder))
            if not ranks.on_root(lambda: _prepare(claim.folder, method, settings, resume, merged, reporter)):
                return ranks.on_root(lambda: _show(load(claim.folder), reporter))
            for absent in ranks.on_root(lambda: [part for part in merged if not part.exists()]):
                reporter.warn(f"there is no part {absent}, so its points are fitted here")
            try_out(ranks, claim.folder / CHECKPOINTS)
            if not threads:
                held.enter_context(one_thread())
            checkpoints = Checkpoints(claim, settings.checkpoint, signals, merged)
            job = Job(ranks, chosen, reporter, claim.folder, checkpoints)
            reporter.say(
                f"hpcgal {method} on {ranks.size} {device.upper()} rank{'s' * (ranks.size > 1)}, with "
                f"{threads or 'one thread a rank'}, in {claim.folder}"
            )
            try:
                result = compute(settings, job)
            except Stopped as stopped:
                reporter.say(f"Stopped by {stopped.cause}, with a checkpoint. To go on, add --resume.")
                raise
            finally:
                if ranks.is_root:
                    with suppress(OSError):
                        (claim.folder / STOP).unlink()
            result = replace(
                result,
                method=method,
                diagnostics=result.diagnostics | {"warnings": reporter.warnings},
                settings=settings.model_dump(mode="json"),
                versions=ranks.on_root(versions) | {"ranks": str(ranks.size), "device": device},
            )
            return _finish(result, job, claim, figures, start)


def _prepare(
    folder: Path, method: str, settings: RunSettings, resume: bool, merged: list[Path], reporter: Reporter
) -> bool:
    """Check what is stored against the settings, and record them. Returns whether there is work to do."""
    physics = Physics(method, settings)
    # A part that was cancelled, or failed at once, leaves no folder.
    for part in [part for part in merged if part.exists()] or merged:
        physics.require_match(part, merging=True)
    if (folder / RECORD).exists():
        longer = physics.require_match(folder)
        if is_finished(folder):
            if not (longer or (settings.checkpoint.retry_failed and load(folder).diagnostics.get("failed_points"))):
                reporter.say(f"The run in {folder} has already finished.")
                return False
            reporter.say(f"The result so far is kept in {set_result_aside(folder)}.")
    elif resume:
        reporter.say(f"There is no run to resume in {folder}, so a new one starts.")
    settings.require_tables()
    physics.record(folder)
    write_text(folder / SETTINGS, settings.model_dump_json(indent=2))
    with writing(folder):
        (folder / STOP).unlink(missing_ok=True)
        (folder / CHECKPOINTS).mkdir(exist_ok=True)
    return True


def _finish(result: Result, job: Job, claim: Claim, figures: Callable[[Result], Drawings], start: float) -> Result:
    ranks = job.ranks
    with job.timed("write"):
        ranks.on_root(claim.confirm)
        write_result(ranks, job.folder, result)
    stored = ranks.on_root(lambda: load(job.folder))

    def draw_share() -> None:
        for draw in list(figures(stored))[ranks.rank :: min(ranks.size, MOST_DRAWERS)]:
            draw()

    def summarise() -> Result:
        write_summary(timed := replace(stored, timing={"total_s": time.perf_counter() - start} | job.timing))
        return timed

    try:
        with job.timed("figures"), ranks.agreeing() as attempt:
            if ranks.rank < MOST_DRAWERS:
                attempt(draw_share)
    except Exception:
        ranks.on_root(summarise)  # a figure that fails must not cost the run its summary
        raise
    return ranks.on_root(lambda: _show(summarise(), job.reporter))


def _show(result: Result, reporter: Reporter) -> Result:
    print_summary(reporter.console, result)
    return result
