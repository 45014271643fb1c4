"""The four ways to see the runner."""

import numpy as np

from neuro_envs.backends.compiler import Array, State, int32, rule
from neuro_envs.core.game import Observation
from neuro_envs.jump_runner.world import (
    AHEAD,
    BALL_SCREEN_X,
    FLAG,
    FLAT,
    HERE,
    IN_VIEW,
    JUMP_SPEED,
    PIXEL,
    RADIUS,
    SECTION_WIDTH,
    VIEW_HEIGHT,
    VIEW_WIDTH,
    can_jump,
    lower_edge,
    top,
    upper_edge,
    view_left,
    width,
)

PHASE, ALTITUDE, CLIMB, CAN_JUMP, CLEARANCE, STEPS = range(6)  # the features; there are AHEAD steps
FEATURE_NAMES = ("phase", "altitude", "climb", "can jump", "clearance", *(f"step {k + 1}" for k in range(AHEAD)))
CLASSIC_NAMES = ("ball y", "zero", "next x", "next top", "next bottom", "jumping", "half", "on ground")
FEATURE_LIMIT = 3  # for any course; on the levels, features seldom pass 1
MIDDLE_Y = 90 * PIXEL
HEIGHT_UNIT = 50 * PIXEL
STEP_UNIT = 60  # the largest step on any level

# The two pictures: the side of a cell, and in "pixels" the grey levels.
GRID_CELL = 10 * PIXEL
PIXELS_CELL = 2 * PIXEL
GROUND_GREY = 127
BALL_GREY = 255


@rule
def ratio(amount: int, unit: int) -> np.float32:
    """One rounding on integers, so that every device gets the same bits."""
    return np.float32(int32(amount)) * np.float32(1 / unit)


@rule
def features(s: State, out: Array) -> None:
    on_ground = can_jump(s)
    underside = s.y + RADIUS
    out[PHASE] = ratio(s.x + RADIUS - s.left - SECTION_WIDTH // 2, SECTION_WIDTH // 2)
    out[ALTITUDE] = ratio(MIDDLE_Y - s.y, HEIGHT_UNIT)
    out[CLIMB] = ratio(s.v * (not on_ground), 2 * JUMP_SPEED)
    out[CAN_JUMP] = ratio(2 * on_ground - 1, 1)
    out[CLEARANCE] = ratio(top(ground_height(s, 0)) - underside, HEIGHT_UNIT)
    for k in range(AHEAD):
        out[STEPS + k] = ratio(ground_height(s, k + 1) - ground_height(s, k), STEP_UNIT)


@rule
def ground_height(s: State, ahead: int) -> int:
    """The flag shows as flat ground, so that reaching it takes no skill of its own."""
    height = s.heights[HERE + ahead]
    return FLAT if height == FLAG else height


@rule
def classic(s: State, out: Array) -> None:
    """The original's inputs, as in `CLASSIC_NAMES`. Its saved networks rely on the two constants, which were bugs."""
    coming = s.heights[HERE + 1]
    out[0] = ratio(s.y, VIEW_HEIGHT)
    out[1] = 0
    out[2] = ratio(s.right + width(coming) - s.x, VIEW_WIDTH - BALL_SCREEN_X)
    out[3] = ratio(upper_edge(coming), VIEW_HEIGHT)
    out[4] = ratio(lower_edge(coming), VIEW_HEIGHT)
    out[5] = 1 if s.jumping else 0
    out[6] = 0.5
    out[7] = 1 if s.y == s.ground else 0


@rule
def first_cell(position: int, cell: int, cells: int) -> int:
    """The first cell whose middle is at or after `position`."""
    return min(max((position + cell // 2 - 1) // cell, 0), cells)


@rule
def paint(s: State, out: Array, cell: int, ground_ink: int, ball_ink: int, ball_plane: int) -> None:
    """Ink the cells whose middle lies in a shape. The flag and the ball get a cell even where none does."""
    rows = VIEW_HEIGHT // cell
    columns = VIEW_WIDTH // cell
    for k in range((1 + ball_plane) * rows * columns):
        out[k] = 0
    left = view_left(s)
    for k in range(IN_VIEW):
        height = s.heights[k]
        right = left + width(height)
        start = first_cell(left, cell, columns)
        stop = first_cell(right, cell, columns)
        if height == FLAG and 0 <= left < VIEW_WIDTH:
            stop = min(max(stop, start + 1), columns)
        for row in range(first_cell(upper_edge(height), cell, rows), first_cell(lower_edge(height), cell, rows)):
            for column in range(start, stop):
                out[np.uint64(row * columns + column)] = ground_ink
        left = right
    plane = ball_plane * rows * columns
    out[plane + s.y // cell * columns + BALL_SCREEN_X // cell] = ball_ink
    for row in range(first_cell(s.y - RADIUS, cell, rows), first_cell(s.y + RADIUS, cell, rows)):
        for column in range((BALL_SCREEN_X - RADIUS) // cell, (BALL_SCREEN_X + RADIUS) // cell + 1):
            dx = column * cell + cell // 2 - BALL_SCREEN_X
            dy = row * cell + cell // 2 - s.y
            if dx * dx + dy * dy <= RADIUS * RADIUS:
                out[plane + row * columns + column] = ball_ink


@rule
def grid(s: State, out: Array) -> None:
    paint(s, out, GRID_CELL, 1, 1, 1)


@rule
def pixels(s: State, out: Array) -> None:
    paint(s, out, PIXELS_CELL, GROUND_GREY, BALL_GREY, 0)


OBSERVATIONS = {
    "features": Observation(features, (STEPS + AHEAD,), -FEATURE_LIMIT, FEATURE_LIMIT, names=FEATURE_NAMES),
    "classic": Observation(classic, (len(CLASSIC_NAMES),), 0, 1, names=CLASSIC_NAMES),
    "grid": Observation(grid, (2, VIEW_HEIGHT // GRID_CELL, VIEW_WIDTH // GRID_CELL), 0, 1),
    "pixels": Observation(pixels, (VIEW_HEIGHT // PIXELS_CELL, VIEW_WIDTH // PIXELS_CELL, 1), 0, BALL_GREY, np.uint8),
}
