import subprocess
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcgal.errors import InputError
from hpcgal.io.snapshot_writer import write_snapshot
from hpcgal.io.snapshots import EVERY_TYPE, corrected_reading, read_snapshot
from hpcgal.io.tables import TableSource
from hpcgal.potentials import from_snapshot

KPC, MSUN = 3.085678e21, 1.989e33  # as Gadget rounds them


def gadget(file, counts, start=0, attributes=None, **header):
    """Particle i has every coordinate equal to i + 1; type t has mass t + 1."""
    with h5py.File(file, "w") as root:
        root.create_group("Header").attrs.update({"MassTable": np.arange(1.0, 7), **header})
        for kind, count in counts.items():
            values = np.repeat(np.arange(start, start + count) + 1, 3).reshape(-1, 3).astype(">f4")
            root[f"PartType{kind}/Coordinates"] = values
            root[f"PartType{kind}/Velocities"] = values
            start += count
        for path, values in (attributes or {}).items():
            (root[path] if path in root else root.create_group(path)).attrs.update(values)
    return TableSource(file)


def disc(count):
    rng = np.random.default_rng(1)
    radius, angle = rng.gamma(2, 2, count), rng.uniform(0, 2 * np.pi, count)
    radius[::2000] = 60
    x = [radius * np.cos(angle), radius * np.sin(angle), rng.laplace(0, 0.4, count)]
    v = rng.normal([-220 * np.sin(angle), 220 * np.cos(angle), 0 * angle], 80)
    return np.column_stack([*x, *v])


