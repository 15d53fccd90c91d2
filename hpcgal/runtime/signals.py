"""Turn the signals that end a job into requests, which the run answers between two steps."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = {signal.SIGUSR1: "SIGUSR1", signal.SIGTERM: "SIGTERM", signal.SIGINT: "Ctrl-C"}
ECHO_SECONDS = 1.0  # one key press can arrive twice, from the terminal and from the launcher


@contextmanager
def catching_signals() -> Iterator[dict[str, float]]:
    """Yields the names of the signals heard so far, with their times. A second Ctrl-C interrupts at once."""
    heard: dict[str, float] = {}

    def hear(number: int, frame: FrameType | None) -> None:
        first = heard.setdefault(SIGNALS[signal.Signals(number)], time.monotonic())
        if number == signal.SIGINT and time.monotonic() - first > ECHO_SECONDS:
            raise KeyboardInterrupt

    may_listen = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, hear) for number in SIGNALS if may_listen}
    try:
        yield heard
    finally:
        for number, handler in before.items():
            # Python gives None for a handler set outside it, as some MPI libraries do.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
