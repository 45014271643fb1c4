import multiprocessing
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecVideoRecorder,
)

import neuro_envs
from neuro_envs import UsageError
from neuro_envs.adapters.sb3 import make_vec_env
from support import FLAT, IDS, VARIANTS, assert_same, make, make_vec, mostly_legal_actions, over

COUNT = 5
GAMES = ["jump-runner-3", "tic-tac-toe", "dots-and-boxes"]
START_METHODS = [name for name in ("fork", "spawn") if name in multiprocessing.get_all_start_methods()]


def maker(name, **options):
    """The module in the id makes a spawned process import it."""
    return partial(gym.make, f"neuro_envs:{neuro_envs.resolve(name)}", **options)


def pair(name, **options):
    theirs = VecMonitor(DummyVecEnv([maker(name, **options)] * COUNT))
    theirs.seed(7)
    return make_vec_env(name, COUNT, seed=7, **options), theirs


def record(envs, steps):
    """All that a caller sees, uncopied, so that an array which a later step overwrote is caught."""
    rng, seen = np.random.default_rng(0), [envs.reset()]
    for _ in range(steps):
        masks = get_action_masks(envs)
        careful = rng.random((envs.num_envs, 1)) > 0.02
        observations, rewards, dones, infos = envs.step((rng.random(masks.shape) + masks * careful).argmax(1))
        for info in infos:
            if "episode" in info:
                episode = info["episode"]
                assert episode.pop("t") >= 0
                episode.update(r=float(episode["r"]), l=int(episode["l"]))
        if isinstance(envs.unwrapped, SubprocVecEnv):  # which alone gives float64
            rewards = rewards.astype(np.float32)
        seen.append((masks, observations, rewards, dones, infos, list(envs.unwrapped.reset_infos)))
    return seen


def assert_play_alike(ours, theirs, steps=60):
    assert_same(record(ours, steps), record(theirs, steps))
    assert ours.episode_count == theirs.episode_count > 0


@pytest.mark.parametrize("env_id", IDS)
def test_check_env_has_no_warning(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(env_id), skip_render_check=False)


@over(VARIANTS)
def test_equals_a_monitored_dummy_vec_env(env_id, options):
    ours, theirs = pair(env_id, max_episode_steps=100, **options)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert_play_alike(ours, theirs, 110)


@pytest.mark.parametrize("name", GAMES)
def test_a_step_limit_truncates_unless_the_game_ends_too(name):
    assert_play_alike(*pair(name, max_episode_steps=3))


def test_a_callable_opponent_plays_alike():
    assert_play_alike(*pair("tic-tac-toe", opponent=lambda observations, masks: masks.argmax(1)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("jump-runner-3", {"course": [*FLAT, 30, 30]}),
        ("tic-tac-toe", {"moves": [4, 0]}),
        ("tic-tac-toe", [{"moves": [4]}, {}, {"moves": [0, 1, 2]}, {"unknown": 1}, {"moves": [8]}]),
    ],
)
def test_seeds_and_options_last_for_one_reset(name, options):
    both = pair(name, max_episode_steps=15)
    for envs in both:
        envs.set_options(options)
    assert_play_alike(*both, 20)
    assert_play_alike(*both, 20)
    assert both[0].seed(3) == both[1].seed(3)
    assert_play_alike(*both, 20)


@pytest.mark.parametrize("wrap", [VecNormalize, partial(VecFrameStack, n_stack=3)], ids=["normalize", "stack"])
@pytest.mark.parametrize("name", GAMES)
def test_plays_alike_under_wrappers(name, wrap):
    assert_play_alike(*map(wrap, pair(name, max_episode_steps=30)))


def test_attributes_and_methods_answer_for_the_chosen_environments():
    ours, theirs = pair("tic-tac-toe", render_mode="ansi")
    assert_play_alike(ours, theirs, 6)
    for indices in (None, 2, [3, 0]):
        for method in ("action_masks", "render"):
            expected = theirs.env_method(method, indices=indices)
            assert_same(ours.env_method(method, indices=indices), expected)
            assert_same([call() for call in ours.get_attr(method, indices)], expected)
        for name in ("render_mode", "metadata", "action_space"):
            assert ours.get_attr(name, indices) == theirs.get_attr(name, indices)
    assert is_masking_supported(ours)
    assert not ours.has_attr("missing")
    with pytest.raises(AttributeError, match="cannot be set"):
        ours.set_attr("opponent", "perfect")


