"""Running a comparison: one ordinary run for each algorithm and seed, all with the same goal and budget."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import gymnasium as gym

from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.planning import Algo, algo_name, fingerprints, plan_job
from neuro_agents.algorithms.presets import defaults
from neuro_agents.algorithms.settings import LIMITS, Settings
from neuro_agents.common.arguments import check_on_progress
from neuro_agents.common.files import PathLike, read_json, replacing, write_json
from neuro_agents.common.html_table import html_table
from neuro_agents.evaluation.api import evaluate
from neuro_agents.models.storage import plain
from neuro_agents.models.tensor_file import FORMAT, check_format
from neuro_agents.runs.api import workers_device
from neuro_agents.runs.comparison_table import Entry, Standing, caption, cells, markdown, plot_curves, standings
from neuro_agents.runs.folder import CHECKPOINT_FILE, JOB_FILE, MAX_JOB_BYTES, RESULT_FILE, RunFolder
from neuro_agents.runs.progress import OnProgress, Progress
from neuro_agents.runs.resuming import refuse_changes, resumed_job
from neuro_agents.runs.tensorboard_log import check_can_log
from neuro_agents.runs.training import Training
from neuro_agents.task import Env, canonical, lasting_id
from neuro_envs import UsageError
from neuro_envs.errors import check_int

PLAN_FILE = "comparison.json"
TABLE_FILE = "table.md"
PLOT_FILE = "curves.png"
DEFAULT_ALGOS = ("ga", "ppo", "dqn", "random")
DEFAULT_SECONDS = 30
SHARED = ("goal_success", "goal_return", "goal_losses", "validation_episodes", "loss_cost")
MAX_SEEDS = 1000
TEST_SEED = 0


@dataclass(frozen=True, repr=False)
class Comparison:
    plan: dict[str, Any]
    entries: list[Entry]
    standings: list[Standing]
    folder: Path

    def __str__(self) -> str:
        return markdown(self.standings)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html_table(caption(self.plan["seeds"]), cells(self.standings), has_header=True)

    def summary(self) -> dict[str, Any]:
        return self.plan | {"standings": [asdict(standing) for standing in self.standings]}


class Contender(NamedTuple):
    """One run of a comparison, with the arguments that it was planned from, which a resume checks again."""

    label: str
    job: Job
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    tensorboard: bool


Variants = dict[str, tuple[Algo, Mapping[str, Any]]]
"""By label: an algorithm and its own settings."""


def compare(
    env: Env,
    algos: Sequence[Algo] | Mapping[str, Algo | tuple[Algo, Mapping[str, Any]]] = DEFAULT_ALGOS,
    *,
    out: PathLike,
    seeds: int = 5,
    seed: int = 0,
    device: Any = "auto",
    env_kwargs: Mapping[str, Any] | None = None,
    resume: bool = False,
    on_progress: Callable[[str, Progress], object] | None = None,
    tensorboard: bool = False,
    workers: int | None = None,
    ray_address: str | None = None,
    **settings: Any,
) -> Comparison:
    """Train each algorithm with `seeds` seeds from `seed` on, and test all on the same unseen episodes.

    A dict gives each a label, and may pair it with settings of its own: `{"small": ("ga", {"population": 64})}`.
    The budget is `time_limit` or `step_limit`. Other settings apply to all, or as `ppo.epochs` to one algorithm.
    Random search always takes part. The table and the curves are written to `out`.
    `workers` and `ray_address` spread the runs over Ray, where each has one core or GPU.
    """
    given_options = env_kwargs or {}
    env_id, env_kwargs = canonical(env, given_options)
    folder = RunFolder(out)
    is_local = workers is None and ray_address is None
    device = device if is_local else workers_device(device)
    variants = _variants(algos)
    seeds = check_int("seeds", seeds, 1, MAX_SEEDS)
    settings = _equal_terms(env_id, env_kwargs, settings, variants)
    plan = plain(
        {"format": FORMAT, "env_id": lasting_id(env_id), "algos": list(variants), "seed": seed, "seeds": seeds}
    )
    plan |= {"env_kwargs": plain(env_kwargs), "settings": _recorded(settings), "models": fingerprints(env_kwargs)}
    if renamed := {label: algo_name(algo) for label, (algo, _) in variants.items() if label != algo}:
        plan["variants"] = renamed
    runs = {}
    for number in range(seed, seed + seeds):
        for label, (algo, _) in variants.items():
            name = f"{_folder_name(label)}-{number}"
            own = _settings_of(label, settings)
            options = dict(given_options) | own.pop("env_kwargs", {})
            arguments = {"policy": own.pop("policy", None), "fitness": own.pop("fitness", None)}
            job = plan_job(env, algo, number, device, options, own, **arguments, folder=folder.path / name)
            positional = (env, algo, number, job.device.partition(":")[0], options, own)
            runs[name] = Contender(label, job, positional, arguments, tensorboard)
    check_on_progress(on_progress)
    if tensorboard:
        check_can_log(has_folder=True)
    if not resume:
        folder.check_unused()
    else:
        refuse_changes(folder.path, _stored_plan(folder.path, plan), plan)
    folder.claim()
    try:
        write_json(folder.path / PLAN_FILE, plan)
        if is_local:
            entries = [
                _entry(run, RunFolder(folder.path / name), on_progress and partial(on_progress, name))
                for name, run in runs.items()
            ]
        else:
            entries = list(_entries_by_workers(runs, folder.path, workers, ray_address, on_progress))
        comparison = Comparison(plan, entries, standings(entries), folder.path)
        write_json(folder.path / RESULT_FILE, comparison.summary())
        with replacing(folder.path / TABLE_FILE) as temporary:
            temporary.write_text(f"{comparison}\n", encoding="utf-8")
        plot_curves(entries, next(iter(runs.values())).job.task.name, folder.path / PLOT_FILE)
    finally:
        folder.release()
    return comparison


def _variants(algos: Any) -> Variants:
    if isinstance(algos, str):
        algos = [algos]
    if not isinstance(algos, Mapping):
        algos = list(dict.fromkeys(algos))
        labels = [algo_name(algo) for algo in algos]
        if len(set(labels)) < len(labels):
            raise UsageError("two algorithms have the same name: give a dict of labels and algorithms")
        algos = dict(zip(labels, algos, strict=True))
    variants = {
        str(label): tuple(algo) if isinstance(algo, tuple | list) else (algo, {}) for label, algo in algos.items()
    }
    variants.setdefault("random", ("random", {}))
    for label, variant in variants.items():
        if len(variant) != 2 or not isinstance(variant[1], Mapping):
            raise UsageError(f"{label!r} must be an algorithm, or a pair of an algorithm and a dict of settings")
    if len({_folder_name(label).lower() for label in variants}) < len(variants):
        raise UsageError("two labels differ only in case or punctuation, and would share a folder")
    return variants


def _folder_name(label: str) -> str:
    return re.sub(r"^\.|[^\w.=-]", "-", label)


def _recorded(settings: dict[str, Any]) -> dict[str, Any]:
    """As JSON holds them. Each run checks its own models and functions."""
    return json.loads(
        json.dumps(settings, default=lambda value: value.tolist() if hasattr(value, "tolist") else "given")
    )


def _stored_plan(folder: Path, plan: dict[str, Any]) -> dict[str, Any]:
    """In today's format. Format 1 has no fingerprints of models, so there the new `plan`'s stand."""
    stored = read_json(folder / PLAN_FILE, MAX_JOB_BYTES, "a comparison's plan")
    try:
        check_format(folder / PLAN_FILE, stored["format"])
        env_id = stored["env_id"]
        env_kwargs = stored["env_kwargs"]
        if env_id in gym.registry:
            env_id, env_kwargs = canonical(env_id, env_kwargs)
    except (KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{folder / PLAN_FILE} is damaged: {error!r}") from error
    return {"models": plan["models"]} | stored | {"format": FORMAT, "env_id": env_id, "env_kwargs": env_kwargs}


def _equal_terms(
    env_id: str, env_kwargs: dict[str, Any], settings: dict[str, Any], variants: Variants
) -> dict[str, Any]:
    """Presets may give algorithms different goals and limits. Here all get the genetic algorithm's, and one budget."""
    settings = settings | {
        f"{label}.{name}": value for label, (_, own) in variants.items() for name, value in own.items()
    }
    for name in settings:
        label, dot, own = name.rpartition(".")
        if dot and (label not in variants or own in (*SHARED, *LIMITS)):
            raise UsageError(f"{name} names no algorithm in this comparison, or a goal or limit, which all must share")
    preset = {field.name: field.default for field in fields(Settings)} | defaults(env_id, "ga", env_kwargs)[1]
    budget = {} if any(name in settings for name in LIMITS) else {"time_limit": DEFAULT_SECONDS}
    has_fitness = any(name.rpartition(".")[2] == "fitness" for name in settings)  # which leaves no room for a loss_cost
    return {name: preset[name] for name in SHARED} | ({"loss_cost": 1} if has_fitness else {}) | budget | settings


