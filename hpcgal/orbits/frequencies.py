"""An orbit's mean frequencies, from many even samples of it.

Ω_z and Ω_φ are the mean rates at which the star winds about the plane and the axis. Ω_r is the strongest line in the
spectrum of r² that is not the vertical motion's. A smooth window over the time makes their errors fall fast with it.
"""

import numpy as np

from hpcgal.orbits.dop853 import Course
from hpcgal.orbits.holding import batches, follow
from hpcgal.potentials import Potential
from hpcgal.runtime.devices import CPU

LEAST_PERIODS = 4
SAMPLES_PER_STEP, LEAST_SAMPLES, BATCH_SAMPLES = 2, 256, 2**18
LOOSEST = 1e-6  # of the tolerances at which orbits are sampled
FAINTEST = 1e-3  # of the vertical motion's line: a radial line must be stronger
ROUND = 3  # tolerances: a smaller swing in r may be only the error of a circular orbit


def frequencies_of(model: Potential, start: np.ndarray, steps: np.ndarray, course: Course) -> np.ndarray:
    """Ω_r, Ω_z and Ω_φ of each star that took so many `steps` on this course."""
    found, span = np.full((len(start), 3), np.nan), course.times[-1, 0]
    counts = 2 ** np.ceil(np.log2(np.maximum(SAMPLES_PER_STEP * steps, LEAST_SAMPLES))).astype(int)
    counts[~np.isfinite(start).all(axis=1) | (span == 0)] = 0
    for count in np.unique(counts[counts > 0]):
        even = course._replace(times=np.linspace(0, span, count)[:, None], tolerance=min(course.tolerance, LOOSEST))
        for stars in batches(np.flatnonzero(counts == count), max(BATCH_SAMPLES // count, 1)):
            xv = follow(model, start[stars], even, CPU)[0][:, :: int(course.direction)]
            with np.errstate(all="ignore"):
                per_sample = _per_sample(xv, course.pattern_speed * span / (count - 1), ROUND * even.tolerance)
            found[stars] = per_sample * (count - 1) / span
    return np.where(np.abs(found) * span >= 2 * np.pi * LEAST_PERIODS, found, np.nan)


def _per_sample(xv: np.ndarray, frame_turn: float, least_swing: float) -> np.ndarray:
    """The three frequencies in radians a sample. The axes turn by `frame_turn` in that time."""
    x, y, z, vx, vy, vz = np.ascontiguousarray(xv.transpose(2, 0, 1))
    inertial = np.exp(-1j * frame_turn * np.arange(x.shape[1]))
    across, speed = (x + 1j * y) * inertial, (vx + 1j * vy) * inertial
    x, y, vx, vy = across.real, across.imag, speed.real, speed.imag
    r2, L_x, L_y, L_z = x * x + y * y + z * z, y * vz - z * vy, z * vx - x * vz, x * vy - y * vx
    L = np.sqrt(L_x**2 + L_y**2 + L_z**2)
    # A quick pericentre may take a star more than half way round between samples. Its sense of motion tells.
    (x0, y0, z0), (x1, y1, z1) = ([values[:, part] for values in (x, y, z)] for part in (np.s_[:-1], np.s_[1:]))
    ahead = L_x[:, 1:] * (y0 * z1 - z0 * y1) + L_y[:, 1:] * (z0 * x1 - x0 * z1) + L_z[:, 1:] * (x0 * y1 - y0 * x1)
    swept = _near(np.arctan2(ahead, L[:, 1:] * (x0 * x1 + y0 * y1 + z0 * z1)), np.pi - 0.3)

    from_node = np.arctan2(z * L, L_x * y - L_y * x)  # the angle along the orbit since it rose through the plane
    vertical = _mean(_near(np.diff(from_node), swept))
    vertical[(z == 0).all(axis=1)] = np.nan
    azimuthal = _mean(_near(np.diff(np.arctan2(y, x)), np.sign(L_z[:, 1:]) * swept))
    # A steep orbit turns about the axis in jerks, but its node drifts smoothly, and the two rates differ by Ω_z.
    looping = (np.sign(L_z) == np.sign(L_z[:, :1])).all(axis=1) & np.isfinite(vertical)
    drift = _mean(_near(np.diff(np.arctan2(L_y, L_x)), 0))
    azimuthal[looping] = (np.sign(L_z[:, 0]) * vertical + drift)[looping]
    no_plane = (1e-9 * np.sqrt(r2 * (vx * vx + vy * vy + vz * vz)) > L).mean(axis=1) > 0.5
    vertical[no_plane] = azimuthal[no_plane] = np.nan
    return np.column_stack([_radial(r2, vertical, least_swing), vertical, azimuthal])


def _near(angle: np.ndarray, guess: np.ndarray | float) -> np.ndarray:
    return angle - 2 * np.pi * np.rint((angle - guess) / (2 * np.pi))


def _window(count: int) -> np.ndarray:
    window = np.sin(np.pi * (np.arange(count) + 0.5) / count) ** 4
    return window / window.sum()


def _mean(values: np.ndarray) -> np.ndarray:
    return (values * _window(values.shape[1])).sum(axis=1)


def _radial(r2: np.ndarray, vertical: np.ndarray, least_swing: float) -> np.ndarray:
    count, stars = r2.shape[1], np.arange(len(r2))
    spectrum = np.abs(np.fft.rfft((r2 / _mean(r2)[:, None] - 1) * _window(count)))
    line = spectrum.argmax(axis=1)
    # In a flattened galaxy r also swings twice in each vertical period, which is all that a shell orbit does.
    doubled = 2 * vertical[:, None] * count / (2 * np.pi)
    peaks = np.where((spectrum > np.roll(spectrum, 1, 1)) & (spectrum >= np.roll(spectrum, -1, 1)), spectrum, 0)
    slower = np.where(np.arange(spectrum.shape[1]) < doubled - 4, peaks, 0)
    hidden = (np.abs(line - doubled[:, 0]) < 1) & (slower.max(axis=1) > FAINTEST * spectrum[stars, line])
    line = np.clip(np.where(hidden, slower.argmax(axis=1), line), 1, spectrum.shape[1] - 2)
    # For this window, the heights of a line's three bins give its place exactly.
    before, top, after = (spectrum[stars, line + offset] for offset in (-1, 0, 1))
    place = line + 3 * (after - before) / (before + 2 * top + after)
    return np.where(top > least_swing, 2 * np.pi * place / count, np.nan)
