"""SIMD vectors of float32 as values in compiled CPU code, with `+`, `-`, `*`, `/`, `min` and `max`.

Left to itself, LLVM turns a small dense layer into scalar code or gathers, several times slower than this.
It maps these vectors onto whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

FAST_MATH = ("reassoc", "contract", "nsz", "arcp")  # LLVM's flags that allow reordered sums and fused multiply-adds
FLOAT_BYTES = 4


class VectorType(types.Type):
    """The Numba type of a vector of `count` float32."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.vector = ir.VectorType(ir.FloatType(), count)
        super().__init__(f"Vector{count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: VectorType) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: VectorType) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(args[1], args[1].type(lanes.count - 1)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [args[1]]), lanes.vector.as_pointer())


@intrinsic(prefer_literal=True)
def load(typing_context: Any, array: Any, start: Any, count: Any) -> Any:
    """`array[start : start + count]`, for a constant `count`."""
    if not isinstance(count, types.IntegerLiteral) or array.dtype != types.float32:
        return None
    lanes = VectorType(count.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, lanes), align=FLOAT_BYTES)

    return lanes(array, types.intp, count), build


@intrinsic
def store(typing_context: Any, array: Any, start: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, lanes), align=FLOAT_BYTES)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), build


@intrinsic
def total(typing_context: Any, lanes: Any) -> Any:
    """The sum of all lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType(), lanes.vector])
        reduce = cgutils.get_or_insert_function(
            builder.module, function_type, f"llvm.vector.reduce.fadd.v{lanes.count}f32"
        )
        return builder.call(reduce, [ir.FloatType()(0), args[0]], fastmath=FAST_MATH)

    return types.float32(lanes), build


def _overload(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Overload `function` for two vectors, or for a vector and a number, which is broadcast."""

    @intrinsic
    def apply(typing_context: Any, a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, VectorType) else b

        def broadcast(builder: Any, value: Any) -> Any:
            if value.type == lanes.vector:
                return value
            first = builder.insert_element(lanes.vector(None), value, cgutils.int32_t(0))
            return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes.count)(None))

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, broadcast(builder, args[0]), broadcast(builder, args[1]))

        operands = [lanes if side == lanes else types.float32 for side in (a, b)]
        return lanes(*operands), build

    @overload(function, jit_options={"forceinline": True, "no_cpython_wrapper": True}, strict=False)
    def choose(*sides: Any) -> Any:
        if len(sides) == 2 and any(isinstance(side, VectorType) for side in sides):
            return lambda a, b: apply(a, b)
        return None


_overload(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=FAST_MATH))
_overload(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=FAST_MATH))
_overload(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=FAST_MATH))
_overload(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_overload(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_overload(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
