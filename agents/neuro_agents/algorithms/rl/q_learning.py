"""Tabular Q-learning for small boards, on many games at once."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from neuro_agents.algorithms.base import Generation, State, Trainer, prefixed, under
from neuro_agents.algorithms.fitness import weigh_losses
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.settings import Count, Rate, Settings
from neuro_agents.common.checked import checked
from neuro_agents.common.deadline import OutOfTimeError, check_time
from neuro_agents.common.seeds import derive
from neuro_agents.policies import Policy, policy_from
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch

MAX_ROWS = 2**20  # of the table


@checked
class QSettings(Settings):
    envs: Annotated[int, Field(ge=1, le=2**20)] = 4096
    """How many games are played side by side."""
    generation_steps: Count = 16
    """How many moves each game makes in a generation."""
    learning_rate: Rate = 0.05
    """The smallest weight that one visit to a position gets. Its first visits are simply averaged."""
    discount: Rate = 1.0
    """How much a reward counts that comes one move later. Stable-Baselines3: `gamma`."""
    exploration: Rate = 0.5
    """The fraction of random moves, often called epsilon."""


class QTrainer(Trainer):
    Settings = QSettings
    prefers_cpu = True

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        marks = task.game.rules.observation.marks if task.game else 0
        if not marks or task.shape != (marks * task.outputs,) or marks**task.outputs > MAX_ROWS:
            raise UsageError(
                "q-learning is for small boards seen as one-hot cells, as in tic-tac-toe's flat observation"
            )
        table = policy_from({"kind": "table", "cells": task.outputs, "marks": marks})
        if brought and brought.describe() != table.describe():
            raise UsageError("q-learning fills a table, and cannot train a network")
        return table

    def __init__(self, job: Job) -> None:
        if job.device != "cpu":
            raise UsageError("q-learning runs on the CPU")
        self._job = job
        self.policy = job.policy
        variants = [task.game for task in job.training_tasks(same_opening=True) if task.game]
        game = variants[0]
        marks = game.rules.observation.marks
        self._cells = job.task.outputs
        # A board's row in the table is the number whose digits are its cells' marks.
        self._digits = (marks ** np.arange(self._cells)[:, None] * np.arange(marks)).ravel().astype(np.float32)
        self._values = job.first_weights().reshape(-1, self._cells).copy()
        self._visits = np.zeros(self._values.size, np.int64)
        self._batch = Batch(game, job.settings.envs)
        self._batch.mix(variants)
        self._now: Any = self._batch.reset(derive(job.seed, "training"))

    def step(self) -> Generation:
        settings = self._job.settings
        rng = np.random.default_rng(derive(self._job.seed, "operators", int(self._visits.sum())))
        returns = []
        for _ in range(settings.generation_steps):
            check_time()
            rows, values = self._look_up(self._now)
            anything = rng.random(values.shape) + self._now.masks
            actions = np.where(rng.random((len(rows), 1)) < settings.exploration, anything, values).argmax(1)
            after = self._batch.step(actions)
            ended = after.ended
            future = np.where(ended, 0, self._look_up(after)[1].max(1))
            self._learn(
                rows * self._cells + actions,
                weigh_losses(after.rewards, settings.loss_cost) + settings.discount * future,
            )
            returns.append(after.rewards[ended])
            self._now = self._batch.restart()
        played = np.concatenate(returns)
        best, mean = (float(played.max()), float(played.mean())) if len(played) else (None, None)
        return Generation(self._values.ravel().copy(), best, mean, settings.generation_steps * settings.envs)

    def _look_up(self, step: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = (step.observations @ self._digits).astype(np.int64)
        return rows, np.where(step.masks, self._values[rows], -np.inf)

    def _learn(self, entries: np.ndarray, targets: np.ndarray) -> None:
        """Move each entry towards the mean of its targets, as far as that many single updates would."""
        entries, which, counts = np.unique(entries, return_inverse=True, return_counts=True)
        self._visits[entries] += counts
        rates = np.maximum(counts / self._visits[entries], 1 - (1 - self._job.settings.learning_rate) ** counts)
        values = self._values.reshape(-1)
        values[entries] += rates * (np.bincount(which, targets) / counts - values[entries])

    def unfinished(self, error: OutOfTimeError) -> Generation:
        return Generation(self._values.ravel().copy(), None, None, int(self._visits.sum()))

    def state(self) -> State:
        return {
            "values": self._values.copy(),
            "visits": self._visits.copy(),
            **prefixed("games", self._batch.state_dict()),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._values[:] = state["values"]
        self._visits[:] = state["visits"]
        if games := under("games", state):
            self._batch.load_state_dict(games)
        self._now = self._batch.observe()
