"""A swarm around a module's weights, run by the same loop as every other training."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import nn

from neuro_agents.algorithms.base import Generation, State, Trainer
from neuro_agents.algorithms.evolution.base import MAX_POPULATION
from neuro_agents.algorithms.evolution.problem import GeneProblem
from neuro_agents.algorithms.evolution.swarm import ParticleSwarm, SwarmSettings, scales
from neuro_agents.algorithms.settings import Keep, LoopSettings, Positive
from neuro_agents.common.checked import checked
from neuro_agents.common.deadline import OutOfTimeError
from neuro_agents.fine_tuning.gauss_newton import QuadraticModel
from neuro_agents.fine_tuning.objective import Objective
from neuro_agents.fine_tuning.scoring import Data, Scorer
from neuro_agents.models.storage import plain, save
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.policies.networks import with_weights
from neuro_agents.runs.loop import Loop
from neuro_agents.runs.validation import Champion, Ranking
from neuro_envs import UsageError
from neuro_envs.devices import to_numpy


@checked
class DataSettings(LoopSettings, SwarmSettings):
    generations: Annotated[int, Field(ge=1)] | None = 30
    time_limit: Positive | None = None
    population: Annotated[int, Field(ge=2, le=MAX_POPULATION)] = 100
    """How many particles the swarm has. EvoTorch: `popsize`."""
    initial_scale: Positive = 0.03
    """How far the particles start from the model, as a fraction of the typical weight in each tensor."""
    gauss_newton: bool | None = None
    """Draw the swarm to the blend of its particles that their outputs predict to be best, and to its `leaders` only
    after such a blend has failed. By default on, for 8 particles or more and a fitness of cross-entropy, squared error
    or a sum of these."""
    keep: Keep = 3


@dataclass(frozen=True)
class DataJob:
    original: nn.Module  # a copy of the caller's
    policy: ModulePolicy
    objective: Objective
    train: Data
    validation: Data
    seed: int
    device: str
    settings: DataSettings

    def module(self, weights: np.ndarray) -> nn.Module:
        """The caller's module, in its own type, device and mode, with these values for the tuned parameters."""
        return with_weights(self.original, self.policy.split(weights))

    def record(self) -> dict[str, Any]:
        """A resumed run must have the same, so it has a digest of the start and of the data in tensors."""
        digest = hashlib.blake2b(digest_size=12)
        for tensor in (*self.original.state_dict().values(), *(self.train.whole or ()), *(self.validation.whole or ())):
            digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
        return {
            "module": type(self.original).__name__,
            "weights_and_data": digest.hexdigest(),
            "fitness": self.objective.record(),
            "seed": self.seed,
            "device": self.device.partition(":")[0],
            "settings": plain(asdict(self.settings)),
        }


class DataProblem(GeneProblem):
    def __init__(self, job: DataJob, scorer: Scorer) -> None:
        origin = job.policy.origin()
        super().__init__(job, origin, scales(job.policy, origin))
        self._scorer = scorer
        self.model: QuadraticModel | None = None  # to be fitted to the next population that is scored

    def score(self, weights: torch.Tensor) -> torch.Tensor:
        scores = self._scorer(weights, self.job.train, model=self.model)
        self.steps += scores.examples * len(weights)
        return scores.fitness.float()


class GaussNewtonSwarm(ParticleSwarm):
    """Is drawn to the best blend of its particles.

    A blend that beats no earlier position shows that they are too far apart for the prediction. The swarm then takes
    one step towards its leaders, which draws it together.
    """

    problem: DataProblem
    _blend: torch.Tensor | None = None

    def _attractor(self) -> torch.Tensor:
        return super()._attractor() if self._blend is None else self._blend

    def _score(self, positions: torch.Tensor) -> torch.Tensor:
        model = QuadraticModel(self.problem.job.objective.measures, positions)
        self.problem.model = model
        scores = super()._score(positions)
        has_failed = self._blend is not None and scores[0] <= self.best_scores.max()  # the first particle tried it
        self._blend = None if has_failed else model.best_blend()
        return scores

    def state(self) -> dict[str, torch.Tensor]:
        return super().state() | ({} if self._blend is None else {"blend": self._blend})

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        if "blend" in state:
            self._blend = torch.tensor(state["blend"], device=self.positions.device).reshape(self.best.shape)


class DataTrainer(Trainer):
    def __init__(self, job: DataJob, scorer: Scorer) -> None:
        self.problem = DataProblem(job, scorer)
        swarm = GaussNewtonSwarm if job.settings.gauss_newton else ParticleSwarm
        self.search = swarm(self.problem, job.settings.population, job.settings)

    def step(self) -> Generation:
        self.problem.steps = 0
        self.search.step()
        best = float(self.search.best_scores.max())
        mean = float(self.search.scores.mean())
        return Generation(to_numpy(self.problem.weights(self.search.best)), best, mean, self.problem.steps)

    def unfinished(self, error: OutOfTimeError) -> Generation:
        return Generation(to_numpy(self.problem.origin), None, None, 0)

    def state(self) -> State:
        return {**self.search.state(), "generator": self.problem.generator.get_state()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.search.restore(state)
        self.problem.generator.set_state(torch.tensor(state["generator"]))


class DataValidation(Ranking):
    def __init__(self, job: DataJob, scorer: Scorer, data: Data) -> None:
        super().__init__(job.settings.keep)
        self._scorer = scorer
        self._data = data
        self._device = job.device

    def judge(self, weights: np.ndarray, bar: float = -np.inf) -> Champion:
        scores = self._scorer(torch.tensor(weights[None], device=self._device), self._data, with_accuracy=True)
        if not scores.fitness.isfinite().all():
            raise UsageError("a fitness is NaN or infinite: check the data and the fitness function")
        fitness = float(scores.fitness)
        return Champion(weights, fitness, fitness, None if scores.accuracy is None else float(scores.accuracy), False)


class Tuning(Loop):
    job: DataJob

    def build(self) -> tuple[Trainer, Ranking, np.ndarray]:
        job = self.job
        self.scorer = Scorer(job.policy, job.objective, job.train, job.device)
        return DataTrainer(job, self.scorer), DataValidation(job, self.scorer, job.validation), job.policy.origin()

    def store(self, weights: np.ndarray, path: Path) -> None:
        save(self.job.module(weights), path, overwrite=True)
