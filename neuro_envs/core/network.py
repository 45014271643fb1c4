"""The small dense networks that compiled code can run."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, get_args

from neuro_envs.core.graph import MAX_WEIGHTS, MAX_WIDTH, Graph, Head, Node, linear_node
from neuro_envs.errors import UsageError, check_choice, check_int

Activation = Literal["relu", "tanh", "sigmoid"]

MAX_LAYERS = 8


@dataclass(frozen=True)
class Network:
    """An architecture. Its weights are one float32 vector, in the order of a torch module's parameters.

    Heads: "best" has an output for each action, and takes the largest legal one. "scorer" has one output,
    is run on each legal action's row of features, and takes the best row. "binary" chooses between two actions:
    action 1 if any output is positive. Ties go to the lowest action.
    """

    sizes: tuple[int, ...]  # inputs, each hidden layer, outputs
    activation: Activation = "relu"
    head: Head = "best"
    bias: bool = True

    def __post_init__(self) -> None:
        check_int("the number of layers", len(self.sizes) - 1, 1, MAX_LAYERS)
        for size in self.sizes:
            check_int("a layer's size", size, 1, MAX_WIDTH)
        check_int("the number of weights", self.size, 1, MAX_WEIGHTS)
        check_choice("activation", self.activation, get_args(Activation))
        if check_choice("head", self.head, get_args(Head)) == "scorer" and self.sizes[-1] != 1:
            raise UsageError(f"an action scorer has one output, not {self.sizes[-1]}")

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each tensor's name and shape, as in a `torch.nn.Sequential` of layers and activations."""
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            shapes[f"{2 * layer}.weight"] = (outputs, inputs)
            if self.bias:
                shapes[f"{2 * layer}.bias"] = (outputs,)
        return shapes

    @cached_property
    def size(self) -> int:
        return sum((inputs + self.bias) * outputs for inputs, outputs in pairwise(self.sizes))

    @cached_property
    def graph(self) -> Graph:
        """The same network as operations."""
        nodes = [Node("input", self.sizes[0])]
        start = 0
        for inputs, outputs in pairwise(self.sizes):
            if start:
                nodes.append(Node(self.activation, inputs, (len(nodes) - 1,)))
            bias_start = start + inputs * outputs if self.bias else None
            nodes.append(linear_node(len(nodes) - 1, inputs, outputs, start, bias_start))
            start += (inputs + self.bias) * outputs
        return Graph(tuple(nodes), self.size, len(nodes) - 1, self.head)
