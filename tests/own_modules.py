"""Modules as users write them."""

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = nn.Linear(inputs, 10)
        self.norm = nn.LayerNorm(10)
        self.block = nn.Sequential(nn.Linear(10, 7), nn.Tanh(), nn.Dropout(0.5), nn.Linear(7, 10, bias=False))
        self.last = nn.Linear(10, outputs)

    def forward(self, x):
        hidden = torch.relu(self.first(x))
        return self.last(hidden + self.block(self.norm(hidden)))


class Everything(nn.Module):
    """Each of the graph's operations, in a branch of its own."""

    def __init__(self, inputs, outputs):
        super().__init__()
        kinds = [nn.ReLU, nn.Sigmoid, nn.GELU, nn.ELU, nn.LeakyReLU, nn.SiLU, nn.Softplus, nn.Hardtanh]
        self.activations = nn.ModuleList(kind() for kind in kinds)
        self.first = nn.Linear(inputs, 27)
        self.norm = nn.BatchNorm1d(27)
        self.norm.running_mean.uniform_(-1, 1)
        self.norm.running_var.uniform_(0.5, 2)
        self.last = nn.Linear(27, outputs)

    def forward(self, x):
        *parts, rest = self.norm(self.first(x / 2 - 0.1)).chunk(9, -1)
        branches = [activation(part) for activation, part in zip(self.activations, parts, strict=True)]
        return self.last(torch.cat([*branches, functional.softmax(rest, -1)], -1))


class WithCell(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.cell = nn.LSTMCell(inputs, 6)
        self.last = nn.Linear(6, outputs)

    def forward(self, x, h=None):
        h = self.cell(x, h)
        return self.last(h[0]), h


class Untraceable(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(9, 8)
        self.last = nn.Linear(8, 2)

    def forward(self, x):
        return self.last(self.first(x).relu().cumsum(-1))


class UntraceableMemory(Untraceable):
    def forward(self, x, h=None):
        h = (self.first(x) + (0 if h is None else h / 2)).cumsum(-1).tanh()
        return self.last(h), h
