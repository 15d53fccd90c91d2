"""Stars for the counterparts of Figures 1 and 2 of Chu (2015), which are stored with the result."""

import numpy as np

from hpcgal.mixing.data.columns import phase_rows
from hpcgal.mixing.data.stars import DistributedStars
from hpcgal.mixing.fitting.phases import rephased
from hpcgal.mixing.model.likelihood import FitSetup

CLUMP, CLUMP_SIZE, CLUMP_PERIODS = 200, 0.07, np.array([0.0, 2, 10, 60])
TRIAL_OFFSETS = np.array([-0.15, 0, 0.15])  # from the peak, as a share of the first parameter's range
MAX_SHOWN = 2000


def evolved_stars(setup: FitSetup, stars: DistributedStars, peak: np.ndarray) -> dict[str, tuple[np.ndarray, str]]:
    """Collective. By name, each array and its unit."""
    family, dimensions = setup.family, setup.settings.dimensions
    observed, cube = stars.gather_sample(stars.xv, MAX_SHOWN), np.tile(peak, (len(TRIAL_OFFSETS), 1))
    cube[:, 0] = (cube[:, 0] + TRIAL_OFFSETS).clip(0, 1)
    trials = [rephased(setup, setup.flow(row), observed, "picture", range(observed.shape[1])) for row in cube]
    arrays = {"clump/periods": (CLUMP_PERIODS, "")}
    arrays["trials/value"] = family.space.values(cube)[:, 0], family.space.parameters[0].unit
    for name, xv in {"stars": observed, "trials": np.array(trials), "clump": _clump(setup, observed, peak)}.items():
        rows = np.swapaxes(xv * family.scales.rows, -1, -2).astype(np.float32)
        arrays[f"{name}/position"] = rows[..., :dimensions], "kpc"
        arrays[f"{name}/velocity"] = rows[..., 3 : 3 + dimensions], "km/s"
    return arrays


def _clump(setup: FitSetup, observed: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """Particles that start close to a typical star, at common times."""
    flow, rows = setup.flow(peak), phase_rows(setup.settings.dimensions)
    atypicality = sum(abs(np.linalg.norm(part, axis=0) - 1) for part in (observed[:3], observed[3:]))
    xv = observed[:, [np.argmin(atypicality)] * CLUMP]
    xv[rows] += CLUMP_SIZE * np.random.default_rng(setup.settings.seed).normal(size=(len(rows), CLUMP))
    periods = flow.periods(xv)
    return np.array([flow.moved(xv, turns * np.minimum(np.median(periods) / periods, 10)) for turns in CLUMP_PERIODS])
