"""The models and runs that the server offers: shipped, trained and uploaded.

A name from a request is looked up among the files that exist. It is never joined into a path.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, NamedTuple

import gymnasium as gym

from neuro_agents.agent import Agent
from neuro_agents.models.shipped import shipped_models
from neuro_agents.models.storage import MODEL_FILE, load, read_header, save
from neuro_agents.policies import policy_from
from neuro_agents.runs.folder import JOB_FILE, RunFolder
from neuro_agents.task import Task, option_defaults
from neuro_envs import SHORT_NAMES, UsageError
from neuro_envs.errors import check_choice

# The largest search budget for one move.
MAX_SECONDS = 5
MAX_SIMULATIONS = 5_000

MAX_CACHED = 4_096  # facts about model files, which every page asks for again and again

UPLOADS = "uploads"  # a folder inside the runs folder
MAX_NAME_LENGTH = 60  # of an uploaded model or a run
ACCEPTED_UPLOADS = (
    "Upload takes a .safetensors model of one of these games, or a .json network from the original runner, "
    "for which the form must show one of its levels."
)


class NotFoundError(UsageError):
    """A request names a model, a run or a generation that does not exist."""


class Fit(NamedTuple):
    """What there is to know of a model that can play a game."""

    is_recurrent: bool


def check_env(env: Any) -> str:
    """Return `env` if it is the short name of one of our games. The dashboard builds no other environment."""
    return check_choice("env", env, SHORT_NAMES.values())


@cache
def option_choices(env: str) -> dict[str, list[Any]]:
    """The options of a game that a request may set, each with its allowed values."""
    game = Task(check_env(env)).game
    assert game is not None
    return {name: list(values) for name, values in game.choices.items()}


def size_choices(env: str) -> dict[str, list[int]]:
    """Those of them that are numbers, which set the size of a board."""
    return {name: values for name, values in option_choices(env).items() if isinstance(values[0], int)}


def family(env_id: str) -> list[str]:
    """The short names of a game and of its other levels."""
    return [name for other, name in SHORT_NAMES.items() if gym.spec(other).entry_point == gym.spec(env_id).entry_point]


def check_options(env: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` if they are all among the game's choices."""
    for name, value in options.items():
        choices = option_choices(env)
        allowed = choices[check_choice("an option", name, choices)]
        if value not in allowed:
            raise UsageError(f"{name} must be one of {', '.join(map(str, allowed))}, not {str(value)[:40]!r}")
    return dict(options)


def _checked_game(path: Path) -> str:
    """The short name of a model's game. Other environments are refused, since their options could name any path."""
    header = read_header(path)
    if header.env_id not in SHORT_NAMES:
        raise UsageError(f"the dashboard shows only its own games, and this model is for {header.env_id}")
    env = SHORT_NAMES[header.env_id]
    choices = option_choices(env)
    options = {name: value for name, value in header.env_kwargs.items() if name in choices and value is not None}
    check_options(env, options)
    return env


@lru_cache(maxsize=MAX_CACHED)
def _cached_entry(path: Path, modified: int) -> dict[str, Any]:
    """A model's game, the levels that it can be put on, and the size of its board."""
    env = _checked_game(path)
    header = read_header(path)
    env_id = str(header.env_id)
    options = option_defaults(env_id) | header.env_kwargs
    return {"env": env, "envs": family(env_id), "options": {name: options[name] for name in size_choices(env)}}


def _load_with_built_in_opponent(path: Path) -> Agent:
    """Replace any opponent stored in the file: it is a model too, and has passed none of the checks here."""
    env = _checked_game(path)
    env_kwargs = {"opponent": option_choices(env)["opponent"][0]} if read_header(path).opponent else {}
    return load(path, env_kwargs=env_kwargs)


@lru_cache(maxsize=32)
def _cached_agent(path: Path, modified: int, env: str | None, options: tuple[Any, ...], seconds: float | None) -> Agent:
    """`modified`, the file's time, is only a part of the cache's key, so that a rewritten file is loaded again."""
    if env or options or seconds is not None:
        agent = _cached_agent(path, modified, None, (), None)
        if seconds is not None:
            agent = agent.thinking(seconds)
        return agent.on(env, **dict(options))
    agent = _load_with_built_in_opponent(path)
    budget = agent.budget
    too_long = budget and ((budget.seconds or 0) > MAX_SECONDS or (budget.simulations or 0) > MAX_SIMULATIONS)
    return agent.thinking(MAX_SECONDS) if too_long else agent


@lru_cache(maxsize=MAX_CACHED)
def _cached_fit(path: Path, modified: int, env: str, options: tuple[Any, ...]) -> Fit | None:
    """None if the model cannot play this game. Only its architecture is built, as loading it may compile a search."""
    header = read_header(path)
    try:
        policy = policy_from(header.architecture)
        task = Task(_checked_game(path), header.env_kwargs)
        agent = Agent(task, policy, policy.origin()).on(env, **dict(options))
    except UsageError:
        return None
    return Fit(is_recurrent=agent.policy.state_size > 0)


