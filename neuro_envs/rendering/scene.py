"""A position as a list of shapes, which Pillow and the dashboard's page both draw. Colours are names in `PALETTE`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

Point = tuple[float, float]
Corners = tuple[float, float, float, float]

PALETTE = {
    "paper": "#faf8f3",
    "ink": "#1f3447",
    "faint": "#d9d4c7",
    "first": "#f2543d",
    "second": "#2f86d6",
    "newest": "#f0a020",
    "likely": "#8fd9a8",
    "sky": "#c3e2f6",
    "hill": "#a9d2d4",
    "grass": "#62bd69",
    "soil": "#8b6449",
}

# The discs of `show_probabilities`. Their sizes are fractions of the target's side, which is capped.
MIN_SHOWN_PROBABILITY = 0.005  # less would read as 0%
MAX_TARGET_SIDE = 64
MIN_RADIUS = 0.27
RADIUS_GROWTH = 0.23  # from probability 0 to 1
FONT_SIZE = 0.32


@dataclass
class Scene:
    """Shapes in the order of drawing. Coordinates are pixels from the top left."""

    width: float
    height: float
    caption: str
    shapes: list[tuple[Any, ...]] = field(default_factory=list)  # (kind, colour, numbers...)
    targets: dict[int, tuple[Corners, str]] = field(default_factory=dict)  # where each legal action is, and its name
    sights: list[Point] = field(default_factory=list)  # what the observation measures
    figure: int = 0  # how many of the last shapes draw the player; the dashboard overlays those of many games

    def box(self, corners: Corners, colour: str, rounding: float = 0) -> None:
        self.shapes.append(("box", colour, *corners, rounding))

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        self.shapes.append(("disc", colour, *centre, radius))

    def line(self, start: Point, end: Point, width: float, colour: str) -> None:
        self.shapes.append(("line", colour, *start, *end, width))

    def text(self, centre: Point, size: float, words: str, colour: str = "ink") -> None:
        self.shapes.append(("text", colour, *centre, size, words))

    def show_probabilities(self, probabilities: np.ndarray) -> None:
        """A disc on each likely move, with its percentage."""
        for action, ((left, top, right, bottom), _) in self.targets.items():
            if (chance := float(probabilities[action])) >= MIN_SHOWN_PROBABILITY:
                centre = ((left + right) / 2, (top + bottom) / 2)
                size = min(right - left, bottom - top, MAX_TARGET_SIDE)
                self.disc(centre, size * (MIN_RADIUS + RADIUS_GROWTH * chance**0.5), "likely")
                self.text(centre, size * FONT_SIZE, f"{100 * chance:.0f}")
