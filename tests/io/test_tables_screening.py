"""Placeholders, copied rows and mixed dates: found in every method, and never in honest data."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table, vstack

import hpcgal
from hpcgal.app.resuming import Physics
from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, read_table, refuse_copies, refuse_placeholders

UNITS = {"z": "kpc", "vz": "km/s", "vz_error": "km/s", "mag": "mag", "l": "deg", "b": "deg", "distance": "kpc"}
SIZES = 20, 200, 9000


def screened(columns, **options):
    source = replace(TableSource.of(columns), **options)
    rows = read_table(source, {name: Column(UNITS.get(name, "")) for name in columns})
    refuse_placeholders(rows, source)
    refuse_copies([rows])
    return rows


def disc(count, seed=1, sigma=35):
    random = np.random.default_rng(seed)
    z = random.laplace(0, 0.4, count)
    return {"z": z, "vz": random.normal(0, sigma * (0.6 + abs(z))), "mag": random.normal(16, 1, count)}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize(
    ("name", "marker"),
    [("vz", -99), ("vz", 99.9), ("vz", -100), ("vz", -888.8), ("vz", 1e20), ("z", -9.99), ("mag", 99.99), ("mag", 0)],
)
def test_a_placeholder_stops_the_run_until_it_is_declared(name, marker, decimals, dtype):
    stars = disc(9000)
    stars[name] = stars[name].round(decimals)
    stars[name][5::100] = marker
    stars[name] = stars[name].astype(dtype)
    count = np.sum(stars[name] == marker)
    with pytest.raises(InputError, match=rf"{name} is \S+ in {count} of 9,000 rows.*data.missing.*not_missing") as stop:
        screened(stars)
    assert f"data.missing = [{marker:g}]" in str(stop.value)
    assert np.isnan(screened(stars, missing=[marker])[name]).sum() == count
    assert np.array_equal(screened(stars, not_missing=[marker])[name], stars[name])


def test_a_placeholder_is_named_in_the_files_unit():
    stars = disc(2000)
    stars["z"] = np.where(np.arange(2000) < 1500, -999, 1000 * stars["z"])
    with pytest.raises(InputError, match="z is -999 in 1,500"):
        screened(stars, units={"z": "pc"})
    assert screened(stars, units={"z": "pc"}, not_missing=[-999])["z"][0] == -0.999


def test_a_few_placeholders_in_a_small_table_or_among_errors():
    with pytest.raises(InputError, match="vz is -99 in 2 of 8"):
        screened({"vz": [61, 63, -99, 64, 66, -99, 59, 62]})
    with pytest.raises(InputError, match="vz_error is 99 in 3 of 200"):
        screened(disc(200) | {"vz_error": np.where(np.arange(200) < 3, 99, 2)})


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("step", [0.1, 1, 5, 33])
def test_rounding_makes_neither_placeholders_nor_copies(count, step):
    for seed in range(10):
        stars = disc(count, seed, sigma=(20, 60)[seed % 2])
        rounded = {"z": stars["z"].round(1 + seed % 3), "vz": step * np.round(stars["vz"] / step)}
        mixed = {"vz": np.where(np.arange(count) % 2, rounded["vz"], stars["vz"])}
        for columns in (rounded, rounded | mixed, rounded | {"vz_error": 0.1 * abs(rounded["vz"])}):
            assert len(screened(columns)) == count


@pytest.mark.parametrize("count", SIZES)
def test_honest_repeats_pass(count):
    random, stars = np.random.default_rng(2), disc(count)
    field, few = random.integers(0, 50, count), np.arange(count) % 10 == 0
    for columns in (
        {"vz_error": np.full(count, 9.9)},
        {"vz_error": np.where(few, 9.9, 2)},
        {"vz_error": np.maximum(random.lognormal(0, 1, count), 1)},
        {"mag": random.normal(10, 1, count).round(1)},
        {"flag": few * 1.0},
        {"distance": np.where(few, 49.6, random.uniform(1, 2, count))},
        {"feh": np.maximum(random.normal(-1, 0.7, count), -2.5)},
        {"mag_max": np.where(few, 99, stars["mag"])},
        {"vz": np.where(few, random.normal(220, 0.7, count), stars["vz"]).round()},
    ):
        assert len(screened(stars | columns)) == count
    assert len(screened({"l": 9.9 * field - 99, "b": np.sin(field), "vz": stars["vz"].round()})) == count


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize("times", [2, 3])
def test_a_table_that_is_given_again_is_refused_however_rounded(count, decimals, times):
    stars = disc(count)
    with pytest.raises(InputError, match="is a duplicate of"):
        screened({name: np.tile(stars[name].round(decimals), times) for name in ("z", "vz")})


def test_one_copied_row_is_named():
    stars = disc(9000) | {"vz_error": np.full(9000, np.nan)}
    with pytest.raises(InputError, match=r"row 9001 .*duplicate of <dict>, row 8 .*Remove it$"):
        screened({name: np.r_[values, values[7]] for name, values in stars.items()})


def catalogue(method):
    """Stars, the name of their velocity, and settings."""
    random, count = np.random.default_rng(3), 600
    v, error = random.normal(0, 30, count), np.ones(count)
    sky = {"l": random.uniform(-2, 2, count), "b": random.uniform(-5, -3, count)}
    helio = {"data": {"frame": "heliocentric", "size": 2}}
    return {
        "jeans": ({"z": random.normal(0, 0.4, count), "vz": v, "vz_error": error}, "vz", {}),
        "mixing": ({"x": random.normal(0, 1, count), "vx": v}, "vx", {}),
        "survey": (sky | {"b": sky["b"] + 80, "mag": 15 * error, "radial_velocity": v}, "radial_velocity", {}),
        "m2m": (sky | {"v": v, "v_error": error}, "v", helio),
        "m2m from Gaia": (sky | {"radial_velocity": v}, "radial_velocity", helio),
        "dwarf": ({"star": np.arange(count), "v": v, "v_error": error}, "v", {}),
    }[method]


@pytest.mark.parametrize("method", ["jeans", "mixing", "survey", "m2m", "m2m from Gaia", "dwarf"])
def test_every_method_stops_at_copies_and_placeholders(method):
    columns, velocity, settings = catalogue(method)
    stars, fit = Table(columns), getattr(hpcgal, method.split()[0]).fit
    with pytest.raises(InputError, match=r"is a duplicate of .* and 599 more"):
        fit(vstack([stars, stars]), settings, quiet=True)
    stars[velocity][::100] = -99
    with pytest.raises(InputError, match=f"{velocity} is -99 in 6 of 600 rows.*data.missing"):
        fit(stars, settings, quiet=True)


@pytest.mark.parametrize("method", ["survey", "m2m"])
def test_a_table_in_two_data_sets_is_refused(method):
    stars, _, settings = catalogue(method)
    again = {"extra_data": {"again": settings.get("data", {}) | {"file": Table(stars)}}}
    with pytest.raises(InputError, match="is a duplicate of"):
        getattr(hpcgal, method).fit(stars, settings | again, quiet=True)


@pytest.mark.parametrize("shift", [2400000.5, -49999.5])
@pytest.mark.parametrize("apart", [False, True])
def test_dates_must_share_a_zero(shift, apart):
    stars = Table({"star": list("abcab"), "v": [1, 2, 3, 4, 5], "v_error": [1] * 5, "mjd": [55000.0] * 3 + [55400] * 2})
    stars["mjd"][3:] += shift
    settings = {"extra_data": {"later": {"file": stars[3:]}}} if apart else {}
    with pytest.raises(InputError, match=rf"row {1 if apart else 4} .*but 55000 at .*row 1 .*\(2 and 3 rows\)"):
        hpcgal.dwarf.fit(stars[:3] if apart else stars, settings, quiet=True)


def test_a_result_keeps_the_warning_of_a_short_query_and_a_real_value_is_fitted(tmp_path):
    stars = Table(catalogue("dwarf")[0])[:40]
    stars["v"][:5] = -99
    stars.write(file := tmp_path / "stars.vot", format="votable")
    file.write_text(file.read_text().replace("</RESOURCE", '<INFO name="QUERY_STATUS" value="OVERFLOW"/></RESOURCE'))
    settings = {"data": {"not_missing": -99}, "binaries": {"enabled": False}, "sampler": {"live_points": 300}}
    result = hpcgal.dwarf.fit(file, settings, quiet=True)
    assert any("cut the query short" in text for text in result.diagnostics["warnings"])


def test_a_stored_run_goes_on_once_its_value_is_called_real(tmp_path):
    Physics("jeans", hpcgal.jeans.Settings.of({})).record(tmp_path)
    assert not Physics("jeans", hpcgal.jeans.Settings.of({"data": {"not_missing": -99}})).require_match(tmp_path)
    with pytest.raises(InputError, match=r"data\.missing was"):
        Physics("jeans", hpcgal.jeans.Settings.of({"data": {"missing": -99}})).require_match(tmp_path)
