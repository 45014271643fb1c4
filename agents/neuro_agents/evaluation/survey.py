"""What random play shows of a foreign environment: the size of its inputs, the length of its episodes, its luck."""

from itertools import islice
from typing import NamedTuple

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from neuro_agents.common.foreign_envs import check_finite
from neuro_agents.common.seeds import derive, seeded_global_generators
from neuro_agents.evaluation.vector_envs import SingleEnvs
from neuro_agents.playing import turns
from neuro_agents.policies.preprocessing import Normalisation
from neuro_agents.task import Task
from neuro_envs.core.batch import StepResult

SEED = derive(0, "survey")  # the same for every run, so that the defaults belong to the environment
REPEAT_CHANCES = np.array([0, 0.8, 0.9, 0.97])  # of the last action, for each explorer
MAX_ROUNDS = 12  # in each, every explorer plays two episodes
ENOUGH_STEPS = 1500  # no further round begins after these
MAX_EPISODE_STEPS = 250
LONG_EPISODE = 1000  # stands for one that was cut off, where the environment has no step limit
MAX_DEVIATIONS = 6  # between an input's lowest and highest values, so that a rare event does not become huge
ROUNDING = 1e-6  # an input that varies by less than this share of its size is constant
TINY = 1e-12
WIDEST_BOUNDS = 1e9  # wider ones stand for none


class Survey(NamedTuple):
    episode_steps: float  # the mean, in random play
    step_limit: int | None
    is_random: bool  # the same actions may give another episode
    normalisation: Normalisation | None  # None for images


class Explorers:
    """Random players that hold their actions for a while ("sticky actions"), as jitter alone gets nowhere.

    Each plays two episodes with the same actions, one in each half of the batch.
    """

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self._task = task
        self._rng = rng
        self._scores = rng.normal(size=(len(REPEAT_CHANCES), task.outputs))

    def __call__(self, step: StepResult, running: np.ndarray) -> np.ndarray:
        repeats = self._rng.random(len(REPEAT_CHANCES)) < REPEAT_CHANCES
        self._scores = np.where(repeats[:, None], self._scores, self._rng.normal(size=self._scores.shape))
        scores = np.concatenate([self._scores, self._scores])
        if step.masks is not None:
            self._task.check_masks(step.masks)
            scores[step.masks == 0] = -np.inf
        return self._task.decode(scores.argmax(1), scores)


class InputStatistics:
    """Of each number in the observations that a network would have acted on."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._moments = RunningMeanStd(epsilon=0, shape=task.shape)
        self._lowest = np.full(task.shape, np.inf)
        self._highest = np.full(task.shape, -np.inf)
        self._is_binary = (task.input_space.low == 0) & (task.input_space.high == 1)

    def add(self, step: StepResult) -> None:
        observations = step.observations[~step.ended]
        check_finite(observations, self._task.name)
        if len(observations) and not self._task.is_image:
            values = observations.astype(float)
            self._moments.update(values)
            self._lowest = np.minimum(self._lowest, values.min(0))
            self._highest = np.maximum(self._highest, values.max(0))
            self._is_binary &= ((values == 0) | (values == 1)).all(0)

    def normalisation(self) -> Normalisation:
        """Flags and one-hot inputs stay as they are. An input that never varied is scaled by its bounds or its size."""
        space = self._task.input_space
        mean = self._moments.mean
        seen_range = self._highest - self._lowest
        deviation = np.maximum(np.sqrt(self._moments.var), seen_range / MAX_DEVIATIONS)

        allowed_range = space.high.astype(float) - space.low
        is_bounded = (allowed_range > TINY) & (allowed_range < WIDEST_BOUNDS)
        guess = np.where(is_bounded, allowed_range / 2, np.maximum(abs(mean), 1))
        is_constant = seen_range <= ROUNDING * abs(mean) + TINY
        deviation = np.where(is_constant, guess, deviation)

        mean = np.where(self._is_binary, 0, mean)
        deviation = np.where(self._is_binary, 1, deviation)
        return Normalisation(mean=_as_stored(mean), deviation=_as_stored(deviation))


def _as_stored(values: np.ndarray) -> tuple[float, ...]:
    return tuple(values.astype(np.float32).ravel().tolist())


def survey(task: Task) -> Survey:
    """It takes at most 3,500 steps, and gives the same answer each time."""
    count = 2 * len(REPEAT_CHANCES)
    rng = np.random.default_rng(SEED)
    inputs = InputStatistics(task)
    lengths: list[int] = []
    is_random = False
    with seeded_global_generators(SEED), SingleEnvs(task) as envs:
        while len(lengths) < MAX_ROUNDS * count and sum(lengths) < ENOUGH_STEPS:
            first_seed = SEED + len(lengths)
            step = envs.reset(list(range(first_seed, first_seed + count)))
            step_limit = envs.step_limit
            steps = np.zeros(count, int)
            inputs.add(step)
            is_random = is_random or _halves_differ(step)
            for running, after in islice(turns(envs, step, Explorers(task, rng)), MAX_EPISODE_STEPS):
                step = after
                steps[running] += 1
                inputs.add(step)
                is_random = is_random or _halves_differ(step)
            is_random = is_random or not step.ended.all()  # luck may come later
            lengths += np.where(step.ended, steps, step_limit or LONG_EPISODE).tolist()
    return Survey(float(np.mean(lengths)), step_limit, is_random, None if task.is_image else inputs.normalisation())


def _halves_differ(step: StepResult) -> bool:
    half = len(REPEAT_CHANCES)
    arrays = (step.observations, step.rewards, step.ended)
    return not all(np.array_equal(array[:half], array[half:]) for array in arrays)
