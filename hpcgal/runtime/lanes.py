"""Blocks of tuples on the CPU's stack, one item to a lane, laid out so that loops over the lanes vectorise.

The compiler knows that the stack overlaps no array, which it cannot know of memory from NumPy.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from numba import types
from numba.core.cgutils import alloca_once
from numba.extending import intrinsic, register_jitable

LANES = 64
Typed: TypeAlias = tuple[Any, Callable[..., Any]]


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
