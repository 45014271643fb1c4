"""`fine_tune`: improve an agent on its return, or a torch module on data, by particle swarm."""

import copy
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, overload

import numpy as np
import torch
from torch import nn

from neuro_agents.agent import Agent
from neuro_agents.algorithms.evolution.swarm import in_layers
from neuro_agents.algorithms.settings import LIMITS
from neuro_agents.common.checked import parse
from neuro_agents.common.files import PathLike, read_json, write_json
from neuro_agents.common.seeds import derive
from neuro_agents.fine_tuning.objective import Fitness, Objective
from neuro_agents.fine_tuning.on_data import DataJob, DataSettings, DataValidation, Tuning
from neuro_agents.fine_tuning.scoring import Data, Pair
from neuro_agents.models.storage import load
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.runs import api
from neuro_agents.runs.api import Run
from neuro_agents.runs.folder import JOB_FILE, MAX_JOB_BYTES, PLOT_FILE, RESULT_FILE, RunFolder
from neuro_agents.runs.progress import Progress
from neuro_agents.runs.resuming import refuse_changes
from neuro_envs import UsageError
from neuro_envs.devices import backend_for

VALIDATION_FRACTION = 0.2  # of the training data, held out when the caller gives no validation data

ModuleT = TypeVar("ModuleT", bound=nn.Module)


@dataclass(frozen=True)
class Score:
    fitness: float
    accuracy: float | None  # None unless the task is classification


@dataclass(frozen=True)
class ModuleRun(Generic[ModuleT]):
    """A finished run on data. `before` and `after` have "validation", and "test" if that was given."""

    top: list[ModuleT]  # the best modules found, in order of their validation fitness
    history: list[Progress]
    before: dict[str, Score]
    after: dict[str, Score]
    folder: Path | None

    @property
    def module(self) -> ModuleT:
        return self.top[0]

    def plot(self, path: PathLike) -> None:
        from neuro_agents.runs.plot import plot_run

        plot_run(self.history, f"{type(self.module).__name__}, pso", path, ("accuracy", "fitness"))


@overload
def fine_tune(
    model: Agent | PathLike,
    *,
    seed: int | None = None,
    device: Any = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    **settings: Any,
) -> Run: ...


@overload
def fine_tune(
    model: ModuleT,
    train: Any,
    validation: Any = None,
    test: Any = None,
    *,
    fitness: Fitness | None = None,
    seed: int | None = None,
    device: Any = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    **settings: Any,
) -> ModuleRun[ModuleT]: ...


def fine_tune(
    model: Agent | nn.Module | PathLike,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    *,
    fitness: Fitness | None = None,
    seed: int | None = None,
    device: Any = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    **settings: Any,
) -> Run | ModuleRun[Any]:
    """Improve a copy of a trained model by particle swarm. In validation the result is never worse than `model`.

    An agent, or a model's name, is tuned on its return. The result is a `Run`, as from `train`.

    A module is tuned on the data in `train`, and the result is a `ModuleRun`. `train`, `validation` and `test` are
    each (inputs, targets) or a `DataLoader`. `fitness` is "cross-entropy", "accuracy", "squared-error", a function
    `(outputs, targets)` to maximise, or a dict from any of these to their weights.

    Further keywords are settings, such as `generations` and `layers`.
    """
    if not isinstance(model, nn.Module):
        has_data = any(given is not None for given in (train, validation, test, fitness))
        if has_data or not isinstance(model, Agent | str | os.PathLike):
            raise UsageError("fine_tune takes an agent and no data, or a torch.nn.Module and its data")
        env = settings.pop("env", None)
        agent = model if isinstance(model, Agent) else load(model, env=env)
        return api.train(
            env or agent.env_id,
            "pso",
            start=model,
            seed=seed,
            device=device,
            out=out,
            resume=resume,
            on_progress=on_progress,
            **settings,
        )
    folder = None if out is None else RunFolder(out)
    job = _plan(model, train, validation, fitness, seed or 0, device, settings)
    return _tune_module(job, test, folder, resume, on_progress)


