"""Phase mixing: kernel sums beside scikit-learn's, one likelihood, and the shipped inputs."""

import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks import INPUTS, command
from hpcgal import mixing
from hpcgal.runtime.devices import gpu_names

STARS, SNAPSHOTS, CHECKED = 10_000, 20, 200
SHIPPED = {"1d": 1000, "2d": 10_000, "halo": 10_000, "triaxial": 10_000, "bar": 3000}  # their stars


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    found = work(*arguments)
    return time.perf_counter() - start, found


def peer_density(sources: np.ndarray, points: np.ndarray, width: float, kernel: str) -> np.ndarray:
    from sklearn.neighbors import KernelDensity

    return np.exp(KernelDensity(kernel=kernel, bandwidth=width, rtol=1e-3).fit(sources).score_samples(points))


def mixing_density() -> None:
    """The paper's sum, at every star. Both kernels have the dispersion 0.5 n^(−1/8), on one core."""
    table = mixing.mock_table(mixing.Settings.read(INPUTS / "mixing_2d.toml", [f"mock.count={STARS * SNAPSHOTS}"]))
    sources = np.transpose([table[name] / np.std(table[name]) for name in table.colnames])
    points, dispersion = sources[:STARS], 0.5 * STARS**-0.125
    for kernel, width in (("gaussian", dispersion), ("epanechnikov", dispersion * np.sqrt(8))):
        mixing.kernel_density(sources, points, width, kernel)
        seconds, found = timed(mixing.kernel_density, sources, points, width, kernel)
        exact = mixing.kernel_density(sources, points[:CHECKED], width, kernel, exact=True)
        title = f"{kernel.capitalize()} density, 1e4 stars × 20 snapshots in 4-D"
        print(f"{title}: {seconds:.3f} s, largest relative error {abs(found[:CHECKED] / exact - 1).max():.0e}")
        if find_spec("sklearn"):
            peer_density(points[:10], points[:10], width, kernel)
            theirs, found_too = timed(peer_density, sources, points, width, kernel)
            print(
                f"{title}, scikit-learn at rtol 1e-3: {theirs:.1f} s, {theirs / seconds:.0f} times as long; the two "
                f"differ by at most {abs(found_too / found - 1).max():.0e}"
            )


def one_likelihood(count: int, device: str) -> None:
    """Under any number of ranks. Prints its seconds."""
    from hpcgal.app.progress import Reporter
    from hpcgal.mixing.data.sample import load_sample
    from hpcgal.mixing.model.likelihood import FitSetup, MixingLikelihood
    from hpcgal.mixing.model.trials import PotentialFamily
    from hpcgal.runtime.devices import choose_device
    from hpcgal.runtime.ranks import world

    settings, ranks = mixing.Settings.read(INPUTS / "mixing_2d.toml", [f"mock.count={count}"]), world()
    sample = load_sample(settings, ranks, Reporter(speaks=False))
    family = PotentialFamily(settings.potential, 2, sample.scales)
    likelihood = MixingLikelihood(FitSetup(settings, family, choose_device(device, ranks), count), sample.stars)
    seconds = min(timed(likelihood, family.space.cube([0.8, 1.5]))[0] for _ in range(2))
    if ranks.is_root:
        print(seconds)


def likelihood_seconds(count: int, ranks: int = 1, device: str = "cpu") -> float:
    code = f"from benchmarks.mixing import one_likelihood; one_likelihood({count}, {device!r})"
    words = ["mpirun", "-n", str(ranks)] * (ranks > 1) + [sys.executable, "-c", code]
    return float(subprocess.run(words, cwd=INPUTS.parent / "tools", check=True, stdout=subprocess.PIPE).stdout)


def mixing_likelihood() -> None:
    small, middle, large = (likelihood_seconds(10**power) for power in (4, 5, 6))
    print(f"One mixing likelihood in 4-D, 1 rank: 1e4 stars {small:.3f} s, 1e5 {middle:.2f} s, 1e6 {large:.1f} s")
    print(f"One mixing likelihood in 4-D, 2 ranks: 1e6 stars {likelihood_seconds(10**6, ranks=2):.1f} s")


def mixing_run() -> None:
    command("mixing", "mixing_1d", "bootstrap.draws=0")  # fills the cache of kernels
    for name in SHIPPED:
        usage = command("mixing", f"mixing_{name}", ranks=2)
        print(f"mixing_{name}.toml with its intervals, 2 ranks: {usage.seconds:.0f} s, {usage.megabytes:.0f} MB a rank")


def mixing_large() -> None:
    command("mixing", "mixing_1d", "bootstrap.draws=0")
    for name, count in SHIPPED.items():
        usage = command("mixing", f"mixing_{name}", f"mock.count={10 * count}", ranks=2)
        title = f"mixing_{name}.toml with ten times the stars, {10 * count:,}, 2 ranks"
        print(f"{title}: {usage.seconds:.0f} s, {usage.megabytes:.0f} MB a rank")


def mixing_gpu() -> None:
    if not gpu_names():
        print("no GPU")
        return
    print(f"One mixing likelihood in 4-D, {gpu_names()[0]}: 1e6 stars {likelihood_seconds(10**6, device='gpu'):.2f} s")


PARTS = (mixing_density, mixing_likelihood, mixing_run, mixing_large, mixing_gpu)
