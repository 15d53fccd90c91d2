"""The reference of Python calls, read from their docstrings."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from textwrap import dedent
from typing import Any

from hpcgal import METHODS

PAGE = Path(__file__).resolve().parents[1] / "docs/api.md"
HEAD = """# Python API

<!-- Written by tools/keys from the docstrings. Change them there. -->

[From Python](python.md) introduces these calls. Bare numbers are in kpc, km/s and M☉ unless a unit is given.
The examples assume `import hpcgal` and `import numpy as np`, and the tests run them.
"""
SHARED_CALLS = "fit", "run", "likelihood", "mock_table"
RESULTS = {
    "hpcgal": ("Result", "Estimate", "load", "InputError", "Stopped"),
    "hpcgal.results": ("Diagnostics",),
    "hpcgal.inference": ("LogLikelihood", "Parameter"),
}
LIBRARIES = "potentials", "orbits", "actions", "observations"
LISTS = "Parameters", "Attributes", "Returns", "Raises"


def chapters() -> Iterator[tuple[str, object, dict[str, Any]]]:
    """Each title, the package whose docstring opens it, and the public objects by their full names."""
    jeans = import_module("hpcgal.jeans")
    yield "Every method", None, {f"hpcgal.METHOD.{name}": getattr(jeans, name) for name in SHARED_CALLS}
    results = {f"{home}.{name}": getattr(import_module(home), name) for home in RESULTS for name in RESULTS[home]}
    yield "Results and likelihoods", None, results
    for name in (*METHODS, *LIBRARIES):
        package = import_module(f"hpcgal.{name}")
        own = [each for each in package.__all__ if each not in (*SHARED_CALLS, "Settings", "METHOD")]
        yield f"hpcgal.{name}", package, {f"hpcgal.{name}.{each}": getattr(package, each) for each in own}


def members(item: object) -> dict[str, Any]:
    """The public methods and properties that a class documents itself."""
    own = sorted(vars(item).items()) if inspect.isclass(item) else ()
    found = {name: getattr(item, name) for name, value in own if name[0] != "_" and hasattr(value, "__get__")}
    return {name: value for name, value in found.items() if value.__doc__ and "Alias for" not in value.__doc__}


def _signature(item: Any) -> str:
    if not callable(item) or (inspect.isclass(item) and "\nParameters\n" not in inspect.getdoc(item)):
        return ""
    given = [each for each in inspect.signature(item).parameters.values() if each.name != "self"]
    bare = [each.replace(annotation=each.empty) for each in given]
    return re.sub(r"Device\(.*?>\)", "CPU", str(inspect.Signature(bare)))


def markdown(docstring: str) -> str:
    """NumPy's sections as lists, examples as code, and tables and prose as they are."""
    text, *sections = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", _with_tables(inspect.cleandoc(docstring)))
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in LISTS:
            entries = re.findall(r"(?m)^(\S.*)\n?((?:^ +.*\n?)*)", body)
            body = "\n".join(_entry(head, " ".join(dedent(rest).split())) for head, rest in entries)
        text += "\n\n" + f"{title}:\n\n" * (title != "Examples") + body
    text = re.sub(r"(?m)^>>> .*(?:\n.+)*", lambda code: f"```pycon\n{code[0]}\n```", text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _with_tables(text: str) -> str:
    """reStructuredText's simple tables, of two columns, in Markdown."""

    def table(found: re.Match[str]) -> str:
        rows = [(line[: len(found[1])], line[len(found[1]) :]) for line in (found[2] + found[3]).splitlines()]
        rows.insert(1, ("---", "---"))
        return "\n".join(f"| {left.strip()} | {right.strip()} |" for left, right in rows)

    return re.sub(r"(?ms)^(=+) +=+\n(.*?)^=+ +=+\n(.*?)^=+ +=+$", table, text)


def _entry(head: str, meaning: str) -> str:
    name, _, kind = head.partition(" : ")
    return f"- `{name}`" + f" ({kind})" * bool(kind) + f": {meaning}" * bool(meaning)


def page() -> str:
    parts = [HEAD.rstrip()]
    for title, package, items in chapters():
        parts += [f"## {title}", *([markdown(package.__doc__)] if package else [])]
        for name, item in items.items():
            signature = _signature(item)
            parts += [f"### {name}", *[f"`{name.rpartition('.')[2]}{signature}`"] * bool(signature)]
            parts.append(markdown(item.__doc__))
            for member, value in members(item).items():
                parts.append(f"**`.{member}{_signature(value)}`** {markdown(value.__doc__)}")
    return "\n\n".join(parts) + "\n"
