"""The loop that runs any trainer: validation, stopping, the log and checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import count, islice, takewhile
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.checked import parse
from neuro_agents.storage import save
from neuro_agents.training.folder import RunFolder
from neuro_agents.training.job import Job, Trainer, trainer_class
from neuro_agents.training.progress import Progress
from neuro_agents.training.validation import Champion, Ranking, Validation
from neuro_envs import UsageError
from neuro_envs.core.backend import to_numpy
from neuro_envs.core.compiler import Array

CHECKPOINT_SECONDS = 2
CHAMPION = "champion"


@dataclass(frozen=True)
class Snapshot:
    """A run between two generations. Ctrl-C can strike in the middle of one, so this is what gets saved."""

    progress: Progress
    leaders: tuple[Champion, ...]
    state: dict[str, Array]
    finished: bool


class Loop(ABC):
    """A run. Iterating trains, and yields a record for each generation; the caller may pause or leave.

    With a `folder`, use it as a context manager: that holds the folder, and saves on the way out.
    """

    def __init__(self, job: Any, folder: RunFolder | None = None, resume: bool = False) -> None:
        self.job, self.folder, self._resume = job, folder, resume
        if folder and not resume:
            folder.check_unused()
        self.trainer, self._validation, self._start = self.build()
        self.history: list[Progress] = []
        self.latest = np.empty(0, np.float32)  # the last generation's candidate
        self._snapshot: Snapshot | None = None
        self._saved: Snapshot | None = None
        self._next_save = 0.0

    @abstractmethod
    def build(self) -> tuple[Trainer, Ranking, np.ndarray | None]:
        """The algorithm, its validation, and any weights that the result must not be worse than."""

    @abstractmethod
    def store(self, weights: np.ndarray, path: Path) -> None: ...

    def __enter__(self) -> Self:
        if self.folder:
            self.folder.claim()
            try:
                self._restore(self.folder) if self._resume else self.folder.check_unused()
                self.folder.write_job(self.job.record())
            except BaseException:
                self.folder.release()
                raise
        return self

    def __exit__(self, *error: Any) -> None:
        if self.folder:
            try:
                self.save()
            finally:
                self.folder.release()

    def __iter__(self) -> Iterator[Progress]:
        if self._start is not None and not self._validation.leaders:
            self._validation.challenge(self._start)
        while not self.stop_reason:
            yield self._advance()

    def finish(self, on_progress: Callable[[Progress], None] | None = None) -> None:
        """Hold the folder and train until the run stops."""
        with self:
            for record in self:
                if on_progress:
                    on_progress(record)

    @property
    def stop_reason(self) -> str | None:
        if not self._snapshot:
            return None
        now = self._snapshot.progress
        if now.solved or self._snapshot.finished:
            return "goal" if now.solved else "finished"
        return self._limit_reached(now.generation, now.seconds, now.steps)

    def _limit_reached(self, generation: int, seconds: float, steps: int) -> str | None:
        used = {"generations": generation, "time_limit": seconds, "step_limit": steps}
        limits = {name: getattr(self.job.settings, name) for name in used}
        return next((name for name, limit in limits.items() if limit and used[name] >= limit), None)

    @property
    def leaders(self) -> list[np.ndarray]:
        """The weights that have done best in validation, the champion's first."""
        if not self._snapshot:
            raise UsageError("no generation has finished yet")
        return [leader.weights for leader in self._snapshot.leaders]

    def _advance(self) -> Progress:
        before = self._snapshot.progress if self._snapshot else Progress(0, 0, 0, None, None, 0, None, False)
        began = perf_counter() - before.seconds
        latest = self.trainer.step()
        self.latest = latest.candidate
        generation, steps = before.generation + 1, before.steps + latest.steps
        due = generation % self.job.settings.validate_every == 0
        due |= not self._validation.leaders
        if due or latest.finished or self._limit_reached(generation, perf_counter() - began, steps):
            self._validation.challenge(latest.candidate, self.trainer.improves_steadily)
        champion = self._validation.leaders[0]
        state, seconds = self.trainer.state(), perf_counter() - began
        figures = (latest.best, latest.mean, champion.mean_return, champion.success, champion.solved)
        record = Progress(generation, seconds, steps, *figures)
        if self.folder:
            self.folder.log(record)  # first, so that no checkpoint is ever ahead of the log
        self.history.append(record)
        self._snapshot = Snapshot(record, self._validation.leaders, state, latest.finished)
        if perf_counter() >= self._next_save:
            self.save()
        return record

    def save(self) -> None:
        """Write the models and the checkpoint, if the run has a folder and they are behind."""
        snapshot, folder = self._snapshot, self.folder
        if folder is None or snapshot is None or snapshot is self._saved:
            return
        tensors = {name: to_numpy(array) for name, array in snapshot.state.items()}
        header: dict[str, Any] = {"generation": snapshot.progress.generation, "finished": snapshot.finished}
        for name, path, leader in zip(_places(), folder.models(), snapshot.leaders, strict=False):
            header[name] = dict(vars(leader))
            tensors[name] = header[name].pop("weights")
            self.store(leader.weights, path)
        folder.write_checkpoint(tensors, header)
        self._saved, self._next_save = snapshot, perf_counter() + CHECKPOINT_SECONDS

    def _restore(self, folder: RunFolder) -> None:
        if checkpoint := folder.read_checkpoint():  # none if the run was killed in its first generation
            state, header = checkpoint
            try:
                self.history = folder.read_log(parse(int, header["generation"], "generation"))
                if len(self.history) != header["generation"]:
                    raise ValueError("its log is shorter than its checkpoint")
                names = [CHAMPION, *takewhile(header.__contains__, islice(_places(), 1, None))]
                leaders = self._validation.leaders = tuple(Champion(state.pop(name), **header[name]) for name in names)
                self.trainer.restore(state)
                self._snapshot = Snapshot(self.history[-1], leaders, state, header["finished"])
            except (LookupError, TypeError, ValueError, RuntimeError) as error:
                raise UsageError(f"the run in {folder.path} is damaged: {error}") from error
        folder.rewrite_log(self.history)


def _places() -> Iterator[str]:
    """The names of the leaders in a checkpoint."""
    yield CHAMPION
    yield from (f"top-{place}" for place in count(2))


class Training(Loop):
    """A run that trains an agent."""

    job: Job

    def build(self) -> tuple[Trainer, Ranking, np.ndarray | None]:
        job = self.job
        trainer = trainer_class(job.algo)(job)
        return trainer, Validation(job, trainer.policy), job.start.weights if job.start else None

    def store(self, weights: np.ndarray, path: Path) -> None:
        save(self.agent_with(weights), path, overwrite=True)

    @property
    def agent(self) -> Agent:
        """The champion so far."""
        return self.agent_with(self.leaders[0])

    def agent_with(self, weights: np.ndarray) -> Agent:
        assert self._snapshot is not None
        job, trainer = self.job, self.trainer
        about = {name: value for name, value in job.record().items() if not name.startswith(("env_", "has_"))}
        about |= {"progress": asdict(self._snapshot.progress), "findings": trainer.findings()}
        return Agent(job.task, trainer.policy, weights, about, trainer.budget or job.budget)
