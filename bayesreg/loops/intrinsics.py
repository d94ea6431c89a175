"""Single machine instructions that Numba has no spelling for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def select(typing: Any, condition: Any, one: Any, other: Any) -> Any:
    """`one if condition else other`, without a branch."""
    kind = typing.unify_pairs(types.unliteral(one), types.unliteral(other))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return kind(types.boolean, kind, kind), build


@intrinsic
def accumulate(typing: Any, total: Any, term: Any) -> Any:
    """An addition that may be reordered, so that a sum can use vectors. No other one may."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=["reassoc", "contract"])

    return types.float64(types.float64, types.float64), build


@intrinsic
def pointer(typing: Any, address: Any, offset: Any, dtype: Any) -> Any:
    """To the element at this offset from an address."""
    kind = types.CPointer(dtype.instance_type)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.bitcast(arguments[0], context.get_value_type(kind))
        return builder.gep(start, [arguments[1]])

    return kind(address, types.int64, dtype), build


@intrinsic
def reinterpreted(typing: Any, value: Any) -> Any:
    """The bits of a float as an integer, and back."""
    kind = types.int64 if value == types.float64 else types.float64

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(kind))

    return kind(value), build


@intrinsic
def keep_compact(typing: Any) -> Any:
    """In a function whose loops are all short: vectors would only slow it, and its compiling."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for attribute in ("optsize", "noinline"):
            builder.function.attributes.add(attribute)
        return context.get_dummy_value()

    return types.none(), build


@intrinsic
def keep_scalar(typing: Any) -> Any:
    """The same for one loop. It is an empty instruction, which has no vector form."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return types.none(), build


@intrinsic(prefer_literal=True)
def load(typing: Any, start: Any, place: Any, loop: Any) -> Any:
    """`start[place]`, which no `store` of the same loop changes. An indexed read needs that promise."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(builder.gep(arguments[0], [arguments[1]]))
        value.set_metadata("alias.scope", _scope(builder.module, loop.literal_value))
        return value

    return start.dtype(start, types.int64, loop), build


@intrinsic(prefer_literal=True)
def store(typing: Any, start: Any, place: Any, value: Any, loop: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        instruction = builder.store(arguments[2], builder.gep(arguments[0], [arguments[1]]))
        instruction.set_metadata("noalias", _scope(builder.module, loop.literal_value))
        return context.get_dummy_value()

    return types.none(start, types.int64, start.dtype, loop), build


def _scope(module: Any, loop: int) -> Any:
    domain = module.add_metadata([f"loop {loop}"])
    return module.add_metadata([module.add_metadata([f"reads of loop {loop}", domain])])


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """A C function that takes these arguments and returns an integer. It is not compiled in again."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        each = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.IntType(64), [value.type for value in each])
        return builder.call(builder.bitcast(values[0], kind.as_pointer()), each)

    return types.int64(address, arguments), build
