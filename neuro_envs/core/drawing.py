"""Smooth shapes and text with Pillow, for the games' pictures."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]
OVERSAMPLING = 4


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

    def box(self, corners: tuple[float, float, float, float], colour: Any) -> None:
        self._draw.rectangle([OVERSAMPLING * value for value in corners], colour)

    def polygon(self, points: Iterable[Point], colour: Any) -> None:
        self._draw.polygon([(OVERSAMPLING * x, OVERSAMPLING * y) for x, y in points], colour)

    def finish(self) -> Image.Image:
        return self._image.reduce(OVERSAMPLING)
