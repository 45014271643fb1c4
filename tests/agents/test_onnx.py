import numpy as np
import onnxruntime
import pytest
from scipy.special import softmax

import neuro_agents as na
from neuro_agents.models import original_json
from neuro_agents.models.shipped import shipped_models
from neuro_agents.policies import default_policy, policy_from
from neuro_agents.task import Task
from neuro_envs.core.batch import Batch

QUICK = ["jump-runner-4", "tic-tac-toe", "tic-tac-toe-imitation", "dots-and-boxes"]


def observations(task, count=1000):
    """From all phases of random games."""
    if not task.game:
        task.observation_space.seed(0)
        return np.stack([task.observation_space.sample() for _ in range(count)])
    batch, rng, seen = Batch(task.game, 10), np.random.default_rng(0), []
    report = batch.reset(0)
    while len(seen) < count // 10:
        seen.append(report.observations)
        batch.step((rng.random((10, task.outputs)) + (0 if report.masks is None else report.masks)).argmax(1))
        report = batch.restart()
    return np.concatenate(seen)


def assert_same_actions(agent, path, task=None):
    """Moves that are mirror images have equal scores but for rounding, and either may be chosen."""
    seen, session = observations(task or agent.task), onnxruntime.InferenceSession(path)
    theirs, ours = session.run(["action"], {"observation": seen})[0], agent.act(seen)
    assert session.run(["action"], {"observation": seen[:1]})[0].shape == ours[:1].shape
    if agent.task.discrete:
        scores = session.run(["scores"], {"observation": seen})[0]
        assert np.allclose(softmax(scores, 1), agent.probabilities(seen), atol=1e-3)
        chances, rows = agent.probabilities(seen), np.arange(len(seen))
        assert np.allclose(chances[rows, theirs], chances[rows, ours], rtol=1e-4, atol=0)
        return np.flatnonzero(theirs != ours)
    assert np.allclose(theirs, ours, atol=1e-5)
    return []


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in shipped_models()]
)
def test_onnx_runtime_plays_as_the_shipped_model_does(name, run):
    assert run(f"export {name}") == (0, f"Wrote {name}.onnx\n", "")
    agent = na.load(name).thinking(0)
    others = assert_same_actions(agent, f"{name}.onnx")
    assert len(others) == 0 or name == "dots-and-boxes"  # to a graph network, many moves are exactly alike
    if name.startswith("dots-and-boxes"):
        assert_same_actions(agent, f"{name}.onnx", agent.task.but(rows=2, cols=3))


@pytest.mark.parametrize(
    ("env", "options", "policy"),
    [
        ("jump-runner-3", {"observation": "pixels", "frame_skip": 3}, None),
        ("jump-runner-3", original_json.ENV_KWARGS, original_json.policy()),
        ("tic-tac-toe", {}, policy_from({"kind": "table", "cells": 9, "marks": 3})),
        ("Pendulum-v1", {}, None),
    ],
)
def test_every_other_kind_of_network_is_exported_too(env, options, policy, tmp_path):
    task = Task(env, options)
    policy = policy or default_policy(task, (8,), "tanh")
    agent = na.Agent(task, policy, np.random.default_rng(0).normal(size=policy.size) * policy.spread())
    na.save(agent, tmp_path / "a.onnx")
    assert len(assert_same_actions(agent, tmp_path / "a.onnx")) == 0
    assert b"site-packages" not in (tmp_path / "a.onnx").read_bytes()
