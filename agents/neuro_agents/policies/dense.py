"""Dense networks, run by the same compiled code as in the fused rollout. They need no torch."""

from dataclasses import asdict
from math import prod
from typing import Any

import numpy as np

from neuro_agents.policies.base import Policy
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task
from neuro_envs.core.network import Network


class DensePolicy(Policy):
    network: Network
    preprocessing = Preprocessing()  # the fused rollout reads observations as they are

    def __init__(self, network: Network) -> None:
        self.network = network
        self.shapes = network.shapes

    def describe(self) -> dict[str, Any]:
        return {"kind": "dense", **asdict(self.network)}

    def settings(self) -> dict[str, Any]:
        hidden = self.network.sizes[1:-1]
        return {"hidden": hidden, "activation": self.network.activation} if hidden else {"hidden": hidden}

    def check_fits(self, task: Task) -> None:
        self.network.graph.check_fits(prod(task.shape), task.outputs)

    def module(self, weights: np.ndarray) -> Any:
        from neuro_agents.policies.networks import DenseNetwork, with_weights

        return with_weights(DenseNetwork(self.network), self.split(weights))

    def action_scores(self, outputs: np.ndarray) -> np.ndarray:
        if self.network.head == "binary":
            return np.stack([np.zeros(len(outputs)), outputs.max(1)], 1)
        return outputs

    def takes(self, shape: tuple[int, ...]) -> bool:
        return self.network.head == "scorer" and shape[1:] == self.network.sizes[:1]
