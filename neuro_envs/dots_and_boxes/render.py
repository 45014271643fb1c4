"""Pictures and text of the board."""

import numpy as np

from neuro_envs.backends.compiler import State
from neuro_envs.dots_and_boxes.examples import prediction_image
from neuro_envs.dots_and_boxes.observations import edge_pixels
from neuro_envs.dots_and_boxes.rules import DRAWN
from neuro_envs.rendering.scene import Point, Scene
from neuro_envs.rendering.viewer import Viewer, status

NAMES = ("Red", "Blue")

# In pixels.
LONGER_SIDE = 400
SMALLEST_BOX = 32
LARGEST_BOX = 100
NARROWEST = 300
MARGIN = 20

# How many of each would fit in the side of a box.
GAPS_PER_BOX = 9
DOT_RADII_PER_BOX = 12
DRAWN_EDGES_PER_BOX = 13
FREE_EDGES_PER_BOX = 40


def caption(s: State) -> str:
    return f"Red {s.owners.count(1)}, Blue {s.owners.count(-1)}. {status(s, NAMES)}"


class BoxesViewer(Viewer):
    sides = NAMES

    def scene(self, s: State) -> Scene:
        box = min(max(LONGER_SIDE // max(s.rows, s.cols), SMALLEST_BOX), LARGEST_BOX)
        box -= box % 2  # even, so that the middles of edges lie on whole pixels
        width = max(s.cols * box + 2 * MARGIN, NARROWEST)
        scene = Scene(width, s.rows * box + 2 * MARGIN, caption(s))
        left = (width - s.cols * box) / 2

        def dot(row: float, column: float) -> Point:
            return left + column * box, MARGIN + row * box

        for number, owner in enumerate(s.owners):
            if owner:
                x, y = dot(*divmod(number, s.cols))
                gap = box / GAPS_PER_BOX
                scene.box((x + gap, y + gap, x + box - gap, y + box - gap), "first" if owner > 0 else "second", gap)
        for edge, pixel in enumerate(edge_pixels(s.rows, s.cols)):
            row, column = divmod(pixel, 2 * s.cols + 1)
            start = dot(row // 2, column // 2)
            end = dot((row + 1) // 2, (column + 1) // 2)
            if s.edges[edge] == DRAWN:
                scene.line(start, end, box / DRAWN_EDGES_PER_BOX, "newest" if edge == s.last else "ink")
            else:
                scene.line(start, end, box / FREE_EDGES_PER_BOX, "faint")
            if s.edges[edge] != DRAWN and not s.over:
                x, y = dot(row / 2, column / 2)
                across = min(box / 4, MARGIN)
                reach_x, reach_y = (across, box / 2) if row % 2 else (box / 2, across)
                name = f"{'down' if row % 2 else 'right'} from the dot in row {row // 2 + 1}, column {column // 2 + 1}"
                scene.targets[edge] = (x - reach_x, y - reach_y, x + reach_x, y + reach_y), name
        for row, column in np.ndindex(s.rows + 1, s.cols + 1):
            scene.disc(dot(row, column), box / DOT_RADII_PER_BOX, "ink")
        return scene

    def prediction(self, s: State, probabilities: np.ndarray) -> np.ndarray:
        return prediction_image(s, probabilities)

    def text(self, s: State) -> str:
        """Free edges show their numbers."""
        cells = np.full((2 * s.rows + 1, 2 * s.cols + 1), " + ", "U5")
        cells[1::2, 1::2] = np.array([" ", "R", "B"])[s.owners[:-1]].reshape(s.rows, s.cols)
        for edge, pixel in enumerate(edge_pixels(s.rows, s.cols)):
            line = "-----" if pixel // cells.shape[1] % 2 == 0 else "|"
            cells.flat[pixel] = line if s.edges[edge] == DRAWN else str(edge)
        rows = ["".join(cell.center(5 if k % 2 else 3) for k, cell in enumerate(row)).rstrip() for row in cells]
        return "\n".join([*rows, caption(s)]) + "\n"
