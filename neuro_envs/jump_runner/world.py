"""The runner's dimensions, physical constants and state. Lengths are hundredths of a pixel, and y points down."""

import numpy as np

from neuro_envs.backends.compiler import State, rule
from neuro_envs.core.game import state_type

PIXEL = 100
VIEW_WIDTH = 300 * PIXEL
VIEW_HEIGHT = 150 * PIXEL
BALL_SCREEN_X = 14750
RADIUS = 5 * PIXEL
SPEED = 4 * PIXEL  # in each frame
GRAVITY = 63
JUMP_SPEED = -720

SECTION_WIDTH = 40 * PIXEL
FLAG_WIDTH = 6 * PIXEL
FLAG_BOTTOM = 120 * PIXEL  # the flag hangs from the top of the view, so a ball in a dip runs under it

# Heights are whole pixels. No ground is as high as the flag, so a height also tells which section that is.
FLAT = 40
FLAG = 120
MAX_HEIGHT = 100
LEAD_IN = 8  # flat sections at the start of every course

# A state holds only the sections that can be in view. The next is drawn when the ball enters a new one.
HERE = 4
AHEAD = 4
IN_VIEW = HERE + 1 + AHEAD

STATE = state_type(
    ("x", np.int32),  # of the ball's centre, in the world
    ("y", np.int32),
    ("v", np.int32),  # vertical speed
    ("ground", np.int32),  # the y that the ball will land at
    ("section", np.int32),  # the one under the ball's front
    ("left", np.int32),  # its left edge
    ("right", np.int32),
    ("length", np.int32),  # ground sections in the course
    ("score", np.int32),
    ("jumps", np.int32),
    ("presses", np.int32),  # those that started no jump too
    ("frame_skip", np.int32),
    ("heights", np.int8, (IN_VIEW,)),  # `section` is at index HERE; 0 beyond the end of the world
    ("jumping", np.bool_),
    ("has_jumped", np.bool_),
    ("level", np.int8),
    ("terrace_width", np.int8),  # level 4: of the newest terrace, in sections
    ("terrace_left", np.int8),  # how many of those are still to come
    ("terrace_step", np.int8),  # how much higher the next terrace is
)


@rule
def top(height: int) -> int:
    return VIEW_HEIGHT - height * PIXEL


@rule
def width(height: int) -> int:
    return FLAG_WIDTH if height == FLAG else SECTION_WIDTH


@rule
def upper_edge(height: int) -> int:
    """Of a section's rectangle. For the flag this is not `top`, which is what the ball's rules see."""
    return 0 if height == FLAG else top(height)


@rule
def lower_edge(height: int) -> int:
    return FLAG_BOTTOM if height == FLAG else VIEW_HEIGHT


@rule
def can_jump(s: State) -> bool:
    return (not s.jumping) & (s.y == s.ground)


@rule
def view_left(s: State) -> int:
    """The screen x at which `s.heights[0]` begins."""
    left = s.left - s.x + BALL_SCREEN_X
    for k in range(HERE):
        left -= width(s.heights[k])
    return left
