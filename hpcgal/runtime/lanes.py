"""Blocks of tuples on the CPU's stack, one item to a lane, laid out so that loops over the lanes vectorise.

The compiler knows that the stack overlaps no array, which it cannot know of memory from NumPy.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, false_bit, for_range, voidptr_t
from numba.extending import intrinsic, models, register_jitable, register_model

LANES = 64
LOOK_UPS: set[Callable[..., Any]] = set()  # stages that `each` runs one lane at a time
type Typed = tuple[Any, Callable[..., Any]]


@register_jitable
def column(xv: Any, i: Any) -> tuple:
    return xv[0, i], xv[1, i], xv[2, i], xv[3, i], xv[4, i], xv[5, i]


@register_jitable
def set_column(xv: Any, i: Any, point: tuple) -> None:
    xv[0, i], xv[1, i], xv[2, i], xv[3, i], xv[4, i], xv[5, i] = point


def _address(builder: Any, block: Any, lane: Any, member: int) -> Any:
    return builder.gep(block, [builder.add(lane, lane.type(member * LANES))])


@intrinsic
def new_block(typing_context: Any, like: Any) -> Typed:
    """Room for a tuple like `like` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return alloca_once(builder, context.get_data_type(like.dtype), size=like.count * LANES)

    return types.CPointer(like.dtype)(like), generate


@intrinsic
def load(typing_context: Any, block: Any, lane: Any, like: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        members = [builder.load(_address(builder, arguments[0], arguments[1], member)) for member in range(like.count)]
        return context.make_tuple(builder, like, members)

    return like(block, lane, like), generate


@intrinsic
def store(typing_context: Any, block: Any, lane: Any, values: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for member in range(values.count):
            builder.store(
                builder.extract_value(arguments[2], member), _address(builder, arguments[0], arguments[1], member)
            )

    return types.none(block, lane, values), generate


class Block(types.Type):
    """A number, or a flat tuple of numbers, in every lane. It lives as long as the function that made it."""

    def __init__(self, item: Any) -> None:
        self.item, self.is_tuple = item, isinstance(item, types.BaseTuple)
        self.members = list(item) if self.is_tuple else [item]
        super().__init__(f"Block({item})")

    def allocate(self, context: Any, builder: Any) -> Any:
        room = alloca_once(builder, context.get_data_type(types.int64), size=len(self.members) * LANES)
        room.align = 64  # so that no vector straddles two cache lines
        return builder.bitcast(room, voidptr_t)

    def addresses(self, context: Any, builder: Any, block: Any, lane: Any) -> list:
        rows = (builder.gep(block, [lane.type(8 * LANES * row)]) for row in range(len(self.members)))
        kinds = (context.get_value_type(member).as_pointer() for member in self.members)
        return [builder.gep(builder.bitcast(row, kind), [lane]) for row, kind in zip(rows, kinds, strict=True)]

    def load(self, context: Any, builder: Any, block: Any, lane: Any) -> Any:
        members = [builder.load(address) for address in self.addresses(context, builder, block, lane)]
        return context.make_tuple(builder, self.item, members) if self.is_tuple else members[0]

    def store(self, context: Any, builder: Any, block: Any, lane: Any, item: Any) -> None:
        for row, address in enumerate(self.addresses(context, builder, block, lane)):
            builder.store(builder.extract_value(item, row) if self.is_tuple else item, address)


register_model(Block)(models.OpaqueModel)


def _lanewise(typing_context: Any, function: Any, given: Any) -> Typed:
    """The type of `function`'s result in one lane, and the code for a loop that hands each to `keep(lane, result)`."""
    items = [kind.item if isinstance(kind, Block) else kind for kind in given]
    call = typing_context.resolve_function_type(function, items, {})

    def loop(context: Any, builder: Any, arguments: Any, keep: Callable[..., None]) -> None:
        with for_range(builder, context.get_constant(types.intp, LANES)) as lanes:
            values = [builder.extract_value(arguments, place) for place in range(len(given))]
            for place, kind in enumerate(given):
                if isinstance(kind, Block):
                    values[place] = kind.load(context, builder, values[place], lanes.index)
            keep(lanes.index, context.get_function(function, call)(builder, values))
            if function.typing_key in LOOK_UPS:
                # An empty instruction with side effects keeps the vectoriser off this loop.
                builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return call.return_type, loop


@intrinsic
def indices(typing_context: Any, start: Any, count: Any) -> Typed:
    """A block of the items from `start`. Spare lanes repeat the last item."""
    kind = Block(types.uint64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block, last = kind.allocate(context, builder), builder.sub(arguments[1], arguments[1].type(1))
        with for_range(builder, last.type(LANES)) as lanes:
            item = builder.add(arguments[0], lanes.index)
            item = builder.select(builder.icmp_signed("<", item, last), item, last)
            kind.store(context, builder, block, lanes.index, item)
        return block

    return kind(types.intp, types.intp), generate


def _into_block(typing_context: Any, function: Any, arguments: Any, in_place: bool) -> Typed:
    result, loop = _lanewise(typing_context, function, arguments)
    kind = Block(result)
    if in_place and kind != arguments[0]:
        raise TypeError(f"an update turned {arguments[0]} into {kind}")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        block = builder.extract_value(values[1], 0) if in_place else kind.allocate(context, builder)
        loop(context, builder, values[1], lambda lane, item: kind.store(context, builder, block, lane, item))
        return block

    return kind(function, arguments), generate


@intrinsic
def each(typing_context: Any, function: Any, arguments: Any) -> Typed:
    """A new block of `function(*arguments)`, where a block among the arguments stands for its item in that lane."""
    return _into_block(typing_context, function, arguments, in_place=False)


@intrinsic
def update(typing_context: Any, function: Any, arguments: Any) -> Typed:
    """Like `each`, but the results replace the first argument's items."""
    return _into_block(typing_context, function, arguments, in_place=True)


@intrinsic
def some(typing_context: Any, function: Any, arguments: Any) -> Typed:
    """Whether `function(*arguments)` is true in any lane."""
    _, loop = _lanewise(typing_context, function, arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = alloca_once(builder, false_bit.type)
        builder.store(false_bit, found)
        loop(
            context, builder, values[1], lambda lane, true: builder.store(builder.or_(builder.load(found), true), found)
        )
        return builder.load(found)

    return types.boolean(function, arguments), generate


@register_jitable
def alone(function: Any, arguments: tuple) -> Any:
    """What `each`, `update` and `some` all come to when there is one item and no block."""
    return function(*arguments)
