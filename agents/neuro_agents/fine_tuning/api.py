"""`fine_tune`, for agents and for modules."""

import copy
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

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
from neuro_agents.fine_tuning.scoring import Data
from neuro_agents.models.storage import load
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.runs import api
from neuro_agents.runs.folder import JOB_FILE, MAX_JOB_BYTES, PLOT_FILE, RESULT_FILE, RunFolder
from neuro_agents.runs.progress import Progress
from neuro_agents.runs.resuming import refuse_changes
from neuro_envs import UsageError
from neuro_envs.devices import backend_for

HELD_OUT = 0.2  # of the training data, where there is no other for validation


@dataclass(frozen=True)
class Score:
    fitness: float
    accuracy: float | None  # where the fitness is about classes


@dataclass(frozen=True)
class ModuleRun:
    """A finished run on data. `before` and `after` have "validation", and "test" if that was given."""

    top: list[nn.Module]  # the best in validation first
    history: list[Progress]
    before: dict[str, Score]
    after: dict[str, Score]
    folder: Path | None

    @property
    def module(self) -> nn.Module:
        return self.top[0]

    def plot(self, path: PathLike) -> None:
        from neuro_agents.runs.plot import plot_run

        plot_run(self.history, f"{type(self.module).__name__}, pso", path, ("accuracy", "fitness"))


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
) -> Any:
    """Improve a trained model by particle swarm. In validation the result is never worse than `model`, which is copied.

    An agent, or a model's name, is tuned on its return, and gives a `Run` as `train` does. A module is tuned on
    `train`, which like `validation` and `test` is (inputs, targets) or a `DataLoader`, and gives a `ModuleRun`.
    Its `fitness` is "cross-entropy", "accuracy", "squared-error", a function `(outputs, targets)` of which more is
    better, or a dict of these with their weights. Further keywords are settings, such as `generations` and `layers`.
    """
    if not isinstance(model, nn.Module):
        has_data = any(given is not None for given in (train, validation, test, fitness))
        if has_data or not isinstance(model, Agent | str | os.PathLike):
            raise UsageError("fine_tune takes an agent and no data, or a torch.nn.Module and its data")
        env = (model if isinstance(model, Agent) else load(model, env=settings.get("env"))).env_id
        common = {"seed": seed, "device": device, "out": out, "resume": resume, "on_progress": on_progress}
        return api.train(settings.pop("env", None) or env, "pso", start=model, **common, **settings)
    folder = None if out is None else RunFolder(out)
    job = _plan(model, train, validation, fitness, seed or 0, device, settings)
    judged = {"validation": job.validation} | ({} if test is None else {"test": Data(test, "test", job.device)})
    if resume:
        _check_same(folder, job)
    tuning = Tuning(job, folder, resume)

    def scores(weights: Any) -> dict[str, Score]:
        found = {name: DataValidation(job, tuning.scorer, data).judge(weights) for name, data in judged.items()}
        return {name: Score(champion.fitness, champion.success) for name, champion in found.items()}

    before = scores(job.policy.origin())  # first, so that bad data is found before the work
    tuning.finish(on_progress)
    top = [job.module(weights) for weights in tuning.leaders]
    run = ModuleRun(top, tuning.history, before, scores(tuning.leaders[0]), folder.path if folder else None)
    if folder:
        results = {when: {name: asdict(s) for name, s in getattr(run, when).items()} for when in ("before", "after")}
        write_json(folder.path / RESULT_FILE, results)
        run.plot(folder.path / PLOT_FILE)
    return run


def _plan(
    module: nn.Module, train: Any, validation: Any, fitness: Any, seed: int, device: Any, settings: dict[str, Any]
) -> DataJob:
    unlimited = dict.fromkeys(LIMITS) if any(name in settings for name in LIMITS) else {}
    checked = parse(DataSettings, unlimited | settings, "settings of fine_tune")
    objective = Objective("cross-entropy" if fitness is None else fitness)
    if str(device) == "auto" and objective.functions:  # they get tensors where the caller's data is
        device = Data(train, "train", "cpu").home
    elif str(device) == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    device = str(device) if str(device).startswith("cuda") and torch.cuda.is_available() else backend_for(device).device
    data = Data(train, "train", device)
    if validation is None:
        if not data.whole or len(data.whole[0]) < 2:
            raise UsageError("give validation data: only tensors with several examples can be split for it")
        order = torch.randperm(len(data.whole[0]), generator=torch.Generator().manual_seed(derive(seed, "validation")))
        held = max(1, round(HELD_OUT * len(order)))
        validation, train = ([part[rows] for part in data.whole] for rows in (order[:held], order[held:]))
        data = Data(train, "train", device)
    named = dict(module.named_parameters())
    unfrozen = [name for name, tensor in named.items() if tensor.requires_grad]
    policy = ModulePolicy(module, tuned=in_layers([*named], checked.layers) if checked.layers else unfrozen or None)
    return DataJob(
        copy.deepcopy(module), policy, objective, data, Data(validation, "validation", device), seed, device, checked
    )


def _check_same(folder: RunFolder | None, job: DataJob) -> None:
    if folder is None:
        raise UsageError("resume needs the run's folder, as `out`")
    stored = read_json(folder.path / JOB_FILE, MAX_JOB_BYTES, "a run's job")
    asked = job.record()
    if not isinstance(stored, dict) or not isinstance(stored.get("settings"), dict):
        raise UsageError(f"the run in {folder.path} is damaged")
    stored, asked = (record | record["settings"] for record in (stored, asked))
    refuse_changes(folder.path, stored, {name: asked[name] for name in asked if name not in ("settings", *LIMITS)})
