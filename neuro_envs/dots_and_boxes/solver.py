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
MAX_SAFE_EDGES = 40  # an empty 4x4 board
TABLE_EDGES = 24  # the largest board with a full table of values: 3x3 boxes, in 16 MB
SLICE_POSITIONS = 1_000  # between returns to Python, which watches the clock and Ctrl-C

# The transposition table has 2**bits entries.
MIN_TABLE_BITS = 10
DEFAULT_TABLE_BITS = 21  # 32 MB
MAX_TABLE_BITS = 26  # 1 GB
TABLE_BITS_PER_EXPECTED_BIT = 1.2  # the fit below falls short on the largest searches

# A linear fit to log2 of the positions that finding a value takes, on boards from 3x3 to 7x7. It errs by about 1.
BASE_BITS = 1
BITS_PER_TURN = 0.47
BITS_PER_JUNCTION = 0.6
SLACK_BITS = 2  # to tell who wins takes about a quarter of those positions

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


def margin(moves: Any = (), rows: int = 4, cols: int = 5, effort: int = EFFORT) -> int:
    """As `solve`, but only the value. Without the best moves, this takes less effort."""
    return solver_for(position(moves, rows, cols), check_int("effort", effort, 1, MAX_EFFORT)).value()


def solve_state(s: State, effort: int | None = None) -> Solution:
    return solution(solver_for(s, effort or EFFORT), np.flatnonzero(np.not_equal(s.edges, DRAWN)).tolist())


def solver_for(s: State, effort: int, deadline: float = inf) -> "Solver":
    """A new solver that considers `s`, with no larger a table than that is likely to need."""
    bits = min(effort.bit_length(), int(TABLE_BITS_PER_EXPECTED_BIT * _expected_bits(s)), MAX_TABLE_BITS)
    solver = Solver(max(bits, MIN_TABLE_BITS))
    solver.consider(s, effort, deadline)
    return solver


def _open_boxes(s: State, max_sides: int = 3) -> int:
    return int(np.count_nonzero(np.less_equal(s.sides[:-1], max_sides)))


def _expected_bits(s: State) -> float:
    turns = s.free - _open_boxes(s)  # each edge ends a turn or completes a box
    return BASE_BITS + BITS_PER_TURN * turns + BITS_PER_JUNCTION * _open_boxes(s, max_sides=1)


@cache
def string_ends(rows: int, cols: int) -> np.ndarray:
    """(edges, 2): the coins at the ends of each string."""
    s = position((), rows, cols)
    boxes = np.array([boxes_beside(s, edge) for edge in range(s.edge_count)])
    return np.where(boxes == s.box_count, GROUND, boxes)


class Solver:
    """A `Prover`. It remembers what it has found, from one position to the next, in `2**bits` entries."""

    def __init__(self, bits: int = DEFAULT_TABLE_BITS) -> None:
        self._workspace = search.new_workspace(new_table(bits))

    def is_promising(self, s: State, effort: int) -> bool:
        return s.safe <= MAX_SAFE_EDGES and (s.safe == 0 or _expected_bits(s) < log2(effort) + SLACK_BITS)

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
        self._graph = string_ends(s.rows, s.cols)
        counters = self._workspace.counters
        counters[search.AGE] = (counters[search.AGE] + 1) % AGES

    def value(self) -> int:
        coins = _open_boxes(self._state)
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
        one, other = self._graph[edge].tolist()
        sides = self._state.sides
        completed = int(one != GROUND and sides[one] == 3) + int(other != GROUND and sides[other] == 3)
        rest = self._free.copy()
        rest[edge] = False
        if completed:  # the same player moves again
            return self._reaches(rest, value - completed)
        return not self._reaches(rest, 1 - value)

    def _reaches(self, free: np.ndarray, target: int) -> bool:
        counters = self._workspace.counters
        answer = search.NO
        while self._left > 0 and perf_counter() < self._deadline:
            granted = min(self._left, SLICE_POSITIONS)
            counters[search.LEFT] = granted
            counters[search.RESUME] = answer == search.UNKNOWN
            answer = _REACHES.call(self._graph, self._workspace, free, target)
            self._left -= granted - counters.item(search.LEFT)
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
    return value_table_of(string_ends(rows, cols))


def value_table_of(ends: np.ndarray) -> np.ndarray:
    """The same for any strings, given as by `string_ends`."""
    masks = np.zeros(GROUND + 1, np.int64)
    np.add.at(masks, ends, (ends != GROUND) << np.arange(len(ends))[:, None])
    values = np.zeros(1 << len(ends), np.int8)
    _FILL.call(masks[ends], values)
    return values
