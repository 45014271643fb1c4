"""Backpropagation through a dense network as compiled CPU code, on a tile of samples that stays in the cache.

Both passes are matrix products. Every matrix lies row by row, with its rows padded to whole SIMD vectors.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from neuro_envs.backends.compiler import Array, int64, rule
from neuro_envs.core.functions import TIMES_SLOPE, VECTOR_FUNCTIONS
from neuro_envs.core.network import Network
from neuro_envs.core.operations import in_sequence
from neuro_envs.devices import backend_for

PRIMITIVES = backend_for("cpu").primitives
VECTOR = min(PRIMITIVES.lanes)
BLOCK_ROWS = 4  # of a product's result, which stay in registers together

load = PRIMITIVES.load
store = PRIMITIVES.store

Pass = Callable[[Array, Array, int, Array], None]
"""The rule `run(weights, gradients, rows, tile)`, for the first `rows` rows of a tile."""


class Matrix(NamedTuple):
    """Element (r, c) is at `start + r * row_step + c * column_step` of an array."""

    start: int
    row_step: int
    column_step: int = 1

    @property
    def transposed(self) -> "Matrix":
        return Matrix(self.start, self.column_step, self.row_step)


def _rounded_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


class _Space:
    """Hands out the parts of one array."""

    def __init__(self) -> None:
        self.size = 0

    def matrix(self, rows: int, columns: int) -> Matrix:
        matrix = Matrix(self.size, _rounded_up(columns, VECTOR))
        self.size += _rounded_up(rows, BLOCK_ROWS) * matrix.row_step
        return matrix

    def repeated_row(self, columns: int) -> Matrix:
        start = self.size
        self.size += _rounded_up(columns, VECTOR)
        return Matrix(start, 0)


class _Layer(NamedTuple):
    inputs: int
    outputs: int
    matrix: Matrix  # inputs by outputs; its gradient has the same place among the gradients
    bias: Matrix
    transpose: Matrix  # a second copy of the weights, so that the backward pass can load whole vectors too


class DenseBackprop:
    """The rules and the memory layout for one network, on tiles of up to `capacity` rows.

    Write the inputs to `tile` at `inputs`, and call `forward`. Read the outputs at `outputs`, write the loss's
    derivatives by them at `output_deltas`, and call `backward`, which adds to `gradients`.
    """

    def __init__(self, network: Network, capacity: int) -> None:
        self._network = network
        sizes = network.sizes
        space = _Space()
        matrices = [(space.matrix(inputs, outputs), space.repeated_row(outputs)) for inputs, outputs in pairwise(sizes)]
        self.gradient_size = space.size
        self._layers = [
            _Layer(inputs, outputs, *own, space.matrix(outputs, inputs))
            for (inputs, outputs), own in zip(pairwise(sizes), matrices, strict=True)
        ]
        self._zeros = space.repeated_row(max(sizes))
        self.weights_size = space.size

        tile = _Space()
        self._values = [tile.matrix(capacity, size) for size in sizes]
        self._deltas = [tile.matrix(capacity, size) for size in sizes[1:]]  # the derivatives by each layer's sums
        self.tile_size = tile.size
        self.inputs = self._values[0]
        self.outputs = self._values[-1]
        self.output_deltas = self._deltas[-1]
        self.forward: Pass = in_sequence(list(self._forward_steps()))
        self.backward: Pass = in_sequence(list(self._backward_steps()))

    def places(self) -> np.ndarray:
        """For each weight, in torch's order, its two places among the arranged weights. The first is its gradient's."""
        places = []
        for layer in self._layers:
            output, source = np.indices((layer.outputs, layer.inputs)).reshape(2, -1)
            in_matrix = layer.matrix.start + source * layer.matrix.row_step + output
            places.append([in_matrix, layer.transpose.start + output * layer.transpose.row_step + source])
            if self._network.bias:
                places.append(2 * [layer.bias.start + np.arange(layer.outputs)])
        return np.concatenate(places, axis=1).T

    def _forward_steps(self) -> Iterator[Pass]:
        for layer, (before, after) in zip(self._layers, pairwise(self._values), strict=True):
            yield _through_weights(after, layer.bias, before, layer.matrix, layer.inputs)
            if layer is not self._layers[-1]:
                yield _elementwise(VECTOR_FUNCTIONS[self._network.activation], after, after)

    def _backward_steps(self) -> Iterator[Pass]:
        for number in reversed(range(len(self._layers))):
            layer = self._layers[number]
            deltas = self._deltas[number]
            yield _add_gradients(layer.matrix, layer.bias, self._values[number], deltas, layer.inputs)
            if number > 0:
                earlier = self._deltas[number - 1]
                yield _through_weights(earlier, self._zeros, deltas, layer.transpose, layer.outputs)
                yield _elementwise(TIMES_SLOPE[self._network.activation], earlier, self._values[number])


def _lanes(width: int) -> int:
    """A power of two: LLVM splits any other vector into single numbers where a loop carries it, which is 10x slower."""
    return max(count for count in PRIMITIVES.lanes if width % count == 0 and count.bit_count() == 1)


@cache
def product_rule(width: int) -> Callable[..., None]:
    """The rule that computes `out = plus + left @ right`, for `rows` rounded up to a whole block.

    Register blocking: each vector that is loaded from `right` serves four rows, whose sums are independent.
    """
    lanes = _lanes(width)

    @rule
    def product(arrays: tuple[Array, ...], matrices: tuple[Matrix, ...], rows: int, depth: int) -> None:
        outs, pluses, lefts, rights = arrays
        out, plus, left, right = matrices
        for column in range(0, width, lanes):
            for r in range(0, rows, BLOCK_ROWS):
                at = plus.start + r * plus.row_step + column
                first = load(pluses, at, lanes)
                second = load(pluses, at + plus.row_step, lanes)
                third = load(pluses, at + 2 * plus.row_step, lanes)
                fourth = load(pluses, at + 3 * plus.row_step, lanes)
                for k in range(depth):
                    vector = load(rights, right.start + k * width + column, lanes)
                    at = left.start + r * left.row_step + k * left.column_step
                    first = first + vector * lefts[np.uint64(at)]
                    second = second + vector * lefts[np.uint64(at + left.row_step)]
                    third = third + vector * lefts[np.uint64(at + 2 * left.row_step)]
                    fourth = fourth + vector * lefts[np.uint64(at + 3 * left.row_step)]
                at = out.start + r * width + column
                store(outs, at, first)
                store(outs, at + width, second)
                store(outs, at + 2 * width, third)
                store(outs, at + 3 * width, fourth)

    return product


@cache
def _through_weights(out: Matrix, plus: Matrix, source: Matrix, matrix: Matrix, depth: int) -> Pass:
    product = product_rule(out.row_step)
    matrices = (out, plus, source, matrix)

    @rule
    def through_weights(weights: Array, gradients: Array, rows: int, tile: Array) -> None:
        product((tile, weights, tile, weights), matrices, rows, int64(depth))

    return through_weights


@cache
def _add_gradients(matrix: Matrix, bias: Matrix, values: Matrix, deltas: Matrix, inputs: int) -> Pass:
    width = deltas.row_step
    lanes = _lanes(width)
    product = product_rule(width)
    matrices = (matrix, matrix, values.transposed, deltas)

    @rule
    def add_gradients(weights: Array, gradients: Array, rows: int, tile: Array) -> None:
        product((gradients, gradients, tile, tile), matrices, int64(inputs), rows)
        for column in range(0, width, lanes):
            sums = load(gradients, bias.start + column, lanes)
            for r in range(rows):
                sums = sums + load(tile, deltas.start + r * width + column, lanes)
            store(gradients, bias.start + column, sums)

    return add_gradients


@cache
def _elementwise(function: Callable[[Any, Any], Any], target: Matrix, other: Matrix) -> Pass:
    """`target = function(target, other)`."""

    @rule
    def elementwise(weights: Array, gradients: Array, rows: int, tile: Array) -> None:
        for k in range(0, rows * target.row_step, VECTOR):
            result = function(load(tile, target.start + k, VECTOR), load(tile, other.start + k, VECTOR))
            store(tile, target.start + k, result)

    return elementwise
