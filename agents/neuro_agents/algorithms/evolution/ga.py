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
from neuro_agents.algorithms.evolution.base import SearchSettings, SearchTrainer, genes_and_scores
from neuro_agents.algorithms.evolution.operators import cross_at_one_point, cross_uniformly, mutate, tournament_winners
from neuro_agents.algorithms.evolution.problem import Problem
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.settings import Positive, Rate
from neuro_agents.common.checked import checked

EVOTORCH_CROSSOVERS = {"one-point": OnePointCrossOver, "sbx": partial(SimulatedBinaryCrossOver, eta=8)}
Part = Annotated[float, Field(ge=0, le=0.4)]


@checked
class GeneticSettings(SearchSettings):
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
        self._elites = max(round(settings.elite * size), int(settings.elite > 0))
        self._fresh = int(settings.fresh * size)
        self._children = size - self._elites - self._fresh

    def _do(self, batch: SolutionBatch) -> SolutionBatch:
        problem: Problem = self.problem
        settings = self._settings
        genes, scores = genes_and_scores(batch)
        ranking = scores.argsort(descending=True, stable=True)
        bred = problem.generate_batch(len(batch), empty=True)  # filled in place, as a population can take gigabytes
        values = bred.access_values().set_(problem.empty_rows(len(batch)))
        elites, children, fresh = values.split([self._elites, self._children, self._fresh])
        torch.index_select(genes, 0, ranking[: self._elites], out=elites)
        self._cross(batch, children)
        mutate(children, settings.mutation_rate, settings.mutation_scale, problem.generator)
        fresh.copy_(cross_at_one_point(problem.random_genes(self._fresh), genes[ranking[:1]], problem.generator))
        return bred

    def _cross(self, batch: SolutionBatch, children: torch.Tensor) -> None:
        problem = self.problem
        settings = self._settings
        parents = len(children) + len(children) % 2
        if settings.crossover == "uniform":
            pairs = tournament_winners(problem, batch, settings.tournament, parents).view(2, -1)
            cross_uniformly(genes_and_scores(batch)[0], pairs, children, problem.generator)
        else:
            cross = EVOTORCH_CROSSOVERS[settings.crossover]
            crossed = cross(problem, tournament_size=settings.tournament, num_children=parents)(batch)
            children.copy_(crossed.access_values()[: len(children)])


class GeneticTrainer(SearchTrainer):
    Settings = GeneticSettings

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.problem.keeps_scores = True  # EvoTorch asks again for those of its first population, also after a resume
        self.restart()

    def restart(self) -> None:
        self._is_scored = False
        self.search = GeneticAlgorithm(
            self.problem, popsize=self.settings.population, operators=[self.breeder()], elitist=False, re_evaluate=False
        )

    def breeder(self) -> CopyingOperator:
        return NextGeneration(self.problem, self.settings)

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        if self._is_scored:
            self.search.step()
        else:  # the random population is the first generation
            self.problem.evaluate(self.search.population)
            self._is_scored = True
        genes, scores = genes_and_scores(self.search.population)
        return genes[scores.argmax()], scores

    def state(self) -> State:
        genes, scores = genes_and_scores(self.search.population)
        return super().state() | {"genes": genes, "scores": scores}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self.search.population.set_values(self.tensor(state["genes"]))
        self.search.population.set_evals(self.tensor(state["scores"]))
        self._is_scored = True
