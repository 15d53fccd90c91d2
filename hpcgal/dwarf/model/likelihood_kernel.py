"""The kernel of the likelihood: every star's density in every population, for a block of sets of parameters.

The equations are those of Martinez et al. (2011). A block holds `WIDTH` sets.
Its numbers lie in flat rows of `WIDTH`, at offsets that the compiler knows, so that loops over sets vectorise.
"""

import math
from typing import NamedTuple

from hpcgal.dwarf.model.binary_term import BASIS_SIZE, GAUSSIANS
from hpcgal.runtime.devices import Array
from hpcgal.runtime.elementary import exp, log
from hpcgal.runtime.kernels import Map, scalar
from hpcgal.runtime.single import HALF, ONE, f32

WIDTH = 64
WING_SHARE, WING_WIDTH = 0.3, 3.0  # nearby dwarfs give the foreground's proper motions wide wings
MIN_EXPONENT = f32(-40)  # keeps products clear of subnormal numbers, which are slow
TAU, LN_ZERO = f32(2 * math.pi), f32(-1e30)

# The rows of a population. Its ln density on the sky is CENTRE − POWER ln(1 + x²) − SERSIC x^INVERSE_INDEX.
LN_CENTRAL, LN_SCALE, POWER, SERSIC, INVERSE_INDEX, MEAN, VARIANCE = range(0, 7 * WIDTH, WIDTH)
LN_SINGLE, LN_BINARY, METALLICITY, METALLICITY_VARIANCE, PMRA, PMDEC, PM_VARIANCE = range(7 * WIDTH, 14 * WIDTH, WIDTH)
POPULATION_ROWS = 14
# A star's rows for each population: the density on the sky, and the logs of its own as a single star and a binary.
SKY, SINGLE, BINARY = range(0, 3 * WIDTH, WIDTH)
# Its scratch rows. The first four depend on the instruments' zero points: the mean velocity, −χ²/2 of a constant
# velocity, and the log scales of the binary terms of a member and of a foreground star.
V, LN_CONSTANT_V, LN_ORBITS, LN_FIELD_ORBITS, LN_PEAK, SUM, SKY_SUM = range(0, 7 * WIDTH, WIDTH)
EXPANDED_ROWS, STAR_ROWS = 4, 7


class StarArrays(NamedTuple):
    """Each has a first axis of stars. A missing metallicity or proper motion has a variance of zero."""

    expansions: Array  # (MOVING_ROWS, features)
    variance: Array
    ln_radius: Array
    metallicity: Array  # value and variance
    motion: Array  # pmra, pmdec, their variances and their covariance
    shares: Array  # (GAUSSIANS + 1, ROWS): a binary term's `shares`, then its `allowed`
    gaussians: Array  # (GAUSSIANS, 2): means and variances


class ParameterBlocks(NamedTuple):
    """Each array has a first axis of blocks. The first `cold_count` populations are not the foreground."""

    populations: Array
    features: Array  # 1, the changes in the zero points, and their products
    periods: Array  # `basis_weights`
    cold_count: int
    has_binaries: bool
    is_sersic: bool


@Map
def double_likelihood(
    block: int, sums: Array, terms: Array, work: Array, stars: StarArrays, parameters: ParameterBlocks
) -> None:
    """Sums over stars: ln L, the log of the surface density, and the first population's share less the second's.

    `terms` (blocks, stars, populations, rows) starts as `LN_ZERO`. With room for only one star, it keeps the last.
    """
    totals, scratch, populations = sums[block], work[block], parameters.populations[block]
    for star in range(len(stars.variance)):
        rows = terms[block, min(star, terms.shape[1] - 1)]
        _expand(scratch, stars.expansions[star], parameters.features[block])
        for number in range(len(populations)):
            row, population, is_cold = rows[number], populations[number], number < parameters.cold_count
            _sky_and_metallicity(
                row, population, stars.ln_radius[star], stars.metallicity[star], is_cold, parameters.is_sersic
            )
            if stars.motion[star, 2] > 0:
                _motion(row, population, stars.motion[star], is_cold)
            if is_cold and parameters.has_binaries:
                _orbits(row, scratch, population, stars.shares[star], stars.gaussians[star], parameters.periods[block])
            _velocity(row, scratch, population, stars.variance[star], is_cold)
        _add_up(scratch, rows)
        first, second = rows[0], rows[min(1, len(rows) - 1)]
        for s in range(WIDTH):
            sky = scratch[SKY_SUM + s]
            totals[s] += scratch[LN_PEAK + s] + log(scratch[SUM + s])
            totals[WIDTH + s] += log(sky)
            totals[2 * WIDTH + s] += (first[SKY + s] - second[SKY + s]) / sky


@scalar
def _ln_normal(offset: f32, variance: f32) -> f32:
    return -HALF * (offset * offset / variance + log(TAU * variance))


@scalar
def _ln_sum(one: f32, other: f32) -> f32:
    return max(one, other) + log(ONE + exp(-abs(one - other)))


@scalar
def _expand(scratch: Array, expansions: Array, features: Array) -> None:
    for row in range(EXPANDED_ROWS):
        value = expansions[row, 0]
        for s in range(WIDTH):
            scratch[row * WIDTH + s] = value
        for feature in range(1, expansions.shape[1]):
            value = expansions[row, feature]
            for s in range(WIDTH):
                scratch[row * WIDTH + s] += value * features[feature * WIDTH + s]


