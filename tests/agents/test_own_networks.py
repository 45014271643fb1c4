"""A caller's modules and recurrent networks in the fused rollout, against torch stepping the environment."""

import copy

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from evotorch.neuroevolution.net.layers import LSTM
from evotorch.neuroevolution.net.multilayered import MultiLayered
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import vector_to_parameters

import neuro_agents as na
import neuro_envs
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.policies.networks import RecurrentNetwork
from neuro_agents.task import Task
from neuro_envs import UsageError
from own_modules import Everything, Residual, Untraceable, UntraceableMemory, WithCell
from scripts.examples import t_maze

RUNNER = "jump-runner-4"
T_MAZE = f"{t_maze.__name__}:t-maze"
EPISODES = 12

ARCHITECTURES = {
    "residual": (RUNNER, {}, lambda: Residual(9, 2)),
    "every operation": ("tic-tac-toe", {"observation": "flat"}, lambda: Everything(inputs_of("tic-tac-toe"), 9)),
    "scorer": ("tic-tac-toe", {"observation": "actions"}, lambda: Residual(features_of("tic-tac-toe"), 1)),
    "elman": (RUNNER, {}, lambda: RecurrentNetwork(9, (8,), 2, "relu", "elman")),
    "gru": (RUNNER, {}, lambda: RecurrentNetwork(9, (8, 5), 2, "relu", "gru")),
    "lstm": (RUNNER, {}, lambda: WithCell(9, 2)),
    "untraceable": (RUNNER, {}, Untraceable),
    "untraceable with memory": (RUNNER, {}, UntraceableMemory),
}


def inputs_of(env):
    return Task(env, {"observation": "flat"}).shape[0]


def features_of(env):
    return Task(env, {"observation": "actions"}).shape[1]


@torch.no_grad()
def stepped(env, options, module, seed):
    """The returns and steps of the module itself, in plain torch.

    It runs in float64, as torch's rounding in float32 differs from row to row, which would break the ties of a scorer.
    """
    module = copy.deepcopy(module).double()
    envs = gym.make_vec(neuro_envs.resolve(env), EPISODES, **options)
    observations, _ = envs.reset(seed=seed)
    totals = np.zeros((2, EPISODES))
    running = np.ones(EPISODES, bool)
    state = ()
    while running.any():
        scores = module(torch.as_tensor(observations).double(), *state)
        if isinstance(scores, tuple):
            scores, *state = scores
        scores = np.where(envs.action_masks(), scores.reshape(EPISODES, -1).float(), -np.inf)
        observations, rewards, ended, _, _ = envs.step(scores.argmax(1))
        totals += [rewards * running, running]
        running &= ~ended
    return totals


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_population_plays_as_torch_does(name):
    env, options, make = ARCHITECTURES[name]
    torch.manual_seed(0)
    module = make().eval()
    evaluator = Evaluator(Task(env, options), ModulePolicy(module))
    assert evaluator.is_fused == ("untraceable" not in name), evaluator.policy.obstacle

    @settings(max_examples=5, derandomize=True, deadline=None, database=None)
    @given(st.integers(0, 2**31), st.sampled_from([0.3, 1.0]))
    def check(seed, scale):
        population = scale * np.random.default_rng(seed).standard_normal((3, evaluator.policy.size), np.float32)
        played = evaluator.play(population, EPISODES, seed)
        for row, weights in enumerate(population):
            vector_to_parameters(torch.tensor(weights), module.parameters())
            np.testing.assert_array_equal([played.returns[row], played.steps[row]], stepped(env, options, module, seed))

    check()


def test_compiled_scores_are_torchs_for_every_operation():
    torch.manual_seed(0)
    module = Everything(inputs_of("tic-tac-toe"), 9).eval()
    agent = na.as_agent(module, "tic-tac-toe", observation="flat")
    boards = torch.randint(0, 2, (200, inputs_of("tic-tac-toe"))).float()
    assert agent.policy.is_fusable
    np.testing.assert_allclose(agent.scores(boards.numpy()), module(boards).detach(), atol=2e-5)


def test_evotorchs_own_recurrent_layers_are_fused():
    policy = na.as_agent(MultiLayered(LSTM(9, 4), nn.Linear(4, 2)), RUNNER).policy
    assert (policy.state_size, policy.is_fusable) == (8, True)


def test_what_keeps_a_module_from_being_fused_is_named():
    assert "cumsum" in na.as_agent(Untraceable(), RUNNER).policy.obstacle


def test_a_traced_module_loads_without_its_class(tmp_path):
    module = Residual(9, 2)
    na.save(na.as_agent(module, RUNNER), tmp_path / "own.safetensors")
    observations = np.random.default_rng(0).random((20, 9), np.float32)
    scores = na.load(tmp_path / "own.safetensors").scores(observations)
    np.testing.assert_allclose(scores, module.eval()(torch.tensor(observations)).detach(), atol=1e-5)


@pytest.mark.slow
def test_only_a_network_with_memory_learns_the_t_maze(tmp_path):
    plain = na.evolve(T_MAZE, generations=10)
    assert na.evaluate(plain.agent, episodes=2000).success_rate < 0.55
    na.evolve(T_MAZE, recurrent="elman", generations=30, out=tmp_path / "run")
    agent = na.load(tmp_path / "run", env=T_MAZE)
    assert na.evaluate(agent, episodes=2000).success_rate >= 0.95
    with pytest.raises(UsageError, match="step"):
        agent.act(np.zeros(2, np.float32))

    na.save(agent, tmp_path / "agent.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "agent.onnx")
    names = [given.name for given in session.get_inputs()]
    env = gym.make(agent.env_id)
    observation, _ = env.reset(seed=0)
    state = None
    exported_state = np.zeros((1, agent.policy.state_size), np.float32)
    ended = False
    while not ended:
        action, state = agent.step(observation, state)
        *_, exported_state = session.run(None, dict(zip(names, [observation[None], exported_state], strict=True)))
        np.testing.assert_allclose(exported_state[0], state, atol=1e-4)
        observation, reward, ended, _, _ = env.step(action)
    assert reward == 1
