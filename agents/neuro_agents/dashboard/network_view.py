"""A network as the page draws it: columns of neurons with their activations, and the links between them."""

from typing import Any

import numpy as np
import torch
from torch import nn

from neuro_agents.algorithms.evolution.neat_network import PaddedNetwork
from neuro_agents.algorithms.evolution.neat_picture import node_columns, working_connections
from neuro_agents.policies import Policy
from neuro_agents.policies.boards import BoardNetwork
from neuro_agents.policies.networks import ACTIVATIONS
from neuro_agents.policies.threads import one_thread
from neuro_agents.task import Task
from neuro_envs.core.graph import Graph

EPSILON = 1e-9

# The most that is drawn of a network.
MAX_NEURONS = 64  # in a column
MAX_LINKS = 1_500  # between two layers
MAX_PLANES = 3  # of an image observation
MAX_DIGIT = 9  # a pixel is sent as one decimal digit

Place = tuple[int, int]  # of a neuron: its column, and its index in that
Link = tuple[Place, Place, float]  # source, target, and weight from -1 to 1


class NetworkView:
    """For a network in layers. Its activations are caught by forward hooks."""

    def __init__(self, task: Task, policy: Policy, weights: np.ndarray) -> None:
        self._task = task
        self._policy = policy
        self._module = policy.module(weights)
        self._activations: list[torch.Tensor] = []
        self._has_sent_links = False
        self._draws_inputs = not task.is_image  # as a column. An image is drawn as it is.
        self._notes = ["The looped neurons are its memory."] if policy.state_size else []
        if task.per_action:
            self._notes.append("It scores each move, and takes the best.")
        for layer in self._module.modules():
            if type(layer) in ACTIVATIONS.values():
                layer.register_forward_hook(lambda _layer, _inputs, output: self._activations.append(output[0]))

    def look(self, observation: np.ndarray, state: np.ndarray | None, action: int) -> dict[str, Any]:
        """What the network sees, and its activations as it chooses `action`. `state` is its memory before that."""
        task = self._task
        assert task.game is not None
        inputs = self._policy.preprocess(torch.tensor(observation))
        with torch.no_grad(), one_thread():
            hidden, scores = self._run(inputs, None if state is None else torch.tensor(state[None]))
        layers = [inputs if task.per_action else inputs.flatten(), *hidden] if self._draws_inputs else hidden
        if task.per_action:  # the network runs once for each action: show the run for the chosen one
            layers = [layer[action] for layer in layers]
            scores = scores[action, None]
        columns = [_neurons(layer) for layer in (*layers, scores)]
        view = {
            "neurons": columns,
            "names": task.game.rules.observation.names,
            "actions": ("score",) if task.per_action else task.game.action_names,
            "chosen": 0 if task.per_action else action,
            "choice": names[action] if (names := task.game.action_names) else f"action {action}",
            "memory": len(layers) - len(hidden) if self._policy.state_size else None,  # the column that holds it
            "note": " ".join(self._notes),
            "vision": _vision(inputs) if task.is_image else None,
        }
        if not self._has_sent_links:  # they are many and constant, so only the first look has them
            self._has_sent_links = True
            view["links"] = self._links(list(map(len, columns)))
        return view

    def _run(self, inputs: torch.Tensor, state: torch.Tensor | None) -> tuple[list[torch.Tensor], torch.Tensor]:
        """The hidden layers' activations, and the scores."""
        self._activations = []
        (scores,), next_state = self._policy.run(self._module, inputs[None], state)
        return self._activations if next_state is None else [next_state[0], *self._activations], scores

    def _links(self, sizes: list[int]) -> list[Link]:
        """Those of the dense layers, which are the last ones. A layer that is too large to draw has none."""
        if isinstance(self._module, BoardNetwork):
            return []
        matrices = []
        for layer in self._module.modules():
            if isinstance(layer, nn.RNNCellBase):  # of a GRU's three blocks, the last proposes the new memory
                matrices.append(layer.weight_ih[-layer.hidden_size :])
            elif type(layer) is nn.Linear:
                matrices.append(layer.weight)
        links = []
        for column, matrix in zip(range(len(sizes) - 1, 0, -1), reversed(matrices), strict=False):
            if matrix.shape == (sizes[column], sizes[column - 1]) and matrix.numel() <= MAX_LINKS:
                scaled = (matrix / matrix.abs().max().clamp(min=EPSILON)).detach().numpy()
                for (target, source), weight in np.ndenumerate(scaled):
                    links.append(((column - 1, source), (column, target), round(float(weight), 2)))
        return links


