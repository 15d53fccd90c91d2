import numpy as np
import pytest
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from hpcgal import InputError, dwarf
from tests.dwarf.common import SINGLE, fitted, loaded, written

HEADER = "star,mjd,v,v_error,radius\n"
BASIS_SIZE = "a,1,10,1,5\na,2,13,2,\nb,1,20,1,9\nc,1,30,1,20\n"


def csv(folder, text, name="stars.csv"):
    (folder / name).write_text(text)
    return {"file": folder / name}


def test_spectra_become_stars(tmp_path):
    stars, warnings = loaded(data=csv(tmp_path, HEADER + BASIS_SIZE))
    assert (stars.labels.tolist(), stars.radius.tolist(), warnings) == (["a", "b", "c"], [5, 9, 20], [])
    assert (stars.v[0], stars.variance[0], stars.chi2[0]) == pytest.approx((10.6, 0.8, 1.8))


@given(st.permutations(BASIS_SIZE.splitlines()))
def test_the_order_of_rows_does_not_matter(tmp_path_factory, rows):
    stars, _ = loaded(data=csv(tmp_path_factory.mktemp("rows"), HEADER + "\n".join(rows)))
    assert (stars.velocities.tolist(), stars.radius.tolist()) == ([10, 13, 20, 30], [5, 9, 20])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,2,13,2,5", r"line 6: is a duplicate of .*line 3 \(star a"),
        ("d,1,5,0,5", r"line 6: v_error is 0: must be above zero"),
        ("d,1,5,,5", r"line 6: v_error is missing"),
        ("d,1,1e20,1,5", r"line 6: v is 1e\+20: not a star's velocity"),
        ("b,,21,1,9", r"line 6: star b has several velocities, so each needs its date"),
        ("d,1,5,1,", r"line 6: star d has no position"),
        ("d,1,5,1,-3", r"line 6: radius is -3: must lie between"),
    ],
)
def test_a_bad_row_is_named(row, message, tmp_path):
    with pytest.raises(InputError, match=message):
        loaded(data=csv(tmp_path, HEADER + BASIS_SIZE + row))


def test_a_masked_velocity_is_reported_and_not_used(tmp_path):
    v = MaskedColumn([110, 112, 108, 1e20], mask=[0, 0, 0, 1], unit="km/s")
    result = fitted(data=written(tmp_path, {"star": [1, 2, 3, 4], "v": v, "v_error": [1.0] * 4}, "v.fits"), **SINGLE)
    assert result.diagnostics["stars"] == 3
    assert result.estimates["v_sys"].value == pytest.approx(110, abs=0.5)
    assert result.estimates["r_half"].value is None
    assert "row 4: star 4 has no velocity, so the row is left out" in result.diagnostics["warnings"][0]


def test_gaia_identifiers_keep_every_digit_and_a_blank_is_reported(tmp_path):
    rows = "star,v,v_error\n4000000000000000001,10,1\n4000000000000000002,14,1\n,12,1\n"
    result = dwarf.run({"data": csv(tmp_path, rows)} | SINGLE, tmp_path / "run")
    assert Table.read(tmp_path / "run/stars.ecsv")["star"].tolist() == [4000000000000000001, 4000000000000000002]
    assert "line 4: the star has no name" in result.diagnostics["warnings"][0]


def test_two_tables_are_joined_and_the_sky_becomes_parsecs(tmp_path):
    spectra = csv(tmp_path, "star,mjd,v,v_error,ew\na,1,10,1,2\na,2,13,2,3\nb,1,20,1,4\nc,1,30,1,5\n")
    rows = "star,ra,dec,mag,mag_red\nc,359.8,60,21,20\nb,0,60.05,19,18\nz,9,9,9,9\na,0,60,20,19\n"
    tables = {"data": spectra, "star_data": csv(tmp_path, rows, "more.csv")}
    sample = {"colour_term": 0.5, "ew_slope": 0.64, "horizontal_branch": 19.5}
    stars, _ = loaded(**tables, galaxy={"ra": 0, "dec": 60, "distance": "100000 pc"}, sample=sample)
    np.testing.assert_allclose(stars.radius, 1e5 * np.radians([0, 0.05, 0.1]), rtol=1e-5)
    np.testing.assert_allclose(stars.absolute_magnitude, [-0.5, -1.5, 0.5])
    np.testing.assert_allclose(stars.metallicity[0], [2.5, 3.36, 5.64])
    with pytest.raises(InputError, match=r"need galaxy\.ra, galaxy\.dec and galaxy\.distance"):
        loaded(**tables)
    with pytest.raises(InputError, match=r"line 5: star c has no position"):
        loaded(data=spectra, star_data=csv(tmp_path, "star,radius\na,1\nb,2\n", "more.csv"))
    with pytest.raises(InputError, match=r"line 3: star is 'a': a duplicate"):
        loaded(data=spectra, star_data=csv(tmp_path, "star,radius\na,1\na,2\n", "more.csv"))


