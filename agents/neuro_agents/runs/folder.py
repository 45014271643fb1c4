"""The folder of a run: its job, log, checkpoint and model."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import count, islice
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from pydantic import Field

from neuro_agents.common.arguments import check_path
from neuro_agents.common.checked import checked, parse
from neuro_agents.common.files import PathLike, is_unfinished, open_to_read, read_json, replacing, write_json
from neuro_agents.models import tensor_file
from neuro_agents.models.storage import MODEL_FILE, given_model_path
from neuro_agents.runs.progress import Progress
from neuro_envs import UsageError

JOB_FILE = "run.json"
LOG_FILE = "log.jsonl"
CHECKPOINT_FILE = "checkpoint.safetensors"
RESULT_FILE = "result.json"
PLOT_FILE = "progress.png"
GIF_FILE = "play.gif"
LOCK_FILE = ".lock"
MAX_JOB_BYTES = 2**20


@checked
class StoredJob:
    format: int
    env_id: str
    env_kwargs: dict[str, Any]
    env_callables: tuple[str, ...] = ()  # options that could not be stored
    has_start: bool = False
    models: dict[str, str] = Field(default_factory=dict)  # fingerprints of the start, and of `env_callables`
    algo: str
    seed: int
    device: str
    settings: dict[str, Any]
    command: str | None


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        check_path("out", path)
        self.path = Path(path)
        self.model = self.path / MODEL_FILE
        self._lock = filelock.FileLock(self.path / LOCK_FILE, timeout=0, thread_local=False)

    def models(self) -> Iterator[Path]:
        """The champion's file, and then those of the runners-up."""
        yield self.model
        yield from (self.path / f"top-{place}.safetensors" for place in count(2))

    def given_model(self, role: str) -> Path:
        return given_model_path(self.path, role)

    def remove_results(self) -> None:
        """When training goes on, these would describe a model that is gone."""
        for name in (RESULT_FILE, PLOT_FILE, GIF_FILE):
            (self.path / name).unlink(missing_ok=True)

    def claim(self) -> None:
        """Keep other processes out until `release`. The system lets go of the lock if this one is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise UsageError(f"another run is using {self.path}") from None
        for item in filter(is_unfinished, self.path.iterdir()):  # left by a kill
            item.unlink()

    def release(self) -> None:
        self._lock.release()

    def check_unused(self) -> None:
        if self.path.exists() and any(
            item.name != LOCK_FILE and not is_unfinished(item) for item in self.path.iterdir()
        ):
            raise UsageError(f"{self.path} is not empty: choose another folder, or resume the run in it")

    def write_job(self, record: Mapping[str, Any]) -> None:
        write_json(self.path / JOB_FILE, {"format": tensor_file.FORMAT, **record})

    def read_job(self) -> StoredJob:
        path = self.path / JOB_FILE
        if not path.is_file():
            raise UsageError(f"{self.path} holds no run")
        job = parse(StoredJob, read_json(path, MAX_JOB_BYTES, "a run's job"), f"{path} is damaged")
        tensor_file.check_format(path, job.format)
        return job

    def log(self, record: Progress) -> None:
        with (self.path / LOG_FILE).open("a", encoding="utf-8") as log:
            log.write(_line(record))

    def read_log(self, generations: int | None = None) -> list[Progress]:
        path = self.path / LOG_FILE
        if not path.is_file():
            return []
        with open_to_read(path) as log:
            lines = [line for line in islice(log, generations) if line.endswith(b"\n")]  # a kill can tear the last
        try:
            return [parse(Progress, json.loads(line), "a record") for line in lines]
        except ValueError as error:
            raise UsageError(f"{path} is damaged: {error}") from None

    def rewrite_log(self, history: list[Progress]) -> None:
        with replacing(self.path / LOG_FILE) as temporary:
            temporary.write_text("".join(map(_line, history)), encoding="utf-8")

    def write_checkpoint(self, tensors: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> None:
        tensor_file.write(self.path / CHECKPOINT_FILE, tensors, header)

    def read_checkpoint(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        path = self.path / CHECKPOINT_FILE
        return tensor_file.read(path, "a checkpoint") if path.exists() else None


def _line(record: Progress) -> str:
    return json.dumps(asdict(record)) + "\n"


def _numbered(stem: Path) -> Iterator[Path]:
    yield stem
    for number in count(2):
        yield stem.with_name(f"{stem.name}-{number}")


def new_folder(stem: Path) -> Path:
    """`stem`, or else the first of `stem-2`, `stem-3`, ... that is free."""
    return next(path for path in _numbered(stem) if not path.exists())


def latest_folder(stem: Path, marker: str) -> Path:
    """Of the runs that `new_folder(stem)` has named, the one begun last."""
    numbered = [path for path in stem.parent.glob(f"{stem.name}-*") if path.name[len(stem.name) + 1 :].isdecimal()]
    jobs = [path / marker for path in (stem, *numbered) if (path / marker).is_file()]
    return max(jobs, key=lambda job: job.stat().st_mtime).parent if jobs else stem
