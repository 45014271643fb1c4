"""An agent's network as an ONNX model."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import nn

from neuro_agents.agent import Agent
from neuro_agents.files import PathLike, replacing
from neuro_agents.policies.boards import BoardNetwork
from neuro_envs import UsageError
from neuro_envs.errors import import_extra


class Deciding(nn.Module):
    """From a batch of observations, as the environment gives them, to `scores` and `action`, and a `value` if any."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.network, self._task = agent.policy.module(agent.weights).eval(), agent.task
        self._legal = agent.task.game and agent.task.game.rules.observation.legal

    def forward(self, observation: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs = observation / 255 if observation.dtype == torch.uint8 else observation.float()
        is_board = isinstance(self.network, BoardNetwork)
        scores, value = self.network.assess(inputs) if is_board else (self.network(inputs), None)
        scores = scores.reshape(observation.shape[0], -1)
        if self._legal:
            scores = scores.masked_fill(self._legal(inputs) == 0, -torch.inf)
        action = (
            self._task.decode(scores.argmax(1), scores) if self._task.discrete else self._task.squash(scores, torch)
        )
        return scores, action, *([] if value is None else [value])


def write(agent: Agent, path: PathLike, overwrite: bool, metadata: dict[str, str]) -> None:
    import_extra("onnxscript", "onnx")
    space: Any = agent.task.observation_space
    dtype = np.uint8 if agent.task.is_box and space.dtype == np.uint8 else np.float32
    shape, free = agent.task.shape, {0: "batch"}
    if len(shape) == 3 and agent.policy.takes(
        shape
    ):  # torch would take a size of 1 as fixed, so not the smallest board
        shape, free = (shape[0], 9, 11), free | {2: "height", 3: "width"}
    elif agent.policy.takes(shape):
        free |= {1: "actions"}
    module, example = Deciding(agent).eval(), torch.as_tensor(np.zeros((2, *shape), dtype))
    names = ["scores", "action", "value"][: len(module(example))]
    with replacing(path, overwrite=overwrite) as temporary, warnings.catch_warnings(action="ignore"):
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of packages that we lack
        try:
            options: dict[str, Any] = {"input_names": ["observation"], "output_names": names, "dynamic_shapes": [free]}
            program: Any = torch.onnx.export(module, (example,), dynamo=True, verbose=False, **options)
        except torch.onnx.errors.OnnxExporterError as error:
            raise UsageError(f"torch cannot export this module: {error.__cause__ or error}") from error
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        program.model.metadata_props.update(metadata)
        program.save(temporary, external_data=False)
