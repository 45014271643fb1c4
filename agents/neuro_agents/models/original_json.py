"""The networks of the original browser game, and its JSON files."""

from pathlib import Path
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.common.files import PathLike, read_json, write_json
from neuro_agents.policies import DensePolicy
from neuro_agents.task import Env, Task
from neuro_envs import UsageError
from neuro_envs.core.network import Network

INPUTS = 8
HIDDEN = 40
OUTPUTS = 2
ENV_KWARGS = {"observation": "classic", "frame_skip": 2}
TENSORS = {"input_weights": "0.weight", "output_weights": "2.weight"}  # theirs are ours, transposed
MAX_BYTES = 2**22


def policy(hidden: int = HIDDEN) -> DensePolicy:
    return DensePolicy(Network((INPUTS, hidden, OUTPUTS), "sigmoid", "binary", bias=False))


def read(path: Path, env: Env | None, env_kwargs: dict[str, Any]) -> Agent:
    saved = read_json(path, MAX_BYTES, "a network of the original game")
    tensors = {ours: _matrix(path, saved, theirs).T for theirs, ours in TENSORS.items()}
    hidden, inputs = tensors["0.weight"].shape
    if inputs != INPUTS:
        raise UsageError(f"{path} has {inputs} inputs, not {INPUTS}: it is from another version of the original game")
    if tensors["2.weight"].shape != (OUTPUTS, hidden):
        raise UsageError(f"{path}: output_weights must be {hidden} rows of {OUTPUTS} numbers")
    if env is None:
        raise UsageError(f"{path} names no level: give one, as in --env jump-runner-1 or env='jump-runner-1'")
    network = policy(hidden)
    return Agent(Task(env, ENV_KWARGS | env_kwargs), network, network.adopt(tensors), {"algo": "classic"})


def _matrix(path: Path, saved: Any, name: str) -> np.ndarray:
    if not isinstance(saved, dict) or name not in saved:
        raise UsageError(f"{path} is not a network of the original game: it has no {name}")
    problem = UsageError(f"{path}: {name} must be equally long rows of finite numbers")
    try:
        matrix = np.array(saved[name])
    except ValueError:
        raise problem from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "fi" or not (abs(matrix) <= np.finfo(np.float32).max).all():
        raise problem
    return matrix.astype(np.float32)


def fits(agent: Agent) -> bool:
    return agent.policy.describe() == policy().describe() and agent.env_kwargs.get("observation") == "classic"


def write(agent: Agent, path: PathLike, overwrite: bool) -> None:
    if not fits(agent):
        raise UsageError("only the original's 8-40-2 networks, as --algo classic trains them, fit its JSON")
    tensors = agent.policy.split(agent.weights)
    write_json(path, {theirs: tensors[ours].T.tolist() for theirs, ours in TENSORS.items()}, overwrite=overwrite)
