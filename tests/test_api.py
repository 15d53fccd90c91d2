"""The public calls: their shape, their docstrings' examples, and the page that is made from them."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import api_reference
import hpcgal

PACKAGE = Path(hpcgal.__file__).parent
WITH_EXAMPLES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]
PUBLIC = {name: item for _, _, items in api_reference.chapters() for name, item in items.items()}


@pytest.mark.parametrize("method", hpcgal.METHODS)
def test_every_method_has_the_same_folders_and_calls(method):
    assert {file.parent.name for file in (PACKAGE / method).glob("*/__init__.py")} == {
        "data", "model", "fitting", "output",
    }  # fmt: skip
    calls = {"fit", "run", "mock_table", "likelihood"} - ({"likelihood"} if method == "nbody" else set())
    for name in calls:
        assert inspect.signature(getattr(getattr(hpcgal, method), name)) == inspect.signature(
            getattr(hpcgal.jeans, name)
        )


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_in_docstrings(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(import_module(module), extraglobs={"hpcgal": hpcgal, "np": np}, verbose=False)
    assert outcome.attempted and not outcome.failed


def test_every_public_function_has_an_example():
    assert [name for name, item in PUBLIC.items() if inspect.isroutine(item) and ">>> " not in item.__doc__] == []
    assert [
        name for name, item in PUBLIC.items() if (item.__doc__ or "(").partition("(")[0] in ("", item.__name__)
    ] == []


def test_the_api_page_is_current():
    assert api_reference.PAGE.read_text(encoding="utf-8") == api_reference.page(), "run tools/env tools/keys"
