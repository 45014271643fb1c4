"""What the evolutionary algorithms share: their settings, and the step that scores a generation."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import torch
from evotorch import SolutionBatch
from pydantic import Field

from neuro_agents.algorithms.base import Generation, State, Trainer
from neuro_agents.algorithms.evolution.problem import Problem
from neuro_agents.algorithms.evolution.restarts import FlatFitness
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Count, Positive, Rate, Settings
from neuro_agents.common.checked import checked
from neuro_agents.common.deadline import OutOfTimeError
from neuro_agents.policies.catalogue import Recurrent
from neuro_agents.policies.threads import threads_for
from neuro_envs.devices import to_numpy

MAX_POPULATION = 2**20


@checked
class EvolutionSettings(Settings):
    population: Annotated[int, Field(ge=4, le=MAX_POPULATION)] = 256
    """How many networks a generation has. EvoTorch: `popsize`."""
    episodes: Count = 8
    """How many episodes each network plays in a generation. All play the same ones. EvoTorch: `num_episodes`."""
    rematches: Rate = 0
    """The fraction of training episodes that are hard cases. The last generation's best network scouts further
    episodes, and those that it scores worst on are reused."""
    horizon: Count | None = None
    """Cut training episodes off after so many steps, in a compiled game where the aim is to last. It is doubled for a
    generation whenever the last one's best network reaches it in every episode that it scouts. Validation plays whole
    episodes."""
    scouting: Annotated[int, Field(ge=1, le=2**16)] = 32
    """For `rematches` and `horizon`: how many episodes are scouted for each one that the population will play. Rarer
    mistakes need more."""
    recurrent: Recurrent | None = None
    """`elman` or `gru` gives the network a memory, by making its first hidden layer recurrent."""
    initial_scale: Positive = 1.0
    """The standard deviation of the first random weights. 1 is the usual scale for a layer, `1 / sqrt(inputs)`.
    Mutation and noise use the same unit."""


@checked
class SearchSettings(EvolutionSettings):
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0
    """Validate a moving average of the generations' best networks, or of a strategy's centre, which smooths out their
    noise (Polyak averaging). In each generation the average keeps this fraction of itself."""
    restart_after: Count | None = 20
    """Begin the search again after so many generations in a row in which no network does better than the median. The
    champion is kept. Generations that equal the best fitness so far do not count, unless there was never any other."""


class EvolutionTrainer(Trainer):
    """A subclass supplies `evolve`, and adds to `state` what its algorithm remembers."""

    uses_workers = True
    scores_episodes = True
    problem_class: type[Problem] = Problem
    search: Any  # EvoTorch's algorithm

    def __init__(self, job: Job) -> None:
        self.settings = job.settings
        self.policy = job.policy
        self.problem = self.problem_class(job)

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        task = job.task
        overrides = {}
        if task.has_vector_form and not task.game:
            overrides["rematches"] = Override(f"{task.name} takes one seed for all episodes, so none can be replayed")
        if not (task.game and job.policy.network and job.policy.is_fusable):
            overrides["horizon"] = Override("only the fused rollout cuts episodes off")
        elif task.game.two_players:
            overrides["horizon"] = Override("a game for two has no result before its end")
        elif job.fitness:
            overrides["horizon"] = Override("your fitness function gets whole episodes")
        if not any(getattr(job.settings, name) and name not in overrides for name in ("rematches", "horizon")):
            overrides["scouting"] = Override("there are no rematches and no horizon")
        return overrides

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


class SearchTrainer(EvolutionTrainer):
    """Averages its candidates, and begins again when it is stuck. A subclass supplies `restart`."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._flat_fitness = FlatFitness(self.settings.restart_after)
        self._average: np.ndarray | None = None

    @abstractmethod
    def restart(self) -> None:
        """Forget the search so far."""

    def step(self) -> Generation:
        if self._flat_fitness.is_stuck:
            self._flat_fitness.restart()
            self._average = None
            self.restart()
        generation = super().step()
        self._flat_fitness.record(to_numpy(self.population()[1]))
        if not self.settings.averaging:
            return generation
        latest = generation.candidate
        self._average = latest if self._average is None else latest + self.settings.averaging * (self._average - latest)
        return generation._replace(candidate=self._average)

    def state(self) -> State:
        average = {} if self._average is None else {"average": self._average}
        return super().state() | self._flat_fitness.state() | average

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self._flat_fitness.restore(state)
        self._average = state.get("average")


def genes_and_scores(batch: SolutionBatch) -> tuple[torch.Tensor, torch.Tensor]:
    return batch.access_values(keep_evals=True), batch.access_evals(0)
