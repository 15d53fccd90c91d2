"""What `fit` and `run` do for every method, on one rank and on two."""

import json

import numpy as np
import pytest

import hpcgal
from hpcgal.__main__ import main
from hpcgal.errors import InputError

SMALL = {"sampler": {"most_steps": 30, "bootstrap": 20}, "checks": {"north_south": False}}
PRELUDE = f"""
import json, sys
from mpi4py import MPI
import hpcgal
rank, small = MPI.COMM_WORLD.rank, {SMALL}
stars = hpcgal.jeans.mock_table({{"mock": {{"count": 2000}}}})
"""
FIGURES = """
from functools import partial
from pathlib import Path
from matplotlib.figure import Figure
from hpcgal.jeans.output import figures

def draw(number):
    Path(sys.argv[1], f"{number}.drawn").write_text(str(rank))
    assert number != 5, "this figure fails"
    return Figure((1, 1))

figures.figures = lambda result: {str(number): partial(draw, number) for number in range(6)}
hpcgal.jeans.run(small, sys.argv[1], stars=stars)
"""
RANKS = """
def estimate(*arguments, **options):
    result = hpcgal.jeans.fit(*arguments, quiet=True, **options)
    return result, result.estimates["z_h"].value

def refusal(*arguments):
    try:
        estimate(*arguments)
    except hpcgal.InputError as error:
        return str(error)

result, together = estimate(stars if rank else None, small)
result.save("saved")
apart = estimate(stars[:: rank + 1], small, comm=MPI.COMM_SELF)[1]
refusals = refusal(stars[:: rank + 1], small), refusal(stars, small | {"seed": rank})
if found := MPI.COMM_WORLD.gather([together, apart, *refusals]):
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def stars():
    return hpcgal.jeans.mock_table({"mock": {"count": 2000}})


@pytest.fixture(scope="module")
def result(stars):
    return hpcgal.jeans.fit(stars, SMALL, quiet=True)


def test_ranks_share_the_figures_and_one_that_fails_does_not_cost_the_summary(python, tmp_path):
    done = python("-c", PRELUDE + FIGURES, tmp_path, ranks=2)
    assert [file.read_text() for file in sorted(tmp_path.glob("*.drawn"))] == list("010101")
    assert done.returncode and "AssertionError: this figure fails" in done.stderr
    assert (tmp_path / "summary.json").exists()


def test_ranks_fit_together_or_apart_but_never_blend(python, tmp_path, stars, result):
    done = python("-c", PRELUDE + RANKS, ranks=2, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    together, apart, tables, seeds = zip(*json.loads(done.stdout), strict=True)
    whole, half = result.estimates["z_h"].value, hpcgal.jeans.fit(stars[::2], SMALL).estimates["z_h"].value
    assert (together, apart) == ((whole, whole), (whole, half))
    assert all(text.startswith("data.file: differs between ranks 0 and 1") for text in tables)
    assert all(text.startswith("seed: differs") and "COMM_SELF" in text for text in seeds)
    assert hpcgal.load(tmp_path / "saved").estimates == result.estimates


def test_saving_never_replaces_other_files(result, stars, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds files"):
        result.save(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]
    folder = result.save(tmp_path / "a/b")
    assert result.save(folder) == folder  # as when a notebook's cell is run again
    with pytest.raises(InputError, match="already holds files"):
        hpcgal.jeans.fit(stars[::2], SMALL).save(folder)
    assert hpcgal.load(folder).estimates == result.estimates


def test_a_run_from_memory_resumes_only_with_the_same_table(stars, tmp_path):
    with pytest.raises(hpcgal.Stopped):
        hpcgal.jeans.run(SMALL | {"checkpoint": {"wall_time": 0}}, tmp_path, stars=stars)
    changed = stars.copy()
    changed["vz"][7] += 1
    with pytest.raises(InputError, match=r"data\.file has other contents"):
        hpcgal.jeans.run(SMALL, tmp_path, resume=True, stars=changed)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mock": {"count": 500}}, "settings come second"),
        ("inputs/jeans.toml", "settings, which come second"),
        (np.ones((9, 2)), "must be a path, an astropy Table, a DataFrame or a dictionary"),
    ],
)
def test_what_are_no_stars_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        hpcgal.jeans.fit(given)


def test_an_unknown_figure_lists_the_others(result):
    with pytest.raises(InputError, match=r"no figure 'profile'; it has .*profiles"):
        result.plot("profile")


@pytest.mark.parametrize("method", ["jeans", "dwarf"])
def test_methods_without_gpu_kernels_refuse_a_gpu(method, tmp_path):
    with pytest.raises(InputError, match=f"{method} runs on CPUs only"):
        getattr(hpcgal, method).run({}, tmp_path / "run", device="gpu")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", hpcgal.METHODS)
def test_merging_is_offered_only_where_a_scan_has_parts(method, capsys):
    with pytest.raises(SystemExit):
        main([method, "--help"])
    assert ("--merge" in capsys.readouterr().out) == (method == "m2m")
    if method != "m2m":
        with pytest.raises(InputError, match="has no parts"):
            getattr(hpcgal, method).run({}, merge=["part"])
