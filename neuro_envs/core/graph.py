"""A small network as a graph of operations on vectors: the form that compiled code runs."""

from dataclasses import dataclass
from math import isfinite
from typing import Literal, NamedTuple, get_args

from neuro_envs.errors import UsageError, check_choice, check_int

Head = Literal["best", "scorer", "binary"]
"""How a network's outputs become an action. `Network` describes the three."""

UNARY = ("relu", "tanh", "sigmoid", "gelu", "elu", "exp", "log", "sqrt")
BINARY = ("add", "subtract", "multiply", "divide", "maximum", "minimum")
OPERATIONS = ("input", "state", "weights", "linear", "gather", "largest", *UNARY, *BINARY)

MAX_WIDTH = 2**14
MAX_WEIGHTS = 2**24
MAX_OPERATIONS = 200  # each takes time to compile
MAX_VALUES = 2**18  # of all nodes together, which lie on the stack
MAX_CONSTANTS = 2**16


class Slice(NamedTuple):
    """`count` numbers of a vector, `step` apart. A step of 0 repeats one number."""

    start: int
    count: int  # type: ignore[assignment]
    step: int = 1

    @property
    def last(self) -> int:
        return self.start + (self.count - 1) * self.step


@dataclass(frozen=True)
class Node:
    """A vector of `size` numbers, computed from the earlier nodes `sources`.

    | Operation | Gives |
    |---|---|
    | "input", "state" | The observation, and the memory that the last step left |
    | "weights" | The one slice of the weights in `slices` |
    | "linear" | Matrix times source, plus bias. `slices` has the matrix's first column and row, then any bias. |
    | "gather" | One slice of each source, end to end |
    | "largest" | The source's largest number |
    | the others | A function of one or two sources of this size, number by number |
    """

    operation: str
    size: int
    sources: tuple[int, ...] = ()
    slices: tuple[Slice, ...] = ()


@dataclass(frozen=True)
class Graph:
    """Node 0 is the input. Slices of the weights index the `size` trained ones, followed by the `constants`.

    A recurrent graph has a "state" node, which is zero when an episode begins, and then the last step's `next_state`.
    """

    nodes: tuple[Node, ...]
    size: int
    output: int
    head: Head = "best"
    constants: tuple[float, ...] = ()
    next_state: int | None = None

    def __post_init__(self) -> None:
        """Compiled code checks no bounds, and a graph may come from a file. So every index is checked here."""
        check_int("the number of weights", self.size, 1, MAX_WEIGHTS)
        check_int("the number of constants", len(self.constants), 0, MAX_CONSTANTS)
        operations = sum(len(node.sources) if node.operation == "gather" else 1 for node in self.nodes)
        check_int("the number of operations", operations, 2, MAX_OPERATIONS)
        for index, node in enumerate(self.nodes):
            check_int("a layer's size", node.size, 1, MAX_WIDTH)
            check_choice("an operation", node.operation, OPERATIONS)
            if not (all(0 <= source < index for source in node.sources) and self._is_sound(node, index)):
                raise UsageError(f"node {index} of the network does not fit its sources or the weights")
        check_int("the size of all layers", sum(node.size for node in self.nodes), 1, MAX_VALUES)
        products = sum(node.size * node.slices[1].count for node in self.nodes if node.operation == "linear")
        check_int("the size of all matrices", products, 0, 2 * MAX_WEIGHTS)
        check_int("the output node", self.output, 1, len(self.nodes) - 1)
        if check_choice("head", self.head, get_args(Head)) == "scorer" and (self.outputs != 1 or self.state_size):
            raise UsageError(f"an action scorer has one output and no memory, not {self.outputs} output(s)")
        states = [node.size for node in self.nodes if node.operation == "state"]
        if self.next_state is not None:
            check_int("the next state's node", self.next_state, 1, len(self.nodes) - 1)
        if states != [self.state_size] * bool(self.state_size) or not all(map(isfinite, self.constants)):
            raise UsageError("a network needs finite constants, and a next state of the same size as its state")

    def _is_sound(self, node: Node, index: int) -> bool:
        sizes = [self.nodes[source].size for source in node.sources]
        counts = [part.count for part in node.slices]
        weights = self.size + len(self.constants)
        if min((min(part) for part in node.slices), default=0) < 0 or 0 in counts:
            return False
        if (node.operation == "input") != (index == 0):
            return False
        if node.operation == "gather":
            fits = len(sizes) == len(counts) and all(
                part.last < size for part, size in zip(node.slices, sizes, strict=True)
            )
            return fits and sum(counts) == node.size
        if any(part.last >= weights for part in node.slices):
            return False
        if node.operation == "linear":
            if len(sizes) != 1 or counts not in ([node.size, *sizes], [node.size, *sizes, node.size]):
                return False
            column, row = node.slices[:2]
            return column.start == row.start and column.last + row.last - row.start < weights
        if node.operation == "weights":
            return (sizes, counts) == ([], [node.size])
        if 0 in node.sources or counts:  # only "linear" and "gather" read the observation, which may be of any type
            return False
        if node.operation == "largest":
            return len(sizes) == node.size == 1
        return sizes == [node.size] * ((node.operation in UNARY) + 2 * (node.operation in BINARY))

    @property
    def graph(self) -> "Graph":
        """Itself, so that it can stand wherever a `Network` does."""
        return self

    @property
    def inputs(self) -> int:
        return self.nodes[0].size

    @property
    def outputs(self) -> int:
        return self.nodes[self.output].size

    @property
    def state_size(self) -> int:
        return 0 if self.next_state is None else self.nodes[self.next_state].size

    def actions(self, observation_size: int) -> int:
        """How many actions it chooses among, given observations of this size."""
        if self.head == "scorer":
            return observation_size // self.inputs
        return self.outputs if self.head == "best" else 2

    def check_fits(self, observation_size: int, actions: int) -> None:
        inputs = self.inputs * (actions if self.head == "scorer" else 1)
        choices = self.actions(inputs)
        if (inputs, choices) != (observation_size, actions):
            raise UsageError(
                f"the network takes {inputs} inputs and chooses among {choices} actions, but the environment "
                f"has {observation_size} and {actions}"
            )


def linear_node(source: int, inputs: int, outputs: int, matrix_start: int, bias_start: int | None) -> Node:
    """A layer whose matrix lies in the weights row by row, as in `torch.nn.Linear`."""
    matrix = (Slice(matrix_start, outputs, inputs), Slice(matrix_start, inputs))
    bias = () if bias_start is None else (Slice(bias_start, outputs),)
    return Node("linear", outputs, (source,), (*matrix, *bias))
