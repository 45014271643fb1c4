"""An agent's network as an ONNX model."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from neuro_agents.agent import Agent
from neuro_agents.common.files import PathLike, replacing
from neuro_agents.policies.boards import BoardNetwork
from neuro_envs import UsageError
from neuro_envs.errors import import_extra


class Deciding(nn.Module):
    """From a batch of observations, as the environment gives them, to `scores` and `action`, and a `value` if any.

    A recurrent network also takes `state`, as the last of its inputs, and gives `next_state`.
    """

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.network = agent.policy.module(agent.weights).eval()
        self._task = agent.task
        self._policy = agent.policy
        self._legal = agent.task.game and agent.task.game.rules.observation.legal
        self._parts = list(parts_of(agent.task.observation_space).values())
        self._action_type = torch.as_tensor(np.zeros(0, agent.task.action_space.dtype)).dtype

    def forward(self, tensors: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        task = self._task
        observations = tensors[: len(self._parts)]
        seen = observations[0] if task.is_box else torch.cat(list(map(_flattened, observations, self._parts)), 1)
        inputs = self._policy.preprocess(seen)
        if isinstance(self.network, BoardNetwork):
            scores, extra = self.network.assess(inputs)
        else:
            scores, extra = self._policy.run(self.network, inputs, *tensors[len(self._parts) :])
        scores = scores.reshape(seen.shape[0], -1)
        if self._legal:
            scores = scores.masked_fill(self._legal(seen) == 0, -torch.inf)
        if task.discrete:
            action = task.decode(scores.argmax(1), scores)
        else:
            action = task.squash(scores, torch, self._policy.clips_actions).to(self._action_type)
        return scores, action, *([] if extra is None else [extra])


def parts_of(space: Any, name: str = "observation") -> dict[str, Any]:
    """The spaces inside a Dict or Tuple, in the order that Gymnasium flattens them. Each is an input of the file."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return {path: part for key, item in inner for path, part in parts_of(item, f"{name}.{key}").items()}
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise UsageError(f"an ONNX file cannot take observations from {space}")
    return {name: space}


def _flattened(batch: torch.Tensor, space: Any) -> torch.Tensor:
    """`gymnasium.spaces.flatten` for a batch, in operations that ONNX has."""
    rows = batch.reshape(batch.shape[0], -1)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return rows.float()
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    starts = np.ravel(space.start).tolist()
    one_hots = [rows[:, k, None].long() == torch.arange(sizes[k]) + starts[k] for k in range(len(sizes))]
    return torch.cat(one_hots, 1).float()


def write(agent: Agent, path: PathLike, overwrite: bool, metadata: dict[str, str]) -> None:
    import_extra("onnxscript", "onnx")
    parts = parts_of(agent.task.observation_space)
    shapes = [space.shape for space in parts.values()]
    free = {0: "batch"}
    if agent.task.is_image and agent.policy.takes(agent.task.shape):
        shapes = [(agent.task.shape[0], 9, 11)]  # not the agent's own board, as torch takes a size of 1 as fixed
        free |= {2: "height", 3: "width"}
    elif agent.policy.takes(agent.task.shape):
        free |= {1: "actions"}
    module = Deciding(agent).eval()
    example = [
        torch.as_tensor(np.zeros((2, *shape), space.dtype)) for shape, space in zip(shapes, parts.values(), strict=True)
    ]
    input_names = list(parts)
    free_dims = [free] * len(parts)
    if agent.policy.state_size:
        example.append(torch.zeros(2, agent.policy.state_size))
        input_names.append("state")
        free_dims.append({0: "batch"})
    names = ["scores", "action", "next_state" if agent.policy.state_size else "value"][: len(module(example))]
    with replacing(path, overwrite=overwrite) as temporary, warnings.catch_warnings(action="ignore"):
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of packages that we lack
        try:
            options: dict[str, Any] = {"input_names": input_names, "output_names": names}
            options["dynamic_shapes"] = [free_dims]
            program: Any = torch.onnx.export(module, (example,), dynamo=True, verbose=False, **options)
        except torch.onnx.errors.OnnxExporterError as error:
            raise UsageError(f"torch cannot export this module: {error.__cause__ or error}") from error
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        program.model.metadata_props.update(metadata)
        program.save(temporary, external_data=False)
