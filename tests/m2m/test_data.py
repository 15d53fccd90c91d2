from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from hpcgal.errors import InputError
from hpcgal.m2m import Settings
from hpcgal.m2m.data.tables import read_data
from tests.helpers import write_table

INPUTS = Path(__file__).parents[2] / "inputs"
FIELDS = {"l": [5.0, 355.0], "b": [-4.0, 2.0], "size": [1.0, 2.0], "v_mean": [50.0, -50.0], "v_mean_error": [5.0, 6.0]}
STARS = {"l": np.linspace(-0.9, 0.9, 40), "b": np.linspace(-4.8, -3.3, 40), "v": np.linspace(-200, 200, 40)}


@pytest.fixture
def read(tmp_path):
    def read(columns, frame="galactocentric", **keys):
        file = write_table(tmp_path / "data.csv", **{name: part for name, part in columns.items() if part is not None})
        data = read_data(Settings.of({"data": {"file": file, "frame": frame} | keys}))
        return data.fields or data.catalogues[0], " ".join(data.warnings)

    return read


def test_fields_become_squares_with_signed_longitudes(read):
    fields, warnings = read(FIELDS)
    assert fields.bounds.tolist() == [[4.5, 5.5, -4.5, -3.5], [-6, -4, 1, 3]]
    np.testing.assert_equal(fields.value, [[np.nan, 50, np.nan], [np.nan, -50, np.nan]])
    assert not warnings


def test_a_field_may_lack_any_observable_and_one_with_none_is_left_out(read):
    nan = np.nan
    fields, warnings = read(
        {"l": [1, 2, 3], "b": [0, 0, 0], "light": [0.01, nan, nan], "light_error": [0.002, nan, nan]}
        | {"v_sigma": [nan, nan, 90], "v_sigma_error": [nan, nan, 5]},
        frame=None,
        size="30 arcmin",
    )
    np.testing.assert_equal(fields.value, [[0.01, nan, nan], [nan, nan, 90]])
    assert fields.bounds[1].tolist() == [2.75, 3.25, -0.25, 0.25]
    assert "left out 1 fields with no measurement" in warnings


