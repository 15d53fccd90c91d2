"""The examples in the README and the docs.

Every Python block is run, every TOML block is parsed, and every command of a method has its input and keys checked.
`<!-- test: KEY=VALUE ... -->` above a block has its commands run too, and makes all of its runs smaller by those keys.
`<!-- test: no -->` leaves a block out.
"""

import argparse
import re
import shlex
import shutil
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from hpcgal import METHODS
from hpcgal.app import settings
from hpcgal.app.command import add_run_arguments
from hpcgal.app.examples import example

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?ms)^(?: *<!-- test:([^\n]*)-->\n+)?( *)```(\w*)\n(.*?)^\2```")
COMMAND = re.compile(rf"(?:python -m hpcgal\.|\bhpcgal )({'|'.join(METHODS)}|example) ([^\[].*)")


def overridden(tables, overrides):
    copy = {key: overridden(value, []) if isinstance(value, dict) else value for key, value in tables.items()}
    for override in overrides:
        settings._apply(override, copy)
    return copy


def try_command(method, words, is_run):
    if method == "example":
        Path(f"{words[0]}.toml").unlink(missing_ok=True)
        example(words[0])
        return
    add_run_arguments(parser := argparse.ArgumentParser(), method)
    given, package = parser.parse_args(words), import_module(f"hpcgal.{method}")
    # A page need not repeat `hpcgal example` before each shipped input.
    read = package.Settings.read(given.input if Path(given.input).exists() else Path("inputs", given.input), given.set)
    files = [value for key, _, value in (pair.partition("=") for pair in given.set) if key.endswith(".file")]
    if is_run and all(Path(file).exists() for file in files):
        assert package.run(read, given.output, resume=given.resume, merge=given.merge).estimates


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text("utf-8")], ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "inputs", tmp_path / "inputs")
    monkeypatch.chdir(tmp_path)
    # Each method's own tests render its figures.
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda *_: None)
    validated, smaller, names = settings.RunSettings._validated.__func__, [], {}
    shrunk = classmethod(lambda cls, tables, *rest: validated(cls, overridden(tables, smaller), *rest))
    monkeypatch.setattr(settings.RunSettings, "_validated", shrunk)
    for mark, indent, language, text in BLOCK.findall(page.read_text("utf-8")):
        smaller[:], code = shlex.split(mark), re.sub(f"(?m)^{indent}", "", text)
        if smaller == ["no"]:
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "toml":
            tomllib.loads(code)
        else:
            for method, rest in COMMAND.findall(code.replace("\\\n", " ")):
                try_command(method, shlex.split(rest, comments=True), is_run=bool(mark))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", text)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", line.lower()).replace(" ", "-") for line in headings], target
