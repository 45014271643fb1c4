"""What users of Gymnasium, Stable-Baselines3 and PettingZoo expect of every environment, beyond stepping it."""

import copy
import inspect
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from pettingzoo.test.state_test import test_state as check_state
from pettingzoo.test.state_test import test_state_space as check_state_space

from neuro_envs import UsageError, make_game
from neuro_envs.adapters import pettingzoo
from neuro_envs.adapters.masks import VectorMaskInObservation
from neuro_envs.adapters.sb3 import make_vec_env
from neuro_envs.core.stepper import Stepper
from support import FLAT, assert_same, make, make_vec, mostly_legal_actions

RESET_OPTIONS = {
    "jump-runner-4": {"course": [*FLAT, 30, 30]},
    "tic-tac-toe": {"moves": [4]},
    "dots-and-boxes": {"moves": [0, 1]},
}
GAMES = pytest.mark.parametrize("name", RESET_OPTIONS)
COPIES = pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["deepcopy", "pickle"]
)


def play(envs, steps):
    rng = np.random.default_rng(0)
    return [envs.step(mostly_legal_actions(rng, envs, {"action_mask": envs.action_masks()})) for _ in range(steps)]


def first_legal(observations, masks):
    return masks.argmax(1)


@GAMES
def test_call_and_get_attr_answer_as_sync_vector_env_does(name):
    options = {"render_mode": "ansi", "max_episode_steps": 50}
    native, sync = make_vec(name, 3, **options), make_vec(name, 3, vectorization_mode="sync", **options)
    shared = ["action_space", "observation_space", "render_mode", "metadata"]
    for envs in (native, sync):
        with pytest.raises(gym.error.ResetNeeded):
            envs.get_attr("state")
        envs.reset(seed=0)
        envs.reset(options=RESET_OPTIONS[name] | {"reset_mask": np.array([False, True, False])})
        envs.step(np.ones(3, int))
        envs.set_attr("label", ["a", "b", "c"])
        with pytest.raises(AttributeError, match="colour"):
            envs.get_attr("colour")
    for attribute in (*shared, "state", "render", "label", *["course"] * ("runner" in name)):
        assert native.get_attr(attribute) == sync.get_attr(attribute)
    assert_same(native.call("action_masks"), sync.call("action_masks"))
    assert_same(native.call("observe_with", steps=3), sync.call("observe_with", steps=3))
    assert_same(gym.make(native.get_attr("spec")[0]).reset(seed=0), sync.envs[0].reset(seed=0))


def test_calls_that_could_have_no_effect_are_refused():
    envs = make_vec("tic-tac-toe", 2)
    with pytest.raises(UsageError, match="own reset"):
        envs.call("reset")
    with pytest.raises(UsageError, match=r"give opponent=\.\.\. to gym.make"):
        envs.set_attr("opponent", "perfect")
    with pytest.raises(UsageError, match="only np_random"):
        envs.set_attr("action_space", None)
    with pytest.raises(UsageError, match="list of 2"):
        envs.set_attr("label", [1, 2, 3])


@GAMES
@COPIES
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_copy_of_a_vector_environment_plays_on_alike_and_apart(name, duplicate, mode):
    envs = make_vec(name, 4, autoreset_mode=mode, max_episode_steps=20, render_mode="rgb_array")
    envs.reset(seed=0, options=RESET_OPTIONS[name])
    play(envs, 3)
    pictures, states = envs.render(), envs.get_attr("state")
    twin = duplicate(envs)
    assert_same(twin.render(), pictures)
    assert (twin.get_attr("state"), twin.observation_space) == (states, envs.observation_space)
    assert_same(play(twin, 50), play(envs, 50))


@COPIES
def test_a_copy_keeps_its_wrapper_its_python_opponent_and_its_generator(duplicate):
    envs = VectorMaskInObservation(make_vec("tic-tac-toe", 4, opponent=first_legal))
    envs.np_random = np.random.default_rng(0)
    envs.reset()
    assert_same(play(duplicate(envs), 20), play(envs, 20))


def test_a_pickle_holds_little_more_than_the_states():
    envs = make_vec("jump-runner-1", 200, observation="pixels")
    assert len(pickle.dumps(envs)) < len(pickle.dumps(envs.single_observation_space)) + 2 * envs.stepper.states.nbytes


