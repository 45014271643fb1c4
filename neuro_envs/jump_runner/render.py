"""Pictures and text of the runner."""

from collections.abc import Iterator
from functools import cache, lru_cache
from math import cos, sin

import numpy as np
from PIL import Image, ImageDraw

from neuro_envs.backends.compiler import State
from neuro_envs.jump_runner import world
from neuro_envs.jump_runner.observations import OBSERVATIONS
from neuro_envs.jump_runner.rules import info
from neuro_envs.rendering.drawing import INK, Sketch, font
from neuro_envs.rendering.scene import PALETTE, Scene
from neuro_envs.rendering.viewer import Viewer

ZOOM = 2
WIDTH = ZOOM * world.VIEW_WIDTH // world.PIXEL
HEIGHT = ZOOM * world.VIEW_HEIGHT // world.PIXEL

SKY_TOP = (120, 190, 240)
SKY_BOTTOM = (232, 245, 250)
GRASS = PALETTE["grass"]
SOIL = PALETTE["soil"]
CORAL = PALETTE["first"]
HILLS = ((8, "#bddbea", 150, 34), (4, "#a3cfc6", 196, 22))  # slowness, colour, mean y, amplitude
BALL_POSES = 12  # in one turn
CACHED_SPRITES = 64  # of each kind; pasting one is far quicker than drawing it again

# The hills of a scene are discs that scroll round.
SCENE_HILLS = 4
HILL_SPACING = 300
HILL_SLOWNESS = 6


def on_screen(length: int) -> int:
    return int(length) * ZOOM // world.PIXEL


