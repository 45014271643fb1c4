"""The example game CartPole, against Gymnasium's."""

import gymnasium as gym
import numpy as np
from scipy.stats import kstest

from scripts.examples import cart_pole

ID = "Examples/CartPole-v0"


def test_episodes_are_those_of_gymnasiums_cart_pole():
    ours = gym.make(ID)
    theirs = gym.make("CartPole-v1")
    rng = np.random.default_rng(0)
    successes = []
    for seed in range(30):
        observation, _ = ours.reset(seed=seed)
        theirs.reset(seed=0)
        ended = False
        while not ended:
            # A falling pole magnifies rounding, so each step starts from the same state.
            theirs.unwrapped.state = np.array([getattr(ours.unwrapped.state, name) for name in cart_pole.NAMES])
            balancing = int(observation @ [0.1, 0.5, 10, 2] > 0)
            action = balancing if rng.random() > seed / 30 else int(rng.integers(2))
            observation, reward, ended, _, info = ours.step(action)
            expected, their_reward, terminated, truncated, _ = theirs.step(action)
            np.testing.assert_allclose(observation, expected, rtol=1e-6, atol=1e-7)
            assert (reward, ended) == (their_reward, terminated or truncated)
        assert info["is_success"] == (not terminated)
        successes.append(info["is_success"])
    assert 3 < sum(successes) < 27


def test_starts_are_uniform_and_independent():
    starts, _ = gym.make_vec(ID, 5000).reset(seed=0)
    assert all(kstest(column, "uniform", (-0.05, 0.1)).pvalue > 0.001 for column in starts.T)
    assert np.abs(np.corrcoef(starts.T) - np.eye(4)).max() < 0.05


def test_it_draws():
    env = gym.make(ID, render_mode="rgb_array")
    env.reset(seed=0)
    assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 2
