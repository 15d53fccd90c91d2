"""Turn the fitted models into a result: estimates, diagnostics and arrays."""

from typing import cast

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.m2m.data.fields import OBSERVABLES
from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.model.observables.density import RADIAL, VERTICAL, Rings, as_density
from hpcgal.m2m.model.plan import ANGLE, SIZE, view_of
from hpcgal.m2m.output.diagnostics import M2MDiagnostics
from hpcgal.m2m.output.estimates import estimate, physical
from hpcgal.m2m.output.quality import fields_of, report_coverage, report_quality
from hpcgal.m2m.settings import Settings
from hpcgal.results.findings import Findings

STAGE_UNITS = {"mean_step": "Myr", "bar_angle": "deg", "pattern_speed": "km/s/kpc", "fitted_bar_angle": "deg"}
STAGE_UNITS |= {"fitted_pattern_speed": "km/s/kpc", "fitted_stellar_mass": "Msun"}
UNITS = {
    **{f"{stage}/{name}": unit for stage in ("scan", "refinement") for name, unit in STAGE_UNITS.items()},
    **dict.fromkeys(("history/time", "stability/time"), "Gyr"),
    **dict.fromkeys(("fields/bounds", "stars/bounds", "refits/bar_angle"), "deg"),
    **dict.fromkeys(("stability/pattern_speed", "refits/pattern_speed"), "km/s/kpc"),
    **dict.fromkeys(("density/radius_edges", "density/height_edges", "particles/position", "fields/bins"), "kpc"),
    **dict.fromkeys(("density_map/x", "density_map/y", "density_map/z"), "kpc"),
    **dict.fromkeys(("density/target", "density/model"), "Msun/kpc3"),
    **dict.fromkeys(("density_map/value", "density_map/error", "density_map/model"), "Msun/kpc3"),
    "refits/stellar_mass": "Msun",
    "particles/velocity": "km/s",
} | {
    f"fields/{name}{part}": "km/s" if name.startswith("v") else "mas/yr"
    for name in OBSERVABLES[1:]
    for part in ("", "_error", "_model", "_best")
}


def summarise(
    settings: Settings,
    grid: Stage,
    final: Stage,
    resized: Stage | None,
    snapshot: dict[str, float],
    findings: Findings,
    reporter: Reporter,
) -> M2MDiagnostics:
    """Put the estimates and arrays into `findings`. `final` holds the best model; it may be `grid`."""
    left_out, best, mass = report_coverage(settings, final, findings), final.best, snapshot["mass"]
    statistics = {f"chi2_per_datum_{kind}": value for kind, value in final.per_datum(final.each[best]).items()}
    statistics |= {name: final.statistic(name)[best] for name in final.fits[0].statistics}
    statistics["jacobi_error"] = max(stage.statistic("jacobi_error").max() for stage in (grid, final))
    report_quality(settings, final, statistics, findings)

    findings.estimates, notes, refits = estimate(settings, grid, final, resized, mass, findings)
    for name, note in notes.items():
        findings.note(name, note)
    view, halo = view_of(final.setting[best], 1, 1), settings.halo
    chosen = physical(final.setting[best], final.speed[best], mass)
    diagnostics = M2MDiagnostics(chi2=final.chi2[best])
    diagnostics.update(cast(M2MDiagnostics, statistics))
    diagnostics["fields_left_out"] = left_out
    diagnostics["data_points"] = dict(zip(final.constraints.kinds, final.points, strict=True))
    diagnostics["best_model"] = {name: float(chosen[name]) for name in findings.estimates}
    diagnostics["halo"] = {"v_c": float(halo.v_c * view.speed), "r_c": float(halo.r_c * view.size)}
    if settings.potential:
        diagnostics["halo"] = {"mass": float(view.mass), "size": float(view.size)}
    diagnostics["snapshot"] = snapshot
    if resized:
        diagnostics["preferred_size"] = np.exp(resized.setting[0, 0, SIZE])
    if grid.chi2.size > 1 and settings.has_prior and settings.weights.lambda_density:
        diagnostics["prior"] = (
            "The density target comes from the starting bar. It is a prior, which draws the fit towards that "
            f"bar's {snapshot['pattern_speed']:.1f} km/s/kpc; set gravity.live = true, or repeat from another."
        )
        reporter.say(diagnostics["prior"])
    findings.arrays["scan/bar_angle"] = grid.plan.start[:, ANGLE]
    findings.arrays |= _stage_arrays("scan", grid, mass)
    findings.arrays |= _stage_arrays("refinement", final, mass) if final is not grid else {}
    findings.arrays |= _best_arrays(settings, final, mass) | _field_arrays(grid, final)
    findings.arrays |= {f"refits/{name}": part for name, part in refits.items()}
    findings.units |= UNITS
    return diagnostics


def _stage_arrays(folder: str, stage: Stage, mass: float) -> dict[str, np.ndarray]:
    kept = stage.plan.kept
    arrays = {"pattern_speed": stage.speeds, "chi2": stage.chi2}
    arrays |= {name: stage.statistic(name) for name in stage.fits[0].statistics}
    arrays |= {f"fitted_{name}": part[:kept] for name, part in physical(stage.setting, stage.speed, mass).items()}
    parts = stage.constraints.by_kind(stage.each[:kept])
    arrays |= {f"chi2_{kind}": parts[..., column] for column, kind in enumerate(stage.constraints.kinds)}
    return {f"{folder}/{name}": values for name, values in arrays.items()}


def _best_arrays(settings: Settings, final: Stage, mass: float) -> dict[str, np.ndarray]:
    constraints, history = final.constraints, final.fits[final.best[1]].chi2_history[final.best[0]]
    arrays = {f"history/chi2_{kind}": history[:, column] for column, kind in enumerate(constraints.kinds)}
    arrays["history/time"] = np.arange(1, len(history) + 1) * settings.evolution.update_interval / 1000
    arrays["history/fitting"] = np.array(settings.fitting)
    for name, part in constraints.parts.items():
        model = final.model[final.best][constraints.data[name]]
        if isinstance(part, Rings):
            view = view_of(final.setting[final.best], 1, mass)
            arrays |= {
                "density/radius_edges": RADIAL.edges * view.size,
                "density/height_edges": VERTICAL.edges * view.size,
            }
            for key, shares in (("target", part.value), ("model", model)):
                arrays[f"density/{key}"] = as_density(shares, float(view.mass / view.size**3))
        elif name != "fields":
            arrays |= {f"{name}/{key}": values for key, values in part.arrays(model).items()}
    return arrays


def _field_arrays(grid: Stage, final: Stage) -> dict[str, np.ndarray]:
    if not ((scanned := fields_of(grid)) and (best := fields_of(final))):
        return {}
    fields, visited, model = best
    arrays = {name: getattr(fields, name) for name in ("data_set", "bounds", "selection", "bins")} | {"used": visited}
    for column, name in enumerate(fields.observables):
        arrays |= {name: fields.value[:, column], f"{name}_error": fields.error[:, column]}
        arrays |= {f"{name}_model": scanned[2][..., column], f"{name}_best": model[final.best][:, column]}
    return {f"fields/{name}": values for name, values in arrays.items()}
