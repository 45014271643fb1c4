"""`GraphNetwork` as compiled CPU code, for search and for training games. Torch is far too slow for one position."""

from collections.abc import Callable
from functools import cache
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np

from neuro_agents.policies.message_passing import (
    BIASES,
    CONTEXT_BIAS,
    GATE,
    LINK_IN,
    LINK_OUT,
    MATRICES,
    NO_MOVE,
    NODE_BIAS,
    NODE_IN,
    NODE_OUT,
    POOL_BIAS,
    POOL_GAIN,
    POOL_IN,
    POOL_LINKS,
    POOL_OUT,
    GraphNetwork,
)
from neuro_envs.core.backprop import BLOCK_ROWS, VECTOR, Matrix, product_rule
from neuro_envs.core.graph_planes import AMOUNT, FACT, LINK, MOVE, ONE_END, OTHER_END, ROLE, TOKEN, TOKENS
from neuro_envs.devices import Array, backend_for, to_numpy
from neuro_envs.kit import Observation, cpu_rule, int64, per_action

CPU = backend_for("cpu")
load = CPU.primitives.load
store = CPU.primitives.store
total = CPU.primitives.total
ZERO = np.float32(0)
ONE = np.float32(1)

# A batch is shared among the threads in chunks, each with scratch memory of its own.
MAX_CHUNKS = 32
MIN_CHUNK_BOARDS = 8

# The columns of the list of links.
LINK_COLUMNS = 3
PIXEL, ONE_NODE, OTHER_NODE = range(LINK_COLUMNS)


class Weights(NamedTuple):
    """Where each of the network's parameters begins in one array."""

    tokens: int
    slopes: int
    matrices: int
    biases: int
    move_head: int
    move_matrix: int
    value_matrix: int
    value_head: int


SQUARE = ("matrices", "move_matrix", "value_matrix")


class Scratch(NamedTuple):
    """Where each matrix begins in a chunk's scratch memory. Each has spare rows, as a product writes whole blocks."""

    zeros: int  # these four have one row
    facts: int
    pool: int
    context: int
    links: int  # and these a row for each link or node
    nodes: int
    hidden: int


