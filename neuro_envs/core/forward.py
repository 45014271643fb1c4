"""A `Network` as compiled code: its layers, and the choice of an action."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import ceil, prod
from typing import Any

import numpy as np

from neuro_envs.backends.base import Backend, Kernel, Primitives
from neuro_envs.backends.compiler import Array, rule
from neuro_envs.core.network import Network
from neuro_envs.errors import UsageError

TANH_SATURATES = 9  # beyond this, tanh is 1 in float32
LAST_TERM = 27  # of the continued fraction, whose terms are the odd numbers
REDUCTION_COST = 8  # adding up a vector's lanes costs about as much as this many more inputs would
PADDING = -1  # in place of a weight's index


@rule
def relu(x: Any) -> Any:
    return max(x, np.float32(0))


@rule
def tanh(x: Any) -> Any:
    """Lambert's continued fraction, cut after 14 terms: within 1e-6, and it works on SIMD vectors."""
    x = max(min(x, np.float32(TANH_SATURATES)), np.float32(-TANH_SATURATES))
    square = x * x
    # Evaluate from the innermost term outwards as one fraction, so that there is a single division.
    numerator = square + np.float32((LAST_TERM - 2) * LAST_TERM)
    denominator = square * np.float32(0) + np.float32(LAST_TERM)  # the product gives it the type of `x`
    for term in range(LAST_TERM - 4, 0, -2):
        previous = numerator
        numerator = numerator * np.float32(term) + square * denominator
        denominator = previous
    return x * denominator / numerator


@rule
def sigmoid(x: Any) -> Any:
    return tanh(x * np.float32(0.5)) * np.float32(0.5) + np.float32(0.5)


@rule
def identity(x: Any) -> Any:
    return x


ACTIVATIONS = {"relu": relu, "tanh": tanh, "sigmoid": sigmoid}


@dataclass(frozen=True)
class Layer:
    """Where a layer's weights lie, padded with zeros to whole SIMD vectors of `lanes` numbers.

    Usually a vector holds one input's weights for several outputs, after a vector of their biases. A last
    layer with too few outputs for that is `narrow`: each output has its weights side by side, then its bias.
    """

    start: int
    inputs: int
    outputs: int
    lanes: int
    narrow: bool

    @property
    def size(self) -> int:
        return (self.inputs + (self.lanes if self.narrow else 1)) * self.outputs


