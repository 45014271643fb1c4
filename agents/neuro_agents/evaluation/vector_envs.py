"""Foreign environments side by side, in the form that a `Batch` of our games has."""

import gymnasium as gym
import numpy as np

from neuro_agents.common.foreign_envs import check_episode_length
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
    """Plain Gymnasium environments. Unlike `SyncVectorEnv`, this steps only those still running, in place."""

    device = "cpu"

    def __init__(self, task: Task, count: int) -> None:
        self._task = task
        self._envs = [task.make(disable_env_checker=True) for _ in range(count)]
        self.tells_success = False

    def reset(self, seeds: list[int]) -> StepResult:
        starts = [env.reset(seed=seed) for env, seed in zip(self._envs, seeds, strict=True)]
        count = len(starts)
        observations = np.stack([self._task.encode(observation) for observation, _ in starts])
        masks = np.stack([info["action_mask"] for _, info in starts]) if "action_mask" in starts[0][1] else None
        self._infos = [info for _, info in starts]
        self._now = StepResult(observations, masks, np.zeros(count), np.zeros(count, bool), np.zeros(count, bool))
        return self._now

    def step(self, actions: np.ndarray) -> StepResult:
        now = self._now
        for i in np.flatnonzero(~now.ended).tolist():
            observation, reward, terminated, truncated, info = self._envs[i].step(actions[i])
            now.observations[i] = self._task.encode(observation)
            self._infos[i] = info
            now.rewards[i] = reward
            now.ended[i] = terminated or truncated
            if "action_mask" in info and now.masks is not None:
                now.masks[i] = info["action_mask"]
            if "is_success" in info:
                now.successes[i] = info["is_success"]
                self.tells_success = True
        return now

    def stats(self) -> dict[str, np.ndarray]:
        """The numbers that every episode has in its last `info`."""
        names = [name for name in self._infos[0] if all(isinstance(info.get(name), NUMBERS) for info in self._infos)]
        return {name: np.array([info[name] for info in self._infos], np.float32) for name in names}
