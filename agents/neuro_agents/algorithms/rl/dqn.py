"""Deep Q-learning by Stable-Baselines3, taught to keep to legal moves."""

from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from stable_baselines3 import DQN
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from neuro_agents.algorithms.base import State
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.rl.base import Actor, ReinforcementTrainer, WithoutPreprocessing
from neuro_agents.algorithms.rl.settings import ReinforcementSettings
from neuro_agents.algorithms.settings import Count, Rate
from neuro_agents.common.checked import checked
from neuro_envs import UsageError
from neuro_envs.devices import Array

ILLEGAL_VALUE = -1e9
MAX_MEMORY_BYTES = 2**30  # of observations in the replay memory, which stores each twice
MEMORY_ARRAYS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


@checked
class DqnSettings(ReinforcementSettings):
    memory: Count = 100_000
    """How many steps the replay buffer holds. It takes 2 GB at most. Stable-Baselines3: `buffer_size`."""
    updates: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many updates follow each step of all the environments. Stable-Baselines3: `gradient_steps`."""
    target_steps: Count = 2000
    """How many steps pass between copies to the target network. Stable-Baselines3: `target_update_interval`."""
    lookahead: Annotated[int, Field(ge=1, le=100)] = 3
    """How many steps of real reward each target has, as in n-step returns."""
    exploration_steps: Count = 50_000
    """Over this many steps, the fraction of random actions falls from 1 to `exploration`. Stable-Baselines3:
    `exploration_fraction`."""
    exploration: Rate = 0.02
    """The fraction of random actions in the end. Stable-Baselines3: `exploration_final_eps`."""


class LegalValues(nn.Module):
    """Neither the greedy action nor a target may be an illegal move, so those get a very low value."""

    def __init__(self, actor: Actor, legal: Callable[[Array], Array] | None) -> None:
        super().__init__()
        self.actor = actor
        self._legal = legal

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        values = self.actor(observations)
        return values.masked_fill(self._legal(observations) == 0, ILLEGAL_VALUE) if self._legal else values


class DqnTrainer(ReinforcementTrainer):
    Settings = DqnSettings

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        overrides = super().overrides(job)
        fitting = MAX_MEMORY_BYTES // (prod(job.task.shape) * max(4, job.task.input_space.dtype.itemsize))
        if job.settings.memory > fitting:
            overrides["memory"] = Override(f"only {fitting:,} of these observations fit in 2 GB", fitting)
        return overrides

    def build(self, **common: Any) -> Any:
        job = self.job
        settings = self.settings
        policy = self.policy
        task = self.job.task
        if not task.discrete:
            raise UsageError(f"dqn needs discrete actions, and {task.name} has continuous ones")
        legal = task.game.rules.observation.legal if task.game else None

        class Networks(DQNPolicy):
            def make_q_net(self) -> QNetwork:
                network = super().make_q_net()
                network.q_net = LegalValues(Actor(policy, job.first_weights(), last_gain=0.1), legal)  # type: ignore[assignment]
                return network.to(self.device)

        class Exploring(WithoutPreprocessing, DQN):
            def _sample_action(self, *_: Any) -> tuple[np.ndarray, np.ndarray]:
                """Each environment explores by itself, where Stable-Baselines3 has all or none do so."""
                with torch.no_grad():
                    values = self.q_net(torch.as_tensor(self._last_obs, device=self.device)).cpu().numpy()
                rate = max(1 - self.num_timesteps / settings.exploration_steps, settings.exploration)
                anything = np.random.random(values.shape) + (values > ILLEGAL_VALUE)
                actions = np.where(np.random.random((len(values), 1)) < rate, anything, values).argmax(1)
                return actions, actions

        return Exploring(
            Networks,
            buffer_size=settings.memory,
            learning_starts=settings.batch_size,
            train_freq=1,
            gradient_steps=settings.updates,
            target_update_interval=settings.target_steps,
            n_steps=settings.lookahead,
            policy_kwargs={**Exploring.POLICY_OPTIONS, "net_arch": [], "optimizer_kwargs": {"fused": True}},
            **common,
        )

    @property
    def actor(self) -> Actor:
        return self.model.q_net.q_net.actor

    def state(self) -> State:
        """The replay memory is too large to copy in each generation. Only the rows that the next will overwrite are."""
        memory = self.model.replay_buffer
        filled = memory.size()
        endangered = (
            memory.pos + np.arange(min(self.settings.generation_steps, memory.buffer_size))
        ) % memory.buffer_size
        endangered = endangered[endangered < filled]
        state = super().state() | {"memory/position": np.array(memory.pos)}
        for name in MEMORY_ARRAYS:
            rows = getattr(memory, name)[:filled]
            state[f"memory/{name}"] = partial(_with_rows, rows, endangered, rows[endangered])
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self.model._n_calls = self.model.num_timesteps // self.settings.envs  # it times the target network's updates
        if "memory/position" in state:
            memory = self.model.replay_buffer
            filled = len(state["memory/actions"])
            for name in MEMORY_ARRAYS:
                getattr(memory, name)[:filled] = state[f"memory/{name}"]
            memory.pos = int(state["memory/position"])
            memory.full = filled == memory.buffer_size


def _with_rows(array: np.ndarray, indices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    array = array.copy()
    array[indices] = rows
    return array