def test_renders_the_same_pictures():
    ours, theirs = pair("tic-tac-toe", render_mode="rgb_array")
    assert_play_alike(ours, theirs, 6)
    assert_same(ours.render(), theirs.render())


def test_human_mode_draws_without_being_asked():
    import pygame

    envs = make_vec_env("jump-runner-1", 2, render_mode="human")
    envs.reset()
    assert pygame.display.get_surface() is not None
    envs.close()
    assert not pygame.display.get_init()


def test_video_recorder_writes_the_rendered_frames(tmp_path):
    moviepy = pytest.importorskip("moviepy")
    envs = make_vec_env("tic-tac-toe", 4, seed=0, render_mode="rgb_array")
    envs = VecVideoRecorder(envs, str(tmp_path), lambda step: step == 0, video_length=4)
    record(envs, 6)
    size = Image.fromarray(envs.render()).size
    envs.close()
    (video,) = tmp_path.glob("*.mp4")
    with moviepy.VideoFileClip(video) as clip:
        assert (tuple(clip.size), clip.fps) == (size, envs.unwrapped.metadata["render_fps"])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "algorithm", "callback"),
    [("jump-runner-3", PPO, EvalCallback), ("tic-tac-toe", MaskablePPO, MaskableEvalCallback)],
)
def test_evaluation_callbacks_score_a_model_in_training(name, algorithm, callback, tmp_path):
    # An illegal move raises, so the masks must reach both the training and the evaluation.
    options = {"illegal_move": "raise"} if algorithm is MaskablePPO else {}
    train, test = (VecNormalize(make_vec_env(name, 4, seed=seed, **options)) for seed in (0, 100))
    scoring = callback(test, n_eval_episodes=8, eval_freq=16, log_path=str(tmp_path), verbose=0)
    algorithm("MlpPolicy", train, n_steps=16, n_epochs=1, seed=0, device="cpu").learn(128, scoring)
    with np.load(tmp_path / "evaluations.npz") as log:
        assert log["results"].shape == log["successes"].shape == (2, 8)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"env_id": "CartPole-v1"}, "not a game of neuro-envs"),
        ({"n_envs": 0}, "n_envs"),
        ({"seed": -1}, "seed"),
        ({"device": "cuda"}, "unknown option 'device'"),
        ({"render_mode": "film"}, "render_mode"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        make_vec_env(**{"env_id": "tic-tac-toe", "n_envs": 2} | arguments)


def test_misuse_raises():
    envs = make_vec_env("tic-tac-toe", 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(np.array([0, 0]))
    envs.reset()
    with pytest.raises(UsageError, match="action 9"):
        envs.step(np.array([0, 9]))
    envs.set_options([{}])
    with pytest.raises(UsageError, match="list of 2"):
        envs.reset()


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.slow
def test_subproc_vec_env_works_after_the_parent_has_stepped(method):
    expected = record(make_vec_env("tic-tac-toe", 2, seed=0), 20)
    record(DummyVecEnv([maker("tic-tac-toe")]), 2)
    envs = VecMonitor(SubprocVecEnv([maker("tic-tac-toe")] * 2, method))
    try:
        envs.seed(0)
        assert_same(record(envs, 20), expected)
    finally:
        envs.close()


@pytest.mark.parametrize("method", START_METHODS)
def test_async_vector_env_works_on_a_board_after_the_parent_has_stepped(method):
    record(DummyVecEnv([maker("dots-and-boxes")]), 2)
    native, rng = make_vec("dots-and-boxes", 2), np.random.default_rng(0)
    _, info = first = native.reset(seed=0)
    envs = gym.vector.AsyncVectorEnv([maker("dots-and-boxes")] * 2, context=method)
    try:
        assert_same(first, envs.reset(seed=0))
        for _ in range(40):
            actions = mostly_legal_actions(rng, native, info)
            *_, info = result = native.step(actions)
            assert_same(result, envs.step(actions))
    finally:
        envs.close()
