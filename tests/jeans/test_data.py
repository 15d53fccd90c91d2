"""Tables, and the messages that faults in them get."""

import numpy as np
import pytest
from astropy import coordinates, units
from astropy.table import Table

from hpcgal import InputError
from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.io.tables import TableSource
from hpcgal.jeans import Settings
from hpcgal.jeans.data.mock import draw_plain
from hpcgal.jeans.data.mock_survey import draw_survey
from hpcgal.jeans.data.profiles import BinnedSample
from hpcgal.jeans.data.reading import read_catalogue, read_stars
from hpcgal.jeans.fitting.analysis import analyse
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks
from tests.jeans.common import QUICK, shipped


@pytest.fixture(scope="module")
def drawn():
    return draw_survey(shipped("jeans_segue", "mock.count=3000"))


@pytest.fixture
def survey(drawn):
    return {"data": drawn[0].copy(), "plates": drawn[1].copy()}


@pytest.fixture
def plain():
    return draw_plain(shipped("jeans", "mock.count=3000"))


@pytest.fixture
def read(tmp_path):
    """The catalogue, settings and job for tables that are named by their sections."""

    def given(name, *keys, **tables):
        for section, table in tables.items():
            table.write(tmp_path / f"{section}.fits", overwrite=True)
        files = [f"{section}.file={tmp_path}/{section}.fits" for section in tables]
        settings, job = shipped(name, *QUICK, *files, *keys), Job(Ranks(), CPU, Reporter(speaks=False), tmp_path)
        return read_catalogue(settings, job), settings, job

    return given


def stars_of(catalogue, settings, job):
    return catalogue.tracers(1.0, settings, job.reporter).stars


def test_heights_velocities_and_errors_match_astropy_on_perturbed_stars(read):
    """Each row is one star with its errors drawn anew, so the rows' scatter is what each should report."""
    random, count = np.random.default_rng(1), 20_000
    east, north, away, near = random.standard_normal((4, count))
    table = Table({"ra": np.full(count, 230.0), "dec": np.full(count, 10.0), "parallax": 1.25 + 0.04 * near})
    table["pmra"], table["pmdec"] = 20 + 2 * east, -30 + 3 * (0.6 * east + 0.8 * north)
    table["radial_velocity"], table["pmra_pmdec_corr"] = 15 + 4 * away, 0.6
    for name, error in {"parallax": 0.04, "pmra": 2, "pmdec": 3, "radial_velocity": 4}.items():
        table[f"{name}_error"] = error
    stars = stars_of(*read("jeans", "volume.complete=true", data=table))
    star = coordinates.SkyCoord(
        *([230, 10] * units.deg),
        0.8 * units.kpc,
        pm_ra_cosdec=20 * units.mas / units.yr,
        pm_dec=-30 * units.mas / units.yr,
        radial_velocity=15 * units.km / units.s,
    ).galactic
    place, velocity = star.cartesian.xyz.value - [8.122, 0, 0], star.velocity.d_xyz.value + np.array([12.9, 245.6, 0])
    assert np.median(stars.z) == pytest.approx(place[2], rel=2e-3)
    assert np.median(stars.vz) == pytest.approx(velocity[2], abs=0.3)
    assert np.median(stars.vR) == pytest.approx(place[:2] @ velocity[:2] / np.hypot(*place[:2]), abs=0.4)
    assert np.median(stars.vz_error) == pytest.approx(stars.vz.std(), rel=0.02)
    assert np.median(stars.covariance) == pytest.approx(np.cov(stars.vR, stars.vz)[0, 1], abs=0.02 * stars.vz.var())


def test_a_users_sequences_and_given_distances_agree(read, survey):
    feh, g_r = (part.ravel() for part in np.meshgrid([-3, -0.7, 1], [0.9, 0.4, 0.6]))
    sequences, stars = Table({"feh": feh, "g_r": g_r, "abs_mag": 3 + 5 * g_r - feh}), survey["data"]
    photometric = stars_of(*read("jeans_segue", distances=sequences, **survey))
    stars["distance"] = 10 ** ((stars["mag"].value - 3 - 5 * stars["g_r"].value + stars["feh"]) / 5 + 1) * units.pc
    stars["distance_error"] = 0.05 * stars["distance"].quantity
    given = stars_of(*read("jeans_segue", "distances.method=given", **survey))
    np.testing.assert_allclose([given.z, given.vz_error], [photometric.z, photometric.vz_error], rtol=1e-9)
    with pytest.raises(InputError, match="allows photometric and given distances; choose one"):
        read("jeans", **survey)


def test_cuts_boxes_and_plate_weights(read, survey):
    stars, plates = survey.values()
    stars["g_r"][::7], stars["mag"][1::7], stars["pmra_error"][2::7] = 0.8, 14.2, 0
    spectra = (np.arange(len(stars)) % 7 > 2) & (stars["snr"] > 15)
    catalogue, settings, job = read("jeans_segue", "volume.radii=[0, 30]", **survey)
    weights = np.bincount(stars["plate"][spectra], minlength=len(plates)) / np.maximum(plates["n_photo"], 1)
    np.testing.assert_allclose(catalogue.arrays["plates/weight"], weights)
    dwarfs = stars[spectra & (stars["logg"] > 4)]
    poor = (np.abs(dwarfs["feh"] + 1) < 0.5) & (np.abs(dwarfs["alpha"] - 0.375) < 0.125)
    assert np.sum(stars_of(catalogue, settings, job).population == catalogue.names.index("poor")) == poor.sum()


