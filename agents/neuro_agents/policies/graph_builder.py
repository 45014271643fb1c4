"""Building a `Graph` by arithmetic on symbolic tensors."""

from bisect import bisect_right
from dataclasses import replace
from typing import Any

import torch

from neuro_envs.core.graph import MAX_CONSTANTS, MAX_OPERATIONS, Graph, Head, Node, Slice

FIRST_VALUE = 2**32  # ids below this are indices of weights


class UntraceableError(Exception):
    """Its message names the operation that compiled code cannot run."""


class Symbol:
    """A tensor whose numbers are not known yet. It holds an id for each: a weight's, or a place in a node's vector.

    So an operation that only moves numbers, such as a reshape, slice or concatenation, is simply run on the ids.
    """

    def __init__(self, builder: "GraphBuilder", ids: torch.Tensor) -> None:
        self.builder = builder
        self.ids = ids

    def apply(self, operation: str, *others: Any) -> "Symbol":
        return self.builder.elementwise(operation, self, *others)

    def __add__(self, other: Any) -> "Symbol":
        return self if _is_number(other, 0) else self.apply("add", other)

    def __mul__(self, other: Any) -> "Symbol":
        return self if _is_number(other, 1) else self.apply("multiply", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Any) -> "Symbol":
        return self.apply("subtract", other)

    def __rsub__(self, other: Any) -> "Symbol":
        return self.builder.elementwise("subtract", other, self)

    def __truediv__(self, other: Any) -> "Symbol":
        return self.apply("divide", other) if isinstance(other, Symbol) else self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Symbol":
        return self.builder.elementwise("divide", other, self)

    def sqrt(self) -> "Symbol":
        return self.apply("sqrt")

    def total(self, scale: float = 1) -> "Symbol":
        """The sum of all its numbers, times `scale`."""
        row = self.builder.ids_of(scale).expand(1, self.ids.numel())
        return self.builder.linear(self.ids.reshape(-1), row, None)


def _is_number(value: Any, number: int) -> bool:
    return isinstance(value, int | float) and value == number


class GraphBuilder:
    def __init__(self, weights: int) -> None:
        self._weights = weights
        self._constants: list[float] = []
        self._nodes: list[Node] = []
        self._first_ids = [FIRST_VALUE]  # of each node, and of the one to come

    def add(self, node: Node) -> Symbol:
        """Common subexpressions are added once."""
        if node not in self._nodes:
            if len(self._nodes) > 4 * MAX_OPERATIONS:
                raise UntraceableError(f"more than {MAX_OPERATIONS} operations")
            self._nodes.append(node)
            self._first_ids.append(self._first_ids[-1] + node.size)
        return Symbol(self, self._first_ids[self._nodes.index(node)] + torch.arange(node.size))

    def ids_of(self, value: Any) -> torch.Tensor:
        """A symbol's ids, or those of a number or tensor, which is added to the constants."""
        if isinstance(value, Symbol):
            return value.ids
        tensor = torch.as_tensor(value, dtype=torch.float32)
        if len(self._constants) + tensor.numel() > MAX_CONSTANTS or not tensor.isfinite().all():
            raise UntraceableError("a constant tensor that is very large, or not finite")
        first = self._weights + len(self._constants)
        self._constants += tensor.reshape(-1).tolist()
        return first + torch.arange(tensor.numel()).reshape(tensor.shape)

    def elementwise(self, operation: str, *operands: Any) -> Symbol:
        broadcast = torch.broadcast_tensors(*map(self.ids_of, operands))
        result = self.add(Node(operation, broadcast[0].numel(), tuple(map(self.node_for, broadcast))))
        return Symbol(self, result.ids.reshape(broadcast[0].shape))

    def linear(self, vector: torch.Tensor, matrix: torch.Tensor, bias: torch.Tensor | None) -> Symbol:
        """`matrix @ vector + bias`, all given by their ids."""
        column = _slices(matrix[:, 0])
        row = _slices(matrix[0])
        is_regular = len(column) == len(row) == 1 and matrix.equal(matrix[:, :1] + matrix[:1] - matrix[0, 0])
        if not is_regular or matrix.max() >= FIRST_VALUE:
            raise UntraceableError("a product with a matrix that is computed, and no parameter")
        biases = [] if bias is None else _slices(bias.expand(len(matrix)))
        if bias is not None and (len(biases) > 1 or bias.max() >= FIRST_VALUE):
            return self.linear(vector, matrix, None) + Symbol(self, bias)
        source = self.node_for(vector, may_be_input=True)
        return self.add(Node("linear", len(matrix), (source,), (*column, *row, *biases)))

    def node_for(self, ids: torch.Tensor, may_be_input: bool = False) -> int:
        """The index of a node whose vector is these numbers, in this order."""
        pieces = [self._piece(part) for part in _slices(ids.reshape(-1), self._first_ids)]
        sources, slices = zip(*pieces, strict=True)
        source = self._nodes[sources[0]]
        if slices == (Slice(0, source.size),) and (sources[0] != 0 or may_be_input):
            return sources[0]
        if len(pieces) == 1 and source.operation == "linear" and slices[0].step:  # as with the gates of a GRU
            return self._index(_rows_of(source, slices[0]))
        return self._index(Node("gather", ids.numel(), sources, slices))

    def _piece(self, ids: Slice) -> tuple[int, Slice]:
        """The node that has these ids, and where in it they are."""
        if ids.start < FIRST_VALUE:
            return self._index(Node("weights", ids.count, (), (ids,))), Slice(0, ids.count)
        index = bisect_right(self._first_ids, ids.start) - 1
        return index, ids._replace(start=ids.start - self._first_ids[index])

    def _index(self, node: Node) -> int:
        self.add(node)
        return self._nodes.index(node)

    def finish(self, output: Any, head: Head, next_state: Any = None) -> Graph:
        """The graph, without the nodes that no result depends on."""
        results = [self.node_for(self.ids_of(result)) for result in (output, next_state) if result is not None]
        needed = {*results, *(index for index, node in enumerate(self._nodes) if node.operation in ("input", "state"))}
        for index in reversed(range(len(self._nodes))):
            if index in needed:
                needed.update(self._nodes[index].sources)
        new_index = {index: place for place, index in enumerate(sorted(needed))}
        nodes = tuple(
            replace(self._nodes[index], sources=tuple(new_index[source] for source in self._nodes[index].sources))
            for index in new_index
        )
        next_state = None if next_state is None else new_index[results[1]]
        return Graph(nodes, self._weights, new_index[results[0]], head, tuple(self._constants), next_state)


def _rows_of(linear: Node, rows: Slice) -> Node:
    """The layer that has only these rows of its matrix."""
    column, row, *bias = linear.slices
    column, *bias = (
        Slice(part.start + rows.start * part.step, rows.count, part.step * rows.step) for part in (column, *bias)
    )
    return replace(linear, size=rows.count, slices=(column, row._replace(start=column.start), *bias))


def _slices(ids: torch.Tensor, boundaries: Any = (FIRST_VALUE,)) -> list[Slice]:
    """The ids as runs with even steps. No run crosses one of the `boundaries`."""
    runs: list[Slice] = []
    for value in ids.tolist():
        if runs:
            run = runs[-1]
            step = value - run.last
            same_side = bisect_right(boundaries, value) == bisect_right(boundaries, run.start)
            if same_side and step >= 0 and (run.count == 1 or step == run.step):
                runs[-1] = Slice(run.start, run.count + 1, step)
                continue
        runs.append(Slice(value, 1))
    return runs
