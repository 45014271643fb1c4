"""What the evolutionary trainers share: an EvoTorch problem that plays a population."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from evotorch import Problem, SolutionBatch
from pydantic import Field

from neuro_agents.algorithms.base import Generation, State, Trainer
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Count, Positive, Rate, Settings, weigh_losses
from neuro_agents.common.checked import checked
from neuro_agents.common.deadline import OutOfTimeError, seconds_left, time_allowed
from neuro_agents.common.seeds import derive
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_agents.policies import Policy
from neuro_agents.policies.threads import threads_for
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.rollout import consecutive_seeds
from neuro_envs.devices import to_numpy

logging.getLogger("evotorch").setLevel(logging.WARNING)  # it prints four lines for every problem

MAX_POPULATION = 2**20
MAX_GENES = 2**29  # of the whole population: 2 GB, of which a generation holds several copies
SCOUTED = 32  # episodes that the candidate plays for each one that the population will
MAX_EPISODES = 2**28  # in one generation


@checked
class EvolutionSettings(Settings):
    population: Annotated[int, Field(ge=4, le=MAX_POPULATION)] = 256
    """How many networks a generation has. EvoTorch: `popsize`."""
    episodes: Count = 8
    """How many episodes each network plays in a generation. All play the same ones. EvoTorch: `num_episodes`."""
    rematches: Rate = 0
    """The fraction of training episodes that are hard cases. The last generation's best network plays 32 times the
    usual number of episodes, and those that it scores worst on are reused."""
    initial_scale: Positive = 1.0
    """The standard deviation of the first random weights. 1 is the usual scale for a layer, `1 / sqrt(inputs)`.
    Mutation and noise use the same unit."""


class GeneProblem(Problem):
    """Maximise `score`. Weights are `origin + spread * genes`, so every gene has the same scale."""

    def __init__(self, job: Any, origin: np.ndarray, spread: np.ndarray) -> None:
        _check_total(job.settings.population, len(origin), "weights", MAX_GENES)
        super().__init__(
            "max",
            solution_length=len(origin),
            initial_bounds=(-1, 1),
            dtype=torch.float32,
            device=job.device,
            seed=derive(job.seed, "operators"),
            store_solution_stats=False,
        )
        self.job = job
        self.rounds = 0
        self.steps = 0
        self.origin, self.spread = (torch.tensor(values, device=job.device) for values in (origin, spread))

    def score(self, weights: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def weights(self, genes: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(self.origin, self.spread, genes)

    def random_genes(self, count: int) -> torch.Tensor:
        shape = (count, len(self.origin))
        return torch.randn(shape, generator=self.generator, device=self.device).mul_(self.job.settings.initial_scale)

    def _fill(self, values: torch.Tensor) -> None:
        values[:] = self.random_genes(len(values))
        if self.origin.any():  # the caller's own weights take part
            values[0] = 0

    def evaluate(self, batch: SolutionBatch) -> None:
        """A batch that has its scores keeps them: the genetic algorithm asks again after a resume."""
        if batch.access_evals().isnan().any():
            super().evaluate(batch)

    def _evaluate_batch(self, batch: SolutionBatch) -> None:
        self.rounds += 1
        scores = self.score(self.weights(batch.access_values(keep_evals=True)))
        if not scores.isfinite().all():
            raise UsageError("a fitness is NaN or infinite: check the rewards, or the data and fitness function")
        batch.set_evals(scores)


def _check_total(population: int, each: int, what: str, limit: int) -> None:
    if population * each > limit:
        raise UsageError(f"{population:,} networks with {each:,} {what} each pass the limit of {limit:,} in all")


def _evaluators(tasks: list[Task], policy: Policy, device: str) -> list[Evaluator]:
    return [Evaluator(task, policy, device) for task in tasks]


def _play(
    evaluators: list[Evaluator], k: int, weights: np.ndarray, seeds: np.ndarray, seconds: float = np.inf
) -> tuple[np.ndarray, int]:
    """On a worker."""
    with time_allowed(seconds):
        played = evaluators[k].on_seeds(np.array(weights), np.array(seeds))  # Ray's arrays are read-only
    return to_numpy(played.returns), int(played.steps.sum())


class PlayProblem(GeneProblem):
    """The score is the mean return."""

    def __init__(self, job: Job, policy: Policy) -> None:
        _check_total(job.settings.population, job.settings.episodes, "episodes", MAX_EPISODES)
        super().__init__(job, job.first_weights(), policy.spread())
        self.candidate = self.origin  # the last generation's
        self.evaluators = _evaluators(job.training_tasks(), policy, job.device)
        self.evaluators[0].warm_up()
        if job.cluster:
            self._map = job.cluster.start(partial(_evaluators, job.training_tasks(), policy, job.cluster.device))
            list(self._map(_play, [(0, policy.origin()[None], consecutive_seeds(0, 1))] * job.cluster.workers))

    def _play(self, k: int, weights: torch.Tensor, seeds: np.ndarray) -> tuple[torch.Tensor, int]:
        """The returns (networks, episodes) on evaluator `k`, and the steps in all."""
        if not self.job.cluster:
            played = self.evaluators[k].on_seeds(weights, seeds)
            return torch.as_tensor(played.returns), int(played.steps.sum())
        group = self.evaluators[k].inseparable(len(seeds))
        genomes = to_numpy(weights)
        size = group * -(-len(weights) // (group * self.job.cluster.workers))
        calls = [(k, genomes[row : row + size], seeds, seconds_left()) for row in range(0, len(weights), size)]
        returns, steps = zip(*self._map(_play, calls), strict=True)
        return torch.as_tensor(np.concatenate(returns), device=self.device), sum(steps)

    def score(self, weights: torch.Tensor) -> torch.Tensor:
        settings = self.job.settings
        scores = []
        for k, evaluator in enumerate(self.evaluators):
            returns, steps = self._play(
                k, weights, self._seeds(evaluator, derive(self.job.seed, "training", self.rounds, k))
            )
            self.steps += steps
            scores.append(weigh_losses(returns, settings.loss_cost).mean(1))
        return torch.stack(scores).mean(0)

    def _seeds(self, evaluator: Evaluator, first: int) -> np.ndarray:
        """A rare mistake costs too little for selection to notice, unless its episodes are sought out."""
        episodes = -(-self.job.settings.episodes // len(self.evaluators))
        rematches = round(self.job.settings.rematches * episodes) if self.rounds > 1 else 0
        seeds = consecutive_seeds(first, episodes)
        if rematches:
            scouted = evaluator.play(self.candidate[None], SCOUTED * episodes, first + episodes)
            self.steps += int(scouted.steps.sum())
            seeds[:rematches] = first + episodes + to_numpy(scouted.returns)[0].argsort(kind="stable")[:rematches]
        return seeds


class EvolutionTrainer(Trainer):
    """A subclass supplies `evolve`, and adds to `state` what its algorithm remembers."""

    uses_workers = True
    problem_class = PlayProblem
    search: Any  # EvoTorch's algorithm

    def __init__(self, job: Job) -> None:
        self.settings = job.settings
        self.policy = job.policy
        self.problem = self.problem_class(job, self.policy)

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        if job.task.has_vector_form and not job.task.game:
            return {"rematches": Override(f"{job.task.name} takes one seed for all episodes, so none can be replayed")}
        return {}

    @abstractmethod
    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Run one generation. Returns the candidate's genes and the population's scores."""

    def population(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The last generation's genes and scores."""
        return genes_and_scores(self.search.population)

    def sample(self, count: int) -> tuple[np.ndarray, list[float]]:
        genes, scores = self.population()
        ranks = torch.linspace(0, 1, min(count, len(scores))).square() * (len(scores) - 1)  # most from the top
        ranks = ranks.long().maximum(torch.arange(len(ranks)))
        chosen = scores.argsort(descending=True, stable=True)[ranks.to(scores.device)]
        return to_numpy(self.problem.weights(genes[chosen])), scores[chosen].tolist()

    def step(self) -> Generation:
        self.problem.steps = 0
        with threads_for(self.policy):
            genes, scores = self.evolve()
            best = float(scores.max())
            mean = float(scores.mean())
            self.problem.candidate = self.problem.weights(genes)
            return Generation(to_numpy(self.problem.candidate), best, mean, self.problem.steps)

    def unfinished(self, error: OutOfTimeError) -> Generation:
        weights = to_numpy(self.problem.origin) if error.best_weights is None else error.best_weights
        return Generation(weights, None, None, self.problem.steps + error.steps)

    def state(self) -> State:
        problem = self.problem
        return {
            "origin": problem.origin,
            "candidate": problem.candidate,
            "generator": problem.generator.get_state(),
            "rounds": np.array(problem.rounds),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.problem.origin.copy_(self.tensor(state["origin"]))
        self.problem.candidate = self.tensor(state["candidate"])
        self.problem.generator.set_state(torch.tensor(state["generator"]))
        self.problem.rounds = int(state["rounds"])

    def tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, device=self.problem.device)


def genes_and_scores(batch: SolutionBatch) -> tuple[torch.Tensor, torch.Tensor]:
    return batch.access_values(keep_evals=True), batch.access_evals(0)
