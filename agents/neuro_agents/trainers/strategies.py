"""EvoTorch's evolution strategies. Each moves one centre, which is its candidate and all that a resume keeps."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import torch
from evotorch.algorithms import CMAES, PGPE, SNES
from pydantic import Field

from neuro_agents.checked import checked
from neuro_agents.trainers.evolution import MAX_POPULATION, EvolutionSettings, EvolutionTrainer, genes_and_scores
from neuro_agents.training.job import Job
from neuro_agents.training.settings import Positive, Rate
from neuro_envs.core.compiler import Array

FULL_COVARIANCE_UP_TO = 2_000  # weights; beyond that, CMA-ES keeps only the diagonal


@checked
class StrategySettings(EvolutionSettings):
    noise: Positive = 0.5  # the standard deviation of the first samples around the centre


@checked
class PgpeSettings(StrategySettings):
    population: Annotated[int, Field(ge=4, le=MAX_POPULATION, multiple_of=2)] = 256
    learning_rate: Positive = 0.1  # Adam's
    noise_learning_rate: Rate = 0.1
    weight_decay: Rate = 0  # the part of the centre that each generation removes


class StrategyTrainer(EvolutionTrainer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._begin(self.problem.generate_values(1)[0])

    def _begin(self, centre: torch.Tensor) -> None:
        self.centre = centre
        self.search = self.algorithm(
            popsize=self.settings.population, stdev_init=self.settings.noise, center_init=centre
        )

    @abstractmethod
    def algorithm(self, **common: Any) -> Any: ...

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        self.search.step()
        self.centre = torch.as_tensor(self.search.status["center"]).as_subclass(torch.Tensor).clone()
        return self.centre, genes_and_scores(self.search.population)[1]

    def state(self) -> dict[str, Array]:
        return super().state() | {"centre": self.centre}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self._begin(self.tensor(state["centre"]).reshape(self.centre.shape))


class DecayingAdam:
    """An optimiser as EvoTorch's strategies call it, with the decoupled weight decay of AdamW."""

    def __init__(self, centre: torch.Tensor, rate: float, decay: float) -> None:
        self._centre = centre.clone()
        self._adam = torch.optim.AdamW([self._centre], rate, weight_decay=decay / rate, maximize=True)

    def ascent(self, gradient: torch.Tensor) -> torch.Tensor:
        before, self._centre.grad = self._centre.clone(), gradient
        self._adam.step()
        return self._centre - before


class PgpeTrainer(StrategyTrainer):
    Settings = PgpeSettings

    def algorithm(self, **common: Any) -> Any:
        settings = self.settings
        return PGPE(
            self.problem,
            optimizer=DecayingAdam(self.centre, settings.learning_rate, settings.weight_decay),
            center_learning_rate=settings.learning_rate,
            stdev_learning_rate=settings.noise_learning_rate,
            **common,
        )


class SnesTrainer(StrategyTrainer):
    Settings = StrategySettings

    def algorithm(self, **common: Any) -> Any:
        return SNES(self.problem, **common)


class LeanCmaes(CMAES):
    def update_C(self, zs: torch.Tensor, ys: torch.Tensor, assigned_weights: torch.Tensor, h_sig: torch.Tensor) -> None:
        """The samples' term as one matrix product. EvoTorch builds a matrix for each, which takes gigabytes."""
        if self.separable:
            return super().update_C(zs, ys, assigned_weights, h_sig)
        super().update_C(zs[:0], ys[:0], assigned_weights[:0], h_sig)
        shrunk = assigned_weights * zs.shape[1] / zs.square().sum(1)  # active CMA-ES, for the negative weights
        weights = assigned_weights.where(assigned_weights > 0, shrunk) if self.active else assigned_weights
        self.C: torch.Tensor = self.C.addmm(ys.T * weights, ys, alpha=float(self.c_mu))
        return None


class CmaesTrainer(StrategyTrainer):
    Settings = StrategySettings

    def algorithm(self, **common: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "To copy construct")  # EvoTorch's own call of torch.tensor
            return LeanCmaes(self.problem, separable=self.policy.size > FULL_COVARIANCE_UP_TO, **common)
