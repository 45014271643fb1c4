"""The frames that the page draws, against the agents themselves."""

import numpy as np
import pytest

import neuro_agents as na
from neuro_agents.algorithms.evolution.neat_network import NeatPolicy, PaddedNetwork
from neuro_agents.dashboard.episode_stream import WatchedEpisodes
from neuro_agents.policies import default_policy, policy_from
from neuro_agents.task import Task

SEED = 4


@pytest.mark.parametrize("recurrent", [None, "gru"])
def test_a_network_that_has_crashed_shows_the_last_decision_that_it_made(recurrent):
    task = Task("jump-runner-4")
    policy = default_policy(task, (16,), "relu", recurrent=recurrent)
    weights = np.random.default_rng(0).standard_normal((9, policy.size), np.float32)
    episodes = WatchedEpisodes(task, policy, weights, [""] * 9, SEED)
    while not episodes.advance(256, 0, 0)["over"]:
        pass
    env = task.make()
    for index, own in enumerate(weights):
        agent = na.Agent(task, policy, own)
        observation, _ = env.reset(seed=SEED)
        state = None
        ended = False
        while not ended:
            seen = observation
            action, state = agent.step(seen, state)
            observation, _, ended, _, _ = env.step(action)
        frame = episodes.advance(0, index, 0)
        assert frame["chosen"] == action == np.argmax(frame["neurons"][-1])
        assert frame["neurons"][0] == pytest.approx(seen, abs=0.006)
        assert frame["memory"] == (1 if recurrent else None)
        if recurrent:
            assert frame["neurons"][1] == pytest.approx(state, abs=0.006)


def test_a_saved_genome_shows_just_the_nodes_and_connections_that_it_has():
    task = Task("jump-runner-1")
    padded = PaddedNetwork(inputs=9, outputs=2, hidden=16, depth=4, activation="relu", head="best")
    weights = np.zeros(padded.size, np.float32)
    matrix, biases = padded.split(weights)
    biases[5] = 1
    matrix[5, 3] = 0.5  # input 3 to hidden node 5
    matrix[2, 9 + 5] = 2  # on to hidden node 2
    matrix[16 + 1, 9 + 2] = -1  # on to output 1
    matrix[16, 0] = 1  # input 0 straight to output 0
    matrix[7, 1] = 1  # a dead end
    saved = policy_from(NeatPolicy(padded).describe())
    frame = WatchedEpisodes(task, saved, weights[None], [""], SEED).advance(0, 0, 0)
    inputs, (first,), (second,), outputs = frame["neurons"]
    assert first == 1 + 0.5 * inputs[3]
    assert second == 2 * first == -outputs[1]
    assert set(frame["links"]) == {
        ((0, 3), (1, 0), 0.25),
        ((1, 0), (2, 0), 1),
        ((2, 0), (3, 1), -0.5),
        ((0, 0), (3, 0), 0.5),
    }
