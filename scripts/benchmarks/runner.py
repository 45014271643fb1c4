"""Benchmark: the runner's environments against CartPole, and the fused rollout against bare matrix products."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import neuro_agents as na
import neuro_envs
from neuro_envs.core.network import Network
from neuro_envs.core.rollout import Rollout
from neuro_envs.devices import backend_for
from scripts.benchmarks.measure import Row, Work, finish, per_second, race, rates

RUNNER = neuro_envs.resolve("jump-runner-3")
COURSES = 32  # for each network in a rollout
PASSES = 20  # forward passes in one call of the peer's work
MAX_ACTIONS = 2**24  # drawn ahead for a vector environment


def stepping_one(env: gym.Env[Any, Any]) -> Work:
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(2, size=5000).tolist()

    def work() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return work


def stepping_many(envs: gym.vector.VectorEnv, device: str = "cpu") -> Work:
    envs.reset(seed=0)
    steps = int(np.clip(MAX_ACTIONS // envs.num_envs, 16, 200))
    drawn = np.random.default_rng(0).integers(2, size=(steps, envs.num_envs))
    actions = list(backend_for(device).array(drawn))

    def work() -> int:
        for action in actions:
            _results = envs.step(action)  # held during the next step, as in any real loop
        finish(device)
        return steps * envs.num_envs

    return work


def rolling_out(network: Network, population: Any, episodes: int, device: str, **options: Any) -> Work:
    rollout = Rollout(neuro_envs.make_game(RUNNER, **options), network, device)
    population = backend_for(device).array(population, np.float32)
    return lambda: rollout(population, episodes, 0).steps.sum()


def multiplying(network: Network, networks: int, episodes: int, device: str) -> Work:
    """The same networks with no game at all, and without even choosing an action."""
    sizes = network.sizes
    layers = [
        (torch.randn(networks, 1, outputs, device=device), torch.randn(networks, inputs, outputs, device=device))
        for inputs, outputs in pairwise(sizes)
    ]
    observations = torch.randn(networks, episodes, sizes[0], device=device)

    def work() -> int:
        for _ in range(PASSES):
            x = observations
            for depth, (bias, weights) in enumerate(layers):
                x = torch.baddbmm(bias, x.relu_() if depth else x, weights)
        finish(device)
        return PASSES * networks * episodes

    return work


def environments(device: str) -> Iterator[Row]:
    if device == "cpu":
        ours = stepping_one(gym.make(RUNNER))
        peer = stepping_one(gym.make("CartPole-v1"))
        yield race("Runner, single environment", ours, "CartPole-v1", peer, target=2)
    for count in (64, 4096, 2**20):
        ours = stepping_many(gym.make_vec(RUNNER, count, device=device), device)
        what = f"Runner, {count:,} environments"
        if device == "cpu":
            peer = stepping_many(gym.make_vec("CartPole-v1", count))
            yield race(what, ours, "native CartPole", peer, target=6 if count == 4096 else None)
        else:
            yield Row(what, per_second(rates(ours)[0]))


def rollouts(device: str) -> Iterator[Row]:
    count = 1024 if device == "cpu" else 16_384
    target = 3 if device == "cpu" else 10
    rng = np.random.default_rng(0)
    small = Network((8, 16, 2))
    champion = na.load("jump-runner-3")
    wide = Network((9, 64, 64, 2))
    cases: list[tuple[str, Any, np.ndarray, dict[str, str], int | None]] = [
        ("random 8-16-2", small, rng.normal(size=(count, small.size)), {"observation": "classic"}, target),
        ("trained 9-16-2", champion.policy.network, champion.weights[None].repeat(count, 0), {}, None),
        ("random 9-64-64-2", wide, rng.normal(size=(count, wide.size)), {}, None),
    ]
    for name, network, population, options, goal in cases:
        ours = rolling_out(network, population, COURSES, device, **options)
        peer = multiplying(network, count, COURSES, device)
        what = f"Fused rollout, {count:,} {name} networks x {COURSES} courses"
        yield race(what, ours, "`torch.bmm`, no game", peer, goal)
