"""The oracle: exact values by search, and by a full table on the smallest boards."""

from functools import cache, lru_cache
from math import inf, log2
from time import perf_counter
from typing import Any

import numpy as np

from neuro_envs.backends.compiler import Array, Compiled, State
from neuro_envs.core.game import new_state
from neuro_envs.core.two_player import Solution, position_after, solution
from neuro_envs.dots_and_boxes import search
from neuro_envs.dots_and_boxes.coins import GROUND, Graph, codes_for
from neuro_envs.dots_and_boxes.memory import UNKNOWN, YES, new_table
from neuro_envs.dots_and_boxes.opponents import board_for
from neuro_envs.dots_and_boxes.rules import DRAWN, boxes_beside, measures
from neuro_envs.errors import OutOfReachError, check_int

EFFORT = 5_000_000  # positions searched
MAX_SAFE_EDGES = 40  # an empty 4x4 board; no effort reaches further
MAX_TABLE_BITS = 26  # 1 GB
TABLE_EDGES = 24  # 3x3 boxes, in 16 MB
SLICE = 2_000  # positions between returns to Python, which watches the clock and Ctrl-C

_REACHES = Compiled(search.reaches)


def position(moves: Any, rows: int, cols: int) -> State:
    size = measures(rows, cols)
    board = board_for(size["rows"], size["cols"])
    return position_after(board, new_state(board.state, **size), moves)


def solve(moves: Any = (), rows: int = 4, cols: int = 5, effort: int = EFFORT) -> Solution:
    """The margin over the open boxes for the player to move after `moves`, and every move that reaches it.

    Raises `OutOfReachError` after searching `effort` positions, or at once where that could never be enough.
    """
    return solve_state(position(moves, rows, cols), check_int("effort", effort, 1, 10**12))


def solve_state(s: State, effort: int | None = None) -> Solution:
    effort = effort or EFFORT
    solver = Solver(max(min(effort.bit_length(), s.free - 3, MAX_TABLE_BITS), 6))
    solver.consider(s, effort)
    return solution(solver, np.flatnonzero(np.not_equal(s.edges, DRAWN)).tolist())


@cache
def _ends(rows: int, cols: int) -> np.ndarray:
    s = position((), rows, cols)
    boxes = np.array([boxes_beside(s, edge) for edge in range(s.edge_count)])
    return np.where(boxes == s.box_count, GROUND, boxes)


class Solver:
    """A `Prover`. It remembers what it has found, from one position to the next, in `2**bits` entries."""

    def __init__(self, bits: int = 21) -> None:
        self._room = search.new_room(new_table(bits))

    def is_promising(self, s: State, effort: int) -> bool:
        """By a fit to the positions searched, in bits, on boards from 3x3 to 7x7."""
        return s.safe <= MAX_SAFE_EDGES and (s.safe == 0 or 0.4 * s.safe + 0.2 * s.free < log2(effort) + 1.5)

    def consider(self, s: State, effort: int, deadline: float = inf) -> None:
        if s.safe > MAX_SAFE_EDGES:
            raise OutOfReachError(
                f"the position is too large to solve: it has {s.free} free edges, {s.safe} of them safe, and the "
                f"solver takes {MAX_SAFE_EDGES} safe ones"
            )
        self._state = s
        self._effort = effort
        self._left = effort
        self._deadline = deadline
        self._free = np.not_equal(s.edges, DRAWN)
        codes, lanes = codes_for(s.rows, s.cols)
        # Mirror images hardly ever meet once a few edges are drawn, and their keys take time.
        self._graph = Graph(_ends(s.rows, s.cols), codes, lanes if 4 * s.free > 3 * s.edge_count else 2)
        self._room.counters[search.AGE] = (self._room.counters[search.AGE] + 1) % 256

    def value(self) -> int:
        coins = sum(sides < 4 for sides in self._state.sides[:-1])
        low = -coins
        high = coins
        while low < high:  # most values lie near 0, and each answer makes the next one cheaper
            target = min(max(coins % 2, low + 2), high)
            low, high = (target, high) if self.reaches(target) else (low, target - 2)
        return low

    def reaches(self, value: int) -> bool:
        return self._reaches(self._free, value)

    def keeps(self, edge: int, value: int) -> bool:
        completed = sum(self._state.sides[box] == 3 for box in boxes_beside(self._state, edge))
        rest = self._free.copy()
        rest[edge] = False
        return self._reaches(rest, value - completed) if completed else not self._reaches(rest, 1 - value)

    def _reaches(self, free: np.ndarray, target: int) -> bool:
        counters = self._room.counters
        while self._left > 0 and perf_counter() < self._deadline:
            granted = counters[search.LEFT] = min(self._left, SLICE)
            answer = _REACHES.call(self._graph, self._room, free, target)
            self._left -= granted - int(counters[search.LEFT])
            if answer == search.TOO_MANY:
                raise OutOfReachError(f"the position is too large to solve: it has over {search.MAX_CHAINS} chains")
            if answer != UNKNOWN:
                return answer == YES
        raise OutOfReachError(
            f"the position is too large to solve: {self._effort:,} positions were not enough "
            f"for its {self._state.free} free edges"
        )


def _fill(around: Array, values: Array) -> None:
    """`around` has, for each edge and each side of it, the edges of the box there as a bit mask."""
    for free in range(1, len(values)):
        best = -GROUND
        for edge in range(len(around)):
            only = 1 << edge
            completed = int(free & around[edge, 0] == only) + int(free & around[edge, 1] == only)
            rest = values[free & ~only]
            best = max(best, (completed + rest if completed else -rest) if free & only else best)
        values[free] = best


_FILL = Compiled(_fill)


@lru_cache(maxsize=4)
def value_table(rows: int, cols: int) -> np.ndarray:
    """The value of every set of free edges, as a bit mask. For boards of up to `TABLE_EDGES` edges."""
    ends = _ends(rows, cols)
    masks = np.zeros(GROUND + 1, np.int64)
    np.add.at(masks, ends, (ends != GROUND) << np.arange(len(ends))[:, None])
    values = np.zeros(1 << len(ends), np.int8)
    _FILL.call(masks[ends], values)
    return values
