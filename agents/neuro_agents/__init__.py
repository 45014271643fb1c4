"""Agents that learn the games of `neuro_envs`, and any other Gymnasium environment.

The names here load on first use, so that the command line starts at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neuro_agents.agent import Agent
    from neuro_agents.comparison.contest import compare
    from neuro_agents.evaluation import evaluate
    from neuro_agents.storage import load, save
    from neuro_agents.tournaments import tournament
    from neuro_agents.training.api import evolve, train
    from neuro_agents.tuning.api import fine_tune

__all__ = ["Agent", "compare", "evaluate", "evolve", "fine_tune", "load", "save", "tournament", "train"]

_HOMES = {
    "Agent": "agent",
    "compare": "comparison.contest",
    "evaluate": "evaluation",
    "evolve": "training.api",
    "fine_tune": "tuning.api",
    "load": "storage",
    "save": "storage",
    "tournament": "tournaments",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
