"""A caller's own algorithm, run like ours: `make(problem)` gives an EvoTorch searcher, or `ask()` and `tell()`."""

import zlib
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from neuro_agents.algorithms.base import State
from neuro_agents.algorithms.evolution.base import EvolutionSettings, EvolutionTrainer
from neuro_agents.algorithms.evolution.problem import Problem
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.common.deadline import time_allowed
from neuro_agents.common.seeds import seeded_for
from neuro_envs import UsageError
from neuro_envs.devices import to_numpy


class RecordingProblem(Problem):
    """Notes what it has scored. After a resume it first gives the recorded scores again, without playing."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.scored: list[tuple[torch.Tensor, torch.Tensor]] = []  # genes and scores, in this generation
        self.record: list[tuple[int, np.ndarray]] = []  # a checksum of the genes, and the scores, of every round
        self.to_replay: deque[tuple[int, np.ndarray]] = deque()

    def fitness_of(self, genes: torch.Tensor) -> torch.Tensor:
        checksum = zlib.crc32(to_numpy(genes[-1]).tobytes())
        if self.to_replay:
            recorded_checksum, recorded_scores = self.to_replay.popleft()
            if (recorded_checksum, len(recorded_scores)) != (checksum, len(genes)):
                raise UsageError(
                    "this run cannot resume, as its algorithm now proposes other solutions than it did: "
                    "give the same algorithm, and seed its random numbers"
                )
            scores = torch.tensor(recorded_scores, device=self.device)
        else:
            scores = super().fitness_of(genes)
        self.record.append((checksum, to_numpy(scores).copy()))
        self.scored.append((genes.clone(), scores.clone()))
        return scores


class CustomTrainer(EvolutionTrainer):
    """The caller's object cannot be stored. So a resume replays the run's scores to a new one, which takes no games."""

    Settings = EvolutionSettings
    problem_class = RecordingProblem
    problem: RecordingProblem

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        return super().overrides(job) | {"population": Override("your algorithm decides how many solutions there are")}

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert job.make_searcher is not None
        self.search = job.make_searcher(self.problem)
        self._asks = hasattr(self.search, "ask") and hasattr(self.search, "tell")
        if not self._asks and not hasattr(self.search, "step"):
            raise UsageError(
                f"{job.algo} must return an EvoTorch searcher, or an object with ask() and tell(solutions, fitness), "
                f"not {type(self.search).__name__}"
            )
        self._sign = -1 if type(self.search).__module__.startswith("cma.") else 1  # pycma minimises
        self._generations = 0
        self._stored: Mapping[str, np.ndarray] | None = None  # a checkpoint that has not been replayed yet

    def _search_step(self) -> None:
        self.problem.scored.clear()
        self._generations += 1
        if self._asks:
            solutions = self.search.ask()
            self.search.tell(solutions, self._sign * self.problem(solutions))
        else:
            self.search.step()
        if not self.problem.scored:
            raise UsageError("your algorithm took a step without scoring any solution on its problem")

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        if self._stored:
            self._replay(self._stored)
        self._search_step()
        genes, scores = self.population()
        status: Any = getattr(self.search, "status", {})
        if not self._asks and "center" in status:  # an evolution strategy's centre is better than its samples
            return torch.as_tensor(status["center"]).as_subclass(torch.Tensor).clone(), scores
        return genes[scores.argmax()], scores

    def population(self) -> tuple[torch.Tensor, torch.Tensor]:
        genes, scores = zip(*self.problem.scored, strict=True)
        return torch.cat(genes), torch.cat(scores)

    def state(self) -> State:
        if self._stored:
            return dict(self._stored)
        record = self.problem.record
        rounds = len(record)
        return super().state() | {
            "generations": np.array(self._generations),
            "checksums": lambda: np.array([checksum for checksum, _ in record[:rounds]]),
            "sizes": lambda: np.array([len(scores) for _, scores in record[:rounds]]),
            "scores": lambda: np.concatenate([scores for _, scores in record[:rounds]]),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._stored = state

    def _replay(self, state: Mapping[str, np.ndarray]) -> None:
        job = self.problem.job
        scores = np.split(state["scores"], state["sizes"].cumsum()[:-1])
        self.problem.to_replay.extend(
            [*zip(state["checksums"].tolist(), scores, strict=True)][len(self.problem.record) :]
        )
        with time_allowed(np.inf):
            for generation in range(1, int(state["generations"]) + 1):
                with seeded_for(job, "training", generation):
                    self._search_step()
        super().restore(state)
        self._stored = None
