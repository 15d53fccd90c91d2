"""A user's code that changes between two jobs of a run."""

import json
import sys

import pytest

from hpcgal import dwarf, m2m, mixing, survey
from hpcgal.app.fingerprints import fingerprint, is_same_code
from hpcgal.app.resuming import Physics
from hpcgal.errors import InputError

# Each defines f, and is edited by putting 2 or 3 for K.
CELLS = [
    "def f(x): return K * x",
    "f = lambda x: K * x",
    "def f(x, k=K): return k * x",
    "def f(x, *, k=K): return k * x",
    "k = K\ndef f(x): return sum(k * y for y in [x])",
    "def g(x): return K * x if x < 9 else g(x / 2)\ndef f(x): return g(x)",
    "f = (lambda k: lambda x: k * x)(K)",
    "table = {'k': [K], 'names': {'a', 'b', 'c'}}\ndef f(x): return table['k'][0] * x",
    "import numpy as np\nk = np.array([K * 1e43])\ndef f(x): return k * x",
    "import astropy.units as u\nk = 1 * (u.pc if K == 2 else u.kpc)\ndef f(x): return k * x",
    "import astropy.units as u\nunit = u.km**K / u.s\ndef f(x): return (x * unit).si",
    "from scipy.stats import norm\nlaw = norm(K)\ndef f(x): return law.pdf(x)",
    "from functools import partial\nf = partial(lambda x, k: k * x, k=K)",
    "from functools import cache\n@cache\ndef f(x): return K * x",
    "import numpy as np\nf = np.vectorize(lambda x: K * x)",
    "import numba\n@numba.njit\ndef f(x): return K * x",
    "from scipy.interpolate import CubicSpline\nf = CubicSpline([0, 1, 2], [0, 1, K])",
    "class Base:\n  @property\n  def k(self): return K\nclass f(Base):\n  def __init__(self, x): super().__init__()",
    "from dataclasses import dataclass\n@dataclass\nclass A:\n  k: int\n  def at(self, x): return x\nf = A(K).at",
    "from functools import cached_property\nclass A:\n  @cached_property\n  def k(self): return K\n"
    "  def __call__(self, x): return self.k\nf = A()\nf.name = 'a'",
    "from hpcgal.potentials import Plummer\nmodel = Plummer(1e10, K)\ndef f(x): return model.potential([x, 0, 0])",
    "import threading\nlock = threading.Lock()\ndef f(x):\n  with lock: return K * x",
]


def defined(cell, k):
    """As in a notebook, with no file behind it."""
    exec(cell.replace("K", str(k)), names := {"__name__": "__main__"})
    return names["f"]


@pytest.mark.parametrize("cell", CELLS)
def test_only_an_edit_changes_the_fingerprint(cell):
    first, again = fingerprint(defined(cell, 2)), defined(f"# a comment\n\nunused = 5\n{cell}", 2)
    again(1.0)
    assert is_same_code(first, fingerprint(again))
    assert not is_same_code(first, fingerprint(defined(cell, 3)))


def test_a_potential_of_agamas_counts_by_its_values():
    pytest.importorskip("agama")
    cell = "import agama\nmodel = agama.Potential(type='Plummer', mass=K)\ndef f(x): return model.potential(x)"
    first, same, other = (fingerprint(defined(cell, k)) for k in (2, 2, 3))
    assert first == same != other


def test_another_process_agrees(python):
    script = "from tests.app.test_fingerprints import *; print(json.dumps([fingerprint(defined(c, 2)) for c in CELLS]))"
    assert json.loads(python("-c", script).stdout) == [fingerprint(defined(cell, 2)) for cell in CELLS]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes the user's modules, and forgets them as a new job would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    written = set()

    def forget():
        for name in written:
            sys.modules.pop(name, None)

    def write(**modules):
        for name, text in modules.items():
            (tmp_path / f"{name}.py").write_text(text)
        written.update(modules)
        forget()

    yield write
    forget()


@pytest.mark.parametrize(
    "text",
    [
        "import my_constants\ndef f(x): return my_constants.k * x",
        "def f(x):\n  import my_constants\n  return my_constants.k * x",
        "def f(x):\n  from my_constants import k\n  return k * x",
    ],
)
def test_the_users_other_modules_count_as_far_as_they_are_used(write, text):
    found = []
    for constants in ("k = 2", "k = 2\nunused = 1", "k = 3"):
        write(my_model=text, my_constants=constants)
        found.append(fingerprint(__import__("my_model").f))
    assert [is_same_code(found[0], other) for other in found[1:]] == [True, False]


def test_another_python_compares_the_source(write):
    write(my_model="def f(x): return 2 * x")
    old = fingerprint(__import__("my_model").f) | {"python": "3.13.0", "bytecode": "other"}
    assert is_same_code(old, fingerprint(__import__("my_model").f))
    write(my_model="def f(x): return 30 * x")
    assert not is_same_code(old, fingerprint(__import__("my_model").f))


OWN = "my_model:f"
POTENTIAL = {"kind": "function", "function": OWN, "ranges": {"k": [0.1, 2]}, "values": {"k": 1}}


@pytest.mark.parametrize(
    ("method", "tables", "key"),
    [
        (mixing, {"potential": POTENTIAL}, "potential.function"),
        (survey, {"selection": {"function": OWN}}, "selection.function"),
        (m2m, {"observables": {"mine": OWN}}, "observables.mine"),
        (dwarf, {"variants": {"other": {"binaries": {"mass_ratio": OWN}}}}, "variants.other.binaries.mass_ratio"),
    ],
)
def test_an_edited_function_is_refused_unless_the_record_holds_only_its_name(write, tmp_path, method, tables, key):
    def physics(text):
        write(my_model=text)
        return Physics(method.__name__.removeprefix("hpcgal."), method.Settings.of(tables))

    physics("def f(x, k=1): return k * x**2").record(tmp_path)
    assert not physics("# a note\ndef f(x, k=1):\n  'Harmonic.'\n  return k * x ** 2").require_match(tmp_path)
    edited = physics("def f(x, k=1): return k * x**4")
    with pytest.raises(InputError, match=f"{key} has been edited"):
        edited.require_match(tmp_path)
    record = json.loads((tmp_path / "physics.json").read_text())
    del record["physics"][f"{key}, code"]
    (tmp_path / "physics.json").write_text(json.dumps(record))
    assert not edited.require_match(tmp_path)


def test_hpcgals_own_code_may_be_upgraded(monkeypatch):
    from hpcgal.m2m.example import FastStars

    functions = FastStars, type("Mine", (FastStars,), {})
    before = list(map(fingerprint, functions))
    monkeypatch.setattr(FastStars, "quantity", lambda self, stars: stars.v_los)
    assert list(map(fingerprint, functions)) == before
