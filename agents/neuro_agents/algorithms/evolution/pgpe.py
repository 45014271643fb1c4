"""PGPE with symmetric sampling (Sehnke et al., 2010) and AdamW.

The update is that of EvoTorch's `PGPE`, whose own bookkeeping takes longer than a generation's games do.
"""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from neuro_agents.algorithms.base import State, prefixed, under
from neuro_agents.algorithms.evolution.base import MAX_POPULATION
from neuro_agents.algorithms.evolution.strategies import NOISE_RANGE, StrategySettings, StrategyTrainer
from neuro_agents.algorithms.settings import Positive, Rate
from neuro_agents.common.checked import checked
from neuro_envs.devices import to_numpy

MAX_NOISE_CHANGE = 0.2  # in one generation, as a fraction of the noise
ADAM_BETA_2 = 0.999
ADAM_EPSILON = 1e-8
ADAM_PREFIX = "optimiser/0"  # in a checkpoint


@checked
class PgpeSettings(StrategySettings):
    population: Annotated[int, Field(ge=4, le=MAX_POPULATION, multiple_of=2)] = 256
    learning_rate: Positive = 0.1
    """The step size of Adam, which moves the centre. EvoTorch: `center_learning_rate`."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """The fraction of its average gradient that Adam keeps in each generation, known as beta 1."""
    rank_power: Positive = 1
    """A network counts by its rank, from 0 for the worst to 1 for the best, raised to this power. Above 1, the search
    follows the best few networks more than it avoids the worst."""
    noise_learning_rate: Rate = 0.1
    """How quickly the standard deviation adapts. With 0 it stays as it is. EvoTorch: `stdev_learning_rate`."""
    weight_decay: Rate = 0
    """The fraction of the centre's weights that each generation removes."""


def centred_ranks(scores: torch.Tensor, power: float) -> torch.Tensor:
    """Each score's rank from 0 to 1, to the `power`, less the mean. Ties share a rank, so they add no noise."""
    values = to_numpy(scores)  # NumPy is several times as quick on so few numbers
    ordered = np.sort(values)
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - 1) / 2
    utilities = (ranks / (len(values) - 1)) ** power
    return torch.as_tensor(utilities - utilities.mean(), dtype=scores.dtype, device=scores.device)


class Adam:
    """Adam for one vector. Torch's takes ten times as long at this size, and a second to import."""

    def __init__(self, like: torch.Tensor, momentum: float) -> None:
        self._momentum = momentum
        self.steps = 0
        self.mean = torch.zeros_like(like)
        self.mean_square = torch.zeros_like(like)

    def direction(self, gradient: torch.Tensor) -> torch.Tensor:
        """The step for a learning rate of 1."""
        self.steps += 1
        self.mean = gradient.lerp(self.mean, self._momentum)
        self.mean_square = gradient.square().lerp(self.mean_square, ADAM_BETA_2)
        scale = (self.mean_square / (1 - ADAM_BETA_2**self.steps)).sqrt_().add_(ADAM_EPSILON)
        return self.mean / (1 - self._momentum**self.steps) / scale


class PgpeTrainer(StrategyTrainer):
    Settings = PgpeSettings

    def begin(self) -> None:
        self.noise = torch.full_like(self.centre, self.settings.noise)
        self._adam = Adam(self.centre, self.settings.momentum)

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        problem = self.problem
        shape = (self.settings.population // 2, len(self.centre))
        offsets = torch.randn(shape, generator=problem.generator, device=problem.device).mul_(self.noise)
        self._genes = torch.cat([offsets, -offsets]).add_(self.centre)
        self._scores = problem.fitness_of(self._genes)
        self.learn(offsets, self._scores)
        return self.centre, self._scores

    def learn(self, offsets: torch.Tensor, scores: torch.Tensor) -> None:
        """`scores` are those of the centre plus each offset, and then of the centre minus each."""
        settings = self.settings
        plus, minus = centred_ranks(scores, settings.rank_power).chunk(2)
        direction = self._adam.direction((plus - minus) @ offsets / len(scores))
        self.centre = self.centre.mul(1 - settings.weight_decay).add_(direction, alpha=settings.learning_rate)
        if settings.noise_learning_rate:
            noise = self.noise
            gradient = (plus + minus) @ (offsets.square() - noise.square()) / noise / len(scores)
            change = (settings.noise_learning_rate * gradient / noise).clamp(-MAX_NOISE_CHANGE, MAX_NOISE_CHANGE)
            self.noise = (noise * (1 + change)).clamp(settings.noise / NOISE_RANGE, settings.noise * NOISE_RANGE)

    def population(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self._genes, self._scores

    def state(self) -> State:
        adam = {"step": np.array(self._adam.steps), "exp_avg": self._adam.mean, "exp_avg_sq": self._adam.mean_square}
        return super().state() | {"noise": self.noise} | prefixed(ADAM_PREFIX, adam)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        if "noise" in state:
            self.noise = self.tensor(state["noise"])
        if adam := under(ADAM_PREFIX, state):
            self._adam.steps = int(adam["step"])
            # Torch's Adam, whose checkpoints also have its own centre, keeps the mean of the negated gradients.
            self._adam.mean = self.tensor(adam["exp_avg"]) * (-1 if "adam_centre" in state else 1)
            self._adam.mean_square = self.tensor(adam["exp_avg_sq"])
