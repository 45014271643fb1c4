"""The built-in opponents. Each picks at random among the cells that it likes best."""

from neuro_envs.backends.compiler import Array, State, rule
from neuro_envs.core.rng import below
from neuro_envs.core.two_player import EASY, MEDIUM, PERFECT, Board
from neuro_envs.tic_tac_toe import rules
from neuro_envs.tic_tac_toe.rules import CELLS, LINES, empty, holds, mine, only, theirs

NAMES = ("random", "easy", "medium", "perfect")
POSITIONS = 3**CELLS


@rule
def position_number(own: int, others: int) -> int:
    """The index into the table of values: a ternary digit for each cell."""
    number = 0
    weight = 1
    for cell in range(CELLS):
        number += (holds(own, cell) + 2 * holds(others, cell)) * weight
        weight *= 3
    return number


@rule
def best_cells(own: int, others: int, free: int, values: Array) -> int:
    """The cells that keep the position's value."""
    value = values[position_number(own, others)]
    reversed_roles = position_number(others, own)
    best = 0
    weight = 1
    for cell in range(CELLS):
        is_free = holds(free, cell)
        after = values[reversed_roles + 2 * weight * is_free]  # for the other player, once this cell is marked
        best |= only(cell) * is_free * (after == -value)
        weight *= 3
    return best


@rule
def completing_cells(marks: int, free: int) -> int:
    """The free cells that would give `marks` a line."""
    cells = 0
    for k in range(len(LINES)):
        missing = LINES[k] & ~marks
        cells |= missing * ((missing & (missing - 1)) == 0)  # if it is a single bit
    return cells & free


@rule
def random_cell(s: State, cells: int) -> int:
    """A uniform choice from a set, without branches."""
    count = 0
    for cell in range(CELLS):
        count += holds(cells, cell)
    skipped = below(s, count)
    seen = 0
    chosen = 0
    for cell in range(CELLS):
        seen += holds(cells, cell)
        chosen += seen <= skipped
    return chosen


@rule
def reply(s: State, opponent: int, values: Array) -> int:
    preferred = 0
    if opponent == PERFECT:
        preferred = best_cells(mine(s), theirs(s), empty(s), values)
    elif opponent >= EASY:
        preferred = completing_cells(mine(s), empty(s))
        if opponent == MEDIUM and preferred == 0:
            preferred = completing_cells(theirs(s), empty(s))
    return random_cell(s, preferred if preferred != 0 else empty(s))


BOARD = Board(
    rules.STATE, CELLS, rules.clear, rules.is_legal, rules.mask, rules.play, reply, vectorises=True, shortest_game=5
)
