"""Choosing the champion, on episodes that neither training nor the final test uses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from neuro_agents.episodes import Playground
from neuro_agents.policies import Policy
from neuro_agents.seeds import derive
from neuro_agents.training.job import Job
from neuro_envs import UsageError
from neuro_envs.core.backend import to_numpy
from neuro_envs.core.compiler import Array

STAGES = (64, 8, 1)  # a candidate plays 1/64 of the episodes, then 1/8, then all, while it stands a chance
FEWEST_IN_STAGE = 16
DOUBT = 2  # standard errors


@dataclass(frozen=True)
class Champion:
    weights: np.ndarray
    fitness: float
    mean_return: float
    success: float | None
    solved: bool


def fitness(returns: Array, loss_cost: float) -> Array:
    return returns + (loss_cost - 1) * returns.clip(max=0)


class Ranking(ABC):
    """The best `keep` of the networks that have been put forward, the champion first."""

    def __init__(self, keep: int) -> None:
        self.leaders: tuple[Champion, ...] = ()
        self._keep, self._last = keep, np.empty(0)

    @abstractmethod
    def judge(self, weights: np.ndarray) -> Champion | None:
        """None if it is plain that they are not among the best."""

    def challenge(self, weights: np.ndarray, unopposed: bool = False) -> None:
        if any(np.array_equal(weights, known) for known in (self._last, *(leader.weights for leader in self.leaders))):
            return
        self._last, earlier = weights, self.leaders
        self.leaders = () if unopposed else earlier
        if challenger := self.judge(weights):
            ranked = (challenger, *earlier) if unopposed else sorted((*earlier, challenger), key=_rank, reverse=True)
            self.leaders = tuple(ranked[: self._keep])

    @property
    def bar(self) -> float:
        """The fitness that a newcomer must beat."""
        return self.leaders[-1].fitness if len(self.leaders) == self._keep else -np.inf


class Validation(Ranking):
    def __init__(self, job: Job, policy: Policy) -> None:
        super().__init__(job.settings.keep)
        self._settings, self._seed = job.settings, derive(job.seed, "validation")
        self._playground = Playground(job.task, policy, job.device)
        self._playground.warm_up()

    def judge(self, weights: np.ndarray) -> Champion | None:
        settings, total = self._settings, self._settings.validation_episodes
        returns, successes = np.empty(0), np.empty(0)
        for stop in (total // part for part in STAGES if part == 1 or total // part >= FEWEST_IN_STAGE):
            played = self._playground.play(weights[None], stop - len(returns), self._seed + len(returns))
            returns = np.append(returns, to_numpy(played.returns))
            successes = np.append(successes, to_numpy(played.successes))
            if not np.isfinite(returns).all():
                raise UsageError("a return is NaN or infinite: check the environment's rewards")
            values = fitness(returns, settings.loss_cost)
            outclassed = _at_best(values) < self.bar
            if stop < total and outclassed and not self._meets_goals(_at_best(returns), _at_best(successes), returns):
                return None
        success = float(successes.mean()) if self._playground.tells_success else None
        solved = self._meets_goals(returns.mean(), successes.mean(), returns)
        return Champion(weights, float(values.mean()), float(returns.mean()), success, solved)

    def _meets_goals(self, mean_return: float, success: float, returns: np.ndarray) -> bool:
        settings = self._settings
        kept = -(returns < 0).sum() / settings.validation_episodes
        goals = [
            (mean_return, settings.goal_return),
            (success, settings.goal_success),
            (kept, None if settings.goal_losses is None else -settings.goal_losses),
        ]
        met = [value >= goal for value, goal in goals if goal is not None]
        return bool(met) and all(met)


def _rank(champion: Champion) -> tuple[bool, float]:
    return champion.solved, champion.fitness


def _at_best(values: np.ndarray) -> float:
    return values.mean() + DOUBT * values.std() / np.sqrt(len(values))
