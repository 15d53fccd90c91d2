"""What a run says while it works: a bar on a terminal, plain lines in a batch log."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, Protocol, cast

from rich.console import Console

from hpcgal.runtime.launch import launched

SECONDS_BETWEEN_LINES = 10


class Advance(Protocol):
    def __call__(self, skipped: int | None = None) -> None: ...


class _ForgivingStdout:
    """Standard output. A character that it cannot show is escaped, and if nobody reads it the run goes on."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream(), name)

    def write(self, text: str) -> None:
        if (stream := self._stream()) is None:
            return
        encoding = getattr(stream, "encoding", None) or "utf-8"
        try:
            stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()
        except OSError:
            # What is left in the buffer would fail again at exit, and change the status.
            with suppress(OSError), Path(os.devnull).open("w") as nowhere:
                for shared in [fd for fd in (stream.fileno(), 2) if os.path.sameopenfile(fd, stream.fileno())]:
                    os.dup2(nowhere.fileno(), shared)

    def flush(self) -> None:
        """`write` has."""

    @staticmethod
    def _stream() -> Any:
        return getattr(sys.stdout, "rich_proxied_file", sys.stdout)  # a progress bar stands in for it while it shows


class Reporter:
    """Only the root rank speaks. Users' text is never read as markup."""

    def __init__(self, speaks: bool) -> None:
        # Open MPI gives its ranks a terminal even when it writes to a batch log.
        # Jupyter claims to be a terminal, but cannot redraw a progress bar.
        terminal = False if launched() > 1 or "ipykernel" in sys.modules else None
        self.console = Console(
            file=cast(IO[str], _ForgivingStdout()),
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
