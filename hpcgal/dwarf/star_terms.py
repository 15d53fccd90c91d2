"""The kernel of the likelihood: every star's density in every population, for a block of sets of parameters.

A block's numbers lie in flat rows of `WIDTH`, at offsets that the compiler knows, so that loops over sets vectorise.
"""

import math
from typing import NamedTuple

from hpcgal.dwarf.binary_term import GAUSSIANS, ROWS
from hpcgal.runtime.devices import Array
from hpcgal.runtime.elementary import exp, f32, log
from hpcgal.runtime.kernels import Map, scalar

WIDTH = 64
WING_SHARE, WING_WIDTH = 0.3, 3.0  # nearby dwarfs give the foreground's proper motions wide wings
LEAST_EXPONENT = f32(-40)  # keeps products clear of subnormal numbers, which are slow
HALF, ONE, TAU, NEVER = f32(0.5), f32(1), f32(2 * math.pi), f32(-1e30)

# The rows of a population. Its ln density on the sky is CENTRE − POWER ln(1 + x²) − SERSIC x^INVERSE_INDEX.
CENTRE, LN_SCALE, POWER, SERSIC, INVERSE_INDEX, MEAN, VARIANCE = range(0, 7 * WIDTH, WIDTH)
LN_SINGLE, LN_BINARY, METALS, METALS_VARIANCE, EAST, NORTH, PM_VARIANCE = range(7 * WIDTH, 14 * WIDTH, WIDTH)
POPULATION_ROWS = 14
# A star's rows for each population: the density on the sky, and the logs of its own as a single star and a binary.
SKY, SINGLE, BINARY = range(0, 3 * WIDTH, WIDTH)
# Its other rows. The first four move with the instruments' zero points.
V, STEADY, ORBITING, FIELD_ORBITING, TOP, SUM, SKY_SUM = range(0, 7 * WIDTH, WIDTH)
MOVING_ROWS, STAR_ROWS = 4, 7


class Observed(NamedTuple):
    """Each has a first axis of stars. A missing metallicity or proper motion has a variance of zero."""

    expansions: Array  # (MOVING_ROWS, features)
    variance: Array
    ln_radius: Array
    metals: Array  # value and variance
    motion: Array  # east, north, their variances and their covariance
    shares: Array  # (GAUSSIANS + 1, ROWS): a binary term's `shares`, then its `kept`
    gaussians: Array  # (GAUSSIANS, 2): means and variances


class Trials(NamedTuple):
    """Each array has a first axis of blocks. The first `bound` populations are not the foreground."""

    populations: Array
    features: Array  # 1, the zero points' moves, and their products
    periods: Array  # `row_weights`
    bound: int
    has_binaries: bool
    is_sersic: bool


@Map
def double_likelihood(block: int, sums: Array, terms: Array, work: Array, stars: Observed, trials: Trials) -> None:
    """Adds up over stars: ln L, the log of the density on the sky, and the first population's lead on the second.

    `terms` (blocks, stars, populations, rows) starts as `NEVER`. With room for only one star, it keeps the last.
    """
    totals, own, populations = sums[block], work[block], trials.populations[block]
    for star in range(len(stars.variance)):
        rows = terms[block, min(star, terms.shape[1] - 1)]
        _expand(own, stars.expansions[star], trials.features[block])
        for number in range(len(populations)):
            row, population, is_bound = rows[number], populations[number], number < trials.bound
            _sky_and_metals(row, population, stars.ln_radius[star], stars.metals[star], is_bound, trials.is_sersic)
            if stars.motion[star, 2] > 0:
                _motion(row, population, stars.motion[star], is_bound)
            if is_bound and trials.has_binaries:
                _orbits(row, own, population, stars.shares[star], stars.gaussians[star], trials.periods[block])
            _velocity(row, own, population, stars.variance[star], is_bound)
        _add_up(own, rows)
        first, second = rows[0], rows[min(1, len(rows) - 1)]
        for s in range(WIDTH):
            sky = own[SKY_SUM + s]
            totals[s] += own[TOP + s] + log(own[SUM + s])
            totals[WIDTH + s] += log(sky)
            totals[2 * WIDTH + s] += (first[SKY + s] - second[SKY + s]) / sky


@scalar
def _ln_normal(offset: f32, variance: f32) -> f32:
    return -HALF * (offset * offset / variance + log(TAU * variance))


@scalar
def _ln_sum(one: f32, other: f32) -> f32:
    return max(one, other) + log(ONE + exp(-abs(one - other)))


@scalar
def _expand(own: Array, expansions: Array, features: Array) -> None:
    for row in range(MOVING_ROWS):
        value = expansions[row, 0]
        for s in range(WIDTH):
            own[row * WIDTH + s] = value
        for feature in range(1, expansions.shape[1]):
            value = expansions[row, feature]
            for s in range(WIDTH):
                own[row * WIDTH + s] += value * features[feature * WIDTH + s]


