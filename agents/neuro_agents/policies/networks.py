"""The torch modules that we ship."""

import copy
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from neuro_envs.core.network import Network

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


@torch.no_grad()
def with_weights(module: nn.Module, tensors: Mapping[str, np.ndarray]) -> nn.Module:
    """A copy of the module, with these values for its parameters and buffers."""
    module = copy.deepcopy(module)
    own = dict(module.named_parameters()) | dict(module.named_buffers())
    for name, values in tensors.items():
        own[name].copy_(torch.tensor(values))
    return module


class DenseNetwork(nn.Sequential):
    """The torch twin of a compiled network, with the same tensor names."""

    def __init__(self, network: Network) -> None:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(network.sizes):
            layers += [nn.Linear(inputs, outputs, network.bias), ACTIVATIONS[network.activation]()]
        super().__init__(*layers[:-1])
        self.head = network.head

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        if self.head == "scorer":
            return super().forward(observations).squeeze(-1)
        outputs = super().forward(observations.flatten(1))
        if self.head == "binary":  # as a score for each of the two actions
            return nn.functional.pad(outputs.amax(1, keepdim=True), (1, 0))
        return outputs


class RecurrentNetwork(nn.Module):
    """Dense layers, of which the first is an Elman (tanh) or GRU cell."""

    def __init__(self, inputs: int, hidden: tuple[int, ...], outputs: int, activation: Any, recurrent: str) -> None:
        super().__init__()
        self.cell = {"elman": nn.RNNCell, "gru": nn.GRUCell}[recurrent](inputs, hidden[0])
        self.dense = DenseNetwork(Network((*hidden, outputs), activation))

    def forward(self, x: torch.Tensor, h: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        h = self.cell(x.flatten(1), h)
        return self.dense(h), h


class Table(nn.Module):
    """A row of action values for every board, given as one-hot marks for each cell."""

    def __init__(self, cells: int, marks: int) -> None:
        super().__init__()
        self.values = nn.Parameter(torch.zeros(marks**cells, cells))
        self.cells = cells
        self.marks = marks

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        marks = observations.reshape(-1, self.cells, self.marks).argmax(2)
        return self.values[(marks * self.marks ** torch.arange(self.cells, device=marks.device)).sum(1)]


class ImageNetwork(nn.Module):
    """Convolutions, each given as (filters, kernel, stride), then dense layers."""

    def __init__(
        self,
        shape: tuple[int, int, int],
        convolutions: tuple[tuple[int, int, int], ...],
        hidden: tuple[int, ...],
        outputs: int,
        activation: str,
    ) -> None:
        super().__init__()
        self.channels_last = shape[2] < shape[0]
        channels, height, width = (shape[2], *shape[:2]) if self.channels_last else shape
        self.convolutions = nn.Sequential()
        for filters, kernel, stride in convolutions:
            self.convolutions.extend([nn.Conv2d(channels, filters, kernel, stride), ACTIVATIONS[activation]()])
            channels = filters
            height = (height - kernel) // stride + 1
            width = (width - kernel) // stride + 1
        self.dense = DenseNetwork(Network((channels * height * width, *hidden, outputs), activation))  # type: ignore[arg-type]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.channels_last:
            images = images.movedim(-1, 1)
        return self.dense(self.convolutions(images))