@cache
def layout(network: Network, primitives: Primitives) -> tuple[Layer, ...]:
    """Each layer's place in the arranged weights, for a device with these primitives."""
    layers: list[Layer] = []
    start = 0
    min_lanes = min(primitives.lanes)
    for inputs, outputs in pairwise(network.sizes):
        is_last_of_several = 0 < len(layers) == len(network.sizes) - 2
        few_outputs = outputs < min(min_lanes, max(min_lanes // 2, inputs // REDUCTION_COST))
        if is_last_of_several and few_outputs:
            layers.append(Layer(start, layers[-1].outputs, outputs, min_lanes, narrow=True))
        else:
            padded = ceil(outputs / min_lanes) * min_lanes
            lanes = max(count for count in primitives.lanes if padded % count == 0)
            layers.append(Layer(start, inputs, padded, lanes, narrow=False))
        start += layers[-1].size
    return tuple(layers)


def arranged_size(network: Network, primitives: Primitives) -> int:
    return sum(layer.size for layer in layout(network, primitives))


@cache
def _sources(network: Network, backend: Backend) -> tuple[Array, Array]:
    """For each arranged weight its index in the plain vector, and the positions that are only padding."""
    parts = []
    first = 0
    for (columns, rows), layer in zip(pairwise(network.sizes), layout(network, backend.primitives), strict=True):
        weights = first + np.arange(rows * columns).reshape(rows, columns)
        biases = first + weights.size + np.arange(rows) if network.bias else PADDING
        first += weights.size + rows * network.bias
        block: np.ndarray = np.full((layer.outputs, layer.size // layer.outputs), PADDING)
        if layer.narrow:
            block[:, :columns] = weights
            block[:, layer.inputs] = biases
        else:
            block[:rows, 0] = biases
            block[:rows, 1:] = weights
            block = block.reshape(-1, layer.lanes, 1 + columns).swapaxes(1, 2)
        parts.append(block.ravel())
    sources = np.concatenate(parts)
    return backend.array(np.maximum(sources, 0)), backend.array(np.flatnonzero(sources == PADDING))


def arrange(network: Network, population: Array, backend: Backend) -> Array:
    """Weight vectors (networks, network.size), as the compiled layers read them on this device."""
    population = backend.array(population, np.float32)
    if population.ndim != 2 or population.shape[1] != network.size:
        raise UsageError(f"weights must have shape (networks, {network.size}), not {tuple(population.shape)}")
    sources, padding = _sources(network, backend)
    arranged = backend.take_columns(population, sources)
    arranged[:, padding] = 0
    return arranged


def _forward_rule(layers: tuple[Layer, ...], network: Network, primitives: Primitives) -> Callable[..., None]:
    """The rule `forward(weights, x, first, out)`, which runs `layers` on the inputs from `x[first]` on."""
    layer = layers[0]
    results = network.sizes[-1]
    start = layer.start
    inputs = layer.inputs
    outputs = layer.outputs
    lanes = layer.lanes
    scratch = primitives.scratch
    load = primitives.load
    store = primitives.store
    total = primitives.total

    def narrow(weights: Array, x: Array, first: int, out: Array) -> None:
        for j in range(outputs):
            offset = start + j * (inputs + lanes)
            sums = load(weights, offset + inputs, lanes)
            for i in range(0, inputs, lanes):
                sums = sums + load(x, i, lanes) * load(weights, offset + i, lanes)
            out[j] = total(sums)

    def copy_out(weights: Array, x: Array, first: int, out: Array) -> None:
        for j in range(results):
            out[j] = x[j]

    if layer.narrow:
        return rule(narrow)
    later_layers = layers[1:]
    activate = ACTIVATIONS[network.activation] if later_layers else identity
    forward_rest = _forward_rule(later_layers, network, primitives) if later_layers else rule(copy_out)

    def wide(weights: Array, x: Array, first: int, out: Array) -> None:
        values = scratch(outputs, np.float32)
        for j in range(0, outputs, lanes):
            offset = start + j * (1 + inputs)
            sums = load(weights, offset, lanes)
            for i in range(inputs):
                sums = sums + load(weights, offset + (1 + i) * lanes, lanes) * np.float32(x[np.uint64(first + i)])
            store(values, j, activate(sums))
        forward_rest(weights, values, 0, out)

    return rule(wide)


@cache
def decide_rule(network: Network, primitives: Primitives, masked: bool) -> Callable[..., int]:
    """The rule `decide(weights, observation, mask, actions, scores)`, which returns an action.

    It leaves in `scores` the network's outputs or, for a scorer, the score of each legal action.
    """
    forward = _forward_rule(layout(network, primitives), network, primitives)
    scratch = primitives.scratch
    features = network.sizes[0]
    outputs = network.sizes[-1]

    @rule
    def best_legal(mask: Array, actions: int, scores: Array) -> int:
        best = -1
        top = np.float32(0)
        for action in range(actions):
            if (not masked or mask[action] != 0) and (best < 0 or scores[action] > top):
                best = action
                top = scores[action]
        return max(best, 0)

    def best(weights: Array, observation: Array, mask: Array, actions: int, scores: Array) -> int:
        forward(weights, observation, 0, scores)
        return best_legal(mask, outputs, scores)

    def scorer(weights: Array, observation: Array, mask: Array, actions: int, scores: Array) -> int:
        score = scratch(1, np.float32)
        for action in range(actions):
            score[0] = 0
            if not masked or mask[action] != 0:
                forward(weights, observation, action * features, score)
            scores[action] = score[0]
        return best_legal(mask, actions, scores)

    def binary(weights: Array, observation: Array, mask: Array, actions: int, scores: Array) -> int:
        forward(weights, observation, 0, scores)
        action = 0
        for j in range(outputs):
            if scores[j] > 0:
                action = 1
        return action

    return rule({"best": best, "scorer": scorer, "binary": binary}[network.head])


def decide_body(network: Network, primitives: Primitives, masked: bool) -> Callable[[int, Any], None]:
    """The rule that decides for observation `rows[i]`, with network `rows[i] // per_network`."""
    decide = decide_rule(network, primitives, masked)
    row = primitives.row
    size = arranged_size(network, primitives)

    @rule
    def body(i: int, args: Any) -> None:
        rows, per_network, population, observations, width, masks, choices, scores, outputs, actions = args
        k = rows[i]
        weights = row(population, k // per_network, size)
        mask = row(masks, k * masked, choices)
        actions[k] = decide(weights, row(observations, k, width), mask, choices, row(scores, k, outputs))

    return body


@cache
def decide_kernel(network: Network, backend: Backend, masked: bool) -> Kernel:
    return backend.kernel(decide_body(network, backend.primitives, masked))


class CompiledNetworks:
    """A population's forward pass on any observations. It runs the same compiled code as the fused rollout."""

    def __init__(self, network: Network, population: Array, backend: Backend) -> None:
        self._network = network
        self._backend = backend
        self._weights = arrange(network, population, backend)
        self._no_masks = backend.zeros(1, np.int8)
        self._first_row = backend.zeros(1, np.int64)
        self._kernels = [decide_kernel(network, backend, masked) for masked in (False, True)]

    def __call__(self, inputs: Array, masks: Array | None, rows: Array | None) -> tuple[Array, Array]:
        """The actions and the scores, for float32 `inputs` that are split evenly among the networks, in order.

        Only the indices `rows` are computed (None for all). Without masks every action is legal.
        """
        network = self._network
        backend = self._backend
        count = len(inputs)
        width = prod(inputs.shape[1:])
        actions = network.actions(width)
        network.check_fits(width, actions if masks is None else masks.shape[1])
        if rows is None:
            rows = self._first_row if count == 1 else backend.array(np.arange(count))
        outputs = actions if network.head == "scorer" else network.sizes[-1]
        choices = backend.zeros(count, np.int64)
        scores = backend.zeros((count, outputs), np.float32)
        legal = self._no_masks if masks is None else backend.array(masks, np.int8).reshape(-1)
        flat_inputs = backend.array(inputs, np.float32).reshape(-1)
        per_network = count // len(self._weights)
        kernel = self._kernels[masks is not None]
        kernel(
            len(rows), rows, per_network, self._weights, flat_inputs, width, legal, actions, scores, outputs, choices
        )
        return choices, scores
