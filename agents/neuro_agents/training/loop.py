"""The loop that runs any trainer: validation, stopping, the log and checkpoints."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from time import perf_counter
from typing import Any

from neuro_agents.agent import Agent
from neuro_agents.checked import parse
from neuro_agents.storage import save
from neuro_agents.training.folder import RunFolder
from neuro_agents.training.job import Job, trainer_class
from neuro_agents.training.progress import Progress
from neuro_agents.training.validation import Champion, Validation
from neuro_envs import UsageError
from neuro_envs.core.backend import to_numpy
from neuro_envs.core.compiler import Array

CHECKPOINT_SECONDS = 2
CHAMPION = "champion"


@dataclass(frozen=True)
class Snapshot:
    """A run between two generations. Ctrl-C can strike in the middle of one, so this is what gets saved."""

    progress: Progress
    champion: Champion
    state: dict[str, Array]
    finished: bool


class Training:
    """A run. Iterating trains, and yields a record for each generation; the caller may pause or leave.

    With a `folder`, use it as a context manager: that holds the folder, and saves on the way out.
    """

    def __init__(self, job: Job, folder: RunFolder | None = None, resume: bool = False) -> None:
        self.job, self.folder, self._resume = job, folder, resume
        if folder and not resume:
            folder.check_unused()
        self.trainer = trainer_class(job.algo)(job)
        self._validation = Validation(job, self.trainer.policy)
        self.history: list[Progress] = []
        self._snapshot: Snapshot | None = None
        self._saved: Snapshot | None = None
        self._next_save = 0.0

    def __enter__(self) -> "Training":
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
                self._save(self.folder)
            finally:
                self.folder.release()

    def __iter__(self) -> Iterator[Progress]:
        if self.job.start and not self._validation.champion:
            self._validation.challenge(self.job.start.weights)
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
    def agent(self) -> Agent:
        """The champion so far."""
        if not self._snapshot:
            raise UsageError("no generation has finished yet")
        job, now = self.job, self._snapshot.progress
        about = {name: value for name, value in job.record().items() if not name.startswith("env_")}
        about |= {"progress": asdict(now), "findings": self.trainer.findings()}
        budget = self.trainer.budget or (job.start and job.start.budget)
        return Agent(job.task, self.trainer.policy, self._snapshot.champion.weights, about, budget)

    def _advance(self) -> Progress:
        before = self._snapshot.progress if self._snapshot else Progress(0, 0, 0, None, None, 0, None, False)
        began = perf_counter() - before.seconds
        latest = self.trainer.step()
        generation, steps, champion = (before.generation + 1, before.steps + latest.steps, self._validation.champion)
        due = generation % self.job.settings.validate_every == 0
        if due or not champion or latest.finished or self._limit_reached(generation, perf_counter() - began, steps):
            champion = self._validation.challenge(latest.candidate, self.trainer.improves_steadily)
        state, seconds = self.trainer.state(), perf_counter() - began
        figures = (latest.best, latest.mean, champion.mean_return, champion.success, champion.solved)
        record = Progress(generation, seconds, steps, *figures)
        if self.folder:
            self.folder.log(record)  # first, so that no checkpoint is ever ahead of the log
        self.history.append(record)
        self._snapshot = Snapshot(record, champion, state, latest.finished)
        if self.folder and perf_counter() >= self._next_save:
            self._save(self.folder)
        return record

    def _save(self, folder: RunFolder) -> None:
        snapshot = self._snapshot
        if snapshot is None or snapshot is self._saved:
            return
        champion = dict(vars(snapshot.champion))
        tensors = {name: to_numpy(array) for name, array in snapshot.state.items()} | {
            CHAMPION: champion.pop("weights")
        }
        header = {"generation": snapshot.progress.generation, "finished": snapshot.finished, CHAMPION: champion}
        save(self.agent, folder.model, overwrite=True)
        folder.write_checkpoint(tensors, header)
        self._saved, self._next_save = snapshot, perf_counter() + CHECKPOINT_SECONDS

    def _restore(self, folder: RunFolder) -> None:
        if checkpoint := folder.read_checkpoint():  # none if the run was killed in its first generation
            state, header = checkpoint
            try:
                self.history = folder.read_log(parse(int, header["generation"], "generation"))
                if len(self.history) != header["generation"]:
                    raise ValueError("its log is shorter than its checkpoint")
                champion = self._validation.champion = Champion(state.pop(CHAMPION), **header[CHAMPION])
                self.trainer.restore(state)
                self._snapshot = Snapshot(self.history[-1], champion, state, header["finished"])
            except (LookupError, TypeError, ValueError, RuntimeError) as error:
                raise UsageError(f"the run in {folder.path} is damaged: {error}") from error
        folder.rewrite_log(self.history)