def _tune_module(
    job: DataJob, test: Any, folder: RunFolder | None, resume: bool, on_progress: Callable[[Progress], None] | None
) -> ModuleRun[nn.Module]:
    splits = {"validation": job.validation}
    if test is not None:
        splits["test"] = Data(test, "test", job.device)
    if resume:
        _check_resumable(folder, job)
    tuning = Tuning(job, folder, resume)

    def score_splits(weights: np.ndarray) -> dict[str, Score]:
        scores = {}
        for name, data in splits.items():
            result = DataValidation(job, tuning.scorer, data).judge(weights)
            scores[name] = Score(result.fitness, result.success)
        return scores

    before = score_splits(job.policy.origin())  # first, so that bad data fails before the long run
    tuning.finish(on_progress)
    top = [job.module(weights) for weights in tuning.leaders]
    after = score_splits(tuning.leaders[0])
    run = ModuleRun(top, tuning.history, before, after, folder.path if folder else None)
    if folder:
        write_json(folder.path / RESULT_FILE, {"before": _as_json(before), "after": _as_json(after)})
        run.plot(folder.path / PLOT_FILE)
    return run


def _as_json(scores: dict[str, Score]) -> dict[str, Any]:
    return {split: asdict(score) for split, score in scores.items()}


def _plan(
    module: nn.Module, train: Any, validation: Any, fitness: Any, seed: int, device: Any, settings: dict[str, Any]
) -> DataJob:
    if any(name in settings for name in LIMITS):  # a limit from the caller replaces all the default ones
        settings = dict.fromkeys(LIMITS) | settings
    checked = parse(DataSettings, settings, "settings of fine_tune")
    objective = Objective("cross-entropy" if fitness is None else fitness)
    device = _choose_device(device, objective, train)
    train_data = Data(train, "train", device)
    if validation is None:
        train, validation = _split_for_validation(train_data, seed)
        train_data = Data(train, "train", device)
    policy = ModulePolicy(module, tuned=_tuned_parameters(module, checked))
    validation_data = Data(validation, "validation", device)
    return DataJob(copy.deepcopy(module), policy, objective, train_data, validation_data, seed, device, checked)


def _choose_device(device: Any, objective: Objective, train: Any) -> str:
    if str(device) == "auto":
        if objective.functions:  # the caller's functions expect tensors on the same device as the caller's data
            device = Data(train, "train", "cpu").source_device
        else:
            device = "cuda" if torch.cuda.is_available() else "cpu"
    if str(device).startswith("cuda") and torch.cuda.is_available():
        return str(device)  # only torch runs here, so Numba's CUDA back end need not be installed
    return backend_for(device).device


def _split_for_validation(data: Data, seed: int) -> tuple[Pair, Pair]:
    """A random split into training and validation data."""
    if not data.whole or len(data.whole.inputs) < 2:
        raise UsageError("give validation data: only tensors with several examples can be split for it")
    inputs, targets = data.whole
    generator = torch.Generator().manual_seed(derive(seed, "validation"))
    shuffled = torch.randperm(len(inputs), generator=generator)
    validation_size = max(1, round(VALIDATION_FRACTION * len(inputs)))
    validation_rows = shuffled[:validation_size]
    train_rows = shuffled[validation_size:]
    return Pair(inputs[train_rows], targets[train_rows]), Pair(inputs[validation_rows], targets[validation_rows])


def _tuned_parameters(module: nn.Module, settings: DataSettings) -> list[str] | None:
    """Those in `settings.layers`, or else those that are not frozen. None, for all, if the whole module is frozen."""
    parameters = dict(module.named_parameters())
    if settings.layers:
        return in_layers(list(parameters), settings.layers)
    return [name for name, tensor in parameters.items() if tensor.requires_grad] or None


def _check_resumable(folder: RunFolder | None, job: DataJob) -> None:
    """Raise unless `job` is the one stored in `folder`. Only its limits may differ."""
    if folder is None:
        raise UsageError("resume needs the run's folder, as `out`")
    stored = read_json(folder.path / JOB_FILE, MAX_JOB_BYTES, "a run's job")
    if not isinstance(stored, dict) or not isinstance(stored.get("settings"), dict):
        raise UsageError(f"the run in {folder.path} is damaged")
    asked = job.record()
    asked |= asked.pop("settings")
    fixed = {name: value for name, value in asked.items() if name not in LIMITS}
    refuse_changes(folder.path, stored | stored["settings"], fixed)
