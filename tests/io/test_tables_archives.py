"""Nulls in FITS, journals' tables, queries that were cut short, names with #, and true and false."""

import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from numpy.testing import assert_allclose, assert_array_equal

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, cautions_to, read_table

NAN = np.nan
LABEL = Column(kind="label")
STARS = {"star": LABEL, "v": Column("km/s")}


@pytest.fixture
def read(tmp_path):
    """The rows, and the warnings that they drew."""

    def read(content, wanted=STARS, **options):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        said = []
        with cautions_to(said.append):
            return read_table(TableSource(tmp_path / "t", **options), wanted), said

    return read


def fits_bytes(extension, form, cells, **cards):
    """One column, v, byte for byte as another program would write it."""
    header = {"XTENSION": extension, "BITPIX": 8, "NAXIS": 2, "NAXIS1": cells.itemsize, "NAXIS2": len(cells)}
    header |= {"PCOUNT": 0, "GCOUNT": 1, "TFIELDS": 1, "TTYPE1": "v", "TFORM1": form, "TUNIT1": "m/s"}
    header |= {"TBCOL1": 1} if extension == "TABLE" else {}
    text = fits.PrimaryHDU().header.tostring() + fits.Header(header | cards).tostring()
    return text.encode() + cells.tobytes().ljust(2880, b" " if extension == "TABLE" else b"\0")


def ascii_cells(*cells):
    return np.array([cell.rjust(6) for cell in cells], "S6")


FITS_NULLS = {
    "blank integer": ("TABLE", "I6", ascii_cells("0", "", "7"), {}),
    "blank float": ("TABLE", "F6.1", ascii_cells("0.0", "", "7.0"), {}),
    "integer's TNULL": ("TABLE", "I6", ascii_cells("0", "-99", "7"), {"TNULL1": "-99"}),
    "stars as TNULL": ("TABLE", "I6", ascii_cells("0", "***", "7"), {"TNULL1": "***"}),
    "NaN as TNULL": ("TABLE", "F6.1", ascii_cells("0.0", "NaN", "7.0"), {"TNULL1": "NaN"}),
    "INDEF as TNULL": ("TABLE", "D6.1", ascii_cells("0.0D0", "INDEF", "0.7D1"), {"TNULL1": "INDEF"}),
    "scaled blank": ("TABLE", "I6", ascii_cells("-2", "", "12"), {"TSCAL1": 0.5, "TZERO1": 1}),
    "binary TNULL": ("BINTABLE", "I", np.array([0, -99, 7], ">i2"), {"TNULL1": -99}),
    "TNULL is unscaled": ("BINTABLE", "J", np.array([-2, 7, 12], ">i4"), {"TNULL1": 7, "TSCAL1": 0.5, "TZERO1": 1}),
    "unsigned": ("BINTABLE", "I", np.array([-32768, 32767, -32761], ">i2"), {"TNULL1": 32767, "TZERO1": 32768}),
    "signed byte": ("BINTABLE", "B", np.array([128, 0, 135], "u1"), {"TNULL1": 0, "TZERO1": -128}),
    "binary NaN": ("BINTABLE", "E", np.array([0, NAN, 7], ">f4"), {}),
    "float's TNULL": ("BINTABLE", "E", np.array([0, -9.9, 7], ">f4"), {"TNULL1": -9.9}),
}


@pytest.mark.parametrize("kind", FITS_NULLS)
def test_every_null_of_fits_is_missing(read, kind, tmp_path):
    *table, cards = FITS_NULLS[kind]
    wanted = {"v": Column("km/s")}
    assert_allclose(read(fits_bytes(*table, **cards), wanted)[0]["v"], [0, NAN, 0.007])
    if kind != "float's TNULL":  # against the standard, so astropy's data do not keep it
        with warnings.catch_warnings(action="ignore"):
            data = fits.getdata(tmp_path / "t")
        assert_allclose(read_table(TableSource.of(data), wanted)["v"], [0, NAN, 0.007])


