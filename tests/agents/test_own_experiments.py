"""A caller's own optimiser, fitness and opponents, against plain stepping."""

from itertools import pairwise

import cma
import gymnasium as gym
import numpy as np
import pytest
import torch
from evotorch.algorithms import SNES, Cosyne

import neuro_agents as na
import neuro_envs
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_envs import UsageError
from own_modules import Untraceable
from support import make, make_vec

RUNNER = "jump-runner-3"
BOXES = {"observation": "actions", "rows": 4, "cols": 5}


def random_agents(env, count, seed=0, **options):
    problem = na.Problem(env, **options)
    return [problem.agent(row) for row in np.random.default_rng(seed).normal(size=(count, problem.solution_length))]


def episode(env, agent, seed):
    """Each step's action, reward and info."""
    observation, info = env.reset(seed=seed)
    ended = False
    while not ended:
        action = agent.act(observation, info.get("action_mask"))
        before = env.unwrapped.state
        observation, reward, ended, _, info = env.step(action)
        yield before, action, reward, info


def test_a_problem_gives_back_the_kind_of_array_that_it_gets():
    first, second = (na.Problem(RUNNER, hidden=[16], episodes=5, seed=3) for _ in range(2))
    solutions = np.random.default_rng(0).normal(size=(40, first.solution_length))
    fitness = first(solutions)
    assert isinstance(fitness, np.ndarray)
    assert second(torch.tensor(solutions)).tolist() == fitness.tolist()
    np.testing.assert_allclose(first.play(solutions).returns.mean(1), second(solutions), rtol=1e-6)
    assert first(solutions).tolist() != fitness.tolist()  # new episodes
    for bad, message in [(solutions[:, 1:], "must have shape"), (solutions * np.nan, "NaN")]:
        with pytest.raises(UsageError, match=message):
            first(bad)


def test_a_stock_evotorch_algorithm_learns_on_a_problem():
    problem = na.Problem("jump-runner-1")
    searcher = Cosyne(problem, popsize=128, tournament_size=4, mutation_stdev=0.3)
    searcher.run(15)
    assert na.evaluate(problem.agent(searcher.status["pop_best"]), episodes=200).success_rate > 0.8


def with_snes(problem):
    return SNES(problem, stdev_init=1, popsize=24)


def with_pycma(problem):
    rng = np.random.default_rng(0)
    options = {"verbose": -9, "randn": lambda *shape: rng.standard_normal(shape), "seed": np.nan}
    return cma.CMAEvolutionStrategy(np.zeros(problem.solution_length), 1, options)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (RUNNER, {"algo": with_snes}),
        (RUNNER, {"algo": with_pycma}),
        ("tic-tac-toe", {"opponents": ["self"], "population": 16, "episodes": 20, "validation_episodes": 200}),
    ],
    ids=["evotorch", "ask and tell", "self"],
)
def test_a_resumed_run_equals_an_unbroken_one(env, options, tmp_path):
    whole = na.train(env, generations=6, **options)
    na.train(env, generations=3, out=tmp_path, **options)
    resumed = na.train(env, generations=6, out=tmp_path, resume=True, **options)
    assert [(line.best, line.mean) for line in resumed.history] == [(line.best, line.mean) for line in whole.history]
    np.testing.assert_array_equal(resumed.agent.weights, whole.agent.weights)


def test_compare_takes_labelled_variants_and_a_callers_algorithm(tmp_path):
    algos = {"mine": with_snes, "small": ("ga", {"population": 8})}
    comparison = na.compare(RUNNER, algos, seeds=1, generations=2, out=tmp_path)
    steps = {entry.algo: entry.history[0].steps for entry in comparison.entries}
    assert steps["small"] < steps["mine"] < steps["random"]


