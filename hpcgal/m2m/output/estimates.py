"""The bar's angle, speed and scales, with their intervals."""

import numpy as np

from hpcgal.m2m.fitting.refinement import FEWEST_GROUPS, grid_minimum, minima
from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.fitting.steering import NUDGES, limits
from hpcgal.m2m.model.plan import ANGLE, MASS, PARAMETERS, SIZE
from hpcgal.m2m.settings import Settings
from hpcgal.results import Estimate
from hpcgal.results.findings import AT_EDGE, Findings

UNITS = {"bar_angle": "deg", "pattern_speed": "km/s/kpc", "stellar_mass": "Msun", "size": ""}
# Resampling the data cannot show how a live bar wobbles about a steady model. That adds these, in degrees or shares.
ANGLE_FLOOR, RELATIVE_FLOOR = 1.5, 0.02
PRIOR_FLOOR = 0.04  # of the speed, where the starting bar's density bounds it: that leans one way or the other
RESIZED_FLOOR = 0.1  # of speed and mass, when a fixed potential's size is free: its model thickens, and so shrinks
UNREACHED = 2.0  # km/s/kpc between a live bar's speed and the one asked of it
OTHER_BAR = 0.13  # in ln size; mocks of the starting bar itself ask for less


def physical(setting: np.ndarray, speed: np.ndarray, mass: float) -> dict[str, np.ndarray]:
    values = setting[..., ANGLE], speed, mass * np.exp(setting[..., MASS]), np.exp(setting[..., SIZE])
    return dict(zip(UNITS, values, strict=True))


def estimate(
    settings: Settings, grid: Stage, final: Stage, resized: Stage | None, mass: float, findings: Findings
) -> tuple[dict[str, Estimate], dict[str, str], dict[str, np.ndarray]]:
    """The estimates; notes on them; and their values in each refit."""
    refined = final is not grid and settings.scan.refine
    if refined:
        setting, speed, inside = minima(final, settings.seed)
        edges = {"pattern_speed": not inside[0]}
    else:
        lowest, value = grid_minimum(grid)
        setting, speed = lowest[None], np.interp([value], grid.speeds, grid.speed[grid.best[0]])
        edges = {"pattern_speed": grid.best[1] in (0, len(grid.speeds) - 1)}
        edges["bar_angle"] = grid.best[0] in (0, grid.plan.kept - 1)
    stage = final if refined else grid
    free = stage.plan.free
    unmoved = {PARAMETERS[k] for k in free if (stage.setting[..., k] == stage.plan.start[0, k]).all()}
    _report_unreached_speed(settings, stage, findings)
    at_limit = np.abs(limits(settings.scan.bar_angle) - setting[0]).min(axis=0) < 0.1 * NUDGES
    edges |= {PARAMETERS[parameter]: at_limit[parameter] for parameter in free}
    fixed = {"bar_angle": len(settings.scan.bar_angle) == 1, "pattern_speed": len(grid.speeds) == 1}
    names = ["bar_angle", "pattern_speed", *(PARAMETERS[parameter] for parameter in free if parameter != ANGLE)]

    values, estimates, notes = physical(setting, speed, mass), {}, {}
    if refined and settings.scan.refits and len(setting) == 1:
        findings.warn(f"there are no intervals, since they need data in {FEWEST_GROUPS} fields or more")
    others = _other_bar(resized, mass, findings)
    for name in names:
        value, refits = float(values[name][0]), values[name][1:]
        estimates[name] = Estimate(value, unit=UNITS[name])
        if fixed.get(name):
            notes[name] = "held fixed" if name == "bar_angle" else _fixed_speed(settings, len(names) > 2)
        elif edges[name]:
            notes[name] = AT_EDGE
            advice = f"widen scan.{name}" if name in fixed else "start from a more similar bar"
            findings.at_edge(name, advice)
        elif name in unmoved:
            notes[name] = "not fitted"
            findings.warn(f"{name} is still at its starting value; lengthen {settings.length_key}")
        elif name == "size":
            notes[name] = "on the starting bar's"
        elif len(refits):
            floor = _floor(settings, name, value, SIZE in free)
            error, other = float(np.hypot(np.sqrt(np.mean((refits - value) ** 2)), floor)), others.get(name, value)
            estimates[name] = Estimate(value, min(value, other) - error, max(value, other) + error, UNITS[name])
        if others and name not in notes:
            notes[name] = "wrong starting bar"
    return estimates, notes, {name: values[name][1:] for name in names if len(setting) > 1}


def _report_unreached_speed(settings: Settings, stage: Stage, findings: Findings) -> None:
    asked, reached = stage.speeds[stage.best[1]], stage.speed[stage.best]
    if (
        settings.self_gravitating
        and settings.scan.pattern_speed
        and settings.fitting[-1]
        and abs(asked - reached) > UNREACHED
    ):
        findings.warn(
            f"the best model reached only {reached:.3g} km/s/kpc on its way to {asked:.3g}, so the speed is not to be "
            f"trusted; lengthen {settings.length_key}"
        )


def _floor(settings: Settings, name: str, value: float, resized: bool) -> float:
    if name == "bar_angle":
        return ANGLE_FLOOR
    if resized and not settings.self_gravitating:
        return RESIZED_FLOOR * value
    return (PRIOR_FLOOR if name == "pattern_speed" and settings.has_prior else RELATIVE_FLOOR) * value


def _other_bar(resized: Stage | None, mass: float, findings: Findings) -> dict[str, float]:
    """The values of a scaled copy of the starting bar, if the data clearly prefer one."""
    if not resized or abs(resized.setting[0, 0, SIZE]) < OTHER_BAR:
        return {}
    others = {name: float(value) for name, value in physical(resized.setting[0, 0], resized.speed[0, 0], mass).items()}
    findings.warn(
        f"the data prefer a bar {others['size']:.2f} times the size of the starting one, which would turn at "
        f"{others['pattern_speed']:.0f} km/s/kpc. A fixed potential cannot decide, so the intervals span both; "
        "set gravity.live = true, as bar_live.toml does"
    )
    return others


def _fixed_speed(settings: Settings, scaled: bool) -> str:
    if not settings.fitting[-1] or not (settings.scan.pattern_speed or all(settings.fitting)):
        return "the free bar's"
    return "only scaled" if scaled and not (settings.self_gravitating and settings.scan.pattern_speed) else "held fixed"
