"""Benchmark: our native Stable-Baselines3 `VecEnv` against that library's `DummyVecEnv`."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

import neuro_envs
from neuro_envs.adapters.sb3 import make_vec_env
from scripts.benchmarks.boards import random_legal
from scripts.benchmarks.measure import Row, Work, race

NUM_ENVS = 256
STEPS = 100
GAMES = {"runner": "jump-runner-3", "tic-tac-toe": "tic-tac-toe", "dots-and-boxes": "dots-and-boxes"}


def replaying(envs: VecEnv) -> Work:
    """Replays a recording of legal moves. Each replay pays for one seeded reset."""

    def restart() -> None:
        envs.seed(0)
        envs.reset()

    restart()
    actions = []
    for _ in range(STEPS):
        actions.append(random_legal(np.stack(envs.env_method("action_masks"))))
        envs.step(actions[-1])

    def work() -> int:
        restart()
        for action in actions:
            _results = envs.step(action)  # held during the next step, as in any real loop
        return STEPS * envs.num_envs

    return work


def rows(device: str) -> Iterator[Row]:
    """Our side includes its episode monitor, and the peer has none."""
    if device != "cpu":
        return
    for title, name in GAMES.items():
        peer = DummyVecEnv([partial(gym.make, neuro_envs.resolve(name))] * NUM_ENVS)
        what = f"Stable-Baselines3 `VecEnv`, {title}, {NUM_ENVS} environments"
        yield race(what, replaying(make_vec_env(name, NUM_ENVS)), "`DummyVecEnv`", replaying(peer), target=10)
