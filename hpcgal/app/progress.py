"""What a run says while it works: a bar on a terminal, plain lines in a batch log."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich.console import Console

from hpcgal.runtime.launch import launched

SECONDS_BETWEEN_LINES = 10


class Advance(Protocol):
    def __call__(self, skipped: int | None = None) -> None: ...


class Reporter:
    """Only the root rank speaks. Users' text is never read as markup."""

    def __init__(self, speaks: bool) -> None:
        # Open MPI gives its ranks a terminal even when it writes to a batch log.
        # Jupyter claims to be a terminal, but cannot redraw a progress bar.
        terminal = False if launched() > 1 or "ipykernel" in sys.modules else None
        self.console = Console(
            quiet=not speaks,
            force_terminal=terminal,
            force_jupyter=False,
            markup=False,
            highlight=False,
            emoji=False,
            soft_wrap=True,
        )
        if not self.console.is_terminal:
            self.console.width = 120  # a log has no edge at which to fold a table
        self.warnings: list[str] = []

    def say(self, text: str) -> None:
        self.console.print(text)

    def warn(self, text: str) -> None:
        """Say it now, and keep it for the closing table and the result."""
        if text not in self.warnings:
            self.warnings.append(text)
            self.console.print(f"warning: {text}", style="yellow")

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Advance]:
        """Yields a function to call after each of `total` pieces of work, or with how many were `skipped`."""
        if not self.console.is_terminal or self.console.quiet:
            yield self._plain_lines(title, total)
            return
        from rich.progress import Progress

        with Progress(console=self.console) as bar:
            task = bar.add_task(title, total=total)

            def advance(skipped: int | None = None) -> None:
                nonlocal total
                total -= skipped or 0
                bar.update(task, total=total, advance=skipped is None)

            yield advance

    def _plain_lines(self, title: str, total: int) -> Advance:
        start = first = last = time.perf_counter()
        done = 0

        def advance(skipped: int | None = None) -> None:
            nonlocal done, first, last, total
            if skipped is not None:
                total -= skipped
                return
            done += 1
            now = time.perf_counter()
            if done == total:
                self.say(f"{title}: done in {now - start:.1f} s")
            elif done == 1:
                first = now  # the first piece may have compiled kernels, or drawn particles
            elif now - last > SECONDS_BETWEEN_LINES:
                last = now
                left = timedelta(seconds=round((now - first) * (total - done) / (done - 1)))
                self.say(f"{title}: {done / total:.0%}, {left} left")

        return advance
