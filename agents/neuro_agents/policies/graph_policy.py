"""A network that is given as a `Graph`: a traced module without its class, or a NEAT genome. It needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict
from math import prod
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from neuro_agents.common.checked import checked
from neuro_agents.policies.base import Policy, check_shapes
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.graph import Graph

TensorName = Annotated[str, Field(pattern=r"^[^.]+(\.[^.]+)*$")]


@checked
class GraphArchitecture:
    kind: str = "graph"
    name: str  # of the module's class, or of whatever else made it
    tensors: tuple[tuple[TensorName, tuple[Annotated[int, Field(ge=0)], ...]], ...]  # the weights' names and shapes
    graph: Graph


class GraphPolicy(Policy):
    network: Graph

    def __init__(self, architecture: GraphArchitecture) -> None:
        self._architecture = architecture
        self._buffers: dict[str, np.ndarray] = {}  # a traced module's, kept so that its class can load the file too
        self.network = architecture.graph
        self.shapes = dict(architecture.tensors)
        self.state_size = architecture.graph.state_size
        if self.size != self.network.size:
            raise UsageError(f"the network has {self.network.size:,} weights, and its tensors {self.size:,}")

    def describe(self) -> dict[str, Any]:
        return asdict(self._architecture)

    def check_fits(self, task: Task) -> None:
        self.network.check_fits(prod(task.shape), task.outputs)

    def takes(self, shape: tuple[int, ...]) -> bool:
        return self.network.head == "scorer" and shape[1:] == (self.network.inputs,)

    def default_preprocessing(self, task: Task) -> Preprocessing:
        return Preprocessing()

    def module(self, weights: np.ndarray) -> Any:
        from neuro_agents.policies.graph_module import GraphModule
        from neuro_agents.policies.networks import with_weights

        return with_weights(GraphModule(self.network, self.shapes), self.split(weights))

    def run(self, module: Any, inputs: Any, state: Any = None) -> tuple[Any, Any]:
        return module(inputs, state) if self.state_size else (module(inputs), None)

    def tensors(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        return self._buffers | self.split(weights)

    def adopt(self, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
        self._buffers = {name: tensor for name, tensor in tensors.items() if name not in self.shapes}
        check_shapes({name: tensors[name] for name in tensors if name in self.shapes}, self.shapes)
        return self.join(tensors)


def compiled_copy(policy: Policy) -> Policy:
    """A policy that plays as `policy` does, by its `network` alone. Another process can take it without torch."""
    assert policy.network is not None
    graph = policy.network.graph
    bare = GraphPolicy(GraphArchitecture(name="compiled", tensors=(("weights", (graph.size,)),), graph=graph))
    bare.preprocessing = policy.preprocessing
    bare.clips_actions = policy.clips_actions
    return bare
