"""The arrays of a result, from which all figures are drawn."""

from collections.abc import Iterable

import numpy as np

from hpcgal.jeans.data.profiles import BinnedSample
from hpcgal.jeans.fitting.analysis import JeansAnalysis
from hpcgal.jeans.fitting.posterior import ForceFit
from hpcgal.jeans.model.force_laws import MAIN_UNITS, SURFACE
from hpcgal.jeans.settings import Settings

CURVES, HEIGHTS = 300, 100
BAND = 0.158655, 0.5, 0.841345
UNITS = {
    "kpc": "z R edges height star_height",
    "km/s": "vz vz_error mean_vz dispersion dispersion_error width",
    "km2/s2/kpc": "force best_force",
    "deg": "l b",
    "kpc2": "height_variance",
    "kpc3": "volume",
    "s/km": "histogram fits",
    "pc3/Msun": "this_fit joint published",
    SURFACE: "surface_density held_surface_density",
}


def array_units(names: Iterable[str], analysis: JeansAnalysis) -> dict[str, str]:
    units = {name: unit for unit, listed in UNITS.items() for name in listed.split()} | MAIN_UNITS
    units |= dict.fromkeys(("density", "density_error"), f"1/{analysis.sample.star_counts.volume_unit}")
    units |= {parameter.name: parameter.unit for fit in analysis.fits.values() for parameter in fit.parameters}
    # A population's name, which ends those of its samples, may hold a slash.
    ends = {name: name.split("/", 2 if name.startswith("samples/") else -1)[-1] for name in names}
    return {name: units.get(end, "") for name, end in ends.items()}


def result_arrays(analysis: JeansAnalysis, settings: Settings) -> dict[str, np.ndarray]:
    """Collective. Bands have rows for the low end of the 68% interval, the median, and the high end."""
    sample, cells = analysis.sample, analysis.sample.cells
    sides = ["both", *({"south", "north"} <= analysis.fits.keys()) * ["south", "north"]]
    arrays = sample.star_counts.arrays | _profiles(sample, sides, settings) | {"populations": np.array(sample.names)}
    for fit_name, draws in analysis.draws.items():
        arrays |= {f"samples/{fit_name}/{name}": part for name, part in draws.items()}
    if cells.maps:
        arrays |= {f"maps/{name}": cells.binned(part.sum(axis=0)) for name, part in cells.maps.items()}
        arrays["maps/R"] = np.linspace(*settings.volume.radii, arrays["maps/stars"].shape[1] + 1)
    z = np.linspace(0, max(cells.edges[-1], 1.2), HEIGHTS + 1)
    arrays |= {"model/z": cells.centres, "force/z": z}
    for name in settings.model.laws:
        fit, samples = analysis.fits[name], analysis.chains[name].samples
        random = np.random.default_rng(settings.seed)
        values = fit.values(samples)
        some = fit.values(samples[random.choice(len(samples), CURVES)])
        density, dispersion = np.quantile(fit.tracers.curves(fit.law, some, random), BAND, axis=1).swapaxes(0, 1)
        arrays |= {f"model/{name}/density": density, f"model/{name}/dispersion": dispersion}
        arrays[f"force/{name}/force"] = np.quantile(fit.law.force(z, values), BAND, axis=0)
        arrays[f"force/{name}/surface_density"] = np.quantile(fit.law.surface_density(z, values), BAND, axis=0)
        arrays[f"force/{name}/best_force"] = fit.law.force(z, fit.best_values)[0]
    if settings.published.rho_dm:
        fit = analysis.fits[settings.model.laws[0]]
        held = ForceFit(fit.law, fit.tracers, {"rho_dm": next(iter(settings.published.rho_dm.values()))[0]})
        arrays["force/held_surface_density"] = fit.law.surface_density(z, held.best_values)[0]
    return arrays


def _profiles(sample: BinnedSample, sides: list[str], settings: Settings) -> dict[str, np.ndarray]:
    arrays = {"profiles/edges": sample.cells.bin_edges}
    for side in sides:
        profile = sample.profile(side, settings.model.dispersion)
        arrays |= {f"profiles/{side}/{name}": part for name, part in vars(profile).items()}
    shape = len(sample.names), -1
    for estimator in ("gaussian", "gauss_hermite"):
        found = sample.dispersions("both", estimator)
        parts = dict(zip(("mean_vz", "width", "h3", "h4"), found.parameters, strict=False))
        parts |= {"dispersion": found.dispersion, "dispersion_error": found.error}
        arrays |= {f"profiles/{estimator}/{name}": part.reshape(shape) for name, part in parts.items()}
    return arrays
