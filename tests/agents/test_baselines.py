"""PPO, DQN and Q-learning, and comparing algorithms."""

import json

import numpy as np
import pytest
from sb3_contrib import MaskablePPO

import neuro_agents as na
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.runs.comparison_table import Median
from neuro_agents.runs.training import Training
from neuro_envs import UsageError

TINY = {"envs": 4, "generation_steps": 8, "batch_size": 16, "validation_episodes": 2}


@pytest.mark.slow
def test_ppo_passes_level_3():
    run = na.train("jump-runner-3", "ppo", goal_success=0.995, validation_episodes=1000, generations=200)
    assert run.test.success_rate >= 0.99


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.slow
def test_baselines_learn_tic_tac_toe_with_masks(algo):
    run = na.train("tic-tac-toe", algo, generations=20, validation_episodes=2000)
    assert run.history[-1].mean > 0  # while exploring, against a mix with perfect in it; illegal moves would forfeit
    assert max(seat.losses.rate for seat in run.test.board.seats.values()) < 0.02


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("jump-runner-1", {"observation": "pixels"}),
        ("jump-runner-1", {"observation": "grid"}),
        pytest.param("dots-and-boxes", {"observation": "flat"}, marks=pytest.mark.slow),
        pytest.param("dots-and-boxes", {}, marks=pytest.mark.slow),
        ("FrozenLake-v1", {}),
    ],
)
def test_the_saved_agent_acts_as_the_trained_network_does(algo, env, options, tmp_path):
    training = Training(plan_job(env, algo, env_kwargs=options, settings=TINY | {"generations": 1}))
    list(training)
    na.save(training.agent, tmp_path / "model.safetensors")
    model, agent = training.trainer.model, na.load(tmp_path)
    seen = model._last_obs
    ours = seen.argmax(1) if env == "FrozenLake-v1" else seen
    masks = np.array(model.env.env_method("action_masks"))
    theirs = model.predict(
        seen, deterministic=True, **({"action_masks": masks} if isinstance(model, MaskablePPO) else {})
    )[0]
    scores = agent.scores(ours, masks)
    np.testing.assert_allclose(scores[range(4), theirs], scores[range(4), agent.act(ours, masks)], atol=1e-6)


def test_ppo_takes_continuous_actions_and_dqn_says_that_it_cannot():
    agent = na.train("Pendulum-v1", "ppo", generations=2, **TINY).agent
    assert agent.act(np.zeros(3)) in agent.task.action_space
    with pytest.raises(UsageError, match="needs discrete actions"):
        na.train("Pendulum-v1", "dqn")
    with pytest.raises(UsageError, match="for small boards"):
        na.train("jump-runner-1", "q-learning")


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_shipped_ppo_runners_pass(level):
    assert na.evaluate(na.load(f"jump-runner-{level}-ppo")).success_rate >= 0.99


def test_a_median_counts_failed_seeds_as_never():
    assert Median.of([1, 2, 3, 4, 5]) == Median(3, None, (1, 5))
    assert Median.of([1, 2, np.inf]) == Median(2, None, (1, None))
    assert Median.of([1, np.inf, np.inf]).value is None


def test_a_comparison_shares_its_terms_and_resumes_to_the_same_table(tmp_path):
    terms = {"seeds": 2, "step_limit": 3000, "validation_episodes": 20, "device": "cpu", "ga.population": 8}
    terms |= {"random.population": 4, "ppo.envs": 8}

    def stop_midway(name, record):
        if name == "ga-1":
            raise KeyboardInterrupt

    whole = na.compare("jump-runner-4", ["ga", "ppo"], out=tmp_path / "whole", **terms)
    with pytest.raises(KeyboardInterrupt):
        na.compare("jump-runner-4", ["ga", "ppo"], out=tmp_path / "cut", on_progress=stop_midway, **terms)
    with pytest.raises(UsageError, match="not empty"):
        na.compare("jump-runner-4", ["ga", "ppo"], out=tmp_path / "cut", **terms)
    with pytest.raises(UsageError, match=r"has algos .*; step_limit 3000, not None"):
        na.compare("jump-runner-4", ["ga"], out=tmp_path / "cut", resume=True, seeds=2)
    trained = set()
    resumed = na.compare(
        "jump-runner-4",
        ["ga", "ppo"],
        out=tmp_path / "cut",
        resume=True,
        on_progress=lambda name, _: trained.add(name),
        **terms,
    )
    assert not trained & {"ga-0", "ppo-0", "random-0"}
    assert resumed.standings == whole.standings
    assert [(row.algo, row.failed) for row in whole.standings] == [("ga", 2), ("ppo", 2), ("random", 2)]
    assert all(entry.history[-1].steps >= 3000 for entry in whole.entries)
    assert (tmp_path / "cut" / "table.md").read_text().count("not reached") == 6
    assert json.loads((tmp_path / "cut" / "result.json").read_text())["settings"]["goal_success"] == 0.995
    assert (tmp_path / "cut" / "curves.png").stat().st_size > 10_000
