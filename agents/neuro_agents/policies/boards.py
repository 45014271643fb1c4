"""Fully convolutional networks, which play a board of any size."""

from itertools import cycle, islice

import torch
from torch import nn

from neuro_envs.kit import PASS, Layout, per_action, turned

DILATIONS = (1, 1, 2, 2, 4, 4)


class BoardNetwork(nn.Module):
    """From planes (batch, planes, height, width) to a score for each action."""

    def __init__(self, planes: int, layout: Layout) -> None:
        super().__init__()
        self.planes = planes
        self.layout = layout

    def takes(self, shape: tuple[int, ...]) -> bool:
        is_board = len(shape) == 3 and all(side >= 3 and side % 2 for side in shape[1:])
        return self.layout == "edges" and is_board and shape[0] == self.planes

    def heads(self, boards: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """A plane of scores for each board, and its value if the network gives one."""
        raise NotImplementedError

    def assess(self, boards: torch.Tensor, symmetry: int = 0) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Scores and values, from a look at the boards under one of their symmetries."""
        scores, values = self.heads(turned(boards, symmetry) if symmetry else boards)
        scores = per_action(turned(scores, symmetry, back=True) if symmetry else scores, self.layout)
        if self.layout.endswith(PASS):  # only differences of scores count, so the network passes by lowering the rest
            scores = nn.functional.pad(scores, (0, 1))
        return scores, values

    def forward(self, boards: torch.Tensor) -> torch.Tensor:
        return self.assess(boards)[0]


def _batch_norm(filters: int) -> nn.BatchNorm2d:
    """With its statistics as frozen parameters, so that a weight vector is all there is to a network."""
    layer = nn.BatchNorm2d(filters)
    for name in ("running_mean", "running_var"):
        setattr(layer, name, nn.Parameter(getattr(layer, name), requires_grad=False))
    return layer


class ConvolutionalNetwork(BoardNetwork):
    """The imitation network of AlphaDots: `depth` convolutions with ReLU and batch norm, then one to the scores.

    Ours are dilated. Whether to decline boxes depends on the far side of the board, which plain ones do not reach.
    """

    def __init__(self, planes: int, layout: Layout, filters: int, depth: int) -> None:
        super().__init__(planes, layout)
        self.layers = nn.Sequential()
        for gap in islice(cycle(DILATIONS), depth):
            convolution = nn.Conv2d(filters if self.layers else planes, filters, 3, padding=gap, dilation=gap)
            self.layers.extend([convolution, nn.ReLU(), _batch_norm(filters)])
        self.layers.append(nn.Conv2d(filters, 1, 3, padding=1))

    def heads(self, boards: torch.Tensor) -> tuple[torch.Tensor, None]:
        return self.layers(boards)[:, 0], None


def _pooled(cells: torch.Tensor) -> torch.Tensor:
    if torch.compiler.is_exporting():  # before 2.13, torch cannot write an adaptive maximum as ONNX
        return torch.cat([cells.mean((2, 3)), cells.amax((2, 3))], 1)
    pools = (nn.functional.adaptive_avg_pool2d, nn.functional.adaptive_max_pool2d)  # quicker than `mean` and `amax`
    return torch.cat([pool(cells, 1) for pool in pools], 1).flatten(1)


class Block(nn.Module):
    """A residual block that also tells each cell about the whole board."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(filters, filters, 3, padding=1) for _ in range(2))
        self.overview = nn.Linear(2 * filters, filters)

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        inner = self.first(cells) + self.overview(_pooled(cells))[..., None, None]
        return (cells + self.second(inner.relu())).relu()


class PolicyValueNetwork(BoardNetwork):
    """Scores, and the value for the player to move, from -1 to 1. `depth` counts residual blocks.

    Between dots it works on the boxes, a fifth of the pixels, and each edge adds up what its two boxes say.
    """

    def __init__(self, planes: int, layout: Layout, filters: int, depth: int) -> None:
        super().__init__(planes, layout)
        stride, padding = (2, 0) if layout.startswith("edges") else (1, 1)
        blocks = (Block(filters) for _ in range(depth))
        self.body = nn.Sequential(nn.Conv2d(planes, filters, 3, stride, padding), nn.ReLU(), *blocks)
        self.scores = nn.ConvTranspose2d(filters, 1, 3, stride, padding)
        self.shortcut = nn.Conv2d(planes, 1, 1)
        self.value = nn.Sequential(nn.Linear(2 * filters, filters), nn.ReLU(), nn.Linear(filters, 1), nn.Tanh())

    def heads(self, boards: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        cells = self.body(boards)
        return (self.scores(cells) + self.shortcut(boards))[:, 0], self.value(_pooled(cells))[:, 0]
