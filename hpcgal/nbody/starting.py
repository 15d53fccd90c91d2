"""Make any snapshot ready for modelling: centred, aligned, checked, and with its potential tabulated."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.snapshots import Snapshot, share_snapshot
from hpcgal.nbody.bar import WEAKEST_BAR, measure_bar
from hpcgal.nbody.gravity import Gravity
from hpcgal.nbody.settings import HaloSection, MeshSection, SnapshotSource
from hpcgal.observations.frames import turn
from hpcgal.potentials.symmetry import TRIAXIAL
from hpcgal.potentials.table import Field, evaluate
from hpcgal.runtime.devices import Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32

SHIPPED_BAR = Path(__file__).with_name("bar.hdf5")
FEWEST_PARTICLES = 100
PLAUSIBLE_RADIUS, PLAUSIBLE_MASS = (0.5, 20), (1e8, 1e13)  # half-mass radius in kpc; solar masses
PLAUSIBLE_VIRIAL, SETTLED_VIRIAL = (0.5, 2), (0.9, 1.1)
STRAIGHT = 4  # degrees of twist
BAR_REACH = 1.5  # half-mass radii
UNITS_ADVICE = 'The likely cause is its units: state them, as in [particles.units] x = "pc", mass = "1e10 Msun"'


@dataclass(frozen=True)
class StartingBar:
    """This rank's particles, with the bar along x and the disc turning clockwise, and their potential."""

    xv: np.ndarray
    shares: np.ndarray
    mass: float
    pattern_speed: float
    gravity: Gravity
    field: Field
    report: dict[str, float]


def prepare(
    source: SnapshotSource,
    halo: HaloSection,
    mesh: MeshSection,
    ranks: Ranks,
    device: Device,
    reporter: Reporter,
) -> StartingBar:
    """Collective. The potential is made triaxial, since arms and lopsidedness do not turn with the bar."""
    table = source.table_source("particles", SHIPPED_BAR)
    snapshot = share_snapshot(table, ranks, source.types)
    xv, mass = _usable(snapshot, table.file, ranks, reporter)
    total = float(ranks.total(mass))
    shares = mass / total
    offset, radius = _centre(ranks, xv, shares)
    for what, value, (low, high) in (
        ("half-mass radius, in kpc,", radius, PLAUSIBLE_RADIUS),
        ("mass, in solar masses,", total, PLAUSIBLE_MASS),
    ):
        if not low < value < high:
            raise InputError(f"{table.file}: its {what} is {value:.3g}, not {low:g} to {high:g}. {UNITS_ADVICE}")
    tilt = _lay_flat(ranks, xv, shares * (_radii(xv) < 2 * radius))
    bar = measure_bar(ranks, xv, shares, BAR_REACH * radius)
    xv, shares = turn(xv, -bar.phase).astype(f32), shares.astype(f32)

    gravity = Gravity(device, ranks, mesh, halo, total)
    tabulate = gravity.by_direct_sum if source.potential == "direct" else gravity.on_mesh
    field = tabulate(device.put(xv), device.put(shares), TRIAXIAL)
    inner = shares * (_radii(xv) < 10 * radius)  # stars that have escaped say nothing about equilibrium
    pull = -(xv[:3] * device.get(evaluate(device, field, xv)[2:])).sum(axis=0)
    virial = float(ranks.total(inner * (xv[3:] ** 2).sum(axis=0)) / ranks.total(inner * pull))
    unsettled = f"{table.file}: is out of virial equilibrium with its own gravity and the halo (2K/|W| = {virial:.3g})"
    if not PLAUSIBLE_VIRIAL[0] < virial < PLAUSIBLE_VIRIAL[1]:
        raise InputError(f"{unsettled}. {UNITS_ADVICE}. Otherwise set halo.v_c and halo.r_c to its own halo")
    if not SETTLED_VIRIAL[0] < virial < SETTLED_VIRIAL[1]:
        reporter.warn(f"{unsettled}; set halo.v_c and halo.r_c to its own halo")

    speed = source.pattern_speed if source.pattern_speed is not None else snapshot.pattern_speed
    if bar.strength < WEAKEST_BAR:
        reporter.warn(f"{table.file}: has no clear bar (A₂ = {bar.strength:.2f}), so angle and speed mean little")
        speed = speed or 0.0
    elif abs(bar.twist) > STRAIGHT:
        reporter.warn(
            f"{table.file}: its bar is twisted by {abs(bar.twist):.0f}°, which blurs the bar angle by about as much; "
            "prefer a time at which it is straight"
        )
    speed = bar.pattern_speed if speed is None else speed
    report = {
        "particles": ranks.count(len(shares)),
        "mass": total,
        "offset": float(np.linalg.norm(offset[:3])),
        "velocity_offset": float(np.linalg.norm(offset[3:])),
        "tilt": tilt,
        "half_mass_radius": radius,
        "virial_ratio": virial,
        "bar_strength": bar.strength,
        "twist": bar.twist,
        "pattern_speed": speed,
    }
    reporter.say(
        f"{table.file.name}: {report['particles']:,} particles of {total:.3g} Msun in all, moved by "
        f"{report['offset']:.2f} kpc and tilted by {tilt:.1f}°; A₂ = {bar.strength:.2f}, {speed:.1f} km/s/kpc"
    )
    return StartingBar(xv, shares, total, speed, gravity, field, report)


