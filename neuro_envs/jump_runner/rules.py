"""The runner's rules, frame for frame those of Dion Beetson's browser game.

Conditions that differ from ball to ball use `&` and `pick`: in a batch, a branch on them is mispredicted.
"""

from neuro_envs.backends.compiler import Array, State, pick, rule
from neuro_envs.jump_runner.levels import course_length, scroll
from neuro_envs.jump_runner.world import (
    BALL_SCREEN_X,
    FLAG,
    FLAT,
    GRAVITY,
    HERE,
    IN_VIEW,
    JUMP_SPEED,
    LEAD_IN,
    PIXEL,
    RADIUS,
    SECTION_WIDTH,
    SPEED,
    can_jump,
    lower_edge,
    top,
    upper_edge,
    width,
)

RUN, JUMP = range(2)

# Rewards, which are for learning.
SECTION_REWARD = 1
PASS_REWARD = 10

# The original game's score, which `info` reports.
SECTION_SCORE = 1
OBSTACLE_SCORE = 4
PASS_SCORE = 40
PRESS_COST = 1


@rule
def start(s: State, table: Array, reset_data: Array) -> None:
    """The position after the original's first frame."""
    s.x = BALL_SCREEN_X + SPEED
    s.y = s.ground = top(FLAT) - RADIUS
    s.v = 0
    s.jumping = s.has_jumped = False
    s.section = (s.x + RADIUS) // SECTION_WIDTH
    s.left = s.section * SECTION_WIDTH
    s.right = s.left + SECTION_WIDTH
    s.score = SECTION_SCORE
    s.jumps = s.presses = 0
    s.length = course_length(s, reset_data)
    s.terrace_width = LEAD_IN
    s.terrace_left = 0
    s.terrace_step = 0
    for k in range(IN_VIEW):
        s.heights[k] = FLAT


@rule
def step(s: State, action: int, table: Array, reset_data: Array) -> None:
    frame(s, action == JUMP, reset_data)
    if s.frame_skip > 1:
        for _ in range(s.frame_skip - 1):
            if not s.over:
                frame(s, False, reset_data)


@rule
def frame(s: State, pressed: bool, reset_data: Array) -> None:
    stays = stays_in_section(s)
    s.x += SPEED
    if stays:
        collide(s, s.heights[HERE], s.left)
    else:
        collide(s, s.heights[HERE + 1], s.right)
        if not s.over:
            enter_next_section(s, reset_data)
    if not s.over:
        follow_ground(s)
        press(s, pressed)
        fly(s)


@rule
def stays_in_section(s: State) -> bool:
    """Whether the ball's front will be over the same section after the next frame."""
    return s.x + SPEED + RADIUS < s.right


@rule
def collide(s: State, height: int, left: int) -> None:
    """End the episode if the ball touches this section. The original measures from a pixel above the centre."""
    y = s.y - PIXEL
    if y + RADIUS < upper_edge(height):
        return
    dx = max(left - s.x, 0)
    dy = max(max(upper_edge(height) - y, y - lower_edge(height)), 0)
    if dx * dx + dy * dy <= RADIUS * RADIUS:
        s.over = True
        s.success = height == FLAG
        s.score += PASS_SCORE * s.success
        s.reward += PASS_REWARD * s.success


@rule
def enter_next_section(s: State, reset_data: Array) -> None:
    height = s.heights[HERE + 1]
    s.score += SECTION_SCORE + OBSTACLE_SCORE * (height != s.heights[HERE])
    s.reward += SECTION_REWARD * (height != FLAG)
    s.left = s.right
    s.right += width(height)
    scroll(s, reset_data)


@rule
def follow_ground(s: State) -> None:
    """Update the y at which the ball will rest, and let a ball that has rolled off an edge fall."""
    height = s.heights[HERE]
    rest = top(height) - RADIUS
    in_flight_above = s.jumping & (rest > s.y)
    over_an_edge = (not s.jumping) & (s.x >= s.left) & (top(height) > s.y + RADIUS // 2)
    s.ground = pick(in_flight_above | over_an_edge, rest, s.ground)
    if (not s.jumping) & (s.ground > s.y):
        # Before its first jump the ball has no speed to fall with, and drops at once.
        if s.has_jumped and s.y + s.v + GRAVITY < s.ground:
            s.v += GRAVITY
            s.y += s.v
        else:
            s.y = s.ground


@rule
def press(s: State, pressed: bool) -> None:
    s.score = max(s.score - PRESS_COST * pressed, 0)
    s.presses += pressed
    if pressed & can_jump(s):
        s.jumps += 1
        s.jumping = s.has_jumped = True
        s.v = JUMP_SPEED


@rule
def fly(s: State) -> None:
    s.v += GRAVITY * s.jumping
    s.y += s.v * s.jumping
    lands = s.jumping & (s.y > s.ground - s.v)
    s.y = pick(lands, s.ground, s.y)
    s.jumping &= not lands


@rule
def has_choice(s: State) -> bool:
    """In the middle of a jump, a press costs a point of score and changes nothing else."""
    return not s.jumping


@rule
def is_routine(s: State, action: int) -> bool:
    """Skipping frames, and drawing a new section, both take a loop."""
    return (s.frame_skip <= 1) & stays_in_section(s)


@rule
def info(s: State) -> tuple[int, float]:
    """Score and progress."""
    return s.score, 1.0 if s.success else s.section / (s.length + 2)


STATS = ("jumps", "presses", "score", "progress")


@rule
def stats(s: State, out: Array) -> None:
    score, progress = info(s)
    out[0] = s.jumps
    out[1] = s.presses
    out[2] = score
    out[3] = progress
