"""The worker process that trains, so that the server's process stays free to answer requests.

Each message on the connection is a pair (kind, content).

| To the worker | Content                    |
|---------------|----------------------------|
| "start"       | a `StartRequest`           |
| "allow"       | the last generation to run |
| "stop"        | None                       |

| To the server | Content                                                |
|---------------|--------------------------------------------------------|
| "started"     | a `Setup`                                              |
| "generations" | a list of (`Progress`, `Sample`)                       |
| "waiting"     | None: it has run the last generation that is allowed   |
| "ended"       | what ended the run                                     |
| "failed"      | the error's message                                    |
"""

import os
import signal
from contextlib import suppress
from math import inf
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from neuro_envs import UsageError

if TYPE_CHECKING:
    from neuro_agents.task import Task

SAMPLE_SIZE = 9  # networks of each generation that the page can show
SEND_INTERVAL = 0.05  # seconds. Faster generations are sent several at a time.
NICENESS = 5  # a lower priority than the server's, so that the page stays smooth


class StartRequest(NamedTuple):
    task: "Task"  # and not a name, as unpickling a task registers a user's own game in this process
    algo: str
    seed: int
    options: dict[str, Any]
    settings: dict[str, Any]
    start: Path | None  # a model to continue from
    folder: Path
    last_allowed: float  # the last generation to run, until an "allow" message changes it


class Setup(NamedTuple):
    """What a request came to, once the defaults were filled in."""

    env_kwargs: dict[str, Any]
    architecture: dict[str, Any]
    settings: dict[str, Any]


class Sample(NamedTuple):
    """Some networks of one generation, best first."""

    weights: np.ndarray  # (networks, parameters)
    fitness: list[float]


class StopError(Exception):
    """The server has sent "stop"."""


def run_worker(connection: Connection) -> None:
    """Run one training after another, until the connection closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server handles Ctrl-C, and then closes the connection
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    # This import takes seconds. Do it now, while the user is still choosing the settings.
    import neuro_agents.algorithms.evolution.ga  # noqa: F401

    with suppress(EOFError, ConnectionError):
        while True:
            kind, request = connection.recv()
            if kind == "start":
                try:
                    connection.send(("ended", _train(connection, request)))
                except StopError:
                    connection.send(("ended", "stop"))
                except (UsageError, MemoryError, OSError) as error:
                    connection.send(("failed", str(error) or type(error).__name__))


def _train(connection: Connection, request: StartRequest) -> str:
    """Run one training, and return what ended it."""
    # Imported here because the server imports this module too, and does not need these.
    from neuro_agents.algorithms.planning import plan_job
    from neuro_agents.models.storage import load
    from neuro_agents.runs.api import run_to_end
    from neuro_agents.runs.folder import RunFolder
    from neuro_agents.runs.training import Training

    env = request.task.env_id
    start = load(request.start, env=env) if request.start else None
    job = plan_job(
        env, request.algo, request.seed, "auto", request.options, request.settings, start=start, folder=request.folder
    )
    training = Training(job, RunFolder(request.folder))
    setup = Setup(job.task.env_kwargs, training.trainer.policy.describe(), job.record()["settings"])
    connection.send(("started", setup))

    last_allowed = request.last_allowed
    last_sent = -inf
    unsent: list[tuple[Any, Sample]] = []

    def send_generations() -> None:
        nonlocal last_sent
        connection.send(("generations", unsent))
        unsent.clear()
        last_sent = perf_counter()

    def on_progress(record: Any) -> None:
        nonlocal last_allowed
        sample = None if record.best is None else training.trainer.sample(SAMPLE_SIZE)
        if sample is None:  # the algorithm has no population, so show its latest network
            sample = (training.latest[None], [record.mean])
        unsent.append((record, Sample(*sample)))
        if training.stop_reason or perf_counter() > last_sent + SEND_INTERVAL:
            send_generations()
        # Read the server's messages. At the last generation allowed, block until there is one.
        while connection.poll() or (record.generation >= last_allowed and not training.stop_reason):
            if not connection.poll():
                training.save()
                send_generations()
                connection.send(("waiting", None))
            kind, last_allowed = connection.recv()
            if kind == "stop":
                send_generations()
                raise StopError

    run = run_to_end(training, on_progress)
    send_generations()
    return run.stopped_by