def test_the_surveys_densities_are_the_mocks_exponentials(read):
    catalogue, settings, job = read("jeans_segue", "mock.count=40000", "sun.height=0.0208")
    profile = BinnedSample(catalogue, settings, job.ranks, job.reporter).profile("both", "gaussian")
    for z, density, stars, h in zip(profile.height, profile.density, profile.stars, settings.mock.heights, strict=True):
        (slope, _), covariance = np.polyfit(z, np.log(density), 1, w=np.sqrt(stars), cov="unscaled")
        assert abs(slope + 1 / h) < 2.5 * np.sqrt(covariance[0, 0])


@pytest.mark.parametrize(
    ("section", "column", "value", "message"),
    [
        ("data", "plate", 9999, r"data.fits, row \d+: plate is '9999': .*plates.fits has no such plate"),
        ("data", "b", 0.0, "beyond that plate's radius"),
        ("data", "radial_velocity", -9999, "set data.missing"),
        ("plates", "plate", 7, "plates.fits, row 2: plate is '7': occurs more than once"),
        ("plates", "n_photo", 0, "n_photo is 0: is below the number of that plate's spectra"),
        ("plates", "mag_max", 14.0, "mag_max is 14: must be above mag_min"),
    ],
)
def test_faults_in_a_survey_are_named(read, survey, section, column, value, message):
    survey[section][column][:20] = value
    with pytest.raises(InputError, match=message):
        read("jeans_segue", **survey)


def test_observables_need_their_volume(read, survey):
    with pytest.raises(InputError, match=r"give plates\.file, or set volume\.complete"):
        read("jeans_segue", "seed=2", data=survey["data"])


def test_empty_bins_and_a_small_population_are_named_and_left_out(read, survey):
    stars = survey["data"]
    survey["data"] = stars[(stars["alpha"] < 0.15) | (stars["alpha"] > 0.25) | (np.arange(len(stars)) % 30 == 0)]
    catalogue, settings, job = read("jeans_segue", "volume.heights=[0.3, 3]", "sampler.most_steps=20", **survey)
    analysis, said = analyse(catalogue, settings, job), "\n".join(job.reporter.warnings)
    assert "population intermediate is left out: it has too few stars after the cuts" in said
    assert "population rich: the bins at |z| = " in said and "are empty" in said and "too thin" in said
    assert [parameter.name for parameter in analysis.fits["kg89"].tracers.parameters] == ["h_rich", "h_poor"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[::80], "too few stars in data.fits: a population needs 50 with velocities, and 1 has 20"),
        (lambda table: Table({"z": 1e3 * table["z"].value, "vz": table["vz"]}), "give its unit as data.units.z"),
        (lambda table: Table({"z": table["z"], "vz": 0 * table["vz"]}), "vz spreads over 0 km/s"),
        (lambda table: Table({"z": table["z"], "vz": abs(table["vz"])}), "if these are speeds"),
        (lambda table: Table({"z": table["z"], "vz": table["vz"], "vz_error": -table["vz_error"]}), "must be positive"),
        (lambda table: Table({"z": table["z"], "vz": table["vz"], "vz_error": [5e3] * 3000}), "less than its error"),
        (lambda table: Table({"z": table["z"], "vz": table["vz"], "population": range(3000)}), "3,000 different"),
        (lambda table: Table({"z": abs(table["z"]), "vz": table["vz"], "vr": table["vz"]}), "vr follows vz as a line"),
    ],
)
def test_faults_in_a_plain_table_are_named(read, plain, change, message):
    with pytest.raises(InputError, match=message):
        read("jeans", data=change(plain))


def test_other_spellings_are_found_and_unused_columns_are_listed(tmp_path, capsys):
    (tmp_path / "stars.csv").write_text("Our stars\nGroup;Z (pc);V_z;e_vz;V_R\na;100;2;3;4\n")
    rows = read_stars(TableSource(tmp_path / "stars.csv"), Reporter(speaks=True))
    assert {name: rows[name].item() for name in rows} == {"z": 0.1, "vz": 2, "vz_error": 3, "vR": 4}
    assert "not used are Group. [data.columns] can name one as population." in capsys.readouterr().out


def test_heights_with_no_stars_are_refused(read, plain):
    with pytest.raises(InputError, match=r"volume\.heights: no star lies between 5 and 6 kpc"):
        analyse(*read("jeans", "volume.heights=[5, 6]", data=plain))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"populations": {"a": {"feh": [-1, 0]}, "b": {"alpha": [0, 1]}}}, "a and b overlap"),
        ({"volume": {"heights": [1, 0.5]}}, "with low below high"),
        ({"plates": {"file": "plates.csv"}}, "cannot go with a mock"),
        ({"mock": {"shares": [1]}}, "equally long"),
    ],
)
def test_conflicting_settings_are_refused(tables, message):
    with pytest.raises(InputError, match=message):
        Settings.of(tables)
