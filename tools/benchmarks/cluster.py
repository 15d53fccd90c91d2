"""Checkpoints, and a model of the efficiency on many ranks, built from the measured parts of a step."""

import math
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import INPUTS, command
from hpcgal import m2m, nbody
from hpcgal.app.checkpoints import Checkpoints
from hpcgal.app.job import Job
from hpcgal.app.output import Claim
from hpcgal.app.progress import Reporter
from hpcgal.io.checkpoints import write_checkpoint
from hpcgal.io.parallel import Slices, has_mpio
from hpcgal.m2m.data.tables import read_data
from hpcgal.m2m.fitting import weights
from hpcgal.m2m.fitting.evolution import ModelEvolution
from hpcgal.m2m.fitting.groups import RankGroup
from hpcgal.m2m.model import orbits
from hpcgal.m2m.model.plan import Plan
from hpcgal.nbody.fitting.simulation import Simulation
from hpcgal.nbody.model.gravity import Gravity
from hpcgal.orbits.stepping import JacobiMonitor, RotatingFrame
from hpcgal.potentials.mesh import Mesh
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks, world

RANK_COUNTS = (64, 1024, 16384)
PER_RANK = 100_000
# Assumed, not measured: a 100 Gbit/s network that 64 ranks of a node share.
LATENCY, NODE_BANDWIDTH, MEMORY_BANDWIDTH, RANKS_PER_NODE = 5e-6, 12.5e9, 2e9, 64


def checkpoint() -> None:
    """Also runs under mpirun. Both ways end with the bytes on disk, in the working folder."""
    ranks, random = world(), np.random.default_rng(1)
    own = len(ranks.share(10**7))
    arrays = {name: random.random((rows, own), np.float32) for name, rows in (("xv", 6), ("weights", 4), ("ids", 2))}
    state = {name: Slices(values, axis=-1) for name, values in arrays.items()} | {"smoothed": np.ones(400)}

    def plain(file: Path) -> None:
        with file.with_suffix(f".{ranks.rank}").open("wb") as stream:
            for values in arrays.values():
                stream.write(values.data)
            stream.flush()
            os.fsync(stream.fileno())

    seconds = defaultdict(list)
    for _ in range(9):
        for name, write in (("plain", plain), ("checkpoint", lambda file: write_checkpoint(ranks, file, state))):
            with tempfile.TemporaryDirectory(dir=".") as scratch:
                folder = Path(ranks.broadcast(scratch))
                os.sync()
                ranks.count(0)
                start = time.perf_counter()
                write(folder / "file")
                seconds[name].append(float(ranks.max(time.perf_counter() - start)))
    ours, theirs = np.median(seconds["checkpoint"]), np.median(seconds["plain"])
    way = "one process" if ranks.size == 1 else f"{ranks.size} ranks, {'mpio' if has_mpio() else 'MPI-IO'}"
    if ranks.is_root:
        print(f"checkpoint of 1e7 particles, 480 MB, {way}: {ours:.2f} s, {ours / theirs:.2f} times a plain write")


def growth() -> None:
    command("m2m", "bar", "particles.count=1e4", "evolution.duration=0.02")
    small, large = (command("m2m", "bar", "evolution.duration=0.25", f"particles.count={n}") for n in (1e6, 1e7))
    evolving = large.summary["timing"]["evolve_s"] / small.summary["timing"]["evolve_s"]
    print(
        f"1e7 particles for 0.25 Gyr, 1 rank: {large.seconds:.0f} s and {large.megabytes:.0f} MB, which is "
        f"{large.seconds / small.seconds:.1f} and {large.megabytes / small.megabytes:.1f} times those of 1e6 "
        f"({evolving:.1f} for the evolution alone); {(large.megabytes - small.megabytes) / 9:.0f} bytes for each more"
    )


@contextmanager
def timing(owner: Any, name: str) -> Iterator[list[float]]:
    """The seconds of each call of a method or function."""
    seconds, original = [], getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        outcome = original(*arguments)
        seconds.append(time.perf_counter() - start)
        return outcome

    with mock.patch.object(owner, name, timed):
        yield seconds


