"""Run steps so that none can hide the next: each has its own process, folder and time limit."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

MEASURES = "measures.jsonl"  # in a step's folder
KEPT_LINES = 120  # of a step's output
INFO_LIMIT = 120  # seconds


def measure(name: str, value: float, at_most: float | None = None) -> None:
    """Called by a step. A value above `at_most`, or NaN, fails the step, which still goes on."""
    passed = at_most is None or bool(value <= at_most)
    number = float(value) if abs(value) < float("inf") else str(value)  # JSON has no NaN
    with Path(MEASURES).open("a") as file:
        print(json.dumps({"name": name, "value": number, "at_most": at_most, "passed": passed}), file=file)


def run_step(command: Sequence[str], limit: float) -> dict[str, Any]:
    """The outcome is "passed", "failed" (a measure), "crashed" or "timed out"."""
    with tempfile.TemporaryDirectory(prefix="gpu_report-", ignore_cleanup_errors=True) as name:
        log, measures, start, status = Path(name, "output.log"), Path(name, MEASURES), time.monotonic(), None
        measures.touch()
        with log.open("w") as output:  # not a pipe, which a step's children could hold open
            process = subprocess.Popen(
                command, cwd=name, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        try:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(limit)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):  # a process can be stuck in the driver
                process.wait(10)
        found = [json.loads(line) for line in measures.read_text().splitlines()]
        outcome = {None: "timed out", 0: "passed"}.get(status, "crashed")
        if outcome == "passed" and not all(row["passed"] for row in found):
            outcome = "failed"
        lines = log.read_text(errors="replace").splitlines()
    seconds = round(time.monotonic() - start, 1)
    return {"outcome": outcome, "status": status, "seconds": seconds, "measures": found, "output": lines[-KEPT_LINES:]}


def run_steps(commands: Mapping[str, tuple[Sequence[str], float]], file: Path, header: Mapping[str, Any]) -> bool:
    """Whether all passed. `commands` come with their limits. The file is whole at every moment."""
    steps: dict[str, dict[str, Any]] = {name: {"outcome": "not finished"} for name in commands}

    def write() -> bool:
        passed = all(step["outcome"] == "passed" for step in steps.values())
        partial = file.with_name(f"{file.name}.partial")
        partial.write_text(json.dumps({"passed": passed, **header, "steps": steps}, indent=2) + "\n")
        partial.replace(file)
        return passed

    # Leave by an exception, so that the step in hand is killed too.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        for name, (command, limit) in commands.items():
            write()
            step = steps[name] = run_step(command, limit)
            if step["outcome"] == "passed":
                del step["output"]
            faults = ", ".join(row["name"] for row in step["measures"] if not row["passed"])
            print(f"{name:<22}{step['outcome']:<11}{step['seconds']:>6} s  {faults}".rstrip(), flush=True)
        return write()
    finally:
        signal.signal(signal.SIGTERM, before)


def describe_machine() -> dict[str, Any]:
    """The lines of `hpcgal info`; or how it failed, in which case the steps will show more."""
    step = run_step([sys.executable, "-m", "hpcgal", "info"], INFO_LIMIT)
    return {line[:14].strip(): line[14:] for line in step["output"]} if step["outcome"] == "passed" else step
