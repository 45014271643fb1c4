"""A two-player game from outside the package: Connect Four, on bitboards. docs/your-own-game.md walks through it.

A set of cells is a number with seven bits for each column, from the bottom up. The seventh is always 0, so that no
line runs on from the top of one column into the next.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neuro_envs import kit
from neuro_envs.kit import FIRST, Array, State, rule

ROWS = 6
COLUMNS = 7
UP = 1  # the shifts that move a set by one cell
RIGHT = ROWS + 1
LEFT_COLUMN = (1 << ROWS) - 1
BOTTOM_ROW = sum(1 << (RIGHT * column) for column in range(COLUMNS))
EVERY_CELL = BOTTOM_ROW * LEFT_COLUMN
CELLS = ROWS * COLUMNS
BITS = np.array([RIGHT * column + row for row in reversed(range(ROWS)) for column in range(COLUMNS)])  # as one reads

STATE = kit.board_state_type(("red", np.int64), ("blue", np.int64))
OPPONENTS = ("random", "greedy", "careful")
RANDOM, GREEDY, CAREFUL = range(1, 4)


@rule
def stones(s: State, player: int) -> int:
    return kit.pick(player == FIRST, s.red, s.blue)


@rule
def open_cells(s: State) -> int:
    """The lowest empty cell of each column. Adding 1 at its bottom carries up to there."""
    return ((s.red | s.blue) + BOTTOM_ROW) & EVERY_CELL


@rule
def landing(s: State, column: int) -> int:
    """The cell that a stone would fall into, or 0 if the column is full."""
    return open_cells(s) & (LEFT_COLUMN << (RIGHT * column))


@rule
def fours(cells: int, shift: int) -> int:
    pairs = cells & (cells >> shift)
    return pairs & (pairs >> (2 * shift))


@rule
def has_line(cells: int) -> bool:
    return (fours(cells, UP) | fours(cells, RIGHT) | fours(cells, RIGHT + UP) | fours(cells, RIGHT - UP)) != 0


@rule
def clear(s: State) -> None:
    s.red = s.blue = 0


@rule
def is_legal(s: State, column: int) -> bool:
    return landing(s, column) != 0


@rule
def mask(s: State, out: Array) -> None:
    for column in range(COLUMNS):
        out[column] = is_legal(s, column) & (not s.over)


@rule
def play(s: State, column: int) -> None:
    cell = landing(s, column)
    won = has_line(stones(s, s.turn) | cell)
    s.red |= cell * (1 - s.turn)
    s.blue |= cell * s.turn
    s.lead = (1 - 2 * s.turn) * won
    s.over = won | (open_cells(s) == 0)
    s.turn = 1 - s.turn


@rule
def reply(s: State, opponent: int, table: Array) -> int:
    """`greedy` wins when it can, and `careful` also blocks. Among equal moves, all three pick at random."""
    chosen = 0
    best = -1.0
    for column in range(COLUMNS):
        cell = landing(s, column)
        wins = opponent >= GREEDY and has_line(stones(s, s.turn) | cell)
        blocks = opponent >= CAREFUL and has_line(stones(s, 1 - s.turn) | cell)
        score = 2 * kit.int64(wins) + kit.int64(blocks) + kit.uniform(s, 0, 0.5)
        if cell != 0 and score > best:
            chosen = column
            best = score
    return chosen


@rule
def grid(s: State, out: Array) -> None:
    """Three planes: the stones of the player to move, the other's, and the open cells."""
    mine = stones(s, s.turn)
    theirs = stones(s, 1 - s.turn)
    playable = open_cells(s)
    for cell in range(CELLS):
        out[cell] = kit.int32((mine >> BITS[cell]) & 1)
        out[CELLS + cell] = kit.int32((theirs >> BITS[cell]) & 1)
        out[2 * CELLS + cell] = kit.int32((playable >> BITS[cell]) & 1)


@rule
def from_grid(s: State, observed: Array) -> None:
    """Undo `grid`. Whose turn it is follows from the number of stones."""
    mine = theirs = count = 0
    for cell in range(CELLS):
        mine |= kit.int64(observed[cell] > 0) << BITS[cell]
        theirs |= kit.int64(observed[CELLS + cell] > 0) << BITS[cell]
        count += kit.int64(observed[cell] + observed[CELLS + cell] > 0)
    s.turn = count % 2
    s.red = kit.pick(s.turn == FIRST, mine, theirs)
    s.blue = kit.pick(s.turn == FIRST, theirs, mine)
    s.over = has_line(mine) | has_line(theirs) | (count == CELLS)


def open_columns(observed: Array) -> Array:
    """The action masks, from a batch of observations."""
    return observed.reshape(-1, 3, ROWS, COLUMNS)[:, 2].sum(1)


BOARD = kit.Board(
    STATE, COLUMNS, clear, is_legal, mask, play, reply, opponents=OPPONENTS, shortest_game=7, longest_game=CELLS
)
FLAT = kit.Observation(grid, shape=(3 * CELLS,), low=0, high=1, legal=open_columns)
GRID = kit.Observation(
    grid,
    shape=(3, ROWS, COLUMNS),
    low=0,
    high=1,
    layout="columns",
    symmetries=(kit.MIRRORED,),
    legal=open_columns,
    restore=from_grid,
)
OBSERVATIONS = {"flat": FLAT, "grid": GRID}

NAMES = ("Red", "Blue")
CELL = 56  # pixels


class ConnectFourViewer(kit.Viewer):
    sides = NAMES

    def scene(self, s: State) -> kit.Scene:
        scene = kit.Scene(CELL * COLUMNS, CELL * ROWS, kit.status(s, NAMES))
        for (row, column), colour in np.ndenumerate(self._cells(s, "faint", "first", "second")):
            scene.disc((CELL * (column + 0.5), CELL * (row + 0.5)), 0.42 * CELL, str(colour))
        for column in range(COLUMNS):
            if is_legal(s, column) and not s.over:
                scene.targets[column] = (CELL * column, 0, CELL * (column + 1), CELL * ROWS), f"column {column + 1}"
        return scene

    def text(self, s: State) -> str:
        rows = [*self._cells(s, ".", "R", "B"), map(str, range(COLUMNS))]
        return "".join(" ".join(row) + "\n" for row in rows) + kit.status(s, NAMES) + "\n"

    def _cells(self, s: State, empty: str, red: str, blue: str) -> np.ndarray:
        return np.select([(s.red >> BITS) & 1 == 1, (s.blue >> BITS) & 1 == 1], [red, blue], empty).reshape(ROWS, -1)


def make_game(
    observation: str = "flat",
    opponent: Any = "random",
    seat: str = "random",
    illegal_move: str = "forfeit",
    opening: int | Sequence[int] = 0,
) -> kit.Game:
    options = {"observation": observation, "opponent": opponent, "seat": seat, "illegal_move": illegal_move}
    return kit.two_player_game(BOARD, {}, OBSERVATIONS, **options, opening=opening, viewer=ConnectFourViewer)


class ConnectFourEnv(kit.GameEnv):
    make_game = staticmethod(make_game)


class ConnectFourVectorEnv(kit.GameVectorEnv):
    single = ConnectFourEnv


kit.register("Examples/ConnectFour-v0", "connect-four", f"{__name__}:ConnectFour")
