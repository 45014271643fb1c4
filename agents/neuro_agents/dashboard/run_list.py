"""The saved runs as the Runs view lists them: what each was, what sets it apart, and how it ended."""

import shlex
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from neuro_agents.common.files import read_json
from neuro_agents.dashboard.model_store import ModelStore, NotFoundError
from neuro_agents.dashboard.wording import algorithm_title, result_text, value_text
from neuro_agents.models.storage import MODEL_FILE
from neuro_agents.runs.folder import JOB_FILE, LOG_FILE, MAX_JOB_BYTES, RESULT_FILE, RunFolder, StoredJob
from neuro_agents.task import option_defaults
from neuro_envs import SHORT_NAMES, UsageError

CURVE_POINTS = 600  # a learning curve is thinned to about this many


def list_runs(store: ModelStore, active_run: str | None) -> list[dict[str, Any]]:
    """The latest first."""
    rows = {}
    jobs = {}
    for name, folder in store.runs().items():
        with suppress(UsageError, OSError):  # skip damaged runs, and those that fine-tune a module
            job = folder.read_job()
            rows[name] = _row(name, folder, job, name == active_run)
            jobs[name] = job
    return [rows[name] | {"differences": differences} for name, differences in _differences(jobs).items()]


def _row(name: str, folder: RunFolder, job: StoredJob, is_active: bool) -> dict[str, Any]:
    log = folder.path / LOG_FILE
    return {
        "name": name,
        "env": SHORT_NAMES.get(job.env_id, job.env_id),
        "algo": job.algo,
        "algorithm": algorithm_title(job.algo),
        "seed": job.seed,
        "begun": (folder.path / JOB_FILE).stat().st_mtime,
        "logged": log.stat().st_mtime if log.exists() else None,  # tells the page when to fetch the curve again
        "options": {option: value_text(value) for option, value in _options(job).items()},
        "start": _start(job),
        "result": "Training now." if is_active else _result(folder),
    }


def _options(job: StoredJob) -> dict[str, Any]:
    """The game's options that the run has set, and on a board its opponents in any case."""
    defaults = option_defaults(job.env_id) if job.env_id in SHORT_NAMES else {}
    options = {"opponent": defaults["opponent"]} if "opponent" in defaults else {}
    options |= job.env_kwargs | dict.fromkeys(job.env_callables, "a model or function")
    sparring_partners = job.settings.get("opponents")
    return options | ({"trains against": sparring_partners} if sparring_partners else {})


def _start(job: StoredJob) -> str | None:
    """The model that the run went on from, by the name that its command gives it."""
    if not job.has_start:
        return None
    with suppress(ValueError, IndexError):
        words = shlex.split(job.command or "")
        path = PurePath(words[words.index("--start") + 1])
        return path.parent.name if path.name == MODEL_FILE else path.name.removesuffix(".safetensors")
    return "a model"


def _result(folder: RunFolder) -> str:
    path = folder.path / RESULT_FILE
    if not path.exists():
        return "No result yet: it is running elsewhere, or was interrupted."
    try:
        return result_text(read_json(path, MAX_JOB_BYTES, "a run's result"))
    except (ValueError, LookupError, TypeError, AttributeError, OSError):
        return f"Its {RESULT_FILE} cannot be read."


def _differences(jobs: dict[str, StoredJob]) -> dict[str, dict[str, str]]:
    """For each run, its values of the settings that differ among the runs of its game and algorithm."""
    seen = defaultdict(set)
    for job in jobs.values():
        for setting, value in job.settings.items():
            seen[job.env_id, job.algo, setting].add(value_text(value))
    return {
        name: {
            setting: value_text(value)
            for setting, value in job.settings.items()
            if len(seen[job.env_id, job.algo, setting]) > 1 and setting != "opponents"  # which are shown anyway
        }
        for name, job in jobs.items()
    }


def learning_curve(store: ModelStore, run: str) -> list[dict[str, Any]]:
    """A run's progress records, thinned out. The last one is always included."""
    if not (folder := store.runs().get(run)):
        raise NotFoundError(f"there is no run {run!r}")
    try:
        history = folder.read_log()
    except UsageError:
        raise UsageError(f"its {LOG_FILE} is damaged") from None
    stride = 1 + len(history) // CURVE_POINTS
    return [asdict(record) for record in history[:-1:stride] + history[-1:]]
