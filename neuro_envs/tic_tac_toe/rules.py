"""The rules of tic-tac-toe, on bitboards.

A set of cells is a number with one octal digit for each, cell 0 last, so that 0o111 is the top row.
"""

import numpy as np

from neuro_envs.backends.compiler import Array, State, int32, pick, rule
from neuro_envs.core.two_player import FIRST, board_state_type

CELLS = 9

# The shifts that move a set by one cell.
RIGHT = 3
DOWN = 9

# Sets of cells.
EVERY_CELL = 0o111_111_111
TOP_ROW = 0o000_000_111
LEFT_COLUMN = 0o001_001_001
FALLING = 0o100_010_001
RISING = 0o001_010_100
ROWS = [TOP_ROW << (DOWN * k) for k in range(3)]
COLUMNS = [LEFT_COLUMN << (RIGHT * k) for k in range(3)]
LINES = np.array([*ROWS, *COLUMNS, FALLING, RISING])

STATE = board_state_type(("crosses", np.int32), ("noughts", np.int32))


@rule
def only(cell: int) -> int:
    """The set with this one cell."""
    return 1 << (RIGHT * cell)


@rule
def holds(cells: int, cell: int) -> int:
    """1 if the set has this cell, else 0."""
    return (cells >> (RIGHT * cell)) & 1


@rule
def empty(s: State) -> int:
    return EVERY_CELL ^ s.crosses ^ s.noughts


@rule
def mine(s: State) -> int:
    return pick(s.turn == FIRST, s.crosses, s.noughts)


@rule
def theirs(s: State) -> int:
    return pick(s.turn == FIRST, s.noughts, s.crosses)


@rule
def has_line(marks: int) -> bool:
    rows = marks & (marks >> RIGHT) & (marks >> (2 * RIGHT)) & LEFT_COLUMN
    columns = marks & (marks >> DOWN) & (marks >> (2 * DOWN))
    return ((rows | columns) != 0) | ((marks & FALLING) == FALLING) | ((marks & RISING) == RISING)


@rule
def clear(s: State) -> None:
    s.crosses = s.noughts = 0


@rule
def is_legal(s: State, cell: int) -> bool:
    return holds(empty(s), cell) == 1


@rule
def mask(s: State, out: Array) -> None:
    legal = int32(pick(s.over, 0, empty(s)))
    for cell in range(CELLS):
        out[cell] = holds(legal, cell)


@rule
def play(s: State, cell: int) -> None:
    won = has_line(mine(s) | only(cell))
    s.crosses |= only(cell) * (1 - s.turn)
    s.noughts |= only(cell) * s.turn
    s.lead = (1 - 2 * s.turn) * won
    s.over = won | (empty(s) == 0)
    s.turn = 1 - s.turn