@scalar
def _sky_and_metallicity(
    row: Array, population: Array, ln_radius: f32, metallicity: Array, is_cold: bool, sersic: bool
) -> None:
    """Eqs. 6 and 7; and eq. 3, with the star's error added to the intrinsic spread."""
    value, variance = metallicity[0], metallicity[1]
    for s in range(WIDTH):
        ln_density, ln_x = population[LN_CENTRAL + s], ln_radius - population[LN_SCALE + s]
        if is_cold and sersic:
            ln_density -= population[SERSIC + s] * exp(ln_x * population[INVERSE_INDEX + s])
        elif is_cold:
            ln_density -= population[POWER + s] * log(ONE + exp(ln_x + ln_x))
        row[SKY + s], row[SINGLE + s] = exp(ln_density), max(ln_density, f32(-80))
    if variance > 0:
        for s in range(WIDTH):
            row[SINGLE + s] += _ln_normal(
                value - population[METALLICITY + s], variance + population[METALLICITY_VARIANCE + s]
            )


@scalar
def _ln_normal_2d(x: f32, y: f32, xx: f32, yy: f32, xy: f32) -> f32:
    return _ln_normal(x, xx) + _ln_normal(y - x * xy / xx, yy - xy * xy / xx)


@scalar
def _motion(row: Array, population: Array, motion: Array, is_cold: bool) -> None:
    pmra, pmdec, xx, yy, xy = motion[0], motion[1], motion[2], motion[3], motion[4]
    for s in range(WIDTH):
        x, y, spread = pmra - population[PMRA + s], pmdec - population[PMDEC + s], population[PM_VARIANCE + s]
        core, wide = _ln_normal_2d(x, y, xx + spread, yy + spread, xy), f32(WING_WIDTH**2) * spread
        wings = _ln_normal_2d(x, y, xx + wide, yy + wide, xy) + log(f32(WING_SHARE))
        row[SINGLE + s] += core if is_cold else _ln_sum(core + log(f32(1 - WING_SHARE)), wings)


@scalar
def _mixed(shares: Array, periods: Array, s: int) -> f32:
    """The sum over the period basis, in two halves that the CPU can work on at once."""
    even, odd = shares[BASIS_SIZE - 1] * periods[(BASIS_SIZE - 1) * WIDTH + s], f32(0)
    for pair in range(BASIS_SIZE // 2):
        even += shares[2 * pair] * periods[2 * pair * WIDTH + s]
        odd += shares[2 * pair + 1] * periods[(2 * pair + 1) * WIDTH + s]
    return even + odd


@scalar
def _orbits(row: Array, scratch: Array, population: Array, shares: Array, gaussians: Array, periods: Array) -> None:
    """B J of eq. 17, with J from eq. 18. Most of a fit's time goes here."""
    for s in range(WIDTH):
        row[BINARY + s] = 0
    for k in range(GAUSSIANS):
        shift, variance, these = gaussians[k, 0], gaussians[k, 1], shares[k]
        for s in range(WIDTH):
            inverse_width = ONE / f32(math.sqrt(variance + population[VARIANCE + s]))
            z = (scratch[V + s] - population[MEAN + s] - shift) * inverse_width
            row[BINARY + s] += _mixed(these, periods, s) * inverse_width * exp(max(-HALF * z * z, MIN_EXPONENT))
    allowed = shares[GAUSSIANS]
    for s in range(WIDTH):
        ln_term = log(row[BINARY + s] / _mixed(allowed, periods, s)) + scratch[LN_ORBITS + s]
        row[BINARY + s] = row[SINGLE + s] + population[LN_BINARY + s] + ln_term


@scalar
def _velocity(row: Array, scratch: Array, population: Array, variance: f32, is_cold: bool) -> None:
    """Eq. 17's single-star term. The foreground is so wide that its binaries matter only to a star's variations."""
    for s in range(WIDTH):
        changes = population[LN_SINGLE + s] + scratch[LN_CONSTANT_V + s]
        if not is_cold:
            changes = _ln_sum(changes, population[LN_BINARY + s] + scratch[LN_FIELD_ORBITS + s])
        row[SINGLE + s] += changes + _ln_normal(
            scratch[V + s] - population[MEAN + s], variance + population[VARIANCE + s]
        )


@scalar
def _add_up(scratch: Array, rows: Array) -> None:
    """The star's density is `SUM` times exp(`LN_PEAK`)."""
    for s in range(WIDTH):
        scratch[LN_PEAK + s], scratch[SUM + s], scratch[SKY_SUM + s] = LN_ZERO, 0, 0
    for number in range(len(rows)):
        row = rows[number]
        for s in range(WIDTH):
            single, binary = row[SINGLE + s], row[BINARY + s]
            top = max(scratch[LN_PEAK + s], single, binary)
            scratch[SUM + s] = (
                scratch[SUM + s] * exp(scratch[LN_PEAK + s] - top) + exp(single - top) + exp(binary - top)
            )
            scratch[LN_PEAK + s] = top
            scratch[SKY_SUM + s] += row[SKY + s]
