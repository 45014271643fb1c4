"""Foreign environments side by side, in the form that a `Batch` of our games has."""

import operator
from itertools import compress
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from neuro_agents.common.foreign_envs import EpisodeLengthGuard, check_episode_length
from neuro_agents.task import Task
from neuro_envs.core.batch import StepResult

NUMBERS = (int, float, np.number, np.bool_)


class NativeVectorEnv:
    """A foreign environment's own vector form. It takes one seed, so networks meet different episodes."""

    device = "cpu"

    def __init__(self, task: Task, count: int) -> None:
        self._task = task
        self._envs = gym.make_vec(task.env_id, count, **task.options)
        self._nothing = np.zeros(count, bool)
        self._steps = 0
        self.tells_success = False

    def reset(self, seeds: list[int]) -> StepResult:
        self._steps = 0
        observations, info = self._envs.reset(seed=seeds[0])
        return StepResult(
            np.asarray(observations), info.get("action_mask"), self._nothing, self._nothing, self._nothing
        )

    def step(self, actions: np.ndarray) -> StepResult:
        self._steps += 1
        if self._task.may_never_end:
            check_episode_length(self._steps, self._task.name)
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        self.tells_success |= "is_success" in info
        successes = info.get("is_success", self._nothing) != 0
        return StepResult(np.asarray(observations), info.get("action_mask"), rewards, terminated | truncated, successes)

    def stats(self) -> dict[str, np.ndarray]:
        return {}


class SingleEnvs:
    """Plain Gymnasium environments. Unlike `SyncVectorEnv`, this steps only those still running, in place.

    `reset` takes any number of seeds, and makes more environments if it needs them.
    """

    device = "cpu"

    def __init__(self, task: Task) -> None:
        self._task = task
        self._envs: list[gym.Env[Any, Any]] = []
        self._own_limit: int | None = None  # of the `TimeLimit` that was taken off
        self.tells_success = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for env in self._envs:
            env.close()

    @property
    def step_limit(self) -> int | None:
        """Also one that a caller's function has wrapped around its environment. It is known after a `reset`."""
        spec = self._envs[0].spec
        return self._own_limit or (spec.max_episode_steps if spec else None)

    @property
    def observations(self) -> np.ndarray:
        """The latest of each episode."""
        return self._now.observations

    def _make(self) -> gym.Env[Any, Any]:
        """Without the wrappers that count steps and check the order of calls, as this does both once for all."""
        env = self._task.make(disable_env_checker=True)
        if isinstance(env, EpisodeLengthGuard):
            env = env.env
        elif type(env) is TimeLimit and self._task.step_limit:
            self._own_limit = self._task.step_limit
            env = env.env
        return env.env if type(env) is OrderEnforcing else env

    def reset(self, seeds: list[int]) -> StepResult:
        count = len(seeds)
        self._envs += [self._make() for _ in range(count - len(self._envs))]
        starts = [env.reset(seed=seed) for env, seed in zip(self._envs, seeds, strict=False)]
        first_observations, infos = zip(*starts, strict=True)
        observations = self._task.encode_all(first_observations)
        observations = observations.astype(np.result_type(observations, self._task.input_space.dtype), copy=False)
        masks = np.stack([info["action_mask"] for info in infos]) if "action_mask" in infos[0] else None
        self._infos = list(infos)
        self._steps = 0
        self._running = np.arange(count)
        self._step_functions = [env.step for env in self._envs[:count]]  # of the running episodes
        self._now = StepResult(observations, masks, np.zeros(count), np.zeros(count, bool), np.zeros(count, bool))
        return self._now

    def step(self, actions: np.ndarray) -> StepResult:
        self._steps += 1
        if self._task.may_never_end:
            check_episode_length(self._steps, self._task.name)
        now = self._now
        running = self._running
        # `map` and `zip` loop in C, and each array is then written once for all the episodes.
        results = map(operator.call, self._step_functions, actions[running])
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        now.observations[running] = self._task.encode_all(observations)
        now.rewards[running] = np.fromiter(rewards, float, len(running))
        if any(infos):
            self._read_infos(infos)
        is_at_limit = self._steps == self._own_limit
        if is_at_limit or any(terminated) or any(truncated):
            ended = np.fromiter(terminated, bool) | np.fromiter(truncated, bool) | is_at_limit
            now.ended[running] = ended
            for place in np.flatnonzero(ended).tolist():
                self._infos[running[place]] = infos[place]
            self._running = running[~ended]
            self._step_functions = list(compress(self._step_functions, (~ended).tolist()))
        return now

    def _read_infos(self, infos: tuple[dict[str, Any], ...]) -> None:
        now = self._now
        for i, info in zip(self._running.tolist(), infos, strict=True):
            if "action_mask" in info and now.masks is not None:
                now.masks[i] = info["action_mask"]
            if "is_success" in info:
                now.successes[i] = info["is_success"]
                self.tells_success = True

    def stats(self) -> dict[str, np.ndarray]:
        """The numbers that every episode has in its last `info`."""
        names = [name for name in self._infos[0] if all(isinstance(info.get(name), NUMBERS) for info in self._infos)]
        return {name: np.array([info[name] for info in self._infos], np.float32) for name in names}
