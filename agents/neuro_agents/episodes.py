"""Playing a population: by the fused rollout where it fits, and otherwise step by step."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from neuro_agents.arenas import Arena, has_native_vector, make_arena
from neuro_agents.policies import DensePolicy, Player, Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.backend import backend_for
from neuro_envs.core.compiler import Array
from neuro_envs.core.rollout import Episodes, Rollout, consecutive_seeds

ARENA_NUMBERS = 2**24  # observed numbers in one step of all the episodes that run side by side
ARENA_GAMES = 2**16
ARENA_SINGLES = 256  # foreign environments can be heavy, and gain little from more


class Playground:
    """Plays weight vectors of one policy on one task."""

    def __init__(self, task: Task, policy: Policy, device: Any = "cpu") -> None:
        policy.check_fits(task)
        if task.game and task.game.two_players and task.env_kwargs.get("opponent", "") is None:
            raise UsageError("with opponent=None the agent would move for both sides, and its return means nothing")
        self.task, self.policy = task, policy
        self.backend = backend_for(device)
        self.tells_success = task.game is not None  # foreign environments may, once they have been played
        self._rollout = None
        is_flat = len(task.shape) == 1 and task.observation_space.dtype != np.uint8
        self._network = policy.network if is_flat or isinstance(policy, DensePolicy) else None
        if task.game and not task.game.rival and self._network:
            self._rollout = Rollout(task.game, self._network, self.backend.device)
        self._host = self.backend if task.game else backend_for("cpu")  # where the environments run
        self._arena = lru_cache(maxsize=4)(lambda count: make_arena(task, count, self._host))
        fitting = max(1, ARENA_NUMBERS // prod(task.shape))
        self._room = min(fitting, ARENA_GAMES if has_native_vector(task) else ARENA_SINGLES)

    def play(self, population: Array, episodes: int, seed: int) -> Episodes:
        """Play each row of `population` on the same episodes, seeded from `seed` on."""
        return self.on_seeds(population, consecutive_seeds(seed, episodes))

    def on_seeds(self, population: Array, seeds: np.ndarray) -> Episodes:
        if self._rollout:
            return self._rollout.on_seeds(population, seeds)
        backend, episodes, shape = self.backend, len(seeds), (len(population), len(seeds))
        results = Episodes(*(backend.empty(shape, dtype) for dtype in (np.float32, np.int32, np.bool_)))
        columns = min(episodes, self._room)
        rows = self._room // columns
        for row in range(0, len(population), rows):
            networks = population[row : row + rows]
            player = self.policy.player(networks, backend)
            for column in range(0, episodes, columns):
                repeated = seeds[column : column + columns].tolist() * len(networks)
                for whole, part in zip(results, self._step_through(player, repeated), strict=True):
                    whole[row : row + rows, column : column + columns] = backend.array(part).reshape(len(networks), -1)
        return results

    def inseparable(self, episodes: int) -> int:
        """Networks whose results depend on being played together: by one seed for all, or by a pass's rounding."""
        alone = self._network and (self.task.game or not has_native_vector(self.task))
        return 1 if alone else self._room // min(episodes, self._room)

    def warm_up(self) -> None:
        """Compile now, so that no clock counts it."""
        if self.task.game or self._network:
            self.play(self.policy.origin()[None], 1, 0)

    def _step_through(self, player: Player, seeds: list[int]) -> tuple[Array, Array, Array]:
        host, count = self._host, len(seeds)
        arena: Arena = self._arena(count)
        returns, steps = host.zeros(count, np.float64), host.zeros(count, np.int32)
        successes = host.zeros(count, np.bool_)
        now, running, step = arena.reset(seeds), host.array(np.arange(count)), 0
        while len(running):
            choices, scores = player(now.observations, now.masks, self.backend.array(running))
            now, step = arena.step(host.array(self.task.decode(choices, scores)), running), step + 1
            returns[running] += now.rewards[running]
            ended = now.ended[running]
            if ended.any():
                finished, running = running[ended], running[~ended]
                steps[finished], successes[finished] = step, now.successes[finished]
        self.tells_success |= arena.tells_success
        return returns, steps, successes


def choose_device(device: Any, task: Task) -> str:
    """Foreign environments run on the CPU, so there "auto" keeps the networks beside them."""
    return backend_for("cpu" if str(device) == "auto" and not task.game else device).device
