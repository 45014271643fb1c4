"""What to train, and what a trainer must do."""

import importlib
import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

import neuro_envs
from neuro_agents.agent import Agent
from neuro_agents.checked import parse
from neuro_agents.episodes import choose_device
from neuro_agents.policies import Policy, default_policy
from neuro_agents.search.budget import Budget
from neuro_agents.seeds import MAX_SEED
from neuro_agents.storage import plain
from neuro_agents.task import Task
from neuro_agents.trainers import ALGORITHMS
from neuro_agents.training.presets import defaults
from neuro_agents.training.settings import LIMITS, Settings
from neuro_envs.core.compiler import Array
from neuro_envs.errors import one_of, whole


@dataclass(frozen=True)
class Job:
    task: Task
    algo: str
    seed: int
    device: str
    settings: Any  # the algorithm's subclass of `Settings`
    command: str  # that repeats it
    policy: Policy | None = None  # the caller's, instead of the one that the settings describe
    start: Agent | None = field(default=None, repr=False)
    budget: Budget | None = None  # for each move, kept from the start
    cluster: Any = None  # whose workers score the population

    @classmethod
    def plan(
        cls,
        env: str,
        algo: str = "ga",
        seed: int = 0,
        device: Any = "auto",
        env_kwargs: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        policy: Policy | None = None,
        start: Agent | None = None,
    ) -> "Job":
        """Fill in the defaults for this environment and algorithm, and check everything."""
        env_id, env_kwargs, settings = neuro_envs.resolve(env), dict(env_kwargs or {}), dict(settings or {})
        seed, algo = whole("seed", seed, 0, MAX_SEED), one_of("algo", algo, ALGORITHMS)
        options, preset = defaults(env_id, algo, (start.env_kwargs if start else {}) | env_kwargs)
        task = Task(env_id, options)
        device = choose_device("cpu" if str(device) == "auto" and trainer_class(algo).prefers_cpu else device, task)
        if any(name in settings for name in LIMITS):  # a caller's limit is not cut short by a default one
            preset |= dict.fromkeys(LIMITS)
        checked = parse(trainer_class(algo).Settings, preset | settings, f"settings of {algo}")
        words = [
            "neuro-envs",
            "train",
            task.name,
            "--algo",
            algo,
            "--seed",
            str(seed),
            "--device",
            device.partition(":")[0],
        ]
        for flag, values in (("--env-arg", plain(env_kwargs)), ("--set", plain(settings))):
            for name, value in values.items():
                words += [
                    flag,
                    f"{name}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}",
                ]
        policy, budget = (start.policy, start.budget) if start else (policy, None)
        return cls(task, algo, seed, device, checked, shlex.join(words), policy, start, budget)

    def choose_policy(self) -> Policy:
        settings = self.settings
        return self.policy or default_policy(self.task, settings.hidden, settings.activation, settings.convolutions)

    def first_weights(self, policy: Policy) -> np.ndarray:
        return self.start.weights if self.start else policy.origin()

    def training_tasks(self) -> list[Task]:
        return [self.task.but(opponent=name) for name in self.settings.opponents] or [self.task]

    def record(self) -> dict[str, Any]:
        """The job as JSON holds it."""
        return {
            "env_id": self.task.env_id,
            "env_kwargs": plain(self.task.env_kwargs),
            "env_callables": [name for name, value in self.task.env_kwargs.items() if callable(value)],
            "has_start": self.start is not None,
            "algo": self.algo,
            "seed": self.seed,
            "device": self.device,
            "settings": plain(asdict(self.settings)),
            "command": self.command,
        }


class Generation(NamedTuple):
    """What one round of training gave."""

    candidate: np.ndarray  # the weights to put forward for validation
    best: float | None  # fitness, on that round's own episodes
    mean: float | None
    steps: int  # of the environment
    finished: bool = False  # the algorithm has nothing more to try


class Trainer(ABC):
    """An algorithm. It is built from a `Job`, and compiles what it needs then, outside the clock."""

    Settings: ClassVar[type[Settings]]
    prefers_cpu: ClassVar[bool] = False  # its steps are too small for a GPU to pay
    shares_out: ClassVar[bool] = False  # it can use workers
    improves_steadily: ClassVar[bool] = False  # so its latest network is the champion, whatever validation says
    policy: Policy
    budget: Budget | None = None  # for each move of the agent that it gives

    @abstractmethod
    def step(self) -> Generation: ...

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """What `restore` needs, in arrays that later steps leave alone."""

    @abstractmethod
    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...

    def sample(self, count: int) -> tuple[np.ndarray, list[float]] | None:
        """Up to `count` networks of the last generation, from its best to its worst, with their fitness."""
        return None

    def findings(self) -> dict[str, float]:
        """Rates that the algorithm has measured for itself, by what they are. They go into the model's `about`."""
        return {}


def trainer_class(algo: str) -> Any:
    file, name = ALGORITHMS[one_of("algo", algo, ALGORITHMS)][0].split(":")
    return getattr(importlib.import_module(f"neuro_agents.trainers.{file}"), name)
