"""Playing a game as an EvoTorch problem: for our algorithms, and as `na.Problem` for yours."""

import logging
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from math import isfinite
from typing import Any

import evotorch
import numpy as np
import torch
from evotorch import SolutionBatch

from neuro_agents.agent import Agent
from neuro_agents.algorithms.evolution.hard_cases import Round, TrainingEvaluator, choose_round
from neuro_agents.algorithms.fitness import Fitness, shaped
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.common.deadline import seconds_left, time_allowed
from neuro_agents.common.seeds import derive
from neuro_agents.policies import Policy
from neuro_agents.policies.threads import threads_for
from neuro_agents.task import Env, Task
from neuro_envs import UsageError
from neuro_envs.core.rollout import Episodes
from neuro_envs.devices import backend_for, to_numpy

logging.getLogger("evotorch").setLevel(logging.WARNING)  # it prints four lines for every problem

MAX_GENES = 2**29  # of the whole population: 2 GB, of which a generation holds several copies
MAX_EPISODES = 2**28  # in one generation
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
        self._allocators = lru_cache(maxsize=2)(_allocator)

    def score(self, weights: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def weights(self, genes: torch.Tensor) -> torch.Tensor:
        out = self.empty_rows(len(genes)) if genes.ndim == 2 else None
        return torch.addcmul(self.origin, self.spread, genes, out=out)

    def empty_rows(self, count: int) -> torch.Tensor:
        """Room for so many solutions. On the CPU it is reused, as new memory costs more than the arithmetic in it."""
        shape = (count, len(self.origin))
        if self.origin.is_cpu:
            return torch.from_numpy(self._allocators(shape)())
        return self.origin.new_empty(shape)

    def random_genes(self, count: int) -> torch.Tensor:
        shape = (count, len(self.origin))
        return torch.randn(shape, generator=self.generator, device=self.device).mul_(self.job.settings.initial_scale)

    def fitness_of(self, genes: torch.Tensor) -> torch.Tensor:
        """Score a population in a new round."""
        self.rounds += 1
        scores = self.score(self.weights(genes))
        if not isfinite(scores.sum(dtype=torch.float64)):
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


def _allocator(shape: tuple[int, int]) -> Callable[[], np.ndarray]:
    return backend_for("cpu").allocator(shape, np.float32)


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
            warm_up = (0, job.policy.origin()[None], Round(np.zeros(1, int), None, 0))
            list(self._map(_play_on_worker, [warm_up] * job.cluster.workers))

    def __call__(self, solutions: Any) -> Any:
        """The fitness of each row of `solutions`, or of a single solution. NumPy gives NumPy, and torch gives torch."""
        with threads_for(self.job.policy):
            genes = self._as_genes(solutions)
            scores = self.fitness_of(genes.reshape(-1, self.solution_length))
        return _like(solutions, scores.reshape(genes.shape[:-1]))

    def play(self, solutions: Any) -> Episodes:
        """The `returns`, `steps`, `successes` and `stats` of new episodes, each of shape (solutions, episodes)."""
        with threads_for(self.job.policy):
            genes = self._as_genes(solutions).reshape(-1, self.solution_length)
            self.rounds += 1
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
        means = [torch.as_tensor(part, device=self.device).mean(1) for part in fitness]
        scores = means[0] if len(means) == 1 else torch.stack(means).mean(0)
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
        if not isfinite(genes.sum()):
            raise UsageError("a solution has numbers that are NaN or infinite")
        return genes

    def _play(self, weights: torch.Tensor) -> list[Episodes]:
        """This round's episodes against each opponent."""
        job = self.job
        episodes = -(-job.settings.episodes // len(self.evaluators))
        candidate = self.candidate if self.rounds > 1 else None
        parts = []
        for k, evaluator in enumerate(self.evaluators):
            chosen = choose_round(job, evaluator, candidate, episodes, derive(job.seed, "training", self.rounds, k))
            self.steps += chosen.scouting_steps
            if job.cluster:
                parts.append(self._play_on_workers(k, to_numpy(weights), chosen))
            else:
                evaluator.cut_off_at(chosen.horizon)
                parts.append(evaluator.on_seeds(weights, chosen.seeds))
            self.steps += int(parts[-1].steps.sum())
        return parts

    def _play_on_workers(self, k: int, weights: np.ndarray, chosen: Round) -> Episodes:
        job = self.job
        group = self.evaluators[k].inseparable(len(chosen.seeds))
        size = group * -(-len(weights) // (group * job.cluster.workers))
        rest = (chosen, job.self_opponent and job.self_opponent.state(), job.fitness is not None, seconds_left())
        calls = [(k, weights[row : row + size], *rest) for row in range(0, len(weights), size)]
        return Episodes.joined(list(self._map(_play_on_worker, calls)), axis=0)


def _like(given: Any, result: torch.Tensor) -> Any:
    if isinstance(given, evotorch.Solution | SolutionBatch):
        return result
    return result.to(given.device) if isinstance(given, torch.Tensor) else to_numpy(result)


def _evaluators(tasks: list[Task], policy: Policy, device: str) -> list[TrainingEvaluator]:
    return [TrainingEvaluator(task, policy, device) for task in tasks]


def _play_on_worker(
    evaluators: list[TrainingEvaluator],
    k: int,
    weights: np.ndarray,
    chosen: Round,
    hall_of_fame: Mapping[str, np.ndarray] | None = None,
    with_stats: bool = False,
    seconds: float = np.inf,
) -> Episodes:
    restore: Callable[..., None] | None = getattr(evaluators[k].opponent, "restore", None)
    if hall_of_fame and restore:
        restore(hall_of_fame)
    evaluators[k].cut_off_at(chosen.horizon)
    with time_allowed(seconds):  # copies, as Ray's arrays are read-only
        played = evaluators[k].on_seeds(np.array(weights), np.array(chosen.seeds)).map(to_numpy)
        return Episodes(*played, stats=dict(played.stats) if with_stats else {})
