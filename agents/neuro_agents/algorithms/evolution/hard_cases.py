"""Choosing a generation's episodes, and how far to play them, so that few steps go to what is already mastered."""

from typing import NamedTuple

import numpy as np

from neuro_agents.algorithms.fitness import shaped
from neuro_agents.algorithms.job import Job
from neuro_agents.evaluation.evaluator import Evaluator
from neuro_envs.core.rollout import NO_LIMIT, consecutive_seeds
from neuro_envs.devices import Array, to_numpy


class TrainingEvaluator(Evaluator):
    def cut_off_at(self, horizon: int | None) -> None:
        """From now on, stop episodes after so many steps. Only the fused rollout can."""
        if self._rollout:
            self._rollout.horizon = horizon


class Round(NamedTuple):
    """The episodes that a population is to play."""

    seeds: np.ndarray
    horizon: int | None
    scouting_steps: int  # what it took to choose them


def choose_round(job: Job, evaluator: TrainingEvaluator, candidate: Array | None, episodes: int, first: int) -> Round:
    """New episodes from the seed `first` on. `candidate` is the last generation's, if there was one.

    This is hard example mining: a rare mistake costs too little for selection to notice, unless it is sought out.
    """
    horizon = job.settings.horizon
    rematches = round(job.settings.rematches * episodes)
    seeds = consecutive_seeds(first, episodes)
    if candidate is None or not (rematches or horizon):
        return Round(seeds, horizon, 0)
    scouting_steps = 0
    while True:
        evaluator.cut_off_at(horizon)
        scouted = evaluator.play(candidate[None], job.settings.scouting * episodes, first + episodes)
        scouting_steps += int(scouted.steps.sum())
        if horizon is None or (scouted.steps < horizon).any():
            break
        horizon = min(2 * horizon, NO_LIMIT)  # the candidate lasts through them all, so its mistakes lie further on
    worst_first = to_numpy(shaped(scouted, job.fitness, 1))[0].argsort(kind="stable")
    seeds[:rematches] = first + episodes + worst_first[:rematches]
    return Round(seeds, horizon, scouting_steps)
