"""Guards for foreign environments: those that do not run on our compiled core."""

import warnings
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode

from neuro_envs import UsageError
from neuro_envs.devices import Array

MAX_STEPS = 200_000  # of an episode, in an environment that has no step limit


def check_finite(observations: Array, name: str) -> None:
    """A network turns NaN into an action like any other, so it must be caught before."""
    largest = np.finfo(np.float32).max
    is_real = (
        observations.dtype.kind == "f" if isinstance(observations, np.ndarray) else observations.is_floating_point()
    )
    if is_real and not (abs(observations) <= largest).all():
        raise UsageError(f"an observation of {name} is NaN, infinite or too large for float32")


def check_episode_length(steps: int, name: str) -> None:
    """Cutting the episode off here would give a wrong return in silence."""
    if steps > MAX_STEPS:
        raise UsageError(
            f"an episode of {name} has not ended after {MAX_STEPS:,} steps. Say where to cut episodes off, as in "
            "--env-arg max_episode_steps=1000 or env_kwargs={'max_episode_steps': 1000}"
        )


class EpisodeLengthGuard(gym.Wrapper[Any, Any, Any, Any]):
    """Raises in an episode that seems endless."""

    def __init__(self, env: gym.Env[Any, Any], name: str) -> None:
        super().__init__(env)
        self._name = name
        self._steps = 0

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        self._steps += 1
        check_episode_length(self._steps, self._name)
        return self.env.step(action)


def portable_spec(spec: EnvSpec) -> EnvSpec:
    """For another process. That has another `__main__`, so it needs the class itself, and not "__main__:Name"."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return replace(spec, entry_point=creator)
    return spec


def vector_form_matches(env_id: str, options: dict[str, Any], observation_space: Any, action_space: Any) -> bool:
    """Whether the environment has its own vector form, which takes the single one's options and has its spaces."""
    if gym.spec(env_id).vector_entry_point is None:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            envs = gym.make_vec(env_id, 2, **options)
    except Exception:  # it need not take these options, and may refuse them in any way
        return False
    try:
        return (
            envs.single_observation_space == observation_space
            and envs.single_action_space == action_space
            and AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)) is AutoresetMode.NEXT_STEP
        )
    finally:
        envs.close()
