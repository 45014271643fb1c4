"""Moves to imitate, from a CSV file of James Weaver's Machine Learning Exposed workshop."""

from pathlib import Path

import numpy as np

from neuro_envs.core.two_player import Examples
from neuro_envs.tables import read_table
from neuro_envs.tic_tac_toe.rules import CELLS

EMPTY, CROSS, NOUGHT = range(3)


def read_examples(path: Path) -> Examples:
    """A row is the cell to play, then three numbers for each cell, of which one is 1: empty, X, O."""
    table = read_table(path, 1 + 3 * CELLS)
    moves = table.values[:, 0]
    marks = table.values[:, 1:].reshape(-1, CELLS, 3)
    table.require(np.isin(moves, range(CELLS)), f"the cell to play must be from 0 to {CELLS - 1}")
    one_hot = (np.sort(marks) == (0, 0, 1)).all((1, 2))
    table.require(one_hot, "each cell must be 1,0,0 (empty), 0,1,0 (X) or 0,0,1 (O)")
    ahead = (marks[..., CROSS] - marks[..., NOUGHT]).sum(1)
    table.require(np.isin(ahead, (0, 1)), "X must have as many marks as O, or one more")
    moves = moves.astype(np.int64)
    table.require(marks[np.arange(len(moves)), moves, EMPTY] == 1, "the cell to play is taken")
    crosses_to_move = ahead[:, None, None] == 0
    movers_view = np.where(crosses_to_move, marks, marks[..., [EMPTY, NOUGHT, CROSS]])
    grids = movers_view.transpose(0, 2, 1).reshape(-1, 3, 3, 3)
    return Examples(grids.astype(np.float32), moves)
