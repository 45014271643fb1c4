"""A particle swarm around a trained agent's weights, with its return as the fitness."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from neuro_agents.algorithms.base import State
from neuro_agents.algorithms.evolution.base import MAX_POPULATION, EvolutionSettings, EvolutionTrainer
from neuro_agents.algorithms.evolution.swarm import ParticleSwarm, SwarmSettings, scales
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.settings import Count, Keep, Positive
from neuro_agents.common.checked import checked


@checked
class PsoSettings(EvolutionSettings, SwarmSettings):
    population: Annotated[int, Field(ge=4, le=MAX_POPULATION)] = 32
    episodes: Count = 32
    initial_scale: Positive = 0.05
    """How far the particles start from the model, as a fraction of the typical weight in each tensor."""
    keep: Keep = 3


class PsoTrainer(EvolutionTrainer):
    Settings = PsoSettings

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.problem.spread = self.tensor(scales(self.policy, job.first_weights(), self.settings.layers))
        self.search = ParticleSwarm(self.problem, self.settings.population, self.settings, noisy=True)

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        self.search.step()
        return self.search.best, self.search.scores

    def population(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.search.positions, self.search.scores

    def state(self) -> State:
        return super().state() | self.search.state() | {"spread": self.problem.spread}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self.problem.spread = self.tensor(state["spread"])
        self.search.restore(state)
