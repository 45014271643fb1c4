"""Many episodes side by side, for policies and environments that the fused rollout cannot take."""

from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from neuro_agents.foreign import check_episode_length
from neuro_agents.task import Task
from neuro_envs.core.backend import Backend
from neuro_envs.core.batch import Batch, Report
from neuro_envs.core.compiler import Array
from neuro_envs.core.stepping import SUCCESS, TERMINATED


class Moment(NamedTuple):
    """One row for each episode. The rows of those that had ended before mean nothing."""

    observations: Array
    masks: Array | None
    rewards: Array
    ended: Array
    successes: Array


class Arena(Protocol):
    tells_success: bool

    def reset(self, seeds: list[int]) -> Moment: ...

    def step(self, actions: Array, running: Array) -> Moment:
        """`running` has the indices of the episodes that have not ended."""


class OurGames:
    tells_success = True

    def __init__(self, task: Task, count: int, backend: Backend) -> None:
        assert task.game is not None
        self.batch, self._masked = Batch(task.game, count, backend.device), task.masked

    def reset(self, seeds: list[int]) -> Moment:
        return self._moment(self.batch.reset(seeds))

    def step(self, actions: Array, running: Array) -> Moment:
        return self._moment(self.batch.step(actions))

    def _moment(self, report: Report) -> Moment:
        masks = report.masks if self._masked else None
        return Moment(report.observations, masks, report.rewards, report.flags[TERMINATED], report.flags[SUCCESS])


class NativeVector:
    """A foreign environment's own vector form. It takes one seed, so networks meet different episodes."""

    def __init__(self, task: Task, count: int) -> None:
        self._envs = gym.make_vec(task.env_id, count, **task.options)
        self._task = task
        self._nothing = np.zeros(count, bool)
        self.tells_success = False

    def reset(self, seeds: list[int]) -> Moment:
        self._steps = 0
        observations, info = self._envs.reset(seed=seeds[0])
        return Moment(np.asarray(observations), info.get("action_mask"), *[self._nothing] * 3)

    def step(self, actions: Array, running: Array) -> Moment:
        self._steps += 1
        if self._task.may_never_end:
            check_episode_length(self._steps, self._task.name)
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        self.tells_success |= "is_success" in info
        successes = info.get("is_success", self._nothing) != 0
        return Moment(np.asarray(observations), info.get("action_mask"), rewards, terminated | truncated, successes)


class SingleEnvironments:
    """Plain Gymnasium environments. Unlike `SyncVectorEnv`, this steps only those still running."""

    def __init__(self, task: Task, count: int) -> None:
        self._task, self._envs = task, [task.make(disable_env_checker=True) for _ in range(count)]
        self.tells_success = False

    def reset(self, seeds: list[int]) -> Moment:
        starts = [env.reset(seed=seed) for env, seed in zip(self._envs, seeds, strict=True)]
        observations, count = np.stack([self._task.encode(obs) for obs, _ in starts]), len(starts)
        masks = np.stack([info["action_mask"] for _, info in starts]) if "action_mask" in starts[0][1] else None
        self._now = Moment(observations, masks, np.zeros(count), np.zeros(count, bool), np.zeros(count, bool))
        return self._now

    def step(self, actions: Array, running: Array) -> Moment:
        now: Any = self._now
        for i in running.tolist():
            observation, now.rewards[i], terminated, truncated, info = self._envs[i].step(actions[i])
            now.observations[i], now.ended[i] = self._task.encode(observation), terminated or truncated
            if "action_mask" in info and now.masks is not None:
                now.masks[i] = info["action_mask"]
            if "is_success" in info:
                now.successes[i], self.tells_success = info["is_success"], True
        return now


def make_arena(task: Task, count: int, backend: Backend) -> Arena:
    if task.game:
        return OurGames(task, count, backend)
    return NativeVector(task, count) if task.has_vector_form else SingleEnvironments(task, count)
