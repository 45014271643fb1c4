"""Our environments' ids and short names."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from neuro_envs.errors import UsageError

if TYPE_CHECKING:
    from neuro_envs.core.batch import Batch
    from neuro_envs.core.game import Game

SHORT_NAMES: dict[str, str] = {}
"""The short name of each id that runs on our core."""


def register(
    env_id: str, short_name: str, classes: str, *, reward_threshold: float | None = None, **options: Any
) -> None:
    """Register a game. `classes="package.module:Name"` stands for `NameEnv` and `NameVectorEnv` there.

    Training stops by default at a mean return of `reward_threshold`. `options` are those that the id fixes.
    """
    SHORT_NAMES[env_id] = short_name
    gym.register(
        env_id,
        entry_point=f"{classes}Env",
        vector_entry_point=f"{classes}VectorEnv",
        kwargs=options,
        reward_threshold=reward_threshold,
        # The environments check their own use, so these two wrappers would only slow each step.
        order_enforce=False,
        disable_env_checker=True,
    )


def resolve(name: str) -> str:
    """The Gymnasium id for a short name, a registered id, or `module:id`, which imports the module first."""
    module, _, name = name.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except (ImportError, TypeError) as error:  # the latter for a name that begins with a dot
            raise UsageError(f"cannot import {module}: {error}") from error
    for env_id, short_name in SHORT_NAMES.items():
        if name == short_name:
            return env_id
    try:
        return gym.spec(name).id
    except gym.error.Error as error:
        known = ", ".join(SHORT_NAMES.values())
        raise UsageError(
            f"unknown environment {name!r}: give a Gymnasium id or one of {known}; MODULE:NAME imports a module first"
        ) from error


def adopt(spec: gym.envs.registration.EnvSpec, short_name: str | None) -> None:
    """Make an environment that another process has registered known in this one."""
    if isinstance(spec.entry_point, str):
        importlib.import_module(spec.entry_point.partition(":")[0])  # which may register it
    gym.registry.setdefault(spec.id, spec)
    if short_name:
        SHORT_NAMES.setdefault(spec.id, short_name)


def make_game(name: str, /, **options: Any) -> Game:
    """The `Game` behind one of our environments, for the drivers that need no environment object."""
    spec = gym.spec(resolve(name))
    if spec.id not in SHORT_NAMES:
        raise UsageError(f"{spec.id} is not a game of neuro-envs")
    env_class: Any = load_env_creator(str(spec.entry_point))
    return env_class.build_game(spec.kwargs | options)


def make_batch(name: str, count: int, /, *, device: Any = "cpu", **options: Any) -> Batch:
    """`count` games that can be stepped, cloned and restored. `options` are those of `gym.make`."""
    from neuro_envs.core.batch import Batch

    return Batch(make_game(name, **options), count, device)
