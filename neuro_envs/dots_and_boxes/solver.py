"""The oracle: exact values by search, and by a full table on the smallest boards."""

from functools import lru_cache
from typing import Any

import numpy as np

from neuro_envs.core.compiler import Array, Compiled, State
from neuro_envs.core.game import new_state
from neuro_envs.core.two_player import Solution, position_after
from neuro_envs.dots_and_boxes import search
from neuro_envs.dots_and_boxes.coins import GROUND, MAX_STRINGS, Graph, graph_of, lowest
from neuro_envs.dots_and_boxes.opponents import board_for
from neuro_envs.dots_and_boxes.rules import boxes_beside, measures
from neuro_envs.errors import OutOfReachError, whole

EFFORT = 5_000_000  # positions searched: twice what the empty 3x4 board needs
MAX_SAFE_EDGES = 40  # an empty 4x4 board; no effort reaches further
MAX_TABLE_BITS = 26  # 1 GB
TABLE_EDGES = 24  # 3x3 boxes, in 16 MB
SLICE = 500_000  # positions between returns to Python, so that Ctrl-C works

_REACHES = Compiled(search.reaches)


def position(moves: Any, rows: int, cols: int) -> State:
    size = measures(rows, cols)
    board = board_for(size["rows"], size["cols"])
    return position_after(board, new_state(board.state, **size), moves)


def solve(moves: Any = (), rows: int = 4, cols: int = 5, effort: int = EFFORT) -> Solution:
    """The margin over the open boxes for the player to move after `moves`, and every move that reaches it.

    Raises `OutOfReachError` after searching `effort` positions, or at once where that could never be enough.
    """
    return solve_state(position(moves, rows, cols), whole("effort", effort, 1, 10**12))


def solve_state(s: State, effort: int | None = None) -> Solution:
    solver = Solver(s, effort or EFFORT)
    value = solver.value()
    return Solution(value, [edge for edge in solver.edges if solver.keeps(edge, value)])


class Solver:
    """Answers questions about one position, sharing a table and a budget among them."""

    def __init__(self, s: State, effort: int) -> None:
        if s.free > MAX_STRINGS or s.safe > MAX_SAFE_EDGES:
            raise OutOfReachError(
                f"the position is too large to solve: it has {s.free} free edges, {s.safe} of them safe, and the "
                f"solver takes {MAX_STRINGS} and {MAX_SAFE_EDGES}"
            )
        self._state, self._effort, self._left = s, effort, effort
        self._graph, self.edges = graph_of(s)
        self._all = (1 << len(self.edges)) - 1
        self._table = np.zeros(1 << max(min(effort.bit_length(), s.free - 3, MAX_TABLE_BITS), 6), search.ENTRY)
        self._room = search.workspace()

    def value(self) -> int:
        coins = int(np.count_nonzero(self._graph.strings))
        low, high = -coins, coins
        while low < high:  # most values lie near 0, and each answer makes the next one cheaper
            target = min(max(coins % 2, low + 2), high)
            low, high = (target, high) if self._reaches(self._all, target) else (low, target - 2)
        return low

    def keeps(self, edge: int, value: int) -> bool:
        """Whether drawing `edge` leads to a margin of `value` or more."""
        completed = sum(self._state.sides[box] == 3 for box in boxes_beside(self._state, edge))
        rest = self._all ^ 1 << self.edges.index(edge)
        return self._reaches(rest, value - completed) if completed else not self._reaches(rest, 1 - value)

    def _reaches(self, free: int, target: int) -> bool:
        while self._left > 0:
            granted = min(self._left, SLICE)
            budget = np.array([granted])
            answer = _REACHES.call(self._graph, self._table, self._room, budget, free, target)
            self._left -= granted - int(budget[0])
            if answer != search.UNKNOWN:
                return answer == search.YES
        raise OutOfReachError(
            f"the position is too large to solve: {self._effort:,} positions were not enough "
            f"for its {self._state.free} free edges"
        )


def _fill(graph: Graph, values: Array) -> None:
    for free in range(1, len(values)):
        best, untried = -GROUND, free
        while untried:
            string = lowest(untried)
            untried &= untried - 1
            completed = 0
            for end in range(2):
                completed += free & graph.strings[graph.ends[string, end]] == 1 << string
            rest = values[free ^ 1 << string]
            best = max(best, completed + rest if completed else -rest)
        values[free] = best


_FILL = Compiled(_fill)


@lru_cache(maxsize=4)
def value_table(rows: int, cols: int) -> np.ndarray:
    """The value of every set of free edges, as a bit mask. For boards of up to `TABLE_EDGES` edges."""
    graph, edges = graph_of(position((), rows, cols))
    values = np.zeros(1 << len(edges), np.int8)
    _FILL.call(graph, values)
    return values
