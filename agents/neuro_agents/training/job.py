"""What to train, and what a trainer must do."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.checked import parse
from neuro_agents.deadline import OutOfTimeError
from neuro_agents.episodes import choose_device
from neuro_agents.meaning import check_same_meaning
from neuro_agents.policies import Policy, default_policy
from neuro_agents.search.budget import Budget
from neuro_agents.seeds import MAX_SEED
from neuro_agents.storage import plain
from neuro_agents.task import Task, canonical, option_defaults
from neuro_agents.trainers import ALGORITHMS
from neuro_agents.training.command import command_line
from neuro_agents.training.presets import defaults
from neuro_agents.training.settings import ARCHITECTURE, LIMITS, Settings
from neuro_envs.core.compiler import Array
from neuro_envs.errors import UsageError, one_of, whole

State = dict[str, Array | Callable[[], Array]]
"""What a checkpoint holds of a trainer. An array that is too large to copy in each generation comes as a function."""


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """A part of a `State`, under a name of its own."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, state: Mapping[str, Array]) -> dict[str, Array]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(f"{prefix}/"): array for name, array in state.items() if name.startswith(f"{prefix}/")}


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
        *,
        folder: Path | None = None,
        resumed: bool = False,
    ) -> "Job":
        """Fill in the defaults for this environment and algorithm, and check everything.

        The `settings` of a `resumed` job are its stored ones, so nobody has asked for those that it cannot follow.
        """
        seed = whole("seed", seed, 0, MAX_SEED)
        trainer = trainer_class(algo)
        given = dict(settings or {})
        if start and policy and not resumed:
            raise UsageError("give either a policy or a model to start from: the start brings its own network")
        inherited = start.env_kwargs if start and not resumed else {}
        env_id, env_kwargs = canonical(env, inherited | dict(env_kwargs or {}))
        options, preset = defaults(env_id, algo, env_kwargs)
        if start and not resumed and "observation" in options.keys() - env_kwargs.keys():
            # The start saw the game's default observation, and keeps it whatever the algorithm's preset is.
            env_kwargs["observation"] = option_defaults(env_id)["observation"]
            options, preset = defaults(env_id, algo, env_kwargs)
        task = Task(env_id, options)
        if start and not resumed:
            start.check_options_known(env_kwargs)
            check_same_meaning(start.task, task, start.policy)
        device = choose_device("cpu" if str(device) == "auto" and trainer.prefers_cpu else device, task)
        if any(name in given for name in LIMITS):  # a caller's limit is not cut short by a default one
            preset |= dict.fromkeys(LIMITS)
        checked = parse(trainer.Settings, preset | given, f"settings of {algo}")

        brought = policy or (start.policy if start else None)
        chosen = trainer.choose_policy(task, checked, brought).for_task(task)
        chosen.check_trainable(task)
        job = cls(task, algo, seed, device, checked, chosen, start=start, budget=start.budget if start else None)

        # A stored run keeps its stored layer sizes: PPO's critic may have been built from them.
        kept = ARCHITECTURE & given.keys() if resumed else set()
        overrides = _architecture_overrides(job, brought is not None) | trainer.overrides(job)
        overrides = {name: override for name, override in overrides.items() if name not in kept}
        if not resumed:
            _refuse_overridden(checked, given, overrides)
        unused = frozenset(name for name, override in overrides.items() if override.value is None)
        values = preset | given | {name: override.value for name, override in overrides.items()}
        values = {name: value for name, value in values.items() if name not in unused}
        job = replace(job, settings=parse(trainer.Settings, values, f"settings of {algo}"), unused=unused)
        models = fingerprints(start, task.env_kwargs)
        command = None if policy else command_line(env, job, env_kwargs, given, folder)
        return replace(job, command=command, models=models)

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


def fingerprints(start: Agent | None, env_kwargs: Mapping[str, Any]) -> dict[str, str]:
    """What tells a job's start, and the options that JSON cannot hold, from others. Functions cannot be told apart."""
    return {
        name: f"model {value.fingerprint()}" if isinstance(value, Agent) else "a function"
        for name, value in {"start": start, **env_kwargs}.items()
        if callable(value)
    }


def _architecture_overrides(job: Job, is_brought: bool) -> dict[str, Override]:
    """The network decides which settings for layers apply. One that the caller brings also gives their values."""
    own = job.policy.settings()
    network = "the start's network" if job.start else "the given policy" if is_brought else "this network"
    overrides = {}
    for name in filter(lambda name: hasattr(job.settings, name), sorted(ARCHITECTURE)):
        if name not in own:
            overrides[name] = Override(f"{network} is not built from it")
        elif is_brought:
            overrides[name] = Override(f"{network} has {name}={plain(own)[name]}", own[name])
    return overrides


def _refuse_overridden(settings: Any, given: Mapping[str, Any], overrides: Mapping[str, Override]) -> None:
    for name in (name for name in overrides if name in given):
        value = getattr(settings, name)
        is_off = not value and value == getattr(type(settings), name)
        if value != overrides[name].value and not is_off:
            raise UsageError(f"{name}={given[name]!r} would be ignored, as {overrides[name].reason}: leave it out")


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

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        """The network to train, given the one that the caller has `brought`, if any. Raises if it cannot train here."""
        return brought or default_policy(task, settings.hidden, settings.activation, settings.convolutions)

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


def trainer_class(algo: str) -> Any:
    file, name = ALGORITHMS[one_of("algo", algo, ALGORITHMS)][0].split(":")
    return getattr(importlib.import_module(f"neuro_agents.trainers.{file}"), name)
