"""Smooth shapes and text with Pillow, for the games' pictures."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from neuro_envs.core.compiler import State

Point = tuple[float, float]
OVERSAMPLING = 4
PAPER, INK, FAINT = "#faf8f3", "#1f3447", "#d9d4c7"
PLAYER_COLOURS = ("#f2543d", "#2f86d6")
CAPTION_HEIGHT = 36


@cache
def font(size: int) -> Any:
    return ImageFont.load_default(size)


class Sketch:
    """A transparent picture that is drawn large and then shrunk, because Pillow does not smooth edges."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGBA", (width * OVERSAMPLING, height * OVERSAMPLING))
        self._draw = ImageDraw.Draw(self._image)

    def disc(self, centre: Point, radius: float, colour: Any) -> None:
        x, y, r = (OVERSAMPLING * value for value in (*centre, radius))
        self._draw.ellipse((x - r, y - r, x + r - 1, y + r - 1), colour)

    def box(self, corners: tuple[float, float, float, float], colour: Any, rounding: float = 0) -> None:
        self._draw.rounded_rectangle([OVERSAMPLING * value for value in corners], OVERSAMPLING * rounding, colour)

    def line(self, start: Point, end: Point, width: float, colour: Any) -> None:
        self._draw.line([OVERSAMPLING * value for value in (*start, *end)], colour, round(OVERSAMPLING * width))
        for point in (start, end):
            self.disc(point, width / 2, colour)

    def polygon(self, points: Iterable[Point], colour: Any) -> None:
        self._draw.polygon([(OVERSAMPLING * x, OVERSAMPLING * y) for x, y in points], colour)

    def finish(self) -> Image.Image:
        return self._image.reduce(OVERSAMPLING)


def captioned(board: Sketch, caption: str) -> np.ndarray:
    """A board on paper, with a line of text under it."""
    drawn = board.finish()
    image = Image.new("RGB", (drawn.width, drawn.height + CAPTION_HEIGHT), PAPER)
    image.paste(drawn, mask=drawn)
    ImageDraw.Draw(image).text((drawn.width / 2, drawn.height + 12), caption, INK, font(17), anchor="mm")
    return np.array(image)


def status(s: State, names: tuple[str, str]) -> str:
    """Where a two-player game stands."""
    if s.illegal:
        return f"{names[s.turn]} forfeits"
    if s.over:
        return f"{names[s.lead < 0]} wins" if s.lead else "Draw"
    return f"{names[s.turn]} to move"
