"""The compiled step, as the single and the vector environment run it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from neuro_envs.backends.base import Backend, Dialect, Kernel
from neuro_envs.backends.compiler import Array, State, rule
from neuro_envs.core.game import Rules
from neuro_envs.core.rng import open_episode

# What a launch does to each state before it reports on it.
PLAY_OR_RESTART = 0  # step, or begin the next episode if this one has ended
PLAY = 1  # step, unless the episode has ended
RESTART = 2  # begin the next episode if this one has ended
RESET = 3  # begin an episode where the action is not 0, with the script that the state names
REPLY = 4  # play a python_opponent's move where one is awaited
LOOK = 5  # nothing

NO_LIMIT = 2**31 - 1

# The rows of a launch's boolean results. The last is written only for games with a mask.
FLAGS = 4
TERMINATED, TRUNCATED, SUCCESS, ILLEGAL = range(FLAGS)


@cache
def advance_rule(rules: Rules) -> Callable[..., None]:
    """The rule `advance(s, order, action, limit, table, scripts)`, which carries out one order."""
    start = rules.start
    step = rules.step

    @rule
    def begin(s: State, table: Array, scripts: Array) -> None:
        open_episode(s)
        s.steps = 0
        s.reward = 0
        s.over = s.success = s.illegal = s.waiting = False
        start(s, table, scripts)

    @rule
    def advance(s: State, order: int, action: int, limit: int, table: Array, scripts: Array) -> None:
        ended = s.over | (s.steps >= limit)
        if order <= PLAY and not ended:
            s.steps += 1
            s.reward = 0
        elif order != REPLY or not s.waiting:
            restarts = ended and (order == PLAY_OR_RESTART or order == RESTART)
            if restarts:
                s.script = 0
            if restarts or (order == RESET and action != 0):
                begin(s, table, scripts)
            elif order == PLAY:
                s.reward = 0
            return
        step(s, action, table, scripts)

    return advance


def _store_rule(count: int) -> Callable[..., None]:
    """The rule that puts `count` values of mixed types into as many arrays: a loop, unrolled."""
    if count == 0:
        return rule(lambda arrays, i, values: None)
    store_others = _store_rule(count - 1)
    last = count - 1

    @rule
    def store(arrays: tuple[Array, ...], i: int, values: tuple[Any, ...]) -> None:
        store_others(arrays, i, values)
        arrays[last][i] = values[last]

    return store


def step_body(rules: Rules, dialect: Dialect) -> Callable[[int, Any], None]:
    """The rule that advances game `i` of a batch and writes its row of every result."""
    advance = advance_rule(rules)
    store = _store_rule(len(rules.info_types))
    seen = rules.observation
    width = rules.actions * rules.masked
    describe = rules.info
    observe = dialect.row_filler(seen.write, seen.size, seen.dtype)
    write_mask = dialect.row_filler(rules.mask, width, np.int8)
    scratch = dialect.scratch
    row = dialect.row
    copies_state = dialect.copies_state
    as_state = dialect.state_view(rules.state)
    words = rules.words

    @rule
    def body(i: int, args: Any) -> None:
        count, order, limit, states, table, scripts, actions, observations, masks, rewards, flags, info = args
        stored = row(states, i, words)
        if copies_state:
            copy = scratch(words, np.int64)
            for k in range(words):
                copy[k] = stored[k]
            s = as_state(copy)
        else:
            s = as_state(stored)
        advance(s, order, actions[i], limit, table, scripts)
        observe(s, observations, i, count)
        write_mask(s, masks, i, count)
        store(info, i, describe(s))
        rewards[i] = s.reward
        row(flags, TERMINATED, count)[i] = s.over
        row(flags, TRUNCATED, count)[i] = s.steps >= limit
        row(flags, SUCCESS, count)[i] = s.success
        if width > 0:
            row(flags, ILLEGAL, count)[i] = s.illegal
        if copies_state:
            for k in range(words):
                stored[k] = copy[k]

    return body


@cache
def step_kernel(rules: Rules, backend: Backend) -> Kernel:
    return backend.kernel(step_body(rules, backend.dialect))


@cache
def restore_kernel(rules: Rules, backend: Backend) -> Kernel:
    """Sets each state to the position that an observation shows."""
    restore = rules.observation.restore
    size = rules.observation.size
    words = rules.words
    as_state = backend.dialect.state_view(rules.state)
    row = backend.dialect.row
    assert restore is not None

    @rule
    def body(i: int, args: Any) -> None:
        states, observations = args
        restore(as_state(row(states, i, words)), row(observations, i, size))

    return backend.kernel(body)


@cache
def advice_kernel(rules: Rules, backend: Backend) -> Kernel:
    """Asks a built-in player for its move in each game that is running."""
    advise = rules.advise
    as_state = backend.dialect.state_view(rules.state)
    row = backend.dialect.row
    words = rules.words
    assert advise is not None

    @rule
    def body(i: int, args: Any) -> None:
        states, player, table, actions = args
        s = as_state(row(states, i, words))
        actions[i] = 0 if s.over else advise(s, player, table)

    return backend.kernel(body)
