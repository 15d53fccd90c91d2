"""Stars for the counterparts of the paper's Figures 1 and 2, which are stored with the result."""

import numpy as np

from hpcgal.mixing.coordinates import phase_rows
from hpcgal.mixing.likelihood import Problem
from hpcgal.mixing.phases import rephased
from hpcgal.mixing.stars import Stars

CLUMP, CLUMP_SIZE, CLUMP_PERIODS = 200, 0.07, np.array([0.0, 2, 10, 60])
WRONG = np.array([-0.15, 0, 0.15])  # of the first parameter's range
SHOWN = 2000


def pictures(problem: Problem, stars: Stars, peak: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Collective. Arrays and their units."""
    family, dimensions = problem.family, problem.settings.dimensions
    observed, places = stars.sample(stars.xv, SHOWN), np.tile(peak, (len(WRONG), 1))
    places[:, 0] = (places[:, 0] + WRONG).clip(0, 1)
    trials = [rephased(problem, problem.flow(row), observed, "picture", range(observed.shape[1])) for row in places]
    arrays = {"clump/periods": CLUMP_PERIODS, "trials/value": family.box.values(places)[:, 0]}
    units = {"trials/value": family.box.parameters[0].unit}
    for name, xv in {"stars": observed, "trials": np.array(trials), "clump": _clump(problem, observed, peak)}.items():
        rows = np.swapaxes(xv * family.scales.rows, -1, -2).astype(np.float32)
        arrays |= {f"{name}/position": rows[..., :dimensions], f"{name}/velocity": rows[..., 3 : 3 + dimensions]}
        units |= {f"{name}/position": "kpc", f"{name}/velocity": "km/s"}
    return arrays, units


def _clump(problem: Problem, observed: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """Particles that start close to a typical star, at common times."""
    flow, rows = problem.flow(peak), phase_rows(problem.settings.dimensions)
    oddness = sum(abs(np.linalg.norm(part, axis=0) - 1) for part in (observed[:3], observed[3:]))
    xv = observed[:, [np.argmin(oddness)] * CLUMP]
    xv[rows] += CLUMP_SIZE * np.random.default_rng(problem.settings.seed).normal(size=(len(rows), CLUMP))
    periods = flow.periods(xv)
    return np.array([flow.moved(xv, turns * np.minimum(np.median(periods) / periods, 10)) for turns in CLUMP_PERIODS])
