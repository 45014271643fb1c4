"""Vector instructions across games give what the scalar rules give."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import neuro_envs
from neuro_envs import kit
from neuro_envs.backends.columns import BLOCK, has_wide_vectors, read_rows, write_rows
from neuro_envs.backends.compiler import Compiled
from neuro_envs.core.blocks import STREAM_BYTES, suits_blocks
from neuro_envs.core.kernels import PLAY_OR_RESTART
from neuro_envs.core.stepper import Stepper
from support import assert_same, make_vec, play_both

pytestmark = pytest.mark.skipif(not has_wide_vectors(), reason="no AVX-512")

GAMES = BLOCK + 3  # a full block and a short one


@pytest.mark.parametrize(("width", "dtype"), [(1, np.float32), (7, np.int8), (12, np.int32)])
def test_the_transposes_are_numpys(width, dtype):
    def there_and_back(rows, columns, again):
        read_rows(columns, rows, width)
        write_rows(columns, again, width)

    rows = np.random.default_rng(0).integers(-100, 100, (BLOCK, width)).astype(dtype)
    columns = np.zeros((width, BLOCK), dtype)
    again = np.zeros_like(rows)
    Compiled(there_and_back).call(rows, columns, again)
    assert_same((columns, again), (rows.T, rows))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("name", "options", "reset_options"),
    [
        ("jump-runner-4", {}, None),
        ("jump-runner-3", {"max_episode_steps": 25}, None),
        ("tic-tac-toe", {"opponent": None, "max_episode_steps": 6}, {"moves": [4, 0]}),
        ("tic-tac-toe", {"opponent": None, "observation": "grid", "illegal_move": "random"}, None),
    ],
)
def test_a_block_plays_like_single_environments(name, options, reset_options, mode):
    env_id = neuro_envs.resolve(name)
    native = gym.make_vec(env_id, GAMES, autoreset_mode=mode, **options)
    sync = gym.make_vec(env_id, GAMES, "sync", vector_kwargs={"autoreset_mode": mode}, **options)
    assert suits_blocks(native.game.rules)
    play_both(native, sync, 100, seed=3, options=reset_options)


def test_a_batch_too_large_for_the_caches_plays_like_a_small_one():
    large = make_vec("tic-tac-toe", 2**16, opponent=None)
    small = make_vec("tic-tac-toe", GAMES, opponent=None)
    assert large.reset(seed=0)[0].nbytes > STREAM_BYTES
    small.reset(seed=0)
    moves = np.random.default_rng(0).random((9, large.num_envs)).argsort(axis=0)  # no cell twice
    for actions in moves:
        assert_same(large.step(actions)[0][:GAMES], small.step(actions[:GAMES])[0])


@kit.rule
def start(s, table, reset_data):
    s.total = reset_data[0]


@kit.rule
def step(s, action, table, reset_data):
    for _ in range(action):
        s.total += kit.below(s, 5)
    s.reward = s.total
    s.over = s.total > 9


@kit.rule
def observe_with_noise(s, out):
    out[0] = s.total + kit.below(s, 100) / 100


def test_wrong_hints_change_no_result():
    plain = kit.Rules(
        kit.state_type(("total", np.int32)), 3, start, step, kit.Observation(observe_with_noise, (1,), 0, 99)
    )
    hinted = replace(
        plain, is_routine=kit.rule(lambda s, action: action != 1), has_routine_start=kit.rule(lambda s: s.total > 10)
    )
    actions = np.random.default_rng(0).integers(3, size=(30, GAMES))

    def play(rules, reset_data):
        games = Stepper(kit.Game(rules, kit.new_state(rules.state), None, default_reset_data=reset_data), GAMES)
        return [games.reset(0), *(games.step(row, PLAY_OR_RESTART) for row in actions)]

    for reset_data in ((), (7, 7)):
        for ours, theirs in zip(play(hinted, reset_data), play(plain, reset_data), strict=True):
            assert_same(ours._replace(flags=ours.flags[:-1]), theirs._replace(flags=theirs.flags[:-1]))  # no ILLEGAL
