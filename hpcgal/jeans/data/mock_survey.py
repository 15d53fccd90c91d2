"""A mock of SEGUE's K dwarfs: pointings with a bright and a faint plate, photometry, spectra and proper motions."""

import numpy as np
from astropy.table import Table

from hpcgal.errors import InputError
from hpcgal.jeans.data.distances import g_minus_i, ivezic_magnitude
from hpcgal.jeans.data.equilibrium import MOCK_SUN_HEIGHT, MOCK_SUN_VZ, EquilibriumPopulation, counts_of, draw_from
from hpcgal.jeans.data.observed import COLUMNS, MOTIONS
from hpcgal.jeans.data.populations import in_box
from hpcgal.jeans.data.volumes import about_axis
from hpcgal.jeans.settings import AbundanceBoxSection, Settings
from hpcgal.observations.frames import motion_axes
from hpcgal.observations.luminosity import modulus
from hpcgal.units import KMS_PER_KPC_MASYR

# Zhang et al. (2013), section 2.
BOXES = [
    AbundanceBoxSection(feh=(-0.5, 0.3), alpha=(0.0, 0.15)),
    AbundanceBoxSection(feh=(-1.0, -0.3), alpha=(0.15, 0.25)),
    AbundanceBoxSection(feh=(-1.5, -0.5), alpha=(0.25, 0.5)),
]
COLOURS, MAGNITUDES, PLATE_LIMITS, RADIUS = (0.55, 0.75), (14.5, 19.0), (14.0, 17.8, 20.1), 1.49
MIN_SNR, MIN_LOGG = 15, 4
# Each population's [Fe/H] and [α/Fe], their spreads, and its scale length and dispersion in the plane.
ABUNDANCES = [(-0.2, 0.08), (-0.55, 0.2), (-0.8, 0.35)]
SPREADS = [(0.18, 0.045), (0.2, 0.045), (0.25, 0.06)]
SCALE_LENGTHS, PLANAR_DISPERSIONS = (3.5, 2.8, 2.2), (35.0, 45.0, 60.0)
POINTINGS, SOUTHERN, LOWEST = 160, 0.3, 25.0
GIANTS, FAINT_SUCCESS = 0.12, 0.3
COLOUR_ERROR, MAGNITUDE_SCATTER, MOTION_ERRORS = 0.01, 0.08, (3.0, 3.0, 4.0)
HIGHEST, RADIAL_REACH = 5.0, 1.5  # kpc; farther from the Sun's radius, the density is constant
BATCH, MAX_EMPTY_BATCHES = 50_000, 20

Columns = dict[str, np.ndarray]


def draw_survey(settings: Settings) -> tuple[Table, Table]:
    """The spectra, and the plates with their photometric counts."""
    random = np.random.default_rng([settings.seed, 2])
    sine = random.uniform(np.sin(np.radians(LOWEST)), 1, POINTINGS)
    b = np.degrees(np.arcsin(sine)) * np.where(random.random(POINTINGS) < SOUTHERN, -1, 1)
    l = random.uniform(0, 360, POINTINGS)
    # A plate has a fixed number of fibres, so it takes a smaller share of a crowded field.
    targeted = np.outer(0.8 * sine**2 * random.uniform(0.7, 1, POINTINGS), [1, FAINT_SUCCESS]).ravel()
    photometric, spectra = np.zeros(2 * POINTINGS, int), []
    for number, wanted in enumerate(counts_of(settings)):
        population, idle = EquilibriumPopulation(settings, settings.mock.scales[number]), 0
        while wanted > 0:
            stars = _photometric_stars(number, population, l, b, settings, random)
            taken = random.random(len(stars["plate"])) < targeted[stars["plate"]]
            good = np.cumsum(taken & (stars["snr"] > MIN_SNR) & (stars["logg"] > MIN_LOGG))
            needed = np.arange(len(good)) <= np.searchsorted(good, wanted)
            photometric += np.bincount(stars["plate"][needed], minlength=len(photometric))
            spectra.append({name: part[needed & taken] for name, part in stars.items()})
            wanted, idle = wanted - good.max(initial=0), (idle + 1) * (not good.any())
            if idle > MAX_EMPTY_BATCHES:
                raise InputError(f"mock: population {number + 1} is too thin for the survey to see; make it thicker")
    columns = {name: np.concatenate([part[name] for part in spectra]) for name in spectra[0]}
    plates = {"plate": np.arange(2 * POINTINGS), "l": np.repeat(l, 2), "b": np.repeat(b, 2)}
    plates |= {"mag_min": np.tile(PLATE_LIMITS[:2], POINTINGS), "mag_max": np.tile(PLATE_LIMITS[1:], POINTINGS)}
    plates |= {"radius": np.full(2 * POINTINGS, RADIUS), "n_photo": photometric}
    return Table(columns, units={name: COLUMNS[name].unit or None for name in columns}), Table(plates)


