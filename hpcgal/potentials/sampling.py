"""Sample a density function on a grid that suits it, and solve for its potential."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from hpcgal.errors import InputError
from hpcgal.potentials.base import Symmetry, Triple
from hpcgal.potentials.expansion import EMPTY_REACH, RADIAL_STEP, Density, Expansion, Source, harmonics_of
from hpcgal.potentials.latitudes import Harmonic, latitudes_for
from hpcgal.potentials.radial import decay_rate
from hpcgal.potentials.shape import MAX_ORDER, spherical_to_cartesian
from hpcgal.units import G

SCAN_STEP = 0.25
SCAN_LOG_RADII = np.arange(-18, 17, SCAN_STEP)
SCAN_OCTAVES = np.arange(-14, 1)  # of the latitude
FIRST_ORDER = 16
JUMP = 3.0  # times the changes on either side of it
EDGE_SAMPLES = 128
LONGEST_TAIL = 13.0  # in ln r from the body, beyond which a power law is taken to hold


class Extent(NamedTuple):
    """Where a density has to be sampled."""

    inner: float  # ln r
    outer: float
    body: tuple[float, float]  # the range of ln r that holds most of its weight
    bounded: bool  # whether it is negligible beyond `outer`
    thinnest_octave: int  # log₂ of the latitude within which its thinnest layer lies


def extent_of(density: Density, symmetry: Symmetry) -> Extent:
    azimuths = {"axisymmetric": [0], "triaxial": [0, 0.7, np.pi / 2]}.get(symmetry, np.arange(8) * np.pi / 4)
    r, latitudes = np.exp(SCAN_LOG_RADII)[:, None, None], np.append(0, 2.0**SCAN_OCTAVES)
    points = spherical_to_cartesian(r, np.append(latitudes, np.pi / 2), np.array(azimuths)[:, None])
    if symmetry == "none":
        points = np.concatenate([points, points * [1, 1, -1]], axis=1)
    values = np.abs(density(*np.moveaxis(points, -1, 0)))
    # Each shell's share of the central potential, r² ρ.
    depth = r[:, 0, 0] ** 2 * np.trapezoid(values.mean(axis=1), np.append(np.sin(latitudes), 1))
    if not depth.any():
        raise InputError("density: is zero wherever it was sampled, from 1e-8 to 1e7 kpc")
    if depth[0] > 0.999 * depth[1] > 0:
        raise InputError("density: must rise more slowly than r⁻² at the centre, or the potential is infinite there")
    if depth[-1] > 0.999 * depth[-2] > 0:
        raise InputError("density: must fall faster than r⁻² far away, or the potential is infinite; give it a cutoff")
    mass = depth * r[:, 0, 0]
    body = SCAN_LOG_RADII[depth > 0.1 * depth.max()]
    # A hollow body's quadrupole reaches far inside it.
    inner = min(SCAN_LOG_RADII[depth > 1e-6 * depth.max()][0], body[0] - 5)
    edge = SCAN_LOG_RADII[(depth > 1e-7 * depth.max()) | (mass > 1e-7 * mass.max())][-1] + 2 * SCAN_STEP
    halved = (values[..., 1:-1] < values[..., :1] / 2)[depth > 1e-4 * depth.max()].any(axis=(0, 1))
    return Extent(
        max(inner, body[0] - LONGEST_TAIL),
        min(edge, body[-1] + LONGEST_TAIL),
        (body[0], body[-1]),
        edge <= min(body[-1] + LONGEST_TAIL, SCAN_LOG_RADII[-1]),
        int(SCAN_OCTAVES[halved].min(initial=-1)) - 1,
    )


def solve(
    density: Density,
    symmetry: Symmetry,
    resolution: float = 1,
    extent: Extent | None = None,
    step: float = RADIAL_STEP,
    may_jump: bool = False,
) -> Expansion:
    """The potential of a density that has this symmetry. Azimuths are doubled until the last harmonics vanish."""
    extent = extent or extent_of(density, symmetry)
    step, latitudes = step / resolution, latitudes_for(extent.thinnest_octave, resolution)
    # Nodes are whole multiples of the step, so that the answer changes smoothly with the density's parameters.
    log_r = step * np.arange(extent.inner // step, (extent.outer + extent.bounded * np.log(EMPTY_REACH)) // step + 2)
    r = np.exp(log_r[log_r < extent.outer] if extent.bounded else log_r)[:, None]
    R, z = r * np.cos(latitudes.sampled), r * np.sin(latitudes.sampled)

    @cache
    def meridian(turns: float, side: int) -> np.ndarray:
        azimuth = 2 * np.pi * turns
        points = R * np.cos(azimuth), R * np.sin(azimuth), side * z
        values = _with_edges(density, points, r, step) if may_jump else density(*points)
        return 4 * np.pi * G * r**2 * values

    order = FIRST_ORDER
    while True:
        harmonics = harmonics_of(symmetry, order)
        terms = _fourier_terms(meridian, symmetry, harmonics)
        size = np.abs(terms[0]).sum(axis=1)
        rise, fall = min(decay_rate(size[0], size[1], step), 2), decay_rate(size[-1], size[-2], step)
        projected = terms @ np.array([latitudes.eigenfunctions(harmonic).projection for harmonic in harmonics])
        values = np.pad(projected.swapaxes(0, 1), [(0, len(log_r) - len(r)), (0, 0), (0, 0)])
        solution = Expansion(Source(values, log_r, latitudes, harmonics, rise, fall), symmetry, density)
        if solution.azimuthal_order < order - 2 or order >= MAX_ORDER:
            return solution
        order *= 2


def _with_edges(density: Density, points: Triple, r: np.ndarray, step: float) -> np.ndarray:
    """The density along rays. Next to a jump it is the cell's mean, or the mass would depend on where nodes fall."""
    values = np.array(density(*points))
    change = np.pad(np.abs(np.diff(values * r**2, axis=0)), [(2, 2), (0, 0)], mode="edge")
    jumps = change[1:-1] > JUMP * np.maximum(change[:-2], change[2:]) + 1e-7 * np.abs(values * r**2).max()
    beside, scales = jumps[:-1] | jumps[1:], np.exp(step * ((np.arange(EDGE_SAMPLES) + 0.5) / EDGE_SAMPLES - 0.5))
    values[beside] = (density(*(each[beside][:, None] * scales for each in points)) * scales**3).mean(axis=1)
    return values


def _fourier_terms(
    meridian: Callable[[float, int], np.ndarray], symmetry: Symmetry, harmonics: list[Harmonic]
) -> np.ndarray:
    """Each harmonic's amplitude in the meridional plane, from the half-planes that the symmetry leaves distinct."""
    m, is_sine, odd = np.array(harmonics).T[..., None]
    count = max(2 * int(m.max()), 1)
    turns = np.arange(count) / count
    weights = np.where((m == 0) | (2 * m == count), 1, 2) / count * np.cos(2 * np.pi * m * turns - np.pi / 2 * is_sine)
    if symmetry != "none":
        turns %= 0.5
    if symmetry == "triaxial":
        turns = np.minimum(turns, 0.5 - turns)
    distinct, place = np.unique(turns, return_inverse=True)
    weights = weights @ np.eye(len(distinct))[place]
    sides = (1, -1) if symmetry == "none" else (1,)
    planes = np.array([meridian(turn, side) for side in sides for turn in distinct])
    return np.tensordot(np.hstack([weights * side**odd for side in sides]) / len(sides), planes, 1)