def allreduce_seconds(size: int, ranks: int) -> float:
    """Reduce-scatter and all-gather, first through a node's memory and then between nodes."""
    between_nodes = 2 * size / NODE_BANDWIDTH * (ranks > RANKS_PER_NODE)
    return 2 * math.log2(ranks) * LATENCY + 2 * size / MEMORY_BANDWIDTH + between_nodes


def report(shared: dict[str, float], repeated: dict[str, float], sums: list[int], scatter: float) -> None:
    """`shared` work falls with a rank's particles, and `repeated` work does not. `scatter` is between ranks."""
    for name, seconds in (shared | repeated).items():
        print(f"  {name:<40}{1e3 * seconds:8.3f} ms{', on every rank' * (name in repeated)}")
    print(f"  sums of {sums} bytes; the ranks' work scatters by {1e3 * scatter:.3f} ms")
    useful = sum(shared.values())
    for ranks in RANK_COUNTS:
        waiting = scatter * math.sqrt(2 * math.log(ranks))  # for the slowest rank
        network = sum(allreduce_seconds(size, ranks) for size in sums)
        efficiency = useful / (useful + sum(repeated.values()) + waiting + network)
        print(f"  model, {ranks:,} ranks: {1e3 * network:.2f} ms in sums, {efficiency:.1%} efficient")


def repeat(step: Callable[[], None], times: int = 100) -> None:
    for _ in range(times):
        step()


def scaling() -> None:
    job = Job(Ranks(), CPU, Reporter(speaks=False), Path())
    settings = m2m.Settings.read(INPUTS / "bar.toml", [f"particles.count={PER_RANK}"])
    group = RankGroup(settings, read_data(settings), job.ranks, job)
    plan = Plan(36, np.array([[27.0, 0, 0]]), np.zeros(1), np.ones((1, len(group.constraints.informative))))
    with mock.patch.object(orbits, "WATCHED", orbits.WATCHED // min(RANK_COUNTS)):  # the ranks share that sample
        models = ModelEvolution(settings, plan, group.setup, lambda: group.particles, {})
    checkpoints = Checkpoints(Claim(Path(), ""))
    with (
        timing(ModelEvolution, "update") as whole,
        timing(RotatingFrame, "advance") as moves,
        timing(JacobiMonitor, "see") as watch,
        timing(weights.WeightEvolution, "_observe") as passes,
        timing(Checkpoints, "after_step") as asking,
    ):
        repeat(lambda: models.update() or checkpoints.after_step("", job.ranks, 0, dict))
    shared = {"orbits": np.median(moves), "observing, and changing weights": np.median(passes)}
    rest = np.median(whole) - sum(shared.values()) - np.median(watch)
    repeated = {"watching the Jacobi integral": np.median(watch), "χ² and its gradient": rest}
    steps = models.state()["particles/steps"].values
    print(f"M2M, one update of {PER_RANK:,} particles a rank:")
    report(
        shared,
        repeated | {"deciding whether to checkpoint": np.median(asking)},
        [8 * group.constraints.size, 16],
        shared["orbits"] * steps.std() / steps.mean() / math.sqrt(PER_RANK),
    )

    for count in (PER_RANK, 10 * PER_RANK):
        simulation = Simulation(nbody.Settings.of({"particles": {"count": count}}), job)
        with timing(Simulation, "step") as whole, timing(Gravity, "on_mesh") as field, timing(Mesh, "deposit") as put:
            repeat(simulation.step, 30)
        mesh = np.median(field) - np.median(put)
        print(f"N-body, one step of {count:,} particles a rank:")
        shared = {"depositing mass": np.median(put), "moving": np.median(whole) - np.median(field)}
        report(shared, {"solving for the potential": mesh}, [8 * math.prod(simulation.gravity.mesh.shape), 16], 0)


PARTS = (checkpoint, growth, scaling)