@COPIES
def test_a_copy_of_the_sb3_adapter_plays_on_alike_and_apart(duplicate):
    def record(envs):
        steps = [envs.step(np.argmax(envs.env_method("action_masks"), 1)) for _ in range(20)]
        return [(*step[:3], [info.get("episode", {}).get("l", 0) for info in step[3]]) for step in steps]

    envs = make_vec_env("tic-tac-toe", 4, seed=0)
    envs.reset()
    record(envs)
    assert_same(record(duplicate(envs)), record(envs))


@COPIES
def test_a_copy_of_a_stepper_keeps_its_variants(duplicate):
    games = [make_game("dots-and-boxes", rows=2, cols=3, opponent=name) for name in ("random", "perfect")]
    stepper = Stepper(games[0], 4)
    stepper.assign_variants(games)
    stepper.reset(0)

    def record(stepper):
        return [stepper.step(stepper.observe().masks.argmax(1)) for _ in range(10)]

    assert_same(record(duplicate(stepper)), record(stepper))


@GAMES
def test_a_reset_refuses_each_option_that_only_make_takes_and_changes_nothing(name):
    single, vector, adapter = make(name), make_vec(name, 2), make_vec_env(name, 2)
    known = inspect.signature(single.unwrapped.make_game).parameters

    def reset_adapter(options):
        adapter.seed(1)
        adapter.set_options([{}, options])
        adapter.reset()

    resets = [
        (single.unwrapped._stepper, lambda options: single.reset(seed=1, options=options)),
        (vector.stepper, lambda options: vector.reset(seed=1, options=options)),
        (adapter.unwrapped.stepper, reset_adapter),
    ]
    for stepper, reset in resets:
        reset(RESET_OPTIONS[name] | {"unknown": "is ignored"})
        before = stepper.states.copy()
        for option in {*known, "render_mode", "max_episode_steps"} - RESET_OPTIONS[name].keys():
            with pytest.raises(UsageError, match=rf"cannot change '{option}'.*give {option}=\.\.\. to gym.make"):
                reset(RESET_OPTIONS[name] | {option: 1})
        assert_same(stepper.states, before)


def test_the_sb3_adapters_set_attr_advises_what_works():
    with pytest.raises(AttributeError, match="call set_opponent on a vector environment"):
        make_vec_env("tic-tac-toe", 2).set_attr("opponent", "perfect")


@pytest.mark.parametrize(("limit", "ending"), [(3, (False, True)), (5, (True, True)), (6, (True, False))])
def test_pettingzoo_truncates_after_max_episode_steps_as_time_limit_does(limit, ending):
    env, single = pettingzoo.env("tic-tac-toe", max_episode_steps=limit), make("tic-tac-toe", opponent=None)
    single = gym.wrappers.TimeLimit(single, limit)
    for _ in range(2):
        env.reset()
        single.reset()
        for move in [0, 3, 1, 4, 2][:limit]:
            env.step(move)
            expected = single.step(move)[2:4]
            assert env.last()[2:4] == expected
        for _ in env.agent_iter():
            assert env.last()[2:4] == ending
            env.step(None)


def test_pettingzoo_refuses_a_bad_step_limit():
    with pytest.raises(UsageError, match="max_episode_steps"):
        pettingzoo.env("tic-tac-toe", max_episode_steps=0)


@pytest.mark.parametrize("observation", ["flat", "actions"])
def test_pettingzoos_state_is_the_board_from_the_first_side_and_the_player_to_move(observation):
    env = pettingzoo.env("dots-and-boxes", observation=observation)
    flat = pettingzoo.env("dots-and-boxes")
    env.reset()
    flat.reset()
    for edge in range(env.action_space("player_0").n):
        to_play = env.agents.index(env.agent_selection)
        assert env.state().tolist() == [*flat.observe("player_0")["observation"], to_play]
        assert env.state() in env.state_space
        env.step(edge)
        flat.step(edge)


@pytest.mark.filterwarnings("ignore:State numpy array is all zeros")
@pytest.mark.parametrize("name", ["tic-tac-toe", "dots-and-boxes"])
def test_pettingzoos_own_state_checks_pass(name):
    check_state_space(pettingzoo.env(name))
    check_state(pettingzoo.env(name, max_episode_steps=4), 10)
