"""A job: all that an algorithm needs to know about what to train."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.models.storage import plain
from neuro_agents.policies import Policy
from neuro_agents.search.budget import Budget
from neuro_agents.task import Task


class Override(NamedTuple):
    """A setting that a job cannot follow. It takes `value` instead, or with None has no effect at all."""

    reason: str
    value: Any = None


@dataclass(frozen=True)
class Job:
    task: Task
    algo: str
    seed: int
    device: str
    settings: Any  # the algorithm's subclass of `Settings`
    policy: Policy
    command: str | None = None  # that repeats it, if a command can
    start: Agent | None = field(default=None, repr=False)
    budget: Budget | None = None  # for each move, kept from the start
    unused: frozenset[str] = frozenset()  # settings that have no effect on it, and are not recorded
    models: Mapping[str, str] = field(default_factory=dict)  # the fingerprints of its start and its opponent
    cluster: Any = None  # whose workers score the population

    def first_weights(self) -> np.ndarray:
        return self.policy.completed(self.start.weights) if self.start else self.policy.origin()

    def training_tasks(self) -> list[Task]:
        return [self.task.but(opponent=name) for name in self.settings.opponents] or [self.task]

    def record(self) -> dict[str, Any]:
        """The job as JSON holds it."""
        settings = {name: value for name, value in asdict(self.settings).items() if name not in self.unused}
        return {
            "env_id": self.task.env_id,
            "env_kwargs": plain(self.task.env_kwargs),
            "env_callables": [name for name, value in self.task.env_kwargs.items() if callable(value)],
            "has_start": "start" in self.models,
            "models": dict(self.models),
            "algo": self.algo,
            "seed": self.seed,
            "device": self.device,
            "settings": plain(settings),
            "command": self.command,
        }
