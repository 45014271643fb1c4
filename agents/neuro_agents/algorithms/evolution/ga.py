"""The genetic algorithm."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from evotorch import SolutionBatch
from evotorch.algorithms import GeneticAlgorithm
from evotorch.operators import CopyingOperator, OnePointCrossOver, SimulatedBinaryCrossOver
from pydantic import Field

from neuro_agents.algorithms.base import State
from neuro_agents.algorithms.evolution.base import EvolutionSettings, EvolutionTrainer, genes_and_scores
from neuro_agents.algorithms.evolution.operators import UniformCrossOver, as_batch, cross_at_one_point, mutate
from neuro_agents.algorithms.evolution.problem import Problem
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.settings import Positive, Rate
from neuro_agents.common.checked import checked

CROSSOVERS = {
    "one-point": OnePointCrossOver,
    "uniform": UniformCrossOver,
    "sbx": partial(SimulatedBinaryCrossOver, eta=8),
}
Part = Annotated[float, Field(ge=0, le=0.4)]


@checked
class GeneticSettings(EvolutionSettings):
    tournament: Annotated[int, Field(ge=1, le=256)] = 8
    """Each parent is the best of so many networks drawn at random. More means harsher selection. EvoTorch:
    `tournament_size`."""
    crossover: Literal["one-point", "uniform", "sbx"] = "uniform"
    """How two parents are mixed: `uniform` takes each weight from either, `one-point` cuts both at one place, and
    `sbx` (simulated binary crossover) blends them."""
    mutation_rate: Rate = 0.1
    """The chance that each weight of a child mutates. EvoTorch: `mutation_probability`."""
    mutation_scale: Positive = 0.5
    """The standard deviation of a mutation. EvoTorch: `mutation_stdev`."""
    elite: Part = 0.05
    """The fraction of the population, the best, that goes on to the next generation unchanged."""
    fresh: Part = 0.05
    """The fraction of the population that is bred from the best network and a new random one."""


class NextGeneration(CopyingOperator):
    """Elites, children and newcomers, as one batch, so that all are scored together on the same episodes.

    EvoTorch's own elitism would either keep the elites' scores from other episodes, or score twice as many.
    """

    def __init__(self, problem: Problem, settings: GeneticSettings) -> None:
        super().__init__(problem)
        self._settings = settings
        size = settings.population
        self._elites = max(round(settings.elite * size), settings.elite > 0)
        self._fresh = int(settings.fresh * size)
        self._children = size - self._elites - self._fresh
        even = self._children + self._children % 2
        self._cross = CROSSOVERS[settings.crossover](problem, tournament_size=settings.tournament, num_children=even)

    def _do(self, batch: SolutionBatch) -> SolutionBatch:
        problem = self.problem
        settings = self._settings
        genes, scores = genes_and_scores(batch)
        ranking = scores.argsort(descending=True, stable=True)
        children = self._cross(batch).access_values()[: self._children]
        children = mutate(children, settings.mutation_rate, settings.mutation_scale, problem.generator)
        fresh = cross_at_one_point(problem.random_genes(self._fresh), genes[ranking[:1]], problem.generator)
        return as_batch(problem, genes[ranking[: self._elites]], children, fresh)


class GeneticTrainer(EvolutionTrainer):
    Settings = GeneticSettings

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.problem.keeps_scores = True  # EvoTorch asks again for those of its first population, also after a resume
        self.search = GeneticAlgorithm(
            self.problem, popsize=self.settings.population, operators=[self.breeder()], elitist=False, re_evaluate=False
        )

    def breeder(self) -> CopyingOperator:
        return NextGeneration(self.problem, self.settings)

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        if self.problem.rounds:
            self.search.step()
        else:  # the random population is the first generation
            self.problem.evaluate(self.search.population)
        genes, scores = genes_and_scores(self.search.population)
        return genes[scores.argmax()], scores

    def state(self) -> State:
        genes, scores = genes_and_scores(self.search.population)
        return super().state() | {"genes": genes, "scores": scores}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self.search.population.set_values(self.tensor(state["genes"]))
        self.search.population.set_evals(self.tensor(state["scores"]))
