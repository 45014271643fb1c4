"""Three views of memory for compiled CPU code, which cost nothing once LLVM has inlined them.

Numba's own `np.empty`, slices and `view` allocate, count references or check shapes on every step.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


def _vector(context: Any, builder: Any, array_type: Any, data: Any, size: Any) -> Any:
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
            data.align = 64
        return _vector(context, builder, signature.return_type, data, count)

    return types.Array(dtype.dtype, 1, "C")(size, dtype), build


@intrinsic
def row_of(typing_context: Any, array: Any, index: Any, width: Any) -> Any:
    """`array.reshape(-1, width)[index]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = context.make_array(array)(context, builder, args[0])
        start = builder.mul(args[1], args[2])
        if context.enable_boundscheck:
            beyond = builder.add(whole.nitems, cgutils.intp_t(1))
            cgutils.do_boundscheck(context, builder, builder.add(start, args[2]), beyond)
        return _vector(context, builder, signature.return_type, builder.gep(whole.data, [start]), args[2])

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
