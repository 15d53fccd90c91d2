"""Names, units, missing values, filters and binary formats."""

import gzip
import subprocess
import sys

import astropy.units as u
import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, read_table

LABEL = Column(kind="label")
IDS = [4000000000000000001, 4000000000000000002]


@pytest.fixture
def read(tmp_path):
    def read(text, wanted, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(TableSource(tmp_path / "t.csv", **options), wanted)

    return read


def test_importing_is_cheap():
    code = "import sys, hpcgal.io.tables; sys.exit('astropy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("heading", "unit", "expected"),
    [
        ("v[kms]", "m/s", 2000),
        ("V (KM/S)", "m/s", 2000),
        ("v [masyr]", "arcsec/yr", 0.002),
        ("v[mas.yr**-1]", "arcsec/yr", 0.002),
        ("v (1e10 Msun)", "Msun", 2e10),
        ("v (degrees)", "arcmin", 120),
        ("v (h)", "deg", 30),
        ("v (J2000)", "deg", 2),
        ("v_pc", "kpc", 0.002),
        ("v_km_per_s", "m/s", 2000),
        ("v[%]", "", 0.02),
        ("v[dex]", "", 2),
        ("v[]", "kpc", 2),
        ("v", "kpc", 2),
    ],
)
def test_units_in_names(read, heading, unit, expected):
    for columns in ({}, {"v": heading}):
        assert_allclose(read(f"a,{heading}\n1,2\n", {"v": Column(unit)}, columns=columns)["v"], [expected])


def test_given_units_fill_in_or_agree(read):
    wanted = dict.fromkeys("xyz", Column("kpc"))
    rows = read("x,y[pc],z[helio]\n1,2,3\n", wanted, units=dict.fromkeys("xyz", "pc"))
    assert_allclose([rows[name][0] for name in "xyz"], [0.001, 0.002, 0.003])


@pytest.mark.parametrize(
    ("heading", "options", "message"),
    [
        ("size[pc]", {"units": {"size": "kpc"}}, 'unit as pc, but data.units.size = "kpc"'),
        ("size[km/s]", {}, "km/s, cannot be converted to kpc"),
        ("size[cubits]", {}, "'cubits' is not understood.*data.units.size"),
        ("size", {"units": {"size": "cubits"}}, "is not a unit"),
        ("size", {"columns": {"sise": "a"}}, "data.columns.sise. Did you mean 'size'"),
        ("size", {"units": {"sise": "pc"}, "section": "extra_data.b"}, "extra_data.b.units.sise"),
        ("size", {"columns": {"size": 0}}, "numbered from 1 to 2"),
        ("size", {"columns": {"size": "other"}}, "no column 'other'"),
        ("size", {"where": ["sise > 1"]}, "no column 'sise'.*Did you mean 'size'"),
        ("size", {"where": ["size > 5"]}, "no row is left after 'size > 5'"),
        ("size", {"where": ["size > a"]}, "needs a number"),
        ("size", {"where": ["size != 1 and a == 1"]}, "one comparison at a time"),
        ("size", {"where": ["print(1)"]}, "NAME OPERATOR VALUE"),
    ],
)
def test_faults_in_the_request(read, heading, options, message):
    with pytest.raises(InputError, match="t.csv.*" + message):
        read(f"a,{heading}\n1,2\n", {"a": Column(), "size": Column("kpc", required=False)}, **options)


def test_absent_file_and_folder(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(TableSource(tmp_path / "no.csv"), {"x": Column()})
    with pytest.raises(InputError, match="cannot be read"):
        read_table(TableSource(tmp_path), {"x": Column()})


def test_exact_case_wins_and_optional_columns_may_be_absent(read):
    rows = read("r,R\n1,2\n", {"R": Column(), "r": Column(), "ew": Column(required=False)})
    assert (rows["r"][0], rows["R"][0], "ew" in rows) == (1, 2, False)


def test_markers_apply_before_units_and_negative_parallaxes_are_kept(read):
    text = "id,parallax[arcsec]\na,2\nb,0\nc,-0.3\nd,NaN\ne,\n-99,-99.0\nNA,NA\n"
    rows = read(text, {"id": LABEL, "parallax": Column("mas")}, missing=[-99.0, "NA"])
    assert_allclose(rows["parallax"], [2000, 0, -300] + [np.nan] * 4)
    assert rows["id"].tolist() == [*"abcde", "", ""]


def test_gaia_identifiers_keep_every_digit(read):
    text = f"source_id,x\n{IDS[0]},1\n{IDS[1]},2\n,3\n"
    rows = read(text, {"source_id": LABEL})
    assert rows["source_id"].tolist() == [*map(str, IDS), ""]
    with pytest.raises(InputError, match="line 4: source_id is missing: each star needs one"):
        rows.require(rows["source_id"] != "", "source_id", "each star needs one")
    assert read(text, {"x": Column()}, where=[f"source_id == {IDS[1]}"])["x"].tolist() == [2]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["r > 1.5"], [2, 3]),
        (["R>1.5"], [2, 3]),
        (["dist <= 2000"], [1, 2]),
        (["gal == TucIV"], [1, 3]),
        (["Gal != 'TucIV'"], [2]),
        (["Gal startswith Tuc", "r != 1"], [3]),
        (["Gal endswith II"], [2]),
        (["<HV> < 15"], [1]),
        (["<HV> != 10"], [2]),
        (["Gal contains u", "[Fe/H] >= -1"], [2, 3]),
    ],
)
def test_where(read, where, kept):
    text = "Gal,dist[pc],<HV>,[Fe/H]\nTucIV,1000,10,-2\nGru II,2000,20,-1\nTucIV,3000,,0\n,,,bad\n"
    rows = read(text, {"r": Column("kpc")}, columns={"r": "dist"}, where=where)
    assert rows["r"].tolist() == kept
    assert (rows.filtered, rows.place(0)) == (4 - len(kept), f"{rows.file}, line {kept[0] + 1}")


