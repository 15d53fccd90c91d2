"""Make any snapshot ready for modelling: centred, aligned, checked, and with its potential tabulated."""

from dataclasses import dataclass

import numpy as np

from hpcgal.app.progress import Reporter
from hpcgal.errors import InputError
from hpcgal.io.snapshots import share_snapshot
from hpcgal.nbody.data.snapshot import SHIPPED_BAR, centre, lay_flat, spherical_radii, usable_particles
from hpcgal.nbody.model.bar import MIN_BAR_STRENGTH, measure_bar
from hpcgal.nbody.model.gravity import Gravity
from hpcgal.nbody.settings import HaloSection, MeshSection, RigidSection, SnapshotSourceSection
from hpcgal.observations.frames import turn
from hpcgal.potentials.symmetry import TRIAXIAL
from hpcgal.potentials.table import Field, evaluate
from hpcgal.runtime.devices import Device
from hpcgal.runtime.ranks import Ranks
from hpcgal.runtime.single import f32

PLAUSIBLE_RADIUS, PLAUSIBLE_MASS = (0.5, 20), (1e8, 1e13)  # half-mass radius in kpc; solar masses
PLAUSIBLE_VIRIAL, SETTLED_VIRIAL = (0.5, 2), (0.9, 1.1)
MAX_TWIST = 4  # degrees of twist
BAR_REACH, BOUND_REACH = 1.5, 10  # half-mass radii
UNITS_ADVICE = 'The likely cause is its units: state them, as in [particles.units] x = "pc", mass = "1e10 Msun"'


@dataclass(frozen=True)
class StartingBar:
    """This rank's particles, with the bar along x and the disc turning clockwise, and their potential."""

    xv: np.ndarray
    shares: np.ndarray  # each particle's fraction of the mass
    mass: float
    pattern_speed: float
    gravity: Gravity
    field: Field
    report: dict[str, float]


def prepare(
    source: SnapshotSourceSection,
    rigid: RigidSection,
    mesh: MeshSection,
    ranks: Ranks,
    device: Device,
    reporter: Reporter,
) -> StartingBar:
    """Collective. Long et al. (2013), sections 3.3 and 3.4.

    The potential is made triaxial, since arms and lopsidedness do not turn with the bar.
    """
    table = source.table_source("particles", SHIPPED_BAR)
    snapshot = share_snapshot(table, ranks, source.types, source.cosmological)
    if snapshot.reading and source.file:
        reporter.say(f"{table.file.name}: {snapshot.reading}")
    if snapshot.doubt:
        reporter.warn(f"{table.file}: {snapshot.doubt}; set particles.cosmological to true or false")
    xv, mass = usable_particles(snapshot, table.file, ranks, reporter)
    total = float(ranks.total(mass))
    shares = mass / total
    offset, radius = centre(ranks, xv, shares)
    for what, value, (low, high) in (
        ("half-mass radius, in kpc,", radius, PLAUSIBLE_RADIUS),
        ("mass, in solar masses,", total, PLAUSIBLE_MASS),
    ):
        if not low < value < high:
            raise InputError(f"{table.file}: its {what} is {value:.3g}, not {low:g} to {high:g}. {UNITS_ADVICE}")
    tilt = lay_flat(ranks, xv, shares * (spherical_radii(xv) < 2 * radius))
    bar = measure_bar(ranks, xv, shares, BAR_REACH * radius)
    xv, shares = turn(xv, -bar.phase).astype(f32), shares.astype(f32)

    gravity = Gravity(device, ranks, mesh, rigid, total)
    gravity.require_accuracy(BOUND_REACH * radius)
    tabulate = gravity.by_direct_sum if source.potential == "direct" else gravity.on_mesh
    field = tabulate(device.put(xv), device.put(shares), TRIAXIAL)
    inner = shares * (
        spherical_radii(xv) < BOUND_REACH * radius
    )  # stars that have escaped say nothing about equilibrium
    virial_term = -(xv[:3] * device.get(evaluate(device, field, xv)[2:])).sum(axis=0)
    virial = float(ranks.total(inner * (xv[3:] ** 2).sum(axis=0)) / ranks.total(inner * virial_term))
    unsettled = f"{table.file}: is out of virial equilibrium with its own gravity and the halo (2K/|W| = {virial:.3g})"
    advice = "set halo.v_c and halo.r_c to its own halo"
    if not isinstance(rigid, HaloSection):
        advice = "let [potential] hold its halo and gas, but not the stars that the particles stand for"
    if not PLAUSIBLE_VIRIAL[0] < virial < PLAUSIBLE_VIRIAL[1]:
        raise InputError(f"{unsettled}. {UNITS_ADVICE}. Otherwise {advice}")
    if not SETTLED_VIRIAL[0] < virial < SETTLED_VIRIAL[1]:
        reporter.warn(f"{unsettled}; {advice}")

    speed = source.pattern_speed if source.pattern_speed is not None else snapshot.pattern_speed
    if bar.strength < MIN_BAR_STRENGTH:
        reporter.warn(f"{table.file}: has no clear bar (A₂ = {bar.strength:.2f}), so angle and speed mean little")
        speed = speed or 0.0
    elif abs(bar.twist) > MAX_TWIST:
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
