"""The checks and figures of docs/survey_tori.md: Figures 3 to 8 of McMillan & Binney (2013), in natural logarithms."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.sparse import hstack
from scipy.special import xlogy
from scipy.stats import norm

from hpcgal import survey
from hpcgal.io.figures import save_figure, subplots
from hpcgal.potentials import mcmillan2011
from hpcgal.results import Result
from hpcgal.runtime.devices import CPU
from hpcgal.runtime.ranks import Ranks, world
from hpcgal.runtime.single import f32
from hpcgal.survey.fitting.tori.table import block_ranges
from hpcgal.survey.model.distribution import CircularOrbits, QuasiIsothermal
from hpcgal.survey.model.tori.stored import INDEX, TableBlock, TableStore
from hpcgal.survey.output.tori_figures import draw_scan
from hpcgal.survey.settings import PAPER_DISCS
from studies import INPUTS, fit, say
from studies.survey import QUALITIES, TITLES

CATALOGUES = "full", "astrometry", "motions"
# The noise of a library is far above the errors that these allow.
ROUGH = "mock.count=1000", "tori.tolerance=1e-2", "tori.step=0.1", "tori.visibility_points=256", "tori.draws=0"
SIZES, LIBRARIES = (12_500, 25_000, 50_000), 400
PAPER_NOISE = 0.9 * np.log(10)
SCANS = {"R_d": [2.5, 3.0, 3.5], "z_d": [0.25, 0.3, 0.35]}


class Noise(NamedTuple):
    """Of libraries of one size."""

    ln_likelihoods: np.ndarray  # (stars, libraries); −∞ where no torus reaches a star
    n_eff: np.ndarray


def _blocks(result: Result) -> list[TableBlock]:
    stars, store = result.diagnostics["stars_used"], TableStore(result.folder / "tables" / INDEX, Ranks())
    return [store.read(store.file(0, n), stars) for n in range(len(block_ranges(result.diagnostics["tori"], stars)))]


def _resampled(result: Result) -> list[Noise]:
    """Libraries are drawn from the table's with replacement, which keeps the full variance. f is the true one."""
    blocks = _blocks(result)
    actions, ln_density, seen = (
        np.concatenate([getattr(block, name) for block in blocks]) for name in ("actions", "ln_density", "visibility")
    )
    df = QuasiIsothermal(PAPER_DISCS, 8.5)
    orbits = df.prepare(CircularOrbits(mcmillan2011(), CPU), CPU.put(actions.T, f32), CPU.put(-ln_density, f32))
    weights = df.sums(CPU, orbits, np.array([parameter.start for parameter in df.parameters]), 1)[0]
    terms = hstack([block.losi for block in blocks]).multiply(weights).tocsr()
    entropies, noises, random = terms.copy(), [], np.random.default_rng(1)
    entropies.data = -xlogy(terms.data, terms.data)
    for size in SIZES:
        draws = random.integers(len(weights), size=(LIBRARIES, size))
        counts = np.column_stack([np.bincount(draw, minlength=len(weights)) for draw in draws]).astype(float)
        sums = terms @ counts
        with np.errstate(all="ignore"):
            entropy = np.nan_to_num(entropies @ counts / sums + np.log(sums)).mean(axis=1)
            noises.append(Noise(np.log(sums / (weights * seen.mean(axis=1) @ counts)), np.exp(entropy)))
    return noises


