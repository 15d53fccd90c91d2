"""Gadget binary and Tipsy files, written here byte by byte from their formats."""

import gzip
import struct
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcgal.errors import InputError
from hpcgal.io.snapshots import pieces_of, read_snapshot
from hpcgal.io.tables import TableSource

needs_pynbody = pytest.mark.skipif(not find_spec("pynbody"), reason="needs the extra `snapshots`")
G = 4.30091727e-6


def gadget(file, counts, table=(1, 2, 3, 4, 5, 6), order="<", real="f4", named=False, start=0, files=1, cosmos=None):
    """Particle i is at i + 1 and moves at −(i + 1). Type t has mass t + 1, in `table` or else in a block."""
    counts, (a, h) = [counts.get(kind, 0) for kind in range(6)], cosmos or (0, 0)
    numbers = np.arange(sum(counts)) + start + 1
    header = struct.pack(
        f"{order}6i8d2i6i2i4d", *counts, *table, a, a and 1 / a - 1, 0, 0, *counts, 0, files, 0, 0, 0, h
    )
    arrays = {
        b"POS ": np.repeat(numbers, 3).astype(order + real),
        b"VEL ": np.repeat(-numbers, 3).astype(order + real),
        b"ID  ": numbers.astype(order + "i4"),
        b"MASS": np.repeat(np.arange(1, 7), np.equal(table, 0) * counts).astype(order + real),
    }
    blocks = {b"HEAD": header.ljust(256, b"\0")} | {name: array.tobytes() for name, array in arrays.items()}
    with file.open("wb") as stream:
        for name, block in blocks.items():
            for record in [name + struct.pack(f"{order}i", len(block) + 8)] * named + [block] if block else []:
                stream.write((size := struct.pack(f"{order}i", len(record))) + record + size)
    return TableSource(file)


def tipsy(file, gas, dark, stars, order=">", reals=("f4", "f4"), **options):
    """Particle i has mass i + 1, and every coordinate 10 (i + 1)."""
    total, widths = gas + dark + stars, np.repeat([12, 9, 11], [gas, dark, stars])
    records = [
        np.array(values, order + real).tobytes()
        for i, width in enumerate(widths, 1)
        for values, real in zip(np.split([i, *[10 * i] * (width - 1)], [1, 4, 7]), ["f4", *reals, "f4"], strict=True)
    ]
    file.write_bytes(struct.pack(f"{order}d6i", 0.5, total, 3, gas, dark, stars, 0) + b"".join(records))
    return TableSource(file, **options)


@needs_pynbody
@given(
    counts=st.tuples(*[st.integers(0, 2)] * 2, st.integers(1, 2), *[st.integers(0, 2)] * 3),
    listed=st.tuples(*[st.booleans()] * 6),
    order=st.sampled_from("<>"),
    real=st.sampled_from(["f4", "f8"]),
    named=st.booleans(),
)
def test_any_gadget_file_gives_its_stars(tmp_path_factory, counts, listed, order, real, named):
    file, table = tmp_path_factory.getbasetemp() / "snapshot_001", np.arange(1, 7) * listed
    snapshot = read_snapshot(gadget(file, dict(enumerate(counts)), table, order, real, named))
    numbers = np.arange(sum(counts[:2]), sum(counts[:5])) + 1
    assert_array_equal(snapshot.xv, np.outer(numbers, [1, 1, 1, -1, -1, -1]))
    assert_array_equal(snapshot.mass, np.repeat([3e10, 4e10, 5e10], counts[2:5]))


@needs_pynbody
def test_gadget_units_and_types(tmp_path):
    source = gadget(tmp_path / "s", {1: 1, 2: 1, 4: 1, 5: 1}, cosmos=(0.25, 0.5))
    stars = read_snapshot(source)
    assert_allclose([*stars.xv[:, 0], *stars.xv[:, 3], *stars.mass], [3 * 0.25 / 0.5, -3 * 0.25**0.5, 5e10 / 0.5])
    assert read_snapshot(source, types=[5, 2]).mass.tolist() == [6e10, 12e10]
    stated = read_snapshot(TableSource(gadget(tmp_path / "s", {2: 1}).file, units={"x": "pc", "mass": "Msun"}))
    assert_allclose([stated.xv[0, 0], stated.xv[0, 3], stated.mass[0]], [1e-3, -1, 3])


@needs_pynbody
def test_a_split_gadget_snapshot_is_read_whole_or_refused(tmp_path):
    second = gadget(tmp_path / "s.1", {2: 1, 3: 1}, start=2, files=2)
    with pytest.raises(InputError, match=r"s\.0 is missing"):
        read_snapshot(second)
    gadget(tmp_path / "s.0", {2: 1, 3: 1}, files=2)
    assert read_snapshot(second).xv[:, 0].tolist() == [1, 3, 2, 4]
    assert [piece.name for piece in pieces_of(second.file)] == ["s.0", "s.1"]


