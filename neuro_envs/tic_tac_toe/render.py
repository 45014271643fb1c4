"""Pictures and text of the board."""

from neuro_envs.backends.compiler import State
from neuro_envs.rendering.scene import Scene
from neuro_envs.rendering.viewer import Viewer, status
from neuro_envs.tic_tac_toe.rules import CELLS, LINES, holds

NAMES = ("X", "O")

# In pixels.
CELL = 100
MARGIN = 20
SIZE = 3 * CELL + 2 * MARGIN
GRID_WIDTH = 5
STROKE = 11  # of both marks
CROSS_REACH = 25
NOUGHT_RADIUS = 32
TARGET_REACH = 44  # half the side of the square that can be clicked
WINNING_LINE_WIDTH = 6


def middle(cell: int) -> tuple[float, float]:
    return MARGIN + CELL * (cell % 3 + 0.5), MARGIN + CELL * (cell // 3 + 0.5)


class TicTacToeViewer(Viewer):
    sides = NAMES

    def scene(self, s: State) -> Scene:
        scene = Scene(SIZE, SIZE, status(s, NAMES))
        for at in (MARGIN + CELL, MARGIN + 2 * CELL):
            scene.line((at, MARGIN), (at, SIZE - MARGIN), GRID_WIDTH, "faint")
            scene.line((MARGIN, at), (SIZE - MARGIN, at), GRID_WIDTH, "faint")
        for cell in range(CELLS):
            x, y = middle(cell)
            if holds(s.crosses, cell):
                for slope in (CROSS_REACH, -CROSS_REACH):
                    scene.line((x - CROSS_REACH, y - slope), (x + CROSS_REACH, y + slope), STROKE, "first")
            elif holds(s.noughts, cell):
                scene.disc((x, y), NOUGHT_RADIUS, "second")
                scene.disc((x, y), NOUGHT_RADIUS - STROKE, "paper")
            elif not s.over:
                corners = (x - TARGET_REACH, y - TARGET_REACH, x + TARGET_REACH, y + TARGET_REACH)
                scene.targets[cell] = corners, f"row {cell // 3 + 1}, column {cell % 3 + 1}"
        for line in LINES.tolist():
            if line in (s.crosses & line, s.noughts & line):
                first, _, last = (middle(cell) for cell in range(CELLS) if holds(line, cell))
                scene.line(first, last, WINNING_LINE_WIDTH, "ink")
        return scene

    def text(self, s: State) -> str:
        """Empty cells show their numbers."""
        marks = ["X" if holds(s.crosses, c) else "O" if holds(s.noughts, c) else str(c) for c in range(CELLS)]
        rows = [" " + " | ".join(marks[start : start + 3]) for start in range(0, CELLS, 3)]
        return "\n---+---+---\n".join(rows) + f"\n{status(s, NAMES)}\n"