def tori_noise(scratch: str, png: str, tori: str = "100000") -> None:
    """Figures 3 to 6: the scatter of ln L between libraries of tori, drawn in the file PNG."""
    results = [fit(survey, scratch, "survey_tori", *ROUGH, f"tori.count={tori}", *QUALITIES[c]) for c in CATALOGUES]
    if not world().is_root:
        return

    def draw() -> Figure:
        figure, axes = subplots(3, 3, (9.5, 7.5))
        by_n_eff, by_size, legend = axes[2]
        for column, (name, result) in enumerate(zip(CATALOGUES, results, strict=True)):
            noises, colour = _resampled(result), f"C{column}"
            reached = np.all([np.isfinite(noise.ln_likelihoods).all(axis=1) for noise in noises], axis=0)
            each = np.array([noise.ln_likelihoods[reached].std(axis=1) for noise in noises])
            totals = np.array([noise.ln_likelihoods[reached].sum(axis=0) for noise in noises])
            n_eff = np.array([noise.n_eff[reached] for noise in noises])
            for size, scatter, total, grey in zip(SIZES, each, totals, ("0.75", "0.45", "0"), strict=True):
                style = {"histtype": "step", "color": grey}
                axes[0, column].hist(scatter, np.geomspace(0.01, 3, 35), label=f"{size:,} tori", **style)
                axes[1, column].hist(total - total.mean(), np.linspace(-70, 70, 36), **style)
            axes[0, column].set(xscale="log", title=TITLES[name], xlabel=r"$\sigma(\ln \mathcal{L}_*)$", ylabel="Stars")
            axes[1, column].set(xlabel=r"$\Delta \ln \mathcal{L}$", ylabel="Libraries")
            by_n_eff.loglog(n_eff.ravel(), each.ravel(), ".", color=colour, ms=1)
            by_size.loglog(SIZES, totals.std(axis=1), "o", color=colour, label=TITLES[name])
            by_size.loglog(SIZES, totals[1].std() * np.sqrt(SIZES[1] / np.array(SIZES)), color=colour, lw=0.7)
            many = n_eff > 10
            say(
                f"{name}: {reached.sum()} stars are reached by every library. Above N_eff = 10, σ(ln L*) goes as N_eff^"
                f"{np.polyfit(np.log(n_eff[many]), np.log(each[many]), 1)[0]:.3f}, and is "
                f"{np.median((each * np.sqrt(n_eff))[many]):.2f}/√N_eff. σ(ln L) is {totals.std(axis=1).round(1)}, "
                f"with slope {np.polyfit(np.log(SIZES), np.log(totals.std(axis=1)), 1)[0]:.2f}"
            )
        ends = np.array(by_n_eff.get_xlim())
        by_n_eff.loglog(ends, PAPER_NOISE / np.sqrt(ends), "k--", lw=1, label="The paper's line")
        by_n_eff.set(xlabel=r"$N_\mathrm{eff}$", ylabel=r"$\sigma(\ln \mathcal{L}_*)$")
        by_size.set(xlabel="Tori (lines have slope −½)", ylabel=r"$\sigma(\ln \mathcal{L})$")
        by_size.set_xticks([], minor=True)
        by_size.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
        legend.legend(
            handles=[h for panel in (axes[0, 0], by_size, by_n_eff) for h in panel.get_legend_handles_labels()[0]],
            loc="center",
        )
        legend.set_axis_off()
        return figure

    save_figure(draw, Path(png))


def tori_scans(scratch: str, png: str, tori: str = "20000") -> None:
    """Figure 7: scans of the potential by tori, drawn in the file PNG."""
    common = *ROUGH, f"tori.count={tori}", "tori.least_n_eff=0"
    results = [
        [fit(survey, scratch, "survey_tori", *common, f"scan.{name}={grid}", *QUALITIES[c]) for c in CATALOGUES]
        for name, grid in SCANS.items()
    ]
    if world().is_root:

        def draw() -> Figure:
            figure, axes = subplots(2, 3, (9.5, 5.2))
            for (row, column), panel in np.ndenumerate(axes):
                draw_scan(panel, result := results[row][column])
                panel.set_title(TITLES[CATALOGUES[column]] * (row == 0))
                allowed, errors = result.diagnostics["tori_scan"]["allowed"], result.arrays["scan/numerical_error"]
                say(f"{CATALOGUES[column]}: allows {allowed}; differences in ln L are uncertain by {errors.round(1)}")
            axes[0, 0].figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
            return figure

        save_figure(draw, Path(png))


