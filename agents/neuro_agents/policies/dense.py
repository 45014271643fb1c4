"""Dense networks, run by the same compiled code as in the fused rollout. They need no torch."""

from dataclasses import asdict
from math import prod
from typing import Any

import numpy as np

from neuro_agents.policies.base import Player, Policy
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task
from neuro_envs.core.backend import Backend
from neuro_envs.core.compiler import Array
from neuro_envs.core.forward import arrange, decide_kernel
from neuro_envs.core.network import Network


class DensePolicy(Policy):
    network: Network
    preprocessing = Preprocessing()  # the fused rollout reads observations as they are

    def __init__(self, network: Network) -> None:
        self.network, self.shapes = network, network.shapes

    def describe(self) -> dict[str, Any]:
        return {"kind": "dense", **asdict(self.network)}

    def settings(self) -> dict[str, Any]:
        hidden = self.network.sizes[1:-1]
        return {"hidden": hidden, "activation": self.network.activation} if hidden else {"hidden": hidden}

    def check_fits(self, task: Task) -> None:
        self.network.check_fits(prod(task.shape), task.outputs)

    def module(self, weights: np.ndarray) -> Any:
        from neuro_agents.policies.networks import DenseNetwork, with_weights

        return with_weights(DenseNetwork(self.network), self.split(weights))

    def takes(self, shape: tuple[int, ...]) -> bool:
        return self.network.head == "scorer" and shape[1:] == self.network.sizes[:1]

    def player(self, population: Array, backend: Backend) -> Player:
        network, weights = self.network, arrange(self.network, population, backend)
        no_masks, first = backend.zeros(1, np.int8), backend.zeros(1, np.int64)
        kernels = [decide_kernel(network, backend, masked) for masked in (False, True)]

        def play(observations: Array, masks: Array | None, rows: Array | None) -> tuple[Array, Array]:
            count, width = len(observations), prod(observations.shape[1:])
            actions = network.actions(width)
            network.check_fits(width, actions if masks is None else masks.shape[1])
            if rows is None:
                rows = first if count == 1 else backend.array(np.arange(count))
            outputs = actions if network.head == "scorer" else network.sizes[-1]
            choices, scores = backend.zeros(count, np.int64), backend.zeros((count, outputs), np.float32)
            inputs = self.preprocess(backend.array(observations)).reshape(-1)
            legal = no_masks if masks is None else backend.array(masks, np.int8).reshape(-1)
            arguments = (inputs, width, legal, actions, scores, outputs, choices)
            kernels[masks is not None](len(rows), rows, count // len(weights), weights, *arguments)
            return choices, scores

        return play
