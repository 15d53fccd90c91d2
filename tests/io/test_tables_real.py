"""Published catalogues, read as they are."""

import numpy as np
import pytest

from hpcgal.io.tables import Column, TableSource, read_table


@pytest.mark.parametrize(
    ("file", "column", "unit", "where", "count", "first"),
    [
        ("data/bulge/brava_dispersions.dat", 3, "km/s", [], 63, 84.1),
        ("data/bulge/apogee_inner_galaxy.txt", "vlos", "m/s", [], 18271, -55531.1),
        ("data/bulge/apogee_inner_galaxy.txt", "pml", "mas/yr", ["feh > -0.5"], 13134, -5.913),
        ("data/disc/bovy_rix_2013_kz.csv", 3, "kpc", [], 43, 4.72),
        ("data/disc/simplenu_sigz_raw.dat", 2, "km/s", [], 9516, -7.0901319),
        ("data/dwarfs/segue1_simon2011.csv", "Vel", "km/s", ["Mm == 1"], 71, 223.9),
        ("data/dwarfs/tucana4_simon2020.csv", "EW", "Angstrom", ["Gal == TucIV"], 223, 6.75),
        ("data/dwarfs/reticulum2_walker2015.csv", "RAJ2000", "deg", ["Mm? == Y"], 18, 53.98445833),
        ("data/dwarfs/carina_walker2009_spectra.csv", "HV", "km/s", ["Target startswith Car-"], 2400, 218.8),
        ("data/dwarfs/carina_walker2009_stars.csv", "RAJ2000", "deg", [], 7103, 100.57475),
        ("data/dwarfs/carina_walker2009_stars.csv", "DEJ2000", "deg", [], 7103, -50.89955556),
        ("data/gaia/gdr3_cone.ecsv", "pmra", "mas/yr", [], 5, -0.15501741),
        ("data/spherical/planets_2009.csv", "vx", "au/yr", [], 8, -4.627851589),
        ("data/spherical/plummer_core_om.dat", 6, "km/s", [], 10000, 3.7473),
        ("reference/forces.csv", "a_R", "", [], 60, -41149.468),
        ("reference/staeckel.csv", "J_r", "", [], 416, 22.7977077),
        ("reference/survey_mock.csv", "parallax", "mas", [], 10000, 1.054379),
        ("reference/tori.csv", "x", "kpc", [], 832, -3.98423317),
    ],
)
def test_text_tables(shared, file, column, unit, where, count, first):
    rows = read_table(TableSource(shared / file, {"value": column}, where=where), {"value": Column(unit)})
    assert (len(rows), rows["value"][0]) == (count, pytest.approx(first))


@pytest.mark.parametrize(
    ("file", "count", "velocities"),
    [
        ("gdr2_rv_sm.fits", 100, 100),
        ("gdr2_sm_negplx.fits", 8, 0),
        ("gdr3_sm.fits", 1000, 24),
        ("gdr2_sm.vot", 100, 0),
        ("gdr3_two_stars.vot", 2, 2),
        ("gdr3_cone.ecsv", 5, 0),
        ("gaia_6d_4096.fits", 4096, 4096),
    ],
)
def test_gaia_tables(shared, file, count, velocities):
    wanted = {
        "source_id": Column(kind="label", required="6d" not in file),
        "pmra": Column("mas/yr"),
        "radial_velocity": Column("km/s"),
    }
    rows = read_table(TableSource(shared / "data/gaia" / file), wanted)
    assert (len(rows), np.isfinite(rows["radial_velocity"]).sum()) == (count, velocities)
    assert "source_id" not in rows or len({int(label) for label in rows["source_id"]}) == count