def _settings_of(label: str, settings: dict[str, Any]) -> dict[str, Any]:
    own = {name.rpartition(".")[2]: value for name, value in settings.items() if name.rpartition(".")[0] == label}
    return {name: value for name, value in settings.items() if "." not in name} | own


def _entry(run: Contender, folder: RunFolder, on_progress: OnProgress | None) -> Entry:
    """A finished run that is resumed trains no further, so this serves for those too."""
    resume = (folder.path / JOB_FILE).exists()
    job = resumed_job(folder, *run.arguments, **run.keywords) if resume else run.job
    training = Training(job, folder, resume, run.tensorboard)
    training.finish(on_progress)
    has_goal = any(getattr(job.settings, name) is not None for name in SHARED if name.startswith("goal"))
    test = evaluate(training.agent, seed=TEST_SEED, device=job.device)
    return Entry(run.label, job.seed, training.history, test, has_goal, job.task.game is not None)


def _entries_by_workers(
    runs: dict[str, Contender], folder: Path, workers: int | None, address: str | None, on_progress: Any
) -> Iterator[Entry]:
    """Workers may not see this disk, so a run's files travel to them and back."""
    from neuro_agents.runs.cluster import connected

    with connected(workers, address, max(run.job.device for run in runs.values())) as cluster:
        calls = [(run, _files(folder / name)) for name, run in runs.items()]
        for name, (entry, files) in zip(runs, cluster.start(tuple)(_entry_on_worker, calls), strict=True):
            _put(files, folder / name)
            if on_progress:
                on_progress(name, entry.history[-1])
            yield entry


def _entry_on_worker(worker_state: Any, run: Contender, files: dict[str, bytes]) -> tuple[Entry, dict[str, bytes]]:
    run = run._replace(job=replace(run.job, device=run.job.device.partition(":")[0]))  # the worker's own GPU
    with TemporaryDirectory() as folder:
        _put(files, Path(folder))
        return _entry(run, RunFolder(folder), None), _files(Path(folder))


def _files(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def _put(files: dict[str, bytes], folder: Path) -> None:
    """The job first and the checkpoint last, as a run writes them, so that a kill leaves one that resumes."""
    for name in sorted(files, key=lambda name: (name != JOB_FILE, name == CHECKPOINT_FILE)):
        with replacing(folder / name) as temporary:
            temporary.write_bytes(files[name])