def test_null_logicals_and_strings_of_fits(read):
    logical = fits_bytes("BINTABLE", "L", np.array([b"T", b"\0", b"F"]))
    assert read(logical, {"v": LABEL})[0]["v"].tolist() == ["True", "", "False"]
    assert read(logical, {"v": LABEL}, where=["v != T"])[0].origins.tolist() == [3]
    assert read(fits_bytes("BINTABLE", "2A", np.array([b"a", b"  "])), {"v": LABEL})[0]["v"].tolist() == ["a", ""]
    named = fits_bytes("TABLE", "A6", ascii_cells("007", "none"), TNULL1="none")
    assert read(named, {"v": LABEL})[0]["v"].tolist() == ["007", ""]


def test_astropys_masked_unsigned_integers(tmp_path):
    Table({"v": MaskedColumn(np.uint16([0, 1, 7]), mask=[0, 1, 0])}).write(tmp_path / "t.fits")
    assert_array_equal(read_table(TableSource(tmp_path / "t.fits"), {"v": Column()})["v"], [0, NAN, 7])


RULE = "-" * 80
JOURNAL = f"""Title: Heights of 3 stars
Table: star z v
{"=" * 80}
Byte-by-byte Description of file: table1.txt
{RULE}
   Bytes Format Units  Label Explanations
{RULE}
   1-  3 I3     ---    star  Name
   5- 10 F6.1   pc     z     ?=-99 Height
  12- 16 I5     m/s    v     *?=99999 Velocity (1)
{RULE}
Note (1): 1 2 3
{RULE}
007  800.0  1500
  8  -99.0 99999

  9 -200.0
"""
IPAC = """\\fixlen = T
\\ star z v
|star|     z|     v|
| int|double|   int|
|    |    pc|   m/s|
|null|   -99|  null|
  007  800.0   1500
    8  -99.0   null

    9 -200.0   null
"""
HEIGHTS = STARS | {"z": Column("kpc")}


@pytest.mark.parametrize("text", [JOURNAL, IPAC], ids=["journal", "IPAC"])
@pytest.mark.parametrize("columns", [{}, {"star": 1, "z": 2, "v": 3}])
@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: gzip.compress(("\ufeff" + text).replace("\n", "\r\n").encode())]
)
def test_fixed_width_tables_keep_units_nulls_and_lines(read, text, columns, saved):
    rows, _ = read(saved(text), HEIGHTS, columns=columns)
    assert rows["star"].tolist() == ["007", "8", "9"]
    assert_allclose([rows["z"], rows["v"]], [[0.8, NAN, -0.2], [1.5, NAN, NAN]])
    assert rows.origins[-1] == text.count("\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOURNAL.replace("800.0", "8OO.0"), "line 14: z is '8OO.0': not a number"),
        (JOURNAL.replace("9 -200.0", "9-1200.0"), "line 17: z spills out of characters 5 to 10"),
        (IPAC.replace("9 -200.0", "9-1200.0"), "line 10: z spills"),
        (IPAC.replace("double", "triple"), "damaged or incomplete IPAC"),
        (JOURNAL[: JOURNAL.index("007")], "no rows"),
    ],
)
def test_faults_in_fixed_width_tables(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, HEIGHTS)


@pytest.mark.parametrize("form", ["ascii.mrt", "ascii.ipac", "ascii.fixed_width"])
def test_fixed_width_tables_as_astropy_writes_them(tmp_path, form):
    Table({"z": [800.0, -200.0], "v": [1.5, 2]}, units={"z": "pc"}).write(tmp_path / "t", format=form)
    rows = read_table(TableSource(tmp_path / "t"), {"z": Column("pc" if "fixed" in form else "kpc"), "v": Column()})
    assert_allclose([rows["z"], rows["v"]], [np.array([0.8, -0.2]) * (1000 if "fixed" in form else 1), [1.5, 2]])