def _safe_stem(file_name: str) -> str:
    """An uploaded file's name without its suffix, in characters that are safe in any path."""
    stem, _, _ = file_name.rpartition(".")
    safe = re.sub(r"[^A-Za-z0-9_-]+", "-", stem or file_name).strip("-")
    return safe[:MAX_NAME_LENGTH] or "model"


class ModelStore:
    def __init__(self, runs: Path) -> None:
        self.folder = runs.resolve()
        self._upload_lock = Lock()  # so that two uploads cannot take the same free name

    def _glob(self, *patterns: str) -> Iterator[Path]:
        """The matching paths, except hidden ones and symbolic links, which could lead out of the folder."""
        found = (path for pattern in patterns for path in sorted(self.folder.glob(pattern)))
        return (path for path in found if path.resolve() == path and not path.name.startswith("."))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _files(self) -> dict[str, Path]:
        trained = self._glob(f"*/{MODEL_FILE}", f"*/*/{MODEL_FILE}")
        runs = {f"runs/{self._name(path.parent)}": path for path in trained}
        uploads = {f"{UPLOADS}/{path.stem}": path for path in self._glob(f"{UPLOADS}/*.safetensors")}
        return shipped_models() | runs | uploads

    def models(self) -> list[dict[str, Any]]:
        found = []
        for name, path in self._files().items():
            with suppress(UsageError, OSError):  # skip damaged files, and models for other environments
                found.append({"name": name} | _cached_entry(path, path.stat().st_mtime_ns))
        return found

    def models_for(self, env: str, options: Mapping[str, Any]) -> dict[str, Fit]:
        """The models that can play `env` with these options, by name."""
        option_items = tuple(sorted(check_options(check_env(env), options).items()))
        found = {}
        for name, path in self._files().items():
            with suppress(UsageError, OSError):
                modified = path.stat().st_mtime_ns
                is_related = env in _cached_entry(path, modified)["envs"]
                if is_related and (fit := _cached_fit(path, modified, env, option_items)):
                    found[name] = fit
        return found

    def file(self, name: str) -> Path:
        path = shipped_models().get(name) or self._files().get(name)  # a shipped model needs no scan of the folder
        if not path:
            raise NotFoundError(f"there is no model {name!r}")
        return path

    def agent(
        self, name: str, env: str | None = None, options: Mapping[str, Any] | None = None, seconds: float | None = None
    ) -> Agent:
        """The model `name`, on `env` with `options`, searching for `seconds` a move. Each defaults to its own."""
        path = self.file(name)
        modified = path.stat().st_mtime_ns
        game = env or _cached_agent(path, modified, None, (), None).task.name
        option_items = tuple(sorted(check_options(game, options or {}).items()))
        return _cached_agent(path, modified, env and check_env(env), option_items, seconds)

    def add(self, file_name: str, content: bytes, env: str | None) -> dict[str, str]:
        """Check an uploaded model, and keep it under a new name. `env` is for the original game's JSON."""
        stem = _safe_stem(file_name)
        folder = self.folder / UPLOADS
        folder.mkdir(parents=True, exist_ok=True)
        if folder.resolve() != folder:
            raise UsageError(f"{UPLOADS} is a link out of the runs folder")
        with TemporaryDirectory(dir=folder, prefix=".") as scratch:
            is_json = file_name.lower().endswith(".json")
            path = Path(scratch, stem + (".json" if is_json else ".safetensors"))
            path.write_bytes(content)
            try:
                agent = load(path, env=check_env(env)) if is_json else _load_with_built_in_opponent(path)
            except UsageError as error:
                cause = str(error).replace(str(path), "it")
                raise UsageError(f"{file_name} was not accepted. {ACCEPTED_UPLOADS} (The cause: {cause})") from None
        with self._upload_lock:
            names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
            name = next(name for name in names if not (folder / f"{name}.safetensors").exists())
            save(agent, folder / f"{name}.safetensors")
        return {"name": f"{UPLOADS}/{name}", "env": agent.task.name}

    def runs(self) -> dict[str, RunFolder]:
        """The runs' folders by name, the latest first. A folder that holds a symbolic link is left out."""
        begun = {}
        for job in self._glob(f"*/{JOB_FILE}", f"*/*/{JOB_FILE}"):
            with suppress(OSError):  # it is being removed, or may not be read
                if not any(path.is_symlink() for path in job.parent.iterdir()):
                    begun[job.parent] = job.stat().st_mtime
        return {self._name(folder): RunFolder(folder) for folder in sorted(begun, key=lambda folder: -begun[folder])}
