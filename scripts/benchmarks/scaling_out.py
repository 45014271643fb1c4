"""What Ray's workers cost, and a foreign environment beside EvoTorch's `VecGymNE` and gymnax."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import numpy as np
import torch

import neuro_agents as na
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_agents.policies import DensePolicy
from neuro_agents.runs.cluster import connected
from neuro_agents.task import Task
from neuro_envs.core.network import Network
from scripts.benchmarks.measure import Row, Work, duration, per_second, race, seconds_of
from scripts.benchmarks.width import generation

POPULATIONS = (16, 1024, 16_384)
WORKERS = 2
# The population that plays CartPole beside gymnax.
NETWORK = Network((4, 16, 2))
NETWORKS = 256
EPISODES = 8
EPISODE_STEPS = 500


def generation_seconds(population: int, **more: Any) -> float:
    run = na.train("jump-runner-4", population=population, generations=21, validate_every=99, **more)
    return float(np.median(np.diff([record.seconds for record in run.history])))


def ray(device: str) -> Iterator[Row]:
    local = [generation_seconds(population, device=device) for population in POPULATIONS]
    overheads = []
    with connected(WORKERS, None, device):
        for population, alone in zip(POPULATIONS, local, strict=True):
            spread = generation_seconds(population, device=device, workers=WORKERS)
            overheads.append(spread - alone)
            what = f"A GA generation of {population:,} on level 4, by {WORKERS} workers on the same cores"
            yield Row(what, duration(spread), f"no workers: {duration(alone)}", f"{1000 * (spread - alone):+.1f} ms")
    # A second machine halves the games, and each generation pays a fixed overhead and one for each network.
    largest = POPULATIONS[-1]
    trainer = generation("ga", device=device, population=POPULATIONS[-1])
    for _ in range(10):
        trainer.step()
    weights = trainer.problem.weights(trainer.population()[0])
    saving = (seconds_of(lambda: trainer.problem.score(weights)) / 2 - (overheads[-1] - overheads[0])) / largest
    pays = f"from {overheads[0] / saving:,.0f} networks" if saving > 0 else "never"
    yield Row("So a second such machine pays, if the network between them is as quick", pays)


def vec_gym_ne_rate(population: int, actors: int | None) -> float:
    from evotorch.algorithms import PGPE
    from evotorch.neuroevolution import VecGymNE

    network = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2))
    problem = VecGymNE("CartPole-v1", network, num_actors=actors)
    search = PGPE(problem, popsize=population, stdev_init=0.2, center_learning_rate=0.05, stdev_learning_rate=0.1)
    search.step()
    before = search.status["total_interaction_count"]
    began = perf_counter()
    while perf_counter() < began + 2:
        search.step()
    rate = (search.status["total_interaction_count"] - before) / (perf_counter() - began)
    if actors:
        problem.kill_actors()
    return rate


def beside_vec_gym_ne() -> Row:
    def ours(population: int) -> float:
        last = na.train("CartPole-v1", "pgpe", population=population, time_limit=2, goal_return=None).history[-1]
        return last.steps / last.seconds

    mine, size = max((ours(population), population) for population in (256, 2048, 8192))
    with connected(WORKERS, None, "cpu"):
        tried = [(vec_gym_ne_rate(n, actors), n, actors or 0) for n in (64, 512, 4096) for actors in (None, WORKERS)]
    peer, population, actors = max(tried)
    best = f"`VecGymNE`, {population:,} networks, {actors} actors: {per_second(peer)}"
    return Row(
        "PGPE on `CartPole-v1`, steps",
        f"{size:,} networks: {per_second(mine)}",
        best,
        f"{mine / peer:.0f}x",
        "2x",
        mine >= 2 * peer,
    )


def balancing_population() -> np.ndarray:
    """Copies of a network that keeps the pole up, with a little noise.

    gymnax always runs all 500 steps, while we stop when every episode has ended. With these, both do the same work.
    """
    inputs, hidden, outputs = NETWORK.sizes
    first = np.zeros((hidden, inputs))
    first[0] = 0.1, 0.5, 10, 2  # positive when the cart should go right
    first[1] = -first[0]
    second = np.zeros((outputs, hidden))
    second[1, 0] = 1
    second[0, 1] = 1
    weights = np.concatenate([first.ravel(), np.zeros(hidden), second.ravel(), np.zeros(outputs)])
    return (weights + np.random.default_rng(0).normal(0, 0.001, (NETWORKS, len(weights)))).astype(np.float32)


def gymnax_episodes(population: np.ndarray) -> Work:
    """Plays the population, with the networks and all the steps in one jitted scan. It counts first episodes' steps."""
    import gymnax
    import jax
    import jax.numpy as jnp

    env, params = gymnax.make("CartPole-v1")
    inputs, hidden, outputs = NETWORK.sizes

    def episode(weights: Any, key: Any) -> Any:
        first, first_bias, second, second_bias = jnp.split(
            weights, np.cumsum([hidden * inputs, hidden, outputs * hidden]).tolist()
        )

        def step(carry: Any, _: None) -> tuple[Any, None]:
            observation, state, is_running, steps = carry
            features = jax.nn.relu(first.reshape(hidden, inputs) @ observation + first_bias)
            action = jnp.argmax(second.reshape(outputs, hidden) @ features + second_bias)
            # `step_env` is `step` without the autoreset, which a fitness does not need. CartPole ignores the key.
            observation, state, _, terminated, _ = env.step_env(key, state, action, params)
            return (observation, state, is_running & ~terminated, steps + is_running), None

        start = (*env.reset(key, params), jnp.bool_(True), jnp.int32(0))
        (*_, steps), _ = jax.lax.scan(step, start, length=EPISODE_STEPS)
        return steps

    play = jax.jit(jax.vmap(jax.vmap(episode, (None, 0)), (0, None)))
    cpu = jax.devices("cpu")[0]
    weights = jax.device_put(population, cpu)
    keys = jax.device_put(jax.random.split(jax.random.key(0), EPISODES), cpu)
    return lambda: int(play(weights, keys).sum())


def beside_gymnax() -> Row:
    population = balancing_population()
    evaluator = Evaluator(Task("CartPole-v1", {}), DensePolicy(NETWORK))
    what = f"{NETWORKS} networks of 4-16-2 play {EPISODES} episodes of `CartPole-v1` each, steps"
    return race(
        what, lambda: evaluator.play(population, EPISODES, 0).steps.sum(), "gymnax", gymnax_episodes(population)
    )


def cart_pole(device: str) -> Iterator[Row]:
    yield beside_vec_gym_ne()  # first, as Ray forks, which is unsafe once JAX has started its threads
    if find_spec("gymnax"):
        yield beside_gymnax()
    else:
        print("Skipping the row for gymnax, which is not installed", file=sys.stderr)
