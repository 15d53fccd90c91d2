import re
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcgal
from hpcgal import m2m
from hpcgal.app.examples import INPUTS
from hpcgal.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        file = tmp_path / "inputs" / "mine.toml"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return m2m.Settings.read(file, overrides)

    return read


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"sun": {"distance": 8200}}, r"sun.distance: must be less than or equal to 1000 kpc \(given"),
        ({"extra_data": {"mine": {"size": 100}}}, "extra_data.mine.size: .* 90 deg"),
        ({"phases": [{"kind": "fit", "duration": 500}]}, "400 Gyr"),
        ({"sun": {"velocity": [11.1, 12.24, 7.25]}}, "must include the Galaxy's rotation"),
    ],
)
def test_a_value_out_of_range_is_refused_with_its_unit(tables, message):
    with pytest.raises(InputError, match=message):
        m2m.Settings.of(tables)


def test_defaults_are_table_1_of_the_paper():
    settings = m2m.Settings()
    weights = settings.weights
    assert (weights.epsilon, weights.alpha, weights.mu, weights.lambda_sum) == (2.5e-3, 5e-2, 0, 1e4)
    assert weights.lambda_density == 1e-3
    assert (weights.lambda_v_mean, weights.lambda_v_sigma) == (1e-4, 1e-4)
    assert (settings.halo.v_c, settings.halo.r_c, settings.sun.distance) == (248, 15.2, 8.5)
    assert m2m.Settings.read(INPUTS / "bar.toml").weights == weights


@pytest.mark.parametrize("file", sorted(INPUTS.glob("*.toml")), ids=lambda file: file.stem)
def test_shipped_inputs_are_valid_and_say_how_to_run_them(file):
    method = getattr(hpcgal, re.search(r"-m hpcgal\.(\w+)", file.read_text())[1])
    assert method.Settings.read(file).name == file.stem
    assert f"-m {method.__name__} inputs/{file.name}" in file.read_text(encoding="utf-8").splitlines()[1]


@given(st.floats(0.1, 100), st.sampled_from([("kpc", 1), ("pc", 1e3), ("Mpc", 1e-3), ("", 1)]))
def test_a_length_is_the_same_in_any_unit(kpc, unit):
    name, per_kpc = unit
    assert m2m.Settings.of({"halo": {"r_c": f"{kpc * per_kpc} {name}"}}).halo.r_c == pytest.approx(kpc)


def test_python_callers_may_pass_arrays_and_quantities():
    scan = {"bar_angle": np.arange(30, 0, -10), "pattern_speed": [0.04, 0.05] * u.km / u.s / u.pc}
    settings = m2m.Settings.of({"scan": scan, "evolution": {"duration": 500 * u.Myr}, "seed": np.int64(3)})
    assert settings.scan.bar_angle == [10, 20, 30]
    assert settings.scan.pattern_speed == pytest.approx([40, 50])
    assert (settings.evolution.duration, settings.seed) == (0.5, 3)


def test_overrides_take_numbers_lists_and_words_with_or_without_quotes(read):
    settings = read(
        "[particles]\ncount = 5",
        "particles.count=1e5",
        "scan.bar_angle=[20, 10]",
        "scan.pattern_speed=35",
        "data.frame=heliocentric",
        "evolution.duration=250 Myr",
        'extra_data.more.columns.v="vlos"',
        "extra_data.more.where=feh >= -0.5",
    )
    assert settings.particles.count == 100_000
    assert (settings.scan.bar_angle, settings.scan.pattern_speed) == ([10, 20], [35])
    assert (settings.data.frame, settings.evolution.duration) == ("heliocentric", 0.25)
    assert settings.extra_data["more"].columns == {"v": "vlos"}
    assert settings.extra_data["more"].where == ["feh >= -0.5"]


def test_paths_are_relative_to_the_input_but_overrides_to_the_working_folder(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = read('[data]\nfile = "fields.csv"', "particles.file=2024")
    assert settings.data.file == tmp_path / "inputs" / "fields.csv"
    assert settings.particles.file == tmp_path / "2024"


def test_an_input_saved_on_windows_reads_the_same(read):
    assert read(b"\xef\xbb\xbf[halo]\r\nv_c = 200\r\n").halo.v_c == 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[particles]\ncuont = 5", "mine.toml: particles: unknown key 'cuont'; did you mean 'count'"),
        ("[Halo]\nv_c = 5", "unknown key 'Halo'; did you mean 'halo'"),
        ("[extra_data.a]\nfrme = 5", "extra_data.a: unknown key 'frme'; did you mean 'frame'"),
        ('[halo]\nv_c = "3 kpc"', "halo.v_c: must be a number in km/s"),
        ("[halo]\nv_c = nan", "halo.v_c: must be a finite number"),
        ("[halo]\nv_c = true", "halo.v_c: must be a number"),
        ("halo = 3", r"halo: must be a table, such as \[halo\]"),
        ("[particles]\ncount = 0", "particles.count: must be greater than or equal to 1"),
        ("[particles]\ncount = 2.5", "particles.count: must be a valid integer"),
        ("[particles]\ncount = 1e12", "particles.count: must be less than or equal to 2000000000"),
        ("[scan]\nbar_angle = []", "scan.bar_angle: must hold 1 to 1,000 values"),
        ("[scan]\nbar_angle = [10, 10]", "scan.bar_angle: holds a value twice"),
        ("[evolution]\nstep = 0.1\njacobi_error = 1e-3", "step and jacobi_error conflict"),
        ("[evolution]\nduration = 1250", "evolution.duration: must be less than or equal to 100"),
        ("[data]\nframe = 'lsr'", "data.frame: must be 'heliocentric' or 'galactocentric'"),
        ("[halo\n", r"mine.toml: is not TOML in UTF-8: .*line 1"),
        (b"# caf\xe9", "mine.toml: is not TOML in UTF-8"),
    ],
)
def test_a_fault_names_the_key_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(("override", "message"), [("seed", "must be KEY=VALUE"), ("seed.x=1", "'seed' is a value")])
def test_a_malformed_override_is_refused(read, override, message):
    with pytest.raises(InputError, match=message):
        read("seed = 1", override)


def test_a_missing_input_is_named():
    with pytest.raises(InputError, match=r"nowhere\.toml: No such file"):
        m2m.Settings.of(Path("nowhere.toml"))


def test_a_choice_may_be_in_any_letter_case(read):
    settings = read('[data]\nframe = "Heliocentric"\nsource = "Mine"', "particles.potential=DIRECT")
    assert (settings.data.frame, settings.data.source, settings.particles.potential) == (
        "heliocentric",
        "Mine",
        "direct",
    )