def test_stars_that_gaia_lacks_are_kept_unless_its_rows_are_chosen(tmp_path):
    data = csv(tmp_path, HEADER + BASIS_SIZE + "d,1,40,1,7\n")
    rows = "star,pmra,pmdec,pmra_error,pmdec_error,feh\nc,3,0,1,1,-3\nb,2,0,1,1,-2\nd,4,0,1,1,-1\n"
    gaia = csv(tmp_path, rows, "gaia.csv")
    stars, warnings = loaded(data=data, star_data=gaia)
    np.testing.assert_array_equal(
        [stars.proper_motion[0], stars.metallicity[0]], [[np.nan, 2, 3, 4], [np.nan, -2, -3, -1]]
    )
    assert "gaia.csv lacks 1 of the stars, such as a" in warnings[0]
    assert loaded(data=data, star_data=gaia | {"where": ["pmra > 2.5"]})[0].labels.tolist() == ["c", "d"]
    with pytest.raises(InputError, match=r"line 2: star a is not in .*gaia\.csv, nor is any other"):
        loaded(data=data, star_data=csv(tmp_path, "star,mag\nx,20\n", "gaia.csv"))


def test_names_that_differ_only_in_spelling_are_pointed_out(tmp_path):
    _, warnings = loaded(data=csv(tmp_path, "star,v,v_error,instrument\nSeg 1,1,1,MIKE\nseg1,2,1,mike\nb,3,1,mike\n"))
    assert "'Seg 1' and 'seg1' count as two stars" in warnings[0]
    assert "'MIKE' and 'mike' count as two instruments" in warnings[1]


def test_stars_are_chosen_whole_and_tables_count_as_instruments(tmp_path):
    data = csv(tmp_path, HEADER + BASIS_SIZE) | {"star_where": ["radius < 10"]}
    extra = {"mike": csv(tmp_path, HEADER + "b,9,22,1,9\nd,9,5,1,3\n", "mike.csv")}
    stars, warnings = loaded(data=data, extra_data=extra, sample={"exclude": ["d", "typo"]})
    assert (stars.velocities.tolist(), stars.instruments, stars.instrument_flags.tolist()) == (
        [10, 13, 20, 22],
        ["mike"],
        [[0, 0, 0, 1]],
    )
    assert "sample.exclude names typo" in warnings[0]


def test_a_colour_cut_keeps_the_stars_in_its_polygons_and_those_with_no_colour(tmp_path):
    rows = "a,1,1,1,20,19.5\na,2,1,1,,\nb,1,2,1,20,19.2\nc,1,3,1,18,18.1\nd,1,4,1,20,\ne,1,5,1,21.5,21\n"
    data = csv(tmp_path, "star,mjd,v,v_error,mag,mag_red\n" + rows)
    cut = [[[0.3, 21], [0.6, 21], [0.7, 17]], [[-0.3, 17.5], [-0.3, 18.5], [0, 18.5], [0, 17.5]]]
    stars, _ = loaded(data=data, sample={"colour_cut": cut})
    assert (stars.labels.tolist(), stars.epochs.tolist()) == (["a", "c", "d"], [2, 1, 1])
    assert "1 seen more than once, 0 with positions" in stars.described()
    with pytest.raises(InputError, match=r"sample\.colour_cut: holds no star"):
        loaded(data=data, sample={"colour_cut": [[corner[::-1] for corner in cut[0]]]})


def test_magnitudes_are_never_taken_at_an_unstated_distance(tmp_path):
    stars, warnings = loaded(data=csv(tmp_path, "star,v,v_error,mag\na,1,1,20\nb,2,1,\n"))
    assert np.isnan(stars.absolute_magnitude).all()
    assert "galaxy.distance is not given" in warnings[0]