@needs_pynbody
@pytest.mark.parametrize("order", "<>")
def test_tipsy_needs_its_units_and_ignores_a_stray_parameter_file(tmp_path, order):
    (tmp_path / "other.param").write_text("dKpcUnit = 5e4\ndMsolUnit = 1e16\nbDoublePos = 1\n")
    with pytest.raises(InputError, match=r"stores no units.*\[particles.units\]"):
        read_snapshot(tipsy(tmp_path / "s", 1, 2, 1, order))
    source = tipsy(tmp_path / "s", 1, 2, 1, order, units={"x": "2 kpc", "mass": "1e10 Msun"})
    stars = read_snapshot(source)
    assert_allclose([*stars.xv[0], *stars.mass], [80] * 3 + [40 * (G * 1e10 / 2) ** 0.5] * 3 + [4e10])
    assert read_snapshot(source, types=[0, 1]).mass.tolist() == [1e10, 2e10, 3e10]
    assert read_snapshot(TableSource(source.file, units=source.units | {"vx": "2 km/s"})).xv[0, 3] == 80


@needs_pynbody
@pytest.mark.parametrize("reals", [("f4", "f4"), ("f8", "f4"), ("f8", "f8")])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_tipsy_may_be_gzipped_or_in_double_precision(tmp_path, reals, pack):
    source = tipsy(tmp_path / "s", 1, 2, 2, reals=reals, units={"x": "kpc", "vx": "km/s", "mass": "Msun"})
    source.file.write_bytes(pack(source.file.read_bytes()))
    stars = read_snapshot(source)
    assert (stars.xv.tolist(), stars.mass.tolist()) == ([[40] * 6, [50] * 6], [4, 5])


def test_forms_that_are_not_read_are_named(tmp_path):
    record = struct.pack("<i168xi", 168, 168)
    for content, message in {
        gzip.compress(gadget(tmp_path / "s", {2: 5}).file.read_bytes()): "gzipped Gadget binary.*gunzip",
        gzip.compress(b"\x89HDF\r\n\x1a\n" + bytes(100)): "gzipped HDF5.*gunzip",
        record: "Gadget-4's binary format",
        struct.pack("<i4s2i", 8, b"HEAD", 176, 8) + record: "Gadget-4's binary format",
    }.items():
        (tmp_path / "s").write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_snapshot(TableSource(tmp_path / "s"))


@needs_pynbody
@pytest.mark.parametrize("kept", [40, -30, -4])
def test_a_file_cut_short_is_refused(tmp_path, kept):
    for source in (gadget(tmp_path / "g", {2: 5}, [0] * 6), tipsy(tmp_path / "t", 0, 0, 5)):
        source.file.write_bytes(source.file.read_bytes()[:kept])
        with pytest.raises(InputError, match=r"cut short|incomplete"):
            read_snapshot(source)


@needs_pynbody
@pytest.mark.parametrize(("named", "block"), [(False, 28), (True, 44)])
def test_a_gadget_file_that_lacks_its_mass_block_is_refused(tmp_path, named, block):
    source = gadget(tmp_path / "g", {2: 5}, [0] * 6, named=named)
    source.file.write_bytes(source.file.read_bytes()[:-block])
    with pytest.raises(InputError, match=r"incomplete.*mass block has 0 bytes for 5 particles"):
        read_snapshot(source)


def test_without_pynbody_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynbody", None)
    with pytest.raises(InputError, match=r"Gadget binary.*pip install pynbody"):
        read_snapshot(gadget(tmp_path / "s", {2: 1}))


@needs_pynbody
def test_real_files(shared):
    folder = shared / "data/snapshots"
    discs = read_snapshot(TableSource(file := folder / "galaxy_littleendian.dat"))
    assert_array_equal(discs.xv[:, :3].ravel(), np.fromfile(file, "<f4", 60_000, offset=268 + 12 * 40_000))
    assert_allclose(discs.mass, np.full(20_000, 2.32520e6), rtol=1e-5)

    source = TableSource(folder / "king_soft.bin", units={"x": "pc", "mass": "1e4 Msun"})
    with pytest.raises(InputError, match=r"no stars.*1 \(36000 particles\)"):
        read_snapshot(source)
    cluster = read_snapshot(source, types=[1])
    assert cluster.mass.sum() == pytest.approx(25.054e4, rel=1e-4)
    # The velocities' unit is right if the cluster obeys the virial theorem.
    x, v = cluster.xv[:, :3], cluster.xv[:, 3:]
    radii = np.sort(np.linalg.norm(x - x.mean(axis=0), axis=1))
    assert v.var(axis=0).sum() == pytest.approx(np.mean(G * np.cumsum(cluster.mass) / radii), rel=0.1)


def test_a_real_nemo_file_is_named(shared):
    with pytest.raises(InputError, match="is a NEMO file"):
        read_snapshot(TableSource(shared / "data/snapshots/disk.nemo"))


@needs_pynbody
def test_the_user_settles_whether_a_run_at_time_1_is_cosmological(tmp_path):
    source = gadget(tmp_path / "s", {2: 1}, cosmos=(1, 0.5))
    assert "taken as isolated" in read_snapshot(source).doubt
    assert [read_snapshot(source, cosmological=flag).mass[0] for flag in (None, False, True)] == [3e10, 3e10, 6e10]
    assert read_snapshot(source, cosmological=True).reading.endswith("1e+10 Msun h^-1, with h = 0.5")
