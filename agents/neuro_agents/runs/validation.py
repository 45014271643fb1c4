"""Choosing the champion, on episodes that neither training nor the final test uses."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neuro_agents.algorithms.fitness import shaped
from neuro_agents.algorithms.job import Job
from neuro_agents.common.seeds import derive
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_envs import UsageError
from neuro_envs.devices import to_numpy

STAGES = (64, 8, 1)  # a candidate plays 1/64 of the episodes, then 1/8, then all, while it stands a chance
FEWEST_IN_STAGE = 16
DOUBT = 2  # standard errors
LARGE_SAMPLE = 1000  # episodes


@dataclass(frozen=True)
class Champion:
    weights: np.ndarray
    fitness: float
    mean_return: float
    success: float | None
    solved: bool


Leaders = tuple[Champion, ...]
"""The best networks so far, the champion first."""


class Ranking(ABC):
    """Keeps the best `keep` of the networks that are put forward."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._last_rejected = np.empty(0)

    @abstractmethod
    def judge(self, weights: np.ndarray, bar: float = -np.inf) -> Champion | None:
        """None if it is plain that their fitness is below `bar`."""

    def judge_briefly(self, weights: np.ndarray) -> Champion | None:
        """When there is no time left for more."""
        return self.judge(weights)

    def rank(self, champion: Champion) -> tuple[bool, float]:
        return champion.solved, champion.fitness

    def challenged(self, leaders: Leaders, weights: np.ndarray, unopposed: bool = False) -> Leaders:
        """The leaders after `weights` have been judged. An `unopposed` challenger becomes champion in any case."""
        known = (self._last_rejected, *(leader.weights for leader in leaders))
        if any(np.array_equal(weights, other) for other in known):
            return leaders
        has_room = unopposed or len(leaders) < self._keep
        challenger = self.judge(weights, -np.inf if has_room else leaders[-1].fitness)
        if challenger:
            ranked = (
                (challenger, *leaders) if unopposed else sorted((*leaders, challenger), key=self.rank, reverse=True)
            )
            leaders = tuple(ranked[: self._keep])
        if not any(leader is challenger for leader in leaders):
            self._last_rejected = weights
        return leaders


class Sample(NamedTuple):
    """One network's episodes."""

    returns: np.ndarray = np.empty(0)
    successes: np.ndarray = np.empty(0)
    fitness: np.ndarray = np.empty(0)


class Validation(Ranking):
    def __init__(self, job: Job) -> None:
        super().__init__(job.settings.keep)
        self._job = job
        self._settings = job.settings
        self._seed = derive(job.seed, "validation")
        self._evaluator = Evaluator(job.task, job.policy, job.device)
        self._evaluator.warm_up()

    def judge(self, weights: np.ndarray, bar: float = -np.inf) -> Champion | None:
        total = self._settings.validation_episodes
        sample = Sample()
        for size in (total // part for part in STAGES if part == 1 or total // part >= FEWEST_IN_STAGE):
            sample = self._extended(sample, weights, self._seed, size)
            outclassed = _bound(sample.fitness, DOUBT) < bar
            if size < total and outclassed and not self._meets_goals(sample, DOUBT):
                return None
        if self._settings.goal_success is not None and not self._evaluator.tells_success:
            raise UsageError(
                f"goal_success could never be met, as {self._job.task.name} ends its episodes without "
                'info["is_success"]: set goal_return instead'
            )
        solved = self._meets_goals(sample, 0) and self._confirms_goals(weights)
        return replace(self._champion(weights, sample), solved=solved)

    def judge_briefly(self, weights: np.ndarray) -> Champion:
        size = min(FEWEST_IN_STAGE, self._settings.validation_episodes)
        return self._champion(weights, self._extended(Sample(), weights, self._seed, size))

    def rank(self, champion: Champion) -> tuple[bool, float]:
        """The caller's fitness decides alone, even against a network that meets the goals."""
        return champion.solved and not self._job.fitness, champion.fitness

    def _confirms_goals(self, weights: np.ndarray) -> bool:
        """Of many candidates on the same episodes, one meets the goals by luck. So each gets fresh ones too.

        A small sample must also clear the goals by a margin, and grows until that is decided: a sequential test.
        """
        seed = derive(self._job.seed, "confirmation", zlib.crc32(weights.tobytes()))
        size = self._settings.validation_episodes
        sample = self._extended(Sample(), weights, seed, size)
        if size >= LARGE_SAMPLE:
            return self._meets_goals(sample, 0)
        while size < LARGE_SAMPLE:
            if not self._meets_goals(sample, DOUBT):
                return False
            if size >= FEWEST_IN_STAGE and self._meets_goals(sample, -DOUBT - 1):  # wider, as there are several looks
                return True
            size *= 4
            sample = self._extended(sample, weights, seed, size)
        return self._meets_goals(sample, -DOUBT)

    def _extended(self, sample: Sample, weights: np.ndarray, seed: int, size: int) -> Sample:
        """The first `size` episodes from `seed` on, of which `sample` has some already."""
        known = len(sample.returns)
        played = self._evaluator.play(weights[None], size - known, seed + known)
        returns = np.append(sample.returns, to_numpy(played.returns))
        if not np.isfinite(returns).all():
            raise UsageError("a return is NaN or infinite: check the environment's rewards")
        fitness = shaped(played.map(to_numpy), self._job.fitness, self._settings.loss_cost)
        return Sample(
            returns, np.append(sample.successes, to_numpy(played.successes)), np.append(sample.fitness, fitness)
        )

    def _champion(self, weights: np.ndarray, sample: Sample) -> Champion:
        mean_fitness = float(sample.fitness.mean())
        success = float(sample.successes.mean()) if self._evaluator.tells_success else None
        return Champion(weights, mean_fitness, float(sample.returns.mean()), success, solved=False)

    def _meets_goals(self, sample: Sample, errors: float) -> bool:
        """With each figure improved by so many standard errors."""
        settings = self._settings
        met = []
        if settings.goal_return is not None:
            met.append(_bound(sample.returns, errors) >= settings.goal_return)
        if settings.goal_success is not None:
            met.append(_bound(sample.successes, errors) >= settings.goal_success)
        if settings.goal_losses is not None:
            losses = np.zeros(max(len(sample.returns), settings.validation_episodes))  # at best, none is to come
            losses[: len(sample.returns)] = sample.returns < 0
            met.append(_bound(losses, max(0, -errors)) <= settings.goal_losses)
        return bool(met) and all(met)


def _bound(values: np.ndarray, errors: float) -> float:
    """The mean, plus so many standard errors."""
    return values.mean() + errors * values.std() / np.sqrt(len(values))
