"""Tables of polynomials in two variables, for `Packed` kernels. A table is contiguous, and each row is a patch.

Each function is written for one item. For a pack, each lane works on whole lines of its own patch, which is many times
quicker than gathering one coefficient from every lane's.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from hpcgal.runtime.elementwise import Real
from hpcgal.runtime.packs import DOUBLE, FUSED, INDEX, REALS, WIDTH, addresses, compile_as, for_packs, repeat, shuffle

PATCH = 8  # coefficients along each side
LINE = ir.VectorType(DOUBLE, PATCH)


def patch(table: Any, row: Real, u: Real, v: Real) -> tuple[Real, Real, Real]:
    """Σ `table[row, PATCH i + j]` uⁱ vʲ, and its derivatives by u and v."""
    index, total, by_u, by_v = np.int64(row), 0.0, 0.0, 0.0
    for j in range(PATCH - 1, -1, -1):
        term, term_by_u = 0.0, 0.0
        for i in range(PATCH - 1, -1, -1):
            term_by_u = term_by_u * u + term
            term = term * u + table[index, PATCH * i + j]
        by_v = by_v * v + total
        total, by_u = total * v + term, by_u * v + term_by_u
    return total, by_u, by_v


def fourier_patch(
    table: Any, row: Real, count: Real, u: Real, v: Real, m: int, cos: Real, sin: Real, cos_2: Real, sin_2: Real
) -> tuple[Real, Real, Real, Real]:
    """Σ `patch(row + k)` A cos((m + 2k) φ + δ) over `count` rows, and its derivatives by u, v and φ.

    `cos` and `sin` are A cos(mφ + δ) and A sin(mφ + δ), and `cos_2` and `sin_2` are those of 2φ.
    """
    total = by_u = by_v = by_phi = 0.0
    for k in range(np.int64(count)):
        term = patch(table, row + k, u, v)
        total, by_u, by_v = total + cos * term[0], by_u + cos * term[1], by_v + cos * term[2]
        by_phi -= (m + 2 * k) * sin * term[0]
        cos, sin = cos * cos_2 - sin * sin_2, sin * cos_2 + cos * sin_2
    return total, by_u, by_v, by_phi


def _fused(builder: Any, a: Any, b: Any, plus: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=FUSED), plus, flags=FUSED)


def _horner(builder: Any, coefficients: list, x: Any) -> tuple[Any, Any]:
    """A polynomial in rising powers of x, and its derivative."""
    total, derivative = _fused(builder, coefficients[-1], x, coefficients[-2]), coefficients[-1]
    for coefficient in coefficients[-3::-1]:
        total, derivative = _fused(builder, total, x, coefficient), _fused(builder, derivative, x, total)
    return total, derivative


def _transpose(builder: Any, lines: Any) -> list:
    """From a line for each lane to PATCH packs."""
    if len(lines) > PATCH:
        halves = _transpose(builder, lines[: len(lines) // 2]), _transpose(builder, lines[len(lines) // 2 :])
        return [shuffle(builder, *pair, range(len(lines))) for pair in zip(*halves, strict=True)]
    for _ in range(PATCH.bit_length() - 1):
        pairs = list(zip(lines[::2], lines[1::2], strict=True))
        lines = [shuffle(builder, *pair, range(odd, 2 * PATCH, 2)) for odd in (0, 1) for pair in pairs]
    return lines


def _lines(builder: Any, address: Any, first: int = 0, count: int = PATCH) -> list:
    lines = builder.bitcast(address, LINE.as_pointer())
    return [builder.load(builder.gep(lines, [INDEX(first + line)]), align=8) for line in range(count)]


@for_packs(types.UniTuple(REALS, 3), None, REALS, REALS, REALS)
def _patch(context: Any, builder: Any, kinds: Any, table: Any, rows: Any, u: Any, v: Any) -> Any:
    along_u = [
        _horner(builder, _lines(builder, address), shuffle(builder, u, u, [lane] * PATCH))
        for lane, address in enumerate(addresses(context, builder, kinds[0], table, rows, INDEX(0)))
    ]
    (total, by_v), (by_u, _) = (_horner(builder, _transpose(builder, part), v) for part in zip(*along_u, strict=True))
    return context.make_tuple(builder, types.UniTuple(REALS, 3), [total, by_u, by_v])


def _series_in_lane(builder: Any, first: Any, m: Any, count: Any, u: Any, *waves: Any) -> tuple[Any, Any, Any]:
    """The polynomials in v of one lane's sum, and of its derivatives by u and φ."""
    cos, sin, cos_2, sin_2 = waves
    sums = [[cgutils.alloca_once_value(builder, LINE(None)) for _ in range(PATCH)] for _ in range(2)]
    wave = [cgutils.alloca_once_value(builder, number) for number in (cos, builder.fneg(sin), m)]
    with cgutils.for_range(builder, builder.fptosi(count, INDEX)) as term:
        cos, minus_sin, m = map(builder.load, wave)
        lines = _lines(builder, builder.gep(first, [builder.mul(term.index, INDEX(PATCH**2))]))
        for weight, totals in zip((cos, builder.fmul(m, minus_sin)), sums, strict=True):
            for line, total in zip(lines, totals, strict=True):
                builder.store(_fused(builder, line, repeat(builder, weight, PATCH), builder.load(total)), total)
        builder.store(_fused(builder, cos, cos_2, builder.fmul(minus_sin, sin_2)), wave[0])
        builder.store(_fused(builder, minus_sin, cos_2, builder.fneg(builder.fmul(cos, sin_2))), wave[1])
        builder.store(builder.fadd(m, DOUBLE(2)), wave[2])
    value, by_phi = (_horner(builder, list(map(builder.load, totals)), repeat(builder, u, PATCH)) for totals in sums)
    return *value, by_phi[0]


