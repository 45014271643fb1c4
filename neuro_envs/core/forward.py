"""A network's forward pass and its choice of an action, as compiled code."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import numpy as np

from neuro_envs.backends.base import Backend, Kernel, Primitives
from neuro_envs.backends.compiler import Array, rule
from neuro_envs.core.graph import Graph
from neuro_envs.core.layout import WeightArranger, layout
from neuro_envs.core.network import Network
from neuro_envs.core.operations import graph_rule
from neuro_envs.errors import UsageError


@cache
def _forward_rule(graph: Graph, primitives: Primitives) -> Callable[..., None]:
    """The rule `forward(weights, x, first, out, state)`, for the inputs from `x[first]` on. It updates `state`."""
    places = layout(graph, primitives)
    compute = graph_rule(graph, primitives)
    scratch = primitives.scratch
    value_count = places.values
    outputs = graph.outputs
    output_start = places.nodes[graph.output].start
    state_size = graph.state_size
    state_start = padded_state_size = next_state_start = 0
    if graph.next_state is not None:
        state_place = next(places.nodes[i] for i, node in enumerate(graph.nodes) if node.operation == "state")
        state_start = state_place.start
        padded_state_size = state_place.padded
        next_state_start = places.nodes[graph.next_state].start

    @rule
    def forward(weights: Array, x: Array, first: int, out: Array, state: Array) -> None:
        values = scratch(value_count, np.float32)
        for k in range(state_size):
            values[state_start + k] = state[k]
        for k in range(state_size, padded_state_size):
            values[state_start + k] = 0
        compute(weights, x, first, values)
        for k in range(outputs):
            out[k] = values[output_start + k]
        for k in range(state_size):
            state[k] = values[next_state_start + k]

    return forward


@cache
def decide_rule(graph: Graph, primitives: Primitives, masked: bool) -> Callable[..., int]:
    """The rule `decide(weights, observation, mask, actions, scores, state)`, which returns an action.

    It leaves in `scores` the network's outputs or, for a scorer, the score of each legal action.
    """
    forward = _forward_rule(graph, primitives)
    scratch = primitives.scratch
    features = graph.inputs
    outputs = graph.outputs

    @rule
    def best_legal(mask: Array, actions: int, scores: Array) -> int:
        best = -1
        top = np.float32(0)
        for action in range(actions):
            if (not masked or mask[action] != 0) and (best < 0 or scores[action] > top):
                best = action
                top = scores[action]
        return max(best, 0)

    def best(weights: Array, observation: Array, mask: Array, actions: int, scores: Array, state: Array) -> int:
        forward(weights, observation, 0, scores, state)
        return best_legal(mask, outputs, scores)

    def scorer(weights: Array, observation: Array, mask: Array, actions: int, scores: Array, state: Array) -> int:
        score = scratch(1, np.float32)
        for action in range(actions):
            score[0] = 0
            if not masked or mask[action] != 0:
                forward(weights, observation, action * features, score, state)
            scores[action] = score[0]
        return best_legal(mask, actions, scores)

    def binary(weights: Array, observation: Array, mask: Array, actions: int, scores: Array, state: Array) -> int:
        forward(weights, observation, 0, scores, state)
        action = 0
        for j in range(outputs):
            if scores[j] > 0:
                action = 1
        return action

    return rule({"best": best, "scorer": scorer, "binary": binary}[graph.head])


def decide_body(graph: Graph, primitives: Primitives, masked: bool) -> Callable[[int, Any], None]:
    """The rule that decides for observation `rows[i]`, with network `rows[i] // per_network`."""
    decide = decide_rule(graph, primitives, masked)
    row = primitives.row
    size = layout(graph, primitives).weights
    state_size = graph.state_size

    @rule
    def body(i: int, args: Any) -> None:
        rows, per_network, population, observations, width, masks, choices, scores, outputs, actions, states = args
        k = rows[i]
        weights = row(population, k // per_network, size)
        mask = row(masks, k * masked, choices)
        state = row(states, k, state_size)
        actions[k] = decide(weights, row(observations, k, width), mask, choices, row(scores, k, outputs), state)

    return body


@cache
def decide_kernel(graph: Graph, backend: Backend, masked: bool) -> Kernel:
    return backend.kernel(decide_body(graph, backend.primitives, masked))


class CompiledNetworks:
    """A population's forward pass on any observations. It runs the same compiled code as the fused rollout."""

    def __init__(self, network: Network | Graph, population: Array, backend: Backend) -> None:
        self._graph = network.graph
        self._backend = backend
        self._weights = WeightArranger.of(self._graph, backend)(population)
        self._no_masks = backend.zeros(1, np.int8)
        self._no_state = backend.zeros(1, np.float32)
        self._first_row = backend.zeros(1, np.int64)
        self._kernels = [decide_kernel(self._graph, backend, masked) for masked in (False, True)]

    def __call__(
        self, inputs: Array, masks: Array | None, rows: Array | None, state: Array | None = None
    ) -> tuple[Array, Array]:
        """The actions and the scores, for float32 `inputs` that are split evenly among the networks, in order.

        Only the indices `rows` are computed (None for all). Without masks every action is legal. A recurrent network
        updates `state`, which is float32 of shape (inputs, state_size).
        """
        graph = self._graph
        backend = self._backend
        count = len(inputs)
        width = prod(inputs.shape[1:])
        actions = graph.actions(width)
        graph.check_fits(width, actions if masks is None else masks.shape[1])
        if graph.state_size and (state is None or tuple(state.shape) != (count, graph.state_size)):
            raise UsageError(f"a recurrent network needs a state of shape {(count, graph.state_size)}")
        if rows is None:
            rows = self._first_row if count == 1 else backend.array(np.arange(count))
        outputs = actions if graph.head == "scorer" else graph.outputs
        choices = backend.zeros(count, np.int64)
        scores = backend.zeros((count, outputs), np.float32)
        legal = self._no_masks if masks is None else backend.array(masks, np.int8).reshape(-1)
        flat_inputs = backend.array(inputs, np.float32).reshape(-1)
        states = self._no_state if state is None else state.reshape(-1)
        per_network = count // len(self._weights)
        arguments = (rows, per_network, self._weights, flat_inputs, width, legal, actions)
        self._kernels[masks is not None](len(rows), *arguments, scores, outputs, choices, states)
        return choices, scores