def test_whole_numbers_are_one_label_however_saved(read):
    rows = read("plate\n12\n12.0\nv1.0\n", {"plate": LABEL})
    assert rows["plate"].tolist() == ["12", "12", "v1.0"]


def test_require_names_the_first_bad_row(read):
    rows = read("a,err\n1,1\n\n2,-0.5\n3,0\n4,\n", {"e": Column()}, columns={"e": "err"})
    rows.require(np.ones(4, bool), "e", "unused")
    with pytest.raises(InputError, match=r"line 4: e \(column err\) is -0.5: must be positive \(2 more rows"):
        rows.require(rows["e"] > 0, "e", "must be positive")


@pytest.mark.parametrize(
    ("heading", "value", "units", "degrees"),
    [
        ("ra", "01:30:00", {"ra": "hourangle"}, 22.5),
        ("ra", "01 30 00", {"ra": "deg"}, 1.5),
        ("ra", "1h30m00.0s", {}, 22.5),
        ("ra[h:m:s]", "01:30:00", {}, 22.5),
        ("ra (hours)", "01:30:00", {"ra": "hourangle"}, 22.5),
    ],
)
def test_sexagesimal(read, heading, value, units, degrees):
    wanted = {"ra": Column("deg"), "dec": Column("deg")}
    rows = read(f"{heading},dec,n\n{value},-00:30:36,1\n,,2\n", wanted, units=units)
    assert_allclose([rows["ra"], rows["dec"]], [[degrees, np.nan], [-0.51, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ra\n01:30:00\n", "line 2.*hours or degrees.*data.units.ra"),
        ("ra[h]\n01:30:00\n22.5\n", "line 3.*not a sexagesimal"),
        ("ra[h]\n01:30:00\n01:75:00\n", "line 3.*not a sexagesimal"),
        ("ra[h]\n150:30:00\n", "line 2.*more than a full turn"),
    ],
)
def test_doubtful_angles(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, {"ra": Column("deg")})


@given(st.sampled_from("+-"), st.integers(0, 89), st.integers(0, 59), st.integers(0, 599))
def test_declinations_agree_with_astropy(tmp_path_factory, sign, degrees, minutes, tenths):
    from astropy.coordinates import Angle

    text = f"{sign}{degrees:02}:{minutes:02}:{tenths / 10:04.1f}"
    file = tmp_path_factory.getbasetemp() / "dec.csv"
    file.write_text(f"n,dec\n1,{text}\n")
    assert_allclose(read_table(TableSource(file), {"dec": Column("deg")})["dec"], Angle(text, "deg").deg)


@pytest.mark.parametrize(
    "options",
    [
        {"format": "fits"},
        {"format": "fits", "serialize_method": "data_mask"},
        {"format": "votable"},
        {"format": "votable", "tabledata_format": "binary2"},
        {"format": "ascii.ecsv"},
        {"format": "ascii.ecsv", "serialize_method": "data_mask"},
        {"format": "hdf5", "path": "survey/stars", "serialize_meta": True},
    ],
    ids=str,
)
def test_masks_survive_units_in_every_format(tmp_path, options):
    file, mask = tmp_path / "table", [False, False, False, True]
    table = Table()
    table["v"] = MaskedColumn([110e3, 112e3, 108e3, 1e20], mask=mask, unit="m/s")
    table["id"] = MaskedColumn([*IDS, 3, 4], mask=mask)
    table["name"] = ["a b", "c", "d", "e"]
    table["mass"] = np.ones(4) * u.Unit("1e10 kg")
    table.write(file, **options)
    wanted = {"v": Column("km/s"), "id": LABEL, "name": LABEL, "mass": Column("kg")}
    rows = read_table(TableSource(file), wanted)
    assert_allclose(rows["v"], [110, 112, 108, np.nan])
    assert_allclose(rows["mass"], 1e10)
    assert rows["id"].tolist() == [*map(str, IDS), "3", ""]
    assert rows["name"].tolist() == ["a b", "c", "d", "e"]


def test_big_endian_fits_among_other_tables(tmp_path):
    file = tmp_path / "t.fits"
    stars = Table({"a": np.arange(5, dtype=">f8"), "b": np.array([0.5, -9.9, 0.95, 2, 3], ">f4")})
    stars["id"], stars["pos"] = np.array(IDS[:1] * 5, float), np.ones((5, 3))
    hdus = [fits.PrimaryHDU(), fits.table_to_hdu(Table({"log": [1]})), fits.table_to_hdu(stars)]
    fits.HDUList(hdus).writeto(file)
    whole = file.read_bytes()
    file.write_bytes(gzip.compress(whole))
    rows = read_table(TableSource(file, missing=[-9.9], where=["b != 0.95"]), {"a": Column(), "b": Column()})
    assert rows["a"].dtype == rows["b"].dtype == np.dtype("=f8")
    assert_array_equal([rows["a"], rows["b"]], [[0, 3, 4], [0.5, 2, 3]])
    assert rows.place(1) == f"{file}, row 4"
    for wanted, message in [({"id": LABEL}, "lost digits"), ({"pos": Column()}, "several values")]:
        with pytest.raises(InputError, match=message):
            read_table(TableSource(file), wanted)
    file.write_bytes(whole[:-2800])
    with pytest.raises(InputError, match="damaged or incomplete FITS"):
        read_table(TableSource(file), {"a": Column()})


def test_text_among_a_votables_numbers_is_refused(tmp_path):
    file = tmp_path / "t.vot"
    Table({"x": [1.5, 2.5]}).write(file, format="votable")
    file.write_text(file.read_text().replace("2.5", "2,5"))
    with pytest.raises(InputError, match=r"line \d+: '2,5' is not a number"):
        read_table(TableSource(file), {"x": Column()})


def test_hdf5_group_of_datasets(tmp_path):
    source = TableSource(tmp_path / "t.h5")
    with h5py.File(source.file, "w") as root:
        root.update({"stars/x": [1e3, 2e3], "stars/name": ["α", "b"], "stars/bins": [1], "gas/x": [1.0]})
        root["stars/x"].attrs["units"] = "pc"
    rows = read_table(source, {"x": Column("kpc"), "name": LABEL})
    assert (rows["x"].tolist(), rows["name"].tolist()) == ([1, 2], ["α", "b"])
    with pytest.raises(InputError, match=r"several tables.*/gas.*/stars"):
        read_table(source, {"x": Column()})
    with pytest.raises(InputError, match="differ in length"):
        read_table(source, {"x": Column(), "bins": Column()})


def test_a_position_that_the_header_contradicts_is_refused(read):
    wanted = {"v_mean": Column(required=False), "v_sigma": Column()}
    with pytest.raises(InputError, match="v_sigma = 1, but that column is headed 'v_mean', and column 2"):
        read("v_mean,v_sigma\n50,100\n", wanted, columns={"v_sigma": 1})
    assert read("better,v_sigma\n50,100\n", wanted, columns={"v_sigma": 1})["v_sigma"].tolist() == [50]


@pytest.mark.parametrize(
    ("header", "columns", "expected"), [("x,Plx", {}, 2), ("parallax,Plx", {}, 1), ("x,Plx", {"parallax": "x"}, 1)]
)
def test_an_alias_counts_only_if_our_name_and_the_users_are_absent(tmp_path, header, columns, expected):
    (file := tmp_path / "stars.csv").write_text(f"{header}\n1,2\n")
    rows = read_table(TableSource(file, columns), {"parallax": Column("mas", aliases=("plx_value", "Plx"))})
    assert rows["parallax"].tolist() == [expected]


@pytest.mark.parametrize("dtype", ["S8", h5py.string_dtype()])
def test_hdf5_labels_are_text(tmp_path, dtype):
    with h5py.File(file := tmp_path / "stars.h5", "w") as root:
        root["plain"], root["greek"] = (np.array([b"thin ", word.encode()], dtype) for word in ("b", "α"))
    rows = read_table(TableSource(file), dict.fromkeys(["plain", "greek"], Column(kind="label")))
    assert (rows["plain"].tolist(), rows["greek"].tolist()) == (["thin", "b"], ["thin", "α"])


@pytest.mark.parametrize(("header", "units"), [("v [m/s],v_error", {}), ("v,v_error", {"v": "m/s"})])
def test_an_error_needs_a_unit_if_its_value_has_another_than_ours(tmp_path, header, units):
    (file := tmp_path / "stars.csv").write_text(f"{header}\n5000,2000\n")
    wanted = dict.fromkeys(["v", "v_error"], Column("km/s"))
    with pytest.raises(InputError, match=r'v is in m/s, but v_error has no unit.*data.units.v_error = "m/s"'):
        read_table(TableSource(file, units=units), wanted)
    assert read_table(TableSource(file, units=units | {"v_error": "m/s"}), wanted)["v_error"].item() == 2
