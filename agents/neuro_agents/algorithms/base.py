"""What every algorithm provides. A new one subclasses `Trainer`, and gets a line in `ALGORITHMS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Settings
from neuro_agents.common.deadline import OutOfTimeError
from neuro_agents.policies import Policy, default_policy
from neuro_agents.search.budget import Budget
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.devices import Array

State = dict[str, Array | Callable[[], Array]]
"""What a checkpoint holds of a trainer. An array that is too large to copy in each generation comes as a function."""


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """A part of a `State`, under a name of its own."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, state: Mapping[str, Array]) -> dict[str, Array]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(f"{prefix}/"): array for name, array in state.items() if name.startswith(f"{prefix}/")}


def check_finite_weights(weights: np.ndarray) -> None:
    if not np.isfinite(weights).all():
        raise UsageError("the weights have become NaN or infinite: check the rewards, or lower the learning_rate")


class Generation(NamedTuple):
    """What one round of training gave."""

    candidate: np.ndarray  # the weights to put forward for validation
    best: float | None  # fitness, on that round's own episodes
    mean: float | None
    steps: int  # of the environment
    finished: bool = False  # the algorithm has nothing more to try
    metrics: Mapping[str, float] = {}  # for TensorBoard, such as losses


class Trainer(ABC):
    """An algorithm. It is built from a `Job`, and compiles what it needs then, outside the clock."""

    Settings: ClassVar[type[Settings]]
    prefers_cpu: ClassVar[bool] = False  # its steps are too small for a GPU to pay
    scores_episodes: ClassVar[bool] = False  # it learns from whole episodes, so it can take a fitness and a memory
    uses_workers: ClassVar[bool] = False  # it can use workers
    improves_steadily: ClassVar[bool] = False  # so its latest network is the champion, whatever validation says
    policy: Policy
    budget: Budget | None = None  # for each move of the agent that it gives

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        """The network to train, given the one that the caller has `brought`, if any. Raises if it cannot train here."""
        recurrent = getattr(settings, "recurrent", None)
        return brought or default_policy(
            task, settings.hidden, settings.activation, settings.convolutions, None, recurrent
        )

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        """The settings that it cannot follow in this job."""
        return {}

    @abstractmethod
    def step(self) -> Generation:
        """One generation. Long work calls `check_time` as it goes."""

    @abstractmethod
    def unfinished(self, error: OutOfTimeError) -> Generation:
        """What there is to show, when the time has run out in the first generation."""

    @abstractmethod
    def state(self) -> State:
        """All that `restore` needs to go on exactly. It stays valid while the next generation runs."""

    @abstractmethod
    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """A checkpoint of format 1 may hold little more than the weights. The rest then begins anew."""

    def sample(self, count: int) -> tuple[np.ndarray, list[float]] | None:
        """Up to `count` networks of the last generation, from its best to its worst, with their fitness."""
        return None

    def findings(self, weights: np.ndarray) -> dict[str, float]:
        """Rates that the algorithm measures for itself, by what they are. They go into the model's `about`."""
        return {}

    def pictures(self, weights: np.ndarray) -> dict[str, Any]:
        """Matplotlib figures of the champion, by file name. They are written to the run's folder with its model."""
        return {}
