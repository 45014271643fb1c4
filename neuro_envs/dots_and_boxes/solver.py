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
from neuro_envs.dots_and_boxes.opponents import board_for
from neuro_envs.dots_and_boxes.rules import DRAWN, boxes_beside, size_fields
from neuro_envs.dots_and_boxes.strings_and_coins import GROUND
from neuro_envs.dots_and_boxes.transposition import AGES, new_table
from neuro_envs.errors import OutOfReachError, check_int

# Limits.
EFFORT = 5_000_000  # positions searched, by default
MAX_EFFORT = 10**12
MAX_SAFE_EDGES = 40  # an empty 4x4 board; no effort reaches further
TABLE_EDGES = 24  # the largest board with a full table of values: 3x3 boxes, in 16 MB
SLICE_POSITIONS = 2_000  # between returns to Python, which watches the clock and Ctrl-C

# The transposition table has 2**bits entries.
MIN_TABLE_BITS = 6
DEFAULT_TABLE_BITS = 21  # 32 MB
MAX_TABLE_BITS = 26  # 1 GB
SPARED_BITS = 3  # the table needs fewer entries than there are sets of free edges, as few of those are quiet

# A linear fit to log2 of the positions that a solve searches, on boards from 3x3 to 7x7.
BITS_PER_SAFE_EDGE = 0.4
BITS_PER_FREE_EDGE = 0.2
SLACK_BITS = 1.5

_REACHES = Compiled(search.reaches)


def position(moves: Any, rows: int, cols: int) -> State:
    """The state after `moves` on an empty board."""
    size = size_fields(rows, cols)
    board = board_for(size["rows"], size["cols"])
    return position_after(board, new_state(board.state, **size), moves)


def solve(moves: Any = (), rows: int = 4, cols: int = 5, effort: int = EFFORT) -> Solution:
    """The margin over the open boxes for the player to move after `moves`, and every move that reaches it.

    Raises `OutOfReachError` after searching `effort` positions, or at once where that could never be enough.
    """
    return solve_state(position(moves, rows, cols), check_int("effort", effort, 1, MAX_EFFORT))


def solve_state(s: State, effort: int | None = None) -> Solution:
    effort = effort or EFFORT
    bits = min(effort.bit_length(), s.free - SPARED_BITS, MAX_TABLE_BITS)
    solver = Solver(max(bits, MIN_TABLE_BITS))
    solver.consider(s, effort)
    return solution(solver, np.flatnonzero(np.not_equal(s.edges, DRAWN)).tolist())


@cache
def _ends(rows: int, cols: int) -> np.ndarray:
    """(edges, 2): the coins at the ends of each string."""
    s = position((), rows, cols)
    boxes = np.array([boxes_beside(s, edge) for edge in range(s.edge_count)])
    return np.where(boxes == s.box_count, GROUND, boxes)


class Solver:
    """A `Prover`. It remembers what it has found, from one position to the next, in `2**bits` entries."""

    def __init__(self, bits: int = DEFAULT_TABLE_BITS) -> None:
        self._workspace = search.new_workspace(new_table(bits))

    def is_promising(self, s: State, effort: int) -> bool:
        expected_bits = BITS_PER_SAFE_EDGE * s.safe + BITS_PER_FREE_EDGE * s.free
        return s.safe <= MAX_SAFE_EDGES and (s.safe == 0 or expected_bits < log2(effort) + SLACK_BITS)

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
        self._graph = _ends(s.rows, s.cols)
        counters = self._workspace.counters
        counters[search.AGE] = (counters[search.AGE] + 1) % AGES

    def value(self) -> int:
        coins = int(np.count_nonzero(np.less(self._state.sides[:-1], 4)))
        low = -coins
        high = coins
        # Null-window searches outwards from 0, near which most values lie. A value has the parity of `coins`.
        while low < high:
            target = min(max(coins % 2, low + 2), high)
            if self.reaches(target):
                low = target
            else:
                high = target - 2
        return low

    def reaches(self, value: int) -> bool:
        return self._reaches(self._free, value)

    def keeps(self, edge: int, value: int) -> bool:
        completed = sum(self._state.sides[box] == 3 for box in boxes_beside(self._state, edge))
        rest = self._free.copy()
        rest[edge] = False
        if completed:  # the same player moves again
            return self._reaches(rest, value - completed)
        return not self._reaches(rest, 1 - value)

    def _reaches(self, free: np.ndarray, target: int) -> bool:
        counters = self._workspace.counters
        while self._left > 0 and perf_counter() < self._deadline:
            granted = min(self._left, SLICE_POSITIONS)
            counters[search.LEFT] = granted
            answer = _REACHES.call(self._graph, self._workspace, free, target)
            self._left -= granted - int(counters[search.LEFT])
            if answer == search.TOO_MANY:
                raise OutOfReachError(f"the position is too large to solve: it has over {search.MAX_CHAINS} chains")
            if answer != search.UNKNOWN:
                return answer == search.YES
        raise OutOfReachError(
            f"the position is too large to solve: {self._effort:,} positions were not enough "
            f"for its {self._state.free} free edges"
        )


def _fill(around: Array, values: Array) -> None:
    """Retrograde analysis over all sets of free edges. `around[edge, side]` is the mask of that box's four edges."""
    for free in range(1, len(values)):
        best = -GROUND  # below any margin
        for edge in range(len(around)):
            bit = 1 << edge
            completed = int((free & around[edge, 0]) == bit) + int((free & around[edge, 1]) == bit)
            rest = values[free & ~bit]
            value = completed + rest if completed else -rest
            best = max(best, value if free & bit else best)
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
