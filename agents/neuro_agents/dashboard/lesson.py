"""A lesson: a training with a small budget, which is spread over a minute so that a class can follow it."""

import tomllib
from fnmatch import fnmatch
from functools import cache
from math import inf, sqrt
from pathlib import Path
from typing import Any

from neuro_agents.runs.progress import Progress

LESSON_SECONDS = 60


@cache
def _presets() -> list[dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("lessons.toml").read_text(encoding="utf-8"))["preset"]


def lesson_defaults(env: str, algo: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The game's options and the algorithm's settings, where a lesson's differ from the command's."""
    options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for preset in _presets():
        if fnmatch(env, preset.get("env", "*")) and algo in preset.get("algos", [algo]):
            options |= preset.get("options", {})
            settings |= preset.get("settings", {})
    return options, settings


def budget_used(settings: Any, record: Progress) -> float:
    """From 0 to 1, of whichever limit is nearer: time or generations."""
    time = record.seconds / (settings.time_limit or inf)
    generations = record.generation / (settings.generations or inf)
    return min(1, max(time, generations))


def seconds_into_lesson(budget_used: float) -> float:
    """When a lesson may go on from this point. The root gives more time to the start, where most is learnt."""
    return LESSON_SECONDS * sqrt(budget_used)
