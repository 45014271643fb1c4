"""Memory intrinsics for compiled CPU code: stack arrays, views that cost nothing once inlined, and prefetching.

Numba's own `np.empty`, slices and `view` allocate, count references or check shapes on every step.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

CACHE_LINE = 64  # bytes

# The arguments of `llvm.prefetch`.
FOR_READING = 0
KEEP_IN_ALL_CACHES = 3
DATA_CACHE = 1


def _array_at(context: Any, builder: Any, array_type: Any, data: Any, size: Any) -> Any:
    itemsize = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
    array = context.make_array(array_type)(context, builder)
    populate_array(array, data, [size], [cgutils.intp_t(itemsize)], itemsize, meminfo=None)
    return array._getvalue()


@intrinsic(prefer_literal=True)
def stack_array(typing_context: Any, size: Any, dtype: Any) -> Any:
    """An array on the stack, which LLVM can keep in registers and knows to overlap no other."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = cgutils.intp_t(size.literal_value)
        with builder.goto_entry_block():
            data = builder.alloca(context.get_data_type(dtype.dtype), size=count)
            data.align = CACHE_LINE
        return _array_at(context, builder, signature.return_type, data, count)

    return types.Array(dtype.dtype, 1, "C")(size, dtype), build


@intrinsic
def row_of(typing_context: Any, array: Any, index: Any, width: Any) -> Any:
    """`array.reshape(-1, width)[index]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        start = builder.mul(args[1], args[2])
        if context.enable_boundscheck:
            beyond = builder.add(source.nitems, cgutils.intp_t(1))
            cgutils.do_boundscheck(context, builder, builder.add(start, args[2]), beyond)
        return _array_at(context, builder, signature.return_type, builder.gep(source.data, [start]), args[2])

    return types.Array(array.dtype, 1, "C")(array, types.intp, types.intp), build


@cache
def state_view(dtype: np.dtype) -> Any:
    """The rule `lambda words: words.view(dtype)[0]`."""

    @intrinsic
    def as_state(typing_context: Any, words: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = context.make_array(words)(context, builder, args[0]).data
            return builder.bitcast(data, context.get_value_type(signature.return_type))

        return from_dtype(dtype)(words), build

    return as_state


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache, without waiting for it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (FOR_READING, KEEP_IN_ALL_CACHES, DATA_CACHE)]
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])
        return context.get_dummy_value()

    return types.none(array, types.intp), build