@scalar
def _sky_and_metals(row: Array, population: Array, ln_radius: f32, metals: Array, is_bound: bool, sersic: bool) -> None:
    value, variance = metals[0], metals[1]
    for s in range(WIDTH):
        ln_density, ln_x = population[CENTRE + s], ln_radius - population[LN_SCALE + s]
        if is_bound and sersic:
            ln_density -= population[SERSIC + s] * exp(ln_x * population[INVERSE_INDEX + s])
        elif is_bound:
            ln_density -= population[POWER + s] * log(ONE + exp(ln_x + ln_x))
        row[SKY + s], row[SINGLE + s] = exp(ln_density), max(ln_density, f32(-80))
    if variance > 0:
        for s in range(WIDTH):
            row[SINGLE + s] += _ln_normal(value - population[METALS + s], variance + population[METALS_VARIANCE + s])


@scalar
def _ln_normal_2d(x: f32, y: f32, xx: f32, yy: f32, xy: f32) -> f32:
    return _ln_normal(x, xx) + _ln_normal(y - x * xy / xx, yy - xy * xy / xx)


@scalar
def _motion(row: Array, population: Array, motion: Array, is_bound: bool) -> None:
    east, north, xx, yy, xy = motion[0], motion[1], motion[2], motion[3], motion[4]
    for s in range(WIDTH):
        x, y, spread = east - population[EAST + s], north - population[NORTH + s], population[PM_VARIANCE + s]
        core, wide = _ln_normal_2d(x, y, xx + spread, yy + spread, xy), f32(WING_WIDTH**2) * spread
        wings = _ln_normal_2d(x, y, xx + wide, yy + wide, xy) + log(f32(WING_SHARE))
        row[SINGLE + s] += core if is_bound else _ln_sum(core + log(f32(1 - WING_SHARE)), wings)


@scalar
def _mixed(shares: Array, periods: Array, s: int) -> f32:
    """Two sums, so that neither waits for the other."""
    even, odd = shares[ROWS - 1] * periods[(ROWS - 1) * WIDTH + s], f32(0)
    for pair in range(ROWS // 2):
        even += shares[2 * pair] * periods[2 * pair * WIDTH + s]
        odd += shares[2 * pair + 1] * periods[(2 * pair + 1) * WIDTH + s]
    return even + odd


@scalar
def _orbits(row: Array, own: Array, population: Array, shares: Array, gaussians: Array, periods: Array) -> None:
    """J of the paper's equation 18. Most of a fit's time goes here."""
    for s in range(WIDTH):
        row[BINARY + s] = 0
    for k in range(GAUSSIANS):
        shift, variance, these = gaussians[k, 0], gaussians[k, 1], shares[k]
        for s in range(WIDTH):
            sharpness = ONE / f32(math.sqrt(variance + population[VARIANCE + s]))
            z = (own[V + s] - population[MEAN + s] - shift) * sharpness
            row[BINARY + s] += _mixed(these, periods, s) * sharpness * exp(max(-HALF * z * z, LEAST_EXPONENT))
    kept = shares[GAUSSIANS]
    for s in range(WIDTH):
        ln_term = log(row[BINARY + s] / _mixed(kept, periods, s)) + own[ORBITING + s]
        row[BINARY + s] = row[SINGLE + s] + population[LN_BINARY + s] + ln_term


@scalar
def _velocity(row: Array, own: Array, population: Array, variance: f32, is_bound: bool) -> None:
    """The foreground is so wide that its binaries change only the odds of a star's variations."""
    for s in range(WIDTH):
        changes = population[LN_SINGLE + s] + own[STEADY + s]
        if not is_bound:
            changes = _ln_sum(changes, population[LN_BINARY + s] + own[FIELD_ORBITING + s])
        row[SINGLE + s] += changes + _ln_normal(own[V + s] - population[MEAN + s], variance + population[VARIANCE + s])


@scalar
def _add_up(own: Array, rows: Array) -> None:
    """The star's density is `SUM` times exp(`TOP`)."""
    for s in range(WIDTH):
        own[TOP + s], own[SUM + s], own[SKY_SUM + s] = NEVER, 0, 0
    for number in range(len(rows)):
        row = rows[number]
        for s in range(WIDTH):
            single, binary = row[SINGLE + s], row[BINARY + s]
            top = max(own[TOP + s], single, binary)
            own[SUM + s] = own[SUM + s] * exp(own[TOP + s] - top) + exp(single - top) + exp(binary - top)
            own[TOP + s] = top
            own[SKY_SUM + s] += row[SKY + s]
