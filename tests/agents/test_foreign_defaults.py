"""Defaults for foreign environments: the survey, the sizes that follow from it, and normalised observations."""

import hashlib
import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from torch import nn

import foreign
import neuro_agents as na
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.evaluation.survey import survey
from neuro_agents.evaluation.vector_envs import SingleEnvs
from neuro_agents.models import tensor_file
from neuro_agents.task import Task
from neuro_envs import UsageError

SMALL = {"generations": 1, "population": 4, "episodes": 2, "validation_episodes": 4}
RL = {"envs": 8, "generation_steps": 16, "batch_size": 32, "learning_rate": 0.01, "validation_episodes": 50}


class Needle(gym.Env):
    """A huge input that means nothing, a tiny one that tells the action, a constant, and a rare flag."""

    observation_space = spaces.Box(np.float32([0, -np.inf, -np.inf, 0]), np.float32([5000, np.inf, np.inf, 1]))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        noise, sign, flag = self.np_random.random(3)
        self.seen = np.float32([5000 * noise, 0.02 * sign - 0.01, 300, flag < 0.05])
        return self.seen, {}

    def step(self, action):
        right = bool(action == (self.seen[1] > 0))
        return self.seen, float(right), True, False, {"is_success": right}


gym.register("Needle-v0", Needle, disable_env_checker=True)


@pytest.mark.parametrize(
    ("algo", "settings"),
    [("ga", {"generations": 3}), ("ppo", RL | {"generations": 8}), ("dqn", RL | {"generations": 8})],
)
def test_a_tiny_input_beside_a_huge_one_is_learned(algo, settings):
    assert na.train("Needle-v0", algo, **settings).test.success_rate > 0.85


def test_the_statistics_are_those_of_the_distribution_and_spare_constants_and_flags():
    found = survey(Task("Needle-v0")).normalisation
    assert found.mean == (pytest.approx(2500, rel=0.2), pytest.approx(0, abs=0.002), 300, 0)
    assert found.deviation == pytest.approx((5000 / 12**0.5, 0.02 / 12**0.5, 300, 1), rel=0.2)
    one_hot = survey(Task("FrozenLake-v1")).normalisation
    assert (set(one_hot.mean), set(one_hot.deviation)) == ({0}, {1})


def test_the_sizes_follow_from_the_environment_and_the_command_shows_them(run):
    def sizes(env, **options):
        settings = plan_job(env, env_kwargs=options).settings
        return settings.population, settings.episodes

    assert sizes("Pendulum-v1") == sizes(lambda: gym.make("Pendulum-v1")) == (64, 2)
    assert sizes("FrozenLake-v1", is_slippery=False) == (64, 1)
    assert sizes("CartPole-v1") == (256, 8)
    shown = json.loads(run("settings FrozenLake-v1 --json")[1])
    assert shown["episodes"]["default"] == sizes("FrozenLake-v1")[1] > 10
    assert shown["normalise"]["default"] is True


def test_a_module_gets_its_inputs_as_they_are_unless_it_asks(tmp_path):
    module = nn.Linear(4, 2)
    observation = np.float32([4000, 0.005, 300, 1])
    for settings in ({}, {"normalise": True}):
        folder = tmp_path / str(len(settings))
        agent = na.evolve("Needle-v0", policy=module, out=folder, **SMALL, **settings).agent
        found = agent.policy.preprocessing.normalisation
        assert bool(found) == bool(settings)
        inputs = (observation - found.mean) / found.deviation if found else observation
        tensors = agent.policy.split(agent.weights)
        expected = tensors["weight"] @ inputs + tensors["bias"]
        np.testing.assert_allclose(na.load(folder).scores(observation), expected, rtol=1e-4)


@pytest.mark.parametrize("normalise", [False, True])
def test_a_start_and_a_resumed_run_keep_their_preprocessing(normalise, tmp_path, monkeypatch):
    start = na.evolve("Needle-v0", normalise=normalise, out=tmp_path, **SMALL).agent
    monkeypatch.setattr("neuro_agents.evaluation.survey.SEED", 1)
    for run in (na.evolve("Needle-v0", start=start, **SMALL), na.evolve("Needle-v0", out=tmp_path, resume=True)):
        assert run.agent.policy.preprocessing == start.policy.preprocessing
        assert run.job.settings.normalise == normalise
    with pytest.raises(UsageError, match="the start keeps its own"):
        na.evolve("Needle-v0", start=start, normalise=not normalise, **SMALL)


@pytest.mark.parametrize(("env", "options"), [("jump-runner-1", {}), ("Threshold-v0", {"space": "image-to-5"})])
def test_normalising_is_refused_where_it_would_not_happen(env, options):
    with pytest.raises(UsageError, match="normalise=True would be ignored"):
        na.evolve(env, env_kwargs=options, normalise=True)


@pytest.mark.parametrize(("mean", "deviation"), [([0], [1]), ([0] * 4, [1]), ([0] * 4, [0] * 4), ([1e39] * 4, [1] * 4)])
def test_damaged_statistics_are_refused(mean, deviation, tmp_path):
    na.save(na.evolve("Needle-v0", **SMALL).agent, tmp_path / "a")
    tensors, header = tensor_file.read(tmp_path / "a", "a model")
    header["preprocessing"]["normalisation"] = {"mean": mean, "deviation": deviation}
    tensor_file.write(tmp_path / "b", tensors, header)
    with pytest.raises(UsageError, match="normalis"):
        na.load(tmp_path / "b")


def test_the_fingerprints_that_stored_runs_hold_still_match():
    agent = na.load("jump-runner-1")
    facts = [agent.policy.describe(), f"Preprocessing(divisor={agent.policy.preprocessing.divisor})", "None"]
    digest = hashlib.blake2b(json.dumps(facts, sort_keys=True).encode(), digest_size=8)
    for _, tensor in sorted(agent.policy.tensors(agent.weights).items()):
        digest.update(tensor.tobytes())
    assert agent.fingerprint() == digest.hexdigest()


@pytest.mark.parametrize("name", foreign.SPACES)
def test_many_observations_are_flattened_as_gymnasium_flattens_each(name):
    batched = batch_space(foreign.SPACES[name], 20)
    batched.seed(0)
    observations = list(iterate(batched, batched.sample()))
    found = Task("Threshold-v0", {"space": name}).encode_all(observations)
    expected = [spaces.flatten(foreign.SPACES[name], observation) for observation in observations]
    np.testing.assert_array_equal(found.reshape(20, -1), expected)


@pytest.mark.parametrize("limit", [{}, {"max_episode_steps": 12}, {"max_episode_steps": -1}])
def test_single_environments_step_as_gymnasiums_wrapped_ones_do(limit):
    envs = SingleEnvs(Task("FrozenLake-v1", limit))
    for seeds in (range(3), range(3, 20), range(20, 22)):
        step = envs.reset(list(seeds))
        steps = np.zeros(len(seeds), int)
        while not step.ended.all():
            steps += ~step.ended
            step = envs.step(np.zeros(len(seeds), int))
        for i, seed in enumerate(seeds):
            env = gym.make("FrozenLake-v1", **limit)
            env.reset(seed=seed)
            results = [env.step(0) for _ in range(steps[i])]
            assert [result[2] or result[3] for result in results] == [False] * (steps[i] - 1) + [True]
            assert (step.observations[i].argmax(), step.rewards[i]) == results[-1][:2]
