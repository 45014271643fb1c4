"""An environment with its options, as agents see it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import neuro_envs
from neuro_envs import UsageError
from neuro_envs.core.backend import to_numpy
from neuro_envs.core.compiler import Array
from neuro_envs.core.display import RENDER_MODES
from neuro_envs.core.game import Game
from neuro_envs.registry import adopt

STEP_LIMIT = 10_000  # for foreign environments that have none, where a poor policy might never finish


class Task:
    """Policies see observations as arrays of `shape`, and have `outputs` outputs."""

    def __init__(self, env: str, env_kwargs: Mapping[str, Any] | None = None) -> None:
        self.env_id = neuro_envs.resolve(env)
        self.env_kwargs = dict(env_kwargs or {})
        self.name = neuro_envs.SHORT_NAMES.get(self.env_id, self.env_id)
        self.game: Game | None = None
        self.observation_space: spaces.Space[Any]
        self.action_space: spaces.Space[Any]
        if self.env_id in neuro_envs.SHORT_NAMES:
            self.game = neuro_envs.make_game(self.env_id, **self.env_kwargs)
            self.observation_space, self.action_space = (self.game.observation_space(), self.game.action_space())
            self.render_modes = RENDER_MODES
        else:
            with self.make() as probe:
                self.observation_space, self.action_space = probe.observation_space, probe.action_space
                self.render_modes = probe.metadata.get("render_modes", [])
        if not isinstance(self.action_space, spaces.Discrete | spaces.Box):
            raise UsageError(f"{self.name} has actions {self.action_space}; agents need Discrete or Box")
        if not self.observation_space.is_np_flattenable:
            raise UsageError(f"{self.name} has observations of no fixed size: {self.observation_space}")
        self.discrete = isinstance(self.action_space, spaces.Discrete)
        self.outputs = spaces.flatdim(self.action_space)
        self.is_box = isinstance(self.observation_space, spaces.Box)
        self.shape = (self.is_box and self.observation_space.shape) or (spaces.flatdim(self.observation_space),)

    def but(self, env: str | None = None, /, **env_kwargs: Any) -> "Task":
        """This task on another environment, or with other options."""
        return Task(env or self.env_id, self.env_kwargs | env_kwargs) if env or env_kwargs else self

    def __reduce__(self) -> tuple[Any, ...]:
        return _adopted, (gym.spec(self.env_id), neuro_envs.SHORT_NAMES.get(self.env_id), self.env_kwargs)

    def make(self, **more: Any) -> gym.Env[Any, Any]:
        try:
            return gym.make(self.env_id, **(self.limit | self.env_kwargs | more))
        except (TypeError, gym.error.Error, ImportError) as error:
            raise UsageError(f"cannot make {self.env_id}: {error}") from error

    @cached_property
    def limit(self) -> dict[str, Any]:
        """The keyword that makes sure that episodes end."""
        ends = self.game is not None or gym.spec(self.env_id).max_episode_steps
        return {} if ends else {"max_episode_steps": STEP_LIMIT}

    @cached_property
    def pace(self) -> float:
        """Steps in a second of real time."""
        with self.make() as env:
            frames = env.metadata.get("render_fps", 30)
        return frames / self.env_kwargs.get("frame_skip", 1)

    @property
    def masked(self) -> bool:
        return self.game is not None and self.game.rules.masked

    @property
    def per_action(self) -> bool:
        return self.game is not None and self.game.rules.observation.per_action

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    def encode(self, observation: Any) -> Array:
        """One observation as an array of `shape`."""
        if self.is_box:
            return np.reshape(observation, self.shape)
        return spaces.flatten(self.observation_space, observation)

    def decode(self, choices: Array, scores: Array) -> Array:
        """The environment's actions, from a policy's choices or, where they are continuous, its outputs."""
        space: Any = self.action_space
        if self.discrete:
            return choices + int(space.start) if space.start else choices
        return self.squash(to_numpy(scores), np).astype(space.dtype).clip(space.low, space.high)

    def squash(self, scores: Array, library: Any) -> Array:
        """Continuous outputs within their bounds, by NumPy or torch."""
        space: Any = self.action_space
        values, bounded = scores.reshape(-1, *space.shape), space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, 0), np.where(bounded, space.high, 0)
        middle, reach, bounded, low, high = map(
            library.asarray, ((low + high) / 2, (high - low) / 2, bounded, space.low, space.high)
        )
        return library.where(bounded, middle + reach * library.tanh(values), values).clip(low, high)


def _adopted(spec: Any, short_name: str | None, env_kwargs: Mapping[str, Any]) -> Task:
    adopt(spec, short_name)
    return Task(spec.id, env_kwargs)
