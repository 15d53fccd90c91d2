"""The call that users make: check the request, share out the stars, and gather their orbits."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from hpcgal.errors import InputError
from hpcgal.observations.coordinates import on_sky, phase_space
from hpcgal.observations.frames import turn
from hpcgal.observations.sun import GivenSun
from hpcgal.orbits import dop853
from hpcgal.orbits.holding import follow
from hpcgal.orbits.result import Orbits
from hpcgal.orbits.status import Status
from hpcgal.potentials import Potential
from hpcgal.potentials.base import checked_turning
from hpcgal.potentials.component import number
from hpcgal.quantities import plain
from hpcgal.runtime.devices import choose_device
from hpcgal.runtime.memory import require_memory
from hpcgal.runtime.ranks import Ranks, world
from hpcgal.units import MYR

TOLERANCES = 1e-13, 0.1
BYTES_PER_POINT, BYTES_PER_STAR = 48, 400


def integrate(
    potential: Potential,
    start: Any,
    times: Any,
    pattern_speed: Any = None,
    tolerance: float = 1e-6,
    device: str = "cpu",
    comm: Any = None,
    sun: GivenSun = None,
    *,
    bar_angle: Any = None,
    max_steps: int = 1_000_000,
) -> Orbits:
    """Follow stars in a potential, which may turn.

    Each star takes its own steps of an eighth-order Runge-Kutta method, in float64. An orbit that misses the
    tolerance is redone with shorter steps. One that cannot be followed gets a `Status` and NaN, with a warning.

    Parameters
    ----------
    potential : Potential
    start : array, table or SkyCoord
        Where the stars are at the first of `times`. An array of shape (n, 6) or (6,), or the columns `x y z vx vy vz`,
        are in kpc and km/s along the model's own axes, with inertial velocities. Stars on the sky are turned into them.
    times : array
        Two or more, in Gyr. They may be uneven, and may rise or fall.
    pattern_speed : float, optional
        In km/s/kpc, positive with the disc, which turns clockwise. By default the model's own.
    tolerance : float
        The largest relative error in the energy, or with a pattern speed in the Jacobi integral E + Ω L_z.
    device : {"cpu", "gpu"}
    comm : mpi4py communicator, optional
        Its ranks all make the same call, share the stars, and all get the result. By default, all ranks of the job.
    sun : Sun or dict, optional
        From where stars on the sky are seen.
    bar_angle : float, optional
        In degrees, at the first time; only stars on the sky need it. By default the model's own.
    max_steps : int
        The most steps that one orbit may take.

    Returns
    -------
    Orbits
        Its `xv` has shape (stars, times, 6), or (times, 6) for a `start` of shape (6,).

    Examples
    --------
    >>> from hpcgal.potentials import mcmillan2011
    >>> orbits = integrate(mcmillan2011(), [[-8.5, 0, 0, 30, 220, 20]], np.linspace(0, 3, 301))
    >>> orbits.xv.shape, orbits.pericentre.round(2), orbits.apocentre.round(2)
    ((1, 301, 6), array([6.82]), array([8.81]))
    """
    if not isinstance(potential, Potential):
        raise InputError("potential: must be a Potential; `Wrapped` makes one from a function")
    given = {"pattern_speed": pattern_speed, "bar_angle": bar_angle}
    turning = checked_turning({name: value for name, value in given.items() if value is not None})
    gyr, tolerance = _checked_times(times), number(tolerance, "", "tolerance")
    if not TOLERANCES[0] <= tolerance <= TOLERANCES[1]:
        raise InputError(f"tolerance: must be from {TOLERANCES[0]:g} to {TOLERANCES[1]:g} (given: {tolerance:g})")
    max_steps = int(number(max_steps, "", "max_steps"))
    stars, angle = phase_space(start, sun), 0.0
    if on_sky(start):
        angle = (potential.changed(**turning) if turning else potential).galactic_to_own()
    rows = turn(stars.reshape(-1, 6).T, angle).T if angle else stars.reshape(-1, 6)

    ranks = world() if comm is None else Ranks(comm)
    chosen = choose_device(device, ranks)
    copies = 1 if ranks.size == 1 else 3  # while the shares are gathered
    needed = copies * len(rows) * (len(gyr) * BYTES_PER_POINT + BYTES_PER_STAR)
    require_memory(ranks, needed, "times", "ask for fewer times, or for fewer stars at once")
    course = dop853.Course(
        times=np.abs(gyr - gyr[0])[:, None] * (1000 * MYR),
        direction=-1.0 if gyr[-1] < gyr[0] else 1.0,
        pattern_speed=float(turning.get("pattern_speed", potential.pattern_speed)),
        tolerance=tolerance,
        max_steps=float(max_steps),
        tableau=dop853.tableau(),
    )
    xv, summary = _on_ranks(ranks, potential, rows, course, chosen)
    orbits = Orbits(potential, gyr, xv, summary, course, stars.shape[:-1], angle)
    _warn_of_failures(np.atleast_1d(orbits.status))
    return orbits


def _checked_times(times: Any) -> np.ndarray:
    gyr = plain(times, "Gyr", "times")
    if gyr.ndim != 1 or len(gyr) < 2:
        raise InputError("times: must be a list of two or more, such as [0, 3] or np.linspace(0, 3, 301), in Gyr")
    if not np.isfinite(gyr).all():
        raise InputError("times: must be finite")
    if (np.diff(gyr) < 0).any() and (np.diff(gyr) > 0).any():
        raise InputError("times: must rise or fall throughout; `start` holds at the first")
    return gyr.copy()


def _on_ranks(
    ranks: Ranks, potential: Potential, start: np.ndarray, course: dop853.Course, device: Any
) -> tuple[np.ndarray, np.ndarray]:
    if ranks.size == 1:
        return follow(potential, start, course, device)
    mine: list[np.ndarray] = []
    with ranks.agreeing() as attempt:  # a user's function may raise on one rank alone
        # Stars are dealt in turn, since a catalogue's order often follows their cost.
        attempt(lambda: mine.extend(follow(potential, start[ranks.rank :: ranks.size], course, device)))
    xv, summary = np.empty((len(start), len(course.times), 6)), np.empty((len(start), len(dop853.COLUMNS)))
    for rank in range(ranks.size):
        xv[rank :: ranks.size], summary[rank :: ranks.size] = ranks.broadcast(mine if rank == ranks.rank else [], rank)
    return xv, summary


def _warn_of_failures(status: np.ndarray) -> None:
    failures = [kind for kind in Status if kind not in (Status.OK, Status.NOT_FINITE) and (status == kind).any()]
    if failures:
        counts = ", ".join(f"{np.count_nonzero(status == kind)} {kind.name}" for kind in failures)
        warnings.warn(f"some orbits end early, in NaN ({counts}); `status` says which", RuntimeWarning, stacklevel=3)
