import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

from hpcgal import InputError
from hpcgal.survey import Settings
from tests.survey.common import read, survey_of

STAR = {"l": 50, "b": 45, "mag": 14, "parallax": 2, "pmra": 7, "pmdec": -11, "radial_velocity": 35}
STAR |= {"parallax_error": 0.2, "pmra_error": 0.2, "pmdec_error": 0.2, "radial_velocity_error": 5}
ALL_SKY = {"b": [-90, 90], "mag_max": 22}


@pytest.fixture
def csv(tmp_path):
    """Writes four like stars. A list replaces a column, and None removes it."""

    def write(**changes):
        columns = {name: cells for name, cells in (STAR | changes).items() if cells is not None}
        rows = zip(*(cells if isinstance(cells, list) else [cells] * 4 for cells in columns.values()), strict=True)
        file = tmp_path / "stars.csv"
        file.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]))
        return file

    return write


def test_zero_and_negative_parallaxes_are_measurements_and_nan_is_missing(csv):
    stars, star_counts = read(csv(parallax=[2, 0, -0.3, "nan"]))
    np.testing.assert_array_equal(stars.values[0], [2, 0, -0.3, np.nan])
    np.testing.assert_array_equal(stars.errors[0], [0.2, 0.2, 0.2, np.nan])
    assert star_counts.warnings == []
    assert "4 stars, with 3 parallax, 4 pmra" in star_counts.lines[0]


def test_viziers_names_for_gaias_columns_need_no_mapping(csv):
    ours = {"pmra_pmdec_corr": 0.3, "parallax_pmra_corr": 0.2, "parallax_pmdec_corr": -0.1, "source_id": [4, 3, 2, 1]}
    expected = read(file := csv(**ours))[0]
    header = "GLON,GLAT,Gmag,Plx,pmRA,pmDE,RV,e_Plx,e_pmRA,e_pmDE,e_RV,pmRApmDEcor,PlxpmRAcor,PlxpmDEcor,Source"
    file.write_text(header + "\n" + file.read_text().split("\n", 1)[1])
    found, star_counts = read(file)
    for name in ("l", "b", "mag", "values", "errors", "correlations", "origin"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    assert "Plx as parallax" in star_counts.lines[1]


def test_masked_values_stay_hidden_when_units_are_converted(tmp_path):
    table = Table({name: [float(value)] * 4 for name, value in STAR.items()})
    table["radial_velocity"] = MaskedColumn([110e3, 112e3, 108e3, 1e20], mask=[0, 0, 0, 1], unit="m/s")
    table["radial_velocity_error"].unit = "km/s"
    table.write(tmp_path / "stars.fits", serialize_method="data_mask")
    np.testing.assert_allclose(read(tmp_path / "stars.fits")[0].values[3], [110, 112, 108, np.nan])


def test_big_endian_columns_equal_native_ones(csv, tmp_path):
    table = Table.read(csv(parallax=[2, 0.5, 0.25, 1]))
    for number, name in enumerate(table.colnames):
        table[name] = table[name].astype(">f8" if number % 2 or "error" in name else ">f4")
    table.write(tmp_path / "stars.fits")
    found, expected = read(tmp_path / "stars.fits")[0], read(tmp_path / "stars.csv")[0]
    for name in ("l", "b", "mag", "values", "errors"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)


def test_identifiers_keep_every_digit_and_a_blank_is_reported(csv):
    stars, star_counts = read(csv(source_id=[4000000000000000001, 4000000000000000002, "", 2**63 - 1]))
    assert stars.origin[2].tolist() == [4000000000000000001, 4000000000000000002, -1, 2**63 - 1]
    assert "line 4" in star_counts.warnings[0]


def test_stars_that_the_model_cannot_hold_are_counted_and_left_out(csv):
    stars, star_counts = read(csv(b=[45, 29, 45, 45], mag=[14, 18, "", 14], parallax=[2, 2, 2, -3]))
    assert stars.origin[1].tolist() == [2]
    assert star_counts.left_out == {"outside_selection": 1, "incomplete": 1, "outside_luminosity": 1}
    assert "1 outside selection.b (first: line 3)" in star_counts.warnings[0]


def test_longitudes_may_pass_through_zero_and_completeness_may_reject(csv):
    selection = {"l": [-30, 20], "function": lambda l, b, mag: 1.0 * (l != 10)}
    assert read(csv(l=[340, -25, 21, 10]), selection=selection)[0].l.tolist() == [340, 335]


def test_errors_may_be_stated_or_absent(csv):
    bare = csv(**{name: None for name in STAR if name.endswith("error")})
    stars, star_counts = read(bare)
    assert stars.exact.all()
    assert "taken as exact" in star_counts.warnings[0]
    stars, _ = read(bare, {"errors": {"parallax": "20 uas", "proper_motion": 0.1}, "ignore": "radial_velocity"})
    np.testing.assert_allclose(stars.errors[:, 0], [0.02, 0.1, 0.1, np.nan])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parallax_error": None}, "has parallax but no column parallax_error"),
        ({"parallax": None}, "has parallax_error but no column parallax"),
        ({"pmdec": None, "pmdec_error": None}, "has pmra but no column pmdec"),
        ({"mag": None}, "no column mag"),
        ({"b": None}, "needs columns ra and dec, or l and b"),
        ({"b": [45, 45, 91, 45]}, "line 4: b is 91"),
        ({"pmra_error": [0.2, -99, 0.2, 0.2]}, "line 3: pmra_error is -99.*data.missing"),
        ({"pmra_error": [0.2, "", 0.2, 0.2]}, "line 3: pmra_error is missing"),
        ({"radial_velocity": [1, 2, 3, 1e20]}, "line 5: radial_velocity is 1e.20.*data.missing"),
        ({"radial_velocity": [1, 0, 3, 4], "radial_velocity_error": 0}, "line 3: radial_velocity is 0.*data.missing"),
        ({"pmra_pmdec_corr": 1.2}, "line 2: pmra_pmdec_corr is 1.2"),
        ({"pmra_pmdec_corr": -0.9, "parallax_pmra_corr": 0.9, "parallax_pmdec_corr": 0.9}, "impossible together"),
        ({"source_id": [7, 8, 9, 7]}, "source_id 7 occurs more than once"),
        ({"b": 5}, "no star is left: 4 outside selection.b"),
        ({name: None for name in STAR if name.startswith(("pm", "radial"))}, "no velocities"),
    ],
)
def test_bad_tables_are_refused_with_the_place_and_cause(csv, changes, message):
    with pytest.raises(InputError, match=rf"stars\.csv.*{message}"):
        read(csv(**changes))


