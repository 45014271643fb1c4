"""Saving and loading models."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeGuard, overload

import gymnasium as gym
import numpy as np
from pydantic import Field

from neuro_agents.agent import UNSTORED, Agent
from neuro_agents.common.arguments import as_options, check_path
from neuro_agents.common.checked import checked, parse
from neuro_agents.common.files import PathLike, open_to_read
from neuro_agents.models import original_json, tensor_file
from neuro_agents.models.foreign import foreign_agent, is_module, is_stable_baselines
from neuro_agents.models.shipped import shipped_models
from neuro_agents.policies import Policy, policy_from
from neuro_agents.policies.catalogue import KINDS
from neuro_agents.policies.compatibility import check_same_meaning
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.search.budget import Budget
from neuro_agents.task import Env, Task, canonical
from neuro_envs import UsageError

if TYPE_CHECKING:
    from torch import nn

MODEL_FILE = "model.safetensors"
MAX_BYTES = 2**30
PICKLE_SUFFIXES = (".pt", ".pth", ".pkl")
OPPONENT = "opponent/"  # begins the names of a stored opponent's tensors


@checked
class Header:
    format: int = tensor_file.FORMAT
    architecture: dict[str, Any]
    # None for a module that is no agent. Gymnasium would import what stands before a colon.
    env_id: Annotated[str, Field(pattern=r"^[^:]+$")] | None
    env_kwargs: dict[str, Any]
    about: dict[str, Any]
    budget: Budget | None = None
    preprocessing: Preprocessing | None = None  # format 1 and bare modules have none
    clips_actions: bool = False
    opponent: dict[str, Any] | None = None  # the header of the model that it plays against


def plain(options: dict[str, Any]) -> dict[str, Any]:
    """Options as JSON holds them. An opponent written in Python cannot be stored, and is left out."""
    kept = {name: value for name, value in options.items() if not callable(value)}
    return json.loads(json.dumps(kept, default=_for_json))


def _for_json(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else np.asarray(value).tolist()


def save(
    agent: Any,
    path: PathLike,
    *,
    overwrite: bool = False,
    env: Env | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> None:
    """Write an agent as a safetensors file. With `env`, it may be a torch module or a Stable-Baselines3 model.

    With the suffix `.json` an agent becomes a network for the original browser game, and with `.onnx` an ONNX model.
    Without `env`, a module's file holds only its weights, and `load` needs the module.
    """
    if isinstance(agent, str | os.PathLike):
        raise UsageError("save takes the agent first, and then the path. To copy a stored model, load it first")
    check_path("path", path)
    options = as_options(env_kwargs)
    suffix = Path(path).suffix.lower()
    if suffix == ".zip":
        raise UsageError("save writes no Stable-Baselines3 .zip: end the path in .safetensors")
    if is_module(agent) and env is None and not options and suffix not in (".onnx", ".json"):
        return _save_weights(agent, path, overwrite)
    agent = agent.on(env, **options) if isinstance(agent, Agent) else foreign_agent(agent, env, options)
    if not agent.policy.size:
        raise UsageError("a function has no weights to save: keep it in your own code")
    if suffix == ".onnx":
        from neuro_agents.models import onnx_file

        return onnx_file.write(
            agent, path, overwrite, {"env_id": agent.env_id, "env_kwargs": json.dumps(plain(agent.env_kwargs))}
        )
    if suffix == ".json":
        return original_json.write(agent, path, overwrite)
    header = _header(agent)
    tensors = agent.policy.tensors(agent.weights)
    unstored = [name for name, value in agent.env_kwargs.items() if callable(value)]
    if is_storable(opponent := agent.env_kwargs.get("opponent")):
        header = replace(header, opponent=asdict(_header(opponent)))
        tensors |= {OPPONENT + name: tensor for name, tensor in opponent.policy.tensors(opponent.weights).items()}
        unstored.remove("opponent")
    if unstored:
        header = replace(header, about=header.about | {UNSTORED: unstored})
    tensor_file.write(path, tensors, asdict(header), overwrite)


def _save_weights(module: "nn.Module", path: PathLike, overwrite: bool) -> None:
    from neuro_agents.policies.modules import state_of

    architecture = {"kind": "custom", "name": type(module).__name__}
    header = Header(architecture=architecture, env_id=None, env_kwargs={}, about={})
    tensor_file.write(path, state_of(module), asdict(header), overwrite)


def given_model_path(folder: Path, role: str) -> Path:
    """Where a run keeps its copy of a model that it was given, such as its "start" or "opponent"."""
    return folder / f"{role}.safetensors"


def is_storable(value: Any) -> TypeGuard[Agent]:
    """Whether it is an agent that `load` can build from its file alone."""
    if not isinstance(value, Agent):
        return False
    description = value.policy.describe()
    return description["kind"] in KINDS or "graph" in description


def _header(agent: Agent) -> Header:
    return Header(
        architecture=agent.policy.describe(),
        env_id=agent.env_id,
        env_kwargs=plain(agent.env_kwargs),
        about=agent.about,
        budget=agent.budget,
        preprocessing=agent.policy.preprocessing,
        clips_actions=agent.policy.clips_actions,
    )


@overload
def load(
    model: PathLike, *, module: None = None, env: Env | None = None, env_kwargs: Mapping[str, Any] | None = None
) -> Agent: ...


@overload
def load(
    model: PathLike, *, module: "nn.Module", env: Env | None = None, env_kwargs: Mapping[str, Any] | None = None
) -> "Agent | nn.Module": ...


def load(
    model: PathLike, *, module: Any = None, env: Env | None = None, env_kwargs: Mapping[str, Any] | None = None
) -> Any:
    """Load a run's folder, a model file, the original game's JSON, or a shipped model by name.

    `module`, which may be a Stable-Baselines3 model, receives the weights of an architecture that the file could
    not hold; it is copied, not changed. `env` and `env_kwargs` replace the stored environment and options.
    The original's JSON names no level, so it needs `env`.
    A name may end in `@SECONDS`, as for `Agent.thinking`.
    The result is an `Agent`, or a module if the file names no environment.
    """
    if not isinstance(model, str | os.PathLike):
        raise UsageError(
            f"load takes a path or a shipped model's name, not {type(model).__name__}. "
            "For a model that is in memory, call na.as_agent(model, env)"
        )
    if timed := _timed(model):
        agent: Any = load(timed[1], module=module, env=env, env_kwargs=env_kwargs)
        return agent.thinking(float(timed[2]))
    path = find(model)
    env_kwargs = as_options(env_kwargs)
    if path.suffix.lower() == ".json":
        return original_json.read(path, env, env_kwargs)
    tensors, values = tensor_file.read(path, "a model", MAX_BYTES)
    header = parse(Header, values, f"{path} is not a model")
    try:
        if any(tensor.dtype.kind not in "fiub" or not np.isfinite(tensor).all() for tensor in tensors.values()):
            raise UsageError("some weights are not finite real numbers")
        opponents = {name.removeprefix(OPPONENT): tensors.pop(name) for name in [*tensors] if name.startswith(OPPONENT)}
        if header.opponent and "opponent" not in env_kwargs:
            inner = parse(Header, header.opponent | {"env_id": header.env_id}, "its opponent")
            env_kwargs["opponent"] = _build(inner, opponents, None, None, {})
        result = _build(header, tensors, module, env, env_kwargs)
    except UsageError as error:
        raise UsageError(f"cannot load {model}: {error}") from None
    if isinstance(result, Agent) and module is None:
        result.source = str(model)
    return result


def _timed(model: PathLike) -> re.Match[str] | None:
    """The two parts of NAME@SECONDS, unless a file has that very name."""
    return None if Path(model).exists() else re.fullmatch(r"(.+)@(\d*\.?\d+)", str(model))


def stored_env_id(model: PathLike) -> str | None:
    """The environment that the file of a model names, if any. `model` is a name that `load` takes."""
    timed = _timed(model)
    path = find(timed[1] if timed else model)
    return None if path.suffix.lower() == ".json" else read_header(path).env_id


def _build(
    header: Header, tensors: dict[str, np.ndarray], module: Any, env: Env | None, env_kwargs: dict[str, Any]
) -> Any:
    if is_stable_baselines(module):
        like = foreign_agent(module, env or header.env_id, header.env_kwargs | env_kwargs)
        module = like.policy.module(like.weights)
    policy = policy_from(header.architecture | ({} if header.env_id else {"kind": "custom"}), module)
    policy.clips_actions = header.clips_actions
    weights = policy.adopt(tensors)
    if not (env or header.env_id):
        from neuro_agents.policies.modules import with_state

        return with_state(module, tensors)
    stored_id = header.env_id
    stored_options = header.env_kwargs
    if stored_id in gym.registry:
        stored_id, stored_options = canonical(str(stored_id), stored_options)
    task = Task(env or str(stored_id), stored_options | env_kwargs)
    policy = _with_stored_preprocessing(policy, header, task)
    if stored_id and (task.env_id != stored_id or env_kwargs):
        trained_on = None
        with suppress(UsageError):  # an environment that cannot be made here says nothing of the meaning
            trained_on = Task(stored_id, {name: value for name, value in stored_options.items() if name != "opponent"})
        if trained_on:
            check_same_meaning(trained_on, task, policy)
    return Agent(task, policy, weights, header.about, header.budget)


def _with_stored_preprocessing(policy: Policy, header: Header, task: Task) -> Policy:
    if header.preprocessing:
        return policy.with_preprocessing(header.preprocessing)
    # Format 1 gave every torch module its uint8 observations divided by 255, whatever their bounds.
    if header.format == 1 and policy.preprocessing is None and task.input_space.dtype == np.uint8:
        return policy.with_preprocessing(Preprocessing(divisor=255))
    return policy


def read_header(path: Path) -> Header:
    """What a model file says of itself. It builds nothing."""
    return parse(Header, tensor_file.read(path, "a model", MAX_BYTES, with_tensors=False)[1], f"{path} is not a model")


def find(model: PathLike) -> Path:
    path = Path(model)
    shipped = shipped_models()
    if path.is_file():
        _refuse_pickle(path)
        return path
    if (path / MODEL_FILE).is_file():
        return path / MODEL_FILE
    if str(model) in shipped:
        return shipped[str(model)]
    if path.is_dir():
        raise UsageError(f"the folder {model} holds no {MODEL_FILE}")
    if Path(f"{model}.zip").is_file():  # Stable-Baselines3 adds the suffix by itself
        _refuse_pickle(Path(f"{model}.zip"))
    raise UsageError(f"{model} is no file, folder or shipped model ({', '.join(shipped)})")


def _refuse_pickle(path: Path) -> None:
    """By its name alone. Unpickling a file runs whatever code it holds, so that is for the user to decide."""
    if path.suffix.lower() == ".zip":
        raise UsageError(
            f"{path} looks like a Stable-Baselines3 model, which holds pickles that can run any code. If you trust it, "
            f"load it in Python, as in model = PPO.load({str(path)!r}). Then give that model with env=..., "
            "or convert it once: na.save(model, 'model.safetensors', env=...)"
        )
    if path.suffix.lower() in PICKLE_SUFFIXES and not _is_safetensors(path):
        raise UsageError(
            f"{path} looks like a pickle, which can run any code. If you trust it, load it into your module in "
            "Python, and convert that: na.save(module, 'model.safetensors', env=...)"
        )


def _is_safetensors(path: Path) -> bool:
    """Such a file begins with eight bytes of length, and then JSON."""
    with open_to_read(path) as file:
        return file.read(9).endswith(b"{")
