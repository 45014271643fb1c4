"""Players that were made elsewhere, against their own library's choices."""

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import neuro_agents as na
from foreign import mlp
from neuro_agents.common.seeds import seeded_global_generators
from neuro_envs import UsageError
from support import make

TINY = {"generations": 2, "population": 4, "episodes": 2, "validation_episodes": 4}


@pytest.fixture(autouse=True)
def seeded():
    with seeded_global_generators(0):
        yield


def shaken(model):
    """With weights that choose different actions, as trained ones do."""
    with torch.no_grad():
        for tensor in model.policy.parameters():
            tensor.add_(0.2 * torch.randn_like(tensor))
    return model


def samples(space, count=50):
    space.seed(0)
    return [space.sample() for _ in range(count)]


@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        (sb3.PPO, "NeuroEnvs/JumpRunnerLevel3-v0", {}),
        (sb3.A2C, "Pendulum-v1", {}),
        (sb3.DQN, "Threshold-v0", {"space": "bytes-to-255"}),
        (sb3.PPO, "Threshold-v0", {"space": "dict"}),
        (sb3.PPO, "FrozenLake-v1", {}),
        (sb3.SAC, "Pendulum-v1", {}),
        (sb3.TD3, "Pendulum-v1", {}),
        (sb3_contrib.QRDQN, "Threshold-v0", {}),
    ],
)
def test_a_stable_baselines_model_acts_as_it_predicts_also_from_its_file(algorithm, env, options, tmp_path):
    made = gym.make(env, **options)
    kind = "MultiInputPolicy" if isinstance(made.observation_space, gym.spaces.Dict) else "MlpPolicy"
    model = shaken(algorithm(kind, made, policy_kwargs={"net_arch": [8]}))
    na.save(model, tmp_path / "a.safetensors", env=env, env_kwargs=options)
    agent = na.as_agent(model, env, **options)
    loaded = na.load(tmp_path / "a.safetensors", module=model if agent.policy.obstacle else None)
    for observation in samples(made.observation_space):
        expected = model.predict(observation, deterministic=True)[0]
        np.testing.assert_allclose(agent.act(observation), expected, atol=1e-4)
        np.testing.assert_allclose(loaded.act(observation), expected, atol=1e-4)


def test_vec_normalize_is_part_of_the_agent():
    envs = VecNormalize(make_vec_env("Pendulum-v1"))
    model = shaken(sb3.PPO("MlpPolicy", envs, n_steps=64, n_epochs=1).learn(64))
    observations = np.stack(samples(envs.observation_space))
    expected = model.predict(envs.normalize_obs(observations), deterministic=True)[0]
    np.testing.assert_allclose(na.as_agent(model, "Pendulum-v1").act(observations), expected, atol=1e-4)


def test_recurrent_ppo_keeps_its_memory():
    env = gym.make("Pendulum-v1")
    model = shaken(
        sb3_contrib.RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 4, "net_arch": []})
    )
    agent = na.as_agent(model, "Pendulum-v1")
    ours = theirs = None
    for observation in samples(env.observation_space, 10):
        action, ours = agent.step(observation, ours)
        expected, theirs = model.predict(observation, theirs, deterministic=True)
        np.testing.assert_allclose(action, expected, atol=1e-4)


def test_a_maskable_model_is_evaluated_tuned_and_played_against():
    model = shaken(sb3_contrib.MaskablePPO("MlpPolicy", make("tic-tac-toe"), policy_kwargs={"net_arch": [8]}))

    def predicting(observations, masks):
        return model.predict(observations, action_masks=masks != 0, deterministic=True)[0]

    assert na.evaluate(model, 200, env="tic-tac-toe") == na.evaluate(predicting, 200, env="tic-tac-toe")
    names = {rating.player for rating in na.tournament("tic-tac-toe", ["easy", model, predicting], games=4).ratings}
    assert names == {"easy", "MaskablePPO-2", "predicting-3"}
    assert na.fine_tune(model, env="tic-tac-toe", **TINY).agent.policy.size == 27 * 8 + 8 + 8 * 9 + 9
    flat = {"observation": "flat"}
    assert na.evolve("tic-tac-toe", opponents=[model], env_kwargs=flat, **TINY).history[-1].steps > 0


def test_a_module_is_tuned_on_the_callers_fitness():
    run = na.fine_tune(mlp(9), env="jump-runner-1", fitness=lambda e: -1.0 * e.steps, **TINY)
    assert run.history[-1].best < 0


def test_a_function_is_scored_as_stepping_scores_it():
    assert na.evaluate(lambda seen, masks: seen[:, 0] > 11, env="Threshold-v0").success_rate == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: na.evaluate(3, env="tic-tac-toe"), "int is no agent"),
        (lambda: na.evaluate(mlp()), "does not know its environment"),
        (lambda: na.evaluate(sb3.PPO, env="tic-tac-toe"), "is a class"),
        (lambda: na.evaluate(lambda seen: 0, env="tic-tac-toe"), "two arguments"),
        (lambda: na.evaluate(lambda seen, masks: 0, env="tic-tac-toe"), "got a batch"),
        (lambda: na.evaluate("model.zip"), "PPO.load"),
        (lambda: na.evaluate("model"), "PPO.load"),
        (lambda: na.load(mlp()), "as_agent"),
        (lambda: na.save(lambda seen, masks: 0, "a.safetensors", env="tic-tac-toe"), "no weights"),
        (lambda: na.fine_tune(lambda seen, masks: 0, env="tic-tac-toe"), "no weights"),
        (lambda: na.fine_tune(mlp()), "`train`, or the environment"),
        (lambda: na.train(gym.make("CartPole-v1")), "a function that makes it"),
        (lambda: na.train("tic-tac-toe", env_kwargs="rows=3"), "env_kwargs must be a dict"),
        (lambda: na.train("tic-tac-toe", out=3), "out must be a path"),
        (lambda: na.train("tic-tac-toe", policy="mlp"), "torch.nn.Module"),
        (lambda: na.tournament("tic-tac-toe", "easy"), "must be a list"),
        (lambda: na.watch(mlp(27), "tic-tac-toe"), "env="),
    ],
)
def test_a_wrong_kind_of_argument_says_what_to_do(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.zip").write_bytes(b"PK")
    with pytest.raises(UsageError, match=message):
        call()
