"""The three ways to see the board, all from the side of the player to move."""

import numpy as np

from neuro_envs.backends.compiler import Array, State, int32, int64, pick, rule
from neuro_envs.core.game import Observation
from neuro_envs.core.planes import EVERY_SYMMETRY
from neuro_envs.core.two_player import FIRST
from neuro_envs.tic_tac_toe.rules import CELLS, EVERY_CELL, LINES, RIGHT, empty, has_line, holds, mine, only, theirs

# A line's kind, by its (own marks, opposing marks). Full lines have none.
UNTOUCHED, ONE_MINE, TWO_MINE, ONE_THEIRS, BLOCKED, TWO_THEIRS = range(6)
KINDS = 6
FULL = KINDS

# The columns of "actions": whether the cell is free, then the number of lines of each kind through it and in all.
LEGAL = 0
THROUGH_CELL = 1
ON_BOARD = THROUGH_CELL + KINDS
FEATURES = ON_BOARD + KINDS
KIND_NAMES = ("empty", "1 mine", "2 mine", "1 theirs", "blocked", "2 theirs")
NAMES = ("legal", *(f"{where} {kind}" for where in ("here", "all") for kind in KIND_NAMES))

# The lines of all kinds are counted at once, in bit fields of one integer.
COUNTER_BITS = 4
COUNTER_MASK = (1 << COUNTER_BITS) - 1


@rule
def one_hot(s: State) -> int:
    """Three bits for each cell: empty, mine, theirs."""
    return int32(empty(s) | (mine(s) << 1) | (theirs(s) << 2))


@rule
def flat(s: State, out: Array) -> None:
    bits = one_hot(s)
    for k in range(3 * CELLS):
        out[k] = int32((bits >> k) & 1)


@rule
def grid(s: State, out: Array) -> None:
    bits = one_hot(s)
    for plane in range(3):
        for cell in range(CELLS):
            out[plane * CELLS + cell] = int32(holds(bits >> plane, cell))


@rule
def from_grid(s: State, observed: Array) -> None:
    """Undo `grid`. Whose turn it is follows from the numbers of marks."""
    own = others = ahead = 0
    for cell in range(CELLS):
        is_mine = int64(observed[CELLS + cell] > 0)
        is_theirs = int64(observed[2 * CELLS + cell] > 0) * (1 - is_mine)
        own |= only(cell) * is_mine
        others |= only(cell) * is_theirs
        ahead += is_theirs - is_mine
    s.turn = ahead & 1
    s.crosses = pick(s.turn == FIRST, own, others)
    s.noughts = pick(s.turn == FIRST, others, own)
    s.over = has_line(own) | has_line(others) | (empty(s) == 0)


@rule
def count(cells: int) -> int:
    """The size of a set of up to 7 cells. Multiplying by `EVERY_CELL` sums all octal digits into the ninth."""
    return ((cells * EVERY_CELL) >> (RIGHT * (CELLS - 1))) & 0o7


@rule
def tally(own: int, others: int, line: int) -> int:
    """1 in the counter for this line's kind, and 0 in the others."""
    marks = count(own & line)
    opposing = count(others & line)
    kind = FULL if marks + opposing == 3 else min(marks + 3 * opposing, TWO_THEIRS)
    return 1 << (COUNTER_BITS * kind)


@rule
def counter(tallies: int, kind: int) -> np.float32:
    return np.float32(int32((tallies >> (COUNTER_BITS * kind)) & COUNTER_MASK))


@rule
def actions(s: State, out: Array) -> None:
    own = mine(s)
    others = theirs(s)
    legal = 0 if s.over else empty(s)
    on_board = 0
    for k in range(len(LINES)):
        on_board += tally(own, others, LINES[k])
    for k in range(CELLS * FEATURES):
        out[k] = 0
    for cell in range(CELLS):
        if holds(legal, cell):
            through_cell = 0
            row = cell * FEATURES
            for k in range(len(LINES)):
                through_cell += tally(own, others, LINES[k]) * holds(LINES[k], cell)
            out[row + LEGAL] = 1
            for kind in range(KINDS):
                out[row + THROUGH_CELL + kind] = counter(through_cell, kind) * np.float32(1 / 2)
                out[row + ON_BOARD + kind] = counter(on_board, kind) * np.float32(1 / 4)


OBSERVATIONS = {
    "flat": Observation(flat, (3 * CELLS,), 0, 1, legal=lambda observed: observed[:, ::3], marks=3),
    "grid": Observation(
        grid,
        (3, 3, 3),
        0,
        1,
        legal=lambda observed: observed[:, 0].reshape(-1, CELLS),
        layout="cells",
        symmetries=EVERY_SYMMETRY,
        restore=from_grid,
    ),
    "actions": Observation(
        actions, (CELLS, FEATURES), 0, 2, per_action=True, names=NAMES, legal=lambda observed: observed[..., LEGAL]
    ),
}
