"""A graph's operations as rules. Each is `operation(weights, x, first, values)`, and fills its node's part of `values`.

Sizes and offsets are constants of each rule, so the compiler unrolls small loops and keeps `values` in registers.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from neuro_envs.backends.base import Primitives
from neuro_envs.backends.compiler import Array, rule
from neuro_envs.core.functions import SCALAR_FUNCTIONS, VECTOR_FUNCTIONS
from neuro_envs.core.graph import Graph, Node, Slice
from neuro_envs.core.layout import Place, layout

Operation = Callable[[Array, Array, int, Array], None]


def graph_rule(graph: Graph, primitives: Primitives) -> Operation:
    """All the nodes, in order."""
    places = layout(graph, primitives).nodes
    used = {source for node in graph.nodes for source in node.sources}
    operations: list[Operation] = []
    for index, (node, place) in enumerate(zip(graph.nodes, places, strict=True)):
        operations += _operations(node, place, [places[source] for source in node.sources], primitives)
        leaves_padding = place.narrow or node.operation in ("gather", "largest", *SCALAR_FUNCTIONS)
        if leaves_padding and index in used and place.padded > node.size:
            operations.append(_zeros(place.start + node.size, place.start + place.padded))
    return in_sequence(operations)


def _operations(node: Node, place: Place, sources: list[Place], primitives: Primitives) -> Iterator[Operation]:
    if node.operation == "linear" and place.narrow:
        yield _narrow_linear(node, place, sources[0], primitives)
    elif node.operation == "linear":
        yield _wide_linear(node, place, sources[0], primitives)
    elif node.operation == "weights":
        yield _load_weights(place, primitives)
    elif node.operation == "gather":
        target = place.start
        for index, source, part in zip(node.sources, sources, node.slices, strict=True):
            yield _copy(part._replace(start=source.start + part.start), target, from_input=index == 0)
            target += part.count
    elif node.operation == "largest":
        yield _largest(place, sources[0])
    elif node.operation in VECTOR_FUNCTIONS:
        yield _vector_function(node, place, sources, primitives)
    elif node.operation in SCALAR_FUNCTIONS:
        yield _scalar_function(node, place, sources)


def in_sequence(operations: Sequence[Operation]) -> Operation:
    """As a balanced tree of calls, since the compilers recurse for each level of nesting."""
    if len(operations) <= 1:
        return operations[0] if operations else _zeros(0, 0)
    earlier = in_sequence(operations[: len(operations) // 2])
    later = in_sequence(operations[len(operations) // 2 :])

    @rule
    def both(weights: Array, x: Array, first: int, values: Array) -> None:
        earlier(weights, x, first, values)
        later(weights, x, first, values)

    return both


def _wide_linear(node: Node, place: Place, source: Place, primitives: Primitives) -> Operation:
    """Adds each input times a vector of weights to a vector of outputs."""
    from_input = node.sources == (0,)
    inputs = node.slices[1].count
    source_start = source.start
    start = place.start
    outputs = place.padded
    lanes = place.lanes
    weights_start = place.weights_start
    load = primitives.load
    store = primitives.store

    @rule
    def wide_linear(weights: Array, x: Array, first: int, values: Array) -> None:
        for j in range(0, outputs, lanes):
            offset = weights_start + j * (1 + inputs)
            sums = load(weights, offset, lanes)
            for i in range(inputs):
                value = np.float32(x[np.uint64(first + i)]) if from_input else values[np.uint64(source_start + i)]
                sums = sums + load(weights, offset + (1 + i) * lanes, lanes) * value
            store(values, start + j, sums)

    return wide_linear


def _narrow_linear(node: Node, place: Place, source: Place, primitives: Primitives) -> Operation:
    """A dot product for each output."""
    inputs = source.padded
    source_start = source.start
    start = place.start
    outputs = node.size
    lanes = place.lanes
    weights_start = place.weights_start
    load = primitives.load
    total = primitives.total

    @rule
    def narrow_linear(weights: Array, x: Array, first: int, values: Array) -> None:
        for j in range(outputs):
            offset = weights_start + j * (inputs + lanes)
            sums = load(weights, offset + inputs, lanes)
            for i in range(0, inputs, lanes):
                sums = sums + load(values, source_start + i, lanes) * load(weights, offset + i, lanes)
            values[start + j] = total(sums)

    return narrow_linear


def _load_weights(place: Place, primitives: Primitives) -> Operation:
    start = place.start
    size = place.padded
    lanes = place.lanes
    weights_start = place.weights_start
    load = primitives.load
    store = primitives.store

    @rule
    def load_weights(weights: Array, x: Array, first: int, values: Array) -> None:
        for j in range(0, size, lanes):
            store(values, start + j, load(weights, weights_start + j, lanes))

    return load_weights


def _vector_function(node: Node, place: Place, sources: list[Place], primitives: Primitives) -> Operation:
    function = VECTOR_FUNCTIONS[node.operation]
    left = sources[0].start
    right = sources[-1].start
    start = place.start
    size = place.padded
    lanes = place.lanes
    load = primitives.load
    store = primitives.store

    @rule
    def vector_function(weights: Array, x: Array, first: int, values: Array) -> None:
        for j in range(0, size, lanes):
            store(values, start + j, function(load(values, left + j, lanes), load(values, right + j, lanes)))

    return vector_function


def _scalar_function(node: Node, place: Place, sources: list[Place]) -> Operation:
    function = SCALAR_FUNCTIONS[node.operation]
    left = sources[0].start
    right = sources[-1].start
    start = place.start
    size = node.size

    @rule
    def scalar_function(weights: Array, x: Array, first: int, values: Array) -> None:
        for j in range(size):
            values[start + j] = function(values[left + j], values[right + j])

    return scalar_function


def _copy(part: Slice, target: int, from_input: bool) -> Operation:
    source, count, step = part

    @rule
    def copy(weights: Array, x: Array, first: int, values: Array) -> None:
        for j in range(count):
            index = source + j * step
            values[target + j] = np.float32(x[np.uint64(first + index)]) if from_input else values[np.uint64(index)]

    return copy


def _largest(place: Place, source: Place) -> Operation:
    start = place.start
    source_start = source.start
    size = source.size

    @rule
    def largest(weights: Array, x: Array, first: int, values: Array) -> None:
        top = values[source_start]
        for j in range(1, size):
            top = max(top, values[source_start + j])
        values[start] = top

    return largest


def _zeros(start: int, stop: int) -> Operation:
    @rule
    def zeros(weights: Array, x: Array, first: int, values: Array) -> None:
        for j in range(start, stop):
            values[j] = 0

    return zeros