def test_distances_cannot_come_from_a_second_column_or_a_cut_on_vague_parallaxes(csv):
    with pytest.raises(InputError, match=r"data\.columns\.distance"):
        read(csv(dist=0.5), {"columns": {"distance": "dist"}})
    with pytest.raises(InputError, match=r"selection\.distance_max"):
        read(csv(), selection={"distance_max": 1})


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"selection": {"mag_mx": 12}}, "did you mean 'mag_max'"),
        ({"selection": {"b": [[0, 40], [30, 50]]}}, "overlap"),
        ({"selection": {"l": [[350, 20], [10, 50]]}}, "overlap"),
        ({"data": {"exact": True, "errors": {"parallax": 1}}}, "conflict"),
        ({"data": {"columns": {"ra": "a", "l": "b"}}}, "one pair"),
        ({"scan": {"zd": [1, 2]}}, "scan: zd: is not a parameter.*'z_d'"),
        ({"scan": {"z_d": [-0.1, 0.3]}}, "scan: z_d"),
        ({"scan": {"z_d": [0.3, "300 pc"]}}, "all different"),
        ({"scan": {"z_d": ["3 km/s"]}}, "numbers in kpc"),
        ({"luminosity": {"function": np.exp}}, "needs range"),
        ({"df": {"parameters": {"a": [1, 0, 2]}}}, "belong to a function"),
    ],
)
def test_bad_settings_are_refused(sections, message):
    with pytest.raises(InputError, match=message):
        Settings.of(sections)


def test_a_luminosity_function_may_be_a_table_or_a_function(tmp_path):
    (file := tmp_path / "lf.csv").write_text("M,density\n2,0\n4,30\n6,0\n")
    table = survey_of(luminosity={"file": file}).luminosity
    np.testing.assert_allclose(table(np.array([1.9, 3, 4])), [0, 0.25, 0.5])
    inline = survey_of(luminosity={"points": [[2, 0], [4, 1], [6, 0]]}).luminosity
    np.testing.assert_allclose(inline.values, table.values)
    function = survey_of(luminosity={"function": np.exp, "range": [0, 1]}).luminosity
    assert function(np.array([0.5])) == pytest.approx(np.exp(0.5) / (np.e - 1))
    with pytest.raises(InputError, match=r"luminosity\.function: gave -"):
        survey_of(luminosity={"function": np.sin, "range": [0, 6]})


def test_every_gaia_file_reads_as_it_is(shared):
    counts = {}
    for file in (shared / "data/gaia").iterdir():
        stars, star_counts = read(file, selection=ALL_SKY, luminosity={"function": np.ones_like, "range": [-9, 25]})
        counts[file.name] = len(stars) + star_counts.left_out.total(), *np.sum(~np.isnan(stars.values[[0, 3]]), axis=1)
    assert counts["gaia_6d_4096.fits"] == (4096, 4096, 4096)
    assert counts["gdr2_rv_sm.fits"] == (100, 100, 100)
    assert counts["gdr2_sm_negplx.fits"] == (8, 7, 0)
    assert counts["gdr3_cone.ecsv"] == (5, 3, 0)
    assert counts["gdr3_two_stars.vot"] == (2, 2, 2)
    assert counts["gdr3_sm.fits"][::2] == (1000, 24)
    assert counts["gdr2_sm.vot"][::2] == (100, 0)
