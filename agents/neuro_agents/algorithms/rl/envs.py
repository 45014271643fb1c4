"""The environments that Stable-Baselines3 trains on. A checkpoint holds their episodes, half played as they are."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecMonitor

from neuro_agents.algorithms.base import prefixed, under
from neuro_agents.algorithms.fitness import weigh_losses
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.rl.settings import training_tasks
from neuro_agents.common.deadline import check_time
from neuro_agents.common.foreign_envs import check_finite
from neuro_agents.common.seeds import derive
from neuro_agents.task import Task
from neuro_envs.adapters.sb3 import make_vec_env


class Replayable(gym.Wrapper[Any, Any, Any, Any]):
    """A foreign environment with the observations and actions of our policies.

    It seeds every episode, and remembers the episode's actions. Playing these again brings any environment back to
    where it was, with no need to pickle it.
    """

    def __init__(self, task: Task, seed: int, clips_actions: bool) -> None:
        super().__init__(task.make())
        self._task = task
        self._seed = seed
        self._clips_actions = clips_actions
        self._mask = np.ones(task.outputs, np.int8)
        self.episode = -1
        self.actions: list[Any] = []
        self.observation_space = task.input_space
        # Unbounded, as `Task.decode` does the squashing. Stable-Baselines3 takes only finite bounds.
        largest = float(np.finfo(np.float32).max)
        outputs = spaces.Box(-largest, largest, (task.outputs,))
        self.action_space = spaces.Discrete(task.outputs) if task.discrete else outputs

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.episode += 1
        self.actions = []
        observation, info = self.env.reset(seed=derive(self._seed, self.episode))
        return self._seen(observation, info), info

    def step(self, action: Any) -> Any:
        self.actions.append(action)
        batch = np.asarray(action)[None]
        observation, reward, terminated, truncated, info = self.env.step(
            self._task.decode(batch, batch, self._clips_actions)[0]
        )
        return self._seen(observation, info, terminated), reward, terminated, truncated, info

    def _seen(self, observation: Any, info: dict[str, Any], terminated: bool = False) -> np.ndarray:
        if "action_mask" in info:
            self._mask = np.asarray(info["action_mask"])
            self._task.check_masks(self._mask[None])
        encoded = self._task.encode(observation)
        if terminated:  # no action follows it, and its value counts as 0
            return np.nan_to_num(encoded, posinf=0, neginf=0)
        check_finite(encoded, self._task.name)
        return encoded

    def action_masks(self) -> np.ndarray:
        return self._mask

    def replay(self, episode: int, actions: np.ndarray) -> np.ndarray:
        """Go to the position after these actions, and return its observation."""
        self.episode = episode - 1
        observation, _ = self.reset()
        for action in actions:
            observation, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:  # its seed does not decide everything, so a new episode must do
                return self.reset()[0]
        return observation


class TrainingEnvs(VecEnvWrapper):
    """A job's monitored environments, with its scale of rewards."""

    def __init__(self, job: Job) -> None:
        variants = training_tasks(job, same_opening=True)
        task = variants[0]
        count = job.settings.envs
        self._settings = job.settings
        self._monitor: Any
        if task.game:
            self._monitor = make_vec_env(task.env_id, count, **task.options)
            self._monitor.venv.mix([other.game for other in variants])
            self._monitor.reset()  # compiles, before any clock starts
            self._monitor.seed(derive(job.seed, "training"))
        else:
            makers = [
                partial(Replayable, task, derive(job.seed, "training", i), job.policy.clips_actions)
                for i in range(count)
            ]
            self._monitor = VecMonitor(DummyVecEnv([*makers]))
        self._games = self._monitor.venv if task.game else None
        super().__init__(self._monitor)

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        check_time()
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, weigh_losses(rewards, self._settings.loss_cost) * self._settings.reward_scale, dones, infos

    def state(self) -> dict[str, np.ndarray]:
        state = {"envs/returns": self._monitor.episode_returns.copy()}
        if self._games:
            return state | prefixed("games", self._games.state_dict())
        envs = self._monitor.venv.envs
        return state | {
            "envs/episodes": np.array([env.episode for env in envs]),
            "envs/lengths": np.array([len(env.actions) for env in envs]),
            "envs/actions": np.array([action for env in envs for action in env.actions]),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> np.ndarray:
        """Returns the observations to go on from."""
        observations = self.reset()
        self._monitor.episode_returns[:] = state["envs/returns"]
        if self._games:
            return self._games.load_state_dict(under("games", state))
        episodes = np.split(state["envs/actions"], state["envs/lengths"].cumsum()[:-1])
        for i, env in enumerate(self._monitor.venv.envs):
            observations[i] = env.replay(int(state["envs/episodes"][i]), episodes[i])
        return observations
