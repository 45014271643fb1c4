"""What the Stable-Baselines3 trainers share. They train our own architectures, so a model is like any other."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from neuro_agents.algorithms.base import Generation, State, Trainer, check_finite_weights
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.optimisers import optimiser_state, restore_optimiser
from neuro_agents.algorithms.rl.envs import TrainingEnvs
from neuro_agents.algorithms.rl.settings import learning_rate_after
from neuro_agents.common.deadline import OutOfTimeError
from neuro_agents.policies import Policy
from neuro_agents.policies.threads import threads_for
from neuro_agents.task import Task

RECENT_EPISODES = 100  # whose returns a generation reports


class Unchanged(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, features_dim=1)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return observations


class WithoutPreprocessing:
    """A mixin that keeps Stable-Baselines3 from transposing and scaling images. The policy's preprocessing serves."""

    POLICY_OPTIONS = {"features_extractor_class": Unchanged, "normalize_images": False}  # noqa: RUF012

    @staticmethod
    def _wrap_env(env: Any, *_: Any) -> Any:
        return env


class Actor(nn.Module):
    """A policy's module, on observations as the environment gives them."""

    def __init__(self, policy: Policy, weights: np.ndarray, last_gain: float) -> None:
        super().__init__()
        self._preprocess = policy.preprocess
        self.module = policy.module(weights)
        if not any(tensor.any() for tensor in self.module.parameters()):
            initialise(self.module, last_gain)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.module(self._preprocess(observations)).reshape(len(observations), -1)


def initialise(module: nn.Module, last_gain: float) -> None:
    """Orthogonal weights, as Stable-Baselines3 gives its own networks."""
    *hidden, last = (tensor for tensor in module.parameters() if tensor.ndim > 1)
    for tensor in hidden:
        nn.init.orthogonal_(tensor, 2**0.5)
    nn.init.orthogonal_(last, last_gain)


class ReinforcementTrainer(Trainer):
    """A subclass builds `self.model` and names its `actor`.

    Stable-Baselines3 gets no seed. It draws from the global generators, which the loop seeds for each generation.
    """

    prefers_cpu = True
    model: Any

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        return super().choose_policy(task, settings, brought).with_statistics()

    def __init__(self, job: Job) -> None:
        self.job = job
        self.settings = job.settings
        self.policy = job.policy
        self._envs = TrainingEnvs(job)
        self.model = self.build(
            env=self._envs,
            learning_rate=lambda _: self._learning_rate(),
            batch_size=self.settings.batch_size,
            gamma=self.settings.discount,
            device=job.device,
        )
        self.model.set_logger(Logger(None, []))
        self.model.ep_info_buffer = deque(maxlen=RECENT_EPISODES)
        self.model.ep_success_buffer = deque(maxlen=RECENT_EPISODES)
        self._begin(self._envs.reset())

    @abstractmethod
    def build(self, **common: Any) -> Any: ...

    @property
    @abstractmethod
    def actor(self) -> Actor: ...

    def _learning_rate(self) -> float:
        steps = self.model.num_timesteps if hasattr(self, "model") else 0
        return learning_rate_after(self.settings, steps)

    def _begin(self, observations: np.ndarray) -> None:
        self.model._last_obs = observations
        # PPO reads this only for the step before a generation's first, which it never looks at.
        self.model._last_episode_starts = np.ones(len(observations), bool)

    def _recent_returns(self) -> list[float]:
        return [float(episode["r"]) for episode in self.model.ep_info_buffer]

    def step(self) -> Generation:
        steps = self.settings.envs * self.settings.generation_steps
        with threads_for(self.policy), _deterministic_cudnn():
            self.model.learn(steps, reset_num_timesteps=False, log_interval=None)
            weights = self.policy.weights_of(self.actor.module)
        check_finite_weights(weights)
        returns = self._recent_returns()
        best, mean = (max(returns), float(np.mean(returns))) if returns else (None, None)
        return Generation(weights, best, mean, steps, metrics=self._metrics())

    def _metrics(self) -> dict[str, float]:
        """The losses and the like, under the names that Stable-Baselines3 logs them by."""
        logged = self.model.logger.name_to_value
        return {name.removeprefix("train/"): float(logged[name]) for name in logged if name.startswith("train/")}

    def unfinished(self, error: OutOfTimeError) -> Generation:
        return Generation(self.policy.weights_of(self.actor.module), None, None, self.model.num_timesteps)

    def state(self) -> State:
        state: State = {name: tensor.clone() for name, tensor in self.model.policy.state_dict().items()}
        state |= {"steps": np.array(self.model.num_timesteps), "recent_returns": np.array(self._recent_returns())}
        return state | optimiser_state(self.model.policy.optimizer) | self._envs.state()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        networks = self.model.policy
        networks.load_state_dict({name: torch.tensor(state[name]) for name in networks.state_dict()})
        restore_optimiser(networks.optimizer, state)
        self.model.num_timesteps = int(state["steps"])
        if "recent_returns" in state:
            self.model.ep_info_buffer.extend({"r": value, "l": 0} for value in state["recent_returns"].tolist())
            self._begin(self._envs.restore(state))


@contextmanager
def _deterministic_cudnn() -> Iterator[None]:
    cudnn = torch.backends.cudnn
    before = (cudnn.deterministic, cudnn.benchmark)
    cudnn.deterministic = True
    cudnn.benchmark = False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before
