"""Text tables as people save and type them."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hpcgal.errors import InputError
from hpcgal.io.tables import Column, TableSource, read_table

WANTED = {"star": Column(kind="label"), "v": Column("km/s"), "v_error": Column("km/s")}
BY_POSITION = {"star": 1, "v": 2, "v_error": 3}
CLEAN = "star,v,v_error\n004,-46.8,4.6\nB2,208.5,2\n"
ECSV = """# %ECSV 1.0
# ---
# datatype:
# - {name: star, datatype: string}
# - {name: v, unit: km / s, datatype: float64}
# - {name: v_error, datatype: float64}
star v v_error
"""


def read(folder, content, wanted=WANTED, **options):
    file = folder / "stars.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(TableSource(file, **options), wanted)


def assert_clean(rows):
    assert {name: rows[name].tolist() for name in rows} == {
        "star": ["004", "B2"],
        "v": [-46.8, 208.5],
        "v_error": [4.6, 2],
    }


WITH_HEADER = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "comma and space": CLEAN.replace(",", ", "),
    "comma and tab": CLEAN.replace(",", ",\t"),
    "aligning tabs": "star\tv\tv_error\n004\t\t-46.8\t4.6\nB2\t\t208.5\t2\n",
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "capitals": CLEAN.replace("star,v,v_error", " Star , V , V Error"),
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Segue 1, run 3\nExported 2024-01-05\n\n" + CLEAN,
    "padded title": "Stars,,\n" + CLEAN,
    "comments": "# star, v and more; 20 °C\n" + CLEAN.replace("B2", "#A1,0,0\nB2") + "# end",
    "header behind #": "# Segue\n# " + CLEAN.replace(",", " ").replace("\n", "\n# in km/s\n", 1),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "one trailing separator": CLEAN.replace("4.6", "4.6,"),
    "quoted": '"star","v","v_error"\n"004","-46.8","4.6"\n"B2", "208.5", "2"\n',
    "units in names": "star v (km/s) v_error [km s-1]\n004 -46.8 4.6\nB2 208.5 2\n",
    "row of units": "star\tv\tv_error\n \tkm/s\tkm/s\n----\t---\t---\n004\t-46.8\t4.6\nB2\t208.5\t2\n",
    "row of dashes": CLEAN.replace("\n", "\n,-,-\n", 1),
    "typeset and Fortran numbers": "star v v_error\n004 −46.8 4.6D0\nB2 +2.085E2 2. # odd\n",
    "note over two lines": 'star,v,v_error,note\n004,-46.8,4.6,"one,\ntwo"\nB2,208.5,2,5" off\n',
    "ECSV": ECSV + "004 -46.8 4.6\nB2 208.5 2\n",
}


@pytest.mark.parametrize("columns", [{}, BY_POSITION], ids=["by name", "by position"])
@pytest.mark.parametrize("form", WITH_HEADER)
def test_every_form_gives_the_same_values(tmp_path, form, columns):
    assert_clean(read(tmp_path, WITH_HEADER[form], columns=columns))


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "\t\t", " "])
@pytest.mark.parametrize("above", ["", "Stars\n", "# run 3 of 4\n", "Table 2\n\n"])
def test_headerless_files_keep_their_first_row(tmp_path, separator, above):
    body = CLEAN.partition("\n")[2].replace(",", separator)
    assert_clean(read(tmp_path, above + body, columns=BY_POSITION))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3\n4,5,6\n", r"no header.*\n\[data.columns\]\nstar = 1\nv = 2\nv_error = 3"),
        ("star;v;v_error\nA;1,5;2\n", "line 2: v is '1,5'.*decimal comma"),
        ("star v v_error\nA 1,5 2,5\n", "line 2: v is '1,5'.*decimal comma"),
        ("star,v,v_error\nA,1,5,2,5\nB,1,5,2,5\n", "line 2: this row has 5 values.*names 3.*decimal point"),
        (CLEAN + "\nC,1\n", "line 5: this row has 2 values"),
        ("star,v,v_error\nC,1\nA,1,2\nB,1,2\n", "line 2: this row has 2 values"),
        (CLEAN + "C,n/a,1\nD,?,1\n", r"line 4: v is 'n/a'.*data.missing = \[\"n/a\"\] \(1 more row"),
        (CLEAN + "C,1_0,1\n", "line 4: v is '1_0': not a number"),
        (CLEAN + '"C,1,1\nD,1,1\n', "line 4: quotes do not pair up"),
        ('star,v,v_error,note\nA,1,2,"oops\nB,1,2,\n', "line 2: quotes do not pair up"),
        ("star,v,v_error,v\nA,1,2,3\n", r"line 1: the name 'v' fits.*2 \(v\) and 4 \(v\)"),
        ("star,v,v_eror\nA,1,2\n", "no column 'v_error'. Did you mean 'v_eror'.*star, v, v_eror"),
        ("star,v,v_error\n4.00001E+18,1,2\n", "line 2: star.*lost digits"),
        (ECSV + "A 1 2\nB x 2\n", "line 9: v is 'x'"),
        (ECSV.replace("star v v_error", "star v_error v") + "A 1 2\n", "line 7: the ECSV header promises"),
        (ECSV.replace("}", "", 1) + "A 1 2\n", "ECSV header above line 7 is damaged"),
        (CLEAN + "Total,161.7,6.6\n", "line 4: this looks like a row of totals"),
        ("star,v,v_error\n", "no rows"),
        ("", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match="stars.csv.*" + message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,5 2,5\n3,5 4,5\n", "line 1: x .* is '1,5'.*decimal comma"),
        ("1,5;2,5\n3,5;4,5\n", "line 1: x .* is '1,5'.*decimal comma"),
        ("1 2\n1 2 3\n4 5 6\n7 8 9\n", "line 1: this row has 2 values, but other rows have 3"),
        ("1\n1 2 3\n4 5 6\n7 8 9\n", "line 1: this row has 1 value"),
        ("1.O 2 3\n4 5 6\n7 8 9\n", "line 1: x .* is '1.O'"),
    ],
)
def test_faults_in_headerless_files(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, {"x": Column()}, columns={"x": 1})


def test_a_row_of_labels_is_not_taken_for_units(tmp_path):
    rows = read(tmp_path, "star,v,v_error\nmas,,\nB,1,2\n")
    assert rows["star"].tolist() == ["mas", "B"]


def test_a_title_that_looks_like_a_row(tmp_path):
    content = "Segue 1 data\n" + CLEAN.replace(",", " ")
    assert_clean(read(tmp_path, content))
    # With no names to look for, it could be a damaged first row.
    with pytest.raises(InputError, match="not a number"):
        read(tmp_path, content, columns=BY_POSITION)


def test_one_column(tmp_path):
    assert read(tmp_path, "V (m/s)\n1000\n2000\n", {"v": Column("km/s")})["v"].tolist() == [1, 2]


@given(
    values=st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 3), min_size=1, max_size=8),
    separator=st.sampled_from([",", ";", "\t", " ", ", ", "|"]),
    above=st.lists(st.sampled_from(["", "# a comment", "Survey results"]), max_size=3),
    gap=st.integers(0, 2),
    header=st.booleans(),
)
def test_numbers_and_line_numbers_survive(tmp_path_factory, values, separator, above, gap, header):
    lines = [*above, *[separator.join("xyz")] * header]
    numbers = []
    for row in values:
        lines += [""] * gap + [separator.join(map(repr, row))]
        numbers.append(len(lines))
    columns = {} if header else {"x": 1, "y": 2, "z": 3}
    wanted = dict.fromkeys("xyz", Column())
    rows = read(tmp_path_factory.getbasetemp(), "\n".join(lines), wanted, columns=columns)
    assert_array_equal(np.column_stack([rows[name] for name in "xyz"]), values)
    assert [rows.place(i) for i in range(len(rows))] == [f"{rows.file}, line {n}" for n in numbers]


@given(st.text('xy01.,;\t "#\n\n-(|', max_size=40), st.sampled_from([{}, {"x": 1}, {"x": 2}]))
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, text, columns):
    try:
        rows = read(tmp_path_factory.getbasetemp(), text, {"x": Column()}, columns=columns)
    except InputError as error:
        assert "stars.csv" in str(error)
    else:
        assert len(rows) == len(rows["x"]) > 0


@pytest.mark.parametrize("marker", ["#N/A", "#DIV/0!", "#NAME?"])
@pytest.mark.parametrize("row", [0, 1, 2])
def test_a_row_that_starts_with_a_spreadsheet_error_is_no_comment(tmp_path, marker, row):
    cells = ["1", "2", "3"]
    cells[row] = marker
    text, wanted = "v,v_error\n" + "".join(f"{cell},5\n" for cell in cells), {"v": Column("km/s")}
    with pytest.raises(InputError, match=f"line {row + 2}: v is"):
        read(tmp_path, text, wanted)
    assert np.flatnonzero(np.isnan(read(tmp_path, text, wanted, missing=[marker])["v"])).tolist() == [row]


def test_a_title_above_one_row_of_numbers_is_no_header(tmp_path):
    assert read(tmp_path, "Survey results\n4,-46.8,4.6\n", columns=BY_POSITION)["v"].tolist() == [-46.8]


def test_null_is_missing_as_in_the_gaia_archives_bulk_files(tmp_path):
    rows = read(tmp_path, ECSV + "A null 1\nB 2 null\n")
    assert_array_equal([rows["v"], rows["v_error"]], [[np.nan, 2], [1, np.nan]])


@given(st.floats(-1e6, 1e6), st.sampled_from([("m/s", 1e-3), ("cm s-1", 1e-5), ("pc/Myr", 0.977792221681)]))
def test_a_velocity_is_the_same_in_any_unit_wherever_it_is_stated(tmp_path_factory, value, unit):
    folder, (name, size) = tmp_path_factory.getbasetemp(), unit
    row = f"A,{value / size!r},1\n"
    for text, options in (
        (f"star,v [{name}],v_error [km/s]\n{row}", {}),
        (f"star,v,v_error\n,{name},km/s\n{row}", {}),
        (f"star,v,v_error\n{row}", {"units": {"v": name, "v_error": "km/s"}}),
    ):
        assert read(folder, text, **options)["v"][0] == pytest.approx(value, rel=1e-9, abs=1e-300)


HABITS = ("mark", "Windows", "capitals", "spaces", "empty rows", "title", "m/s", "gzip", "decimal comma")


@settings(max_examples=300)
@given(
    st.sampled_from([",", ";", "\t", " "]),
    st.sets(st.sampled_from(HABITS)),
    st.lists(st.tuples(st.integers(-3000, 3000), st.integers(1, 99)), min_size=1, max_size=4),
)
def test_any_mix_of_habits_gives_the_clean_values_or_names_the_commas(tmp_path_factory, separator, habits, eighths):
    values, names = (
        np.array(eighths) / 8,
        ["star", "v" + "[m/s]" * ("m/s" in habits), "v_error" + "[km/s]" * ("m/s" in habits)],
    )
    if "capitals" in habits:
        names = [name.capitalize() for name in names]
    if "spaces" in habits:
        names = [f" {name if separator == ' ' else name.replace('_', ' ')} " for name in names]
    rows = [[f"S{n}", f"{v * (1000 if 'm/s' in habits else 1):.3f}", f"{e:.3f}"] for n, (v, e) in enumerate(values)]
    lines = ["Run 3 of 2024, all stars"] * ("title" in habits) + [separator.join(row) for row in (names, *rows)]
    text = "\ufeff" * ("mark" in habits) + ("\n\n" if "empty rows" in habits else "\n").join(lines) + "\n"
    text = text.replace("\n", "\r\n" if "Windows" in habits else "\n")
    text = text.replace(".", "," if "decimal comma" in habits else ".")
    content = gzip.compress(text.encode()) if "gzip" in habits else text
    if "decimal comma" in habits:
        with pytest.raises(InputError, match="decimal point"):
            read(tmp_path_factory.getbasetemp(), content)
    else:
        found = read(tmp_path_factory.getbasetemp(), content)
        np.testing.assert_allclose(np.transpose([found["v"], found["v_error"]]), values, rtol=1e-14)
