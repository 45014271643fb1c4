"""Pictures and text of the board."""

from neuro_envs.backends.compiler import State
from neuro_envs.rendering.scene import Scene
from neuro_envs.rendering.viewer import Viewer, status
from neuro_envs.tic_tac_toe.rules import CELLS, LINES, holds

CELL = 100
MARGIN = 20
SIZE = 3 * CELL + 2 * MARGIN
NAMES = ("X", "O")


def middle(cell: int) -> tuple[float, float]:
    return MARGIN + CELL * (cell % 3 + 0.5), MARGIN + CELL * (cell // 3 + 0.5)


class TicTacToeViewer(Viewer):
    def scene(self, s: State) -> Scene:
        scene = Scene(SIZE, SIZE, status(s, NAMES))
        for at in (MARGIN + CELL, MARGIN + 2 * CELL):
            scene.line((at, MARGIN), (at, SIZE - MARGIN), 5, "faint")
            scene.line((MARGIN, at), (SIZE - MARGIN, at), 5, "faint")
        for cell in range(CELLS):
            x, y = middle(cell)
            if holds(s.crosses, cell):
                for slope in (25, -25):
                    scene.line((x - 25, y - slope), (x + 25, y + slope), 11, "first")
            elif holds(s.noughts, cell):
                scene.disc((x, y), 32, "second")
                scene.disc((x, y), 21, "paper")
            elif not s.over:
                scene.targets[cell] = (x - 44, y - 44, x + 44, y + 44), f"row {cell // 3 + 1}, column {cell % 3 + 1}"
        for line in LINES.tolist():
            if line in (s.crosses & line, s.noughts & line):
                first, _, last = (middle(cell) for cell in range(CELLS) if holds(line, cell))
                scene.line(first, last, 6, "ink")
        return scene

    def text(self, s: State) -> str:
        """Empty cells show their numbers."""
        marks = ["X" if holds(s.crosses, c) else "O" if holds(s.noughts, c) else str(c) for c in range(CELLS)]
        rows = [" " + " | ".join(marks[start : start + 3]) for start in range(0, CELLS, 3)]
        return "\n---+---+---\n".join(rows) + f"\n{status(s, NAMES)}\n"
