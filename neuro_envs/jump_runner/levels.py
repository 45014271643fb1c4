"""Courses: the four generated levels, and courses that the caller gives."""

import reprlib
from typing import Any

import numpy as np

from neuro_envs.backends.compiler import Array, State, rule
from neuro_envs.core.reset_data import reset_data_item, reset_data_length
from neuro_envs.core.rng import below
from neuro_envs.errors import UsageError
from neuro_envs.jump_runner.world import AHEAD, FLAG, FLAT, IN_VIEW, LEAD_IN, MAX_HEIGHT

LEVELS = (1, 2, 3, 4)
BLOCKS, DIPS, BOTH, TERRACES = LEVELS
LENGTHS = np.array([68, 108, 109, 258])  # sections in each level
MAX_LENGTH = 10_000  # of a course that the caller gives
NEWEST = IN_VIEW - 1  # the index in `s.heights` of the section that was drawn last

# Levels 1 to 3. Each section draws a number of tenths, and has an obstacle if that is low and there is room.
BLOCK = 70
DIP = 10
FIRST_OBSTACLE = LEAD_IN + 3  # levels 1 and 2: the earliest section that can have one
OBSTACLE_TENTHS = 3
BOTH_OPENING = np.array([1, FLAT, FLAT, BLOCK])  # level 3 always begins so
BOTH_DIP_TENTHS = 1
BOTH_BLOCK_TENTHS = 3

# Level 4.
TERRACE_STEPS = np.array([-60, -30, -20, -10, 10, 20, 30])
TERRACE_WIDTHS = np.array([1, 1, 1, 1, 2])  # mostly too narrow to land on and jump again at leisure
LOWEST_TERRACE = 10
WIDEST_TERRACE = 2
HIGHEST_STEP = 30


@rule
def course_length(s: State, reset_data: Array) -> int:
    given = reset_data_length(s, reset_data)
    return given if given > 0 else LENGTHS[s.level - 1]


@rule
def scroll(s: State, reset_data: Array) -> None:
    """Move on by one section, and draw the one that comes into view."""
    s.section += 1
    height = next_height(s, s.section + AHEAD, reset_data)
    for k in range(NEWEST):
        s.heights[k] = s.heights[k + 1]
    s.heights[NEWEST] = height


@rule
def next_height(s: State, index: int, reset_data: Array) -> int:
    if index >= s.length:  # the flag, one flat section behind it, and then nothing
        return FLAG if index == s.length else FLAT if index == s.length + 1 else 0
    if reset_data_length(s, reset_data) > 0:
        return reset_data_item(s, reset_data, index)
    if s.level == TERRACES:
        return next_terrace_height(s, s.length - index)
    tenths = below(s, 10)
    two_flat = s.heights[NEWEST] == FLAT and s.heights[NEWEST - 1] == FLAT
    if s.level == BOTH:
        if index < LEAD_IN + len(BOTH_OPENING):
            return BOTH_OPENING[index - LEAD_IN]
        if tenths < BOTH_DIP_TENTHS:
            return DIP if two_flat else FLAT
        three_flat = two_flat and s.heights[NEWEST - 2] == FLAT
        return BLOCK if tenths < BOTH_DIP_TENTHS + BOTH_BLOCK_TENTHS and three_flat else FLAT
    if index >= FIRST_OBSTACLE and two_flat and tenths < OBSTACLE_TENTHS:
        return BLOCK if s.level == BLOCKS else DIP
    return FLAT


@rule
def next_terrace_height(s: State, sections_left: int) -> int:
    """Level 4. A terrace's width is drawn with the step that ends it, so that the two always fit."""
    height = s.heights[NEWEST]
    if s.terrace_left == 0:
        arrival = s.terrace_step
        width_before = s.terrace_width
        height += arrival
        # The course ends high enough that no ball can run under the flag.
        lowest = LOWEST_TERRACE if sections_left > 3 * WIDEST_TERRACE else FLAT
        fits = False
        while not fits:
            s.terrace_step = TERRACE_STEPS[below(s, len(TERRACE_STEPS))]
            s.terrace_left = s.terrace_width = TERRACE_WIDTHS[below(s, len(TERRACE_WIDTHS))]
            in_range = lowest <= height + s.terrace_step <= MAX_HEIGHT
            fits = in_range and passable(width_before, arrival, s.terrace_width, s.terrace_step)
    s.terrace_left -= 1
    return height


@rule
def passable(width_before: int, arrival: int, width: int, departure: int) -> bool:
    """One section is too short to land on and climb from, unless the terrace before it helps with both."""
    return width > 1 or departure < 0 or (width_before > 1 and arrival + departure <= HIGHEST_STEP)


def checked_course(heights: Any) -> np.ndarray:
    """`heights` as an array, if they make a valid course."""
    try:
        length = len(heights)
        course = np.asarray(heights) if LEAD_IN <= length <= MAX_LENGTH else None
    except (TypeError, ValueError):
        raise UsageError(f"a course is a list of heights, not {reprlib.repr(heights)}") from None
    if course is None:
        raise UsageError(f"a course has {LEAD_IN} to {MAX_LENGTH:,} heights, not {length:,}")
    if course.ndim != 1 or course.dtype.kind not in "iuf":
        raise UsageError(f"a course is a list of heights, not {reprlib.repr(heights)}")
    bad = ~((course >= 1) & (course <= MAX_HEIGHT) & (course == np.floor(course)))
    if bad.any():
        where = int(bad.argmax())
        raise UsageError(
            f"a course's heights are whole numbers from 1 to {MAX_HEIGHT}, but section {where} is {course[where]}"
        )
    if (course[:LEAD_IN] != FLAT).any():
        raise UsageError(f"a course starts with {LEAD_IN} sections of height {FLAT}, not {course[:LEAD_IN].tolist()}")
    return course.astype(np.int16)
