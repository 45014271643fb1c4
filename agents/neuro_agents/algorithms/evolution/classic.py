"""The genetic algorithm of Dion Beetson's tutorial: nine networks on one fixed course."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import torch
from evotorch import SolutionBatch
from evotorch.operators import CopyingOperator
from pydantic import Field

from neuro_agents.algorithms.base import Generation, State
from neuro_agents.algorithms.evolution.base import SearchSettings, genes_and_scores
from neuro_agents.algorithms.evolution.ga import GeneticTrainer
from neuro_agents.algorithms.evolution.operators import as_batch, cross_at_one_point, mutate
from neuro_agents.algorithms.evolution.problem import Problem
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Count, OneOrMore, Positive, Rate
from neuro_agents.common.checked import checked
from neuro_agents.common.seeds import derive
from neuro_agents.models import original_json
from neuro_agents.policies import DensePolicy, Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.network import Activation, Network

INHERITED = 0.95  # of the next worse network's fitness


@checked
class ClassicSettings(SearchSettings):
    population: Annotated[int, Field(ge=2, le=10_000)] = 9
    episodes: Count = 1
    """How many courses each network plays. They stay the same for the whole run."""
    hidden: Annotated[tuple[Count], OneOrMore] = (original_json.HIDDEN,)
    activation: Activation = "sigmoid"
    restart_after: Count | None = None
    mutation_rate: Rate = 0.05
    """The chance that each weight of a child mutates."""
    mutation_scale: Positive = 0.5
    """The standard deviation of a mutation, in plain weights."""
    fresh: Rate = 0.1
    """The chance that a child is bred from the best network so far and a new random one."""


class FixedCourse(Problem):
    """Scores are progress, from 0 to 1. Genes are the weights themselves, in the order of the original's JSON."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        policy = job.policy
        json_order = [tensor.T.ravel() for tensor in policy.split(np.arange(policy.size)).values()]
        self._order = torch.tensor(np.concatenate(json_order).argsort(), device=job.device)
        self._seed = derive(job.seed, "training")
        with job.task.make() as env:
            env.reset()
            start = env.unwrapped.state  # type: ignore[attr-defined]
        self._first_section = start.section
        self._sections = start.length + 2

    def weights(self, genes: torch.Tensor) -> torch.Tensor:
        return self.origin + genes[..., self._order]

    def score(self, weights: torch.Tensor) -> torch.Tensor:
        played = self.evaluators[0].play(weights, self.job.settings.episodes, self._seed)
        returns, steps, passed = map(torch.as_tensor, played)
        self.steps += int(steps.sum())
        return ((self._first_section + returns) / self._sections).masked_fill(passed, 1).mean(1)


class OriginalBreeding(CopyingOperator):
    def __init__(self, problem: Problem, settings: ClassicSettings) -> None:
        super().__init__(problem)
        self._settings = settings
        self.best_genes = problem.make_zeros(problem.solution_length)
        self.best_score = problem.make_zeros(1)[0]

    def _do(self, batch: SolutionBatch) -> SolutionBatch:
        problem = self.problem
        settings = self._settings
        size = len(batch)
        genes, scores = genes_and_scores(batch)
        scores, ranking = scores.sort(descending=True, stable=True)
        if scores[0] > self.best_score:
            self.best_genes = genes[ranking[0]]
            self.best_score = scores[0]
        parents_a, parents_b = genes[ranking[pick_parents(scores, problem.make_uniform(2, size))]]
        children = cross_at_one_point(parents_a, parents_b, problem.generator)
        children = mutate(children, settings.mutation_rate, settings.mutation_scale, problem.generator)
        fresh = cross_at_one_point(self.best_genes.expand(size, -1), problem.random_genes(size), problem.generator)
        return as_batch(problem, fresh.where(problem.make_uniform(size, 1) < settings.fresh, children))


def pick_parents(progress: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
    """Ranks, for `progress` sorted best first: fitnesses are subtracted from each draw until it is used up.

    The fitnesses do not sum to 1, so the best network is picked nearly always once it gets anywhere.
    """
    fitnesses = progress.tolist()
    for rank in reversed(range(len(fitnesses) - 1)):
        fitnesses[rank] += INHERITED * fitnesses[rank + 1]
    return torch.searchsorted(progress.new_tensor(fitnesses).cumsum(0), draws).clamp(max=len(progress) - 1)


class ClassicTrainer(GeneticTrainer):
    Settings = ClassicSettings  # type: ignore[assignment]
    problem_class = FixedCourse
    scores_episodes = False  # its fitness is the original's
    uses_workers = False  # nine networks on one course

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        if task.env_kwargs.get("observation") != "classic":
            raise UsageError("the classic algorithm is for the jump-runner, with the classic observation")
        sizes = (original_json.INPUTS, *settings.hidden, original_json.OUTPUTS)
        return brought or DensePolicy(Network(sizes, settings.activation, "binary", bias=False))

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        later_ideas = ["rematches", "horizon", "scouting", "averaging", "restart_after", "recurrent"]
        return dict.fromkeys(later_ideas, Override("classic is the original's algorithm, as it is"))

    def breeder(self) -> CopyingOperator:
        self._breeding = OriginalBreeding(self.problem, self.settings)
        return self._breeding

    def step(self) -> Generation:
        generation = super().step()
        return generation._replace(finished=generation.best == 1)  # from here on the original only copies it

    def state(self) -> State:
        return super().state() | {"best_genes": self._breeding.best_genes, "best_score": self._breeding.best_score}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self._breeding.best_genes = self.tensor(state["best_genes"])
        self._breeding.best_score = self.tensor(state["best_score"])
