"""Agents that learn the games of `neuro_envs`, and any other Gymnasium environment.

The names here load on first use, so that the command line starts at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neuro_agents.agent import Agent
    from neuro_agents.algorithms.evolution.problem import Problem
    from neuro_agents.evaluation.api import evaluate
    from neuro_agents.evaluation.tournaments import tournament
    from neuro_agents.fine_tuning.api import fine_tune
    from neuro_agents.models.conversion import as_agent
    from neuro_agents.models.storage import load, save
    from neuro_agents.models.watching import watch
    from neuro_agents.runs.api import evolve, train
    from neuro_agents.runs.comparison import compare

__all__ = [
    "Agent",
    "Problem",
    "as_agent",
    "compare",
    "evaluate",
    "evolve",
    "fine_tune",
    "load",
    "save",
    "tournament",
    "train",
    "watch",
]

_MODULES = {
    "Agent": "agent",
    "Problem": "algorithms.evolution.problem",
    "as_agent": "models.conversion",
    "compare": "runs.comparison",
    "evaluate": "evaluation.api",
    "evolve": "runs.api",
    "fine_tune": "fine_tuning.api",
    "load": "models.storage",
    "save": "models.storage",
    "tournament": "evaluation.tournaments",
    "train": "runs.api",
    "watch": "models.watching",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
