"""`fine_tune`: improve an agent on its return, or a torch module on data, by particle swarm."""

import copy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

import numpy as np
import torch
from torch import nn

from neuro_agents.algorithms.evolution.swarm import in_layers
from neuro_agents.algorithms.fitness import Fitness as EpisodeFitness
from neuro_agents.algorithms.reference import parse_settings
from neuro_agents.algorithms.settings import LIMITS
from neuro_agents.common.files import PathLike, read_json, write_json
from neuro_agents.common.html_table import html_table
from neuro_agents.common.seeds import derive
from neuro_agents.fine_tuning.gauss_newton import MIN_BLENDED
from neuro_agents.fine_tuning.objective import Fitness, Objective
from neuro_agents.fine_tuning.on_data import DataJob, DataSettings, DataValidation, Tuning
from neuro_agents.fine_tuning.scoring import Data, Pair
from neuro_agents.models.conversion import to_agent
from neuro_agents.models.foreign import is_module
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.runs import api
from neuro_agents.runs.api import Run
from neuro_agents.runs.folder import JOB_FILE, MAX_JOB_BYTES, PLOT_FILE, RESULT_FILE, RunFolder
from neuro_agents.runs.progress import OnProgress, Progress
from neuro_agents.runs.resuming import refuse_changes
from neuro_agents.task import Env
from neuro_envs import UsageError
from neuro_envs.devices import backend_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VALIDATION_FRACTION = 0.2  # of the training data, held out when the caller gives no validation data

ModuleT = TypeVar("ModuleT", bound=nn.Module)


@dataclass(frozen=True)
class Score:
    fitness: float
    accuracy: float | None  # None unless the task is classification

    def __str__(self) -> str:
        return f"fitness {self.fitness:.4g}" + ("" if self.accuracy is None else f", accuracy {self.accuracy:.2%}")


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

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The learning curves, which a notebook shows. With `path` they are also saved."""
        from neuro_agents.runs.plot import plot_run

        return plot_run(self.history, self._title, path, ("accuracy", "fitness"))

    @property
    def _title(self) -> str:
        return f"{type(self.module).__name__}, pso"

    def _repr_html_(self) -> str:
        rows = [(split, str(self.before[split]), str(self.after[split])) for split in self.after]
        return html_table(self._title, [("", "before", "after"), *rows], has_header=True)


@overload
def fine_tune(
    model: Any,
    *,
    env: Env | None = None,
    fitness: EpisodeFitness | None = None,
    seed: int | None = None,
    device: Any = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    on_progress: OnProgress | None = None,
    tensorboard: bool = False,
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
    on_progress: OnProgress | None = None,
    tensorboard: bool = False,
    **settings: Any,
) -> ModuleRun[ModuleT]: ...


def fine_tune(
    model: Any,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    *,
    env: Env | None = None,
    fitness: Any = None,
    seed: int | None = None,
    device: Any = "auto",
    out: PathLike | None = None,
    resume: bool = False,
    on_progress: OnProgress | None = None,
    tensorboard: bool = False,
    **settings: Any,
) -> Run | ModuleRun[Any]:
    """Improve a copy of a trained model by particle swarm. In validation the result is never worse than `model`.

    An agent or a model's name is tuned on its return, or on a `fitness` of its episodes. So is a module or a
    Stable-Baselines3 model that is given with `env`. The result is a `Run`, as from `train`.

    A module is tuned on the data in `train`, and the result is a `ModuleRun`. `train`, `validation` and `test` are
    each (inputs, targets) or a `DataLoader`. `fitness` is "cross-entropy", "accuracy", "squared-error", a function
    `(outputs, targets)` to maximise, or a dict from any of these to their weights.

    Further keywords are settings, such as `generations` and `layers`.
    """
    has_data = any(given is not None for given in (train, validation, test))
    if has_data and (env is not None or not is_module(model)):
        raise UsageError("fine_tune takes an agent and no data, or a torch.nn.Module and its data")
    if is_module(model) and env is None and train is None:
        raise UsageError("give the module's data as `train`, or the environment that it plays as `env`")
    if not has_data:
        return api.train(
            env or to_agent(model, None, None).env_id,
            "pso",
            start=model,
            fitness=fitness,
            tensorboard=tensorboard,
            seed=seed,
            device=device,
            out=out,
            resume=resume,
            on_progress=on_progress,
            **settings,
        )
    folder = None if out is None else RunFolder(out)
    if resume and _stored_job(folder)["settings"]["gauss_newton"] is False:
        settings = {"gauss_newton": False} | settings
    job = _plan(model, train, validation, fitness, seed or 0, device, settings)
    return _tune_module(job, test, folder, resume, on_progress, tensorboard)


def _tune_module(
    job: DataJob, test: Any, folder: RunFolder | None, resume: bool, on_progress: OnProgress | None, tensorboard: bool
) -> ModuleRun[nn.Module]:
    splits = {"validation": job.validation}
    if test is not None:
        splits["test"] = Data(test, "test", job.device)
    if resume and folder:
        _check_resumable(folder, job)
    tuning = Tuning(job, folder, resume, tensorboard)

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
    checked = parse_settings(DataSettings, settings, "fine_tune")
    objective = Objective("cross-entropy" if fitness is None else fitness)
    if checked.gauss_newton is None:
        checked = replace(checked, gauss_newton=objective.is_smooth and checked.population >= MIN_BLENDED)
    elif checked.gauss_newton and not objective.is_smooth:
        raise UsageError("gauss_newton needs cross-entropy or squared-error as the fitness, with positive weights")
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


def _stored_job(folder: RunFolder | None) -> dict[str, Any]:
    if folder is None:
        raise UsageError("resume needs the run's folder, as `out`")
    stored = read_json(folder.path / JOB_FILE, MAX_JOB_BYTES, "a run's job")
    if not isinstance(stored, dict) or not isinstance(stored.get("settings"), dict):
        raise UsageError(f"the run in {folder.path} is damaged")
    stored["settings"].setdefault("gauss_newton", False)  # a run that does not name it was made without it
    return stored


def _check_resumable(folder: RunFolder, job: DataJob) -> None:
    """Raise unless `job` is the one stored in `folder`. Only its limits may differ."""
    stored = _stored_job(folder)
    asked = job.record()
    asked |= asked.pop("settings")
    fixed = {name: value for name, value in asked.items() if name not in LIMITS}
    refuse_changes(folder.path, stored | stored["settings"], fixed)