@pytest.mark.parametrize("network", [{}, {"policy": Untraceable()}], ids=["fused", "general"])
def test_the_runners_statistics_equal_a_count(network):
    env = make(RUNNER)
    for agent in random_agents(RUNNER, 6, **network):
        stats = Evaluator(agent.task, agent.policy).play(agent.weights[None], 2, 5).stats
        for e in range(2):
            steps = list(episode(env, agent, 5 + e))
            in_the_air = [before.jumping for before, *_ in steps] + [env.unwrapped.state.jumping]
            jumps = sum(after and not before for before, after in pairwise(in_the_air))
            presses = sum(action for _, action, _, _ in steps[:-1])  # the last frame ends before its press
            counted = [jumps, presses, steps[-1][3]["score"], steps[-1][3]["progress"]]
            assert [stats[name][0, e] for name in ("jumps", "presses", "score", "progress")] == pytest.approx(counted)


def test_the_statistics_and_dense_reward_of_dots_and_boxes_equal_a_count():
    options = BOXES | {"opponent": "easy", "reward": "boxes"}
    env = make("dots-and-boxes", **options)
    [agent] = random_agents("dots-and-boxes", 1, env_kwargs=options)
    played = Evaluator(agent.task, agent.policy).play(agent.weights[None], 8, 0)
    for e in range(8):
        rewards = [reward for _, _, reward, _ in episode(env, agent, e)]
        state = env.unwrapped.state
        mine = list(state.owners).count(1 - 2 * state.seat)
        assert sum(rewards) == played.returns[0, e] == played.stats["margin"][0, e] == mine - (20 - mine)
        assert played.stats["boxes"][0, e] == mine


def test_a_fitness_chooses_the_champion_and_the_test_reports_the_return():
    run = na.evolve(RUNNER, generations=3, fitness=lambda e: -e.stats["presses"] - 100)
    stats = Evaluator(run.agent.task, run.agent.policy).play(run.agent.weights[None], 20, 0).stats
    assert not stats["presses"].any()
    assert run.history[-1].best == -100
    assert run.test.mean_return > 0
    with pytest.raises(UsageError, match="has jumps, presses"):
        na.evolve(RUNNER, generations=1, fitness=lambda e: e.stats["hops"])
    with pytest.raises(UsageError, match="a number for each episode"):
        na.evolve(RUNNER, generations=1, fitness=lambda e: e.returns.mean(1))


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("tic-tac-toe", {"observation": "actions"}),
        pytest.param("dots-and-boxes", BOXES | {"reward": "boxes"}, marks=pytest.mark.slow),
    ],
)
def test_network_against_network_equals_the_same_agent_as_a_python_opponent(env, options):
    rival, *agents = random_agents(env, 4, env_kwargs=options)
    options = options | {"opponent": rival, "opening": (0, 3)}
    evaluator = Evaluator(rival.task.but(**options), rival.policy)
    played = evaluator.play(np.stack([agent.weights for agent in agents]), 10, 7)
    assert evaluator.is_fused
    single = make(env, **options)
    for row, agent in enumerate(agents):
        rewards = [[reward for _, _, reward, _ in episode(single, agent, 7 + e)] for e in range(10)]
        assert played.returns[row].tolist() == list(map(sum, rewards))
        assert played.steps[row].tolist() == list(map(len, rewards))
    assert len(np.unique(played.returns)) > 1


def test_a_new_opponent_takes_over_with_each_games_next_episode():
    asked = {"old": 0, "new": 0}

    def opponent(name):
        def first_legal(observations, masks):
            asked[name] += len(masks)
            return masks.argmax(1)

        return first_legal

    envs = make_vec("tic-tac-toe", 3, opponent=opponent("old"), seat="first")
    envs.reset(seed=0)
    envs.set_opponent(opponent("new"))
    ended = np.zeros(3, bool)
    while not ended.all():
        ended = envs.step(envs.action_masks().argmax(1))[2]
    assert asked == {"old": 9, "new": 0}
    for _ in range(2):  # the reset, and a move
        envs.step(envs.action_masks().argmax(1))
    assert asked == {"old": 9, "new": 3}


def test_training_takes_a_function_that_makes_a_wrapped_environment():
    def doubled():
        return gym.wrappers.TransformReward(gym.make(neuro_envs.resolve("tic-tac-toe")), lambda reward: 2 * reward + 10)

    run = na.evolve(doubled, generations=1, population=4, episodes=2, validation_episodes=4)
    assert run.history[0].mean >= 28  # at least three moves
