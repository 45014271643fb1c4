"""The single environment, over every registered id."""

import copy
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from neuro_envs import UsageError
from support import IDS, VARIANTS, assert_same, make, over


def play(env, seed, steps=60):
    rng, results = np.random.default_rng(seed), []
    for _ in range(steps):
        results.append(env.step(rng.choice(np.flatnonzero(env.unwrapped.action_masks()))))
        if results[-1][2]:
            results.append(env.reset())
    return results


@over(VARIANTS)
def test_gymnasiums_checker_has_nothing_to_say(env_id, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(env_id, **options).unwrapped)


@over(VARIANTS)
def test_observations_stay_in_their_space_and_only_the_last_step_tells_of_success(env_id, options):
    env = gym.make(env_id, **options)
    env.reset(seed=0)
    for result in play(env, 0, 400):
        assert result[0] in env.observation_space
        assert ("is_success" in result[-1]) == (len(result) == 5 and result[2])


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_plays_on_alike_and_apart(env_id, duplicate):
    env = gym.make(env_id)
    env.reset(seed=3)
    play(env, 0, 3)
    twin = duplicate(env)
    assert_same(play(twin, 1, 200), play(env, 1, 200))


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("action", [-1, 10**30, 1000, 0.5, "0", None, [0, 1]])
def test_a_bad_action_raises_and_changes_nothing(env_id, action):
    env = gym.make(env_id)
    env.reset(seed=0)
    before = env.unwrapped.state
    with pytest.raises(UsageError, match="action must be a whole number from 0 to"):
        env.step(action)
    assert env.unwrapped.state == before


@pytest.mark.parametrize("env_id", IDS)
def test_stepping_needs_a_running_episode(env_id):
    env = gym.make(env_id)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    while not env.step(0)[2]:
        pass
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize("env_id", IDS)
def test_pictures_and_text_follow_the_game(env_id):
    for mode, kind in (("rgb_array", np.ndarray), ("ansi", str)):
        env = gym.make(env_id, render_mode=mode)
        env.reset(seed=0, options={"unknown": "is ignored"})
        first = env.render()
        while not env.step(env.unwrapped.action_masks().argmax())[2]:
            pass
        assert isinstance(first, kind)
        assert not np.array_equal(first, env.render())


def test_an_unknown_option_is_named():
    with pytest.raises(UsageError, match=r"unknown option 'colour'.*observation"):
        make("jump-runner-1", colour="red")


def test_unseeded_environments_differ():
    first, second = make("jump-runner-4"), make("jump-runner-4")
    first.reset()
    second.reset()
    assert first.unwrapped.course != second.unwrapped.course


def test_importing_loads_nothing_heavy_and_playing_needs_no_torch():
    code = """
import sys, gymnasium, neuro_envs
assert not {"torch", "numba", "PIL", "pygame"} & set(sys.modules)
gymnasium.make("NeuroEnvs/JumpRunnerLevel1-v0").reset()
assert neuro_envs.jump_runner.solve([40] * 8)
assert not {"torch", "PIL", "pygame"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