def test_a_mock_copies_a_tables_dates_errors_and_positions(tmp_path):
    mock = {"copy_data": True, "members_where": ["v < 25"], "sigma": 0, "binary_fraction": 0, "v_sys": 900}
    table = dwarf.mock_table({"data": csv(tmp_path, HEADER + BASIS_SIZE), "mock": mock})
    assert [table[name].tolist() for name in ("mjd", "v_error", "radius")] == [
        [1, 2, 1, 1],
        [1, 2, 1, 1],
        [5, 5, 9, 20],
    ]
    assert (abs(table["v"] - 900) < 8).tolist() == table["member"].tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"priors": {"sigma": [5, 1]}}, r"priors\.sigma: must be a fixed number, a range"),
        ({"priors": {"scale_radius": [0, 9]}}, r"priors\.scale_radius: must be positive"),
        ({"priors": {"vsys": [0, 9]}}, r"did you mean 'v_sys'"),
        ({"variants": {"a": {"model": {"profile": "king"}}}}, r"variants\.a\.model\.profile: "),
        ({"variants": {"a": {"data": {"file": "x"}}}}, r"variants\.a: cannot change `file`"),
        ({"report": {"size_from": "full"}}, r"size_from must be one of main"),
        ({"galaxy": {"ra": 3}}, r"needs all of ra, dec and distance"),
    ],
)
def test_bad_settings_are_named(tables, message):
    with pytest.raises(InputError, match=message):
        dwarf.Settings.of(tables)


@pytest.mark.parametrize(("mag", "distance"), [([19, 21], 23_000), ([19, 21], 0.023), ([0.5, 4], 23)])
def test_magnitudes_that_no_stars_have_are_refused(mag, distance, tmp_path):
    data = written(tmp_path, {"star": ["a", "b"], "v": [1.0, 2.0], "v_error": [1.0, 1.0], "mag": mag})
    with pytest.raises(InputError, match=r"galaxy\.distance: .* absolute magnitudes from"):
        loaded(data=data, galaxy={"distance": distance})


SPECTRA = {"star": [1, 2, 3], "v": [10.0, 12, 15], "v_error": [1.0] * 3}
VIZIER = {"RA_ICRS": [10.0] * 3, "DE_ICRS": [0.1, 0.2, 0.3], "Gmag": [19.0] * 3, "pmRA": [1.0, 2, 3], "pmDE": [4.0] * 3}
VIZIER |= {"e_pmRA": [0.1] * 3, "e_pmDE": [0.2] * 3, "pmRApmDEcor": [0.5] * 3}
CENTRE = {"ra": 10, "dec": 0, "distance": 100}


def test_gaias_table_is_joined_under_viziers_names_but_its_g_is_not_taken_for_v():
    ids = 4000000000000000001 + np.arange(3)
    tables = {"data": {"file": {"source_id": ids, "v": SPECTRA["v"], "v_error": SPECTRA["v_error"]}}}
    stars, _ = loaded(**tables, star_data={"file": VIZIER | {"Source": ids}}, galaxy=CENTRE)
    np.testing.assert_allclose(stars.radius, 1e5 * np.radians([0.1, 0.2, 0.3]))
    assert stars.proper_motion[:, 2].tolist() == [3, 4, 0.1, 0.2, 0.5]
    assert np.isnan(stars.absolute_magnitude).all()


def test_viziers_positions_give_way_to_a_tables_own_and_need_no_centre():
    assert loaded(data={"file": SPECTRA | VIZIER | {"radius": [5, 6, 7]}}, galaxy=CENTRE)[0].radius.tolist() == [
        5,
        6,
        7,
    ]
    assert loaded(data={"file": SPECTRA | VIZIER})[0].radius is None
    named = {"file": SPECTRA | VIZIER | {"radius": [5, 6, 7]}, "columns": {"ra": "RA_ICRS", "dec": "DE_ICRS"}}
    assert loaded(data=named, galaxy=CENTRE)[0].radius[0] == pytest.approx(1e5 * np.radians(0.1))


def test_a_column_of_references_is_not_taken_for_the_stars_names():
    with pytest.raises(InputError, match=r"star \(column Source\) is '1': not a Gaia source_id"):
        loaded(data={"file": {"Source": [1, 1, 2], "mjd": [1, 2, 3], "v": [1.0, 2, 3], "v_error": [1.0] * 3}})


def test_a_bad_row_in_memory_is_named_by_its_index():
    with pytest.raises(InputError, match=r"<dict>, row 2 \(index 1\): star 2 has no position"):
        loaded(data={"file": SPECTRA | {"radius": [1, np.nan, 3]}})


def test_further_tables_need_spectra():
    with pytest.raises(InputError, match="need a table of spectra"):
        dwarf.fit(None, {"star_data": {"file": SPECTRA}}, quiet=True)
