"""Dwarf galaxies: coverage, the paper's mock test, and the published values."""

from itertools import islice
from pathlib import Path

import numpy as np

from hpcgal import dwarf
from hpcgal.app.progress import Reporter
from hpcgal.dwarf.data.stars import load_stars
from hpcgal.dwarf.output.curves import clipped, ln_likelihood_and_mean
from hpcgal.io.tables import Column, TableSource, read_table
from hpcgal.results import Estimate, Result
from studies import INPUTS, say

QUICK = "sampler.live_points=400", "binaries.error=0.05"
# As in the caption of Figure 3, only velocities are fitted, and the periods' width is known.
PAPER_MOCK = (
    *("variants={}", "report.size_from=main", "mock.copy_data=true", "mock.members_where='Mm == 1'"),
    *("mock.binary_fraction=0.7", "mock.period_mean=1", "mock.period_width=1.5", "priors.period_width=1.5"),
    *("sample.ignore=['metallicity', 'position']", "sampler.live_points=400", "binaries.error=0.1"),
)
TOLD = "variants.told.priors={binary_fraction = 0.7, period_mean = 1}"
MOCK_CASES = (  # σ, periods, the naive dispersion that must be about 4, and how many mocks
    (0.4, "lognormal", "", 30),
    (0.4, "lognormal", "unclipped", 20),
    (0.4, "lognormal", "clipped", 12),
    (0.4, "flat", "", 8),
    (3.7, "lognormal", "", 60),
)


def fit(name: str, *overrides: str) -> Result:
    settings = dwarf.Settings.read(INPUTS / f"{name}.toml", overrides)
    return dwarf.fit(None, settings, quiet=True)


def shown(estimate: Estimate) -> str:
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"


def coverage(count: int, *overrides: str) -> dict[str, int]:
    """How many small mocks, each with its own truths, have them inside the 68% intervals."""
    inside = dict.fromkeys(("sigma", "v_sys", "r_half"), 0)
    for seed in range(1, count + 1):
        rng = np.random.default_rng(seed)
        truth = {"sigma": rng.uniform(0, 12), "v_sys": rng.uniform(-300, 300), "binary_fraction": rng.random()}
        truth |= {"period_mean": np.clip(rng.normal(2.23, 1.7), -1, 8), "period_width": rng.uniform(0.5, 2.3)}
        mock = [f"mock.{key}={value}" for key, value in (truth | {"members": 30, "foreground": 40}).items()]
        result = fit("dwarf", f"seed={seed}", *QUICK, *mock, *overrides)
        for name in inside:
            inside[name] += (
                result.estimates[name].low <= result.diagnostics["truth"][name] <= result.estimates[name].high
            )
        say(
            f"{seed}: σ = {shown(result.estimates['sigma'])} for {truth['sigma']:.2f}, v_sys = "
            f"{shown(result.estimates['v_sys'])} for {truth['v_sys']:.2f}, converged: {result.diagnostics['converged']}"
        )
    return inside


def dwarf_coverage(_: str, count: str = "50") -> None:
    """Whether the 68% intervals cover, over small mocks with default priors."""
    for name, inside in coverage(int(count)).items():
        say(f"{name}: {inside} of {count} inside; {0.683 * int(count):.1f} ± {0.465 * int(count) ** 0.5:.1f} expected")


def dwarf_search(_: str, count: str = "48") -> None:
    """Whether 6 members are found among 300 foreground stars. A miss is the search's if the truth has more evidence."""
    missed = warned = at_fault = 0
    for seed in range(1, int(count) + 1):
        v_sys = np.random.default_rng(seed).uniform(-300, 300)
        mock = f"seed={seed}", "mock.members=6", "mock.foreground=300", "mock.epochs=1", f"mock.v_sys={v_sys}"
        mock += ("mock.binary_fraction=0", "foreground.binary_fraction=0", "binaries.enabled=false", *QUICK)
        result = fit("dwarf", *mock)
        low, high = result.diagnostics["priors"]["v_sys"]
        if not low < v_sys < high:
            told = fit("dwarf", *mock, f"priors.v_sys=[{v_sys + (low - high) / 2}, {v_sys + (high - low) / 2}]")
            gain = told.diagnostics["ln_evidence"] - result.diagnostics["ln_evidence"]
            warnings = [text for text in result.diagnostics["warnings"] if "peak" in text]
            missed, warned, at_fault = missed + 1, warned + bool(warnings), at_fault + (gain > 1)
            say(f"{seed}: {(low + high) / 2:.0f} for {v_sys:.0f} km/s, where Δ ln Z = {gain:+.1f}; {warnings}")
    say(f"Of {count}, {missed} were missed: {warned} with a warning, and {at_fault} though the truth has Δ ln Z > 1")


