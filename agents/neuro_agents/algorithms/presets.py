"""The default options and settings for each environment and algorithm, read from presets.toml."""

import tomllib
from collections.abc import Mapping
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym

from neuro_envs import SHORT_NAMES, make_game

OTHER_BOARDS = "other boards"  # as a preset's `env`: the games for two players that no preset names
LEARN_FROM_PLANES = ("imitation", "self-play")


@cache
def _presets() -> list[dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["preset"]


def defaults(env_id: str, algo: str, env_kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The environment's options, the caller's included, and the default settings that go with them."""
    name = SHORT_NAMES.get(env_id, env_id)
    options = dict(env_kwargs)
    settings: dict[str, Any] = {"goal_return": gym.spec(env_id).reward_threshold}
    algo = "custom" if ":" in algo else algo
    is_named = any(fnmatch(name, preset.get("env", "")) for preset in _presets())
    if not is_named and env_id in SHORT_NAMES and make_game(env_id, **options).two_players:
        name = OTHER_BOARDS
        if algo in LEARN_FROM_PLANES:
            options = _with_planes(env_id, options)
    for preset in _presets():
        chosen = fnmatch(name, preset.get("env", "*")) and algo in preset.get("algos", [algo])
        if chosen and all(options.get(key, "default") in values for key, values in preset.get("when", {}).items()):
            options |= preset.get("options", {}) | dict(env_kwargs)
            settings |= {key: None if value == "none" else value for key, value in preset.get("settings", {}).items()}
    return options, settings


def _with_planes(env_id: str, options: dict[str, Any]) -> dict[str, Any]:
    """With the game's first observation that has a layout, unless the caller has chosen one."""
    for name in make_game(env_id, **options).choices.get("observation", ()):
        if make_game(env_id, **options | {"observation": name}).rules.observation.layout:
            return {"observation": name} | options
    return options
