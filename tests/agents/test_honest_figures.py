"""No figure or record misleads, and no setting is ignored in silence."""

import io
import json
import shlex

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from scipy import stats
from torch import nn

import foreign
import neuro_agents as na
from neuro_agents.policies import default_policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from support import FLAT, make

SMALL = {"generations": 1, "validation_episodes": 16, "device": "cpu"}


def random_agent(env, **options):
    task = Task(env, options)
    policy = default_policy(task, (4,), "relu")
    return na.Agent(task, policy, np.random.default_rng(0).normal(size=policy.size))


def lowest_legal(observations, masks):
    return masks.argmax(1)


def test_against_a_model_evaluate_finds_what_a_tournament_does():
    agent = na.load("tic-tac-toe-ppo")
    opponent = na.load("tic-tac-toe")
    result = na.evaluate(agent, 4000, env_kwargs={"opponent": opponent})
    (match,) = na.tournament("tic-tac-toe", {"a": agent, "b": opponent}, games=4000).matches
    assert match.wins > 200
    assert result.success_rate == pytest.approx(match.wins / 4000, abs=0.03)


@pytest.mark.parametrize("opponent", ["model", "function"])
def test_training_against_a_deterministic_opponent_meets_many_games(opponent):
    options = {"opponent": na.load("tic-tac-toe") if opponent == "model" else lowest_legal}
    run = na.evolve("tic-tac-toe", env_kwargs=options, population=4, episodes=4, **SMALL)
    with run.job.task.make() as env:
        assert len({env.reset(seed=seed)[0].tobytes() for seed in range(100)}) > 20


@pytest.mark.parametrize(
    ("env", "options", "different"),
    [
        ("jump-runner-1", {"course": [*FLAT, 70, 40]}, 1),
        ("FrozenLake-v1", {"is_slippery": False}, 1),
        ("tic-tac-toe", {"opponent": lowest_legal, "opening": 0}, 2),
    ],
)
def test_repeats_count_once_and_get_no_interval(env, options, different):
    result = na.evaluate(random_agent(env, **options), 200)
    assert (result.episodes, result.success_interval, result.return_interval) == (different, None, None)
    assert "% to " not in str(result)


def test_equal_results_on_different_courses_do_get_an_interval():
    assert na.evaluate(na.load("jump-runner-1"), 200).success_interval == pytest.approx((0.9817, 1), abs=1e-4)


@pytest.mark.parametrize(("seeds", "shown"), [(1, "One seed each"), (2, "(range "), (6, "95% intervals")])
def test_compare_calls_a_range_a_range(seeds, shown, run):
    line = "compare jump-runner-4 --algos random --set population=4 --set generations=1 --set validation_episodes=16"
    _, out, _ = run(f"{line} --seeds {seeds}")
    assert shown in out
    assert ("95%" in out, " to " in out.splitlines()[2]) == (seeds == 6, seeds > 1)


@given(st.integers(6, 60))
def test_a_medians_interval_is_scipys(count):
    from neuro_agents.evaluation.intervals import median_interval

    values = np.random.default_rng(count).normal(size=count)
    assert median_interval(values) == tuple(stats.quantile_test(values).confidence_interval(0.95))


