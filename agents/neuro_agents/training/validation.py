"""Choosing the champion, on episodes that neither training nor the final test uses."""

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


class Validation:
    def __init__(self, job: Job, policy: Policy) -> None:
        self._settings, self._seed = job.settings, derive(job.seed, "validation")
        self._playground = Playground(job.task, policy, job.device)
        self._playground.warm_up()
        self._last = np.empty(0)
        self.champion: Champion | None = None

    def challenge(self, weights: np.ndarray, unopposed: bool = False) -> Champion:
        """Let these weights try to beat the champion. Returns the winner."""
        if not np.array_equal(weights, self._last):
            self.champion = None if unopposed else self.champion
            self._last = weights
            challenger = self._play(weights)
            if challenger and (not self.champion or _rank(challenger) > _rank(self.champion)):
                self.champion = challenger
        assert self.champion is not None
        return self.champion

    def _play(self, weights: np.ndarray) -> Champion | None:
        settings, total = self._settings, self._settings.validation_episodes
        returns, successes = np.empty(0), np.empty(0)
        for stop in (total // part for part in STAGES if part == 1 or total // part >= FEWEST_IN_STAGE):
            played = self._playground.play(weights[None], stop - len(returns), self._seed + len(returns))
            returns = np.append(returns, to_numpy(played.returns))
            successes = np.append(successes, to_numpy(played.successes))
            if not np.isfinite(returns).all():
                raise UsageError("a return is NaN or infinite: check the environment's rewards")
            values = fitness(returns, settings.loss_cost)
            outclassed = self.champion is not None and _at_best(values) < self.champion.fitness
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
