"""The fused rollout, against the environment stepped with a network in plain NumPy."""

import gymnasium as gym
import numpy as np
import pytest

import neuro_envs
from neuro_envs import UsageError
from neuro_envs.core.forward import CompiledNetworks
from neuro_envs.core.network import Network
from neuro_envs.core.rollout import Rollout
from neuro_envs.devices import backend_for
from support import VARIANTS, assert_same, network_for, over

ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh, "sigmoid": lambda x: 0.5 + np.tanh(x / 2) / 2}


def choose(network, weights, observations, masks):
    x = observations.astype(float)
    x, start = x if network.head == "scorer" else x.reshape(len(x), -1), 0
    for depth, (inputs, outputs) in enumerate(zip(network.sizes, network.sizes[1:], strict=False)):
        x = ACTIVATIONS[network.activation](x) if depth else x
        x = np.einsum("...i,oi->...o", x, weights[start : start + inputs * outputs].reshape(outputs, inputs))
        start += inputs * outputs
        if network.bias:
            x, start = x + weights[start : start + outputs], start + outputs
    if network.head == "binary":
        return (x > 0).any(1).astype(int)
    return np.where(masks, x.reshape(masks.shape), -np.inf).argmax(1)


def stepped(env_id, options, network, weights, episodes, seed):
    envs = gym.make_vec(env_id, episodes, **options)
    observations, _ = envs.reset(seed=seed)
    returns, steps = np.zeros(episodes, np.float32), np.zeros(episodes, np.int32)
    running, successes = np.ones(episodes, bool), np.zeros(episodes, bool)
    while running.any():
        observations, rewards, ended, _, info = envs.step(choose(network, weights, observations, envs.action_masks()))
        returns += rewards * running
        steps += running
        successes |= running & info.get("is_success", False)
        running &= ~ended
    return returns, steps, successes


def compare(env_id, options, network, population, episodes):
    """The fused and the stepped results, each as (3, networks, episodes)."""
    fused = Rollout(neuro_envs.make_game(env_id, **options), network)(population, episodes, 77)
    plain = [stepped(env_id, options, network, weights, episodes, 77) for weights in population]
    return np.array(fused), np.array(plain).swapaxes(0, 1)


@over([variant for variant in VARIANTS if variant[1].get("observation") != "pixels"])
def test_integer_weights_and_relu_give_exactly_what_stepping_gives(env_id, options):
    network = network_for(neuro_envs.make_game(env_id, **options), (16,))
    population = np.random.default_rng(0).integers(-9, 10, (12, network.size)).astype(np.float32)
    assert_same(*compare(env_id, options, network, population, 16))


@pytest.mark.parametrize(
    "network",
    [
        Network((9, 2)),
        Network((9, 3, 2), "tanh"),
        Network((9, 80, 33, 2), "sigmoid"),
        Network((9, 128, 2)),
        Network((9, 40, 2), "sigmoid", "binary", bias=False),
    ],
    ids=str,
)
def test_other_networks_agree_on_nearly_all_episodes(network):
    env_id = neuro_envs.resolve("jump-runner-4")
    population = np.random.default_rng(1).normal(size=(25, network.size)).astype(np.float32)
    fused, plain = compare(env_id, {}, network, population, 80)
    assert (fused == plain).all(0).mean() >= 0.999


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_the_compiled_activations_are_within_a_millionth(activation):
    x = np.linspace(-30, 30, 2001, dtype=np.float32)[:, None]
    network = Network((1, 1, 1), activation, bias=False)  # with both weights 1, it is its activation
    _, outputs = CompiledNetworks(network, np.ones((1, 2)), backend_for("cpu"))(x, None, None)
    np.testing.assert_allclose(outputs, ACTIVATIONS[activation](x.astype(float)), rtol=0, atol=1e-6)


def test_nan_weights_still_end_their_episodes():
    network = Network((9, 16, 2))
    played = Rollout(neuro_envs.make_game("jump-runner-3"), network)(np.full((1, network.size), np.nan), 4, 0)
    assert not played.successes.any()


def test_what_does_not_fit_is_refused_before_compiled_code_sees_it():
    game = neuro_envs.make_game("jump-runner-1")
    with pytest.raises(UsageError, match="takes 8 inputs"):
        Rollout(game, Network((8, 2)))
    with pytest.raises(UsageError, match=r"shape \(networks, 20\)"):
        Rollout(game, Network((9, 2)))(np.zeros((3, 19)), 1, 0)
    with pytest.raises(UsageError, match="a layer's size"):
        Network((9, 10**9, 2))
