"""The process that trains, so that the server's own stays free to answer."""

import os
import signal
from contextlib import suppress
from math import inf
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any

from neuro_envs import UsageError

SHOWN = 9  # networks of each generation
REPORT_SECONDS = 0.05


class StopError(Exception):
    pass


def work(line: Connection) -> None:
    """Takes ("start", order), ("allow", the last generation to run) and ("stop", None), until the line closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's, which then closes the line
    if hasattr(os, "nice"):
        os.nice(5)
    import neuro_agents.algorithms.evolution.ga  # noqa: F401 (it takes seconds, which pass while the user chooses)

    with suppress(EOFError, ConnectionError):
        while True:
            command, order = line.recv()
            if command == "start":
                try:
                    line.send(("ended", _train(line, **order)))
                except StopError:
                    line.send(("ended", "stop"))
                except (UsageError, MemoryError, OSError) as error:
                    line.send(("failed", str(error) or type(error).__name__))


def _train(
    line: Connection, task: Any, algo: str, seed: int, options: Any, settings: Any, start: Any, out: Any, allowed: float
) -> str:
    from neuro_agents.models.storage import load
    from neuro_agents.runs.api import run_to_end
    from neuro_agents.runs.folder import RunFolder
    from neuro_agents.runs.planning import plan_job
    from neuro_agents.runs.training import Training

    env = task.env_id  # a task, as that brings along the registration of a user's game
    job = plan_job(env, algo, seed, "auto", options, settings, start=start and load(start, env=env), folder=out)
    training = Training(job, RunFolder(out))
    reported = -inf
    news: list[Any] = []
    line.send(("begun", (job.task.env_kwargs, training.trainer.policy.describe(), job.record()["settings"])))

    def report() -> None:
        nonlocal reported
        line.send(("generations", news))
        news.clear()
        reported = perf_counter()

    def after(record: Any) -> None:
        nonlocal allowed
        sample = None if record.best is None else training.trainer.sample(SHOWN)
        news.append((record, sample or (training.latest[None], [record.mean])))
        if training.stop_reason or perf_counter() > reported + REPORT_SECONDS:
            report()
        while line.poll() or (record.generation >= allowed and not training.stop_reason):
            if not line.poll():
                training.save()
                report()
                line.send(("waiting", None))
            command, allowed = line.recv()
            if command == "stop":
                report()
                raise StopError

    run = run_to_end(training, after)
    report()
    return run.stopped_by
