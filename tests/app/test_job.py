import pytest

import hpcgal
from hpcgal.errors import InputError

FIGURES = """
import sys
from functools import partial
from hpcgal.app.old_run import run_job
from hpcgal.app.settings import RunSettings
from hpcgal.results import Result
from hpcgal.runtime.ranks import world

def draw(result, number):
    with (result.folder / f"{number}.drawn").open("a") as file:
        file.write(str(world().rank))
    assert number != 5, "this figure fails"

figures = lambda result: [partial(draw, result, number) for number in range(6)]
run_job("none", RunSettings(), lambda *_: Result({}, {}, {}, {}), figures, sys.argv[1], "cpu")
"""


def test_ranks_share_the_figures_and_one_that_fails_does_not_cost_the_summary(python, tmp_path):
    done = python("-c", FIGURES, tmp_path, ranks=2)
    assert [file.read_text() for file in sorted(tmp_path.glob("*.drawn"))] == list("010101")
    assert done.returncode and "this figure fails" in done.stderr
    assert (tmp_path / "summary.json").exists()


@pytest.mark.parametrize("method", ["jeans", "dwarf"])
def test_methods_without_gpu_kernels_refuse_a_gpu(method, tmp_path):
    with pytest.raises(InputError, match=f"{method} runs on CPUs only"):
        getattr(hpcgal, method).run({}, tmp_path / "run", device="gpu")
    assert not (tmp_path / "run").exists()
