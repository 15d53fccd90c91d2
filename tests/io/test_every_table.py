"""Every kind of table that a method reads, as people save it. The columns are those that the method itself asks for."""

import gzip
import re

import numpy as np
import pytest
from astropy.units import Unit

import hpcgal
from hpcgal.errors import InputError
from hpcgal.io.tables import TableSource, read_table

FILE = {"file": "some.csv"}
SURVEY_MOCK = {"mock": {"survey": True, "count": 300}}
KINDS = {  # the method, the table's section, and settings that lead to it
    "bulge fields or stars": ("m2m", "data", {"data": FILE}),
    "density map": ("m2m", "density", {"density": FILE}),
    "snapshot": ("m2m", "particles", {"particles": FILE | {"count": 1000}}),
    "catalogue": ("survey", "data", {"data": FILE}),
    "luminosity function": ("survey", "luminosity", {"luminosity": FILE, "mock": {"count": 100}}),
    "phase space": ("mixing", "data", {"data": FILE}),
    "heights": ("jeans", "data", {"data": FILE}),
    "K dwarfs": ("jeans", "data", SURVEY_MOCK),
    "plates": ("jeans", "plates", SURVEY_MOCK),
    "main sequences": ("jeans", "distances", SURVEY_MOCK | {"distances": FILE}),
    "spectra": ("dwarf", "data", {"data": FILE}),
    "a dwarf's stars": ("dwarf", "star_data", {"data": FILE, "star_data": FILE}),
    "foreground": ("dwarf", "foreground", {"data": FILE, "foreground": FILE}),
}
OTHER_UNITS = {"kpc": "pc", "pc": "kpc", "km/s": "m/s", "deg": "rad", "mas": "arcsec", "mas/yr": "arcsec/yr"}
OTHER_UNITS |= {"Msun": "1e10 Msun", "d": "h", "day": "h", "Angstrom": "nm", "arcmin": "arcsec"}


def in_header(change):
    return lambda text: re.sub(".*", lambda line: change(line[0]), text, count=1)


HABITS = {
    "capitals": in_header(str.upper),
    "spaces in the header": in_header(lambda line: " " + line.replace(",", " , ").replace("_", " ")),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n" + "," * text.partition("\n")[0].count(",") + "\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "a title": lambda text: "Table 3: our stars, as of 2024\n\n" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "a byte-order mark": lambda text: "\ufeff" + text,
}


class Asked(BaseException):
    pass


def columns_asked(method, section, settings, folder, monkeypatch):
    """Start a run, and end it when it turns to this table."""

    def spy(source, wanted):
        if source.section == section:
            raise Asked(wanted)

    rows = [f"{n},{55000 + n},{n % 7},2,{n + 1}" for n in range(30)]
    (folder / "some.csv").write_text("\n".join(["star,mjd,v,v_error,radius", *rows]))
    with monkeypatch.context() as patch, pytest.raises(Asked) as asked:
        patch.chdir(folder)
        patch.setattr(TableSource, "check_keys", spy)
        getattr(hpcgal, method).run(settings)
    return asked.value.args[0]


def text_of(columns):
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


@pytest.mark.parametrize("kind", KINDS)
def test_any_way_of_saving_gives_the_clean_arrays(kind, tmp_path, monkeypatch):
    wanted, random = columns_asked(*KINDS[kind], tmp_path, monkeypatch), np.random.default_rng(1)
    clean = {
        name: np.array(["007", "b2", "b2", "C"]) if column.kind == "label" else random.uniform(-9, 9, 4).round(3)
        for name, column in wanted.items()
    }
    converted = {}
    for name, values in clean.items():
        other = OTHER_UNITS.get(unit := wanted[name].unit)
        converted |= {f"{name} [{other}]": Unit(unit).to(other, values)} if other else {name: values}
    everything = text = text_of(clean)
    for change in HABITS.values():
        everything = change(everything)
    forms = {habit: change(text).encode() for habit, change in HABITS.items()}
    forms |= {"other units": text_of(converted).encode(), "gzip, and all habits": gzip.compress(everything.encode())}

    for form, content in forms.items():
        (file := tmp_path / "table").write_bytes(content)
        rows = read_table(TableSource(file), wanted)
        assert set(rows) == set(clean), form
        for name, values in clean.items():
            same = rows[name] == values if wanted[name].kind == "label" else np.isclose(rows[name], values, 1e-12, 0)
            assert same.all(), (form, name)
    file.write_text(text.replace(",", ";").replace(".", ","))
    with pytest.raises(InputError, match="comma"):
        read_table(TableSource(file), wanted)
