"""NEAT's genomes play as neat-python's own networks do, and its runs behave as any other."""

import copy
import json
import random
import sys
from dataclasses import replace

import neat
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torch import nn

import neuro_agents as na
from neuro_agents.algorithms.evolution.neat_breeding import Reproduction
from neuro_agents.algorithms.evolution.neat_network import NeatPolicy, PaddedNetwork, depths
from neuro_agents.algorithms.evolution.neat_picture import working_connections
from neuro_agents.runs.folder import RunFolder
from neuro_envs import UsageError
from scripts.benchmarks.neat import evolved, stepped

RUNNER = "jump-runner-4"
# Most tests share these limits, and so one compiled kernel.
SMALL = {"population": 24, "episodes": 2, "max_nodes": 6, "max_depth": 3}
GROWING = SMALL | {"add_node_rate": 0.7, "add_connection_rate": 0.9, "compatibility_threshold": 1.5}
SHORT = {"device": "cpu", "validation_episodes": 20, "goal_success": None, "goal_return": None, "goal_losses": None}


def train(env=RUNNER, generations=3, **more):
    return na.train(env, "neat", generations=generations, **(GROWING | SHORT | more))


def genomes_of(trainer):
    return list(trainer.search.population.values())


def depth_of(genome, outputs=2):
    return max(depths(key for key in genome.connections if min(key) >= outputs).values(), default=1)


@pytest.fixture(scope="module")
def grown():
    return evolved(RUNNER, 25, **GROWING)


def test_fused_returns_equal_those_of_neat_pythons_networks_on_gym_make(grown):
    genomes = genomes_of(grown)
    (evaluator,) = grown.problem.evaluators
    weights = grown.padded.weights(genomes)
    seeds = np.arange(3)
    expected = stepped(evaluator.task.make(), genomes, grown.search.config, seeds)
    assert evaluator.is_fused
    assert np.allclose(evaluator.on_seeds(weights, seeds).returns, expected, rtol=1e-4)
    assert len(np.unique(expected)) > 3
    sources = {source for vector in weights for source, _ in working_connections(grown.padded, vector)}
    assert max(sources) >= grown.padded.inputs  # hidden nodes take part


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_outputs_equal_neat_pythons_with_every_activation(grown, activation):
    padded = replace(grown.padded, activation=activation)
    policy = NeatPolicy(padded)
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(5, padded.inputs)).astype(np.float32)
    for genome in copy.deepcopy(genomes_of(grown)):
        for key, node in genome.nodes.items():
            node.response = rng.normal()
            node.activation = activation if key >= padded.outputs else node.activation
        for connection in genome.connections.values():  # this leaves some nodes without inputs
            connection.enabled = bool(rng.random() < 0.8)
        network = neat.nn.FeedForwardNetwork.create(genome, grown.search.config)
        outputs = policy.module(padded.weights([genome])[0])(torch.tensor(observations))
        assert np.allclose(outputs.detach(), [network.activate(row) for row in observations.tolist()], atol=1e-4)


def test_genomes_grow_up_to_the_limits_and_no_further(grown):
    assert max(len(genome.nodes) - 2 for genome in genomes_of(grown)) == SMALL["max_nodes"]
    assert max(map(depth_of, genomes_of(grown))) == SMALL["max_depth"]


def test_a_node_that_does_not_fit_leaves_the_genome_as_it_was(grown):
    genome = copy.deepcopy(max(genomes_of(grown), key=lambda genome: len(genome.nodes)))
    before = str(genome)
    for _ in range(20):
        genome.mutate_add_node(grown.search.config.genome_config)
    assert str(genome) == before


def test_many_small_species_do_not_overfill_the_population():
    assert sum(Reproduction.compute_spawn([0.0] * 40 + [1.0], [1] * 40 + [20], 60, 1)) == 60
    with pytest.raises(UsageError, match="lower elitism"):
        train(elitism=3, compatibility_threshold=0.01)


def test_a_resumed_run_equals_a_straight_one(tmp_path):
    settings = {"max_stagnation": 3, "rematches": 0.5}
    straight = train(generations=12, out=tmp_path / "straight", **settings)
    train(generations=5, out=tmp_path / "resumed", **settings)
    resumed = na.train(RUNNER, generations=12, out=tmp_path / "resumed", resume=True)
    assert [replace(each, seconds=0) for each in resumed.history] == [
        replace(each, seconds=0) for each in straight.history
    ]
    first, second = (RunFolder(run.folder).read_checkpoint()[0]["population"] for run in (straight, resumed))
    assert first.tobytes() == second.tobytes()
    assert len(json.loads(first.tobytes())["species"]) > 1


def test_the_seed_decides_the_run_and_the_callers_generator_is_left_alone():
    before = random.getstate()
    first, again, other = (train(seed=seed).agent.weights for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert random.getstate() == before


def test_the_champion_is_drawn_and_is_an_ordinary_model_without_neat_python(tmp_path, monkeypatch):
    run = train(generations=10, out=tmp_path / "run")
    assert Image.open(run.folder / "network.png").size == (880, 550)
    monkeypatch.setitem(sys.modules, "neat", None)
    agent = na.load(run.folder)
    assert na.evaluate(agent, 20).mean_return == na.evaluate(run.agent, 20).mean_return
    na.save(agent, tmp_path / "champion.onnx")
    observations = np.random.default_rng(0).normal(size=(50, *agent.task.shape)).astype(np.float32)
    (actions,) = onnxruntime.InferenceSession(tmp_path / "champion.onnx").run(["action"], {"observation": observations})
    assert np.array_equal(actions, agent.act(observations))
    with pytest.raises(UsageError, match=r"neat is missing.*\[neat\]"):
        train()


def test_the_picture_leaves_out_nodes_that_reach_no_output():
    padded = PaddedNetwork(inputs=1, outputs=1, hidden=2, depth=1, activation="relu", head="best")
    matrix = [[2, 0, 0], [3, 0, 0], [0, 0, -1]]
    weights = np.append(matrix, np.zeros(3))
    assert working_connections(padded, weights) == {(2, 3): -1, (0, 2): 3}


def test_a_fitness_function_takes_the_place_of_the_return():
    run = train(fitness=lambda episodes: -1.0 - episodes.stats["jumps"])
    assert run.history[-1].best == -1


def test_it_plays_a_board_game_against_several_opponents():
    run = train("tic-tac-toe", opponents=["random", "self"], episodes=8, max_depth=1)
    assert run.agent.policy.network.head == "scorer"
    assert na.evaluate(run.agent, 200).success_rate > 0.5


def test_it_learns_a_foreign_environment():
    run = train("CartPole-v1", 20, goal_return=100, max_depth=1, validation_episodes=8)
    assert run.solved


@pytest.mark.parametrize(
    "arguments",
    [{"hidden": [8]}, {"recurrent": "gru"}, {"convolutions": [[2, 2, 2]]}],
    ids=lambda each: next(iter(each)),
)
def test_settings_for_layers_are_refused(arguments):
    with pytest.raises(UsageError, match="would be ignored"):
        train(**arguments)


def test_it_takes_no_network_from_the_caller():
    for arguments in ({"policy": nn.Linear(9, 2)}, {"start": RUNNER}, {"start": train().agent}):
        with pytest.raises(UsageError, match="grows its own network"):
            train(**arguments)
