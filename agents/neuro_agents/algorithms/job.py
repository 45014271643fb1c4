"""A job: all that an algorithm needs to know about what to train."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.algorithms.fitness import Fitness
from neuro_agents.algorithms.opponents import SELF, SelfOpponent
from neuro_agents.models.storage import plain
from neuro_agents.policies import Policy
from neuro_agents.search.budget import Budget
from neuro_agents.task import Task, option_defaults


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
    models: Mapping[str, str] = field(default_factory=dict)  # the fingerprints of its `objects`
    opponents: Mapping[str, Any] = field(default_factory=dict)  # agents and functions, by their labels in the setting
    self_opponent: SelfOpponent | None = None
    fitness: Fitness | None = None
    make_searcher: Callable[[Any], Any] | None = None  # the caller's own algorithm
    cluster: Any = None  # whose workers score the population

    def first_weights(self) -> np.ndarray:
        return self.policy.completed(self.start.weights) if self.start else self.policy.origin()

    def objects(self) -> dict[str, Any]:
        """What it was given that JSON cannot hold, by role."""
        given = {"start": self.start, "fitness": self.fitness, **self.task.env_kwargs, **self.opponents}
        return {role: value for role, value in given.items() if callable(value)}

    def training_tasks(self, same_opening: bool = False) -> list[Task]:
        """One for each opponent. Games that share a batch need the `same_opening`."""
        tasks = [self._against(label) for label in self.settings.opponents] or [self.task]
        opening = next((task.options["opening"] for task in tasks if task.options.get("opening")), None)
        return [task.but(opening=opening) for task in tasks] if same_opening and opening else tasks

    def _against(self, label: str) -> Task:
        if label != SELF:
            return self.task.but(opponent=self.opponents.get(label, label))
        may_choose = "opening" in option_defaults(self.task.env_id) and "opening" not in self.task.env_kwargs
        opening = {"opening": SelfOpponent.opening(self.task)} if may_choose else {}
        return self.task.but(opponent=self.self_opponent, **opening)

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
