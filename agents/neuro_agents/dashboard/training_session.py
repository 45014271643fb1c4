"""The server's one training: its controls, and all that a page needs to show it, whenever that is loaded."""

import multiprocessing
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from neuro_agents.dashboard.model_store import NotFoundError
from neuro_agents.dashboard.worker import work
from neuro_agents.policies import Policy, policy_from
from neuro_agents.runs.folder import new_folder
from neuro_agents.runs.progress import Progress
from neuro_agents.task import Task
from neuro_envs import UsageError

PATIENCE = 3  # seconds that a training waits for a page that has stopped asking
KEPT_BYTES = 2**28  # of networks to replay; past that, every other generation's go
RECORDS_AT_ONCE = 2_000


class BusyError(UsageError):
    pass


@dataclass
class Session:
    order: dict[str, Any]
    folder: Path
    history: list[Progress] = field(default_factory=list)
    samples: dict[int, tuple[np.ndarray, list[float]]] = field(default_factory=dict)
    stride: int = 1
    built: Any = None  # options, architecture and settings, once the worker has them
    ending: str | None = None
    error: str | None = None
    paused_at: int | None = None  # the last generation to run while paused
    waiting: bool = False
    shown: float = inf  # the last generation that the page wants for now
    shown_until: float = 0
    allowed: float = inf  # as the worker was last told
    answered: threading.Event = field(default_factory=threading.Event)

    @property
    def status(self) -> str:
        if self.ending:
            return "failed" if self.error else "ended"
        if self.paused_at is not None:
            return "paused" if self.waiting else "pausing"
        return "running" if self.built else "starting"


class Studio:
    def __init__(self, runs: Path) -> None:
        self._runs = runs
        self._lock = threading.RLock()
        self._session: Session | None = None
        self._hire()

    def _hire(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._line, theirs = context.Pipe()
        self._process = context.Process(target=work, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def close(self) -> None:
        """The worker saves its run, if it finishes its generation soon."""
        with self._lock, suppress(OSError):
            self._line.send(("stop", None))
        deadline = monotonic() + 10
        while self._session and not self._session.ending and monotonic() < deadline:
            self._process.join(0.05)
        self._process.kill()

    def start(self, order: dict[str, Any], start: Path | None) -> None:
        """Returns once the training is built, so that bad settings are this call's error."""
        with self._lock:
            if self._session and not self._session.ending:
                raise BusyError("a training is under way: stop it first")
            if not self._listener.is_alive():
                self._hire()
            before = self._session
            session = Session(order, new_folder(self._runs / f"{order['env']}-{order['algo']}"))
            session.allowed = 1 if order["paced"] else inf
            self._session = session
            self._pace(session, 1 if order["paced"] else None)
            given = {name: order[name] for name in ("algo", "seed", "options", "settings")} | {
                "task": Task(order["env"])
            }
            self._line.send(("start", given | {"start": start, "out": session.folder, "allowed": session.allowed}))
        session.answered.wait()
        if session.error and not session.built:
            with self._lock:
                self._session = before
            raise UsageError(session.error)

    def control(self, command: str) -> None:
        with self._lock:
            session = self._session
            if not session or session.ending:
                raise BusyError("no training is under way")
            if command == "stop":
                self._line.send(("stop", None))
            else:
                done = len(session.history)
                session.paused_at = {"pause": done, "step": done + 1, "resume": None}[command]
                self._tell(session)

    def look(self, since: int = 0, showing: int | None = None, pacing: bool = False) -> dict[str, Any] | None:
        """The state, with the records after generation `since`. With `pacing`, train only up to `showing` for now."""
        with self._lock:
            if not (session := self._session):
                return None
            if pacing:
                self._pace(session, showing)
                self._tell(session)
            return {
                "name": session.folder.name,
                "order": session.order,
                "status": session.status,
                "ending": session.error or session.ending,
                "settings": session.built and session.built[2],
                "generations": len(session.history),
                "stride": session.stride,
                "records": [asdict(record) for record in session.history[since : since + RECORDS_AT_ONCE]],
            }

    def generation(self, number: int) -> tuple[Task, Policy, np.ndarray, list[float]]:
        with self._lock:
            session = self._session
            if not session or number not in session.samples:
                raise NotFoundError(f"generation {number} is not there to replay")
            (options, architecture, _) = session.built
            sample = session.samples[number]
        return Task(session.order["env"], options), policy_from(architecture), *sample

    def _pace(self, session: Session, showing: int | None) -> None:
        session.shown = inf if showing is None else showing
        session.shown_until = monotonic() + PATIENCE

    def _tell(self, session: Session) -> None:
        shown = session.shown if monotonic() < session.shown_until else inf
        allowed = shown if session.paused_at is None else session.paused_at
        if allowed != session.allowed and session.built and not session.ending:
            session.allowed = allowed
            session.waiting = False
            self._line.send(("allow", allowed))

    def _listen(self) -> None:
        try:
            while True:
                message = self._line.recv() if self._line.poll(0.25) else None
                with self._lock:
                    if self._session:
                        if message:
                            self._take(self._session, *message)
                        self._tell(self._session)
        except (EOFError, OSError):
            with self._lock:
                if self._session and not self._session.ending:
                    self._take(self._session, "failed", "the training process died; its run is saved as of 2 s before")

    def _take(self, session: Session, kind: str, content: Any) -> None:
        if kind == "begun":
            session.built = content
            session.shown_until = monotonic() + PATIENCE
        elif kind == "waiting":
            session.waiting = True
        elif kind == "generations":
            for record, sample in content:
                if (record.generation - 2) % session.stride:  # the one before was kept only as the latest
                    session.samples.pop(record.generation - 1, None)
                session.history.append(record)
                session.samples[record.generation] = sample
                if len(session.samples) * sample[0].nbytes > KEPT_BYTES:
                    session.stride *= 2
                    kept = (*range(1, record.generation, session.stride), record.generation)
                    session.samples = {number: session.samples[number] for number in kept}
        else:
            session.ending, session.error = (kind, content) if kind == "failed" else (content, None)
        session.answered.set()
