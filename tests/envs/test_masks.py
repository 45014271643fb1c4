import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from neuro_envs import UsageError
from neuro_envs.adapters.masks import MaskInObservation, VectorMaskInObservation
from neuro_envs.backends.base import to_numpy
from support import assert_same, make, make_vec, mostly_legal_actions

GAMES = ["jump-runner-3", "tic-tac-toe", "dots-and-boxes"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
KEYS = {"observation_key": "obs", "mask_key": "mask"}


@pytest.mark.parametrize("name", GAMES)
def test_the_observation_holds_the_mask_under_the_given_keys(name):
    plain, wrapped = make(name), MaskInObservation(make(name, max_episode_steps=1000), **KEYS)
    expected, result = plain.reset(seed=0), wrapped.reset(seed=0)
    while True:
        assert_same(result, ({"obs": expected[0], "mask": plain.action_masks()}, *expected[1:]))
        assert_same(wrapped.action_masks(), plain.action_masks())
        assert result[0] in wrapped.observation_space
        if "is_success" in result[-1]:
            break
        action = plain.action_masks().argmax()
        expected, result = plain.step(action), wrapped.step(action)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")
def test_the_wrapper_passes_check_env_and_is_rebuilt_from_its_spec():
    env = MaskInObservation(make("tic-tac-toe"), **KEYS)
    check_env(env, skip_render_check=True)
    assert gym.make(env.spec).observation_space == env.observation_space


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", GAMES)
def test_the_vector_form_equals_many_single_ones(name, mode, device):
    # The limit ends some games with moves left, so that a last mask is not always empty.
    native = make_vec(name, 6, autoreset_mode=mode, device=device, max_episode_steps=4)
    ours, rng = VectorMaskInObservation(native, **KEYS), np.random.default_rng(0)
    theirs = gym.vector.SyncVectorEnv(
        [lambda: MaskInObservation(make(name, max_episode_steps=4), **KEYS)] * 6, autoreset_mode=mode
    )
    assert ours.autoreset_mode is mode
    assert ours.single_observation_space == theirs.single_observation_space
    assert ours.observation_space == theirs.observation_space

    def on_host(observations):
        assert all(type(value) is type(native.action_masks()) for value in observations.values())
        return {key: to_numpy(value) for key, value in observations.items()}

    assert_same(on_host(ours.reset(seed=0)[0]), theirs.reset(seed=0)[0])
    for _ in range(30):
        actions = mostly_legal_actions(rng, ours, {"action_mask": ours.action_masks()}, careless=0.2)
        seen, *_, info = ours.step(actions)
        expected, _, terminated, truncated, their_info = theirs.step(actions)
        assert_same(on_host(seen), expected)
        ended = terminated | truncated
        if mode is AutoresetMode.SAME_STEP:
            for i in np.flatnonzero(ended):
                last = {key: value[i] for key, value in on_host(info["final_obs"]).items()}
                assert_same(last, their_info["final_obs"][i])
        elif mode is AutoresetMode.DISABLED and ended.any():
            seen, expected = (envs.reset(options={"reset_mask": ended.copy()})[0] for envs in (ours, theirs))
            assert_same(on_host(seen), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_the_mask_has_the_given_type(dtype, device):
    single = MaskInObservation(make("tic-tac-toe"), mask_dtype=dtype)
    many = VectorMaskInObservation(make_vec("tic-tac-toe", 2, device=device), mask_dtype=dtype)
    for env in (single, many):
        mask = to_numpy(env.reset(seed=0)[0]["action_mask"])
        assert_same(mask, to_numpy(env.action_masks()).astype(dtype))
        assert env.observation_space["action_mask"].dtype == dtype


def test_misuse_is_named():
    with pytest.raises(UsageError, match="mask_dtype"):
        MaskInObservation(make("tic-tac-toe"), mask_dtype="int3")
    with pytest.raises(UsageError, match="two different strings"):
        MaskInObservation(make("tic-tac-toe"), "same", "same")
    for unfit in (gym.make("CartPole-v1"), make_vec("tic-tac-toe", 2)):
        with pytest.raises(UsageError, match="single environment with action_masks"):
            MaskInObservation(unfit)
    with pytest.raises(UsageError, match="MaskInObservation on each"):
        VectorMaskInObservation(make_vec("tic-tac-toe", 2, vectorization_mode="sync"))
