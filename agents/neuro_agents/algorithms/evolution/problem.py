"""Playing a game as an EvoTorch problem: for our algorithms, and as `na.Problem` for yours."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import evotorch
import numpy as np
import torch
from evotorch import SolutionBatch

from neuro_agents.agent import Agent
from neuro_agents.algorithms.fitness import Fitness, shaped
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.common.deadline import seconds_left, time_allowed
from neuro_agents.common.seeds import derive
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_agents.policies import Policy
from neuro_agents.policies.threads import threads_for
from neuro_agents.task import Env, Task
from neuro_envs import UsageError
from neuro_envs.core.rollout import Episodes, consecutive_seeds
from neuro_envs.devices import to_numpy

logging.getLogger("evotorch").setLevel(logging.WARNING)  # it prints four lines for every problem

MAX_GENES = 2**29  # of the whole population: 2 GB, of which a generation holds several copies
MAX_EPISODES = 2**28  # in one generation
SCOUTED = 32  # for `rematches`: episodes that the candidate plays for each one that the population will
PROBLEM_SETTINGS = ("hidden", "activation", "recurrent", "convolutions", "episodes", "opponents", "loss_cost")


class GeneProblem(evotorch.Problem):
    """Maximise `score`. Weights are `origin + spread * genes`, so every gene has the same scale."""

    keeps_scores = False  # a batch that has all its scores is not scored again

    def __init__(self, job: Any, origin: np.ndarray, spread: np.ndarray, tracks_best: bool = False) -> None:
        _check_total(job.settings.population, len(origin), "weights", MAX_GENES)
        super().__init__(
            "max",
            solution_length=len(origin),
            initial_bounds=(-1, 1),
            dtype=torch.float32,
            device=job.device,
            seed=derive(job.seed, "operators"),
            store_solution_stats=tracks_best,
        )
        self.job = job
        self.rounds = 0  # populations scored so far
        self.steps = 0
        self.origin = torch.tensor(origin, device=job.device)
        self.spread = torch.tensor(spread, device=job.device)

    def score(self, weights: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def weights(self, genes: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(self.origin, self.spread, genes)

    def random_genes(self, count: int) -> torch.Tensor:
        shape = (count, len(self.origin))
        return torch.randn(shape, generator=self.generator, device=self.device).mul_(self.job.settings.initial_scale)

    def fitness_of(self, genes: torch.Tensor) -> torch.Tensor:
        """Score a population in a new round."""
        self.rounds += 1
        scores = self.score(self.weights(genes))
        if not scores.isfinite().all():
            raise UsageError("a fitness is NaN or infinite: check the rewards, or the data and fitness function")
        return scores

    def _fill(self, values: torch.Tensor) -> None:
        values[:] = self.random_genes(len(values))
        if self.origin.any():  # the caller's own weights take part
            values[0] = 0

    def evaluate(self, batch: Any) -> None:
        if not self.keeps_scores or batch.access_evals().isnan().any():
            super().evaluate(batch)

    def _evaluate_batch(self, batch: SolutionBatch) -> None:
        batch.set_evals(self.fitness_of(batch.access_values(keep_evals=True)))


def _check_total(population: int, each: int, what: str, limit: int) -> None:
    if population * each > limit:
        raise UsageError(f"{population:,} networks with {each:,} {what} each pass the limit of {limit:,} in all")


class Problem(GeneProblem):
    """An environment and a network as a function to maximise. Call it, or give it to an EvoTorch algorithm.

    A solution is a vector of `solution_length` numbers. One drawn from N(0, 1) is a sensibly scaled network; with a
    `policy`, zeros are that module's own weights. Each call plays all its solutions on the same new episodes.
    Further keywords are the settings `hidden`, `activation`, `recurrent`, `convolutions`, `episodes`, `opponents`
    and `loss_cost`.
    """

    def __init__(
        self,
        env: Env | Job,
        *,
        policy: Any = None,
        seed: int = 0,
        env_kwargs: Mapping[str, Any] | None = None,
        fitness: Fitness | None = None,
        device: Any = "cpu",
        **settings: Any,
    ) -> None:
        self._is_standalone = not isinstance(env, Job)
        if isinstance(env, Job):
            job = env
        else:
            for name in settings.keys() - PROBLEM_SETTINGS:
                raise UsageError(f"{name!r} is no setting of a Problem; there are {', '.join(PROBLEM_SETTINGS)}")
            plain_return = {"loss_cost": 1, "opponents": ()}
            job = plan_job(env, Problem, seed, device, env_kwargs, plain_return | settings, policy, fitness=fitness)
        _check_total(job.settings.population, job.settings.episodes, "episodes", MAX_EPISODES)
        super().__init__(job, job.first_weights(), job.policy.spread(), tracks_best=job.make_searcher is not None)
        self.candidate = self.origin  # the last generation's
        self.evaluators = _evaluators(job.training_tasks(), job.policy, job.device)
        for evaluator in self.evaluators:
            evaluator.warm_up()
        if job.cluster:
            self._map = job.cluster.start(partial(_evaluators, job.training_tasks(), job.policy, job.cluster.device))
            list(self._map(_play_on_worker, [(0, job.policy.origin()[None], np.zeros(1, int))] * job.cluster.workers))

    def __call__(self, solutions: Any) -> Any:
        """The fitness of each row of `solutions`, or of a single solution. NumPy gives NumPy, and torch gives torch."""
        genes = self._as_genes(solutions)
        with threads_for(self.job.policy):
            scores = self.fitness_of(genes.reshape(-1, self.solution_length))
        return _like(solutions, scores.reshape(genes.shape[:-1]))

    def play(self, solutions: Any) -> Episodes:
        """The `returns`, `steps`, `successes` and `stats` of new episodes, each of shape (solutions, episodes)."""
        genes = self._as_genes(solutions).reshape(-1, self.solution_length)
        self.rounds += 1
        with threads_for(self.job.policy):
            played = Episodes.joined(self._play(self.weights(genes)), axis=1)
        return played.map(lambda array: _like(solutions, torch.as_tensor(array)))

    def agent(self, solution: Any) -> Agent:
        """One solution as an agent, to evaluate, watch or save."""
        genes = self._as_genes(solution)
        if genes.numel() != self.solution_length:
            raise UsageError(f"an agent is made from one solution, not from {len(genes)}")
        return Agent(self.job.task, self.job.policy, to_numpy(self.weights(genes.reshape(-1))))

    def score(self, weights: torch.Tensor) -> torch.Tensor:
        """The mean fitness over the episodes. Each opponent has an equal share of them."""
        parts = self._play(weights)
        job = self.job
        fitness = (shaped(part, job.fitness, job.settings.loss_cost) for part in parts)
        scores = torch.stack([torch.as_tensor(part, device=self.device).mean(1) for part in fitness]).mean(0)
        if job.self_opponent and self._is_standalone:  # in a run, the loop does this with the generation's candidate
            job.self_opponent.remember(to_numpy(weights[scores.argmax()]), self.rounds)
        return scores

    def _as_genes(self, solutions: Any) -> torch.Tensor:
        values = solutions.values if isinstance(solutions, evotorch.Solution | SolutionBatch) else solutions
        if not isinstance(values, torch.Tensor):
            values = torch.from_numpy(np.require(values, np.float32, ["C", "W"]))
        genes = values.as_subclass(torch.Tensor).detach().to(self.device, torch.float32)
        if genes.ndim not in (1, 2) or genes.shape[-1] != self.solution_length or not genes.numel():
            raise UsageError(f"solutions must have shape (count, {self.solution_length}), not {tuple(genes.shape)}")
        _check_total(genes.numel() // self.solution_length, self.job.settings.episodes, "episodes", MAX_EPISODES)
        if not genes.sum().isfinite():
            raise UsageError("a solution has numbers that are NaN or infinite")
        return genes

    def _play(self, weights: torch.Tensor) -> list[Episodes]:
        """This round's episodes against each opponent."""
        parts = []
        for k, evaluator in enumerate(self.evaluators):
            seeds = self._seeds(evaluator, derive(self.job.seed, "training", self.rounds, k))
            if self.job.cluster:
                parts.append(self._play_on_workers(k, to_numpy(weights), seeds))
            else:
                parts.append(evaluator.on_seeds(weights, seeds))
            self.steps += int(parts[-1].steps.sum())
        return parts

    def _play_on_workers(self, k: int, weights: np.ndarray, seeds: np.ndarray) -> Episodes:
        job = self.job
        group = self.evaluators[k].inseparable(len(seeds))
        size = group * -(-len(weights) // (group * job.cluster.workers))
        rest = (seeds, job.self_opponent and job.self_opponent.state(), job.fitness is not None, seconds_left())
        calls = [(k, weights[row : row + size], *rest) for row in range(0, len(weights), size)]
        return Episodes.joined(list(self._map(_play_on_worker, calls)), axis=0)

    def _seeds(self, evaluator: Evaluator, first: int) -> np.ndarray:
        """Hard example mining: a rare mistake costs too little for selection to notice, unless it is sought out."""
        job = self.job
        episodes = -(-job.settings.episodes // len(self.evaluators))
        rematches = round(job.settings.rematches * episodes) if self.rounds > 1 else 0
        seeds = consecutive_seeds(first, episodes)
        if rematches:
            scouted = evaluator.play(self.candidate[None], SCOUTED * episodes, first + episodes)
            self.steps += int(scouted.steps.sum())
            worst_first = to_numpy(shaped(scouted, job.fitness, 1))[0].argsort(kind="stable")
            seeds[:rematches] = first + episodes + worst_first[:rematches]
        return seeds


def _like(given: Any, result: torch.Tensor) -> Any:
    if isinstance(given, evotorch.Solution | SolutionBatch):
        return result
    return result.to(given.device) if isinstance(given, torch.Tensor) else to_numpy(result)


def _evaluators(tasks: list[Task], policy: Policy, device: str) -> list[Evaluator]:
    return [Evaluator(task, policy, device) for task in tasks]


def _play_on_worker(
    evaluators: list[Evaluator],
    k: int,
    weights: np.ndarray,
    seeds: np.ndarray,
    hall_of_fame: Mapping[str, np.ndarray] | None = None,
    with_stats: bool = False,
    seconds: float = np.inf,
) -> Episodes:
    restore: Callable[..., None] | None = getattr(evaluators[k].opponent, "restore", None)
    if hall_of_fame and restore:
        restore(hall_of_fame)
    with time_allowed(seconds):
        played = evaluators[k].on_seeds(np.array(weights), np.array(seeds)).map(to_numpy)  # Ray's arrays are read-only
        return Episodes(*played, stats=dict(played.stats) if with_stats else {})
