"""The scripts in scripts/examples/."""

import re

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from PIL import Image

import neuro_agents as na
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_agents.policies.modules import ModulePolicy
from scripts.examples import addition, catch, cubic, mnist, speed_dating, xor
from support import play_both


def test_xor_is_learned_and_one_pass_is_explained(tmp_path, capsys):
    xor.main(out=tmp_path / "a.png")
    printed = capsys.readouterr().out
    assert "Answers: [0, 1, 1, 0]" in printed
    assert printed.count("its sigmoid is") == 4


def test_the_swarm_improves_the_sum(tmp_path, capsys):
    addition.main(out=tmp_path / "a.png")
    before, after = map(float, re.findall(r"0\.\d{4}", capsys.readouterr().out)[:2])
    assert after < before < 0.02


@pytest.mark.slow
def test_the_cubics_coefficients_are_found_and_animated(tmp_path, capsys):
    cubic.main(out=tmp_path / "a.gif")
    true, *fits = np.array(re.findall(r"[+-]\d\.\d+", capsys.readouterr().out), float).reshape(3, 4)
    assert true.tolist() == [-0.8, -0.2, 0.9, 0.5]
    assert abs(fits - true).max() < 0.05
    assert Image.open(tmp_path / "a.gif").n_frames > 10


def accuracy_on(path, splits, tmp_path, capsys):
    speed_dating.main(path, splits, out=tmp_path / "a.png")
    return float(re.search(r"Accuracy (\S+)", capsys.readouterr().out)[1])


def test_speed_dating_finds_a_planted_rule(tmp_path, capsys):
    ratings = np.random.default_rng(0).integers(1, 11, (300, 3))
    np.savetxt(tmp_path / "a.csv", np.c_[ratings[:, 0] + ratings[:, 2] > 11, ratings], "%d", ";", header="Dates")
    assert accuracy_on(tmp_path / "a.csv", 1, tmp_path, capsys) > 0.95


@pytest.mark.slow
def test_speed_dating_reaches_the_workshops_accuracy(reference_data, tmp_path, capsys):
    assert accuracy_on(reference_data / "speed_dating_all.csv", 5, tmp_path, capsys) > 0.7351 - 0.01


def test_the_mnist_network_has_412_parameters_and_a_wrong_file_is_refused(tmp_path):
    network = mnist.trained_by_adam((torch.rand(10, 1, 28, 28), torch.arange(10)), 0)
    assert sum(map(torch.numel, network.parameters())) == 412
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(b"<html>")
    with pytest.raises(ValueError, match="not MNIST's file"):
        mnist.load(tmp_path)


def test_a_game_from_outside_gets_both_environments_and_fused_evolution():
    check_env(gym.make("Examples/Catch-v0"))
    play_both(gym.make_vec("Examples/Catch-v0", 5), gym.make_vec("Examples/Catch-v0", 5, "sync"), 60, seed=0)
    agent = na.evolve(f"{catch.__name__}:catch", goal_success=1, device="cpu").agent
    twin = ModulePolicy(agent.policy.module(agent.weights))
    fused = Evaluator(agent.task, agent.policy).play(agent.weights[None], 200, 0)
    stepped = Evaluator(agent.task, twin).play(agent.weights[None], 200, 0)
    assert fused.successes.mean() > 0.95
    assert (fused.returns == stepped.returns).all()
