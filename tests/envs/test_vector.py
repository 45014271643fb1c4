"""The vector environment, against Gymnasium's own over our single environments."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

from neuro_envs import UsageError
from support import FLAT, IDS, VARIANTS, assert_same, make_vec, mostly_legal_actions, over, play_both


def pair(env_id, count, mode, **options):
    native = gym.make_vec(env_id, count, autoreset_mode=mode, **options)
    return native, gym.make_vec(env_id, count, "sync", vector_kwargs={"autoreset_mode": mode}, **options)


@over(VARIANTS)
@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_equals_sync_vector_env(env_id, options, mode):
    native, sync = pair(env_id, 5, mode, **options)
    assert (native.observation_space, native.action_space) == (sync.observation_space, sync.action_space)
    assert native.metadata["autoreset_mode"] is mode
    play_both(native, sync, 200, seed=11)


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_step_limit_and_a_list_of_seeds_work_as_in_sync_vector_env(env_id, mode):
    play_both(*pair(env_id, 3, mode, max_episode_steps=3), 30, seed=[5, 2**64 + 1, 0])


def test_each_environment_keeps_its_given_course_for_one_episode():
    native, sync = pair(IDS[0], 3, AutoresetMode.NEXT_STEP)
    for envs in (native, sync):
        envs.reset(seed=0)
        for repeat in range(30):
            chosen = np.arange(3) == repeat % 2
            envs.reset(options={"reset_mask": chosen, "course": [*FLAT, *[30] * repeat]})
    assert len(native.stepper.reset_data) < 100  # the replaced courses are gone
    for _ in range(600):
        assert_same(native.step(np.zeros(3, int)), sync.step(np.zeros(3, int)))


@pytest.mark.parametrize("env_id", IDS)
def test_results_do_not_depend_on_batch_size_or_threads(env_id):
    large, small, rng = gym.make_vec(env_id, 30_000), gym.make_vec(env_id, 7), np.random.default_rng(0)
    large.reset(seed=0)
    small.reset(seed=30_000 - 7)
    for _ in range(100):
        actions = mostly_legal_actions(rng, small, {})
        *results, _ = large.step(np.resize(actions, 30_000 + 7 - 30_000 % 7)[-30_000:])
        assert_same([result[-7:] for result in results], small.step(actions)[:4])


@pytest.mark.parametrize("env_id", IDS)
def test_gymnasiums_vector_wrappers_give_the_same_on_both(env_id):
    results = []
    for envs in pair(env_id, 4, AutoresetMode.NEXT_STEP):
        envs = wrappers.RecordEpisodeStatistics(envs)
        envs = wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.FlattenObservation(envs)))
        listed = wrappers.DictInfoToList(wrappers.ClipReward(envs, -5, 5))
        listed.reset(seed=0)
        steps = [listed.step(np.zeros(4, int)) for _ in range(150)]
        episodes = [
            (info["episode"]["r"], info["episode"]["l"]) for step in steps for info in step[4] if "episode" in info
        ]
        results.append(([step[:4] for step in steps], np.array(episodes)))
    assert len(results[0][1])
    assert_same(*results)


def test_arrays_that_the_caller_still_views_are_not_used_again():
    envs = make_vec("jump-runner-3", 4096)
    envs.reset(seed=0)
    views, copies = [], []
    for _ in range(20):
        views.append(envs.step(np.ones(4096, int))[0][5])
        copies.append(views[-1].copy())
    assert_same(views, copies)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 2, 0], r"action 2 is not from 0 to 1 \(environment 1\)"),
        ([0, 0, -1], "action -1 is not from"),
        ([0.0, 1.0, 0.0], "whole numbers"),
        ([0, 1], r"shape \(3,\)"),
        ([[0, 1, 0]], r"shape \(3,\)"),
    ],
)
def test_bad_actions_raise_and_change_nothing(actions, message):
    envs = make_vec("jump-runner-1", 3)
    envs.reset(seed=0)
    before = envs.stepper.states.copy()
    with pytest.raises(UsageError, match=message):
        envs.step(actions)
    assert_same(envs.stepper.states, before)


def test_actions_of_any_integer_type_and_layout_are_taken():
    import torch

    frozen = np.array([1, 0, 1])
    frozen.flags.writeable = False
    forms = [[1, 0, 1], frozen, frozen.astype(np.uint8), frozen.astype(">i8"), frozen > 0, frozen.repeat(2)[::2]]
    envs = make_vec("jump-runner-1", 3)
    for actions in (*forms, torch.tensor([1, 0, 1])):
        envs.reset(seed=0)
        assert envs.step(actions)[4]["score"].tolist() == [1, 2, 1]


def test_the_action_on_a_next_step_reset_is_ignored():
    envs = make_vec("jump-runner-1", 1, max_episode_steps=1)
    first, _ = envs.reset(seed=0)
    envs.step([0])
    assert_same(envs.step([99])[0], first)


def test_without_autoreset_an_ended_episode_cannot_be_stepped():
    envs = make_vec("jump-runner-1", 2, max_episode_steps=1, autoreset_mode="Disabled")
    envs.reset(seed=0)
    envs.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step([0, 0])


@pytest.mark.parametrize(
    "options",
    [{"num_envs": 0}, {"num_envs": 2**40}, {"device": "tpu"}, {"autoreset_mode": "soon"}, {"render_mode": "x"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        gym.make_vec(IDS[0], **options)


def test_it_renders_each_environment():
    envs = make_vec("jump-runner-1", 2, render_mode="rgb_array")
    envs.reset(seed=0)
    assert [picture.shape for picture in envs.render()] == [(300, 600, 3)] * 2


def test_a_million_runners_fit_in_half_a_gigabyte():
    make_vec("jump-runner-3", 1).reset()
    tracemalloc.start()
    envs = make_vec("jump-runner-3", 10**6)
    result = envs.reset(seed=0)
    for _ in range(5):
        result = envs.step(np.zeros(10**6, int))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(result[0]) == 10**6
    assert peak < 2**29
