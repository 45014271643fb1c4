"""Benchmark: how soon the default settings learn Gymnasium's own environments."""

import statistics
from collections.abc import Iterator

import gymnasium as gym

import neuro_agents as na
from scripts.benchmarks.measure import Row

ENVS = ("Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0", "FrozenLake-v1")
PENDULUM_GOAL = -200  # it has no `reward_threshold`
SEEDS = 5
LEAST_SOLVED = 4
SECONDS = 60
TEST_FACTOR = 10  # times as many episodes as a validation has: the usual 100 cannot tell 0.74 from 0.7


def learning(env: str) -> Row:
    """A seed counts if its run meets the goal in time, and its champion then meets it on unseen episodes too."""
    goal = gym.spec(env).reward_threshold or PENDULUM_GOAL
    runs = [na.evolve(env, seed=seed, goal_return=goal, time_limit=SECONDS) for seed in range(SEEDS)]
    returns = [na.evaluate(run.agent, TEST_FACTOR * run.job.settings.validation_episodes).mean_return for run in runs]
    solved = sum(
        run.solved and run.seconds <= SECONDS and mean >= goal for run, mean in zip(runs, returns, strict=True)
    )
    times = [run.seconds for run in runs]
    ours = (
        f"{solved} of {SEEDS} seeds; median {statistics.median(times):.1f} s, slowest {max(times):.1f} s; "
        f"worst test return {min(returns):.3g}"
    )
    return Row(f"`{env}` to {goal:g}", ours, target=f"{LEAST_SOLVED} in {SECONDS} s", met=solved >= LEAST_SOLVED)


def rows(device: str) -> Iterator[Row]:
    if device == "cpu":
        yield from map(learning, ENVS)
