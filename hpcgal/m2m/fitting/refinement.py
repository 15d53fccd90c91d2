"""Close in on a scan's minimum, and find its error by refitting with the data resampled."""

from dataclasses import replace

import numpy as np

from hpcgal.m2m.fitting.stage import Stage
from hpcgal.m2m.fitting.surface import lowest_point
from hpcgal.m2m.model.plan import ANGLE, MASS, PARAMETERS, SIZE, Plan, speed_factor
from hpcgal.m2m.settings import Settings

# In steps of the scan. Resonances make χ² rugged over a few km/s/kpc, so a narrower range would find a chance dip.
SPEEDS = np.arange(-3, 4) / 3
FEWEST_GROUPS = 10  # of data; fewer cannot be resampled


def free_parameters(settings: Settings) -> tuple[int, ...]:
    angle = [ANGLE] * (len(settings.scan.bar_angle) > 1)
    return tuple(sorted({*angle, *map(PARAMETERS.index, settings.scan.free)}))


def grid_minimum(scan: Stage) -> tuple[np.ndarray, float]:
    """The setting and the speed at the minimum of the first stage."""
    angle, speed = lowest_point(scan.plan.start[:, ANGLE], scan.speeds, scan.chi2)
    if not scan.plan.free:
        return np.array([angle, 0, 0]), speed
    return np.array([np.interp(speed, scan.speeds, part) for part in scan.setting[0].T]), speed


def can_refit(scan: Stage) -> bool:
    constraints = scan.constraints
    reached = np.bincount(constraints.groups, scan.used) > 0
    return np.sum(reached & constraints.can_be_held_out) >= FEWEST_GROUPS


def final_plans(settings: Settings, scan: Stage, mu: float) -> list[Plan]:
    """Without `scan.refine`, only the best model again, with this μ."""
    first = scan.best_alone(mu)
    if not settings.scan.refine:
        return [first]
    first = _at_minimum(scan, mu, free_parameters(settings))
    if settings.scan.refits and can_refit(scan):
        # Half of the refits count a group of data twice, and the others not at all.
        halves = np.tile(2.0 * (np.arange(settings.scan.refits) % 2)[:, None], first.use.shape[1])
        first = first.with_refits(np.random.default_rng([settings.seed, 1]).permuted(halves, axis=0), mu)
    if len(scan.speeds) == 1:
        return [
            replace(first, speed=scan.speeds[0] * (1 if settings.self_gravitating else speed_factor(first.start[0])))
        ]
    step = np.gradient(scan.speeds)[scan.best[1]]
    return [replace(first, speed=float(first.speed + step * offset)) for offset in SPEEDS]


def size_plan(settings: Settings, scan: Stage, mu: float) -> Plan | None:
    """A fixed potential cannot change its bar, but can show that the data want another: one of another size."""
    if not settings.scan.refine or settings.self_gravitating or "size" in settings.scan.free or len(scan.speeds) == 1:
        return None
    return _at_minimum(scan, mu, tuple(sorted({*free_parameters(settings), MASS, SIZE})))


def _at_minimum(scan: Stage, mu: float, free: tuple[int, ...]) -> Plan:
    setting, speed = (np.round(part, 3) for part in grid_minimum(scan))  # checkpoints are named after these
    return replace(scan.best_alone(mu), speed=float(speed), start=setting[None], free=free)


def minima(final: Stage, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each model's setting and pattern speed at the lowest point of its χ², and whether that is inside the range."""
    speeds = final.speeds - final.speeds.mean()
    fine, random = np.linspace(speeds[0], speeds[-1], 1001), np.random.default_rng([seed, 3])

    def curves(values: np.ndarray, degree: int, at: np.ndarray = fine) -> np.ndarray:
        return np.polyval(np.polyfit(speeds, values.T, min(degree, len(speeds) - 1)), at[:, None]).T

    def with_noise(values: np.ndarray, degree: int) -> tuple[np.ndarray, float]:
        """Refits share their particles, and so their noise. Give them the first model's variance about its curve."""
        variance = np.sum((values - curves(values, degree, speeds))[0] ** 2) / max(len(speeds) - degree - 1, 1)
        noise = random.normal(0, np.sqrt(variance), values.shape)
        noise[0] = 0
        return values + noise, variance

    # χ² rises faster on one side, which biases a parabola; but a cubic chases its ruggedness. So the cubic term is
    # kept only if it stands out from the scatter, by Akaike's criterion.
    chi2, variance = with_noise(final.chi2, 3)
    gain = np.sum((curves(chi2, 3, speeds) - curves(chi2, 2, speeds)) ** 2, axis=1, keepdims=True)
    lowest = np.argmin(np.where(gain > 2 * variance, curves(chi2, 3), curves(chi2, 2)), axis=1)
    *setting, speed = (
        curves(with_noise(values, 2)[0], 2)[np.arange(len(lowest)), lowest]
        for values in (*np.moveaxis(final.setting, 2, 0), final.speed)
    )
    return np.column_stack(setting), speed, (len(speeds) == 1) | ((lowest > 0) & (lowest < len(fine) - 1))