def _photometric_stars(
    number: int,
    population: EquilibriumPopulation,
    l: np.ndarray,
    b: np.ndarray,
    settings: Settings,
    random: np.random.Generator,
) -> Columns:
    """A batch of the stars that pass the colour and magnitude cuts, with what a spectrum would show of each."""
    pointing, away, distance = _places(number, population, l, b, settings.sun.distance, random)
    count = len(distance)
    feh, alpha = random.normal(ABUNDANCES[number], SPREADS[number], (count, 2)).T
    colour = random.uniform(COLOURS[0] - 0.05, COLOURS[1] + 0.05, count)
    mag = random.normal(ivezic_magnitude(g_minus_i(colour), feh), MAGNITUDE_SCATTER) + modulus(distance)
    g_r, g_i = random.normal([colour, g_minus_i(colour)], COLOUR_ERROR)
    kept = (g_r > COLOURS[0]) & (g_r < COLOURS[1]) & (mag > MAGNITUDES[0]) & (mag < MAGNITUDES[1])
    for box in BOXES[:number] + BOXES[number + 1 :]:
        kept &= ~in_box(box, feh, alpha)  # or a box would mix two scale heights

    solar_motion = np.subtract(settings.sun.velocity, [0, settings.rotation.speed, 0])
    velocity = random.normal(0, PLANAR_DISPERSIONS[number], (3, count)) - solar_motion[:, None]
    velocity[2] = population.velocities(distance * away[2] + MOCK_SUN_HEIGHT, random) - MOCK_SUN_VZ
    longitude, latitude = np.degrees([np.arctan2(away[1], away[0]), np.arcsin(away[2])])
    motions = (motion_axes(longitude, latitude) * velocity).sum(axis=1)
    motions[:2] /= KMS_PER_KPC_MASYR * distance
    stars = {"plate": 2 * pointing + (mag > PLATE_LIMITS[1]), "l": longitude % 360, "b": latitude}
    stars |= {"mag": mag, "g_r": g_r, "g_i": g_i, "feh": feh, "alpha": alpha}
    for name, motion, typical in zip(MOTIONS, motions, MOTION_ERRORS, strict=True):
        error = typical * random.lognormal(0.1 * (mag - 17), 0.15)
        stars |= {name: random.normal(motion, error), f"{name}_error": error}
    stars["snr"] = random.lognormal(np.log(35), 0.5, count)
    stars["logg"] = random.normal(np.where(random.random(count) < GIANTS, 2.8, 4.6), 0.2)
    return {name: part[kept] for name, part in stars.items()}


def _places(
    number: int,
    population: EquilibriumPopulation,
    l: np.ndarray,
    b: np.ndarray,
    sun: float,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pointings, directions and distances. A cone holds ν z² dz dΩ / |sin b|³ stars."""
    grid = np.linspace(-HIGHEST, HIGHEST, 20_001)
    z = draw_from(grid, grid**2 * population.density(grid + MOCK_SUN_HEIGHT), BATCH, random)
    bound = np.sin(np.radians(np.abs(b) - RADIUS)) ** -3
    pointing = random.choice(len(b), BATCH, p=bound / bound.sum())
    cosine = random.uniform(np.cos(np.radians(RADIUS)), 1, BATCH)
    away = about_axis(l, b, pointing, cosine, random.uniform(0, 2 * np.pi, BATCH))
    distance = z / away[2]
    offset = np.clip(np.hypot(distance * away[0] - sun, distance * away[1]) - sun, -RADIAL_REACH, RADIAL_REACH)
    chance = np.exp(-(offset + RADIAL_REACH) / SCALE_LENGTHS[number]) / np.abs(away[2]) ** 3 / bound[pointing]
    kept = (distance > 0) & (random.random(BATCH) < chance)
    return pointing[kept], away[:, kept], distance[kept]
