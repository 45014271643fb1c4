"""The oracle: minimax over all 5,478 positions."""

from functools import cache
from math import inf
from typing import Any

import numpy as np

from neuro_envs.backends.compiler import State
from neuro_envs.core.game import new_state
from neuro_envs.core.two_player import Solution, position_after
from neuro_envs.tic_tac_toe.opponents import BOARD, POSITIONS, best_cells, position_number
from neuro_envs.tic_tac_toe.rules import CELLS, EVERY_CELL, STATE, empty, has_line, holds, mine, only, theirs


@cache
def values() -> np.ndarray:
    """+1, 0 or -1 for the player to move, by `position_number`."""
    table = np.zeros(POSITIONS, np.int8)

    @cache
    def value(own: int, others: int) -> int:
        free = [cell for cell in range(CELLS) if holds(EVERY_CELL ^ own ^ others, cell)]
        result = -1 if has_line(others) else max((-value(others, own | only(cell)) for cell in free), default=0)
        table[position_number(own, others)] = result
        return result

    value(0, 0)
    return table


def solve_state(s: State, effort: int | None = None) -> Solution:
    """Every position is in reach, whatever the `effort`."""
    own = int(mine(s))
    others = int(theirs(s))
    table = values()
    best = 0 if s.over else int(best_cells(own, others, empty(s), table))
    return Solution(int(table[position_number(own, others)]), [cell for cell in range(CELLS) if holds(best, cell)])


class Solver:
    """A `Prover` that looks its answers up."""

    def is_promising(self, s: State, effort: int) -> bool:
        return True

    def consider(self, s: State, effort: int, deadline: float = inf) -> None:
        self._own = int(mine(s))
        self._others = int(theirs(s))

    def value(self) -> int:
        return int(values()[position_number(self._own, self._others)])

    def reaches(self, value: int) -> bool:
        return self.value() >= value

    def keeps(self, move: int, value: int) -> bool:
        return -int(values()[position_number(self._others, self._own | only(move))]) >= value


def solve(moves: Any = ()) -> Solution:
    """The position after `moves`: +1, 0 or -1 for the player to move, and the best moves, if any are left."""
    return solve_state(position_after(BOARD, new_state(STATE), moves))
