"""The server's side of a training: it controls the worker process, and keeps the progress for the page.

One training runs at a time. All its state is here, so a page can be loaded or reloaded at any moment.
"""

import multiprocessing
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

from neuro_agents.dashboard.model_store import NotFoundError
from neuro_agents.dashboard.worker import Sample, Setup, StartRequest, run_worker
from neuro_agents.policies import Policy, policy_from
from neuro_agents.runs.folder import new_folder
from neuro_agents.runs.progress import Progress
from neuro_agents.task import Task
from neuro_envs import UsageError

PACING_SECONDS = 3  # how long a paced training waits for a page that has stopped polling
SHUTDOWN_SECONDS = 10  # how long the worker gets to finish its generation and save
SHUTDOWN_POLL_SECONDS = 0.05
LISTEN_POLL_SECONDS = 0.25
MAX_SAMPLE_BYTES = 2**28  # of networks kept for replays. Past that, every second generation's are dropped.
MAX_RECORDS = 2_000  # in one response


class BusyError(UsageError):
    """A command does not fit what the session is doing."""


@dataclass
class TrainingState:
    """What the server knows of one training."""

    request: dict[str, Any]
    folder: Path
    setup: Setup | None = None  # None until the worker has built the training
    history: list[Progress] = field(default_factory=list)
    samples: dict[int, Sample] = field(default_factory=dict)  # by generation
    stride: int = 1  # samples are kept for generations 1, 1 + stride, ..., and for the latest
    ending: str | None = None  # what ended the training
    error: str | None = None
    paused_at: int | None = None  # the last generation to run while paused
    paced_at: float = inf  # the last generation that the page is ready to show
    paced_until: float = 0  # when `paced_at` expires, on the `monotonic` clock
    last_allowed: float = inf  # the last generation to run, as the worker was last told
    waiting: bool = False  # whether the worker has reached that generation
    answered: threading.Event = field(default_factory=threading.Event)  # set by the worker's first message

    @property
    def status(self) -> str:
        if self.ending:
            return "failed" if self.error else "ended"
        if self.paused_at is not None:
            return "paused" if self.waiting else "pausing"
        return "running" if self.setup else "starting"

    def pace(self, generation: int | None) -> None:
        """For the next few seconds, train no further than `generation`. None means no limit."""
        self.paced_at = inf if generation is None else generation
        self.paced_until = monotonic() + PACING_SECONDS

    def generation_limit(self) -> float:
        if self.paused_at is not None:
            return self.paused_at
        return self.paced_at if monotonic() < self.paced_until else inf

    def receive(self, kind: str, content: Any) -> None:
        """Apply a message from the worker. `worker.py` lists them."""
        if kind == "started":
            self.setup = content
            self.paced_until = monotonic() + PACING_SECONDS  # the start may have taken longer than that
        elif kind == "waiting":
            self.waiting = True
        elif kind == "generations":
            for record, sample in content:
                self._add_generation(record, sample)
        elif kind == "failed":
            self.ending = "failed"
            self.error = content
        else:
            self.ending = content
        self.answered.set()

    def _add_generation(self, record: Progress, sample: Sample) -> None:
        previous = record.generation - 1
        if (previous - 1) % self.stride:  # it is off the stride, and was kept only for being the latest
            self.samples.pop(previous, None)
        self.history.append(record)
        self.samples[record.generation] = sample
        if len(self.samples) * sample.weights.nbytes > MAX_SAMPLE_BYTES:
            self.stride *= 2
            kept = (*range(1, record.generation, self.stride), record.generation)
            self.samples = {number: self.samples[number] for number in kept}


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
        return state if state and not state.ending else None

    def close(self) -> None:
        """End the worker. It saves its run first, if it finishes its generation soon."""
        with self._lock, suppress(OSError):
            self._connection.send(("stop", None))
        deadline = monotonic() + SHUTDOWN_SECONDS
        while self._active and monotonic() < deadline:
            self._process.join(SHUTDOWN_POLL_SECONDS)
        self._process.kill()

    def start(self, request: dict[str, Any], start: Path | None) -> None:
        """Start a training. This waits until the worker has built it, so that bad settings raise here."""
        with self._lock:
            if self._active:
                raise BusyError("a training is under way: stop it first")
            if not self._listener.is_alive():
                self._start_worker()
            previous = self._state
            state = TrainingState(request, new_folder(self._runs / f"{request['env']}-{request['algo']}"))
            state.pace(1 if request["paced"] else None)
            state.last_allowed = state.paced_at
            self._state = state
            start_request = StartRequest(
                task=Task(request["env"]),
                algo=request["algo"],
                seed=request["seed"],
                options=request["options"],
                settings=request["settings"],
                start=start,
                folder=state.folder,
                last_allowed=state.last_allowed,
            )
            self._connection.send(("start", start_request))
        state.answered.wait()
        if state.error and not state.setup:
            with self._lock:
                self._state = previous
            raise UsageError(state.error)

    def control(self, command: str) -> None:
        """`command` is "pause", "step", "resume" or "stop"."""
        with self._lock:
            if not (state := self._active):
                raise BusyError("no training is under way")
            if command == "stop":
                self._connection.send(("stop", None))
            else:
                done = len(state.history)
                state.paused_at = {"pause": done, "step": done + 1, "resume": None}[command]
                self._send_limit(state)

    def snapshot(self, since: int = 0, showing: int | None = None, pacing: bool = False) -> dict[str, Any] | None:
        """The state, with the records after generation `since`. With `pacing`, train only up to `showing` for now."""
        with self._lock:
            if not (state := self._state):
                return None
            if pacing:
                state.pace(showing)
                self._send_limit(state)
            return {
                "name": state.folder.name,
                "order": state.request,
                "status": state.status,
                "ending": state.error or state.ending,
                "settings": state.setup.settings if state.setup else None,
                "generations": len(state.history),
                "stride": state.stride,
                "records": [asdict(record) for record in state.history[since : since + MAX_RECORDS]],
            }

    def generation(self, number: int) -> tuple[Task, Policy, Sample]:
        """What it takes to replay a generation."""
        with self._lock:
            state = self._state
            if not state or not state.setup or number not in state.samples:
                raise NotFoundError(f"generation {number} is not there to replay")
            setup = state.setup
            sample = state.samples[number]
        return Task(state.request["env"], setup.env_kwargs), policy_from(setup.architecture), sample

    def _send_limit(self, state: TrainingState) -> None:
        """Tell the worker how far it may train, if that has changed."""
        limit = state.generation_limit()
        if limit != state.last_allowed and state.setup and not state.ending:
            state.last_allowed = limit
            state.waiting = False
            self._connection.send(("allow", limit))

    def _listen(self) -> None:
        """Read the worker's messages until it dies. The poll times out so that expired pacing is noticed."""
        try:
            while True:
                message = self._connection.recv() if self._connection.poll(LISTEN_POLL_SECONDS) else None
                with self._lock:
                    if self._state:
                        if message:
                            self._state.receive(*message)
                        self._send_limit(self._state)
        except (EOFError, OSError):
            with self._lock:
                if state := self._active:
                    state.receive("failed", "the training process died; its run is saved as of 2 s before")
