import re
from dataclasses import replace

import numpy as np
import pytest

from hpcgal import InputError, mixing
from hpcgal.app.progress import Reporter
from hpcgal.io.tables import TableSource
from hpcgal.mixing.data.columns import dimensions_of
from hpcgal.mixing.data.sample import load_sample
from hpcgal.runtime.ranks import Ranks
from tests.helpers import write_table
from tests.mixing.common import fit, lopsided, settings

Z = np.linspace(-1, 1, 50)
DEGENERATE = [(Z, 0 * Z, "the same vx"), (Z, 70 * Z, "linear relation between x and vx"), ([1.0], [2.0], "there is 1")]


def load(name, file, *changes):
    reporter = Reporter(speaks=False)
    sample = load_sample(settings(name, f"data.file={file}", *changes), Ranks(), reporter)
    return sample.stars.xv * sample.scales.rows, reporter.warnings


@pytest.mark.parametrize(("x", "vx", "cause"), DEGENERATE)
def test_a_degenerate_sample_is_refused_unless_the_bandwidth_is_given(x, vx, cause, tmp_path):
    file = write_table(tmp_path / "stars.csv", x=x, vx=vx)
    with pytest.raises(InputError, match=f"stars.csv: no bandwidth.*{cause}.*kernel.position_width"):
        fit(settings("1d", f"data.file={file}"))
    widths = "kernel.position_width=0.3", "kernel.velocity_width=0.3", "bootstrap.draws=0"
    result = fit(settings("1d", f"data.file={file}", *widths))
    assert np.isfinite(result.arrays["scan/ln_likelihood"]).all()
    assert (result.diagnostics["sum_error"] < 1e-3, result.estimates["alpha"].low) == (True, None)


def test_stars_on_circular_orbits_are_refused(tmp_path):
    x, other = np.random.default_rng(0).normal(size=(2, 50, 3))
    np.savetxt(file := tmp_path / "stars.dat", np.c_[x, np.cross(x, other)])
    with pytest.raises(InputError, match="circular orbits"):
        fit(settings("halo", f"data.file={file}"))


def test_bare_named_and_converted_tables_agree(tmp_path):
    stars = np.random.default_rng(0).normal(size=(30, 6))
    np.savetxt(bare := tmp_path / "bare.dat", stars)
    names = ["vz [m/s]", "vy [m/s]", "vx [m/s]", "z_pc", "y_pc", "x_pc"]
    named = write_table(tmp_path / "named.csv", **dict(zip(names, 1e3 * (stars.T[::-1] + 2), strict=True)))
    np.testing.assert_allclose(load("halo", bare)[0], stars.T)
    np.testing.assert_allclose(load("halo", named, "data.centre=[2,2,2]", "data.centre_velocity=[2,2,2]")[0], stars.T)
    np.testing.assert_allclose(1e3 * load("halo", bare, 'data.units={x="pc", vx="m/s"}')[0], stars.T)
    with pytest.raises(InputError, match="has no header"):
        load("2d", bare)


def test_rows_that_are_left_out_are_reported(tmp_path):
    (file := tmp_path / "stars.csv").write_text("x,vx\n1,2\n0.5,\n-1,1\n2,0\n9,1\n")
    xv, warnings = load("1d", file, "selection.distance=[0, 5]")
    np.testing.assert_allclose(xv[0], [1, -1, 2])
    assert "line 3" in warnings[0]
    assert "1 of 4 stars lie outside the selection" in warnings[1]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,inf,0", "vx is inf"),
        ("1e20,1,0", "data.missing"),
        ("1,1,-1", "vx_error is -1"),
        ("1,1,", "vx_error is missing"),
    ],
)
def test_a_bad_row_is_named(row, cause, tmp_path):
    (file := tmp_path / "stars.csv").write_text(f"x,vx,vx_error\n1,2,0\n-1,1,0\n{row}\n2,0,0\n")
    with pytest.raises(InputError, match=f"line 4.*{cause}"):
        load("1d", file)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("1d", "potential.fit=alfa", "did you mean 'alpha'"),
        ("1d", "potential.values.alpha=-1", "values.alpha: must lie between"),
        ("1d", "potential.ranges.alpha=[2, 1]", "must be .lowest, highest"),
        ("1d", "potential.ranges.amplitude=[1, 2]", "not in fit"),
        ("1d", "potential.kind=function", "go together"),
        ("1d", "kernel.position_width=1", "both"),
        ("1d", "bootstrap.draws=3", "at least 10"),
        ("1d", "scan.amplitude=[1, 2]", "fitted parameter"),
        ("1d", "scan.alpha=[1, 7]", "within the range"),
        ("1d", "report.radius=1", "dimensions = 3"),
        ("2d", "dimensions=1", "q2 needs dimensions"),
        ("2d", "potential.values.rc2='1 km/s'", "kpc2"),
        ("2d", "data.centre=[1]", "2 numbers"),
        ("bar", "bootstrap.draws=0", "conflicts"),
        ("bar", "mock.radius=20", "corotation"),
        ("planets", "seed=1", "Bovy.*data.file=PATH"),
    ],
)
def test_bad_settings_are_refused(name, change, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        mixing.run(settings(name, change), tmp_path / "run")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"potential": {"kind": "function", "function": lopsided, "ranges": {"depth": [1, 2]}}}, "centre"),
        ({"potential": {"kind": "function", "function": lambda x, a: x, "ranges": {"a": [1, 2]}}}, "one Φ for each"),
        ({"selection": {"function": lambda x, v: x[:, 0]}}, "positive or zero"),
    ],
)
def test_faults_in_the_users_functions_are_named(given, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        mixing.run(given, tmp_path / "run")


def test_stars_that_are_off_centre_are_pointed_out(tmp_path):
    x, vx = np.random.default_rng(0).normal(size=(2, 500))
    file = write_table(tmp_path / "stars.csv", x=x, vx=vx + 100)
    assert f"off centre, with a median vx of {np.median(vx) + 100:.4g} km/s" in load("1d", file)[1][0]
    advice = re.findall(r"data\.\w+ = \[.*?]", load("1d", file, "data.centre_velocity=[40]")[1][0])
    xv, warnings = load("1d", file, *(key.replace(" = ", "=") for key in advice))
    assert (abs(np.median(xv, axis=1)).max() < 1e-3, warnings) == (True, [])


def test_a_table_with_more_dimensions_than_the_fit_is_pointed_out(tmp_path):
    x, y, vx, vy = np.random.default_rng(0).normal(size=(4, 50))
    file = write_table(tmp_path / "stars.csv", x=x, y=y, v_x=vx, vy=vy)
    assert "has vy too, but dimensions = 1" in load("1d", file)[1][0]
    assert load("2d", file)[1] == []


@pytest.mark.parametrize(
    ("names", "columns", "dimensions"),
    [
        ("x vx", {}, 1),
        ("x y z vx", {}, 1),
        ("x z vx vz", {}, 1),
        ("X Y v_x v_y z", {}, 2),
        ("x_pc y_pc z_pc vx vy vz", {}, 3),
        ("x y z U V W", {"vx": "U", "vy": "V", "vz": 6}, 3),
        ("x_gal y z vx vy vz", {"x": "x_gal"}, 3),
        ("x y z vx vy vz", {"x": "z", "vx": "vz"}, 1),
        ("x y z vx vy vz", {"y": 3, "vy": 6}, 2),
    ],
)
def test_the_columns_give_the_dimensions(names, columns, dimensions):
    assert dimensions_of(replace(TableSource.of(dict.fromkeys(names.split(), Z)), columns=columns)) == dimensions
