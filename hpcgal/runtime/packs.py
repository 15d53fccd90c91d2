"""Packs: float64 numbers side by side in a CPU's vector registers, which a kernel treats as one number.

This teaches numba their arithmetic, and the functions of `runtime.elementwise` for packs and for single numbers. Every
lane runs the same instructions, so an item's result does not depend on its lane or its neighbours.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, overload, register_jitable, register_model

from hpcgal.runtime import elementwise
from hpcgal.runtime.elementwise import Real, where

type Typed = tuple[Any, Callable[..., Any]]

WIDTH = 16  # two of the widest registers, so that one works while the other waits; a multiple of 8
DOUBLE, INDEX, LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
FUSED = ("contract",)


class Pack(types.Type):
    """A plain number becomes a pack, with itself in every lane, wherever the two meet."""

    def __init__(self, item: Any, lane: Any) -> None:
        self.item, self.vector = item, ir.VectorType(lane, WIDTH)
        super().__init__(f"Pack({item})")

    def holds(self, other: Any) -> bool:
        return other == self or isinstance(other, types.Boolean if self.item == types.boolean else types.Number)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.holds(other) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.holds(other) else None


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pack) -> None:
        super().__init__(manager, kind, kind.vector)


REALS, TRUTHS = Pack(types.float64, DOUBLE), Pack(types.boolean, ir.IntType(1))


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(LANE, len(lanes))([LANE(lane) for lane in lanes]))


def repeat(builder: Any, number: Any, width: int = WIDTH) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, width)(ir.Undefined), number, LANE(0))
    return shuffle(builder, first, first, [0] * width)


@lower_cast(types.Number, Pack)
@lower_cast(types.Boolean, Pack)
def _to_pack(context: Any, builder: Any, given: Any, pack: Pack, number: Any) -> Any:
    return repeat(builder, context.cast(builder, number, given, pack.item))


def _define(function: Any, given: tuple[Pack, ...], result: Any, build: Callable[..., Any]) -> None:
    """`function` of packs is the instruction that `build(builder, *arguments)` makes."""

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, arguments: tuple, keywords: dict) -> Any:
            fits = len(arguments) == len(given) and all(map(Pack.holds, given, arguments))
            return result(*given) if fits and any(isinstance(kind, Pack) for kind in arguments) else None

    lower_builtin(function, *given)(lambda context, builder, signature, arguments: build(builder, *arguments))


def _llvm(name: str) -> Callable[..., Any]:
    def build(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(x.type, [x.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), [x])

    return build


def _define_operators() -> None:
    for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in (getattr(operator, name), getattr(operator, f"i{name}")):
            _define(function, (REALS, REALS), REALS, lambda b, x, y, i=instruction: getattr(b, i)(x, y, flags=FUSED))
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _define(getattr(operator, name), (REALS, REALS), TRUTHS, lambda b, x, y, s=sign: b.fcmp_ordered(s, x, y))
    _define(operator.and_, (TRUTHS, TRUTHS), TRUTHS, ir.IRBuilder.and_)
    _define(operator.or_, (TRUTHS, TRUTHS), TRUTHS, ir.IRBuilder.or_)
    _define(operator.invert, (TRUTHS,), TRUTHS, lambda b, x: b.xor(x, repeat(b, cgutils.true_bit)))
    _define(operator.neg, (REALS,), REALS, ir.IRBuilder.fneg)
    _define(abs, (REALS,), REALS, _llvm("fabs"))


_define_operators()


def for_packs(result: Any, *given: Any) -> Callable[..., Any]:
    """Make an intrinsic of `build(context, builder, kinds, *arguments)`. An array among them has no kind given."""

    def decorate(build: Callable[..., Any]) -> Any:
        def typed(typing_context: Any, arguments: Any) -> Typed:
            kinds = types.Tuple([wanted or kind for wanted, kind in zip(given, arguments, strict=True)])

            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                return build(context, builder, kinds, *cgutils.unpack_tuple(builder, values[0]))

            return result(kinds), generate

        return intrinsic(typed)

    return decorate


def _instruction(build: Callable[..., Any], result: Any, *given: Pack) -> Any:
    return for_packs(result, *given)(lambda context, builder, kinds, *arguments: build(builder, *arguments))


def addresses(context: Any, builder: Any, kind: Any, array: Any, rows: Any, column: Any) -> list:
    array, rows = context.make_array(kind)(context, builder, array), builder.fptosi(rows, ir.VectorType(INDEX, WIDTH))
    places = ([builder.extract_element(rows, LANE(lane)), column] for lane in range(WIDTH))
    return [cgutils.get_item_pointer(context, builder, kind, array, place) for place in places]


@for_packs(REALS, None, REALS, types.intp)
def _take(context: Any, builder: Any, kinds: Any, array: Any, rows: Any, column: Any) -> Any:
    pack = REALS.vector(ir.Undefined)
    for lane, address in enumerate(addresses(context, builder, kinds[0], array, rows, column)):
        pack = builder.insert_element(pack, builder.load(address, align=1), LANE(lane))
    return pack


@for_packs(types.none, None, REALS, types.intp, REALS, TRUTHS)
def _put(context: Any, builder: Any, kinds: Any, array: Any, rows: Any, column: Any, values: Any, wanted: Any) -> Any:
    spare = cgutils.alloca_once(builder, DOUBLE)  # takes the unwanted values, which is quicker than a branch
    for lane, address in enumerate(addresses(context, builder, kinds[0], array, rows, column)):
        address = builder.select(builder.extract_element(wanted, LANE(lane)), address, spare)
        builder.store(builder.extract_element(values, LANE(lane)), address)
    return context.get_dummy_value()


@for_packs(types.UniTuple(REALS, 2), REALS)
def _split(context: Any, builder: Any, kinds: Any, x: Any) -> Any:
    """A factor between √½ and √2, and the power of two that goes with it."""
    bits, shift = builder.bitcast(x, ir.VectorType(INDEX, WIDTH)), repeat(builder, INDEX(52))
    power = builder.ashr(builder.sub(bits, repeat(builder, INDEX(int(np.sqrt(0.5).view(np.int64))))), shift)
    factor = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), REALS.vector)
    power = builder.sitofp(builder.trunc(power, ir.VectorType(LANE, WIDTH)), REALS.vector)
    return context.make_tuple(builder, types.UniTuple(REALS, 2), [factor, power])


_sqrt, _floor = (_instruction(_llvm(name), REALS, REALS) for name in ("sqrt", "floor"))
_where = _instruction(ir.IRBuilder.select, REALS, TRUTHS, REALS, REALS)
_anywhere = _instruction(lambda b, x: cgutils.is_true(b, b.bitcast(x, ir.IntType(WIDTH))), types.boolean, TRUTHS)


def _log(x: Real) -> Real:
    """2 artanh s = ln((1 + s)/(1 − s)), by its series, grouped so that few operations wait for each other."""
    factor, power = _split((x,))
    s = (factor - 1) / (factor + 1)
    q = s * s
    q2 = q * q
    low, high = 2 / 3 + 2 / 5 * q + q2 * (2 / 7 + 2 / 9 * q), 2 / 11 + 2 / 13 * q + q2 * (2 / 15 + 2 / 17 * q)
    series = low + q2 * q2 * (high + q2 * q2 * (2 / 19 + 2 / 21 * q))
    found = power * math.log(2) + (2 * s + s * q * series)
    return where((x > 0) & (x < np.inf), found, where(x == 0, -np.inf, where(x > 0, x, np.nan)))


def _log1p(x: Real) -> Real:
    rounded = 1 + x
    return elementwise.log(rounded) + (x - (rounded - 1)) / rounded


def _put_one(array: Any, row: float, column: int, value: float, wanted: bool) -> None:
    if wanted:
        array[np.int64(row), column] = value


def compile_as(function: Callable[..., Any], packed: Callable[..., Any], alone: Callable[..., Any]) -> None:
    """Kernels that call `function` get `packed` if an argument is a pack, and otherwise `alone`."""

    def choose(*arguments: Any) -> Callable[..., Any]:
        return packed if any(isinstance(kind, Pack) for kind in arguments) else alone

    overload(function, strict=False)(choose)


compile_as(elementwise.sqrt, lambda x: _sqrt((x,)), lambda x: math.sqrt(x))
compile_as(elementwise.floor, lambda x: _floor((x,)), lambda x: np.float64(math.floor(x)))
compile_as(elementwise.log, _log, lambda x: math.log(x))
compile_as(elementwise.log1p, _log1p, lambda x: math.log1p(x))
compile_as(elementwise.where, lambda true, x, y: _where((true, x, y)), lambda true, x, y: x if true else y)
compile_as(elementwise.anywhere, lambda true: _anywhere((true,)), lambda true: true)
compile_as(elementwise.take, lambda array, row, column: _take((array, row, column)), elementwise.take)
compile_as(elementwise.put, lambda array, row, column, x, true: _put((array, row, column, x, true)), _put_one)
for _function in (elementwise.smaller, elementwise.larger, elementwise.over):
    register_jitable(_function)


@intrinsic
def items(typing_context: Any, start: Any, count: Any) -> Typed:
    """A pack of the items from `start`. Spare lanes repeat the last item."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, last = (repeat(builder, number) for number in arguments)
        found = builder.fadd(first, REALS.vector([DOUBLE(lane) for lane in range(WIDTH)]))
        last = builder.fsub(last, repeat(builder, DOUBLE(1)))
        return builder.select(builder.fcmp_ordered("<", found, last), found, last)

    return REALS(types.float64, types.float64), generate


@intrinsic(prefer_literal=True)
def room_for(typing_context: Any, count: Any) -> Typed:
    """`count` packs on the stack."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, REALS.vector, size=count.literal_value)

    return types.CPointer(REALS)(count), generate
