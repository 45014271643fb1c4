"""The games, models and runs that the server offers. Names are looked up, and never joined into paths."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from neuro_agents.agent import Agent
from neuro_agents.models.shipped import shipped_models
from neuro_agents.models.storage import MODEL_FILE, load, read_header, save
from neuro_agents.runs.folder import JOB_FILE, RunFolder
from neuro_agents.task import Task
from neuro_envs import SHORT_NAMES, UsageError
from neuro_envs.errors import check_choice

MAX_SECONDS, MAX_SIMULATIONS = 5, 5_000  # of thinking
UPLOADS = "uploads"


class NotFoundError(UsageError):
    pass


@cache
def choices(env: str) -> dict[str, list[Any]]:
    game = Task(check_choice("env", env, SHORT_NAMES.values())).game
    assert game is not None
    return {name: list(values) for name, values in game.choices.items()}


def offered(env: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, if they are all among the game's choices."""
    for name, value in options.items():
        allowed = choices(env)[check_choice("an option", name, choices(env))]
        if value not in allowed:
            raise UsageError(f"{name} must be one of {', '.join(map(str, allowed))}, not {str(value)[:40]!r}")
    return dict(options)


def _our_game(path: Path) -> str:
    """A foreign environment is never built from a file here: its options could name any path."""
    header = read_header(path)
    if header.env_id not in SHORT_NAMES:
        raise UsageError(f"the dashboard shows only its own games, and this model is for {header.env_id}")
    env = SHORT_NAMES[header.env_id]
    offered(
        env, {name: value for name, value in header.env_kwargs.items() if name in choices(env) and value is not None}
    )
    return env


def _with_built_in_opponent(path: Path) -> Agent:
    """A stored opponent is a model too, which none of the limits here has checked."""
    return load(path, env_kwargs={"opponent": "random"} if read_header(path).opponent else {})


@lru_cache(maxsize=32)
def _agent(path: Path, stamp: int, env: str | None, options: tuple[Any, ...], seconds: float | None) -> Agent:
    if env or options or seconds is not None:
        agent = _agent(path, stamp, None, (), None)
        return (agent if seconds is None else agent.thinking(seconds)).on(env, **dict(options))
    _our_game(path)
    agent = _with_built_in_opponent(path)
    budget = agent.budget
    too_long = budget and ((budget.seconds or 0) > MAX_SECONDS or (budget.simulations or 0) > MAX_SIMULATIONS)
    return agent.thinking(MAX_SECONDS) if too_long else agent


class ModelStore:
    def __init__(self, runs: Path) -> None:
        self.folder = runs.resolve()
        self._naming = Lock()

    def _inside(self, *patterns: str) -> Iterator[Path]:
        """Without links that lead out of the folder."""
        found = (path for pattern in patterns for path in sorted(self.folder.glob(pattern)))
        return (path for path in found if path.resolve() == path and not path.name.startswith("."))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _files(self) -> dict[str, Path]:
        runs = {
            f"runs/{self._name(path.parent)}": path for path in self._inside(f"*/{MODEL_FILE}", f"*/*/{MODEL_FILE}")
        }
        uploads = {f"{UPLOADS}/{path.stem}": path for path in self._inside(f"{UPLOADS}/*.safetensors")}
        return shipped_models() | runs | uploads

    def models(self) -> list[dict[str, str]]:
        found = []
        for name, path in self._files().items():
            with suppress(UsageError, OSError):  # not for this dashboard
                found.append({"name": name, "env": _our_game(path)})
        return found

    def file(self, name: str) -> Path:
        if not (path := shipped_models().get(name) or self._files().get(name)):
            raise NotFoundError(f"there is no model {name!r}")
        return path

    def agent(
        self, name: str, env: str | None = None, options: Mapping[str, Any] | None = None, seconds: float | None = None
    ) -> Agent:
        path = self.file(name)
        stamp = path.stat().st_mtime_ns
        chosen = offered(env or _agent(path, stamp, None, (), None).task.name, options or {})
        return _agent(
            path, stamp, env and check_choice("env", env, SHORT_NAMES.values()), tuple(sorted(chosen.items())), seconds
        )

    def add(self, file_name: str, content: bytes, env: str | None) -> dict[str, str]:
        """Check an uploaded model, and keep it under a new name. `env` is for the original game's JSON."""
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", file_name.rpartition(".")[0] or file_name).strip("-")[:60] or "model"
        folder = self.folder / UPLOADS
        folder.mkdir(parents=True, exist_ok=True)
        if folder.resolve() != folder:
            raise UsageError(f"{UPLOADS} is a link out of the runs folder")
        with TemporaryDirectory(dir=folder, prefix=".") as scratch:
            is_json = file_name.lower().endswith(".json")
            path = Path(scratch, stem + (".json" if is_json else ".safetensors"))
            path.write_bytes(content)
            try:
                env = check_choice("env", env, SHORT_NAMES.values()) if is_json else _our_game(path)
                agent = load(path, env=env) if is_json else _with_built_in_opponent(path)
            except UsageError as error:
                raise UsageError(str(error).replace(str(path), path.name)) from None
        with self._naming:
            names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
            name = next(name for name in names if not (folder / f"{name}.safetensors").exists())
            save(agent, folder / f"{name}.safetensors")
        return {"name": f"{UPLOADS}/{name}", "env": agent.task.name}

    def runs(self) -> dict[str, RunFolder]:
        """The latest first."""
        jobs = sorted(self._inside(f"*/{JOB_FILE}", f"*/*/{JOB_FILE}"), key=lambda path: -path.stat().st_mtime)
        whole = (job.parent for job in jobs if not any(path.is_symlink() for path in job.parent.iterdir()))
        return {self._name(path): RunFolder(path) for path in whole}
