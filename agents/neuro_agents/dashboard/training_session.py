"""The server's one training. The server alone holds its state, and every page draws a snapshot of that."""

import multiprocessing
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any, Literal

from neuro_agents.dashboard.model_store import NotFoundError
from neuro_agents.dashboard.training_form import TrainingRequest
from neuro_agents.dashboard.worker import Record, Sample, Setup, StartRequest, Steering, run_worker
from neuro_agents.runs.folder import new_folder
from neuro_agents.task import Task
from neuro_envs import UsageError

SHUTDOWN_SECONDS = 10  # how long the worker gets to finish its generation and save
SHUTDOWN_POLL_SECONDS = 0.05
MAX_SAMPLE_BYTES = 2**28  # of networks kept for replays. Past that, every second generation's are dropped.
MAX_RECORDS = 2_000  # in one response

Command = Literal["pause", "step", "resume", "hurry", "stop"]


class BusyError(UsageError):
    """A command does not fit what the session is doing."""


@dataclass
class TrainingState:
    """What the server knows of one training."""

    form: dict[str, Any]  # as it was when the training was started
    folder: Path
    steering: Steering
    id: str = field(default_factory=lambda: secrets.token_hex(8))  # a name may recur, once its folder is removed
    version: int = 0  # counts the changes, so that a page redraws only after one
    setup: Setup | None = None  # None until the worker has built the training
    records: list[Record] = field(default_factory=list)
    samples: dict[int, Sample] = field(default_factory=dict)  # by generation
    stride: int = 1  # samples are kept for generations 1, 1 + stride, ..., and for the latest
    waiting_at: int | None = None  # the latest pause that the worker has reached
    testing: bool = False
    result: str | None = None
    error: str | None = None

    @property
    def active(self) -> bool:
        return not (self.result or self.error)

    @property
    def status(self) -> str:
        if not self.active:
            return "failed" if self.error else "ended"
        if self.testing:
            return "testing"
        if self.steering.stop:
            return "stopping"
        if self.steering.paused_at is not None:
            return "paused" if self.waiting_at == self.steering.paused_at else "pausing"
        return "running" if self.setup else "starting"

    def steer(self, command: Command) -> None:
        done = len(self.records)
        changes: dict[Command, dict[str, Any]] = {
            "pause": {"paused_at": done},
            "step": {"paused_at": done + 1},
            "resume": {"paused_at": None},
            "hurry": {"paced": False},
            "stop": {"paused_at": None, "stop": True},
        }
        self.steering = self.steering._replace(**changes[command])
        self.version += 1

    def receive(self, kind: str, content: Any) -> None:
        """Apply a message from the worker. `worker.py` lists them."""
        if kind == "started":
            self.setup = content
        elif kind == "generations":
            for record, sample in content:
                self._add_generation(record, sample)
        elif kind == "waiting":
            self.waiting_at = content
        elif kind == "testing":
            self.testing = True
        elif kind == "ended":
            self.records[-1], self.result = content
        else:
            self.error = content
        self.version += 1

    def _add_generation(self, record: Record, sample: Sample) -> None:
        generation = record["generation"]
        if (generation - 2) % self.stride:  # the one before is off the stride, and was kept only for being the latest
            self.samples.pop(generation - 1, None)
        self.records.append(record)
        self.samples[generation] = sample
        if len(self.samples) * sample.weights.nbytes > MAX_SAMPLE_BYTES:
            self.stride *= 2
            kept = (*range(1, generation, self.stride), generation)
            self.samples = {number: self.samples[number] for number in kept}

    def snapshot(self, since: int) -> dict[str, Any]:
        """With the records from index `since` on."""
        return {
            "id": self.id,
            "version": self.version,
            "name": self.folder.name,
            "form": self.form,
            "status": self.status,
            "active": self.active,
            "paced": self.steering.paced,
            "paused_at": self.steering.paused_at if self.active else None,
            "explanation": self.setup.explanation if self.setup else None,
            "result": self.result,
            "error": self.error,
            "generations": len(self.records),
            "since": since,
            "records": self.records[since : since + MAX_RECORDS],
        }


class TrainingSession:
    """Starts, pauses and stops trainings in the worker process. Any thread may call it."""

    def __init__(self, runs: Path) -> None:
        self._runs = runs
        self._lock = threading.RLock()
        self._state: TrainingState | None = None
        self._start_worker()

    def _start_worker(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, worker_connection = context.Pipe()
        self._process = context.Process(target=run_worker, args=(worker_connection,), daemon=True)
        self._process.start()
        worker_connection.close()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def _active(self) -> TrainingState | None:
        """The training that is under way."""
        state = self._state
        return state if state and state.active else None

    @property
    def active_run(self) -> str | None:
        """The name of the run that is under way."""
        state = self._active
        return state.folder.name if state else None

    def close(self) -> None:
        """End the worker. It saves its run first, if it finishes its generation soon."""
        with suppress(BusyError, OSError):
            self.control("stop")
        deadline = monotonic() + SHUTDOWN_SECONDS
        while self._active and monotonic() < deadline:
            self._process.join(SHUTDOWN_POLL_SECONDS)
        self._process.kill()

    def start(self, request: TrainingRequest, form: dict[str, Any], start: Path | None) -> None:
        """`request` has been checked, `form` describes it, and `start` is the file of its starting model."""
        with self._lock:
            if self._active:
                raise BusyError("a training is under way: stop it first")
            if not self._listener.is_alive():
                self._start_worker()
            folder = new_folder(self._runs / request.folder_name())
            steering = Steering(paced=request.paced)
            options, settings = request.arguments()
            self._connection.send(
                StartRequest(Task(request.env), request.algo, request.seed, options, settings, start, folder, steering)
            )
            self._state = TrainingState(form, folder, steering)

    def control(self, command: Command) -> None:
        with self._lock:
            if not (state := self._active):
                raise BusyError("no training is under way")
            state.steer(command)
            self._connection.send(state.steering)

    def snapshot(self, known_id: str | None = None, since: int = 0) -> dict[str, Any] | None:
        """A caller who has `since` records of the training `known_id` is spared those. Of another, it gets all."""
        with self._lock:
            state = self._state
            return state.snapshot(since if known_id in (None, state.id) else 0) if state else None

    def generation(self, number: int) -> tuple[Setup, int, Sample]:
        """What it takes to replay a generation. If its networks were dropped, the nearest earlier one stands in."""
        with self._lock:
            state = self._state
            if not state or not state.setup or not 1 <= number <= len(state.records):
                raise NotFoundError(f"generation {number} is not there to replay")
            kept = max(each for each in state.samples if each <= number)
            return state.setup, kept, state.samples[kept]

    def _listen(self) -> None:
        """Read the worker's messages until it dies."""
        try:
            while True:
                message = self._connection.recv()
                with self._lock:
                    assert self._state is not None
                    self._state.receive(*message)
        except (EOFError, OSError):
            with self._lock:
                if state := self._active:
                    state.receive("failed", "the training process died; its run is saved as of 2 s before")
