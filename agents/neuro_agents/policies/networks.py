"""The torch modules that we ship."""

from itertools import pairwise

import torch
from torch import nn

from neuro_envs.core.network import Network

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


def dense_layers(network: Network) -> nn.Sequential:
    """The torch twin of a compiled network, with the same tensor names."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(network.sizes):
        layers += [nn.Linear(inputs, outputs, network.bias), ACTIVATIONS[network.activation]()]
    return nn.Sequential(*layers[:-1])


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
            self.convolutions.extend(
                [nn.Conv2d(channels, filters, kernel, stride), ACTIVATIONS[activation]()]
            )
            channels, height, width = filters, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.dense = dense_layers(Network((channels * height * width, *hidden, outputs), activation))  # type: ignore[arg-type]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.channels_last:
            images = images.movedim(-1, 1)
        return self.dense(self.convolutions(images).flatten(1))