def naive_dispersions(overrides: tuple[str, ...], seed: int) -> dict[str, float]:
    """The most likely dispersion of a mock's true members, if all are taken to be single."""
    stars = load_stars(dwarf.Settings.read(INPUTS / "segue1.toml", (*overrides, f"seed={seed}")), Reporter(False))
    v, variance = stars.v[stars.truth["member"]], stars.variance[stars.truth["member"]]
    grid = np.linspace(0, 20, 401)
    plain = grid[np.argmax([ln_likelihood_and_mean(v, variance + sigma**2)[0] for sigma in grid])]
    return {"unclipped": plain, "clipped": clipped(v, variance, np.ones(1))[2].value}


def mock_test(table: str, sigma: float, periods: str, inflated: str, count: int) -> None:
    """If `inflated` names a naive dispersion, only mocks in which it is 3.5 to 4.5 km/s are fitted."""
    overrides = (*PAPER_MOCK, f"data.file={table}", f"mock.sigma={sigma}", f"mock.periods={periods}")
    seeds = (
        seed for seed in range(1, 10_000) if not inflated or 3.5 < naive_dispersions(overrides, seed)[inflated] < 4.5
    )
    rows = []
    for seed in islice(seeds, count):
        result = fit("segue1", *overrides, TOLD, f"seed={seed}")
        found, limit = result.estimates["sigma"], result.diagnostics["sigma_upper_limit_95"]
        told = result.estimates["sigma_told"].value
        # The same stars and noise, without orbits or foreground: what no method can be expected to beat.
        ideal = naive_dispersions((*overrides, "mock.binary_fraction=0"), seed)["unclipped"]
        inside = found.low <= sigma <= found.high
        rows.append((found.value, ideal, found.value < 2, told < 2, ideal < 2, inside, sigma < limit))
        say(f"  seed {seed}: σ = {shown(found)}, below {limit:.1f}; if told {told:.1f}; ideal {ideal:.1f}")
    peaks, ideals, *counts = np.transpose(rows)
    below, below_if_told, below_if_ideal, covered, bounded = np.sum(counts, axis=1, dtype=int)
    say(
        f"σ = {sigma}, {periods} periods, {f'about 4 when {inflated}' if inflated else 'as drawn'} (seeds to {seed}): "
        f"median peak {np.median(peaks):.2f}, ideal {np.median(ideals):.2f}; the peak is above the ideal by "
        f"{np.mean(peaks - ideals):.2f} ± {np.std(peaks - ideals) / count**0.5:.2f}. Of {count}, below 2: {below}, or "
        f"{below_if_told} if told the true binaries, or {below_if_ideal} if ideal; covered: {covered}; "
        f"under the 95% limit: {bounded}"
    )


def dwarf_mock_test(_: str, table: str) -> None:
    """The paper's section 3.3, on the dates, errors and magnitudes of Segue 1's TABLE."""
    for case in MOCK_CASES:
        mock_test(table, *case)


def agreement(result: Result, table: Path | str) -> tuple[int, int]:
    """How many of Segue 1's stars with a published probability lie on the same side of 0.5, and of how many."""
    source = TableSource(Path(table), where=["Bpr >= 0"])
    rows = read_table(source, {"SDSS": Column(kind="label"), "Bpr": Column()})
    ours = dict(zip(result.arrays["stars/star"], result.arrays["stars/p_member"], strict=True))
    return sum((ours[star] > 0.5) == (p > 0.5) for star, p in zip(rows["SDSS"], rows["Bpr"], strict=True)), len(rows)


def dwarf_segue1(_: str, table: str) -> None:
    """The paper's Table 1, and its memberships, from Segue 1's TABLE."""
    result = fit("segue1", f"data.file={table}")
    both = result.diagnostics, result.diagnostics["variants"]["full"]
    for name in both[0]["parameters"]:
        say(f"{name}: " + "; ".join(shown(Estimate(**each["parameters"][name])) for each in both))
    agreeing, compared = agreement(result, table)
    say(f"P(σ < 1) = {both[0]['p_sigma_below_limit']:.3f}; same side of 0.5: {agreeing} of {compared}")


STUDIES = (dwarf_coverage, dwarf_search, dwarf_mock_test, dwarf_segue1)