class GenomeView(NetworkView):
    """For a NEAT genome: only the nodes and connections that it has grown, in columns by their depth."""

    def __init__(self, task: Task, policy: Policy, weights: np.ndarray, padded: PaddedNetwork) -> None:
        super().__init__(task, policy, weights)
        self._draws_inputs = True
        self._padded = padded
        self._matrix, self._biases = map(torch.tensor, padded.split(weights))
        self._connections = working_connections(padded, weights)
        self._columns = node_columns(padded, self._connections)
        hidden = sum(map(len, self._columns[1:-1]))
        self._notes = [f"Hidden nodes: {hidden}. Connections: {len(self._connections):,}."]

    def _run(self, inputs: torch.Tensor, state: torch.Tensor | None) -> tuple[list[torch.Tensor], torch.Tensor]:
        padded = self._padded
        _, scores = super()._run(inputs, state)
        seen = inputs.float().reshape(-1, padded.inputs)  # a row for each action, or just one
        nodes = nn.functional.pad(seen, (0, padded.hidden))
        for _ in range(padded.depth):
            sums = nn.functional.linear(nodes, self._matrix, self._biases)[:, : padded.hidden]
            nodes = torch.cat([seen, ACTIVATIONS[padded.activation]()(sums)], 1)
        nodes = nodes if self._task.per_action else nodes[0]
        return [nodes[..., column] for column in self._columns[1:-1]], scores

    def _links(self, sizes: list[int]) -> list[Link]:
        places = {node: (x, y) for x, nodes in enumerate(self._columns) for y, node in enumerate(nodes[:MAX_NEURONS])}
        strongest = max(map(abs, self._connections.values()), default=1)
        return [
            (places[source], places[target], round(weight / strongest, 2))
            for (source, target), weight in self._connections.items()
            if source in places and target in places
        ]


def view_of(task: Task, policy: Policy, weights: np.ndarray) -> NetworkView:
    padded = _padded_network(policy)
    return GenomeView(task, policy, weights, padded) if padded else NetworkView(task, policy, weights)


def _padded_network(policy: Policy) -> PaddedNetwork | None:
    """NEAT's network, if that is what the policy is. A saved model has only its graph to tell by."""
    graph = policy.network
    if not isinstance(graph, Graph) or list(policy.shapes) != ["weight", "bias"] or len(policy.shapes["weight"]) != 2:
        return None
    rows, columns = policy.shapes["weight"]
    hidden = columns - graph.inputs
    activations: list[Any] = [node.operation for node in graph.nodes if node.operation in ACTIVATIONS]
    if not (activations and 0 < hidden < rows):
        return None
    padded = PaddedNetwork(graph.inputs, rows - hidden, hidden, len(activations), activations[0], graph.head)
    return padded if padded.graph() == graph else None


def _neurons(layer: torch.Tensor) -> list[float]:
    """A layer's activations for JSON. A convolution's channel is shown as one neuron, by its mean."""
    values = layer.mean((1, 2)) if layer.ndim == 3 else layer.flatten()
    finite = values[:MAX_NEURONS].double().nan_to_num(nan=0, posinf=0, neginf=0)
    return finite.round(decimals=2).tolist()


def _vision(image: torch.Tensor) -> list[list[str]]:
    """An image's first planes, each row as a string of digits. That is much shorter in JSON than numbers."""
    *leading_sizes, last_size = image.shape
    is_channels_last = last_size < min(leading_sizes)
    planes = image.movedim(-1, 0) if is_channels_last else image
    brightness = planes[:MAX_PLANES].abs().clamp(max=1)
    digits = (MAX_DIGIT * brightness).round().to(torch.uint8).numpy() + ord("0")
    return [[row.tobytes().decode() for row in plane] for plane in digits]
