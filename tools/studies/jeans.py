"""The checks behind the tables in docs/jeans.md."""

import shlex

import numpy as np
from astropy.table import Table, vstack
from scipy import stats

from hpcgal import survey
from hpcgal.actions import StaeckelActions
from hpcgal.app.job import Job
from hpcgal.app.progress import Reporter
from hpcgal.inference.posterior import median_and_interval
from hpcgal.jeans import Settings
from hpcgal.jeans.data.mock import draw_plain, truth
from hpcgal.jeans.data.reading import read_catalogue
from hpcgal.jeans.fitting.analysis import JeansAnalysis, analyse
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks, world
from hpcgal.runtime.threads import one_thread
from hpcgal.survey.model.distribution import CircularOrbits, QuasiIsothermal
from hpcgal.survey.settings import PAPER_DISCS, DiscSection
from studies import INPUTS, say

ONE_FIT = "model.laws=kg89", "checks.north_south=false", "checks.distance_error=0"
JUDGED = "surface_density_1kpc", "rho_dm", "surface_density_stars", "z_h"
SUN_RADIUS, HIGHEST, TILT_HEIGHTS = 8.5, 2.0, np.array([0.5, 1.0, 1.5])  # kpc
BATCH = 100_000
MOCKS = {
    "isothermal": (),
    "exponential": ("mock.tracers=exponential",),
    "mixed": ("mock.dispersions=[10, 22, 50]", "mock.shares=[5, 4, 1]"),  # fitted as one population
}


def analysed(settings: Settings, table: Table | None = None) -> JeansAnalysis:
    """The fits of a run by this process alone, without its profiles and figures."""
    if table is not None:
        settings = Settings.of(settings, {"data": {"file": table}})
    with one_thread():
        job = Job(Ranks(), CPU, Reporter(speaks=False))
        return analyse(read_catalogue(settings, job), settings, job)


def mock_fits(kind: str, seeds: range, *overrides: str) -> np.ndarray:
    """For each seed and each of `JUDGED`: the median, low and high, the truth, and the fit's p-value."""
    name, rows = "jeans_segue" if kind == "segue" else "jeans", []
    for seed in seeds:
        keys = [*ONE_FIT, *MOCKS.get(kind, ()), *overrides, f"seed={seed}"]
        settings = Settings.read(INPUTS / f"{name}.toml", keys)
        true = truth(settings, [])
        analysis = analysed(settings, draw_plain(settings)["z", "vz", "vz_error"] if kind == "mixed" else None)
        fit, draws = analysis.fits["kg89"], analysis.draws["kg89"]
        rows.append([(*median_and_interval(draws[name]), true[name], fit.goodness.p_value) for name in JUDGED])
    return np.reshape(rows, (-1, len(JUDGED), 5))


def disc_in_3d(count: int, discs: dict[str, DiscSection]) -> tuple[Table, np.ndarray]:
    """Stars of `hpcgal.survey`'s distribution function, in a ring at the Sun; and the true |K_z| at `TILT_HEIGHTS`.

    Each disc is a population of `count` stars, drawn by rejection.
    """
    potential, random, parts = survey.Settings().potential.build(), np.random.default_rng(1), []
    finder, circular = StaeckelActions(potential), CircularOrbits(potential, CPU)
    for name, disc in discs.items():
        df = QuasiIsothermal({name: disc.model_copy(update={"fraction": None})}, SUN_RADIUS)
        middle = [0, 0, potential.circular_speed(SUN_RADIUS) - disc.sigma_r**2 / 70, 0]
        trial = stats.t(6, middle, [(disc.sigma_z / 50) ** 1.4, disc.sigma_r, 0.8 * disc.sigma_r, disc.sigma_z])
        found, ceiling = np.empty((3, 0)), None
        while found.shape[1] < count:
            points = trial.rvs((BATCH, 4), random)
            points = points[np.abs(points[:, 0]) < HIGHEST]
            (z, vR, vT, vz), R = points.T, random.uniform(SUN_RADIUS - 0.2, SUN_RADIUS + 0.2, len(points))
            actions = np.array(finder(np.column_stack([-R, 0 * R, z, -vR, vT, vz])).T, np.float32, order="C")
            ln_weight = np.log(R) + 3.5 * np.log1p(((points - middle) / trial.args[2]) ** 2 / 6).sum(axis=1)
            prepared = df.prepare(circular, actions, ln_weight.astype(np.float32))
            weight = df.sums(CPU, prepared, np.array([p.start for p in df.parameters]), 1)[0]
            ceiling = ceiling or weight.max()
            found = np.hstack([found, np.array([z, vz, vR])[:, random.random(len(z)) * ceiling < weight]])
        parts.append(Table([*found[:, :count], np.full(count, name)], names=["z", "vz", "vR", "population"]))
    places = np.column_stack([np.full(len(TILT_HEIGHTS), SUN_RADIUS), 0 * TILT_HEIGHTS, TILT_HEIGHTS])
    return vstack(parts), -potential.acceleration(places)[:, 2]


def force_found(table: Table, *overrides: str) -> np.ndarray:
    """The low end, median and high end of |K_z| at `TILT_HEIGHTS`. That potential has exponential discs and no gas."""
    keys = [*ONE_FIT, "model.laws=exponential", "model.gas=0", f"sun.distance={SUN_RADIUS}"]
    analysis = analysed(Settings.read(INPUTS / "jeans.toml", [*keys, *overrides]), table)
    fit, samples = analysis.fits["exponential"], analysis.chains["exponential"].samples
    return np.quantile(fit.law.force(TILT_HEIGHTS, fit.values(samples)), [0.1587, 0.5, 0.8413], axis=0)


def jeans_coverage(
    scratch: str, kind: str = "isothermal", mocks: str = "100", seed: str = "1000", keys: str = ""
) -> None:
    """How often 68% intervals hold the truth.

    KIND is isothermal, exponential, mixed or segue; SEED is the first mock's; KEYS are as in --set.
    """
    mine = world().share(int(mocks))
    found = mock_fits(kind, range(int(seed) + mine.start, int(seed) + mine.stop), *shlex.split(keys))
    found = np.concatenate(world().allgather(found))
    say(f"{mocks} {kind} mocks {keys}: {np.mean(found[:, 0, 4] < 0.05):.0%} have p < 0.05")
    for name, (value, low, high, true, _) in zip(JUDGED, found.transpose(1, 2, 0), strict=True):
        say(
            f"  {name}: {np.mean((low < true) & (true < high)):.0%} cover {true[0]:.4g}; mean {value.mean():.4g}, "
            f"scatter {value.std(ddof=1):.2g}, error {np.mean(high - low) / 2:.2g}"
        )


def jeans_tilt(scratch: str, stars: str = "300000") -> None:
    """The force found in a 3-D mock, with and without the tilt term."""
    table, true = disc_in_3d(int(float(stars)), PAPER_DISCS)
    say(f"|K_z| at {TILT_HEIGHTS} kpc is truly {true.round()}")
    for include in ("true", "false"):
        low, middle, high = force_found(table, f"tilt.include={include}")
        say(f"tilt.include = {include}: {middle.round()} ± {((high - low) / 2).round()}")


STUDIES = (jeans_coverage, jeans_tilt)