@cache
def _sky() -> Image.Image:
    blend = np.linspace(0, 1, HEIGHT // 10).repeat(10)[:, None, None]
    colours = (1 - blend) * SKY_TOP + blend * SKY_BOTTOM
    sky = Image.fromarray(np.broadcast_to(colours, (HEIGHT, WIDTH, 3)).astype(np.uint8))
    sketch = Sketch(WIDTH, HEIGHT)
    sketch.disc((505, 72), 24, "#fff3bf")
    for x, y in ((95, 84), (330, 56), (470, 96)):
        for dx, dy, radius in ((0, 0, 11), (18, -7, 17), (39, -2, 13), (53, 3, 8)):
            sketch.disc((x + dx, y + dy), radius, "white")
        sketch.box((x, y, x + 53, y + 11), "white")
    picture = sketch.finish()
    sky.paste(picture, mask=picture)
    return sky


@cache
def _skyline(colour: str, level: int, amplitude: int) -> tuple[Image.Image, int]:
    """The strip in which the hills meet the sky, and its top. Below it they are solid, and need no blending.

    It is two periods wide, so that any window onto it is seamless.
    """
    x = np.arange(0, 2 * WIDTH + 1, 4)
    angle = 2 * np.pi * x / WIDTH
    y = level + amplitude * (0.7 * np.sin(2 * angle + level) + 0.4 * np.sin(5 * angle))
    top = int(y.min())
    height = int(y.max()) + 1 - top
    sketch = Sketch(2 * WIDTH, height)
    sketch.polygon([(0, height), *zip(x.tolist(), (y - top).tolist(), strict=True), (2 * WIDTH, height)], colour)
    return sketch.finish(), top


@lru_cache(CACHED_SPRITES)
def _ground(width: int, top: int) -> Image.Image:
    height = HEIGHT - top
    image = Image.new("RGB", (width, height), SOIL)
    draw = ImageDraw.Draw(image)
    for row, y in enumerate(range(height - 14, 16, -22)):
        for x in range(10 + 20 * (row % 2), width - 8, 40):
            draw.rounded_rectangle((x, y, x + 9, y + 4), 2, "#7a563e")
    draw.rectangle((0, 0, width, 9), "#4a9d55")
    draw.rectangle((0, 0, width, 6), GRASS)
    return image


@lru_cache(CACHED_SPRITES)
def _score_mask(score: int) -> Image.Image:
    mask = Image.new("L", (140, 32))
    ImageDraw.Draw(mask).text((14, 9), f"Score {score}", fill=255, font=font(16))
    return mask


@cache
def _ball(pose: int) -> Image.Image:
    radius = on_screen(world.RADIUS)
    angle = 2 * np.pi * pose / BALL_POSES
    sketch = Sketch(2 * radius, 2 * radius)
    sketch.disc((radius, radius), radius, "#b93423")
    sketch.disc((radius, radius), radius - 1.5, CORAL)
    sketch.disc((radius + 4.5 * np.cos(angle), radius + 4.5 * np.sin(angle)), 2.6, "white")
    return sketch.finish()


def _sections(s: State) -> Iterator[tuple[int, int, int]]:
    """The height of each section in view, and its left and right on the screen."""
    left = on_screen(world.view_left(s))
    for height in s.heights:
        right = left + on_screen(world.width(height))
        yield height or world.FLAT, left, right
        left = right
    if left < WIDTH:  # the flag is narrow, so with it in view the sections end before the picture does
        yield world.FLAT, left, WIDTH


def _flag_squares(left: int, right: int) -> Iterator[tuple[tuple[int, int, int, int], bool]]:
    side = (right - left) // 2
    for row, column in np.ndindex(on_screen(world.FLAG_BOTTOM) // side, 2):
        x = left + column * side
        y = row * side
        yield (x, y, x + side, y + side), (row + column) % 2 == 1


def _ending(s: State) -> str:
    return ("passed" if s.success else "crashed") if s.over else ""


class RunnerViewer(Viewer):
    def __init__(self, measured: int = 0) -> None:
        self._measured = measured  # sections ahead that the observation tells of

    def scene(self, s: State) -> Scene:
        """Plainer than `picture`, as the page draws many at once, sixty times a second."""
        score, progress = info(s)
        scene = Scene(WIDTH, HEIGHT, f"Score {score}, {_ending(s) or f'{progress:.0%}'}", figure=2)
        scene.box((0, 0, WIDTH, HEIGHT), "sky")
        for hill in range(SCENE_HILLS):
            x = (HILL_SPACING * hill - on_screen(s.x) // HILL_SLOWNESS) % (SCENE_HILLS * HILL_SPACING)
            scene.disc((x - HILL_SPACING, 380 + 30 * (hill % 2)), 230, "hill")
        ball = on_screen(world.BALL_SCREEN_X), on_screen(s.y)
        if self._measured > 0:
            scene.sights.append(ball)
        for k, (height, left, right) in enumerate(_sections(s)):
            if height == world.FLAG:
                for corners, dark in _flag_squares(left, right):
                    scene.box(corners, "ink" if dark else "paper")
            else:
                top = on_screen(world.top(height))
                scene.box((left, top, right + 1, HEIGHT), "soil")
                scene.box((left - 0.5, top, right + 1, top + 9), "grass")
                if 0 < k - world.HERE <= self._measured:
                    scene.sights.append((left, top))
        angle = s.x / world.SPEED * 2 * np.pi / BALL_POSES
        scene.disc(ball, on_screen(world.RADIUS), "first")
        scene.disc((round(ball[0] + 4.5 * cos(angle), 1), round(ball[1] + 4.5 * sin(angle), 1)), 2.6, "paper")
        return scene

    def picture(self, s: State) -> np.ndarray:
        image = _sky().copy()
        for slowness, colour, level, amplitude in HILLS:
            skyline, top = _skyline(colour, level, amplitude)
            image.paste(skyline, (-(on_screen(s.x) // slowness % WIDTH), top), skyline)
            image.paste(colour, (0, top + skyline.height, WIDTH, HEIGHT))
        draw = ImageDraw.Draw(image)
        for height, left, right in _sections(s):
            if height == world.FLAG:
                for (x, y, x_end, y_end), dark in _flag_squares(left, right):
                    draw.rectangle((x, y, x_end - 1, y_end - 1), INK if dark else "white")
            else:
                top = on_screen(world.top(height))
                image.paste(_ground(right - left, top), (left, top))
        ball = _ball(int(s.x) // world.SPEED % BALL_POSES)
        image.paste(ball, (on_screen(world.BALL_SCREEN_X - world.RADIUS), on_screen(s.y - world.RADIUS)), ball)
        score, progress = info(s)
        image.paste(INK, (0, 0), _score_mask(int(score)))
        draw.rounded_rectangle((WIDTH - 134, 15, WIDTH - 14, 23), 4, fill="white")
        draw.rounded_rectangle((WIDTH - 134, 15, WIDTH - 126 + round(112 * progress), 23), 4, fill=CORAL)
        if s.over:
            draw.rounded_rectangle((110, 40, 250, 84), 22, INK)
            draw.text((180, 62), "Passed!" if s.success else "Crashed", "white", font(24), anchor="mm")
        return np.array(image)

    def text(self, s: State) -> str:
        grid = OBSERVATIONS["grid"]
        cells: np.ndarray = np.empty(grid.size, grid.dtype)
        grid.write(s, cells)
        ground, ball = cells.reshape(grid.shape)
        rows = np.where(ball, "()", np.where(ground, "##", "  "))
        score, progress = info(s)
        return "\n".join([f"score {score}  progress {progress:.0%}  {_ending(s)}".rstrip(), *map("".join, rows)]) + "\n"
