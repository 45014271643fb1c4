"""The CPU's step kernel for games with routine steps: vector instructions across a block of games.

LLVM vectorises a loop over games only if no other loop is inside it. A game's `is_routine` marks the steps that reach
none. Under that condition LLVM drops the rest of the rules as dead code, and turns the remaining branches into
selects. The other games of the block then take the scalar path. Both paths run the same rules, so the results do not
depend on what `is_routine` says.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from neuro_envs.backends.base import Primitives
from neuro_envs.backends.columns import (
    BLOCK,
    first_lane,
    read_lane,
    read_rows,
    stream_rows,
    write_lane,
    write_rows,
    zero_lanes,
)
from neuro_envs.backends.compiler import Array, cpu_rule, int64
from neuro_envs.backends.memory import CACHE_LINE
from neuro_envs.core.game import Rules
from neuro_envs.core.kernels import PLAY, PLAY_OR_RESTART, clear_header, count_step, has_ended, results_rule, step_body

MAX_COLUMNS = 32  # of a state, an observation or a mask. Wider rows do not fit in the registers.
PROBES = 4  # how many of a block's games are asked, to see whether vectors are worth their transposes
STREAM_BYTES = 2**22  # the observations of a larger batch go straight to memory
EVERY_LANE = -1  # as a set of bits

# In place of an action:
NOTHING = -1  # the vector step must leave the game alone
NEW_EPISODE = -2


def suits_blocks(rules: Rules) -> bool:
    widths = (_state_columns(rules), rules.observation.size, rules.actions * rules.masked)
    is_narrow = np.dtype(rules.observation.dtype).itemsize <= np.dtype(np.float32).itemsize
    return rules.is_routine is not None and max(widths) <= MAX_COLUMNS and is_narrow


def _state_columns(rules: Rules) -> int:
    """A state is transposed as int32 words, whatever its fields."""
    return rules.state.itemsize // np.dtype(np.int32).itemsize


def _vector_step(rules: Rules, primitives: Primitives) -> Callable[[int, Any], int]:
    """The rule that plays a full block's routine steps, and returns the other games as a set of bits.

    Those keep their states, and get results that mean nothing.
    """
    is_routine = rules.is_routine
    assert is_routine is not None
    has_routine_start = rules.has_routine_start
    start = rules.start
    step = rules.step
    write_results = results_rule(rules, primitives)
    observe = rules.observation.write
    write_mask = rules.mask
    scratch = primitives.scratch
    row = primitives.row
    as_state = primitives.state_view(rules.state)
    choices = rules.actions
    words = rules.words
    fields = _state_columns(rules)
    inputs = rules.observation.size
    input_type = rules.observation.dtype
    mask_width = rules.actions * rules.masked
    state_numbers = BLOCK * fields
    input_numbers = BLOCK * inputs
    mask_numbers = BLOCK * mask_width
    stream_count = STREAM_BYTES // (inputs * np.dtype(input_type).itemsize)

    @cpu_rule
    def vector_step(block: int, args: Any) -> int:
        count, mode, limit, states, table, reset_data, actions, observations, masks, rewards, flags, info = args
        state_rows = row(states, block, BLOCK * words)
        state_columns = scratch(state_numbers, np.int32)
        observation_columns = scratch(input_numbers, input_type)
        mask_columns = scratch(mask_numbers, np.int8)
        copy = scratch(words, np.int64)
        seen = scratch(inputs, input_type)
        mask = scratch(mask_width, np.int8)
        played = scratch(BLOCK, np.int8)
        s = as_state(copy)
        read_rows(state_columns, state_rows, fields)

        # An empty list that the compiler can see, so that it drops the loops over reset data.
        no_reset_data = scratch(1, np.int16)
        no_reset_data[0] = 0
        once_ended = NEW_EPISODE if mode == PLAY_OR_RESTART and reset_data[0] == 0 else NOTHING

        # The widest number that a loop loads or stores sets its number of lanes. So those of 64 bits get own loops.
        narrow_actions = scratch(BLOCK, np.int32)
        for lane in range(BLOCK):
            read_lane(state_columns, copy, fields, lane)
            action = row(actions, block, BLOCK)[lane]
            while_running = action if 0 <= action < choices else NOTHING
            narrow_actions[lane] = once_ended if has_ended(s, limit) else while_running

        for lane in range(BLOCK):
            read_lane(state_columns, copy, fields, lane)
            # Values left from the last lane would make each lane depend on the one before.
            for k in range(inputs):
                seen[k] = 0
            for k in range(mask_width):
                mask[k] = 0
            action = int64(narrow_actions[lane])
            is_played = True
            if 0 <= action < choices and is_routine(s, action):
                count_step(s)
                step(s, action, table, reset_data)
            elif action == NEW_EPISODE and has_routine_start(s):
                s.reset_offset = 0
                clear_header(s)
                start(s, table, no_reset_data)
            else:
                is_played = False
            if is_played:
                observe(s, seen)
                write_mask(s, mask)
            played[lane] = is_played
            write_lane(state_columns, copy, fields, lane)
            write_lane(observation_columns, seen, inputs, lane)
            write_lane(mask_columns, mask, mask_width, lane)

        for lane in range(BLOCK):
            read_lane(state_columns, copy, fields, lane)
            write_results(s, block * BLOCK + lane, count, limit, rewards, flags, info)

        write_rows(state_columns, state_rows, fields)
        write_rows(mask_columns, row(masks, block, mask_numbers), mask_width)
        left = zero_lanes(played)
        observation_rows = row(observations, block, input_numbers)
        # Non-temporal stores do not read the old lines first, which pays if no cache could hold them anyway.
        if count >= stream_count and left == 0 and observations.ctypes.data % CACHE_LINE == 0:
            stream_rows(observation_columns, observation_rows, inputs)
        else:
            write_rows(observation_columns, observation_rows, inputs)
        return left

    return vector_step


def block_body(rules: Rules, primitives: Primitives) -> Callable[[int, Any], None]:
    """The rule that does what `step_body` does, for all the games of one block. The last block may be short."""
    is_routine = rules.is_routine
    assert is_routine is not None
    choices = rules.actions
    vector_step = _vector_step(rules, primitives)
    scalar_step = step_body(rules, primitives)
    row = primitives.row
    as_state = primitives.state_view(rules.state)
    words = rules.words

    @cpu_rule
    def seems_routine(first: int, states: Array, actions: Array) -> bool:
        found = False
        for i in range(first, first + PROBES):
            found |= 0 <= actions[i] < choices and is_routine(as_state(row(states, i, words)), actions[i])
        return found

    @cpu_rule
    def body(block: int, args: Any) -> None:
        count, mode, _, states, _, _, actions = args[:7]
        first = block * BLOCK
        size = min(count - first, BLOCK)
        left = EVERY_LANE if size == BLOCK else (1 << size) - 1  # a bit set, as a branch on each game is mispredicted
        if size == BLOCK and mode <= PLAY and seems_routine(first, states, actions):
            left = vector_step(block, args)
        while left != 0:
            scalar_step(first + first_lane(left), args)
            left &= left - 1

    return body