@for_packs(types.UniTuple(REALS, 4), None, REALS, REALS, REALS, REALS, types.float64, REALS, REALS, REALS, REALS)
def _fourier_patch(context: Any, builder: Any, kinds: Any, table: Any, *given: Any) -> Any:
    rows, counts, u, v, m, *waves = given
    data = context.make_array(kinds[0])(context, builder, table).data
    packs = rows, counts, u, *waves
    inputs = [builder.bitcast(cgutils.alloca_once_value(builder, pack), DOUBLE.as_pointer()) for pack in packs]
    # A lane that repeats the one before, as spare ones do, keeps that one's lines.
    before = [0, *range(WIDTH - 1)]
    changes = reduce(builder.or_, (builder.fcmp_unordered("!=", x, shuffle(builder, x, x, before)) for x in packs))
    changes = builder.insert_element(changes, cgutils.true_bit, INDEX(0))
    latest, found = cgutils.alloca_once(builder, LINE, size=3), cgutils.alloca_once(builder, LINE, size=3 * WIDTH)
    with cgutils.for_range(builder, INDEX(WIDTH)) as lane:
        with builder.if_then(builder.extract_element(changes, lane.index)):
            row, *own = (builder.load(builder.gep(numbers, [lane.index])) for numbers in inputs)
            first = builder.gep(data, [builder.mul(builder.fptosi(row, INDEX), INDEX(PATCH**2))])
            for place, line in enumerate(_series_in_lane(builder, first, m, *own)):
                builder.store(line, builder.gep(latest, [INDEX(place)]))
        for place, line in enumerate(_lines(builder, latest, count=3)):
            builder.store(line, builder.gep(found, [builder.add(lane.index, INDEX(place * WIDTH))]))
    (total, by_v), (by_u, _), (by_phi, _) = (
        _horner(builder, _transpose(builder, _lines(builder, found, place * WIDTH, WIDTH)), v) for place in range(3)
    )
    return context.make_tuple(builder, types.UniTuple(REALS, 4), [total, by_u, by_v, by_phi])


compile_as(patch, lambda table, row, u, v: _patch((table, row, u, v)), patch)
compile_as(
    fourier_patch,
    lambda table, row, count, u, v, m, cos, sin, cos_2, sin_2: _fourier_patch(
        (table, row, count, u, v, m, cos, sin, cos_2, sin_2)
    ),
    fourier_patch,
)
