"""The learner, `act`, the reloaded file and ONNX are one agent, whatever the space, the dtype and the policy."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from torch import nn

import foreign
import neuro_agents as na
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.runs.training import Training
from neuro_envs import UsageError

RL = {"envs": 8, "generation_steps": 16, "batch_size": 32, "learning_rate": 0.01}
SETTINGS = {"ga": {"population": 8, "episodes": 4}, "ppo": RL, "dqn": RL}
MODULES = {"default": lambda inputs: None, "mlp": foreign.mlp, "batch-norm": foreign.batch_norm_mlp}


def module_for(name, space):
    torch.manual_seed(0)
    return MODULES[name](spaces.flatdim(foreign.SPACES[space]))


def sample_batch(space, count=200):
    batched = batch_space(foreign.SPACES[space], count)
    batched.seed(0)
    return batched.sample(), batched


def onnx_actions(agent, batch, path):
    na.save(agent, path)
    parts = batch.values() if isinstance(batch, dict) else batch if isinstance(batch, tuple) else [batch]
    session = onnxruntime.InferenceSession(path)
    return session.run(["action"], {port.name: part for port, part in zip(session.get_inputs(), parts, strict=True)})[0]


@pytest.mark.parametrize("policy", MODULES)
@pytest.mark.parametrize("space", foreign.SPACES)
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_the_learner_chooses_what_the_saved_agent_does(algo, space, policy, tmp_path):
    from neuro_agents.policies.modules import ModulePolicy

    module = module_for(policy, space)
    settings = RL | {"generations": 1, "validation_episodes": 2}
    job = plan_job("Threshold-v0", algo, 0, "cpu", {"space": space}, settings, module and ModulePolicy(module))
    training = Training(job)
    list(training)
    na.save(training.agent, tmp_path / "model.safetensors")
    loaded = na.load(tmp_path, module=module)
    batch, batched = sample_batch(space)
    singles = list(iterate(batched, batch))
    learner = training.trainer.model
    flat = np.stack([spaces.flatten(foreign.SPACES[space], single) for single in singles])
    expected = learner.predict(flat.reshape(-1, *learner.observation_space.shape), deterministic=True)[0]
    np.testing.assert_array_equal(training.agent.act(batch), expected)
    np.testing.assert_array_equal(loaded.act(batch), expected)
    assert [loaded.act(single) for single in singles[:10]] == expected[:10].tolist()


@pytest.mark.parametrize(
    ("algo", "space", "policy"),
    [
        ("ppo", "image-to-5", "default"),
        ("ppo", "bytes-to-255", "mlp"),
        ("ppo", "float32", "batch-norm"),
        ("dqn", "image-to-5", "default"),
        ("dqn", "float32", "batch-norm"),
    ],
)
def test_what_is_learned_shows_in_the_test(algo, space, policy):
    module = module_for(policy, space)
    more = {"exploration_steps": 500} if algo == "dqn" else {}
    run = na.train("Threshold-v0", algo, env_kwargs={"space": space}, policy=module, generations=25, **RL, **more)
    assert run.test.success_rate > 0.85


@pytest.mark.parametrize(
    ("space", "policy"),
    [
        *((space, "default") for space in foreign.SPACES if space not in ("bytes-to-255", "float32", "image-to-255")),
        ("bytes-to-15", "mlp"),
        ("dict", "batch-norm"),
    ],
)
def test_onnx_takes_a_batch_as_the_environment_gives_it(space, policy, tmp_path):
    options = {"env_kwargs": {"space": space}, "policy": module_for(policy, space), "validation_episodes": 20}
    agent = na.evolve("Threshold-v0", generations=3, population=16, **options).agent
    batch, _ = sample_batch(space)
    np.testing.assert_array_equal(onnx_actions(agent, batch, tmp_path / "a.onnx"), agent.act(batch))


def test_scaling_follows_the_space_and_not_the_array_that_is_handed_in():
    module = module_for("mlp", "bytes-to-15")
    agent = na.evolve(
        "Threshold-v0", env_kwargs={"space": "bytes-to-15"}, policy=module, generations=1, population=4
    ).agent
    expected = agent.policy.module(agent.weights)(torch.tensor([[0, 1 / 3, 2 / 3, 1]]))[0].detach()
    for observation in ([0, 5, 10, 15], np.array([0, 5, 10, 15], np.uint8), torch.tensor([0.0, 5, 10, 15])):
        np.testing.assert_allclose(agent.scores(observation), expected, atol=1e-6)


@pytest.mark.slow
def test_imitation_keeps_the_statistics_of_batch_norm(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(27, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 9))
    run = na.train("tic-tac-toe", "imitation", policy=module, generations=2, validation_episodes=100, out=tmp_path)
    assert na.evaluate(na.load(tmp_path, module=module), 400).board.optimal_moves.rate > 0.97
    assert run.agent.policy.tensors(run.agent.weights)["1.running_mean"].any()
    assert run.agent.weights.size == sum(tensor.numel() for tensor in module.parameters())


class Remembering(nn.Module):
    def __init__(self, memory):
        super().__init__()
        self.memory = memory
        self.cell = nn.GRUCell(4, 4)
        self.sequence = nn.GRU(4, 4)
        self.head = nn.Linear(4, 2)
        nn.init.zeros_(self.head.weight)
        self.hidden = None
        self.notes = {"inputs": []}
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        if self.memory == "hidden":
            fits = self.hidden is not None and self.hidden.shape == x.shape
            x = self.hidden = self.cell(x, self.hidden if fits else None)
        elif self.memory == "previous":
            fits = self.hidden is not None and self.hidden.shape == x.shape
            x, self.hidden = x - (self.hidden if fits else 0), x
        elif self.memory == "buffer":
            self.calls += 1
        elif self.memory == "list":
            self.notes["inputs"].append(x)
        elif self.memory == "batch":
            x = self.sequence(x)[0]
        else:
            self.hidden = x  # only for a look at it afterwards
        return self.head(x)


@pytest.mark.parametrize("algo", ["ga", "ppo"])
@pytest.mark.parametrize(
    ("memory", "message"),
    [
        ("hidden", r"changes as it runs \(self.hidden changes"),
        ("previous", "changes as it runs .the same input gives another output"),
        ("buffer", r"self.calls changes"),
        ("list", r"self.notes.inputs"),
        ("batch", "mixes the observations of a batch"),
    ],
)
def test_a_module_that_carries_anything_between_episodes_is_refused(algo, memory, message):
    with pytest.raises(UsageError, match=message):
        na.train("Threshold-v0", algo, policy=Remembering(memory), generations=1)


def test_a_module_that_only_notes_its_input_is_taken_and_fine_tuning_refuses_memory():
    assert len(na.evolve("Threshold-v0", policy=Remembering("none"), generations=1, population=4).history) == 1
    with pytest.raises(UsageError, match="changes as it runs"):
        na.fine_tune(Remembering("hidden"), (torch.rand(20, 4), torch.arange(20) % 2), generations=1)
