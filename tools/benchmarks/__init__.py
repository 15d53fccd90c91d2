"""What the benchmarks share. Each module here lists its own in `PARTS`, which `tools/benchmark` finds."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

INPUTS = Path(__file__).resolve().parents[2] / "inputs"

# A process inherits the peak memory of the one that started it, so a small one stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float  # the largest process's peak
    summary: dict[str, Any]


@cache
def command(method: str, name: str, *overrides: str, ranks: int = 1, device: str = "cpu", cold: bool = False) -> Usage:
    """Run a shipped input as a user would, start-up and figures included."""
    with tempfile.TemporaryDirectory() as scratch:
        words = ["mpirun", "-n", str(ranks)] * (ranks > 1) + [sys.executable, "-m", f"hpcgal.{method}"]
        words += [str(INPUTS / f"{name}.toml"), "--output", f"{scratch}/run", "--device", device]
        words += [word for override in overrides for word in ("--set", override)]
        environment = os.environ | ({"HPCGAL_CACHE": f"{scratch}/cache"} if cold else {})
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-S", "-c", MEASURE, *words], stdout=subprocess.PIPE, env=environment)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"failed: {' '.join(words)}")
        return Usage(seconds, int(done.stdout) / 1e6, json.loads(Path(scratch, "run/summary.json").read_text()))
