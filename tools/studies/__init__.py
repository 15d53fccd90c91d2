"""What the studies share. Each module here lists its own in `STUDIES`, which `tools/study` finds.

A study takes a scratch folder, then the words that follow its name on the command line.
"""

import contextlib
import io
import tempfile
from pathlib import Path
from types import ModuleType

from hpcgal.results import Result
from hpcgal.runtime.ranks import world

INPUTS = Path(__file__).resolve().parents[2] / "inputs"


def fit(method: ModuleType, scratch: str, name: str, *overrides: str) -> Result:
    """Run a shipped input quietly."""
    output = world().on_root(lambda: tempfile.mkdtemp(dir=scratch))
    with contextlib.redirect_stdout(io.StringIO()):
        return method.run(method.Settings.read(INPUTS / f"{name}.toml", overrides), output)


def say(text: str) -> None:
    if world().is_root:
        print(text, flush=True)
