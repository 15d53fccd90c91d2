"""`fit`, `likelihood` and `mock_table`, as a notebook uses them."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table

import hpcgal
from hpcgal import m2m, nbody
from hpcgal.errors import InputError
from hpcgal.io.snapshots import read_snapshot
from hpcgal.io.tables import TableSource
from hpcgal.m2m.data.mock import MOCK_FILES, SHIPPED_MOCK
from hpcgal.m2m.data.observing import observed
from hpcgal.m2m.data.tables import read_data
from hpcgal.observations import Sun
from tests.helpers import shipped_bar
from tests.runtime import small_runs

SMALL = {"mesh": small_runs.MESH, "particles": {"count": 5000}, "evolution": {"duration": 0.04}}
SMALL["scan"] = {"bar_angle": [10, 30, 50], "pattern_speed": 36}
FORMAT_1 = Path(__file__).parents[1] / "formats/1"


@pytest.mark.parametrize("data", [{}, {"mock": "motions"}, {"mock": "stars", "fit": "stars", "where": "b < -6"}])
def test_the_mock_as_a_dataframe_gives_the_fit_of_the_mock_and_writes_nothing(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = SMALL | {"data": data}
    frame = m2m.mock_table(settings).to_pandas()
    result = m2m.fit(frame, settings, quiet=True)
    small_runs.assert_identical(result, m2m.fit(None, settings, quiet=True))
    assert result.settings["sun"]["distance"] == 8.5
    small_runs.assert_identical(m2m.fit(dict(frame.items()), result.settings, quiet=True), result)
    assert not list(tmp_path.iterdir())


def completed(file, **more):
    settings = m2m.Settings.of({"data": {"file": file}} | more)
    return settings.of(settings, settings.decided_by_data())


def test_a_table_is_seen_from_todays_sun_unless_it_is_a_mock(tmp_path):
    def sun(file, **more):
        return completed(file, **more).sun.build()

    table = observed(shipped_bar(), "fields", 27, 1, Sun(8, 0, (10, 230, 7)))
    table.write(made := tmp_path / "made.ecsv")
    del table.meta["settings"]
    table.write(released := tmp_path / "released.ecsv")
    assert sun(dict(table.items())) == sun(tmp_path / "absent.ecsv") == Sun()
    assert sun(None) == sun(SHIPPED_MOCK) == sun(released) == Sun(8.5, 0, (11.1, 256.6, 7.25))
    assert sun(made, sun={"distance": 8.3}) == Sun(8.3, 0, (10, 230, 7))
    assert m2m.Settings.of(m2m.Settings(), {"data": {"file": made}}).sun.build() == Sun()
    assert completed(None, extra_data={"more": {"file": made}}).extra_data["more"].frame == "galactocentric"


@pytest.mark.parametrize("name", MOCK_FILES)
def test_a_part_of_a_shipped_mock_is_known_without_its_description(name, tmp_path):
    m2m.mock_table({"data": {"mock": name}})[20:40].write(file := tmp_path / "part.csv")
    settings, keys = completed(file), MOCK_FILES[name][1]
    assert (settings.sun.distance, settings.data.frame) == (8.5, keys["frame"])
    assert settings.data.absolute_mag == keys.get("absolute_mag")


def test_a_sun_above_the_plane_is_reported():
    above, level = (read_data(m2m.Settings.of({"sun": {"height": height}})).warnings for height in ("25 pc", 0))
    assert ("from the Galactic plane" in above[0], level) == (True, [])


def test_gaias_columns_give_the_stars_that_astropy_gives():
    random = np.random.default_rng(1)
    ra, dec, pmra, pmdec, v = random.normal([266, -29, -3, -5, 0], [4, 4, 3, 3, 100], (20, 5)).T

    def galactic(east, north):
        motion = {"pm_ra_cosdec": east * u.mas / u.yr, "pm_dec": north * u.mas / u.yr}
        sky = SkyCoord(ra * u.deg, dec * u.deg, **motion).galactic
        return sky, np.array([sky.pm_l_cosb.value, sky.pm_b.value])

    # These two vectors are a Cholesky factor of errors of 0.5 and 1, with a correlation of 0.6.
    (sky, motion), ones = galactic(pmra, pmdec), np.ones(20)
    factor = np.array([galactic(0.5 * ones, 0.6 * ones)[1], galactic(0 * ones, 0.8 * ones)[1]])
    error = np.sqrt((factor**2).sum(axis=0))
    ours = {"l": sky.l.deg, "b": sky.b.deg, "v": v, "pm_l": motion[0], "pm_b": motion[1], "pm_l_error": error[0]}
    ours |= {"pm_b_error": error[1], "pm_correlation": factor.prod(axis=1).sum(axis=0) / error.prod(axis=0)}
    gaia = {"RA_ICRS": ra, "DE_ICRS": dec, "RV": v, "pmRA": pmra, "pmDE": pmdec, "e_pmRA": 0.5 * ones, "e_pmDE": ones}
    gaia["pmRApmDEcor"] = 0.6 * ones
    found, expected = (
        read_data(m2m.Settings.of({"data": {"file": table, "frame": "heliocentric", "fit": "stars"}})).catalogues[0]
        for table in (gaia, ours)
    )
    for name in ("bounds", "value", "error", "correlation"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), abs=1e-3)


def test_the_likelihood_is_minus_half_of_a_scans_chi2_of_the_data():
    settings = SMALL | {"particles": {"count": 20_000}}
    log_l, scan = m2m.likelihood(None, settings, quiet=True), m2m.fit(None, settings, quiet=True).arrays
    chi2 = sum(scan[f"scan/chi2_{kind}"][:, 0] for kind in ("light", "v_mean", "v_sigma"))
    assert list(log_l.start) == [30, 36]
    assert [log_l({"bar_angle": angle}) for angle in (10, 30, 50)] == pytest.approx(-chi2 / 2)
    assert log_l({"pattern_speed": 10}) < log_l()


def test_a_saved_result_has_the_snapshot_of_a_run(tmp_path):
    changes = {"export": {"snapshot": True}, "scan": {"refine": True, "refits": 0, "free": "stellar_mass"}}
    ran = small_runs.run("scan", tmp_path / "run", **changes | {"scan": changes["scan"] | {"pattern_speed": 36}})
    m2m.METHOD.export(m2m.fit(None, ran.settings, quiet=True), tmp_path)
    saved, written = (read_snapshot(TableSource(folder / "snapshot.hdf5")) for folder in (tmp_path, ran.folder))
    assert np.array_equal(saved.xv, written.xv)
    assert saved.mass.sum() == pytest.approx(ran.diagnostics["best_model"]["stellar_mass"], rel=1e-3)


@pytest.mark.parametrize(("method", "first"), [("m2m", "fit"), ("nbody", "particles")])
def test_a_format_1_result_is_saved_with_its_figures(method, first, tmp_path):
    result = hpcgal.load(FORMAT_1 / f"{method}.h5")
    assert result.figures[0] == first
    assert {file.stem for file in result.save(tmp_path).glob("*.png")} == set(result.figures)


def test_a_bar_that_was_grown_in_memory_starts_a_model(tmp_path):
    settings = small_runs.RUNS["disc"] | {"snapshot": {"count": 1500}}
    grown, ran = (
        nbody.fit(None, settings, quiet=True),
        small_runs.run("disc", tmp_path / "run", snapshot={"count": 1500}),
    )
    small_runs.assert_identical(grown, ran)
    nbody.METHOD.export(grown, tmp_path)
    assert (tmp_path / "snapshot.hdf5").read_bytes() == (ran.folder / "snapshot.hdf5").read_bytes()
    particles = {"file": nbody.particle_table(grown), "count": 5000}
    start = m2m.fit(None, SMALL | {"particles": particles}, quiet=True).diagnostics["snapshot"]
    assert (start["particles"], start["mass"]) == pytest.approx((1500, 4.25e10))
    with pytest.raises(InputError, match="nbody fits no data"):
        nbody.fit(Table(nbody.mock_table(settings)), settings)
