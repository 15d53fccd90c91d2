"""When a run stores its state, when it stops, and what it takes up again. See docs/architecture.md."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from hpcgal.app.output import CHECKPOINTS, Claim
from hpcgal.app.progress import Advance, Reporter
from hpcgal.app.settings import CheckpointSection
from hpcgal.errors import InputError, Stopped, StorageError
from hpcgal.io.checkpoints import Damaged, State, read_checkpoint, write_checkpoint
from hpcgal.io.storage import write_text, writing
from hpcgal.runtime.faults import describe, failing_together
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.signals import SIGNALS

T = TypeVar("T")

KEPT = 2  # checkpoints of a series
STOP = "STOP"
SECONDS_BETWEEN_LOOKS = 1.0  # for that file, to spare the file system
CAUSES = ("", f"the file {STOP}", "checkpoint.wall_time", *SIGNALS.values())  # ranks agree on the last that any has


@dataclass(frozen=True)
class Failure:
    """Stands for a point of a scan that raised an exception."""

    reason: str


class Checkpoints:
    """A run's stored work. Each series has a name, and belongs to one group of ranks, which calls these together.

    Without a `claim` nothing is stored. `merged` are other runs' folders, which are only read.
    """

    def __init__(
        self,
        claim: Claim | None = None,
        settings: CheckpointSection | None = None,
        signals: Mapping[str, float] | None = None,
        merged: Sequence[Path] = (),
        quiet: bool = False,
    ) -> None:
        self._quiet = quiet
        self._settings = settings or CheckpointSection()
        self._claim = claim if self._settings.enabled else None
        self._signals = {} if signals is None else signals
        self._folders = [folder / CHECKPOINTS for folder in ([claim.folder] if claim else []) + list(merged)]
        self._began = self._stored_at = self._looked_at = time.monotonic()

    def latest(self, name: str, ranks: Ranks) -> tuple[int, dict[str, np.ndarray]]:
        """The step and state of the series' newest whole checkpoint; (0, {}) if it has none."""
        say = Reporter(ranks.is_root and not self._quiet).say
        for step, file in ranks.on_root(lambda: self._stored(name, self._folders)):
            try:
                state = read_checkpoint(ranks, file)
            except Damaged as damage:
                say(f"warning: {file} is damaged ({damage}); going back to the checkpoint before it, or to the start")
                if ranks.is_root and file.parent == self._folders[0]:
                    with suppress(OSError):
                        file.rename(file.with_suffix(".damaged"))
            else:
                say(f"Resuming from {file}")
                return step, state
        return 0, {}

    def after_step(self, name: str, ranks: Ranks, step: int, state: Callable[[], State], last: bool = False) -> None:
        """Store `state()` if it is time to, or if this is the `last` step. Raises `Stopped` if the run should end."""
        if not self._claim:
            return
        due, cause = self._agree(ranks, self._claim)
        if due or cause or last:
            self._store(name, ranks, step, state(), self._claim)
        if cause:
            raise Stopped(cause)

    def steps(
        self, name: str, ranks: Ranks, done: int, count: int, state: Callable[[], State], advance: Advance
    ) -> Iterator[int]:
        """The numbers of the steps that are left, up to `count`. Each is followed by `advance` and `after_step`."""
        advance(skipped=done)
        for step in range(done + 1, count + 1):
            yield step
            advance()
            self.after_step(name, ranks, step, state, last=step == count)

    def poll(self, ranks: Ranks) -> None:
        """For work that is stored in another way. Raises as `after_step` does, if the run should end."""
        if not self._claim:
            return
        ranks.on_root(self._claim.confirm)
        if cause := self._agree(ranks, self._claim)[1]:
            raise Stopped(cause)

    def once(self, name: str, ranks: Ranks, work: Callable[[], State]) -> dict[str, np.ndarray]:
        """The arrays that `work` returns, which no later job has to compute again."""
        done, arrays = self.latest(name, ranks)
        if not done:
            arrays = {key: np.asarray(value) for key, value in work().items()}
            self.after_step(name, ranks, 1, lambda: arrays, last=True)
        return arrays

    def attempt(self, name: str, ranks: Ranks, work: Callable[[], T]) -> T | Failure:
        """Do one point of a scan. If it raises on all of its ranks, the scan goes on, and remembers why."""
        notes = [folder / f"{name}.failed" for folder in self._folders]
        reasons = ranks.on_root(lambda: [note.read_text(encoding="utf-8") for note in notes if note.exists()])
        if reasons and not self._settings.retry_failed:
            return Failure(reasons[0])
        if self._claim and reasons:
            ranks.on_root(lambda: notes[0].unlink(missing_ok=True))
        try:
            with failing_together(ranks):
                return work()
        except (StorageError, MemoryError):
            raise
        except Exception as error:
            reason = ranks.broadcast(str(error) if isinstance(error, InputError) else describe(error))
            if self._claim:
                ranks.on_root(lambda: write_text(notes[0], reason))
            return Failure(reason)

    def forget_failures(self, ranks: Ranks) -> None:
        """When every point fails, the input is at fault, and its folder should be free for a corrected one."""
        if self._claim and ranks.is_root:
            for note in self._folders[0].glob("*.failed"):
                note.unlink()

    @contextmanager
    def in_groups(self, world: Ranks) -> Iterator[None]:
        """Around work that groups of ranks do apart: if any group stops, all do."""
        cause = 0
        try:
            yield
        except Stopped as stopped:
            cause = CAUSES.index(stopped.cause)
        if cause := int(world.max(cause)):
            raise Stopped(CAUSES[cause])

    def _agree(self, ranks: Ranks, claim: Claim) -> tuple[bool, str]:
        """Whether a checkpoint is due, and why the run should stop, if it should."""
        overdue = time.monotonic() - self._stored_at >= self._settings.every
        due, cause = ranks.max(np.array([overdue, self._cause_to_stop(ranks, claim)]))
        if cause and ranks.is_root:
            with suppress(OSError):
                (claim.folder / STOP).touch()  # tells the other groups, if only this one was signalled
        return bool(due), CAUSES[int(cause)]

    def _cause_to_stop(self, ranks: Ranks, claim: Claim) -> int:
        now, causes = time.monotonic(), ["", *self._signals]
        if self._settings.wall_time is not None and now - self._began >= self._settings.wall_time:
            causes.append("checkpoint.wall_time")
        if ranks.is_root and now - self._looked_at > SECONDS_BETWEEN_LOOKS:
            self._looked_at = now
            causes += [CAUSES[1]] * (claim.folder / STOP).exists()
        return max(map(CAUSES.index, causes))

    def _store(self, name: str, ranks: Ranks, step: int, state: State, claim: Claim) -> None:
        def prune() -> None:
            with writing(self._folders[0]):
                for _, file in self._stored(name, self._folders[:1])[KEPT:]:
                    file.unlink()

        ranks.on_root(claim.confirm)
        write_checkpoint(ranks, self._folders[0] / f"{name}-{step:06d}.h5", state)
        ranks.on_root(prune)
        self._stored_at = time.monotonic()

    @staticmethod
    def _stored(name: str, folders: Sequence[Path]) -> list[tuple[int, Path]]:
        """Steps and files, newest first."""
        parts = {file: file.stem.rpartition("-") for folder in folders for file in folder.glob("*.h5")}
        found = [(int(step), file) for file, (stem, _, step) in parts.items() if stem == name and step.isdecimal()]
        return sorted(found, key=lambda pair: -pair[0])
