"""Imitation: a network learns to play a teacher's moves."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field

from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.supervised.base import (
    GradientSettings,
    GradientTrainer,
    Samples,
    agrees,
    board_policy,
    board_tasks,
    shuffled,
)
from neuro_agents.algorithms.supervised.samples import every_position, from_file, teachers_games
from neuro_agents.common.checked import checked
from neuro_agents.common.deadline import check_time
from neuro_agents.playing import is_walkable
from neuro_agents.policies import Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch
from neuro_envs.devices import to_numpy
from neuro_envs.errors import check_choice

CLEAR_CHOICE = 2  # positions in which the teacher picks among more moves than this are thinned out
REPLAY_SHARE = 0.15  # the share of the positions that the network knows, and is shown all the same
FileName = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]


@checked
class ImitationSettings(GradientSettings):
    teacher: str | None = None
    """The built-in opponent whose moves are learned. By default the strongest."""
    data: FileName | None = None
    """A file of examples to learn from, instead of the teacher's games."""
    hold_out: Annotated[int, Field(ge=2)] | None = None
    """With `n`, every n-th example of the file, from the first, is kept back as a test."""
    epochs: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many passes the updates make over a generation's positions."""


def _teacher(job: Job) -> str:
    assert job.task.game is not None
    return job.settings.teacher or list(job.task.game.players)[-1]


def _learns_every_position(job: Job) -> bool:
    game = job.task.but(opponent=None).game
    assert game is not None
    return _teacher(job) == "perfect" and game.oracle is not None and not job.settings.boards and is_walkable(game)


class ImitationTrainer(GradientTrainer):
    Settings = ImitationSettings

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        convolutional = board_policy(task, settings, "convolutional")
        return super().choose_policy(task, settings, brought or convolutional).with_statistics()

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        overrides = super().overrides(job)
        if job.settings.data:
            unused = ["games", "boards"] if job.settings.hold_out else ["games", "boards", "teacher"]
            overrides |= dict.fromkeys(unused, Override("the examples come from the file"))
        elif _learns_every_position(job):
            overrides["games"] = Override("the network learns every position of this board")
        return overrides

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        tasks = board_tasks(job)
        settings = job.settings
        games = [task.game for task in tasks if task.game]
        self._fixed: Samples | None = None  # the positions, where they are the same in each generation
        self._test: Samples | None = None
        self._teacher = _teacher(job)
        self._teachers_agreement = 0.0
        if "teacher" not in job.unused:
            check_choice("teacher", self._teacher, games[0].players)
        if settings.data:
            self._read(settings.data)
        elif settings.hold_out:
            raise UsageError("hold_out needs a file of examples, as `data`")
        elif _learns_every_position(job):
            self._fixed = self._on_device(every_position(games[0]))
        else:
            for task in tasks:
                self.policy.check_fits(task)
            self._batches = [Batch(game, settings.games, job.device) for game in games]
            for batch in self._batches:
                teachers_games(Batch(batch.game, 1, job.device), self._teacher, np.random.default_rng(0))

    def _read(self, path: str) -> None:
        samples, batch = from_file(self.job.task, path)
        shape = tuple(samples.observations.shape[1:])
        if shape != self.job.task.shape and not self.policy.takes(shape):
            raise UsageError(f"{path} is from a board of another size, which this network cannot play")
        self._fixed = samples = self._on_device(samples)
        if self.settings.hold_out:
            held = np.arange(len(batch)) % self.settings.hold_out == 0
            if held.all():
                raise UsageError(f"{path} has too few examples to hold some out")
            self._fixed = samples.rows(~held)
            self._test = samples.rows(held)
            batch.reseed(np.arange(len(batch)))
            advice = np.stack([batch.opponent_moves(self._teacher)[held] for _ in range(100)])
            self._teachers_agreement = float((advice == self._test.targets.argmax(1).cpu().numpy()).mean())

    def _on_device(self, samples: Samples) -> Samples:
        return Samples(*(part.to(self.job.device) for part in samples))

    def batches(self, rng: np.random.Generator) -> Iterator[Samples]:
        if self._fixed:
            played = sets = [self._fixed]
        else:
            played = [teachers_games(batch, self._teacher, rng) for batch in self._batches]
            sets = [self._hard_examples(samples, rng) for samples in played]
        self.steps += sum(len(samples.masks) for samples in played)
        for _ in range(self.settings.epochs):
            yield from shuffled(sets, self.settings.batch_size, rng)

    @torch.no_grad()
    def _hard_examples(self, samples: Samples, rng: np.random.Generator) -> Samples:
        """Hard example mining: keep mostly the positions that the network gets wrong, as games turn on these few."""
        rows = np.flatnonzero(rng.random(len(samples.masks)) * to_numpy((samples.targets > 0).sum(1)) < CLEAR_CHOICE)
        error_probs = []
        for part in map(samples.rows, torch.as_tensor(rows).split(128)):
            check_time()
            probs = self.predict(part.observations, part.masks)[0].softmax(1)
            error_probs.append((probs * (part.targets == 0)).sum(1))
        kept = rng.random(len(rows)) < REPLAY_SHARE + to_numpy(torch.cat(error_probs))
        kept[-2:] = True
        return samples.rows(rows[kept])

    def is_finished(self) -> bool:
        return self._fixed is not None and self._agreement(self.module, self._fixed, until_wrong=True) == 1

    @torch.no_grad()
    def _agreement(self, module: Any, samples: Samples, until_wrong: bool = False) -> float:
        right = 0.0
        count = len(samples.masks)
        for start in range(0, count, 512):
            part = samples.rows(slice(start, start + 512))
            scores = module(self.policy.preprocess(part.observations)).reshape(part.masks.shape)
            agreed = agrees(scores.masked_fill(part.masks == 0, -torch.inf), part)
            right += float(agreed.sum())
            if until_wrong and not agreed.all():
                break
        return right / count

    def findings(self, weights: np.ndarray) -> dict[str, float]:
        if not self._test:
            return {}
        module = self.policy.module(weights).to(self.job.device, memory_format=torch.channels_last)
        return {
            "agreement with the held-out examples": self._agreement(module, self._test),
            f"the same for {self._teacher} itself": self._teachers_agreement,
        }
