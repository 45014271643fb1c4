"""Backpropagation through a dense network as compiled CPU code, on a tile of samples that stays in the cache.

Both passes are matrix products. Every matrix lies row by row, with its rows padded to whole SIMD vectors.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from neuro_envs.backends.compiler import Array, rule
from neuro_envs.core.functions import SLOPES, VECTOR_FUNCTIONS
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
        slope = SLOPES[self._network.activation]
        times_slope = rule(lambda delta, value: delta * slope(value))
        for number in reversed(range(len(self._layers))):
            layer = self._layers[number]
            deltas = self._deltas[number]
            yield _add_gradients(layer, self._values[number], deltas)
            if number > 0:
                earlier = self._deltas[number - 1]
                yield _through_weights(earlier, self._zeros, deltas, layer.transpose, layer.outputs)
                yield _elementwise(times_slope, earlier, self._values[number])


def _product_rule(out: Matrix, plus: Matrix, left: Matrix, right: Matrix) -> Callable[..., None]:
    """The rule that computes `out = plus + left @ right`, for `rows` rounded up to a whole block.

    Register blocking: each vector that is loaded from `right` serves four rows, whose sums are independent.
    """
    width = out.row_step
    lanes = max(count for count in PRIMITIVES.lanes if width % count == 0)
    out_start = out.start
    plus_start = plus.start
    plus_step = plus.row_step
    left_start, left_step, depth_step = left
    right_start = right.start

    @rule
    def product(outs: Array, pluses: Array, lefts: Array, rights: Array, rows: int, depth: int) -> None:
        for column in range(0, width, lanes):
            for r in range(0, rows, BLOCK_ROWS):
                at = plus_start + r * plus_step + column
                first = load(pluses, at, lanes)
                second = load(pluses, at + plus_step, lanes)
                third = load(pluses, at + 2 * plus_step, lanes)
                fourth = load(pluses, at + 3 * plus_step, lanes)
                for k in range(depth):
                    vector = load(rights, right_start + k * width + column, lanes)
                    at = left_start + r * left_step + k * depth_step
                    first = first + vector * lefts[np.uint64(at)]
                    second = second + vector * lefts[np.uint64(at + left_step)]
                    third = third + vector * lefts[np.uint64(at + 2 * left_step)]
                    fourth = fourth + vector * lefts[np.uint64(at + 3 * left_step)]
                at = out_start + r * width + column
                store(outs, at, first)
                store(outs, at + width, second)
                store(outs, at + 2 * width, third)
                store(outs, at + 3 * width, fourth)

    return product


def _through_weights(out: Matrix, plus: Matrix, source: Matrix, matrix: Matrix, depth: int) -> Pass:
    product = _product_rule(out, plus, source, matrix)

    @rule
    def through_weights(weights: Array, gradients: Array, rows: int, tile: Array) -> None:
        product(tile, weights, tile, weights, rows, depth)

    return through_weights


def _add_gradients(layer: _Layer, values: Matrix, deltas: Matrix) -> Pass:
    product = _product_rule(layer.matrix, layer.matrix, values.transposed, deltas)
    inputs = layer.inputs
    bias_start = layer.bias.start
    deltas_start = deltas.start
    width = deltas.row_step
    lanes = max(count for count in PRIMITIVES.lanes if width % count == 0)

    @rule
    def add_gradients(weights: Array, gradients: Array, rows: int, tile: Array) -> None:
        product(gradients, gradients, tile, tile, inputs, rows)
        for column in range(0, width, lanes):
            sums = load(gradients, bias_start + column, lanes)
            for r in range(rows):
                sums = sums + load(tile, deltas_start + r * width + column, lanes)
            store(gradients, bias_start + column, sums)

    return add_gradients


def _elementwise(function: Callable[[Any, Any], Any], target: Matrix, other: Matrix) -> Pass:
    """`target = function(target, other)`."""
    target_start = target.start
    other_start = other.start
    width = target.row_step

    @rule
    def elementwise(weights: Array, gradients: Array, rows: int, tile: Array) -> None:
        for k in range(0, rows * width, VECTOR):
            result = function(load(tile, target_start + k, VECTOR), load(tile, other_start + k, VECTOR))
            store(tile, target_start + k, result)

    return elementwise