@given(counts=st.tuples(st.integers(1, 5), st.integers(0, 5), st.integers(0, 5)), parts=st.integers(1, 7))
def test_parts_tile_the_stars(tmp_path_factory, counts, parts):
    source = gadget(tmp_path_factory.getbasetemp() / "s.hdf5", {**dict(enumerate(counts, 2)), 1: 3})
    pieces = [read_snapshot(source, part, parts) for part in range(parts)]
    total = sum(counts)
    assert [(p.first, p.total) for p in pieces] == [(total * p // parts, total) for p in range(parts)]
    assert_array_equal(np.concatenate([p.xv for p in pieces]), np.outer(np.arange(total) + 1, np.ones(6)))
    assert_array_equal(np.concatenate([p.mass for p in pieces]), np.repeat([3e10, 4e10, 5e10], counts))


@pytest.mark.parametrize(
    ("header", "attributes", "expected"),
    [
        ({"Time": 4.0, "Redshift": 0.0, "HubbleParam": 0.7}, {}, (1, 1, 3e10)),
        ({}, {"Units": {"UnitLength_in_cm": KPC / 1e3, "UnitMass_in_g": MSUN}}, (1e-3, 1, 3)),
        ({"UnitVelocity_In_CGS": 100.0}, {}, (1, 1e-3, 3e10)),
        ({}, {"PartType2/Coordinates": {"to_cgs": KPC * 1e3}}, (1e3, 1, 3e10)),
        ({}, {"PartType2/Coordinates": {"units": "pc"}}, (1e-3, 1, 3e10)),
        ({"Time": 0.25, "Redshift": 3.0, "HubbleParam": 0.5}, {}, (0.5, 0.5, 6e10)),
        (
            {"Time": 0.25, "Redshift": 3.0},
            {"PartType2/Velocities": {"a-scale exponent": [0]}},
            (0.25, 1, 3e10),
        ),
        ({"Time": 4.0, "HubbleParam": 0.5}, {"PartType2/Coordinates": {"h_scaling": -1}}, (2, 1, 6e10)),
    ],
)
def test_the_files_units(tmp_path, header, attributes, expected):
    snapshot = read_snapshot(gadget(tmp_path / "s.hdf5", {2: 1}, attributes=attributes, **header))
    assert_allclose([snapshot.xv[0, 0], snapshot.xv[0, 3], snapshot.mass[0]], expected)
    assert snapshot.pattern_speed is None


def test_given_units_fill_in_but_never_overrule(tmp_path):
    file = gadget(tmp_path / "s.hdf5", {2: 1}, UnitMass_in_g=MSUN * 1e10).file
    snapshot = read_snapshot(TableSource(file, units={"x": "pc", "mass": "1e10 Msun"}))
    assert_allclose([*snapshot.xv[0], *snapshot.mass], [1e-3] * 3 + [1] * 3 + [3e10])
    with pytest.raises(InputError, match=r'but particles.units.mass = "Msun"'):
        read_snapshot(TableSource(file, units={"mass": "Msun"}))


def test_types(tmp_path):
    source = gadget(tmp_path / "s.hdf5", {0: 2, 1: 3})
    assert read_snapshot(source, types=[1]).xv[:, 0].tolist() == [3, 4, 5]
    for types in (None, [1, 4], []):
        with pytest.raises(InputError, match=r"0 \(2 particles\), 1 \(3 particles\).*particles.types"):
            read_snapshot(source, types=types)


def test_several_files_are_read_whole_or_refused(tmp_path):
    header = {"NumFilesPerSnapshot": 2, "NumPart_Total": [0, 0, 5]}
    second = gadget(tmp_path / "s.1.hdf5", {2: 3}, start=2, **header)
    with pytest.raises(InputError, match=r"s.0.hdf5 is missing"):
        read_snapshot(second)
    gadget(tmp_path / "s.0.hdf5", {2: 2}, **header)
    assert read_snapshot(second).xv[:, 0].tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match="one of 2 files"):
        read_snapshot(gadget(tmp_path / "renamed.hdf5", {2: 2}, **header))
    with pytest.raises(InputError, match="2 of 5 particles"):
        read_snapshot(gadget(tmp_path / "s.hdf5", {2: 2}, NumPart_Total=[0, 0, 5], NumPart_ThisFile=[0, 0, 2]))


def test_faults_reach_even_an_empty_part(tmp_path):
    source = gadget(tmp_path / "s.hdf5", {2: 1}, MassTable=np.zeros(6))
    with pytest.raises(InputError, match="no Masses"):
        read_snapshot(source, 0, 4)
    with pytest.raises(InputError, match=r"particles.where applies only to tables"):
        read_snapshot(TableSource(source.file, where=["x > 0"]))
    with h5py.File(source.file, "a") as root:
        del root["PartType2/Velocities"]
    with pytest.raises(InputError, match="needs Velocities"):
        read_snapshot(source, 0, 4)
    source.file.write_bytes(source.file.read_bytes()[:1000])
    with pytest.raises(InputError, match="cannot be read"):
        read_snapshot(source)


def test_tables_in_other_units_agree(tmp_path):
    stated, bare = tmp_path / "stated.csv", tmp_path / "bare.txt"
    stated.write_text("x[pc],y[pc],z[pc],vx,vy,vz,mass[1e10 Msun]\n0,0,0,0,0,0,1\n1e3,2e3,3e3,4,,6,7\n")
    bare.write_text("x y z vx vy vz mass\n0 0 0 0 0 0 1\n1e3 2e3 3e3 4 nan 6 7\n")
    for source in (TableSource(stated), TableSource(bare, units={"x": "pc", "mass": "1e10 Msun"})):
        snapshot = read_snapshot(source, 1, 2)
        assert_allclose(snapshot.xv, [[1, 2, 3, 4, np.nan, 6]])
        assert (snapshot.mass.tolist(), snapshot.first, snapshot.total) == ([7e10], 1, 2)
    bare.write_text("1 2 3 4 5 6 7\n")
    with pytest.raises(InputError, match=r"\[particles.columns\]"):
        read_snapshot(TableSource(bare))


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("mass", [[2.0, 2, 2], [1.0, 2, 3], [0.0, 0, 0]])
@pytest.mark.parametrize("odd", [0.0, np.nan, 1e20])
def test_round_trip(tmp_path, compact, mass, odd):
    xv, files = disc(3), [tmp_path / "a.hdf5", tmp_path / "b.hdf5"]
    xv[1, 0], xv[:, 2], xv[:, 5] = odd, 0, 7
    for file in files:
        write_snapshot(file, xv, np.array(mass), time=1.5, pattern_speed=-40.0, compact=compact)
    assert files[0].read_bytes() == files[1].read_bytes()
    snapshot = read_snapshot(TableSource(files[0]))
    assert_allclose(snapshot.xv[:, :3], xv[:, :3], rtol=1e-15, atol=0.00051 * compact)
    assert_allclose(snapshot.xv[:, 3:], xv[:, 3:], rtol=0, atol=0.051 * compact)
    assert_allclose(snapshot.mass, mass, rtol=1e-15)
    assert snapshot.pattern_speed == -40
    with h5py.File(files[0]) as root:
        assert root["Header"].attrs["Time"] == 1.5
        assert root["PartType2/ParticleIDs"][:].tolist() == [1, 2, 3]
        assert ("Masses" in root["PartType2"]) == (mass[0] != 2)


def test_compact_disc_is_small_and_reads_without_astropy(tmp_path):
    xv, file = disc(240_000), tmp_path / "s.hdf5"
    write_snapshot(file, xv, np.full(len(xv), 2e5), time=0, pattern_speed=None, compact=True)
    assert file.stat().st_size < 2_800_000
    error = np.abs(read_snapshot(TableSource(file), 2, 3).xv - xv[160_000:]).max(axis=0)
    assert np.all(error < [0.00051] * 3 + [0.051] * 3)
    code = (
        "import sys; from hpcgal.io.snapshots import read_snapshot; from hpcgal.io.tables import TableSource; "
        "read_snapshot(TableSource(sys.argv[1]), 0, 9); sys.exit('astropy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, file], check=True)


def test_cosmological_box(shared):
    file, a, h = shared / "data/snapshots/snapshot_002.hdf5", 0.3311182052341674, 0.7
    snapshot = read_snapshot(TableSource(file), types=[1])
    with h5py.File(file) as root:
        assert_allclose(snapshot.xv[:, :3], root["PartType1/Coordinates"][:] * a / h, rtol=1e-6)
        assert_allclose(snapshot.xv[:, 3:], root["PartType1/Velocities"][:] * a**0.5, rtol=1e-6)
    assert_allclose(snapshot.mass, 27.5279965e10 / h)


def first_particle(snapshot):
    return [snapshot.xv[0, 0], snapshot.xv[0, 3], snapshot.mass[0]]


@pytest.mark.parametrize(("a", "comoving"), [(1.0, 1), (0.25, 1), (1.0, 0)])
def test_gizmos_units_already_hold_h(tmp_path, a, comoving):
    h = 0.702
    units = {"UnitLength_In_CGS": KPC / h, "UnitVelocity_In_CGS": 1e5, "UnitMass_In_CGS": 1e10 * MSUN / h}
    header = {"Time": a, "Redshift": 1 / a - 1, "HubbleParam": h, "ComovingIntegrationOn": comoving}
    snapshot = read_snapshot(gadget(tmp_path / "s.hdf5", {4: 1}, **header, **units))
    assert_allclose(first_particle(snapshot), [a / h, a**0.5, 5e10 / h], rtol=4e-4)
    assert bool(corrected_reading(TableSource(tmp_path / "s.hdf5"), None)) == comoving
    assert "1.425 kpc" in snapshot.reading
    assert snapshot.reading.endswith("no further factor of h")


@pytest.mark.parametrize(("a", "flag"), [(1.0, 1), (0.25, 1), (1.0, 0)])
@pytest.mark.parametrize("described", [True, False])
def test_swifts_stars_are_type_4_and_its_velocities_are_peculiar(tmp_path, a, flag, described):
    units = {"Unit length in cgs (U_L)": [1e3 * KPC], "Unit mass in cgs (U_M)": [1e10 * MSUN]}
    attributes = {
        "Cosmology": {"Cosmological run": [flag], "h": [0.7]},
        "Units": units | {"Unit time in cgs (U_t)": [1e3 * KPC / 2e5]},
    }
    for name, cgs, power in [("Coordinates", 1e3 * KPC, 1), ("Velocities", 2e5, 0)] * described:
        attributes[f"PartType4/{name}"] = {
            "Conversion factor to CGS (not including cosmological corrections)": [cgs],
            "a-scale exponent": [power],
            "h-scale exponent": [0],
        }
    header = {"Time": [0.014], "Scale-factor": [a], "Redshift": [1 / a - 1]}
    source = gadget(tmp_path / "s.hdf5", {4: 1, 2: 5, 3: 2}, attributes=attributes, **header)
    assert read_snapshot(source).total == 1
    assert bool(corrected_reading(source, None)) == (a == 1)
    assert_allclose(first_particle(read_snapshot(source)), [1e3 * a, 2, 5e10])
    with h5py.File(source.file, "a") as root:
        del root["PartType4"]
    with pytest.raises(InputError, match=r"no stars \(type 4\)"):
        read_snapshot(source)


@given(winds=st.lists(st.booleans(), min_size=1, max_size=12), parts=st.integers(1, 7))
def test_arepos_winds_count_as_gas(tmp_path_factory, winds, parts):
    count = len(winds)
    source = gadget(tmp_path_factory.getbasetemp() / "winds.hdf5", {4: count, 2: 1, 0: 1})
    with h5py.File(source.file, "a") as root:
        root["PartType4/GFM_StellarFormationTime"] = np.where(winds, -0.5, np.arange(count))
        root["PartType4/Masses"] = np.arange(count) + 1.0
    pieces, stars = [read_snapshot(source, part, parts) for part in range(parts)], np.flatnonzero(~np.array(winds)) + 1
    total = len(stars) + 1
    assert [(p.first, p.total) for p in pieces] == [(total * p // parts, total) for p in range(parts)]
    assert_array_equal(np.concatenate([p.xv[:, 5] for p in pieces]), [count + 1, *stars])
    assert_array_equal(np.concatenate([p.mass for p in pieces]), [3e10, *(1e10 * stars)])
    assert (f"left out {sum(winds)} wind" in pieces[0].reading) == any(winds)
    assert [read_snapshot(source, types=types).total for types in ([4], [0, 4], EVERY_TYPE)] == [
        len(stars),
        count + 1,
        count + 2,
    ]


LEFTOVER = {"Time": 1.0, "Redshift": 0.0, "Omega0": 0.3, "BoxSize": 100.0, "HubbleParam": 0.7}


def test_a_header_that_fits_two_readings_says_so_and_can_be_overruled(tmp_path):
    source = gadget(tmp_path / "s.hdf5", {2: 1, 4: 1}, **LEFTOVER)
    guessed, isolated, cosmological = (read_snapshot(source, cosmological=flag) for flag in (None, False, True))
    assert "taken as cosmological" in guessed.doubt
    assert not isolated.doubt and not cosmological.doubt
    assert guessed.reading == cosmological.reading
    assert guessed.reading == (
        "read type 4 of a cosmological run at a = 1, in units of 1 kpc h^-1 a, 1 km/s a^0.5, 1e+10 Msun h^-1, "
        "with h = 0.7"
    )
    assert_allclose(cosmological.mass, [5e10 / 0.7])
    assert isolated.reading.startswith("read types 2, 4 of an isolated run, in units of 1 kpc, 1 km/s, 1e+10 Msun")
    assert isolated.mass.tolist() == [3e10, 5e10]
    for changes in ({"Time": 1.1}, {"ComovingIntegrationOn": 0}, {"HubbleParam": 1.0}):
        plain = read_snapshot(gadget(tmp_path / "s.hdf5", {2: 1}, **LEFTOVER | changes))
        assert (plain.doubt, plain.mass.tolist()) == ("", [3e10])
    with pytest.raises(InputError, match="no scale factor"):
        read_snapshot(gadget(tmp_path / "s.hdf5", {2: 1}, Time=0.0), cosmological=True)


def test_a_potential_takes_the_same_readings(tmp_path):
    file = gadget(tmp_path / "s.hdf5", {2: 2000}, **LEFTOVER).file
    with h5py.File(file, "a") as root:
        root["PartType2/Coordinates"][:] = np.random.default_rng(1).normal(size=(2000, 3))
    with pytest.warns(UserWarning, match="pass cosmological="):
        assert from_snapshot(file).mass == pytest.approx(6e13 / 0.7, rel=0.01)
    assert from_snapshot(file, cosmological=False).mass == pytest.approx(6e13, rel=0.01)


def test_the_header_of_a_merged_file_wins_over_the_runs_parameters(tmp_path):
    parameters = {"Parameters": {"NumFilesPerSnapshot": 8, "UnitLength_in_cm": 1e3 * KPC}}
    source = gadget(tmp_path / "s.hdf5", {2: 2}, attributes=parameters, NumFilesPerSnapshot=1, UnitLength_in_cm=KPC)
    assert read_snapshot(source).xv[:, 0].tolist() == [1, 2]