@pytest.mark.parametrize(
    ("env", "algo", "arguments", "name"),
    [
        ("jump-runner-3", "ga", {"start": "jump-runner-3"}, {"hidden": [7]}),
        ("jump-runner-3", "ppo", {"start": "jump-runner-3"}, {"activation": "sigmoid"}),
        ("jump-runner-3", "ga", {"start": "jump-runner-3"}, {"policy": nn.Linear(9, 2)}),
        ("jump-runner-3", "dqn", {"policy": nn.Linear(9, 2)}, {"hidden": 16}),
        ("jump-runner-3", "ga", {}, {"convolutions": [[2, 3, 1]]}),
        ("jump-runner-3", "ga", {"hidden": []}, {"activation": "tanh"}),
        ("jump-runner-3", "snes", {"start": "jump-runner-3"}, {"initial_scale": 2}),
        ("jump-runner-3", "classic", {}, {"rematches": 0.5}),
        ("jump-runner-3", "ppo", {"envs": 2, "generation_steps": 4}, {"batch_size": 64}),
        ("CartPole-v1", "ga", {}, {"rematches": 0.5}),
        ("jump-runner-3", "snes", {}, {"scouting": 8}),
        ("CartPole-v1", "ppo", {}, {"opponents": ["hard"]}),
        ("CartPole-v1", "ga", {"population": 4}, {"goal_success": 0.9}),
        ("tic-tac-toe", "q-learning", {}, {"hidden": 8}),
        ("tic-tac-toe", "imitation", {}, {"filters": 8}),
        ("tic-tac-toe", "imitation", {}, {"games": 8}),
        ("tic-tac-toe", "self-play", {}, {"hidden": 8}),
        ("tic-tac-toe", "self-play", {}, {"opponents": ["easy"]}),
        ("tic-tac-toe", "self-play", {"effort": 0}, {"searched": 0.5}),
        ("dots-and-boxes", "imitation", {"data": "moves.npz"}, {"boards": [{"rows": 2}]}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(env, algo, arguments, name):
    with pytest.raises(UsageError, match=next(iter(name))):
        na.train(env, algo, **SMALL, **arguments, **name)


def test_the_record_has_the_settings_that_were_used():
    start = na.load("jump-runner-3-ppo")
    recorded = na.evolve("jump-runner-4", start=start, hidden=32, population=4, **SMALL).agent.about["settings"]
    assert (recorded["hidden"], recorded["activation"]) == ([32], "tanh")
    about = na.evolve("jump-runner-4", policy=nn.Linear(9, 2), population=4, **SMALL).agent.about
    assert not about["settings"].keys() & {"hidden", "activation", "convolutions"}
    assert about["command"] is None


@pytest.mark.parametrize("how", ["by name", "in memory"])
def test_the_recorded_command_repeats_the_run(how, run, tmp_path):
    from neuro_agents.cli import main

    start = na.load("tic-tac-toe-imitation").on(seat="second")
    opponent = na.load("tic-tac-toe-ppo")
    if how == "in memory":
        start = random_agent("tic-tac-toe", seat="second")
        opponent = random_agent("tic-tac-toe", observation="actions")
    settings = SMALL | {"population": 4, "episodes": 20, "generations": 2}
    first = na.evolve("tic-tac-toe", start=start, env_kwargs={"opponent": opponent}, out=tmp_path / "a b", **settings)
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(first.agent.about["command"])[1:], "--out", "again"])
    np.testing.assert_array_equal(na.load("again").weights, first.agent.weights)
    assert json.loads((tmp_path / "again/result.json").read_text())["test"]["mean_return"] == first.test.mean_return
    assert na.evaluate(na.load(tmp_path / "a b")).mean_return == first.test.mean_return


def test_a_model_whose_opponent_could_not_be_stored_asks_for_one(tmp_path):
    na.save(random_agent("tic-tac-toe", opponent=lowest_legal), tmp_path / "model.safetensors")
    with pytest.raises(UsageError, match="opponent was written in Python"):
        na.evaluate(na.load(tmp_path))
    assert na.evaluate(na.load(tmp_path), 10, env_kwargs={"opponent": "easy"}).board.opponent == "easy"


@pytest.mark.parametrize(
    ("env", "trained", "changed"),
    [
        ("tic-tac-toe", {"observation": "flat"}, {"observation": "grid"}),
        ("dots-and-boxes", {"rows": 2, "cols": 3}, {"rows": 3, "cols": 2}),
        ("dots-and-boxes", {"rows": 2, "cols": 3, "observation": "grid"}, {"rows": 3, "cols": 2}),
        ("Threshold-v0", {"space": "float32"}, {"space": "discrete"}),
        ("Threshold-v0", {"space": "float32"}, {"space": "float64"}),
    ],
)
def test_an_observation_of_the_same_size_and_another_meaning_is_refused(env, trained, changed, tmp_path):
    agent = random_agent(env, **trained)
    na.save(agent, tmp_path / "model.safetensors")
    uses = [
        lambda: agent.on(**changed),
        lambda: na.load(tmp_path, env_kwargs=changed),
        lambda: na.evolve(env, start=agent, env_kwargs=changed, **SMALL),
    ]
    for use in uses + [lambda: make(env, opponent=agent, **changed)] * ("rows" in changed):
        with pytest.raises(UsageError, match="was trained"):
            use()


def test_a_level_given_as_an_option_is_reported_under_its_own_name(run):
    result = na.evaluate(na.load("jump-runner-1"), 20, env_kwargs={"level": 4})
    assert result == na.evaluate(na.load("jump-runner-1"), 20, env="jump-runner-4")
    summary = json.loads(run("train jump-runner-1 --env-arg level=4 --generations 1 --population 4 --json")[1])
    assert "Level4" in summary["env_id"]
    assert "jump-runner-4" in summary["folder"]


class Coin(gym.Env):
    """Every network wins two episodes in three, and which ones depends on its action."""

    observation_space = gym.spaces.Box(-1, 1, (4,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 4).astype(np.float32), {}

    def step(self, action):
        return np.zeros(4, np.float32), float(self.np_random.random(2)[action] < 2 / 3), True, False, {}


gym.register("Coin-v0", Coin)


@pytest.mark.parametrize(("goal", "solved"), [(0.72, False), (0.6, True)])
def test_luck_in_validation_does_not_solve_a_task(goal, solved):
    assert na.train("Coin-v0", "random", goal_return=goal, generations=60, population=4, episodes=1).solved == solved


class Long(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=12_000, seen=0.0):
        self.length = length
        self.seen = np.array([seen], np.float32)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == self.length
        return self.seen, float(ended), ended, False, {"is_success": ended}


gym.register("Long-v0", Long, disable_env_checker=True)


def test_a_long_episode_is_played_to_its_end_and_an_endless_one_is_named(monkeypatch):
    assert na.evaluate(random_agent("Long-v0"), 1).success_rate == 1
    monkeypatch.setattr("neuro_agents.common.foreign_envs.MAX_STEPS", 100)
    for use in (lambda: na.evaluate(random_agent("Long-v0")), lambda: na.train("Long-v0", "ppo")):
        with pytest.raises(UsageError, match=r"has not ended after 100 steps.*max_episode_steps"):
            use()
    assert na.evaluate(random_agent("Long-v0", max_episode_steps=150), 1).mean_steps == 150


@pytest.mark.parametrize("seen", [np.nan, np.inf])
def test_an_observation_that_is_no_number_is_named(seen):
    options = {"length": 3, "seen": seen}
    for use in (
        lambda: random_agent("Long-v0").act([seen]),
        lambda: na.load("jump-runner-3").act(torch.full((2, 9), seen)),
        lambda: na.evaluate(random_agent("Long-v0", **options)),
        lambda: na.train("Long-v0", "ga", env_kwargs=options, **SMALL),
        lambda: na.train("Long-v0", "dqn", env_kwargs=options, **SMALL),
    ):
        with pytest.raises(UsageError, match=r"an observation of .* is NaN, infinite"):
            use()


def other_keywords(num_envs):
    return gym.make_vec("CartPole-v1", num_envs)


def other_spaces(num_envs, **options):
    return gym.make_vec("CartPole-v1", num_envs)


@pytest.mark.parametrize("vector_form", [other_keywords, other_spaces])
def test_a_vector_form_that_differs_from_the_single_one_is_not_used(vector_form):
    env_id = f"{vector_form.__name__}-v0"
    gym.register(env_id, foreign.Threshold, vector_entry_point=vector_form, kwargs={"space": "int32"})
    assert na.evolve(env_id, population=4, **SMALL).test.mean_steps == 1


def test_cmaes_survives_long_after_it_has_converged():
    settings = {"hidden": [], "validate_every": 10**6, "validation_episodes": 16, "goal_success": None}
    assert len(na.train("jump-runner-4", "cmaes", generations=450, device="cpu", **settings).history) == 450


def test_a_gif_plays_in_real_time(run):
    course = [*FLAT, *[40] * 10]
    run(f"watch jump-runner-1 --out a.gif --env-arg course={','.join(map(str, course))}")
    steps = na.evaluate(na.load("jump-runner-1").on(course=course), 1).mean_steps
    durations = [frame.info["duration"] for frame in ImageSequence.Iterator(Image.open("a.gif"))]
    assert sum(durations) - 1500 == pytest.approx(1000 * steps / 60, abs=40)


@pytest.mark.parametrize("model", ["tic-tac-toe", "dots-and-boxes-imitation"])
def test_a_mask_of_the_wrong_length_is_called_that(model):
    agent = na.load(model)
    with pytest.raises(UsageError, match=r"action_mask has shape \(5,\), but there are \d+ actions"):
        agent.act(np.zeros(agent.task.shape), np.ones(5))


def test_an_eof_error_does_not_pass_for_ctrl_c(run, monkeypatch):
    def broken(*args, **options):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    status, _, error = run("play tic-tac-toe")
    assert (status, "input ended" in error) == (2, True)
    monkeypatch.setattr("neuro_agents.cli.options.load_model", broken)
    with pytest.raises(EOFError):
        run("evaluate tic-tac-toe")


def test_with_a_gpu_auto_keeps_the_callers_functions_and_workers_on_the_cpu(monkeypatch):
    def no_cluster(workers, address, device):
        raise UsageError(f"workers on {device}")

    def fitness(outputs, targets):
        return -np.abs(outputs.numpy()).mean()

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("neuro_envs.devices._backend_for", backend_without_gpu())
    monkeypatch.setattr("neuro_agents.runs.cluster.connected", no_cluster)
    data = (torch.rand(10, 4), torch.zeros(10))
    assert len(na.fine_tune(foreign.mlp(), data, fitness=fitness, generations=1, population=4).history) == 1
    options = {"env_kwargs": {"opponent": lowest_legal}, "population": 4, "validation_episodes": 16}
    assert na.evolve("tic-tac-toe", generations=1, **options).job.device == "cpu"
    with pytest.raises(UsageError, match="workers on cpu"):
        na.evolve("jump-runner-3", workers=8)


def backend_without_gpu():
    from neuro_envs.devices import _backend_for

    return lambda device: _backend_for(device) if device == "cpu" else pytest.fail(f"{device} was asked for")
