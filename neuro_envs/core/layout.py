"""Where a network's values and weights lie in memory, padded with zeros to whole SIMD vectors."""

from dataclasses import dataclass
from functools import cache
from math import ceil

import numpy as np

from neuro_envs.backends.base import Backend, Primitives
from neuro_envs.backends.compiler import Array
from neuro_envs.core.graph import Graph, Node, Slice
from neuro_envs.errors import UsageError

REDUCTION_COST = 8  # adding up a vector's lanes costs about as much as this many more inputs would
PADDING = -1  # in place of a weight's index


@dataclass(frozen=True)
class Place:
    """One node's vector in the array of values, and its weights among the arranged ones.

    In a linear layer, a SIMD vector usually holds one input's weights for several outputs, after a vector of their
    biases. A layer with too few outputs for that is `narrow`: each output has its weights side by side, then its bias.
    """

    start: int
    size: int
    padded: int
    lanes: int
    narrow: bool
    weights_start: int


@dataclass(frozen=True, eq=False)
class Layout:
    nodes: tuple[Place, ...]
    values: int  # the length of the array of values
    indices: np.ndarray  # for each arranged weight its index among the plain ones and the constants, or `PADDING`

    @property
    def weights(self) -> int:
        return len(self.indices)


@cache
def layout(graph: Graph, primitives: Primitives) -> Layout:
    min_lanes = min(primitives.lanes)
    places = [Place(0, graph.inputs, 0, min_lanes, False, 0)]  # the input stays where it is
    blocks = []
    values = weights = 0
    for index, node in enumerate(graph.nodes[1:], 1):
        padded = ceil(node.size / min_lanes) * min_lanes
        lanes = max(count for count in primitives.lanes if padded % count == 0)
        narrow = False
        if node.operation == "linear" and node.sources != (0,) and (index == graph.output or node.size == 1):
            narrow = node.size < min(min_lanes, max(min_lanes // 2, node.slices[1].count // REDUCTION_COST))
        places.append(Place(values, node.size, padded, lanes, narrow, weights))
        blocks.append(_weight_indices(node, places))
        values += padded
        weights += len(blocks[-1])
    return Layout(tuple(places), values, np.concatenate([*blocks, np.full(int(weights == 0), PADDING)]))


def _weight_indices(node: Node, places: list[Place]) -> np.ndarray:
    """Of the last of `places`, in the order in which compiled code reads them."""
    place = places[-1]
    if node.operation == "weights":
        return np.pad(_indices(node.slices[0]), (0, place.padded - node.size), constant_values=PADDING)
    if node.operation != "linear":
        return np.empty(0, int)
    column, row, *bias = map(_indices, node.slices)
    matrix = column[:, None] + row - row[0]
    if place.narrow:
        inputs = places[node.sources[0]].padded
        block = np.full((node.size, inputs + place.lanes), PADDING)
        block[:, : len(row)] = matrix
        block[:, inputs] = bias[0] if bias else PADDING
        return block.ravel()
    block = np.full((place.padded, 1 + len(row)), PADDING)
    block[: node.size, 0] = bias[0] if bias else PADDING
    block[: node.size, 1:] = matrix
    return block.reshape(-1, place.lanes, 1 + len(row)).swapaxes(1, 2).ravel()


def _indices(part: Slice) -> np.ndarray:
    return part.start + part.step * np.arange(part.count)


class WeightArranger:
    """Turns weight vectors (networks, graph.size) into the form that compiled code reads on one device."""

    def __init__(self, graph: Graph, backend: Backend) -> None:
        self._size = graph.size
        self._backend = backend
        indices = layout(graph, backend.primitives).indices
        is_fixed = (indices == PADDING) | (indices >= graph.size)
        fixed_values = np.array([*graph.constants, 0])[np.maximum(indices[is_fixed] - graph.size, PADDING)]
        self._sources = backend.array(np.where(is_fixed, 0, indices))
        self._fixed = backend.array(np.flatnonzero(is_fixed))
        self._fixed_values = backend.array(fixed_values, np.float32)

    @staticmethod
    @cache
    def of(graph: Graph, backend: Backend) -> "WeightArranger":
        return WeightArranger(graph, backend)

    def __call__(self, population: Array) -> Array:
        population = self._backend.array(population, np.float32)
        if population.ndim != 2 or population.shape[1] != self._size:
            raise UsageError(f"weights must have shape (networks, {self._size}), not {tuple(population.shape)}")
        arranged = self._backend.take_columns(population, self._sources)
        arranged[:, self._fixed] = self._fixed_values
        return arranged
