"""What the evolutionary trainers share: an EvoTorch problem that plays a population."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import torch
from evotorch import Problem, SolutionBatch
from pydantic import Field

from neuro_agents.checked import checked
from neuro_agents.episodes import Playground
from neuro_agents.policies import Policy
from neuro_agents.seeds import derive
from neuro_agents.policies.threads import threads_for
from neuro_agents.training.job import Generation, Job, Trainer
from neuro_agents.training.settings import Count, Positive, Rate, Settings
from neuro_agents.training.validation import fitness
from neuro_envs import UsageError
from neuro_envs.core.backend import to_numpy
from neuro_envs.core.compiler import Array
from neuro_envs.core.rollout import consecutive_seeds

logging.getLogger("evotorch").setLevel(logging.WARNING)  # it prints four lines for every problem

MAX_POPULATION = 2**20
MAX_GENES = 2**29  # of the whole population: 2 GB, of which a generation holds several copies
SCOUTED = 32  # episodes that the candidate plays for each one that the population will
MAX_EPISODES = 2**28  # in one generation


@checked
class EvolutionSettings(Settings):
    population: Annotated[int, Field(ge=4, le=MAX_POPULATION)] = 256
    episodes: Count = 8  # for each network in each generation, the same for all
    rematches: Rate = 0  # the share of those that are chosen because the last candidate did worst in them
    initial_scale: Positive = 1.0  # of the first population's genes


class PlayProblem(Problem):
    """Maximise the mean return. Weights are `origin + spread * genes`, so every gene has the same scale."""

    def __init__(self, job: Job, policy: Policy) -> None:
        settings = job.settings
        for what, each, limit in (("weights", policy.size, MAX_GENES), ("episodes", settings.episodes, MAX_EPISODES)):
            if settings.population * each > limit:
                raise UsageError(
                    f"{settings.population:,} networks with {each:,} {what} each pass the limit of {limit:,} in all"
                )
        super().__init__(
            "max",
            solution_length=policy.size,
            initial_bounds=(-1, 1),
            dtype=torch.float32,
            device=job.device,
            seed=derive(job.seed, "operators"),
            store_solution_stats=False,
        )
        self.job, self.rounds, self.steps = job, 0, 0
        self.origin = torch.tensor(job.first_weights(policy), device=job.device)
        self.candidate = self.origin  # the last generation's
        self.spread = torch.tensor(policy.spread(), device=job.device)
        self.playgrounds = [Playground(task, policy, job.device) for task in job.training_tasks()]
        self.playgrounds[0].warm_up()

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
            raise UsageError("a fitness is NaN or infinite: check the environment's rewards")
        batch.set_evals(scores)

    def score(self, weights: torch.Tensor) -> torch.Tensor:
        settings, scores = self.job.settings, []
        for k, playground in enumerate(self.playgrounds):
            played = playground.on_seeds(
                weights, self._seeds(playground, derive(self.job.seed, "training", self.rounds, k))
            )
            self.steps += int(played.steps.sum())
            scores.append(fitness(torch.as_tensor(played.returns), settings.loss_cost).mean(1))
        return torch.stack(scores).mean(0)

    def _seeds(self, playground: Playground, first: int) -> np.ndarray:
        """A rare mistake costs too little for selection to notice, unless its episodes are sought out."""
        episodes = -(-self.job.settings.episodes // len(self.playgrounds))
        rematches = round(self.job.settings.rematches * episodes) if self.rounds > 1 else 0
        seeds = consecutive_seeds(first, episodes)
        if rematches:
            scouted = playground.play(self.candidate[None], SCOUTED * episodes, first + episodes)
            self.steps += int(scouted.steps.sum())
            seeds[:rematches] = first + episodes + to_numpy(scouted.returns)[0].argsort(kind="stable")[:rematches]
        return seeds


class EvolutionTrainer(Trainer):
    """A subclass supplies `evolve`, and adds to `state` what its algorithm remembers."""

    problem_class = PlayProblem

    def __init__(self, job: Job) -> None:
        self.settings, self.policy = job.settings, job.choose_policy()
        self.problem = self.problem_class(job, self.policy)

    @abstractmethod
    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Run one generation. Returns the candidate's genes and the population's scores."""

    def step(self) -> Generation:
        self.problem.steps = 0
        with threads_for(self.policy):
            genes, scores = self.evolve()
            best, mean = float(scores.max()), float(scores.mean())
            self.problem.candidate = self.problem.weights(genes)
            return Generation(to_numpy(self.problem.candidate), best, mean, self.problem.steps)

    def state(self) -> dict[str, Array]:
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