def _usable(snapshot: Snapshot, file: Path, ranks: Ranks, reporter: Reporter) -> tuple[np.ndarray, np.ndarray]:
    def first_of(faulty: np.ndarray) -> int:
        first_here = float((snapshot.first + 1.0 + np.flatnonzero(faulty)).min(initial=np.inf))
        return round(-float(ranks.max(-first_here)))

    negative = snapshot.mass < 0
    if ranks.count(negative.sum()):
        raise InputError(f"{file}: particle {first_of(negative)} has a negative mass")
    broken = ~(np.isfinite(snapshot.xv).all(axis=1) & np.isfinite(snapshot.mass))
    if count := ranks.count(broken.sum()):
        reporter.warn(
            f"{file}: left out {count:,} particles with missing or non-finite values, "
            f"the first being particle {first_of(broken)}"
        )
    keep = ~broken & (snapshot.mass > 0)
    if (count := ranks.count(keep.sum())) < FEWEST_PARTICLES:
        raise InputError(f"{file}: has {count} particles with a mass and finite values; {FEWEST_PARTICLES} are needed")
    return np.ascontiguousarray(snapshot.xv[keep].T), snapshot.mass[keep]


def _radii(xv: np.ndarray) -> np.ndarray:
    return np.sqrt(xv[0] ** 2 + xv[1] ** 2 + xv[2] ** 2)


def _half_mass_radius(ranks: Ranks, radii: np.ndarray, shares: np.ndarray) -> float:
    """To 2%, from a histogram, since no rank has all of the radii."""
    bins = np.clip(50 * np.log(radii + 1e-300) + 3000, 0, 5999).astype(np.intp)
    enclosed = np.cumsum(ranks.total(shares, bins, 6000))
    return float(np.exp((np.searchsorted(enclosed, enclosed[-1] / 2) + 1 - 3000) / 50))


def _centre(ranks: Ranks, xv: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Move the densest part to the origin, at rest. Returns where it was, and the half-mass radius."""
    offset = np.zeros(6)

    def move(rows: slice, weight: np.ndarray) -> np.ndarray:
        shift = ranks.total(xv[rows] * weight) / ranks.total(weight)
        xv[rows] -= shift[:, None]
        offset[rows] += shift
        return shift

    move(slice(0, 3), shares)
    for _ in range(50):
        radii = _radii(xv)
        radius = _half_mass_radius(ranks, radii, shares)
        # The window is smooth and about as wide as a bar, so outliers and companions do not count.
        if np.linalg.norm(move(slice(0, 3), shares * np.maximum(1 - (radii / radius) ** 2, 0))) < 3e-4 * radius:
            break
    move(slice(3, 6), shares * (radii < 2 * radius))
    return offset, radius


def _lay_flat(ranks: Ranks, xv: np.ndarray, weight: np.ndarray) -> float:
    """Turn the particles until their angular momentum points along −z. Returns the angle, in degrees."""
    spin = ranks.total(np.cross(xv[:3], xv[3:], axis=0) * weight)
    new_z = -spin / np.linalg.norm(spin) if spin.any() else np.array([0.0, 0, 1])
    new_y = np.cross(new_z, np.eye(3)[np.argmin(np.abs(new_z))])
    new_y /= np.linalg.norm(new_y)
    rotation = np.array([np.cross(new_y, new_z), new_y, new_z])
    for part in (xv[:3], xv[3:]):
        # A matrix product could round a particle differently according to its place in the rank's array.
        part[:] = [row[0] * part[0] + row[1] * part[1] + row[2] * part[2] for row in rotation]
    return float(np.degrees(np.arccos(np.clip(new_z[2], -1, 1))))
