"""What the Stable-Baselines3 trainers share. They train our own architectures, so a model is like any other."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field
from stable_baselines3.common.env_util import make_vec_env as make_foreign_envs
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from torch import nn

from neuro_agents.checked import checked
from neuro_agents.policies import Policy
from neuro_agents.policies.catalogue import Hidden
from neuro_agents.policies.threads import threads_for
from neuro_agents.seeds import derive
from neuro_agents.task import Task
from neuro_agents.training.job import Generation, Job, Trainer
from neuro_agents.training.settings import Count, OneOrMore, Positive, Rate, Settings
from neuro_agents.training.validation import fitness
from neuro_envs.adapters.sb3 import make_vec_env
from neuro_envs.core.backend import to_numpy
from neuro_envs.core.compiler import Array

OUTPUT_RANGE = 5  # of continuous outputs, before `Task.decode` squashes them


@checked
class ReinforcementSettings(Settings):
    hidden: Annotated[Hidden, OneOrMore] = (64, 64)
    envs: Annotated[int, Field(ge=1, le=2**16)] = 16
    generation_steps: Annotated[int, Field(ge=2, le=2**16)] = 128  # of each environment
    batch_size: Annotated[int, Field(ge=2, le=2**20)] = 256
    learning_rate: Positive = 1e-3
    halving_steps: Count | None = None  # the rate is halved after this many steps, a third after twice as many
    discount: Rate = 0.99
    reward_scale: Positive = 1


class Unchanged(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, features_dim=1)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return observations


class Actor(nn.Module):
    """A policy's module, on observations as Stable-Baselines3 hands them over."""

    def __init__(self, task: Task, policy: Policy, weights: np.ndarray, last_gain: float) -> None:
        super().__init__()
        space = task.observation_space
        self._moved_channels = is_image_space(space) and not is_image_space_channels_first(space)  # type: ignore[arg-type]
        self.module = policy.module(weights)
        if not weights.any():
            initialise(self.module, last_gain)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.module(observations.movedim(1, -1) if self._moved_channels else observations).flatten(1)


def initialise(module: nn.Module, last_gain: float) -> None:
    """Orthogonal weights, as Stable-Baselines3 gives its own networks."""
    *hidden, last = (tensor for tensor in module.parameters() if tensor.ndim > 1)
    for tensor in hidden:
        nn.init.orthogonal_(tensor, 2**0.5)
    nn.init.orthogonal_(last, last_gain)


class AsTaskSees(gym.Wrapper[Any, Any, Any, Any]):
    """A foreign environment with the observations and actions of our policies."""

    def __init__(self, task: Task) -> None:
        env = task.make()
        super().__init__(env if task.is_box else gym.wrappers.FlattenObservation(env))
        self._task, self._mask = task, np.ones(task.outputs, np.int8)
        outputs = spaces.Box(-OUTPUT_RANGE, OUTPUT_RANGE, (task.outputs,))
        self.action_space = spaces.Discrete(task.outputs) if task.discrete else outputs

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._mask = info.get("action_mask", self._mask)
        return observation, info

    def step(self, action: Any) -> Any:
        batch = np.asarray(action)[None]
        *results, info = self.env.step(self._task.decode(batch, batch)[0])
        self._mask = info.get("action_mask", self._mask)
        return *results, info

    def action_masks(self) -> np.ndarray:
        return self._mask


class ShapedRewards(VecEnvWrapper):
    def __init__(self, envs: VecEnv, settings: ReinforcementSettings) -> None:
        super().__init__(envs)
        self._settings = settings

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        return (observations, fitness(rewards, self._settings.loss_cost) * self._settings.reward_scale, dones, infos)


def make_envs(job: Job) -> VecEnv:
    task, count = job.task, job.settings.envs
    if not task.game:
        return ShapedRewards(make_foreign_envs(lambda: AsTaskSees(task), count), job.settings)
    envs: Any = make_vec_env(task.env_id, count, **task.env_kwargs)
    envs.venv.batch.deal([other.game for other in job.training_tasks()])
    return ShapedRewards(envs, job.settings)


class ReinforcementTrainer(Trainer):
    """A subclass builds `self.model` and names its `actor`. A resume keeps the networks, and nothing else."""

    prefers_cpu = True
    model: Any

    def __init__(self, job: Job) -> None:
        self.job, self.settings, self.policy = job, job.settings, job.choose_policy()
        self.policy.check_fits(job.task)
        settings = self.settings
        self.model = self.build(
            env=make_envs(job),
            learning_rate=lambda _: self._learning_rate(),
            batch_size=settings.batch_size,
            gamma=settings.discount,
            seed=derive(job.seed, "operators") % 2**32,
            device=job.device,
        )
        self.model.set_logger(Logger(None, []))
        self._seed_environments()

    @abstractmethod
    def build(self, **common: Any) -> Any: ...

    @property
    @abstractmethod
    def actor(self) -> Actor: ...

    def _learning_rate(self) -> float:
        steps = self.model.num_timesteps if hasattr(self, "model") else 0
        return self.settings.learning_rate / (1 + steps / (self.settings.halving_steps or np.inf))

    def _seed_environments(self) -> None:
        seed = derive(self.job.seed, "training", self.model.num_timesteps)
        self.model.env.reset()  # compiles, before any clock starts
        self.model.env.seed(seed)

    def step(self) -> Generation:
        before = self.model.num_timesteps
        with threads_for(self.policy):
            self.model.learn(
                self.settings.envs * self.settings.generation_steps, reset_num_timesteps=False, log_interval=None
            )
            weights = to_numpy(nn.utils.parameters_to_vector(self.actor.module.parameters()))
        returns = [float(episode["r"]) for episode in self.model.ep_info_buffer]
        best, mean = (max(returns), float(np.mean(returns))) if returns else (None, None)
        return Generation(weights, best, mean, self.model.num_timesteps - before)

    def state(self) -> dict[str, Array]:
        tensors = {name: tensor.clone() for name, tensor in self.model.policy.state_dict().items()}
        return tensors | {"steps": np.array(self.model.num_timesteps)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.model.policy.load_state_dict(
            {name: torch.tensor(value) for name, value in state.items() if name != "steps"}
        )
        self.model.num_timesteps = int(state["steps"])
        self._seed_environments()
