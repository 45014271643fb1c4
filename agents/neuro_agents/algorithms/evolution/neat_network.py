"""One network of fixed size that can hold any NEAT genome within two limits, so that one kernel runs them all.

Its weights are an adjacency matrix, with a row for each hidden node and output, and a column for each input and hidden
node. A connection that a genome lacks is a zero. All hidden nodes are updated together, `depth` times over. After k
updates, those at most k nodes deep have their final values, so no genome's nodes need sorting into layers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro_agents.policies.graph_policy import GraphArchitecture, GraphPolicy
from neuro_envs.core.graph import Graph, Head, Node, Slice
from neuro_envs.core.network import Activation

GAINS = {"relu": 1.0, "tanh": 2.5, "sigmoid": 5.0}
"""neat-python multiplies a node's sum by this before the activation."""


@dataclass(frozen=True)
class PaddedNetwork:
    """neat-python numbers a genome's inputs -1, -2, ... and its outputs 0, 1, ... Higher keys are hidden nodes."""

    inputs: int
    outputs: int
    hidden: int  # the most hidden nodes that a genome may have
    depth: int  # the most of them on one path
    activation: Activation
    head: Head

    @property
    def rows(self) -> int:
        return self.hidden + self.outputs

    @property
    def columns(self) -> int:
        return self.inputs + self.hidden

    @property
    def size(self) -> int:
        """The matrix, and then a bias for each row."""
        return self.rows * (self.columns + 1)

    def graph(self) -> Graph:
        nodes = [Node("input", self.inputs)]

        def append(node: Node) -> int:
            nodes.append(node)
            return len(nodes) - 1

        hidden_rows = range(self.hidden)
        output_rows = range(self.hidden, self.rows)
        from_inputs = append(self._linear(hidden_rows, source=0))
        hidden = append(Node(self.activation, self.hidden, (from_inputs,)))
        for _ in range(self.depth - 1):
            from_hidden = append(self._linear(hidden_rows, source=hidden))
            sums = append(Node("add", self.hidden, (from_inputs, from_hidden)))
            hidden = append(Node(self.activation, self.hidden, (sums,)))
        direct = append(self._linear(output_rows, source=0))
        indirect = append(self._linear(output_rows, source=hidden))
        output = append(Node("add", self.outputs, (direct, indirect)))
        return Graph(tuple(nodes), self.size, output, self.head)

    def _linear(self, rows: range, source: int) -> Node:
        """Some rows of the matrix, times the inputs (source 0, which also adds the biases) or the hidden nodes."""
        columns = range(self.inputs) if source == 0 else range(self.inputs, self.columns)
        corner = rows.start * self.columns + columns.start
        slices = [Slice(corner, len(rows), self.columns), Slice(corner, len(columns))]
        if source == 0:
            slices.append(Slice(self.rows * self.columns + rows.start, len(rows)))
        return Node("linear", len(rows), (source,), tuple(slices))

    def holds(self, genome: Any) -> bool:
        """Disabled connections count too, as crossover or mutation may enable them."""
        if len(genome.nodes) > self.rows or any(0 <= source < self.outputs for source, _ in genome.connections):
            return False
        between_hidden = [key for key in genome.connections if min(key) >= self.outputs]
        return max(depths(between_hidden).values(), default=1) <= self.depth

    def weights(self, genomes: Sequence[Any]) -> np.ndarray:
        """A weight vector for each genome: float32 of shape (genomes, size)."""
        weights = np.zeros((len(genomes), self.size), np.float32)
        for genome, vector in zip(genomes, weights, strict=True):
            self._write(genome, vector)
        return weights

    def _write(self, genome: Any, vector: np.ndarray) -> None:
        matrix, biases = self.split(vector)
        hidden_keys = sorted(key for key in genome.nodes if key >= self.outputs)
        rows = {key: row for row, key in enumerate(hidden_keys)}
        rows |= {key: self.hidden + key for key in range(self.outputs)}
        scales = {}
        for key, node in genome.nodes.items():
            gain = GAINS[self.activation] if key >= self.outputs else 1.0  # outputs have no activation
            biases[rows[key]] = gain * node.bias
            scales[key] = gain * node.response
        for (source, target), connection in genome.connections.items():
            if connection.enabled:
                column = -source - 1 if source < 0 else self.inputs + rows[source]
                matrix[rows[target], column] = scales[target] * connection.weight

    def split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and the biases in a weight vector, as views."""
        return vector[: -self.rows].reshape(self.rows, self.columns), vector[-self.rows :]


def depths(connections: Iterable[tuple[int, int]]) -> dict[int, int]:
    """For each node that a connection leads to, the number of nodes on the longest path that ends with it."""
    found: dict[int, int] = {}
    remaining = list(connections)
    depth = 1
    while remaining:
        depth += 1
        targets = {target for _, target in remaining}
        found |= dict.fromkeys(targets, depth)
        remaining = [(source, target) for source, target in remaining if source in targets]
    return found


class NeatPolicy(GraphPolicy):
    """It is saved as a plain graph, so that a model loads without neat-python."""

    def __init__(self, padded: PaddedNetwork) -> None:
        tensors = (("weight", (padded.rows, padded.columns)), ("bias", (padded.rows,)))
        super().__init__(GraphArchitecture(name="NEAT", tensors=tensors, graph=padded.graph()))
        self.padded = padded

    def settings(self) -> dict[str, Any]:
        return {"activation": self.padded.activation}
