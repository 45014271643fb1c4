"""Agents, their files, and their evaluation."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import neuro_agents as na
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_agents.evaluation.intervals import Share, mean_interval
from neuro_agents.models import original_json, tensor_file
from neuro_agents.models.shipped import shipped_models
from neuro_agents.models.video import positions
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.task import Task
from neuro_envs import UsageError
from support import assert_same

MODEL = shipped_models()["jump-runner-3"]


@pytest.mark.parametrize(("level", "rate"), [(1, 0.999), (2, 0.999), (3, 0.999), (4, 0.99)])
def test_the_shipped_runners_pass(level, rate):
    assert na.evaluate(na.load(f"jump-runner-{level}"), 10_000, seed=1).success_rate >= rate


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_says_how_it_was_made(name):
    about = na.load(name).about
    assert about["command"].startswith("neuro-envs train ")
    assert f"--seed {about['seed']}" in about["command"]


def test_level_4_defeats_the_level_3_model_and_random_networks():
    agent = na.load("jump-runner-3").on("jump-runner-4")
    assert na.evaluate(agent, 1000).success_rate < 0.05
    evaluator = Evaluator(agent.task, agent.policy)
    networks = np.random.default_rng(0).standard_normal((100_000, agent.policy.size), np.float32)
    best = networks[np.argsort(evaluator.play(networks, 8, 0).returns.mean(1))[-100:]]
    assert evaluator.play(best, 1000, 10**6).successes.mean(1).max() < 0.02


def test_the_general_path_with_a_torch_twin_returns_what_the_fused_one_does():
    agent = na.load("jump-runner-3").on("jump-runner-4")
    twin = ModulePolicy(agent.policy.module(agent.weights))
    population = agent.weights + np.random.default_rng(0).normal(0, 0.05, (9, twin.size)).astype(np.float32)
    general = Evaluator(agent.task, twin)
    general._max_envs = 20  # so that both networks and episodes come in several lots
    for episodes in (7, 30):
        fused = Evaluator(agent.task, agent.policy).play(population, episodes, 3)
        assert_same(general.play(population, episodes, 3), fused)


def test_act_takes_one_observation_or_a_batch_and_answers_in_kind():
    agent, observations = na.load("jump-runner-3"), np.random.default_rng(0).uniform(-1, 1, (200, 9))
    twin = agent.policy.module(agent.weights)
    expected = twin(torch.tensor(observations).float()).argmax(1)
    assert 0 < expected.sum() < 200
    assert [agent.act(row) for row in observations] == agent.act(observations).tolist() == expected.tolist()
    assert torch.equal(copy.deepcopy(agent).act(torch.tensor(observations)), expected)
    assert agent.act(observations, np.tile([0, 1], (200, 1))).all()
    for arguments in ([observations[:, :8]], [observations[0], [1, 1, 1]], [observations, [[1, 1]]]):
        with pytest.raises(UsageError, match="shape"):
            agent.act(*arguments)


def test_a_replay_shows_the_first_episode_of_evaluate():
    agent = na.load("jump-runner-3").on("jump-runner-4")
    shown = list(positions(agent, agent.task.make(), seed=9))
    assert len(shown) - 1 == na.evaluate(agent, 1, seed=9).mean_steps


@given(st.integers(1, 500), st.floats(0, 1))
def test_intervals_are_scipys(trials, rate):
    hits = round(trials * rate)
    assert Share.of(hits, trials).interval == pytest.approx(stats.binomtest(hits, trials).proportion_ci(), abs=1e-9)
    values = np.arange(trials + 1.0) ** (1 + rate)
    assert mean_interval(values) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_saved_model_is_the_same_model_and_is_not_overwritten_unasked(tmp_path):
    agent, path = (
        na.load("jump-runner-3").on(course=np.full(9, 40), frame_skip=np.int64(2)),
        tmp_path / "a.safetensors",
    )
    na.save(agent, path)
    again = na.load(path)
    assert (again.env_id, again.env_kwargs, again.about) == (
        agent.env_id,
        {"course": [40] * 9, "frame_skip": 2},
        agent.about,
    )
    assert_same(again.weights, agent.weights)
    with pytest.raises(UsageError, match="exists already"):
        na.save(agent, path)
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_a_dense_model_plays_without_torch():
    code = "import sys, neuro_agents as na; na.evaluate(na.load('jump-runner-1'), 5); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, h: h.update(format=99), "has format 99"),
        (lambda t, h: h.pop("env_id"), "env_id: Field required"),
        (lambda t, h: h.update(env_id="os:CartPole-v1"), "env_id"),
        (lambda t, h: h.update(env_id="CartPole-v1"), "takes 9 inputs"),
        (lambda t, h: h.update(env_kwargs={"frame_skip": -1}), "frame_skip must be"),
        (lambda t, h: h["architecture"].update(kind="pickle"), "kind must be one of"),
        (lambda t, h: h["architecture"].update(sizes=[9, 10**9, 2]), "a layer's size"),
        (lambda t, h: h["architecture"].update(sizes=[9, 5, 2]), "has shape"),
        (lambda t, h: t.pop("0.bias"), "'0.bias' has shape None"),
        (lambda t, h: t["0.bias"].fill(np.nan), "not finite"),
    ],
)
def test_a_wrong_model_file_is_explained(change, message, tmp_path):
    tensors, header = tensor_file.read(MODEL, "a model")
    change(tensors, header)
    tensor_file.write(tmp_path / "model.safetensors", tensors, header)
    with pytest.raises(UsageError, match=message):
        na.load(tmp_path)


@given(st.data())
def test_a_damaged_model_file_loads_or_is_refused_clearly(tmp_path_factory, data):
    content, path = bytearray(MODEL.read_bytes()), tmp_path_factory.getbasetemp() / "damaged.safetensors"
    place = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(content[:place])
    with pytest.raises(UsageError, match="damaged"):
        na.load(path)
    content[place] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    try:
        assert na.load(path).act(np.zeros(9)) in (0, 1)
    except UsageError as error:
        assert "damaged.safetensors" in str(error)


@pytest.fixture
def classic():
    weights = np.random.default_rng(0).normal(size=original_json.policy().size)
    return na.Agent(Task("jump-runner-1", original_json.ENV_KWARGS), original_json.policy(), weights)


def test_exported_json_decides_as_the_original_game_would(classic, tmp_path):
    na.save(classic, tmp_path / "brain.json")
    saved, inputs = (json.loads((tmp_path / "brain.json").read_text()), np.random.default_rng(1).normal(size=(300, 8)))
    outputs = stats.logistic.cdf(stats.logistic.cdf(inputs @ saved["input_weights"]) @ saved["output_weights"])
    jumps = (outputs > 0.5).any(1)
    assert 0 < jumps.sum() < 300
    assert (na.load(tmp_path / "brain.json", env="jump-runner-2").act(inputs) == jumps).all()
    assert (classic.act(inputs) == jumps).all()
    with pytest.raises(UsageError, match="names no level"):
        na.load(tmp_path / "brain.json")
    with pytest.raises(UsageError, match="--algo classic"):
        na.save(na.load("jump-runner-1"), tmp_path / "other.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (" " * 2**23, "may have 4,194,304"),
        ("[]", "has no input_weights"),
        ('{"input_weights": [[1], [1, 2]]}', "equally long rows"),
        ('{"input_weights": [[NaN]]}', "finite numbers"),
        (json.dumps({"input_weights": [[1]] * 5, "output_weights": [[1, 1]]}), "5 inputs, not 8"),
        (json.dumps({"input_weights": [[1]] * 8, "output_weights": [[1]]}), "1 rows of 2 numbers"),
    ],
    ids=lambda value: value[:20],
)
def test_wrong_json_is_explained(text, message, tmp_path):
    (tmp_path / "brain.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        na.load(tmp_path / "brain.json", env="jump-runner-1")


def test_the_original_games_networks_play_as_they_did_there(reference_data):
    folder = reference_data / "runner-original-models"
    rates = [na.evaluate(na.load(folder / f"level-{k}.json", env=f"jump-runner-{k}")).success_rate for k in (1, 2, 3)]
    assert min(rates[:2]) >= 0.99
    assert rates[2] < 0.01
    with pytest.raises(UsageError, match="5 inputs"):
        na.load(folder / "brain.json", env="jump-runner-1")


def test_hooks_and_shared_layers_are_traced_as_they_run():
    hooked = torch.nn.Linear(9, 2)
    hooked.register_forward_hook(lambda module, inputs, outputs: -outputs)
    shared = torch.nn.Linear(2, 2)
    module = torch.nn.Sequential(hooked, shared, torch.nn.ReLU(), shared)
    agent = na.as_agent(module, "jump-runner-4")
    observations = torch.rand(20, 9)
    assert agent.policy.is_fusable
    np.testing.assert_allclose(agent.scores(observations), module(observations).detach(), atol=1e-6)
