"""The loop that runs any trainer: validation, stopping, the log and checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import count, islice, takewhile
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import numpy as np

from neuro_agents.algorithms.base import Generation, State, Trainer
from neuro_agents.common.arguments import check_on_progress
from neuro_agents.common.checked import parse
from neuro_agents.common.deadline import OutOfTimeError, time_allowed
from neuro_agents.common.seeds import seeded_for
from neuro_agents.runs.folder import RunFolder
from neuro_agents.runs.progress import OnProgress, Progress
from neuro_agents.runs.tensorboard_log import TensorBoardLog, check_can_log
from neuro_agents.runs.validation import Champion, Leaders, Ranking
from neuro_envs import UsageError
from neuro_envs.devices import to_numpy

CHECKPOINT_SECONDS = 2
SAVING_SHARE = 0.05  # of the time at most, so a large checkpoint is written less often
# A generation may run past the time limit by this share of it, or by these seconds. Then it is given up.
OVERTIME_SHARE = 0.1
OVERTIME_SECONDS = 0.25
CHAMPION = "champion"
PENDING = "pending"


@dataclass(frozen=True)
class Snapshot:
    """A run between two generations. Ctrl-C can strike in the middle of one, so this is what gets saved."""

    progress: Progress
    leaders: Leaders
    pending: np.ndarray | None  # the generation's candidate, if its validation was not due
    state: State | None  # None if the time ran out in the first generation
    finished: bool


class Loop(ABC):
    """A run. Iterating trains, and yields a record for each generation; the caller may pause or leave.

    With a `folder`, use it as a context manager: that holds the folder, and saves on the way out.

    However a run stops, its last candidate is validated for the result. The checkpoint leaves that validation out,
    so a resumed run goes on as if it had never stopped.
    """

    def __init__(
        self, job: Any, folder: RunFolder | None = None, resume: bool = False, tensorboard: bool = False
    ) -> None:
        self.job = job
        self.folder = folder
        self._resume = resume
        self._tensorboard = tensorboard
        if tensorboard:
            check_can_log(folder is not None)
        if folder and not resume:
            folder.check_unused()
        with seeded_for(self.job, "building"):
            self.trainer, self._ranking, self._start = self.build()
        self.history: list[Progress] = []
        self.latest = np.empty(0, np.float32)  # the last generation's candidate
        self._snapshot: Snapshot | None = None  # what training goes on from
        self._result: Snapshot | None = None  # the same, or with the last candidate validated
        self._saved: Snapshot | None = None
        self._next_save = 0.0
        self._metrics: Mapping[str, float] = {}  # of the last generation
        self._stopped_by_caller = False

    @abstractmethod
    def build(self) -> tuple[Trainer, Ranking, np.ndarray | None]:
        """The algorithm, its validation, and any weights that the result must not be worse than."""

    @abstractmethod
    def store(self, weights: np.ndarray, path: Path) -> None: ...

    def train(self, generation: int) -> Generation:
        return self.trainer.step()

    def state(self) -> State:
        return self.trainer.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.trainer.restore(state)

    def store_job(self, folder: RunFolder) -> None:
        folder.write_job(self.job.record())

    def from_format_1(self, leaders: Leaders) -> Leaders:
        """The leaders of such a checkpoint, as this version would have them."""
        return leaders

    def __enter__(self) -> Self:
        if self.folder:
            self.folder.claim()
            try:
                self._restore(self.folder) if self._resume else self.folder.check_unused()
                self.store_job(self.folder)
            except BaseException:
                self.folder.release()
                raise
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            if self.folder and self._result and self._result.pending is not None:
                with suppress(Exception) if error else nullcontext():  # the first error is the one to report
                    self._conclude()
        finally:
            if self.folder:
                try:
                    self.save()
                finally:
                    self.folder.release()

    def __iter__(self) -> Iterator[Progress]:
        if self.stop_reason:
            self._conclude()
        elif self.folder:
            self.folder.remove_results()
        while not self.stop_reason:
            generations = len(self.history)
            self._advance()
            if len(self.history) > generations:
                yield self.history[-1]

    def finish(self, on_progress: OnProgress | None = None) -> None:
        """Hold the folder and train until the run stops."""
        check_on_progress(on_progress)
        with self, ExitStack() as stack:
            events = None
            if self._tensorboard and self.folder and not self.stop_reason:
                events = stack.enter_context(closing(TensorBoardLog(self.folder.path, self.history)))
            for record in self:
                if events:
                    events.write(record, self._metrics)
                answer = on_progress(record) if on_progress else None
                # Only a boolean counts, as a callback such as `file.write` returns a value that means nothing here.
                self._stopped_by_caller = isinstance(answer, bool | np.bool_) and bool(answer)

    @property
    def stop_reason(self) -> str | None:
        if not self._result:
            return None
        now = self._result.progress
        if now.solved or self._result.finished:
            return "goal" if now.solved else "finished"
        used = {"generations": now.generation, "time_limit": now.seconds, "step_limit": now.steps}
        order = sorted(used, key=lambda name: name != "time_limit") if self._result.state is None else used
        reached = (name for name in order if used[name] >= (getattr(self.job.settings, name) or inf))
        return next(reached, "on_progress" if self._stopped_by_caller else None)

    @property
    def champion(self) -> Champion:
        """The best network so far, with its figures from validation."""
        return self._leaders()[0]

    @property
    def leaders(self) -> list[np.ndarray]:
        """The weights that have done best in validation, the champion's first."""
        return [leader.weights for leader in self._leaders()]

    def _leaders(self) -> Leaders:
        if not self._result:
            raise UsageError("no generation has finished yet")
        return self._result.leaders

    def _advance(self) -> None:
        """Run a generation, or as much of one as the time limit allows."""
        settings = self.job.settings
        before = self._snapshot.progress if self._snapshot else Progress(0, 0, 0, None, None, 0, None, False)
        leaders = self._snapshot.leaders if self._snapshot else self._first_leaders()
        generation = before.generation + 1
        began = perf_counter() - before.seconds
        limit = settings.time_limit or inf
        latest = pending = state = None
        try:
            with time_allowed(limit + max(OVERTIME_SHARE * limit, OVERTIME_SECONDS) - before.seconds):
                with seeded_for(self.job, "training", generation):
                    latest = self.train(generation)
                if generation % settings.validate_every == 0 or not leaders:
                    leaders = self._challenged(leaders, latest.candidate, generation)
                else:
                    pending = latest.candidate
            state = self.state()
        except OutOfTimeError as error:
            if self._snapshot:
                return self._conclude(began)
            latest = latest or self.trainer.unfinished(error)
            leaders, pending = self._unfinished_leaders(leaders, latest)
        self.latest = latest.candidate
        self._metrics = latest.metrics
        record = Progress(
            generation, perf_counter() - began, before.steps + latest.steps, latest.best, latest.mean, 0, None, False
        )
        record = _with_champion(record, leaders[0])
        if self.folder:
            self.folder.log(record)  # first, so that no checkpoint is ever ahead of the log
        self.history.append(record)
        self._snapshot = self._result = Snapshot(record, leaders, pending, state, latest.finished)
        if self.stop_reason:
            self._conclude(began)
        elif perf_counter() >= self._next_save:
            with suppress(PermissionError):  # on Windows, a reader may hold a file for long; the next save catches up
                self.save()
        return None

    def _first_leaders(self) -> Leaders:
        return () if self._start is None else self._challenged((), self._start, 0)

    def _unfinished_leaders(self, leaders: Leaders, latest: Generation) -> tuple[Leaders, np.ndarray | None]:
        """The leaders and the pending candidate, when the time has run out in the first generation."""
        if leaders:
            return leaders, latest.candidate
        champion = self._ranking.judge_briefly(latest.candidate)
        assert champion is not None
        return (champion,), None

    def _challenged(self, leaders: Leaders, weights: np.ndarray, generation: int) -> Leaders:
        with seeded_for(self.job, "validation", generation):
            return self._ranking.challenged(leaders, weights, self.trainer.improves_steadily)

    def _conclude(self, began: float | None = None) -> None:
        """Validate the pending candidate for the result. The clock counts on if it is given when it `began`."""
        result = self._result
        assert result is not None
        leaders = result.leaders
        if result.pending is not None:
            leaders = self._challenged(leaders, result.pending, result.progress.generation)
        record = _with_champion(result.progress, leaders[0])
        record = record if began is None else replace(record, seconds=perf_counter() - began)
        self.history[record.generation - 1 :] = [record]
        self._result = replace(result, progress=record, leaders=leaders, pending=None)
        if self.folder:
            self.folder.rewrite_log(self.history)

    def save(self) -> None:
        """Write the models and the checkpoint, if the run has a folder and they are behind."""
        folder = self.folder
        if folder is None or self._result is None or self._result is self._saved:
            return
        began = perf_counter()
        try:
            for path, weights in zip(folder.models(), self.leaders, strict=False):
                self.store(weights, path)
        finally:
            if folder.model.exists():
                self._write_checkpoint(folder)
            self._next_save = perf_counter() + max(CHECKPOINT_SECONDS, (perf_counter() - began) / SAVING_SHARE)
        self._saved = self._result

    def _write_checkpoint(self, folder: RunFolder) -> None:
        snapshot = self._snapshot
        if snapshot is None or snapshot.state is None:
            return
        tensors = {name: to_numpy(array() if callable(array) else array) for name, array in snapshot.state.items()}
        if snapshot.pending is not None:
            tensors[PENDING] = snapshot.pending
        header: dict[str, Any] = {"generation": snapshot.progress.generation, "finished": snapshot.finished}
        for name, leader in zip(_places(), snapshot.leaders, strict=False):
            header[name] = dict(vars(leader))
            tensors[name] = header[name].pop("weights")
        folder.write_checkpoint(tensors, header)

    def _restore(self, folder: RunFolder) -> None:
        if checkpoint := folder.read_checkpoint():  # none if the run was stopped in its first generation
            state, header = checkpoint
            try:
                self.history = folder.read_log(parse(int, header["generation"], "generation"))
                if len(self.history) != header["generation"]:
                    raise ValueError("its log is shorter than its checkpoint")
                names = [CHAMPION, *takewhile(header.__contains__, islice(_places(), 1, None))]
                leaders = tuple(Champion(state.pop(name), **header[name]) for name in names)
                pending = state.pop(PENDING, None)
                with seeded_for(self.job, "restoring"):
                    self.restore(state)
                    leaders = self.from_format_1(leaders) if header["format"] == 1 else leaders
                self.history[-1] = _with_champion(self.history[-1], leaders[0])
                self._snapshot = Snapshot(self.history[-1], leaders, pending, self.state(), header["finished"])
                self._result = self._snapshot
            except (LookupError, TypeError, ValueError, RuntimeError) as error:
                raise UsageError(f"the run in {folder.path} is damaged: {error}") from error
        folder.rewrite_log(self.history)


def _with_champion(record: Progress, champion: Champion) -> Progress:
    return replace(
        record, validation_return=champion.mean_return, validation_success=champion.success, solved=champion.solved
    )


def _places() -> Iterator[str]:
    """The names of the leaders in a checkpoint."""
    yield CHAMPION
    yield from (f"top-{place}" for place in count(2))
