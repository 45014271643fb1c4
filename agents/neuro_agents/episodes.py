"""Playing a population: by the fused rollout where it fits, and otherwise step by step."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from neuro_agents.arenas import Arena, Moment, SingleEnvironments, make_arena
from neuro_agents.deadline import OutOfTimeError, check_time
from neuro_agents.foreign import check_finite
from neuro_agents.policies import DensePolicy, Player, Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.backend import backend_for, to_numpy
from neuro_envs.core.compiler import Array
from neuro_envs.core.rollout import Episodes, Rollout, consecutive_seeds

ARENA_NUMBERS = 2**24  # observed numbers in one step of all the episodes that run side by side
ARENA_GAMES = 2**16
ARENA_SINGLES = 256  # foreign environments can be heavy, and gain little from more
FUSED_EPISODES = {True: 2**15, False: 2**22}  # in one launch on the CPU and on a GPU; the clock is read between them
COMPARED_EPISODES = 32  # that must be alike, over
COMPARED_STEPS = 1000  # this many steps, to count as repeats


class Playground:
    """Plays weight vectors of one policy on one task."""

    def __init__(self, task: Task, policy: Policy, device: Any = "cpu") -> None:
        policy = policy.for_task(task)
        if task.game and task.game.two_players and task.env_kwargs.get("opponent", "") is None:
            raise UsageError("with opponent=None the agent would move for both sides, and its return means nothing")
        self.task, self.policy = task, policy
        self.backend = backend_for(device)
        self.tells_success = task.game is not None  # foreign environments may, once they have been played
        self._rollout = None
        is_flat = len(task.shape) == 1
        self._network = policy.network if is_flat or isinstance(policy, DensePolicy) else None
        if task.game and not task.game.rival and self._network and policy.preprocessing == DensePolicy.preprocessing:
            self._rollout = Rollout(task.game, self._network, self.backend.device)
        self._host = self.backend if task.game else backend_for("cpu")  # where the environments run
        self._arena = lru_cache(maxsize=4)(lambda count: make_arena(task, count, self._host))
        fitting = max(1, ARENA_NUMBERS // prod(task.shape))
        self._room = min(fitting, ARENA_GAMES if task.has_vector_form else ARENA_SINGLES)

    def play(self, population: Array, episodes: int, seed: int) -> Episodes:
        """Play each row of `population` on the same episodes, seeded from `seed` on."""
        return self.on_seeds(population, consecutive_seeds(seed, episodes))

    def on_seeds(self, population: Array, seeds: np.ndarray) -> Episodes:
        lots: list[Episodes] = []
        try:
            lots.extend(self._lots(population, seeds))
        except OutOfTimeError as error:
            if lots:
                finished = self._joined(lots, axis=0)
                error.best_weights = to_numpy(population[int(finished.returns.mean(1).argmax())])
                error.steps = int(finished.steps.sum())
            raise
        return self._joined(lots, axis=0)

    def _lots(self, population: Array, seeds: np.ndarray) -> Iterator[Episodes]:
        """The results, for as many networks at a time as can play side by side."""
        columns = min(len(seeds), self._room)
        rows = max(1, FUSED_EPISODES[self.backend.on_host] // len(seeds)) if self._rollout else self._room // columns
        for row in range(0, len(population), rows):
            check_time()
            networks = population[row : row + rows]
            if self._rollout:
                yield self._rollout.on_seeds(networks, seeds)
            else:
                player = self.policy.player(networks, self.backend)
                parts = np.split(seeds, range(columns, len(seeds), columns))
                yield self._joined([self._step_through(player, len(networks), part) for part in parts], axis=1)

    def _joined(self, parts: list[Episodes], axis: int) -> Episodes:
        if len(parts) == 1:
            return parts[0]
        if self.backend.on_host:
            return Episodes(*(np.concatenate(arrays, axis) for arrays in zip(*parts, strict=True)))
        import torch

        return Episodes(*(torch.cat(arrays, axis) for arrays in zip(*parts, strict=True)))

    def inseparable(self, episodes: int) -> int:
        """Networks whose results depend on being played together: by one seed for all, or by a pass's rounding."""
        alone = self._network and (self.task.game or not self.task.has_vector_form)
        return 1 if alone else self._room // min(episodes, self._room)

    def warm_up(self) -> None:
        """Compile now, so that no clock counts it. An endless episode also shows here, before hundreds are begun."""
        if self.task.game or self._network or self.task.may_never_end:
            self.play(self.policy.origin()[None], 1, 0)

    def distinct_episodes(self, weights: np.ndarray, seed: int, most: int) -> np.ndarray | None:
        """If the episodes from `seed` on repeat at most `most` different ones, the number of each one's first."""
        arena = SingleEnvironments(self.task, COMPARED_EPISODES)
        player = self.policy.player(weights[None], self.backend)
        now = arena.reset(consecutive_seeds(seed, COMPARED_EPISODES).tolist())
        histories = np.zeros(COMPARED_EPISODES, np.int64)  # a hash of all that each episode has shown
        for _ in range(COMPARED_STEPS):
            for i, history in enumerate(histories.tolist()):
                histories[i] = hash((history, now.observations[i].tobytes(), now.rewards[i].tobytes()))
            firsts = np.sort(np.unique(histories, return_index=True)[1])
            if len(firsts) > most:
                return None
            if now.ended.all():
                break
            running = np.flatnonzero(~now.ended)
            now = arena.step(to_numpy(self._actions(player, now, running)), running)
        return firsts

    def _actions(self, player: Player, now: Moment, running: Array) -> Array:
        if not self.task.game:
            check_finite(now.observations[running], self.task.name)
            if now.masks is not None:
                self.task.check_masks(now.masks)
        return self.task.decode(*player(now.observations, now.masks, self.backend.array(running)))

    def _step_through(self, player: Player, networks: int, seeds: np.ndarray) -> Episodes:
        host = self._host
        count = networks * len(seeds)
        arena: Arena = self._arena(count)
        returns = host.zeros(count, np.float64)
        steps = host.zeros(count, np.int32)
        successes = host.zeros(count, np.bool_)
        now = arena.reset(seeds.tolist() * networks)
        running = host.array(np.arange(count))
        step = 0
        while len(running):
            check_time()
            now = arena.step(host.array(self._actions(player, now, running)), running)
            step += 1
            returns[running] += now.rewards[running]
            ended = now.ended[running]
            if ended.any():
                finished = running[ended]
                steps[finished] = step
                successes[finished] = now.successes[finished]
                running = running[~ended]
        self.tells_success |= arena.tells_success
        results = (self.backend.array(returns, np.float32), self.backend.array(steps), self.backend.array(successes))
        return Episodes(*(result.reshape(networks, -1) for result in results))


def choose_device(device: Any, task: Task) -> str:
    """With "auto", the networks stay beside what runs on the CPU: a foreign environment, or a caller's opponent."""
    opponent = task.env_kwargs.get("opponent")
    needs_cpu = not task.game or (callable(opponent) and not hasattr(opponent, "policy"))
    return backend_for("cpu" if str(device) == "auto" and needs_cpu else device).device
