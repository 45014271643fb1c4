"""Smooth shapes and text with Pillow, for the games' pictures."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from neuro_envs.rendering.scene import PALETTE, Point, Scene

OVERSAMPLING = 4
INK = PALETTE["ink"]
CAPTION_HEIGHT = 36
CAPTION_MIDDLE = 12  # below the scene
CAPTION_FONT_SIZE = 17


@cache
def font(size: int) -> Any:
    return ImageFont.load_default(size)


class Sketch:
    """A supersampled canvas, as Pillow does not smooth edges. Without a `background` it is transparent."""

    def __init__(self, width: int, height: int, background: str | None = None) -> None:
        size = (width * OVERSAMPLING, height * OVERSAMPLING)
        self._image = Image.new("RGB", size, background) if background else Image.new("RGBA", size)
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

    def text(self, centre: Point, size: float, words: str, colour: Any) -> None:
        x, y = (OVERSAMPLING * value for value in centre)
        self._draw.text((x, y), words, colour, font(round(OVERSAMPLING * size)), anchor="mm")

    def finish(self) -> Image.Image:
        return self._image.reduce(OVERSAMPLING)


def captioned(scene: Scene) -> np.ndarray:
    """A scene on paper, with its caption under it."""
    sketch = Sketch(round(scene.width), round(scene.height), PALETTE["paper"])
    for shape in scene.shapes:
        match shape:
            case ("box", colour, left, top, right, bottom, rounding):
                sketch.box((left, top, right, bottom), PALETTE[colour], rounding)
            case ("line", colour, x, y, x_end, y_end, width):
                sketch.line((x, y), (x_end, y_end), width, PALETTE[colour])
            case ("disc", colour, x, y, radius):
                sketch.disc((x, y), radius, PALETTE[colour])
            case ("text", colour, x, y, size, words):
                sketch.text((x, y), size, words, PALETTE[colour])
    drawn = sketch.finish()
    image = Image.new("RGB", (drawn.width, drawn.height + CAPTION_HEIGHT), PALETTE["paper"])
    image.paste(drawn)
    centre = (drawn.width / 2, drawn.height + CAPTION_MIDDLE)
    ImageDraw.Draw(image).text(centre, scene.caption, INK, font(CAPTION_FONT_SIZE), anchor="mm")
    return np.array(image)
