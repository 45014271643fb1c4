"""Short episodes, averaging and restarts."""

import json

import gymnasium as gym
import numpy as np
import pytest

import neuro_agents as na
from neuro_agents.algorithms import trainer_class
from neuro_agents.algorithms.evolution.restarts import FlatFitness
from neuro_agents.algorithms.planning import plan_job
from neuro_envs import UsageError, make_game
from neuro_envs.core.rollout import Rollout
from neuro_envs.devices import to_numpy

RUNNER = "jump-runner-4"
SMALL = {"population": 16, "episodes": 2, "validation_episodes": 16, "goal_success": None}


def trainer_for(algo, env_kwargs=None, **settings):
    return trainer_class(algo)(plan_job(RUNNER, algo, 0, "cpu", env_kwargs, SMALL | settings))


@pytest.mark.parametrize("horizon", [1, 57, 300])
def test_a_horizon_gives_what_gymnasiums_time_limit_does(horizon):
    agent = na.load("jump-runner-3").on(RUNNER)
    rollout = Rollout(make_game(RUNNER), agent.policy.network)
    rollout.horizon = horizon
    played = rollout(agent.weights[None], 8, 0)
    for seed in range(8):
        env = gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TimeLimit(agent.task.make(), horizon))
        observation, info = env.reset(seed=seed)
        while "episode" not in info:
            observation, _, _, _, info = env.step(agent.act(observation))
        assert (played.returns[0, seed], played.steps[0, seed]) == (info["episode"]["r"], info["episode"]["l"])
    assert not played.successes.any()


def test_the_horizon_grows_until_it_takes_in_the_candidates_mistake():
    trainer = trainer_for("ga", {"course": [40] * 100 + [100] * 3}, horizon=50, rematches=0)
    problem = trainer.problem
    never_jumps = np.zeros(problem.solution_length)
    assert problem.play(never_jumps).steps.max() == 50  # there is no candidate yet
    assert 900 < problem.play(never_jumps).steps.max() < 1000  # it hits the wall


@pytest.mark.parametrize(
    ("env", "arguments"),
    [("CartPole-v1", {}), ("tic-tac-toe", {}), (RUNNER, {"fitness": lambda episodes: episodes.successes})],
)
def test_a_horizon_that_cannot_be_kept_is_refused(env, arguments):
    with pytest.raises(UsageError, match="horizon=5 would be ignored"):
        na.train(env, horizon=5, **arguments)


@pytest.mark.parametrize("algo", ["ga", "pgpe"])
def test_averaging_changes_the_candidate_and_not_the_search(algo):
    plain = trainer_for(algo, averaging=0)
    averaged = trainer_for(algo, averaging=0.75)
    candidates = [plain.step().candidate for _ in range(3)]
    *_, average = (averaged.step().candidate for _ in range(3))
    np.testing.assert_allclose(average, np.array([9, 3, 4]) / 16 @ candidates, atol=1e-6)


@pytest.mark.parametrize(
    ("generations", "is_stuck"),
    [
        ([[0, 0, 0], [0, 0, 0]], True),  # nothing was ever rewarded
        ([[0, 0, 5], [2, 2, 0], [2, 2, 2]], True),  # it has collapsed
        ([[0, 0, 5], [5, 5, 5], [5, 5, 5]], False),  # it has mastered the task
        ([[0, 0, 5], [2, 2, 2], [2, 2, 3], [2, 2, 2]], False),  # not in a row
    ],
)
def test_a_search_is_stuck_when_fitness_stays_flat(generations, is_stuck):
    flat = FlatFitness(2)
    for scores in generations:
        flat.record(np.array(scores))
    assert flat.is_stuck == is_stuck


@pytest.mark.parametrize("algo", ["ga", "pgpe", "snes", "cmaes"])
def test_a_stuck_search_begins_again_and_resumes_exactly(algo):
    settings = {"restart_after": 3}
    trainer = trainer_for(algo, **settings)
    trainer.problem.score = lambda weights: weights.new_zeros(len(weights))
    candidates = [trainer.step().candidate for _ in range(2)]
    resumed = trainer_for(algo, **settings)
    resumed.problem.score = trainer.problem.score
    resumed.restore({name: to_numpy(array).copy() for name, array in trainer.state().items()})
    for _ in range(3):
        candidates.append(trainer.step().candidate)
        np.testing.assert_array_equal(resumed.step().candidate, candidates[-1])
    moves = np.linalg.norm(np.diff(candidates, axis=0), axis=1)
    assert moves.argmax() == 2


def test_a_run_that_is_older_than_a_setting_gets_no_preset_for_it(tmp_path):
    settings = SMALL | {"horizon": None, "averaging": 0, "device": "cpu"}
    na.train(RUNNER, generations=2, out=tmp_path, **settings)
    record = json.loads((tmp_path / "run.json").read_text())
    del record["settings"]["horizon"], record["settings"]["averaging"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    resumed = na.train(RUNNER, generations=4, out=tmp_path, resume=True)
    assert resumed.history[-1].steps == na.train(RUNNER, generations=4, **settings).history[-1].steps
