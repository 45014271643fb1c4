"""A trained player."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from neuro_agents.policies import Player, Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.backend import Backend, backend_for
from neuro_envs.core.compiler import Array

CPU = backend_for("cpu")


class Agent:
    """A policy with its weights, and the environment that it plays.

    `about` says how it was made. An agent can be called like `act`, so it can be an environment's opponent.
    """

    def __init__(self, task: Task, policy: Policy, weights: Array, about: Mapping[str, Any] | None = None) -> None:
        policy.check_fits(task)
        self.task, self.policy, self.about = task, policy, dict(about or {})
        self.weights = CPU.array(weights, np.float32).copy()
        if self.weights.shape != (policy.size,):
            raise UsageError(f"the policy has {policy.size} weights, not an array of shape {self.weights.shape}")
        if not np.isfinite(self.weights).all():
            raise UsageError("some weights are NaN or infinite")
        self.weights.flags.writeable = False  # the players hold copies
        self._players: dict[Backend, Player] = {}

    @property
    def env_id(self) -> str:
        return self.task.env_id

    @property
    def env_kwargs(self) -> dict[str, Any]:
        return dict(self.task.env_kwargs)

    def on(self, env: str | None = None, /, **env_kwargs: Any) -> "Agent":
        """The same player on another level or board size, or against another opponent."""
        task = self.task.but(env, **env_kwargs)
        return self if task is self.task else Agent(task, self.policy, self.weights, self.about)

    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """The action for one observation, or one for each of a batch. Tensors give tensors on their device.

        On our boards a missing mask is read off the observation, so the action is always legal.
        """
        choices, scores, single = self._run(obs, action_mask)
        actions = self.task.decode(choices, scores)
        if single:
            return int(actions[0]) if self.task.discrete else actions[0]
        return _like(obs, actions)

    __call__ = act

    def scores(self, obs: Any, action_mask: Any = None) -> Any:
        """The network's outputs, from which `act` chooses."""
        _, scores, single = self._run(obs, action_mask)
        return _like(obs, scores[0] if single else scores)

    def _run(self, obs: Any, action_mask: Any) -> tuple[Array, Array, bool]:
        backend = backend_for(obs.device) if getattr(obs, "is_cuda", False) else CPU
        observations, single = self._as_batch(obs, backend)
        masks = None
        if action_mask is not None:
            masks = backend.array(action_mask, np.int8)
            masks = masks[None] if single else masks
            if masks.ndim != 2 or len(masks) != len(observations):
                raise UsageError(f"action_mask has shape {tuple(masks.shape)}, for {len(observations)} observation(s)")
        elif self.task.game and self.task.game.rules.observation.legal:
            masks = self.task.game.rules.observation.legal(observations)
        if backend not in self._players:
            self._players[backend] = self.policy.player(self.weights[None], backend)
        return *self._players[backend](observations, masks, None), single

    def _as_batch(self, obs: Any, backend: Backend) -> tuple[Array, bool]:
        task = self.task
        if not task.is_box:
            single = task.observation_space.contains(obs)
            items = [obs] if single else iterate(batch_space(task.observation_space), obs)
            return np.stack([task.encode(item) for item in items]), single
        observations = backend.array(obs)
        single = observations.ndim == len(task.shape)
        observations = observations[None] if single else observations
        if observations.shape[1:] != task.shape and not self.policy.takes(tuple(observations.shape[1:])):
            raise UsageError(
                f"the agent takes observations of shape {task.shape}, or a batch of them, not {tuple(np.shape(obs))}: "
                "make the environment with gym.make(agent.env_id, **agent.env_kwargs)"
            )
        if not len(observations):
            raise UsageError("the batch of observations is empty")
        return observations, single

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"task": (self.env_id, self.env_kwargs), "_players": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, task=Task(*state["task"]))

    def __repr__(self) -> str:
        return f"<Agent for {self.task.name}: {self.policy.describe()['kind']}, {self.policy.size:,} weights>"


def _like(obs: Any, results: Array) -> Array:
    if isinstance(results, np.ndarray) and hasattr(obs, "is_cuda"):
        import torch

        return torch.as_tensor(results, device=obs.device)
    return results
