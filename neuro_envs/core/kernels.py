"""The compiled step that all environments share, and the other kernels that run over a batch of states."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from neuro_envs.backends.base import Backend, Kernel, Primitives
from neuro_envs.backends.compiler import Array, State, rule
from neuro_envs.core.game import Rules, always
from neuro_envs.core.rng import open_episode

# The modes of the step kernel: what it does to each state before it writes the results.
PLAY_OR_RESTART = 0  # step, or begin the next episode if this one has ended
PLAY = 1  # step, unless the episode has ended
RESTART = 2  # begin the next episode if this one has ended
RESET = 3  # begin an episode where the action is not 0, with the reset data that the state names
REPLY = 4  # play a Python opponent's move where one is awaited
OBSERVE = 5  # change nothing

NO_LIMIT = 2**31 - 1  # as a step limit: the most that the int32 `s.steps` can count

# The rows of a launch's boolean results. The last is written only for games with a mask.
FLAGS = 4
TERMINATED, TRUNCATED, SUCCESS, ILLEGAL = range(FLAGS)


@rule
def has_ended(s: State, limit: int) -> bool:
    return s.over | (s.steps >= limit)


@rule
def count_step(s: State) -> None:
    """What comes before a game's own `step`."""
    s.steps += 1
    s.reward = 0


@rule
def clear_header(s: State) -> None:
    """What comes before a game's own `start`."""
    open_episode(s)
    s.steps = 0
    s.reward = 0
    s.over = s.success = s.illegal = s.waiting = False


@cache
def advance_rule(rules: Rules) -> Callable[..., None]:
    """The rule `advance(s, mode, action, limit, table, reset_data)`, which does to one state what `mode` says."""
    start = rules.start
    step = rules.step

    @rule
    def advance(s: State, mode: int, action: int, limit: int, table: Array, reset_data: Array) -> None:
        ended = has_ended(s, limit)
        # Every path that plays falls through to one call of `step`, so that it is inlined only once.
        if mode <= PLAY and not ended:  # PLAY or PLAY_OR_RESTART
            count_step(s)
        elif mode != REPLY or not s.waiting:
            restarts = ended and (mode == PLAY_OR_RESTART or mode == RESTART)
            if restarts:
                s.reset_offset = 0
            if restarts or (mode == RESET and action != 0):
                clear_header(s)
                start(s, table, reset_data)
            elif mode == PLAY:
                s.reward = 0
            return
        step(s, action, table, reset_data)

    return advance


def _store_rule(count: int) -> Callable[..., None]:
    """The rule that does `arrays[k][i] = values[k]` for each k. Recursion unrolls the loop, as the types differ."""
    if count == 0:
        return rule(lambda arrays, i, values: None)
    store_others = _store_rule(count - 1)
    last = count - 1

    @rule
    def store(arrays: tuple[Array, ...], i: int, values: tuple[Any, ...]) -> None:
        store_others(arrays, i, values)
        arrays[last][i] = values[last]

    return store


@cache
def results_rule(rules: Rules, primitives: Primitives) -> Callable[..., None]:
    """The rule that writes the reward, the flags and the info of game `i`."""
    store = _store_rule(len(rules.info_types))
    get_info = rules.info
    masked = rules.masked
    row = primitives.row

    @rule
    def write_results(s: State, i: int, count: int, limit: int, rewards: Array, flags: Array, info: Any) -> None:
        store(info, i, get_info(s))
        rewards[i] = s.reward
        row(flags, TERMINATED, count)[i] = s.over
        row(flags, TRUNCATED, count)[i] = s.steps >= limit
        row(flags, SUCCESS, count)[i] = s.success
        if masked:
            row(flags, ILLEGAL, count)[i] = s.illegal

    return write_results


def step_body(rules: Rules, primitives: Primitives) -> Callable[[int, Any], None]:
    """The rule that advances game `i` of a batch and writes its row of every result."""
    advance = advance_rule(rules)
    write_results = results_rule(rules, primitives)
    observation = rules.observation
    mask_width = rules.actions * rules.masked
    observe = primitives.row_writer(observation.write, observation.size, observation.dtype)
    write_mask = primitives.row_writer(rules.mask, mask_width, np.int8)
    scratch = primitives.scratch
    row = primitives.row
    copy_state_locally = primitives.copy_state_locally
    as_state = primitives.state_view(rules.state)
    words = rules.words

    @rule
    def body(i: int, args: Any) -> None:
        count, mode, limit, states, table, reset_data, actions, observations, masks, rewards, flags, info = args
        stored = row(states, i, words)
        if copy_state_locally:
            copy = scratch(words, np.int64)
            for k in range(words):
                copy[k] = stored[k]
            s = as_state(copy)
        else:
            s = as_state(stored)
        advance(s, mode, actions[i], limit, table, reset_data)
        observe(s, observations, i, count)
        write_mask(s, masks, i, count)
        write_results(s, i, count, limit, rewards, flags, info)
        if copy_state_locally:
            for k in range(words):
                stored[k] = copy[k]

    return body


@cache
def set_position_kernel(rules: Rules, backend: Backend) -> Kernel:
    """Sets each state to the position that an observation shows."""
    restore = rules.observation.restore
    size = rules.observation.size
    words = rules.words
    as_state = backend.primitives.state_view(rules.state)
    row = backend.primitives.row
    assert restore is not None

    @rule
    def body(i: int, args: Any) -> None:
        states, observations = args
        restore(as_state(row(states, i, words)), row(observations, i, size))

    return backend.kernel(body)


@cache
def stats_kernel(rules: Rules, backend: Backend) -> Kernel:
    write_stats = rules.stats
    count = len(rules.stat_names)
    as_state = backend.primitives.state_view(rules.state)
    row = backend.primitives.row
    words = rules.words

    @rule
    def body(i: int, args: Any) -> None:
        states, stats = args
        write_stats(as_state(row(states, i, words)), row(stats, i, count))

    return backend.kernel(body)


@cache
def skipping_forced_steps(rules: Rules) -> Rules:
    """The rules with a step that plays on to the next choice, and adds up the rewards on the way."""
    single_step = rules.step
    has_choice = rules.has_choice

    @rule
    def step(s: State, action: int, table: Array, reset_data: Array) -> None:
        total = np.float32(0)
        while True:
            single_step(s, action, table, reset_data)
            total += s.reward
            if s.over or has_choice(s):
                break
            action = 0
            s.reward = 0
            s.steps += 1
        s.reward = total

    return rules if has_choice is always else replace(rules, step=step, is_routine=None)


@cache
def opponent_move_kernel(rules: Rules, backend: Backend) -> Kernel:
    """Asks a built-in player for its move in each game that is running."""
    opponent_move = rules.opponent_move
    as_state = backend.primitives.state_view(rules.state)
    row = backend.primitives.row
    words = rules.words
    assert opponent_move is not None

    @rule
    def body(i: int, args: Any) -> None:
        states, player, table, actions = args
        s = as_state(row(states, i, words))
        actions[i] = 0 if s.over else opponent_move(s, player, table)

    return backend.kernel(body)