def tori_seeds(scratch: str, least_n_eff: str = "10", tori: str = "12500", seeds: str = "12") -> None:
    """The scatter of the estimates between libraries, beside the reported one, and their offset from Stäckel's."""
    file = Path(scratch, "stars.fits").absolute()
    world().on_root(lambda: survey.mock_table(survey.Settings.read(INPUTS / "survey_tori.toml", ROUGH)).write(file))
    fixed = *ROUGH, f"data.file={file}", f"tori.count={tori}", f"tori.least_n_eff={least_n_eff}"
    results = [fit(survey, scratch, "survey_tori", *fixed, f"seed={seed}") for seed in range(int(seeds))]
    say(f"{np.mean([result.diagnostics['stars_unreached'] for result in results]):.1f} stars are unreached")
    for name in [name for name in results[0].estimates if name.startswith("thi")]:
        value, other, noise, width = np.transpose(
            [
                (e.value, r.arrays[f"staeckel/{name}"], r.diagnostics["numerical_error"][name], (e.high - e.low) / 2)
                for r in results
                for e in [r.estimates[name]]
            ]
        )
        scatter, error = value.std(ddof=1), width.mean()
        say(
            f"{name}: in units of its error, scatters by {scatter / error:.2f}, reports "
            f"{np.sqrt(np.mean(noise**2)) / error:.2f}, and is off Stäckel's by {(value - other).mean() / error:+.2f} "
            f"± {scatter / error / np.sqrt(len(value)):.2f}"
        )


def tori_steps(scratch: str) -> None:
    """The error of the integrals at the default step and reach, against a tenth of that step and a reach of 6."""
    small = "mock.count=500", "tori.count=2000", "tori.draws=0"
    results = [fit(survey, scratch, "survey_tori", *small, *more) for more in ((), ("tori.step=0.005", "tori.reach=6"))]
    if world().is_root:
        found, fine = (hstack([block.losi for block in _blocks(result)]).toarray() for result in results)
        large = (fine > 0.1 * fine.max(axis=1, keepdims=True)) & (np.count_nonzero(found, axis=1) >= 10)[:, None]
        middle, most = np.percentile(np.abs(found[large] / fine[large] - 1), [50, 99])
        say(
            f"{large.sum()} integrals above a tenth of their star's largest are off by {middle:.2%} (median) and "
            f"{most:.1%} (99th percentile); the table's sum is off by {found.sum() / fine.sum() - 1:+.2%}"
        )


def tori_toy(scratch: str, png: str) -> None:
    """Figure 8: the ratio of two Monte Carlo integrals, from 20 points that are new, shifted or shared."""
    first, fresh = np.random.default_rng(1).uniform(-5, 5, (2, 100_000, 20))

    def eta(x: np.ndarray, second: bool) -> np.ndarray:
        return (0.95 + 0.03 * x if second else 1 + 0.01 * x) * norm.pdf(x)

    cases = {
        "The first integral": first,
        "New points": fresh,
        "Shifted by −1.5": (first + 3.5) % 10 - 5,
        "The same points": first,
    }
    if world().is_root:

        def draw() -> Figure:
            figure, axes = subplots(1, 4, (10, 2.7), sharey=True)
            for number, (panel, (title, x)) in enumerate(zip(axes.flat, cases.items(), strict=True)):
                sums, curve = 10 * eta(x, number > 0).mean(axis=1), np.linspace(-5, 5, 200)
                ratios = sums / (10 * eta(first, False).mean(axis=1))
                panel.plot(curve, eta(curve, number > 0), "0.7")
                panel.plot(first[0], eta(first[0], False), "k.")
                panel.vlines(x[0], 0, eta(x[0], number > 0), "C3")
                found = f"$I_2/I_1$ = {ratios[0]:.3f}" if number else f"$I_1$ = {sums[0]:.3f}"
                panel.set(title=f"{title}\n{found}", xlabel="$x$")
                if number:
                    low, middle, high = np.percentile(ratios, [16, 50, 84])
                    say(f"{title}: I₂/I₁ = {middle:.3f} ± {(high - low) / 2:.3f}")
            return figure

        save_figure(draw, Path(png))


STUDIES = (tori_noise, tori_scans, tori_seeds, tori_steps, tori_toy)
