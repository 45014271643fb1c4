"""The runner's oracle: a search over the real rules for a way through a course."""

from typing import Any

import numpy as np

from neuro_envs.backends.compiler import Array, Compiled, State, rule
from neuro_envs.core.reset_data import pack_reset_data
from neuro_envs.jump_runner import rules
from neuro_envs.jump_runner.levels import checked_course
from neuro_envs.jump_runner.world import SECTION_WIDTH, SPEED, STATE, VIEW_HEIGHT

FRAMES_PER_SECTION = SECTION_WIDTH // SPEED
MAX_DEAD_ENDS = 64  # remembered for each frame; no course has been seen to need a third of these


def _search(states: Array, reset_data: Array, actions: Array, dead_ends: Array, dead_end_counts: Array) -> int:
    """Depth-first search, running before jumping. Returns the number of frames, or 0 if there is no way."""
    rules.start(states[0], reset_data, reset_data)  # the runner has no table, so any array will do
    t = 0
    actions[0] = -1
    while t >= 0:
        s = states[t]
        if actions[t] == (rules.JUMP if rules.has_choice(s) else rules.RUN):  # all tried: backtrack
            if not s.jumping and dead_end_counts[t] < MAX_DEAD_ENDS:
                dead_ends[t, dead_end_counts[t]] = _ball_key(s)
                dead_end_counts[t] += 1
            t -= 1
            continue
        actions[t] += 1
        states[t + 1] = s
        s = states[t + 1]
        rules.frame(s, actions[t] == rules.JUMP, reset_data)
        if s.success:
            return t + 1
        alive = not s.over
        if alive and not s.jumping:
            for k in range(dead_end_counts[t + 1]):
                alive &= dead_ends[t + 1, k] != _ball_key(s)
        if alive:
            t += 1
            actions[t] = -1
    return 0


@rule
def _ball_key(s: State) -> int:
    """All that the future depends on at a given frame, between jumps, as one number."""
    return ((s.v * VIEW_HEIGHT + s.y) * VIEW_HEIGHT + s.ground) * 2 + s.has_jumped


_SEARCH = Compiled(_search)


def solve(heights: Any) -> list[int] | None:
    """One action for each frame that together pass the course, or None if nothing does."""
    course = checked_course(heights)
    frames = (len(course) + 2) * FRAMES_PER_SECTION
    actions = np.empty(frames, np.int8)
    dead_ends = np.empty((frames, MAX_DEAD_ENDS), np.int64)
    counts = np.zeros(frames, np.int32)
    length = _SEARCH.call(np.zeros(frames, STATE), pack_reset_data(course), actions, dead_ends, counts)
    return actions[:length].tolist() if length else None
