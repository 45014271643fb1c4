"""The default options and settings for each environment and algorithm, read from presets.toml."""

import tomllib
from collections.abc import Mapping
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym

from neuro_envs import SHORT_NAMES


@cache
def _presets() -> list[dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["preset"]


def defaults(env_id: str, algo: str, env_kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The environment's options, the caller's included, and the default settings that go with them."""
    name = SHORT_NAMES.get(env_id, env_id)
    options = dict(env_kwargs)
    settings: dict[str, Any] = {"goal_return": gym.spec(env_id).reward_threshold}
    algo = "custom" if ":" in algo else algo
    for preset in _presets():
        chosen = fnmatch(name, preset.get("env", "*")) and algo in preset.get("algos", [algo])
        if chosen and all(options.get(key, "default") in values for key, values in preset.get("when", {}).items()):
            options |= preset.get("options", {}) | dict(env_kwargs)
            settings |= {key: None if value == "none" else value for key, value in preset.get("settings", {}).items()}
    return options, settings
