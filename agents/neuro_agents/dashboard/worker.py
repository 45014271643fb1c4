"""The worker process that trains, so that the server's process stays free to answer requests.

The server sends a `StartRequest`, and then a `Steering` whenever that changes. The worker sends pairs (kind, content):

| Kind          | Content                                                           |
|---------------|-------------------------------------------------------------------|
| "started"     | a `Setup`                                                         |
| "generations" | a list of (record, `Sample`)                                      |
| "waiting"     | the `paused_at` that it has reached                               |
| "testing"     | None: training is over, and the champion is being tested          |
| "ended"       | the last record as the final validation left it, and the result   |
| "failed"      | the error's message                                               |
"""

import os
import signal
from contextlib import suppress
from dataclasses import asdict
from math import inf
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from neuro_agents.algorithms.planning import plan_job
from neuro_agents.dashboard.lesson import budget_used, seconds_into_lesson
from neuro_agents.dashboard.wording import explanation, result_text
from neuro_agents.models.storage import load
from neuro_agents.policies import Policy
from neuro_agents.runs.api import run_to_end
from neuro_agents.runs.folder import RunFolder
from neuro_agents.runs.progress import Progress
from neuro_agents.runs.training import Training
from neuro_agents.task import Task
from neuro_envs import UsageError

SAMPLE_SIZE = 9  # networks of each generation that the page can show
SEND_INTERVAL = 0.05  # seconds. Faster generations are sent several at a time.
NICENESS = 5  # a lower priority than the server's, so that the page stays smooth

Record = dict[str, Any]
"""A `Progress`, with the champion's `fitness` in validation, and the `budget_used`."""


class Steering(NamedTuple):
    paced: bool = False  # keep to a lesson's pace
    paused_at: int | None = None  # the last generation to run for now
    stop: bool = False


class StartRequest(NamedTuple):
    task: Task  # and not a name, as unpickling a task registers a user's own game in this process
    algo: str
    seed: int
    options: dict[str, Any]
    settings: dict[str, Any]
    start: Path | None  # a model to continue from
    folder: Path
    steering: Steering


class Setup(NamedTuple):
    """What a request came to, once the defaults were filled in."""

    task: Task
    policy: Policy
    explanation: dict[str, Any]


class Sample(NamedTuple):
    """Some networks of one generation, best first."""

    weights: np.ndarray  # (networks, parameters)
    fitness: list[float]


def run_worker(connection: Connection) -> None:
    """Run one training after another, until the connection closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server handles Ctrl-C, and then closes the connection
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    # This import takes seconds. Do it now, while the user is still choosing the settings.
    import neuro_agents.algorithms.evolution.ga  # noqa: F401

    with suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv()
            if isinstance(request, StartRequest):  # and not a late `Steering` for the training before
                try:
                    SteeredTraining(connection, request).run()
                except (UsageError, MemoryError, OSError) as error:
                    connection.send(("failed", str(error) or type(error).__name__))


class SteeredTraining:
    """One training, which reports to the server and obeys it between generations."""

    def __init__(self, connection: Connection, request: StartRequest) -> None:
        env = request.task.env_id
        start = load(request.start, env=env) if request.start else None
        job = plan_job(
            env,
            request.algo,
            request.seed,
            "auto",
            request.options,
            request.settings,
            start=start,
            folder=request.folder,
        )
        self._training = Training(job, RunFolder(request.folder))
        self._connection = connection
        self._steering = request.steering
        self._unsent: list[tuple[Record, Sample]] = []
        self._last_sent = -inf
        self._began = perf_counter()  # moved on by each pause, so that a lesson's clock stands still then

    def run(self) -> None:
        training = self._training
        self._connection.send(("started", Setup(training.job.task, training.trainer.policy, explanation(training.job))))
        run = run_to_end(training, self._on_progress)
        self._send_generations()
        self._connection.send(("ended", (self._record(run.history[-1]), result_text(run.summary()))))

    def _record(self, progress: Progress) -> Record:
        used = budget_used(self._training.job.settings, progress)
        return asdict(progress) | {"fitness": self._training.champion.fitness, "budget_used": used}

    def _on_progress(self, progress: Progress) -> bool:
        """Returns whether to stop."""
        training = self._training
        sample: Any = None if progress.best is None else training.trainer.sample(SAMPLE_SIZE)
        if sample is None:  # the algorithm has no population, so show its latest network
            sample = (training.latest[None], [progress.mean])
        record = self._record(progress)
        self._unsent.append((record, Sample(*sample)))
        if perf_counter() > self._last_sent + SEND_INTERVAL:
            self._send_generations()
        if not training.stop_reason:
            self._hold(progress.generation, seconds_into_lesson(record["budget_used"]))
        if training.stop_reason or self._steering.stop:
            self._send_generations()
            self._connection.send(("testing", None))
        return self._steering.stop

    def _hold(self, generation: int, due: float) -> None:
        """Wait while the training is paused, or while a lesson is less than `due` seconds old."""
        while True:
            while self._connection.poll():
                self._steering = self._connection.recv()
            paced, paused_at, stop = self._steering
            early_by = due - (perf_counter() - self._began)
            if stop:
                return
            if paused_at is not None and generation >= paused_at:
                self._pause()
            elif paused_at is None and paced and early_by > 0:
                self._send_generations()
                self._connection.poll(early_by)
            else:
                return

    def _pause(self) -> None:
        """Until the next message."""
        since = perf_counter()
        self._training.save()
        self._send_generations()
        self._connection.send(("waiting", self._steering.paused_at))
        self._connection.poll(None)
        self._began += perf_counter() - since

    def _send_generations(self) -> None:
        self._connection.send(("generations", self._unsent))
        self._unsent = []
        self._last_sent = perf_counter()
