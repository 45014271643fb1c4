"""`np_random` and `np_random_seed`. CartPole runs through the same tests, to show that they ask for the convention."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from neuro_envs import UsageError
from support import assert_same, make, make_vec, play_both

NAMES = pytest.mark.parametrize("name", ["CartPole-v1", "jump-runner-4", "dots-and-boxes"])
SINGLE_OR_VECTOR = pytest.mark.parametrize("build", [make, lambda name: make_vec(name, 3)], ids=["single", "vector"])


def record(env, **reset):
    """The observations of several episodes."""
    seen = [env.reset(**reset)[0]]
    vector = isinstance(env, gym.vector.VectorEnv)
    for _ in range(200):
        masks = env.unwrapped.action_masks() if hasattr(env.unwrapped, "game") else np.ones((3, 2) if vector else 2)
        observation, _, terminated, *_ = env.step(masks.argmax(-1))
        seen.append(env.reset()[0] if not vector and terminated else observation)
    return np.array(seen)


@NAMES
@SINGLE_OR_VECTOR
@pytest.mark.parametrize("asked_first", [False, True])
def test_np_random_seed_replays_unseeded_episodes(name, build, asked_first):
    env = build(name)
    seed = env.np_random_seed if asked_first else None
    unseeded = record(env)
    assert_same(record(env, seed=seed or env.np_random_seed), unseeded)


@NAMES
@SINGLE_OR_VECTOR
def test_an_assigned_generator_decides_the_episodes_until_the_next_seed(name, build):
    env, other = build(name), build(name)
    seeded = record(other, seed=1)
    env.np_random = np.random.default_rng(5)
    other.np_random = np.random.default_rng(5)
    first = record(env)
    assert_same(record(other), first)
    assert env.np_random_seed == -1
    saved = copy.deepcopy(env.np_random)
    second = record(env)
    assert not np.array_equal(second, first)
    env.np_random = saved
    assert_same(record(env), second)
    assert_same(record(env, seed=1), seeded)


@NAMES
@SINGLE_OR_VECTOR
def test_copies_of_an_unused_environment_play_differently(name, build):
    env = build(name)
    assert not np.array_equal(record(copy.deepcopy(env)), record(copy.deepcopy(env)))


@SINGLE_OR_VECTOR
def test_a_refused_reset_keeps_the_seed(build):
    env = build("tic-tac-toe")
    env.reset(seed=1)
    with pytest.raises(UsageError):
        env.reset(seed=2, options={"moves": [0, 0]})
    assert env.np_random_seed == 1


@pytest.mark.parametrize("seed", [[7, 2**70, 0], [None, 3, None], np.int64(4)], ids=str)
def test_np_random_seed_replays_a_vector_environment_however_it_was_seeded(seed):
    envs = make_vec("dots-and-boxes", 3)
    first = record(envs, seed=seed)
    assert_same(record(make_vec("dots-and-boxes", 3), seed=envs.np_random_seed), first)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("shared", [False, True])
def test_assigned_generators_work_as_in_sync_vector_env(mode, shared):
    native = make_vec("tic-tac-toe", 3, autoreset_mode=mode)
    sync = make_vec("tic-tac-toe", 3, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode})
    for envs in (native, sync):
        envs.reset(seed=10)
        envs.reset(seed=20, options={"reset_mask": np.array([False, True, False])})
        assert envs.np_random_seed == envs.get_attr("np_random_seed") == (10, 21, 12)
        assert envs.get_attr("np_random")[1].random() == np.random.default_rng(21).random()
        generators = [np.random.default_rng(seed) for seed in range(3)]
        envs.set_attr("np_random", generators[0] if shared else generators)
    play_both(native, sync, 30, seed=[None, 4, None])
    assert native.np_random_seed == sync.np_random_seed == (-1, 4, -1)
