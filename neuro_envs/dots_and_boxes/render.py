"""Pictures and text of the board."""

import numpy as np

from neuro_envs.backends.compiler import State
from neuro_envs.dots_and_boxes.examples import prediction_image
from neuro_envs.dots_and_boxes.observations import edge_places
from neuro_envs.dots_and_boxes.rules import DRAWN
from neuro_envs.rendering.scene import Point, Scene
from neuro_envs.rendering.viewer import Viewer, status

LONGER_SIDE = 400
SMALLEST_BOX = 32
NARROWEST = 300
MARGIN = 20
NAMES = ("Red", "Blue")


def caption(s: State) -> str:
    return f"Red {s.owners.count(1)}, Blue {s.owners.count(-1)}. {status(s, NAMES)}"


class BoxesViewer(Viewer):
    def scene(self, s: State) -> Scene:
        box = 2 * max(LONGER_SIDE // max(s.rows, s.cols, 4) // 2, SMALLEST_BOX // 2)
        width = max(s.cols * box + 2 * MARGIN, NARROWEST)
        scene = Scene(width, s.rows * box + 2 * MARGIN, caption(s))
        left = (width - s.cols * box) / 2

        def dot(row: float, column: float) -> Point:
            return left + column * box, MARGIN + row * box

        for number, owner in enumerate(s.owners):
            if owner:
                (x, y) = dot(*divmod(number, s.cols))
                gap = box / 9
                scene.box((x + gap, y + gap, x + box - gap, y + box - gap), "first" if owner > 0 else "second", gap)
        for edge, place in enumerate(edge_places(s.rows, s.cols)):
            row, column = divmod(place, 2 * s.cols + 1)
            colour, weight = ("newest" if edge == s.last else "ink", 13) if s.edges[edge] == DRAWN else ("faint", 40)
            scene.line(dot(row // 2, column // 2), dot((row + 1) // 2, (column + 1) // 2), box / weight, colour)
            if s.edges[edge] != DRAWN and not s.over:
                (x, y) = dot(row / 2, column / 2)
                reach = min(box / 4, MARGIN)
                name = f"{'down' if row % 2 else 'right'} from the dot in row {row // 2 + 1}, column {column // 2 + 1}"
                scene.targets[edge] = (x - reach, y - reach, x + reach, y + reach), name
        for row, column in np.ndindex(s.rows + 1, s.cols + 1):
            scene.disc(dot(row, column), box / 12, "ink")
        return scene

    def prediction(self, s: State, probabilities: np.ndarray) -> np.ndarray:
        return prediction_image(s, probabilities)

    def text(self, s: State) -> str:
        """Free edges show their numbers."""
        cells = np.full((2 * s.rows + 1, 2 * s.cols + 1), " + ", "U5")
        cells[1::2, 1::2] = np.array([" ", "R", "B"])[s.owners[:-1]].reshape(s.rows, s.cols)
        for edge, place in enumerate(edge_places(s.rows, s.cols)):
            line = "-----" if place // cells.shape[1] % 2 == 0 else "|"
            cells.flat[place] = line if s.edges[edge] == DRAWN else str(edge)
        rows = ["".join(cell.center(5 if k % 2 else 3) for k, cell in enumerate(row)).rstrip() for row in cells]
        return "\n".join([*rows, caption(s)]) + "\n"