def test_a_published_journal_table_agrees_with_astropy(shared):
    file = shared / "data/dwarfs/centaurus1_heiger2024.mrt"
    wanted = {"source_id": LABEL, "vhel": Column("m/s"), "FeH": Column(), "EW-1-58881.3": Column("Angstrom")}
    rows, table = read_table(TableSource(file), wanted), Table.read(file, format="ascii.mrt")
    assert (len(rows), rows["vhel"][0], rows["source_id"][0]) == (62, 100_100, "6146269999268293760")
    for name in ("FeH", "EW-1-58881.3"):
        assert_allclose(rows[name], table[name].filled(NAN))


@pytest.mark.parametrize("place", ["<TABLE", "</RESOURCE", "</VOTABLE"])
@pytest.mark.parametrize("status", ["OK", "OVERFLOW", "ERROR"])
def test_a_query_that_was_cut_short(read, tmp_path, place, status):
    Table({"star": ["a"], "v": [1.0]}).write(tmp_path / "t.vot", format="votable")
    text = (tmp_path / "t.vot").read_text().replace(place, f'<INFO name="QUERY_STATUS" value="{status}"/>{place}', 1)
    rows, said = read(text)
    assert (len(rows), [f"marked {status}" in text for text in said]) == (1, [True] * (status != "OK"))


def test_outside_a_method_cautions_are_pythons_warnings(tmp_path):
    (tmp_path / "t").write_text("star\tv\na\t1\n#INFO\tQUERY_STATUS=OVERFLOW\n")
    with pytest.warns(UserWarning, match="cut the query short"):
        read_table(TableSource(tmp_path / "t"), STARS)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("names", [["#1", "B", "#3"], ["#1", "#2", "#3b"], ["2M14", "#2", "C"]])
@pytest.mark.parametrize("header", ["#1 of 2 tables from run 5\nstar,v\n", "#star,v\n", ""])
def test_stars_named_with_a_hash_are_read(read, separator, names, header):
    text = header + "".join(f"{name},{v}.5\n" for v, name in enumerate(names)) + "# 4,5\n"
    rows, said = read(text.replace(",", separator), columns={} if header else {"star": 1, "v": 2})
    assert (rows["star"].tolist(), rows["v"].tolist(), said) == (names, [0.5, 1.5, 2.5], [])


@pytest.mark.parametrize("rows", ["#1,5\n2,6\n#3,7\n", "#A1,5\nA2,6\n#A3,7\n"])
def test_rows_that_may_be_commented_out_are_counted(read, rows):
    found, (said,) = read("star,v\n" + rows)
    assert found["v"].tolist() == [6]
    assert "left out as comments: 2, the first on line 2" in said


def test_a_line_that_numbers_the_columns_is_a_comment(read):
    rows, said = read("star v\n#1 2\nA 5\n")
    assert (rows["v"].tolist(), said) == ([5], [])


@pytest.mark.parametrize("truths", ["True False", "TRUE FALSE", "true false", "T F", "1 0", "1.0 0.0", "yes no"])
@pytest.mark.parametrize("where", ["rrl != true", "rrl == False", "rrl != 'TRUE'"])
def test_true_and_false_in_any_spelling(read, truths, where):
    text = "star,v,rrl\nA,1,{}\nB,2,{}\n".format(*truths.split())
    assert read(text, where=[where])[0]["v"].tolist() == [2]


@pytest.mark.parametrize("dtype", [bool, "boolean", object, int])
def test_true_and_false_in_memory(dtype):
    frame = pd.DataFrame({"v": [1, 2], "rrl": pd.Series([True, False]).astype(dtype)})
    source = TableSource.of(frame)
    source = TableSource(source.file, where=["rrl != true"], in_memory=source.in_memory)
    assert read_table(source, {"v": Column()})["v"].tolist() == [2]


def test_a_condition_that_misses_by_its_case_says_so(read):
    rows, (said,) = read("star,v,kind\nA,1,RRL\nB,2,RGB\n", where=["kind != rrl"])
    assert len(rows) == 2
    assert "removes no row, since the file spells it 'RRL'" in said