@pytest.mark.parametrize(
    ("base", "change", "message"),
    [
        (FIELDS, {"b": None}, "no column 'b'"),
        (FIELDS, {"size": None}, "no column size"),
        (FIELDS, {"v_mean_error": None}, "has v_mean but no column v_mean_error"),
        (FIELDS, {"v_mean": None}, "has v_mean_error but no column v_mean"),
        (FIELDS, {"v_mean": None, "v_mean_error": None}, "nothing to fit"),
        (FIELDS, {"v_mean_error": [5, 0]}, "line 3.*v_mean_error.*positive"),
        (FIELDS, {"v_mean_error": [5, np.nan]}, "v_mean_error.*positive"),
        (FIELDS, {"v_mean": [np.nan, np.nan]}, "every measurement is missing"),
        (FIELDS, {"v_mean": [5e4, 0]}, "beyond 2000 km/s"),
        (FIELDS, {"v_sigma": [90, -99], "v_sigma_error": [1, 1]}, "v_sigma.*positive"),
        (FIELDS, {"light": [0.1, 250], "light_error": [1, 1]}, "light.*fraction"),
        (FIELDS, {"size": [1, 0]}, "size.*above 0"),
        (FIELDS, {"b": [0, 91]}, "within ±90"),
        (FIELDS, {"l": [0, np.nan]}, "needs a position"),
        (FIELDS, {"v": [1, 2]}, "use two data sets"),
        (FIELDS, {"pm_l_sigma": [3, 0], "pm_l_sigma_error": [1, 1]}, "line 3.*pm_l_sigma.*positive"),
        (FIELDS, {"pm_b_mean": [0, 5e3], "pm_b_mean_error": [1, 1]}, "beyond 1000 mas/yr"),
        (FIELDS, {"pm_l": [1, 2]}, "use two data sets"),
        (FIELDS, {"mag_min": [12, 13]}, r"data\.absolute_mag: is needed"),
        (FIELDS, {"mag_min": [12, 13], "distance_max": [5, 6]}, "both distance and magnitude"),
        (FIELDS, {"distance_min": [5, 7], "distance_max": [6, 7]}, "line 3.*must be above distance_min"),
        (FIELDS, {"distance_min": [5, 7000]}, "line 3.*beyond 20 kpc"),
        (STARS, {"l": np.arange(40) * 3}, "no 2° square holds 30"),
        (STARS, {"v_error": np.full(40, -1)}, "v_error.*not negative"),
        (STARS, {"distance": np.full(40, 8000)}, "distance.*300 kpc"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(read, base, change, message):
    with pytest.raises(InputError, match=message):
        read(base | change)


@pytest.mark.parametrize("columns", [FIELDS, STARS, {"l": [0], "b": [0], "pm_l_sigma": [3], "pm_l_sigma_error": [1]}])
def test_velocities_need_a_frame(read, columns):
    with pytest.raises(InputError, match=r"data\.frame: say whether"):
        read(columns, frame=None)


def test_heliocentric_stars_are_converted_before_they_are_binned(read):
    l, b = np.radians(STARS["l"]), np.radians(STARS["b"])
    sun = 12.9 * np.cos(l) * np.cos(b) + 245.6 * np.sin(l) * np.cos(b) + 7.78 * np.sin(b)
    fields, _ = read(STARS | {"v": STARS["v"] - sun}, frame="heliocentric")
    assert fields.value[0, 1:] == pytest.approx([0, STARS["v"].std(ddof=1)], abs=1e-6)
    assert fields.error[0, 1:] == pytest.approx(STARS["v"].std(ddof=1) / np.sqrt([40, 78]))
    assert fields.bounds[0] == pytest.approx([-0.9, 0.9, -4.8, -3.3])


@pytest.mark.parametrize("largest_error", [1, 120])
def test_binned_stars_give_the_mean_and_dispersion_with_calibrated_errors(read, largest_error):
    rng, squares = np.random.default_rng(0), 600
    l, b = (
        np.repeat(2.0 * part, 60) + rng.uniform(-0.99, 0.99, 60 * squares)
        for part in divmod(range(squares), np.array(30))
    )
    error = rng.uniform(0, largest_error, len(l))
    fields, _ = read({"l": l % 360, "b": b, "v": rng.normal(40, np.hypot(80, error)), "v_error": error})
    assert len(fields) == squares
    pulls = ((fields.value - [0, 40, 80]) / fields.error)[:, 1:]
    assert (abs(pulls) < 1).mean(axis=0) == pytest.approx(0.683, abs=2.5 * np.sqrt(0.683 * 0.317 / squares))
    for estimates, truth in ((fields.value[:, 1], 40), (fields.value[:, 2] ** 2, 80**2)):
        assert estimates.mean() == pytest.approx(truth, abs=2.5 * estimates.std() / np.sqrt(squares))


def test_incomplete_and_lonely_stars_are_reported_and_left_out(read):
    extra = {"l": [0, 50], "b": [-4, 0], "v": [np.nan, 900]}
    fields, warnings = read({name: np.append(STARS[name], extra[name]) for name in STARS})
    assert fields.value[:, 1] == pytest.approx([0], abs=1e-9)
    assert "left out 1 stars that lack" in warnings
    assert "left out 1 stars in squares of fewer than 30" in warnings


def test_a_dispersion_lost_in_the_errors_is_reported_and_left_out(read):
    fields, warnings = read(STARS | {"v_error": np.full(40, 500)})
    assert np.isnan(fields.value[0, 2])
    assert "left out the dispersion of 1 fields" in warnings


def test_selection_spreads_each_star_by_its_distance_error(read):
    fields, _ = read(STARS | {"distance": np.repeat([3.2, 7.0], 20), "distance_error": np.repeat([0, 0.8], 20)})
    expected = np.diff(norm.cdf(np.arange(41) / 2, 7, 0.8)) / 2
    expected[6] += 0.5
    assert fields.selection[0] == pytest.approx(expected, abs=1e-3)


def test_stars_without_a_distance_do_not_borrow_the_others(read):
    fields, warnings = read(STARS | {"distance": np.where(np.arange(40) < 32, 5.0, np.nan)})
    assert fields.value[0, 1] == pytest.approx(STARS["v"][:32].mean())
    assert "left out 8 stars that lack" in warnings


def test_the_distance_of_a_field_is_not_ignored_in_silence(read):
    assert "distance is ignored" in read(FIELDS | {"distance": [6, 6]})[1]


def test_data_sets_keep_their_own_frames_and_names(tmp_path):
    file = write_table(tmp_path / "fields.csv", **FIELDS | {"l": [90, 0], "b": [0, 0]})
    data, more = ({"file": file, "frame": frame} for frame in ("galactocentric", "heliocentric"))
    settings = Settings.of({"data": data, "extra_data": {"more": more}, "sun": {"velocity": [10, 240, 7]}})
    fields = read_data(settings).fields
    assert list(fields.data_set) == ["data"] * 2 + ["extra_data.more"] * 2
    assert fields.value[:, 1] == pytest.approx([50, -50, 290, -40])
    assert read_data(settings).truth == {}


def test_columns_that_are_not_fitted_are_named(tmp_path):
    file = write_table(tmp_path / "stars.csv", l=[0, 1], b=[-4, -4], v=[10, 20], pml=[1, 2], dist=[8, 7])
    data = read_data(Settings.of({"data": {"file": file, "frame": "heliocentric", "fit": "stars"}}))
    assert data.lines[0].endswith("not fitted: pml, dist")


def test_a_distance_whose_error_is_blank_is_refused(tmp_path):
    columns = {"l": [0, 1], "b": [-4, -4], "v": [10, 20], "distance": [8, 7], "distance_error": [1, np.nan]}
    data = {"file": write_table(tmp_path / "stars.csv", **columns), "frame": "heliocentric", "fit": "stars"}
    with pytest.raises(InputError, match="line 3: distance_error is missing: is needed"):
        read_data(Settings.of({"data": data}))


def test_real_data_are_never_mixed_with_the_mock(tmp_path):
    more = {"file": write_table(tmp_path / "fields.csv", **FIELDS), "frame": "galactocentric"}
    data = read_data(Settings.of({"data": {"mock": "motions"}, "extra_data": {"more": more}}))
    assert (len(data.fields), data.truth) == (2, {})
    cells = write_table(tmp_path / "density.csv", x=[0, 1], y=[0, 1], z=[0, 1], density=[1e9, 1e8])
    assert read_data(Settings.of({"density": {"file": cells}})).fields is None
    own = {"observables": {"mine": dict}}
    assert read_data(Settings.of(own)).fields is None
    assert len(read_data(Settings.of(own | {"data": {"mock": "fields"}})).fields) == 78


def test_brava_loads_through_its_input(shared):
    settings = Settings.read(INPUTS / "bar_brava.toml", [f"data.file={shared}/data/bulge/brava_dispersions.dat"])
    fields = read_data(settings).fields
    (centre,) = np.flatnonzero(np.hypot(fields.l, fields.b + 4) < 1e-6)
    assert len(fields) == 63
    assert (fields.value[centre, 2], fields.error[centre, 2]) == pytest.approx((124.6, 8.4), abs=0.06)
    assert fields.bounds[centre] == pytest.approx([-1 / 3, 1 / 3, -13 / 3, -11 / 3])
    assert np.isnan(fields.value[:, :2]).all()
    assert read_data(settings).truth == {}


def test_apogee_loads_through_its_input(shared):
    brava, apogee = (shared / "data/bulge" / name for name in ("brava_dispersions.dat", "apogee_inner_galaxy.txt"))
    overrides = [f"data.file={brava}", f"extra_data.apogee.file={apogee}"]
    fields = read_data(Settings.read(INPUTS / "bar_brava_apogee.toml", overrides)).fields
    l, b, distance, v = np.loadtxt(apogee, skiprows=1, usecols=(0, 1, 2, 9), unpack=True)
    v += (11.1 * np.cos(np.radians(l)) + 256.6 * np.sin(np.radians(l))) * np.cos(np.radians(b))
    v += 7.25 * np.sin(np.radians(b))
    binned = np.flatnonzero(fields.data_set == "extra_data.apogee")
    counts = np.histogram2d(l, b, [np.arange(-11, 12, 2)] * 2)[0]
    assert len(binned) == len(fields) - 63 == np.sum(counts >= 30)
    for k in binned:
        inside = (abs(l - 2 * round(fields.l[k] / 2)) <= 1) & (abs(b - 2 * round(fields.b[k] / 2)) <= 1)
        assert fields.value[k, 1:] == pytest.approx([v[inside].mean(), v[inside].std(ddof=1)], abs=0.5)
        assert fields.selection[k] @ (np.arange(40) / 2 + 0.25) == pytest.approx(distance[inside].mean(), abs=0.2)


def test_real_inputs_say_where_to_get_their_data(tmp_path):
    for name in ("bar_brava.toml", "bar_brava_apogee.toml"):
        (tmp_path / name).write_text((INPUTS / name).read_text())
        with pytest.raises(InputError, match=r"https://.*N_Body.*--set data\.file="):
            read_data(Settings.read(tmp_path / name))
    (tmp_path / "brava.dat").write_text("0,-4,120,8\n1,-4,110,8\n")
    with pytest.raises(InputError, match=r"https://.*BarGMM.*--set extra_data\.apogee\.file="):
        read_data(Settings.read(tmp_path / name, [f"data.file={tmp_path}/brava.dat"]))


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        (FIELDS, {"fit": "stars"}, "lists fields"),
        (FIELDS, {"absolute_mag": -1.6}, "has no mag_min or mag_max"),
        (FIELDS, {"distance_scatter": 0.1}, "has none"),
        (FIELDS, {"selection": [[5, 1], [3, 0]]}, "must rise"),
        (STARS, {"distances": "measured"}, 'needs data.fit = "stars"'),
        (STARS | {"distance": np.ones(40)}, {"selection": [[0, 1]]}, "already hold the survey's selection"),
        (STARS | {"pm_correlation": np.full(40, 30)}, {"fit": "stars"}, "pm_correlation.*from −1 to 1"),
        (STARS | {"v_error": np.full(40, np.nan)}, {"fit": "stars"}, "v_error.*is needed where v is given"),
    ],
)
def test_keys_that_do_not_suit_the_table_are_refused(read, columns, keys, message):
    with pytest.raises(InputError, match=message):
        read(columns, **keys)


def test_a_bin_of_magnitude_is_a_blurred_bin_of_distance(read):
    in_kpc = {"distance_min": [10**0.8, np.nan], "distance_max": [10.0, 10**0.6]}
    by_distance, _ = read(FIELDS | in_kpc, distance_scatter=0.1)
    in_mag = {"mag_min": [12.4, np.nan], "mag_max": [13.4, 11.4]}
    by_mag, _ = read(FIELDS | in_mag, absolute_mag=-1.6, mag_scatter=0.5 / np.log(10))
    assert by_mag.selection == pytest.approx(by_distance.selection, abs=1e-9)
    centres = np.arange(40) / 2 + 0.25
    assert by_mag.selection[1] == pytest.approx(norm.cdf(np.log(10**0.6 / centres) / 0.1), abs=0.03)


def test_single_stars_may_lack_components_and_lonely_ones_are_kept(read):
    nan = np.nan
    stars, warnings = read(
        {"l": [0, 9, 9, 3], "b": [1, 1, 1, 1], "v": [10, nan, nan, 5], "pm_l": [nan, -6, nan, -5]}, fit="stars"
    )
    np.testing.assert_equal(stars.value, [[10, nan, nan], [5, -5, nan], [nan, -6, nan]])
    assert stars.weighted_by_light
    assert "left out 1 stars" in warnings


def test_stars_proper_motions_are_averaged_with_their_errors_taken_out(read):
    motions = np.linspace(-10, -2, 40)
    fields, _ = read(STARS | {"pm_l": motions, "pm_l_error": np.ones(40)})
    assert fields.value[0, 3:5] == pytest.approx([-6, np.sqrt(motions.var(ddof=1) - 1)])
    assert np.isnan(fields.value[0, 5:]).all()


GRID = dict(zip("xyz", (part.ravel() for part in np.meshgrid([-1, 0, 1], [0, 0.5], [0.1, 0.3, 0.7])), strict=True))


def test_a_density_may_have_gaps_and_other_units(tmp_path):
    file = write_table(tmp_path / "density.csv", **GRID, density=1 + GRID["z"])
    found = read_data(Settings.of({"density": {"file": file, "units": {"density": "Msun/pc3"}}})).density
    assert found.spacing == pytest.approx([1, 0.5, 0.2])
    assert found.density[2, 1] == pytest.approx([1.1e9, 1.3e9, np.nan, 1.7e9], nan_ok=True)
    assert found.error == pytest.approx(0.2 * found.density, nan_ok=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"density": np.ones(18)}, "State its units"),
        ({"z": np.tile([0.1, 0.3, 0.8], 6)}, "off the even grid"),
        ({"z": np.tile([0.1, 0.3, 0.3], 6)}, "line 4.*repeats an earlier cell"),
        ({"y": np.zeros(18)}, "the same y"),
        ({"density": 1e9 * np.arange(18)}, "line 2.*no relative error"),
        ({"density": -1e9 * np.ones(18)}, "not negative"),
    ],
)
def test_bad_densities_are_refused_with_the_cause(tmp_path, change, message):
    file = write_table(tmp_path / "density.csv", **GRID | {"density": np.full(18, 1e9)} | change)
    with pytest.raises(InputError, match=message):
        read_data(Settings.of({"density": {"file": file}}))
