"""Mock spectra: made up, or on a real table's dates, errors and stars, as in Martinez et al. (2011), section 3.3."""

import numpy as np
from astropy.table import Table

from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.dwarf.data.spectra import PROPER_MOTION, SpectrumColumns, read_spectra, stars_where
from hpcgal.dwarf.model.binary_orbits import (
    BRIGHTEST,
    FAINTEST,
    FIELD_PERIOD_MEAN,
    FIELD_PERIOD_WIDTH,
    FOREGROUND_RADIUS,
    LOG_YEAR,
    BinaryOrbits,
    stellar_radius,
)
from hpcgal.dwarf.settings import BinariesSection, MockSection, Settings
from hpcgal.errors import InputError

FIELD_RADII = 3  # the radius of the field, in half-light radii
FIRST_DATE, BASELINE = 59_000.0, 730.0  # days
DISC, HALO, HALO_SHARE = (0.0, 45.0), (60.0, 110.0), 0.45  # means and dispersions of the foreground, in km/s
MEMBER_EW, FOREGROUND_EW, EW_ERROR = (3.1, 1.1), (4.0, 1.15), 0.5  # Å, as in Segue 1


def mock_table(settings: Settings, job: Job) -> Table:
    """The main fit's mock, one row a spectrum, with each star's true `member` and `binary` flags."""
    return Table(draw_mock(settings, job.reporter))


def draw_mock(settings: Settings, reporter: Reporter) -> SpectrumColumns:
    # Not a check of the settings, which may be made before the spectra are passed beside them.
    if settings.data.file is None and (settings.extra_data or settings.star_data.file or settings.mock.copy_data):
        raise InputError("extra_data, star_data and mock.copy_data need a table of spectra as data.file")
    mock, rng = settings.mock, np.random.default_rng([settings.seed, 8])
    columns = _copied(settings, reporter, rng) if mock.copy_data else _invented(mock, rng)
    _, first, star = np.unique(columns["star"], return_index=True, return_inverse=True)
    member, count = columns["member"][first], len(first)

    foreground = np.where(rng.random(count) < HALO_SHARE, rng.normal(*HALO, count), rng.normal(*DISC, count))
    centre_of_mass = np.where(member, rng.normal(mock.v_sys, mock.sigma, count), foreground)
    binary = rng.random(count) < np.where(member, mock.binary_fraction, settings.foreground.binary_fraction)
    magnitude = columns["abs_mag"][first]
    magnitude = np.where(np.isnan(magnitude), rng.uniform(BRIGHTEST, FAINTEST, count), magnitude)
    radius = np.where(member, stellar_radius(magnitude, settings.binaries), FOREGROUND_RADIUS)
    log_period, quantiles = _allowed_orbits(member, radius, mock, settings.binaries, rng)
    phase, angle, cos_inclination = rng.random((3, count))[:, star]
    orbits = BinaryOrbits.at(log_period[star], quantiles[:, star], settings.binaries)
    motion = orbits.edge_on_velocity(np.nan_to_num(columns["mjd"]), phase, 2 * np.pi * angle)
    columns["binary"] = binary[star]
    motion = motion * np.sqrt(1 - cos_inclination**2) * columns["binary"]
    columns["v"] = rng.normal(centre_of_mass[star] + motion, columns["v_error"])

    if mock.metallicities:
        ew = np.where(member, rng.normal(*MEMBER_EW, count), rng.normal(*FOREGROUND_EW, count))
        columns["ew_error"] = columns.get("ew_error", np.full(len(star), EW_ERROR))
        columns["ew"] = ew[star] + columns["ew_error"] * rng.normal(size=len(star))
    else:
        columns.pop("ew_error", None)
    return columns


def mock_truth(mock: MockSection) -> dict[str, float]:
    names = ["sigma", "v_sys", "binary_fraction"] + ["period_mean", "period_width"] * (mock.periods == "lognormal")
    return {name: getattr(mock, name) for name in names + ["r_half"] * (not mock.copy_data)}


def _invented(mock: MockSection, rng: np.random.Generator) -> SpectrumColumns:
    count = mock.members + mock.foreground
    member, inside = np.arange(count) < mock.members, rng.random(count)
    light = inside * FIELD_RADII**2 / (1 + FIELD_RADII**2)
    radius = mock.r_half * np.where(member, np.sqrt(light / (1 - light)), FIELD_RADII * np.sqrt(inside))
    faintness = np.sqrt(rng.random(count))
    star = np.repeat(np.arange(count), rng.integers(1, mock.epochs + 1, count))
    return {
        "star": (star + 1).astype(str),
        "mjd": FIRST_DATE + rng.uniform(0, BASELINE, len(star)),
        "v_error": mock.v_error * 4 ** (faintness[star] - 0.7) * rng.lognormal(0, 0.2, len(star)),
        "instrument": np.full(len(star), "mock"),
        "radius": radius[star],
        "abs_mag": BRIGHTEST + (FAINTEST - BRIGHTEST) * faintness[star],
        "member": member[star],
    }


def _copied(settings: Settings, reporter: Reporter, rng: np.random.Generator) -> SpectrumColumns:
    real, mock = read_spectra(settings, reporter), settings.mock
    columns = {name: values for name, values in real.items() if name not in ("v", "ew", "feh", "feh_error")}
    for name in PROPER_MOTION:
        del columns[name]
    if "ew" in real:
        columns["ew_error"] = np.nan_to_num(real["ew_error"], nan=EW_ERROR) + 0 * real["ew"]
    if mock.members_where:
        members = stars_where(settings.data, "data", mock.members_where, "mock.members_where")
    else:
        labels, first = np.unique(columns["star"], return_index=True)
        if mock.members > len(labels):
            raise InputError(f"mock.members: is {mock.members}, but the table has only {len(labels)} stars")
        density = (1 + np.nan_to_num(columns["radius"][first] / mock.r_half) ** 2) ** -2
        members = rng.choice(labels, mock.members, replace=False, p=density / density.sum())
    return columns | {"member": np.isin(columns["star"], members)}


def _allowed_orbits(
    member: np.ndarray, radius: np.ndarray, mock: MockSection, binaries: BinariesSection, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Log periods, and quantiles of mass ratio and eccentricity, drawn again until the star fits its Roche lobe."""
    mean = LOG_YEAR + np.where(member, mock.period_mean, FIELD_PERIOD_MEAN)
    width = np.where(member, mock.period_width, FIELD_PERIOD_WIDTH)
    log_period, quantiles, wanted = np.zeros(len(member)), np.zeros((2, len(member))), np.arange(len(member))
    for _ in range(10_000):
        flat = member[wanted] & (mock.periods == "flat")
        deviate = np.where(flat, np.sqrt(3) * rng.uniform(-1, 1, len(wanted)), rng.normal(size=len(wanted)))
        log_period[wanted] = np.minimum(mean[wanted] + width[wanted] * deviate, 15)
        quantiles[:, wanted] = rng.random((2, len(wanted)))
        wanted = wanted[
            BinaryOrbits.at(log_period[wanted], quantiles[:, wanted], binaries).roche_radius() < radius[wanted]
        ]
        if not wanted.size:
            return log_period, quantiles
    raise InputError("mock.period_mean: orbits this short cannot hold the brightest stars")
