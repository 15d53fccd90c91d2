"""Hold each orbit's energy to the tolerance: check it, and redo those that miss with shorter steps."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from hpcgal.orbits import dop853
from hpcgal.orbits.dop853 import ALLOWED, ERROR, OUTPUTS, REACHED, STATUS, STEP_SHARE, Course, double_orbits
from hpcgal.orbits.status import Status
from hpcgal.potentials import Potential
from hpcgal.runtime.devices import Device

ATTEMPTS = 6
RETRIED = Status.INACCURATE, Status.SINGULAR
FIRST_SHARE = 10.0  # a step first gets this share of the allowed error, over the radians that the orbit covers
TABLE_SHARE = 0.5  # of the tolerance, left for the difference between a user's function and its table
UNCOMPILED_STEPS = 0.01  # of `max_steps`, since a step in NumPy takes so much longer
BATCH_BYTES = {False: 2**21, True: 2**28}  # of output in one launch, on a CPU and on a GPU
CPU_BATCH = 256  # stars, so that Ctrl-C is soon heard

type Launch = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def follow(model: Potential, start: np.ndarray, course: Course, device: Device) -> tuple[np.ndarray, np.ndarray]:
    """The stars' `xv` and their rows of `dop853`'s summary, with the error made relative."""
    xv = np.empty((len(start), len(course.times), 6))
    summary = np.zeros((len(start), len(dop853.COLUMNS)))
    summary[:, STATUS] = Status.NOT_FINITE
    plan, stars = _plan(model, start, course)
    allowed, evaluator = plan[:, ALLOWED].copy(), model.evaluator

    field, batch = evaluator.whole_field, max(BATCH_BYTES[device.is_gpu] // (48 * len(course.times)), 16)
    if evaluator.others:
        plan[:, ALLOWED] *= 1 - TABLE_SHARE
    on_device = course._replace(times=device.put(course.times), tableau=device.put(course.tableau))
    launch = partial(_compiled, device, field.on(device), on_device)
    _attempt(launch, batch if device.is_gpu else min(batch, CPU_BATCH), plan.copy(), stars, course, xv, summary)

    # Where the table only stands in for the model, the model itself judges, and takes over if it must.
    doubtful = stars[~evaluator.is_exact(summary[stars, dop853.PERICENTRE], summary[stars, dop853.APOCENTRE])]
    for rows in batches(doubtful, batch):
        summary[rows, ERROR] = _measured_error(model, xv[rows], summary[rows], course.pattern_speed)
    failed = ~(summary[doubtful, ERROR] <= allowed[doubtful]) | np.isin(summary[doubtful, STATUS], RETRIED)
    failed |= summary[doubtful, dop853.APOCENTRE] > field.table.outer
    if evaluator.others:
        failed |= summary[doubtful, dop853.PERICENTRE] < field.table.inner
    plan[:, ALLOWED] = allowed
    slowly = course._replace(max_steps=course.max_steps * UNCOMPILED_STEPS)
    _attempt(partial(_uncompiled, model, slowly), batch, plan, doubtful[failed], course, xv, summary)

    for star in np.flatnonzero(summary[:, STATUS] != Status.OK):
        xv[star, int(summary[star, OUTPUTS]) :], summary[star, ERROR:] = np.nan, np.nan
    summary[:, ERROR] *= course.tolerance / np.where(allowed > 0, allowed, np.inf)
    return xv, summary


def _plan(model: Potential, start: np.ndarray, course: Course) -> tuple[np.ndarray, np.ndarray]:
    """A row for each star, and those that can be followed, in order of energy so that neighbours finish together."""
    plan, finite = np.full((len(start), 8), np.nan), np.flatnonzero(np.isfinite(start).all(axis=1))
    xv = start[finite]
    with np.errstate(all="ignore"):
        potential, pull = model.potential(xv[:, :3]), np.linalg.norm(model.acceleration(xv[:, :3]), axis=1)
        r, speed2 = np.linalg.norm(xv[:, :3], axis=1), (xv[:, 3:] ** 2).sum(axis=1)
        energy, terms = dop853.energy_terms(tuple(xv.T), potential, course.pattern_speed)
        # An energy near zero cannot be held to a share of itself, since its terms are rounded.
        allowed = np.maximum(course.tolerance * np.abs(energy), min(1e-11, course.tolerance / 100) * (terms + r * pull))
        radians = np.nan_to_num(course.times[-1, 0] * pull / np.sqrt(r * pull + speed2))
    plan[finite] = np.column_stack([xv, allowed, FIRST_SHARE / (10 + radians)])
    known = np.isfinite(allowed)
    return plan, finite[known][np.argsort((potential + speed2 / 2)[known])]


def _attempt(
    launch: Launch, batch: int, plan: np.ndarray, stars: np.ndarray, course: Course, xv: np.ndarray, summary: np.ndarray
) -> None:
    for _ in range(ATTEMPTS):
        for rows in batches(stars, batch):
            xv[rows], summary[rows] = launch(plan[rows])
        stars = stars[summary[stars, STATUS] == Status.INACCURATE]
        # The sooner that an orbit spent its allowance, the smaller a share each step may have.
        reached = summary[stars, REACHED] / course.times[-1, 0]
        plan[stars, STEP_SHARE] *= np.maximum(0.2 * reached, 0.01)


def batches(stars: np.ndarray, size: int) -> list[np.ndarray]:
    return [stars[first : first + size] for first in range(0, len(stars), size)]


def _compiled(device: Device, field: object, course: Course, plan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xv = device.xp.empty((len(plan) * len(course.times), 6))
    summary = device.xp.empty((len(plan), len(dop853.COLUMNS)))
    double_orbits(device, len(plan), device.put(plan), xv, summary, field, course)
    return device.get(xv).reshape(len(plan), -1, 6), device.get(summary)


def _uncompiled(model: Potential, course: Course, plan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xv, summary = np.empty((len(plan) * len(course.times), 6)), np.empty((len(plan), len(dop853.COLUMNS)))
    double_orbits.in_numpy(len(plan), plan, xv, summary, model.evaluator, course)
    return xv.reshape(len(plan), -1, 6), summary


def _measured_error(model: Potential, xv: np.ndarray, summary: np.ndarray, pattern_speed: float) -> np.ndarray:
    """The largest change of energy by the model's own `potential`, or what the kernel saw if that is more."""
    written = np.arange(xv.shape[1]) < summary[:, OUTPUTS, None]
    points, energy = xv[written], np.zeros(written.shape)
    with np.errstate(all="ignore"):
        energy[written] = dop853.energy_terms(tuple(points.T), model.potential(points[:, :3]), pattern_speed)[0]
        return np.maximum(np.where(written, np.abs(energy - energy[:, :1]), 0).max(axis=1), summary[:, ERROR])
