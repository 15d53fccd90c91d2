"""A torus's visibility φ (McMillan & Binney 2013, eq. 24): the share of its stars that the survey holds."""

import math
from typing import NamedTuple

import numpy as np

from hpcgal.actions.tori import Tori
from hpcgal.actions.tori.chart import chart_at, cos_and_sin, root, spheroid_at
from hpcgal.actions.tori.mapping import Phase, angle_jacobian
from hpcgal.runtime.devices import Array, Device
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.single import ONE, ZERO, f32
from hpcgal.survey.model.populations import LocalPopulations
from hpcgal.survey.model.volume import SobolSet, SurveyVolume

PER_ASINH = 50  # cells
CORE = 0.03  # of the typical distance; cells are even within it, and grow beyond
POINTS, TOGETHER = 2**20, 2**14
SOBOL_SET = 1000  # none of those of the Stäckel route
HALVES = 2  # independent sets of points on a torus, whose difference shows the noise


class RingSelection(NamedTuple):
    """The share of the stars in each ring about the Galaxy's axis that the survey holds.

    Cells are even in asinh((R − R₀)/core), from cell `middle` at the Sun, and in asinh(|z|/core).
    """

    seen: Array
    sun: f32
    per_core: f32
    middle: f32


def rings_of(volume: SurveyVolume, seed: int, count: int = POINTS) -> RingSelection:
    """The survey's own points are counted in cells, which loses nothing of a narrow beam."""
    sun, sobol, parts = volume.survey.sun, SobolSet(seed, SOBOL_SET), []
    for _ in range(count // TOGETHER):
        points = volume.draw(sobol.take(TOGETHER))
        place = LocalPopulations(sun, points.xv[:3])
        parts.append([place.radius - sun.radius, np.abs(place.z), points.outliers[0] / place.halo_density])
    outwards, height, weight = np.hstack(parts)
    core = CORE * float(np.median(np.hypot(outwards, height)))
    across, up = (np.floor(np.arcsinh(part / core) * PER_ASINH).astype(int) for part in (outwards, height))
    middle = -across.min()
    shape = across.max() + middle + 1, up.max() + 1
    sums = np.bincount((across + middle) * shape[1] + up, weight, math.prod(shape)).reshape(shape)
    radii = np.maximum(sun.radius + core * np.sinh((np.arange(shape[0] + 1) - middle) / PER_ASINH), 0)
    volumes = 2 * np.pi * np.outer(np.diff(radii**2), np.diff(core * np.sinh(np.arange(shape[1] + 1) / PER_ASINH)))
    return RingSelection((sums / volumes / len(weight)).astype(f32), f32(sun.radius), f32(1 / core), f32(middle))


@scalar
def _cells(x: f32) -> f32:
    cells = f32(PER_ASINH) * f32(math.log(abs(x) + root(ONE + x * x)))
    return cells if x > ZERO else -cells


@Map
def mean_seen(i: int, out: Array, tori: Tori, rings: RingSelection, lattice: Array, shifts: Array) -> None:
    """The mean over a torus's angles, from a lattice in its oscillators' phases that item i shifts at random."""
    k, total = np.uint64(i) // np.uint64(HALVES), ZERO
    for point in range(lattice.shape[0] if tori.status[k] == 0 else 0):
        cos_alpha, sin_alpha = cos_and_sin(lattice[point, 0] + shifts[i, 0])
        cos_beta, sin_beta = cos_and_sin(lattice[point, 1] + shifts[i, 1])
        chart = chart_at(tori.terms, tori.sizes, k, -cos_alpha, sin_beta)
        place = spheroid_at(chart.s, chart.tau, tori.focal2[k])
        across = rings.middle + _cells((place.s * place.cos - rings.sun) * rings.per_core)
        up = _cells(abs(place.major * place.sin) * rings.per_core)
        if ZERO <= across < f32(rings.seen.shape[0]) and up < f32(rings.seen.shape[1]):
            seen = rings.seen[np.uint32(across), np.uint32(abs(up))]
            if seen > ZERO:
                at = Phase(-cos_alpha, sin_alpha, sin_beta, cos_beta)
                _, _, r_alpha, r_beta, z_alpha, z_beta = angle_jacobian(tori, k, at)
                total += seen * (r_alpha * z_beta - r_beta * z_alpha)
    out[i] = total / f32(lattice.shape[0])


def visibility(tori: Tori, rings: RingSelection, points: int, random: np.ndarray, device: Device) -> np.ndarray:
    """HALVES unbiased estimates for each torus, along the last axis. `random` has 2 HALVES rows of uniform numbers."""
    before, count = 1, 2
    while count * HALVES < points:  # Fibonacci's lattice
        before, count = count, before + count
    periods = np.array([2 * np.pi, np.pi])
    lattice = np.outer(np.arange(count), [1, before]) % count / count * periods
    given = device.put(lattice, f32), device.put(random.T.reshape(-1, 2) * periods, f32)
    out = device.xp.empty(HALVES * len(tori.status), f32)
    mean_seen(device, len(out), out, tori.on(device), rings._replace(seen=device.put(rings.seen)), *given)
    return device.get(out).reshape(-1, HALVES)
