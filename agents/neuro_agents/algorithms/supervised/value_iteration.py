"""Fitted value iteration: a graph network learns each move's value from the position that follows it."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

from neuro_agents.algorithms.base import State
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Positive, Rate
from neuro_agents.algorithms.supervised.base import (
    BatchSize,
    GradientSettings,
    GradientTrainer,
    Samples,
    Think,
    board_policy,
    board_tasks,
    shuffled,
)
from neuro_agents.algorithms.supervised.lookahead import LookaheadGames
from neuro_agents.algorithms.supervised.muon import Muon
from neuro_agents.common.checked import checked
from neuro_agents.policies import Policy
from neuro_agents.policies.catalogue import Depth, Filters
from neuro_agents.policies.compiled_message_passing import CompiledGraphNetwork
from neuro_agents.policies.message_passing import NO_MOVE, GraphNetwork
from neuro_agents.search.budget import Budget
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch
from neuro_envs.kit import Game, Prover, per_action

VALUE_WEIGHT = 0.5  # of a position's own value in the loss, beside the mean over its moves


@checked
class ValueIterationSettings(GradientSettings):
    lookahead: Annotated[int, Field(ge=2, le=1024)] = 16
    """How many of a position's moves are tried, and learned. Those that look best are the most likely."""
    effort: Annotated[int, Field(ge=0, le=10**7)] = 1500
    """The solver gives the values where it expects to search about this many positions or fewer. 0 is no solver."""
    exploration: Rate = 0.08
    """The fraction of the moves that are drawn at random from those that were tried."""
    epochs: Annotated[int, Field(ge=1, le=64)] = 2
    """How many passes the updates make over a generation's positions."""
    think: Think = 0.1
    """How many seconds a move the resulting agent searches. Validation plays the network alone."""
    batch_size: BatchSize = 256
    learning_rate: Positive = 2.5e-3
    weight_decay: Rate = 0.1
    filters: Filters = 64
    depth: Depth = 7


class ValueIterationTrainer(GradientTrainer):
    Settings = ValueIterationSettings
    prefers_cpu = True

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        own = board_policy(task, settings, "message-passing")
        policy = brought or own
        shows_graph = task.game and task.game.rules.observation.is_graph
        if not (shows_graph and policy and isinstance(policy.module(policy.origin()), GraphNetwork)):
            raise UsageError(
                "value-iteration needs an observation that shows a graph, as dots-and-boxes has, "
                "and can start only from a model of its own"
            )
        return policy

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        overrides = super().overrides(job)
        overrides["precision"] = Override("a graph network runs in float32", "float32")
        assert job.task.game is not None
        if not job.task.game.prover:
            overrides["effort"] = Override(f"{job.task.name} has no solver", 0)
        return overrides

    def __init__(self, job: Job) -> None:
        self._games = [task.game for task in board_tasks(job) if task.game]
        super().__init__(job)
        self.budget = Budget(seconds=job.settings.think)
        self._muon = Muon(self.module.matrices, job.settings.weight_decay)
        self.optimiser.register_step_pre_hook(lambda adam, *_: self._muon.step(adam.param_groups[0]["lr"]))
        self._play_every_board(1, np.random.default_rng(0))  # compiles

    def state(self) -> State:
        return super().state() | {"momentum": self._muon.momentum.clone()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self._muon.momentum.copy_(torch.tensor(state["momentum"]))

    def batches(self, rng: np.random.Generator) -> Iterator[Samples]:
        sets = self._play_every_board(self.settings.games, rng)
        for _ in range(self.settings.epochs):
            yield from shuffled(sets, self.settings.batch_size, rng)

    def objective(self, samples: Samples, symmetry: int) -> tuple[torch.Tensor, torch.Tensor]:
        """A graph is the same under every symmetry. A move agrees if none that was tried has a better value."""
        planes, value_scores = self.module.raw_heads(samples.observations)
        scores = per_action(planes, self.module.layout)
        tried = samples.masks
        loss = _logistic_loss(scores[tried], samples.targets[tried])
        loss = loss + VALUE_WEIGHT * _logistic_loss(value_scores, samples.values)
        chosen = scores.detach().masked_fill(~tried, NO_MOVE).argmax(1, keepdim=True)
        return loss, (samples.targets.gather(1, chosen)[:, 0] == samples.targets.amax(1)).float().mean()

    def _play_every_board(self, count: int, rng: np.random.Generator) -> list[Samples]:
        """With a new solver: what it remembers decides how far it gets, and no checkpoint holds that."""
        make_prover = self._games[0].prover
        prover = make_prover() if make_prover and self.settings.effort else None
        return [self._play(game, count, prover, rng) for game in self._games]

    def _play(self, game: Game, count: int, prover: Prover | None, rng: np.random.Generator) -> Samples:
        network = CompiledGraphNetwork(self.module, game.rules.observation)
        samples, steps = LookaheadGames(Batch(game, count), network, prover, self.settings, self.progress(), rng).play()
        self.steps += steps
        return Samples(*(part.to(self.job.device) for part in samples))


def _logistic_loss(scores: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Of `tanh(scores)` against `values`, as `(1 + tanh(x)) / 2` is `sigmoid(2 x)`."""
    return functional.binary_cross_entropy_with_logits(2 * scores, (1 + values) / 2)
