"""Wrappers that put the action mask into a Dict observation, where most libraries look for it."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from neuro_envs.backends.compiler import Array
from neuro_envs.core.vector import GameVectorEnv, batched_box
from neuro_envs.errors import UsageError, check_choice

Observation = dict[str, Array]

MASK_TYPES: dict[str, Any] = {"int8": np.int8, "bool": np.bool_, "float32": np.float32}


class _Layout:
    """The form of an observation, for both wrappers."""

    def __init__(self, observation_key: str, mask_key: str, mask_dtype: str, action_space: Any) -> None:
        keys = (observation_key, mask_key)
        self.keys = keys
        if not all(isinstance(key, str) for key in keys) or observation_key == mask_key:
            raise UsageError(f"the keys must be two different strings, not {keys!r}")
        self.dtype = MASK_TYPES[check_choice("mask_dtype", mask_dtype, MASK_TYPES)]
        self.mask_space = spaces.Box(0, 1, (int(action_space.n),), self.dtype)

    def join(self, observation: Any, mask: Any) -> dict[str, Any]:
        return {self.keys[0]: observation, self.keys[1]: mask}


class MaskInObservation(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Observations become `{observation_key: observation, mask_key: mask}`.

    The mask has 1 for each legal action, as "int8", "bool" or "float32". In the runner it is all ones.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        observation_key: str = "observation",
        mask_key: str = "action_mask",
        mask_dtype: str = "int8",
    ) -> None:
        if not isinstance(env, gym.Env) or not env.has_wrapper_attr("action_masks"):
            raise UsageError(f"{env} is not a single environment with action_masks()")
        gym.utils.RecordConstructorArgs.__init__(
            self, observation_key=observation_key, mask_key=mask_key, mask_dtype=mask_dtype
        )
        gym.Wrapper.__init__(self, env)
        layout = _Layout(observation_key, mask_key, mask_dtype, env.action_space)
        self._layout = layout
        self.observation_space = spaces.Dict(layout.join(env.observation_space, layout.mask_space))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_mask(observation, info), info

    def step(self, action: Any) -> tuple[Observation, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._with_mask(observation, info), reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> Observation:
        mask = info["action_mask"] if "action_mask" in info else self.action_masks()
        return self._layout.join(observation, mask.astype(self._layout.dtype))

    def action_masks(self) -> np.ndarray:
        return self.env.get_wrapper_attr("action_masks")()


class VectorMaskInObservation(gym.vector.VectorWrapper):
    """`MaskInObservation` for a native vector environment, on either device. `final_obs` is a dict too."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        observation_key: str = "observation",
        mask_key: str = "action_mask",
        mask_dtype: str = "int8",
    ) -> None:
        if not isinstance(games := env.unwrapped, GameVectorEnv):
            raise UsageError(f"{env} is not a native vector environment: use MaskInObservation on each one")
        super().__init__(env)
        self._games = games
        layout = _Layout(observation_key, mask_key, mask_dtype, env.single_action_space)
        self._layout = layout
        self.autoreset_mode = games.autoreset_mode  # TorchRL reads it, and wrappers do not forward it
        masks = batched_box(layout.mask_space, env.num_envs)
        self.observation_space = spaces.Dict(layout.join(env.observation_space, masks))
        self.single_observation_space = spaces.Dict(layout.join(env.single_observation_space, layout.mask_space))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Observation, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        # After a partial reset, `info` has zeros in place of the masks of the games that go on.
        return self._with_masks(observations, {}), info

    def step(self, actions: Any) -> tuple[Observation, Array, Array, Array, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            info["final_obs"] = self._with_masks(info["final_obs"], info["final_info"])
        return self._with_masks(observations, info), rewards, terminated, truncated, info

    def _with_masks(self, observations: Array, info: dict[str, Any]) -> Observation:
        """The masks come from `info` if they can, as asking for them costs a launch."""
        masks = info["action_mask"] if "action_mask" in info else self.action_masks()
        return self._layout.join(observations, self._games.stepper.backend.array(masks, self._layout.dtype))

    def action_masks(self) -> Array:
        return self._games.action_masks()