class CompiledGraphNetwork:
    """A copy of the network's weights as they are now, for one size of board. It is not thread-safe.

    It trusts the observations to come from the game. Unlike in torch, a position with a forced move keeps the scores
    of the moves that follow it.
    """

    def __init__(self, module: GraphNetwork, observation: Observation) -> None:
        assert observation.layout is not None
        pixels = np.arange(prod(observation.shape[1:]))
        self.pixels = per_action(pixels.reshape(1, *observation.shape[1:]), observation.layout)[0]  # of each action
        depth, _, filters, _ = module.matrices.shape
        width = ceil(filters / VECTOR) * VECTOR
        parts = [_padded(module, name, width - filters) for name in Weights._fields]
        self._kernel = _kernel(Weights(*_starts(list(map(len, parts)))), width, depth)
        weights = np.concatenate(parts)
        self._weights = CPU.allocator(weights.shape, np.float32)()  # aligned to a cache line
        self._weights[:] = weights
        sizes = [BLOCK_ROWS * width] * 4 + [(len(pixels) + BLOCK_ROWS) * width] * 3
        self._places = np.array(_starts(sizes))
        self._scratch = CPU.allocator((MAX_CHUNKS, sum(sizes)), np.float32)()
        self._scratch[:, : sum(sizes[:4])] = 0
        self._ends = np.empty((MAX_CHUNKS, len(pixels), LINK_COLUMNS), np.int64)

    def assess(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores (count, actions), and the values (count,)."""
        count, planes, height, width = observations.shape
        scores = np.empty((count, height * width), np.float32)
        values = np.empty(count, np.float32)
        self.write(observations.reshape(count, planes, height * width), scores, values)
        return scores[:, self.pixels], values

    def write(self, boards: Array, scores: Array, values: Array) -> None:
        """From float32 `boards` (count, planes, pixels) into `scores` (count, pixels) and `values` (count,)."""
        chunks = min(1 + len(boards) // MIN_CHUNK_BOARDS, MAX_CHUNKS)
        self._kernel(chunks, chunks, self._weights, self._scratch, self._places, self._ends, boards, scores, values)


def _padded(module: GraphNetwork, name: str, spare: int) -> np.ndarray:
    """A parameter, flattened, with zeros that fill its rows up to whole SIMD vectors."""
    tensor = to_numpy(module.get_parameter(name))
    padded_axes = 2 if name in SQUARE else 1
    return np.pad(tensor, [(0, 0)] * (tensor.ndim - padded_axes) + [(0, spare)] * padded_axes).ravel()


def _starts(sizes: list[int]) -> list[int]:
    return np.cumsum([0, *sizes[:-1]]).tolist()


class _RowRules(NamedTuple):
    """Operations on matrices of one width. A matrix is given by the index of its first number."""

    multiply: Callable[..., None]
    fill: Callable[..., None]
    add: Callable[..., None]
    relu: Callable[..., None]
    dot: Callable[..., float]
    pool: Callable[..., None]


@cache
def _row_rules(width: int) -> _RowRules:
    product = product_rule(width)

    @cpu_rule
    def multiply(weights: Array, scratch: Array, out: int, plus: int, source: int, matrix: int, rows: int) -> None:
        """`out = plus + source @ matrix`. All are in `scratch`, except `matrix`."""
        matrices = (Matrix(out, width, 1), Matrix(plus, width, 1), Matrix(source, width, 1), Matrix(matrix, width, 1))
        product((scratch, scratch, scratch, weights), matrices, rows, int64(width))

    @cpu_rule
    def fill(scratch: Array, out: int, rows: int, source: Array, row: int) -> None:
        for r in range(rows):
            for k in range(0, width, VECTOR):
                store(scratch, out + r * width + k, load(source, row + k, VECTOR))

    @cpu_rule
    def add(scratch: Array, out: int, one: int, other: int) -> None:
        for k in range(0, width, VECTOR):
            store(scratch, out + k, load(scratch, one + k, VECTOR) + load(scratch, other + k, VECTOR))

    @cpu_rule
    def relu(scratch: Array, start: int, rows: int) -> None:
        for k in range(start, start + rows * width, VECTOR):
            store(scratch, k, max(load(scratch, k, VECTOR), ZERO))

    @cpu_rule
    def dot(scratch: Array, row: int, other: Array, other_row: int) -> float:
        sums = load(scratch, row, VECTOR) * load(other, other_row, VECTOR)
        for k in range(VECTOR, width, VECTOR):
            sums = sums + load(scratch, row + k, VECTOR) * load(other, other_row + k, VECTOR)
        return total(sums)

    @cpu_rule
    def pool(scratch: Array, at: Scratch, links: int) -> None:
        for k in range(0, width, VECTOR):
            sums = load(scratch, at.zeros, VECTOR)
            for link in range(links):
                sums = sums + load(scratch, at.links + link * width + k, VECTOR)
            store(scratch, at.pool + k, sums * np.float32(POOL_GAIN / max(links, POOL_LINKS)))

    return _RowRules(multiply, fill, add, relu, dot, pool)


def _reading_rule(offsets: Weights, width: int) -> Callable[..., tuple[int, int]]:
    @cpu_rule
    def embed(weights: Array, scratch: Array, out: int, plus: int, board: Array, pixel: int) -> None:
        row = int64(board[TOKEN, pixel]) % TOKENS * width
        for k in range(0, width, VECTOR):
            sloped = load(weights, offsets.slopes + row + k, VECTOR) * board[AMOUNT, pixel]
            vector = load(weights, offsets.tokens + row + k, VECTOR) + sloped
            store(scratch, out + k, load(scratch, plus + k, VECTOR) + vector)

    @cpu_rule
    def read_graph(weights: Array, scratch: Array, at: Scratch, ends: Array, board: Array) -> tuple[int, int]:
        """Embed the facts and the links, and list the links' ends. Returns how many links and nodes there are."""
        links = 0
        facts_so_far = at.zeros
        for pixel in range(board.shape[1]):
            if board[ROLE, pixel] == FACT:
                embed(weights, scratch, at.facts, facts_so_far, board, pixel)
                facts_so_far = at.facts
            ends[links, PIXEL] = pixel  # branchless: the next pixel overwrites it, unless this is a link
            links += board[ROLE, pixel] >= LINK
        nodes = 0
        for k in range(links):
            pixel = ends[k, PIXEL]
            ends[k, ONE_NODE] = board[ONE_END, pixel]
            ends[k, OTHER_NODE] = board[OTHER_END, pixel]
            nodes = max(nodes, ends[k, ONE_NODE], ends[k, OTHER_NODE])
            embed(weights, scratch, at.links + k * width, at.zeros, board, pixel)
        return links, nodes

    return read_graph


def _round_rule(width: int) -> Callable[..., None]:
    multiply, fill, add, relu, _, pool = _row_rules(width)
    square = width * width

    @cpu_rule
    def pass_messages(
        weights: Array, scratch: Array, at: Scratch, ends: Array, nodes: int, matrices: int, biases: int
    ) -> None:
        links = len(ends)
        # The context: what the whole graph says, gated by the facts.
        pool(scratch, at, links)
        fill(scratch, at.hidden, 1, weights, biases + POOL_BIAS * width)
        add(scratch, at.hidden, at.hidden, at.facts)
        multiply(weights, scratch, at.hidden, at.hidden, at.pool, matrices + POOL_IN * square, 1)
        relu(scratch, at.hidden, 1)
        multiply(weights, scratch, at.context, at.zeros, at.facts, matrices + GATE * square, 1)
        for k in range(0, width, VECTOR):
            gate = load(scratch, at.context + k, VECTOR) + ONE
            store(scratch, at.hidden + k, load(scratch, at.hidden + k, VECTOR) * gate)
        fill(scratch, at.context, 1, weights, biases + CONTEXT_BIAS * width)
        multiply(weights, scratch, at.context, at.context, at.hidden, matrices + POOL_OUT * square, 1)

        # Each node sums its links, and makes a message of that. The ground's message is the context alone.
        junctions = at.nodes + width  # the ground is row 0
        fill(scratch, at.nodes, 1 + nodes, scratch, at.zeros)
        for k in range(links):
            for end in (ONE_NODE, OTHER_NODE):
                node = at.nodes + ends[k, end] * width
                add(scratch, node, node, at.links + k * width)
        fill(scratch, at.hidden, nodes, weights, biases + NODE_BIAS * width)
        multiply(weights, scratch, at.hidden, at.hidden, junctions, matrices + NODE_IN * square, nodes)
        relu(scratch, at.hidden, nodes)
        fill(scratch, at.nodes, 1 + nodes, scratch, at.context)
        multiply(weights, scratch, junctions, junctions, at.hidden, matrices + NODE_OUT * square, nodes)

        # Each link is updated from the messages of its two ends.
        for k in range(links):
            one = at.nodes + ends[k, ONE_NODE] * width
            add(scratch, at.hidden + k * width, one, at.nodes + ends[k, OTHER_NODE] * width)
        multiply(weights, scratch, at.hidden, at.hidden, at.links, matrices + LINK_IN * square, links)
        relu(scratch, at.hidden, links)
        multiply(weights, scratch, at.links, at.links, at.hidden, matrices + LINK_OUT * square, links)

    return pass_messages


@cache
def _kernel(offsets: Weights, width: int, depth: int) -> Any:
    multiply, fill, _, relu, dot, pool = _row_rules(width)
    read_graph = _reading_rule(offsets, width)
    pass_messages = _round_rule(width)

    @cpu_rule
    def evaluate(weights: Array, scratch: Array, at: Scratch, ends: Array, board: Array, scores: Array) -> float:
        """Write the score of each pixel's move, and return the position's value."""
        links, nodes = read_graph(weights, scratch, at, ends, board)
        for layer in range(depth):
            matrices = offsets.matrices + layer * MATRICES * width * width
            pass_messages(weights, scratch, at, ends[:links], nodes, matrices, offsets.biases + layer * BIASES * width)
        fill(scratch, at.context, 1, weights, offsets.move_head)
        multiply(weights, scratch, at.context, at.context, at.facts, offsets.move_matrix, 1)
        for pixel in range(len(scores)):
            scores[pixel] = NO_MOVE
        best = NO_MOVE
        for k in range(links):
            pixel = ends[k, PIXEL]
            if board[ROLE, pixel] == MOVE:
                scores[pixel] = dot(scratch, at.links + k * width, scratch, at.context)
                best = max(best, scores[pixel])
        pool(scratch, at, links)
        multiply(weights, scratch, at.hidden, at.facts, at.pool, offsets.value_matrix, 1)
        relu(scratch, at.hidden, 1)
        return np.tanh(best + dot(scratch, at.hidden, weights, offsets.value_head))

    @cpu_rule
    def one_chunk(chunk: int, args: Any) -> None:
        chunks, weights, scratch, places, ends, boards, scores, values = args
        at = Scratch(places[0], places[1], places[2], places[3], places[4], places[5], places[6])
        for i in range(chunk, len(boards), chunks):
            values[i] = evaluate(weights, scratch[chunk], at, ends[chunk], boards[i], scores[i])

    return CPU.kernel(one_chunk)
