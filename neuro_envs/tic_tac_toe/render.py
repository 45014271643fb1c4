"""Pictures and text of the board."""

import numpy as np

from neuro_envs.core.compiler import State
from neuro_envs.core.drawing import FAINT, INK, PAPER, PLAYER_COLOURS, Sketch, captioned, status
from neuro_envs.tic_tac_toe.rules import CELLS, LINES, holds

CELL, MARGIN = 100, 20
SIZE = 3 * CELL + 2 * MARGIN
NAMES = ("X", "O")


def middle(cell: int) -> tuple[float, float]:
    return MARGIN + CELL * (cell % 3 + 0.5), MARGIN + CELL * (cell // 3 + 0.5)


def _board(crosses: int, noughts: int) -> Sketch:
    sketch = Sketch(SIZE, SIZE)
    for at in (MARGIN + CELL, MARGIN + 2 * CELL):
        sketch.line((at, MARGIN), (at, SIZE - MARGIN), 5, FAINT)
        sketch.line((MARGIN, at), (SIZE - MARGIN, at), 5, FAINT)
    for cell in range(CELLS):
        x, y = middle(cell)
        if holds(crosses, cell):
            for slope in (25, -25):
                sketch.line((x - 25, y - slope), (x + 25, y + slope), 11, PLAYER_COLOURS[0])
        elif holds(noughts, cell):
            sketch.disc((x, y), 32, PLAYER_COLOURS[1])
            sketch.disc((x, y), 21, PAPER)
    for line in LINES.tolist():
        if line in (crosses & line, noughts & line):
            first, _, last = (middle(cell) for cell in range(CELLS) if holds(line, cell))
            sketch.line(first, last, 6, INK)
    return sketch


class TicTacToeViewer:
    def picture(self, s: State) -> np.ndarray:
        return captioned(_board(s.crosses, s.noughts), status(s, NAMES))

    def text(self, s: State) -> str:
        """Empty cells show their numbers."""
        marks = ["X" if holds(s.crosses, c) else "O" if holds(s.noughts, c) else str(c) for c in range(CELLS)]
        rows = [" " + " | ".join(marks[start : start + 3]) for start in range(0, CELLS, 3)]
        return "\n---+---+---\n".join(rows) + f"\n{status(s, NAMES)}\n"
