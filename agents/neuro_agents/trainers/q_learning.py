"""Tabular Q-learning for tic-tac-toe, on many games at once."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from neuro_agents.checked import checked
from neuro_agents.deadline import OutOfTimeError, check_time
from neuro_agents.policies import Policy, policy_from
from neuro_agents.seeds import derive
from neuro_agents.task import Task
from neuro_agents.training.job import Generation, Job, State, Trainer, prefixed, under
from neuro_agents.training.settings import Count, Rate, Settings
from neuro_agents.training.validation import fitness
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch
from neuro_envs.core.compiler import Array
from neuro_envs.core.stepping import TERMINATED

CELLS, MARKS = 9, 3
DIGITS = (MARKS ** np.arange(CELLS)[:, None] * np.arange(MARKS)).ravel()  # a flat observation's row in the table


@checked
class QSettings(Settings):
    envs: Annotated[int, Field(ge=1, le=2**20)] = 4096
    generation_steps: Count = 16
    learning_rate: Rate = 0.05  # the least that one visit counts; early visits are simply averaged
    discount: Rate = 1.0
    exploration: Rate = 0.5


class QTrainer(Trainer):
    Settings = QSettings
    prefers_cpu = True

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        if task.name != "tic-tac-toe" or task.shape != DIGITS.shape:
            raise UsageError("q-learning is for tic-tac-toe, with the flat observation")
        table = policy_from({"kind": "table", "cells": CELLS, "marks": MARKS})
        if brought and brought.describe() != table.describe():
            raise UsageError("q-learning fills a table, and cannot train a network")
        return table

    def __init__(self, job: Job) -> None:
        if job.device != "cpu":
            raise UsageError("q-learning runs on the CPU")
        self._job = job
        self.policy = job.policy
        self._values = job.first_weights().reshape(-1, CELLS).copy()
        self._visits = np.zeros(self._values.size, np.int64)
        assert job.task.game is not None
        self._batch = Batch(job.task.game, job.settings.envs)
        self._batch.deal([task.game for task in job.training_tasks()])
        self._now = self._batch.reset(derive(job.seed, "training"))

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
            ended = after.flags[TERMINATED]
            future = np.where(ended, 0, self._look_up(after)[1].max(1))
            self._learn(rows * CELLS + actions, fitness(after.rewards, settings.loss_cost) + settings.discount * future)
            returns.append(after.rewards[ended])
            self._now = self._batch.restart()
        played = np.concatenate(returns)
        best, mean = (float(played.max()), float(played.mean())) if len(played) else (None, None)
        return Generation(self._values.ravel().copy(), best, mean, settings.generation_steps * settings.envs)

    def _look_up(self, report: Array) -> tuple[np.ndarray, np.ndarray]:
        rows = (report.observations @ DIGITS.astype(np.float32)).astype(np.int64)
        return rows, np.where(report.masks, self._values[rows], -np.inf)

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
        self._now = self._batch.look()
