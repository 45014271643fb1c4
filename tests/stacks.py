"""A small game that is unlike our boards: it has a pass, far more moves than actions, and opponents of its own.

Each of 2x3 cells holds two stones, and belongs to whoever put the top one there. The game ends when all are full, or
after two passes in a row. Whoever has more cells wins. Its only option is the opponent.
"""

import numpy as np

from neuro_envs import kit

ROWS = 2
COLUMNS = 3
CELLS = ROWS * COLUMNS
PASS = CELLS
FULL = 2  # stones
MINE, THEIRS, IS_FULL, HAS_PASSED = range(4)  # the planes

STATE = kit.board_state_type(("heights", np.int8, (CELLS,)), ("owners", np.int8, (CELLS,)), ("passes", np.int8))
OPPONENTS = ("idle", "first-cell", "last-cell", "dizzy", "tipsy", "restless", "coverer")
IDLE, FIRST_CELL, LAST_CELL, DIZZY, TIPSY, RESTLESS, COVERER = range(1, 8)


@kit.rule
def clear(s):
    s.passes = 0
    for cell in range(CELLS):
        s.heights[cell] = s.owners[cell] = 0


@kit.rule
def is_legal(s, action):
    return action == PASS or s.heights[action] < FULL


@kit.rule
def mask(s, out):
    for action in range(CELLS + 1):
        out[action] = is_legal(s, action) and not s.over


@kit.rule
def count(s):
    s.lead = 0
    stones = 0
    for cell in range(CELLS):
        s.lead += s.owners[cell]
        stones += s.heights[cell]
    s.over = s.passes == 2 or stones == FULL * CELLS


@kit.rule
def play(s, action):
    if action == PASS:
        s.passes += 1
    else:
        s.passes = 0
        s.heights[action] += 1
        s.owners[action] = 1 - 2 * s.turn
    count(s)
    s.turn = 1 - s.turn


@kit.rule
def reply(s, opponent, table):
    chosen = PASS
    best = 0.0
    for cell in range(CELLS):
        score = kit.uniform(s, -0.3, 1)
        if opponent == FIRST_CELL:
            score = CELLS - cell
        elif opponent == LAST_CELL:
            score = 1 + cell
        elif opponent == COVERER:
            score = s.owners[cell] == 2 * s.turn - 1
        if opponent != IDLE and is_legal(s, cell) and score > best:
            chosen = cell
            best = score
    return chosen


@kit.rule
def planes(s, out):
    sign = 1 - 2 * s.turn
    for cell in range(CELLS):
        out[MINE * CELLS + cell] = s.owners[cell] == sign
        out[THEIRS * CELLS + cell] = s.owners[cell] == -sign
        out[IS_FULL * CELLS + cell] = s.heights[cell] == FULL
        out[HAS_PASSED * CELLS + cell] = s.passes > 0


@kit.rule
def restore(s, observed):
    s.passes = observed[HAS_PASSED * CELLS] > 0
    for cell in range(CELLS):
        s.owners[cell] = kit.int64(observed[MINE * CELLS + cell] - observed[THEIRS * CELLS + cell])
        s.heights[cell] = abs(s.owners[cell]) + kit.int64(observed[IS_FULL * CELLS + cell])
    count(s)


BOARD = kit.Board(
    STATE, CELLS + 1, clear, is_legal, mask, play, reply, opponents=OPPONENTS, shortest_game=2, longest_game=24
)
SYMMETRIES = (kit.MIRRORED, kit.UPSIDE_DOWN, kit.MIRRORED | kit.UPSIDE_DOWN)
PLANES = kit.Observation(planes, (4, ROWS, COLUMNS), 0, 1, layout="cells+pass", symmetries=SYMMETRIES, restore=restore)


class StacksViewer(kit.Viewer):
    def scene(self, s):
        return kit.Scene(60, 40, kit.status(s, ("Black", "White")))


class StacksEnv(kit.GameEnv):
    @staticmethod
    def make_game(opponent="dizzy"):
        options = {"observation": "planes", "opponent": opponent, "seat": "random", "illegal_move": "forfeit"}
        return kit.two_player_game(BOARD, {}, {"planes": PLANES}, viewer=StacksViewer, **options)


class StacksVectorEnv(kit.GameVectorEnv):
    single = StacksEnv


kit.register("Tests/Stacks-v0", "stacks", f"{__name__}:Stacks")
