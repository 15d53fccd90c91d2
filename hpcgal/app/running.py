"""The life of a run in a folder, from its settings to its files, the same for every method."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hpcgal.app.checkpoints import STOP, Checkpoints
from hpcgal.app.job import Job, computing, with_origin
from hpcgal.app.output import CHECKPOINTS, RECORD, Claim, claim_folder, is_finished, set_result_aside
from hpcgal.app.progress import Reporter
from hpcgal.app.resuming import Physics, decided_keys, stored_sun
from hpcgal.app.settings import RunSettings
from hpcgal.errors import Stopped
from hpcgal.io.parallel import try_out
from hpcgal.io.storage import write_text, writing
from hpcgal.results import Diagnostics, Result, load
from hpcgal.results.display import print_summary
from hpcgal.results.files import SETTINGS, write_result, write_summary
from hpcgal.runtime.faults import failing_together
from hpcgal.runtime.launch import thread_setting
from hpcgal.runtime.signals import catching_signals

if TYPE_CHECKING:
    from hpcgal.app.method import Method

MAX_DRAWING_RANKS = 8  # each has to load matplotlib


def run_in_folder[S: RunSettings, D: Diagnostics](
    method: Method[S, D], settings: S, job: Job, output: Path | None, resume: bool, merged: list[Path]
) -> Result[D]:
    """Collective."""
    ranks, reporter = job.ranks, job.reporter
    with ExitStack() as held:
        signals = held.enter_context(catching_signals()) if settings.checkpoint.enabled else None
        with failing_together(ranks):
            claiming = claim_folder(output, settings.name or method.name, resume)
            claim = ranks.on_root(lambda: held.enter_context(claiming))
            folder = claim.folder
            if sun := ranks.on_root(lambda: stored_sun(method.name, settings, [folder, *merged])):
                reporter.say(f"The run keeps the Sun that it began with: {sun}")
                settings = settings.of(settings, {"sun": sun})
            settings = settings.of(settings, ranks.on_root(lambda: decided_keys(method.name, settings, folder)))
            if not ranks.on_root(lambda: _prepare(folder, method.name, settings, resume, merged, reporter)):
                return ranks.on_root(lambda: _show(load(folder), reporter))
            for absent in ranks.on_root(lambda: [part for part in merged if not part.exists()]):
                reporter.warn(f"there is no part {absent}, so its points are fitted here")
            try_out(ranks, folder / CHECKPOINTS)
            held.enter_context(computing())
            checkpoints = Checkpoints(
                claim, settings.checkpoint, signals, merged, ranks.broadcast(reporter.console.quiet)
            )
            job = replace(job, folder=folder, checkpoints=checkpoints)
            reporter.say(
                f"hpcgal {method.name} on {ranks.size} {'GPU' if job.device.is_gpu else 'CPU'} "
                f"rank{'s' * (ranks.size > 1)}, with {thread_setting() or 'one thread a rank'}, in {folder}"
            )
            try:
                result = method.compute(settings, job)
            except Stopped as stopped:
                reporter.say(f"Stopped by {stopped.cause}, with a checkpoint. To go on, add --resume.")
                raise
            finally:
                if ranks.is_root:
                    with suppress(OSError):
                        (folder / STOP).unlink()
            return _finish(method, with_origin(result, method.name, settings, job), job, claim)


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


def _finish[S: RunSettings, D: Diagnostics](
    method: Method[S, D], result: Result[D], job: Job, claim: Claim
) -> Result[D]:
    ranks, folder = job.ranks, claim.folder
    with job.timed("write"):
        ranks.on_root(claim.confirm)
        write_result(ranks, folder, result)
    stored = ranks.on_root(lambda: load(folder))

    def draw_share() -> None:
        from hpcgal.io.figures import save_figure

        tasks = [partial(save_figure, draw, folder / f"{name}.png") for name, draw in method.figures(stored).items()]
        tasks[:0] = [partial(method.export, stored, folder)] * bool(method.exports)
        for task in tasks[ranks.rank :: min(ranks.size, MAX_DRAWING_RANKS)]:
            task()

    def summarise() -> Result[D]:
        write_summary(timed := replace(stored, timing=job.seconds()), folder)
        return timed

    try:
        with job.timed("figures"), ranks.agreeing() as attempt:
            if ranks.rank < MAX_DRAWING_RANKS:
                attempt(draw_share)
    except Exception:
        ranks.on_root(summarise)  # a figure that fails must not cost the run its summary
        raise
    return ranks.on_root(lambda: _show(summarise(), job.reporter))


def _show[D: Diagnostics](result: Result[D], reporter: Reporter) -> Result[D]:
    print_summary(reporter.console, result)
    reporter.say(f"Results are in {result.folder} ({result.timing['total_s']:.1f} s)")
    return result
