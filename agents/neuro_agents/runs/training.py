"""The loop as it trains an agent."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.algorithms import trainer_class
from neuro_agents.algorithms.base import Generation, State, Trainer, prefixed, under
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.opponents import SELF
from neuro_agents.common.files import replacing
from neuro_agents.evaluation.evaluator import on_every_core
from neuro_agents.models.storage import is_storable, save
from neuro_agents.runs.folder import RunFolder
from neuro_agents.runs.loop import Loop
from neuro_agents.runs.progress import OnProgress
from neuro_agents.runs.validation import Leaders, Ranking, Validation


class Training(Loop):
    """A run that trains an agent."""

    job: Job

    def build(self) -> tuple[Trainer, Ranking, np.ndarray | None]:
        job = self.job
        if job.self_opponent:
            job.self_opponent.forget()
        return trainer_class(job.algo)(job), Validation(job), job.first_weights() if job.start else None

    def finish(self, on_progress: OnProgress | None = None) -> None:
        job = self.job
        with nullcontext() if job.cluster else on_every_core(job.task, job.policy, job.device):
            super().finish(on_progress)

    def train(self, generation: int) -> Generation:
        latest = super().train(generation)
        if self.job.self_opponent:
            self.job.self_opponent.remember(latest.candidate, generation)
        return latest

    def state(self) -> State:
        return super().state() | prefixed(SELF, self.job.self_opponent.state() if self.job.self_opponent else {})

    def restore(self, state: dict[str, np.ndarray]) -> None:
        if self.job.self_opponent:
            self.job.self_opponent.restore(under(SELF, state))
        super().restore(state)

    def store(self, weights: np.ndarray, path: Path) -> None:
        save(self.agent_with(weights), path, overwrite=True)
        if self.folder and path == self.folder.model:
            for name, figure in self.trainer.pictures(weights).items():
                with replacing(self.folder.path / name) as temporary:
                    figure.savefig(temporary)

    def store_job(self, folder: RunFolder) -> None:
        """With copies of the models that it was given, so that it can be resumed and repeated without them."""
        super().store_job(folder)
        for role, model in self.job.objects().items():
            if is_storable(model) and not folder.given_model(role).exists():
                save(model, folder.given_model(role))

    def from_format_1(self, leaders: Leaders) -> Leaders:
        """Its weights lack batch norm's statistics, and its validation against a model was two games."""
        leaders = tuple(replace(leader, weights=self.job.policy.completed(leader.weights)) for leader in leaders)
        if self.job.task.options.keys() == self.job.task.env_kwargs.keys():
            return leaders
        judged: Leaders = ()
        for leader in leaders:
            judged = self._ranking.challenged(judged, leader.weights)
        return judged

    @property
    def agent(self) -> Agent:
        """The champion so far."""
        return self.agent_with(self.leaders[0])

    def agent_with(self, weights: np.ndarray) -> Agent:
        assert self._result is not None
        job = self.job
        about = {name: value for name, value in job.record().items() if not name.startswith(("env_", "has_"))}
        about |= {"progress": asdict(self._result.progress), "findings": self.trainer.findings(weights)}
        return Agent(job.task, *job.policy.without_statistics(weights), about, self.trainer.budget or job.budget)
