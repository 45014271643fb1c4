"""NEAT: how fast its genomes are scored, and how soon it learns."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import neat
import numpy as np

import neuro_agents as na
from neuro_agents.algorithms.evolution.neat import NeatTrainer
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.common.seeds import seeded_for
from neuro_envs.devices import to_numpy
from scripts.benchmarks.learning import solving
from scripts.benchmarks.measure import Row, duration, race, seconds_of

GENERATIONS = 20  # before anything is timed, so that genomes have hidden nodes and play for a while


def evolved(env: str, generations: int, device: str = "cpu", **settings: Any) -> NeatTrainer:
    job = plan_job(env, "neat", device=device, settings=settings)
    with seeded_for(job, "evolving"):
        trainer = NeatTrainer(job)
        for _ in range(generations):
            trainer.step()
    return trainer


def stepped(env: gym.Env[Any, Any], genomes: Sequence[Any], config: Any, seeds: np.ndarray) -> np.ndarray:
    """The returns of neat-python's own networks, of shape (genomes, episodes)."""
    returns = np.zeros((len(genomes), len(seeds)))
    for row, genome in enumerate(genomes):
        network = neat.nn.FeedForwardNetwork.create(genome, config)
        for column, seed in enumerate(seeds.tolist()):
            observation, _ = env.reset(seed=seed)
            ended = False
            while not ended:
                outputs = network.activate(observation.tolist())
                observation, reward, terminated, truncated, _ = env.step(outputs.index(max(outputs)))
                returns[row, column] += float(reward)
                ended = terminated or truncated
    return returns


def speed(device: str) -> Iterator[Row]:
    trainer = evolved("jump-runner-4", GENERATIONS, device, population=150, episodes=8)
    genomes = list(trainer.search.population.values())
    (evaluator,) = trainer.problem.evaluators
    seeds = np.arange(trainer.settings.episodes)
    env = evaluator.task.make()

    def fused() -> int:
        weights = trainer.tensor(trainer.padded.weights(genomes))
        return to_numpy(evaluator.on_seeds(weights, seeds).returns).size

    def with_neat_python() -> int:
        return stepped(env, genomes, trainer.search.config, seeds).size

    what = f"Episodes in scoring {len(genomes)} genomes x {len(seeds)} courses of level 4"
    yield race(what, fused, "neat-python on `gym.make`", with_neat_python, target=50)
    yield Row("A whole generation of those, with neat-python's breeding", duration(seconds_of(trainer.step, 1)))


def learning(device: str) -> Iterator[Row]:
    yield solving("jump-runner-3", 10, 0.99, 10, device, " by NEAT", algo="neat", time_limit=10)
    run = na.train("jump-runner-4", "neat", device=device, time_limit=30)
    ours = f"{run.test.success_rate:.1%} in the test, after {run.seconds:.0f} s and {len(run.history)} generations"
    yield Row("`jump-runner-4` by NEAT", ours)
