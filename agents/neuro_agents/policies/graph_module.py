"""A `Graph` as a torch module, for gradients, for ONNX, and to check a trace."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import torch
from torch import nn

from neuro_envs.core.graph import Graph, Node, Slice

FUNCTIONS: dict[str, Any] = {
    **{name: getattr(torch, name) for name in ("relu", "tanh", "sigmoid", "exp", "log", "sqrt", "maximum", "minimum")},
    "gelu": nn.functional.gelu,
    "elu": nn.functional.elu,
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "largest": lambda x: x.amax(1, keepdim=True),
}


class GraphModule(nn.Module):
    """Its parameters have the names and `shapes` of the module that was traced. A recurrent one gives `(y, h)`."""

    constants: torch.Tensor

    def __init__(self, graph: Graph, shapes: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__()
        self._graph = graph
        self._names = list(shapes)
        self.register_buffer("constants", torch.tensor(graph.constants, dtype=torch.float32), persistent=False)
        for name, shape in shapes.items():
            *path, last = name.split(".")
            owner: nn.Module = self
            for part in path:
                if part not in dict(owner.named_children()):
                    owner.add_module(part, nn.Module())
                owner = owner.get_submodule(part)
            owner.register_parameter(last, nn.Parameter(torch.zeros(shape)))

    def forward(self, x: torch.Tensor, h: torch.Tensor | None = None) -> Any:
        graph = self._graph
        weights = torch.cat([*(attrgetter(name)(self).reshape(-1) for name in self._names), self.constants])
        values = [x.reshape(-1, graph.inputs)]  # for a scorer, a row for each action
        for node in graph.nodes[1:]:
            if node.operation == "state":
                values.append(x.new_zeros(x.shape[0], node.size) if h is None else h)
            else:
                values.append(_computed(node, values, weights))
        outputs = values[graph.output].reshape(x.shape[0], -1)
        return outputs if graph.next_state is None else (outputs, values[graph.next_state])


def _computed(node: Node, values: list[torch.Tensor], weights: torch.Tensor) -> torch.Tensor:
    sources = [values[source] for source in node.sources]
    indices = [_indices(part, weights.device) for part in node.slices]
    if node.operation == "weights":
        return weights[indices[0]].expand(values[0].shape[0], -1)
    if node.operation == "gather":
        return torch.cat([source[:, chosen] for source, chosen in zip(sources, indices, strict=True)], 1)
    if node.operation == "linear":
        column, row, *bias = indices
        matrix = weights[column[:, None] + row - node.slices[0].start]
        return nn.functional.linear(sources[0], matrix, weights[bias[0]] if bias else None)
    return FUNCTIONS[node.operation](*sources)


def _indices(part: Slice, device: torch.device) -> torch.Tensor:
    return part.start + part.step * torch.arange(part.count, device=device)
