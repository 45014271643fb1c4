"""Transposes for compiled CPU code, between a block's rows (one for each game) and its columns (one for each field).

In columns, the same field of neighbouring games lies side by side ("structure of arrays"). That is the form in which
LLVM can vectorise a loop over games, with one game in each SIMD lane.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

BLOCK = 64  # rows. Their flags then fill a cache line, which no two threads share.
ROUNDS = 4  # of shuffles, in a transpose
LANES = 2**ROUNDS  # the rows that are transposed together
HALF = LANES // 2

Vectors = list[Any]


def has_wide_vectors() -> bool:
    """Whether code is compiled for AVX-512. With AVX2 alone, a step by columns is slower than a scalar one."""
    features = numba.config.CPU_FEATURES
    return "+avx512bw" in (binding.get_host_cpu_features().flatten() if features is None else features)


def _shuffled(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """The vector of these `lanes`, counted through `first` and on through `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(cgutils.int32_t, LANES)(lanes))


def _interleave(builder: Any, vectors: Vectors) -> Vectors:
    """A perfect shuffle, as of a deck of cards: the numbers of the first half alternate with those of the second.

    It moves number i of n to 2i modulo n - 1. So `ROUNDS` of them transpose `LANES` rows of any width.
    """
    halves = [(vector, start) for vector in vectors for start in (0, HALF)]
    pairs = zip(halves[: len(vectors)], halves[len(vectors) :], strict=True)
    return [
        _shuffled(builder, first, second, [start + k for k in range(HALF) for start in (low, LANES + high)])
        for (first, low), (second, high) in pairs
    ]


def _deinterleave(builder: Any, vectors: Vectors) -> Vectors:
    """Undo `_interleave`: first the numbers at even places, then those at odd ones."""
    halves = [(vector, parity) for parity in (0, 1) for vector in vectors]
    pairs = zip(halves[::2], halves[1::2], strict=True)
    return [
        _shuffled(builder, first, second, [start + 2 * k for start in (low, LANES + high) for k in range(HALF)])
        for (first, low), (second, high) in pairs
    ]


def _data(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """The addresses of the arguments `(columns, rows, ...)`. Both point to the columns' type of number."""
    columns, rows = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in range(2))
    return columns, builder.bitcast(rows, columns.type)


def _transpose(shuffle: Callable[[Any, Vectors], Vectors], past_caches: bool = False) -> Any:
    @intrinsic(prefer_literal=True)
    def transpose(typing_context: Any, columns: Any, rows: Any, width: Any) -> Any:
        if not isinstance(width, types.IntegerLiteral):
            return None

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            number = context.get_data_type(columns.dtype)
            alignment = context.get_abi_sizeof(number)
            vector = ir.VectorType(number, LANES).as_pointer()
            starts = [builder.bitcast(data, vector) for data in _data(context, builder, signature, args)]
            with cgutils.for_range(builder, cgutils.intp_t(BLOCK // LANES)) as tile:
                column_start = builder.gep(starts[0], [tile.index])
                row_start = builder.gep(starts[1], [builder.mul(tile.index, cgutils.intp_t(width.literal_value))])
                indices = range(width.literal_value)
                in_columns = [builder.gep(column_start, [cgutils.intp_t(k * BLOCK // LANES)]) for k in indices]
                in_rows = [builder.gep(row_start, [cgutils.intp_t(k)]) for k in indices]
                sources, targets = (in_rows, in_columns) if shuffle is _interleave else (in_columns, in_rows)
                vectors = [builder.load(source, align=alignment) for source in sources]
                for _ in range(ROUNDS):
                    vectors = shuffle(builder, vectors)
                for value, target in zip(vectors, targets, strict=True):
                    store = builder.store(value, target, align=alignment * LANES if past_caches else alignment)
                    if past_caches:
                        store.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))
            return context.get_dummy_value()

        return types.none(columns, rows, width), build

    return transpose


def _lane_copy(reads: bool) -> Any:
    """Unrolled here, as only a row that is indexed by constants can be kept in registers."""

    @intrinsic(prefer_literal=True)
    def copy(typing_context: Any, columns: Any, row: Any, width: Any, lane: Any) -> Any:
        if not isinstance(width, types.IntegerLiteral):
            return None

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            column_start, row_start = _data(context, builder, signature, args)
            for k in range(width.literal_value):
                in_column = builder.gep(column_start, [builder.add(args[3], cgutils.intp_t(k * BLOCK))], inbounds=True)
                in_row = builder.gep(row_start, [cgutils.intp_t(k)], inbounds=True)
                source, target = (in_column, in_row) if reads else (in_row, in_column)
                builder.store(builder.load(source), target)
            return context.get_dummy_value()

        return types.none(columns, row, width, types.intp), build

    return copy


# `columns` holds `width` columns of `BLOCK` numbers, end to end. `width` is a constant.
read_rows = _transpose(_interleave)  # (columns, rows, width): columns[:] = rows.T
write_rows = _transpose(_deinterleave)  # (columns, rows, width): rows[:] = columns.T
stream_rows = _transpose(_deinterleave, past_caches=True)  # the same, for rows that start on a cache line
read_lane = _lane_copy(reads=True)  # (columns, row, width, lane): row[:] = columns[:, lane]
write_lane = _lane_copy(reads=False)  # (columns, row, width, lane): columns[:, lane] = row


@intrinsic
def zero_lanes(typing_context: Any, column: Any) -> Any:
    """The lanes in which a column of bytes is 0, as the bits of an int64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(cgutils.int8_t, BLOCK)
        data = context.make_array(column)(context, builder, args[0]).data
        values = builder.load(builder.bitcast(data, vector.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("==", values, vector(None)), ir.IntType(BLOCK))

    return types.int64(column), build


@intrinsic
def first_lane(typing_context: Any, lanes: Any) -> Any:
    """The number of the lowest bit that is set. There must be one."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), build
