"""Playing plain Gymnasium environments on every core, in worker processes.

The seed decides each episode, so it does not matter where one is played. The caller's process plays until that has
taken long enough to pay for workers, and plays on while they start. Each worker must first repeat some episodes
exactly. If anything goes wrong, then or later, the caller's process takes over again, and meets any error itself.
"""

import logging
import pickle
import random
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np

from neuro_agents.common.foreign_envs import portable_spec
from neuro_agents.common.processes import ProcessPool, WorkerError, result_of
from neuro_envs import SHORT_NAMES
from neuro_envs.core.rollout import Episodes

LOG = logging.getLogger("neuro_agents")
WORTH_STARTING_SECONDS = 1.0  # of play, which is about what a worker takes to start
MIN_SHARE = 8  # episodes: with fewer side by side, a worker spends more time on the networks than on the environments
MAX_SHARE = 256
TRIAL_EPISODES = 4
MAX_RECIPE_BYTES = 2**25
SEEDING_ADVICE = "call super().reset(seed=seed), and draw all random numbers from self.np_random"


class Played(NamedTuple):
    """Some episodes, with all that it takes to play them again and compare."""

    networks: np.ndarray
    seeds: np.ndarray
    episodes: Episodes
    last_observations: np.ndarray  # of shape (networks, seeds, ...)


class Workers:
    """`make_evaluator()` gives what plays in each worker. Lambdas and classes of `__main__` are sent by value."""

    def __init__(self, make_evaluator: Callable[[], Any], cores: int) -> None:
        self._make_evaluator = make_evaluator
        self._cores = cores
        self._seconds_played = 0.0
        self._most_episodes = 0
        self._specs: list[Any] = []
        self._recipe = b""
        self._pool: ProcessPool | None = None
        self._trials: list[Future[None]] = []
        self._is_closed = False
        self.tells_success = False

    @property
    def ready(self) -> int:
        """How many workers can play now: all or none."""
        return self._pool.size if self._pool and all(trial.done() for trial in self._trials) else 0

    def note(self, played: Played, seconds: float, wanted_episodes: int) -> None:
        """The caller has played some of the `wanted_episodes` itself. Start the workers if that is now worth it."""
        self._seconds_played += seconds
        self._most_episodes = max(self._most_episodes, wanted_episodes)
        size = min(self._cores, self._most_episodes // MIN_SHARE)
        if self._pool or self._is_closed or size < 2 or self._seconds_played < WORTH_STARTING_SECONDS:
            return
        with self._closing_on_failure():
            # A caller's function may make other ids that only this process has registered. Its pickle names them.
            first_recipe = self._pickled()
            others = (spec for spec in gym.registry.values() if spec.id not in SHORT_NAMES)
            self._specs = [portable_spec(spec) for spec in others if spec.id.encode() in first_recipe]
            self._recipe = self._pickled()
            self._pool = ProcessPool(size)
            self._pool.start()
            self._trials = [self._pool.submit(_repeat, self._recipe, _part_for_trial(played)) for _ in range(size)]

    def play(self, networks: np.ndarray, seeds: np.ndarray, play_first: Callable[[], Episodes]) -> Episodes | None:
        """Call it when they are `ready`. None means that the caller must play these itself.

        Meanwhile `play_first` plays the first episode in this process. That shows a change which no pickle holds, such
        as one to a variable of an imported module.
        """
        pool = self._pool
        assert pool is not None
        with self._closing_on_failure():
            for trial in self._trials:
                trial.result()
            if self._pickled() != self._recipe:
                raise WorkerError("a variable that the environment uses has changed, and workers have only a copy")
            shares = pool.size * ceil(len(networks) * len(seeds) / (pool.size * MAX_SHARE))
            rows = np.array_split(networks, min(len(networks), shares))
            columns = np.array_split(seeds, min(len(seeds), ceil(shares / len(rows))))
            calls = [[pool.submit(_play, self._recipe, row, column) for column in columns] for row in rows]
            first = play_first()
            played = Episodes.joined([Episodes.joined(list(map(self._episodes, row)), axis=1) for row in calls], axis=0)
            if any(here[0, 0] != there[0, 0] for here, there in zip(first, played, strict=True)):
                raise WorkerError("the environment has changed since they started, or its seed does not decide it")
            return played
        return None

    def close(self) -> None:
        pool = self._pool
        self._pool = None
        self._is_closed = True
        if pool:
            pool.close()

    def _episodes(self, call: Future[Any]) -> Episodes:
        episodes, tells_success = result_of(call)
        self.tells_success |= tells_success
        return episodes

    def _pickled(self) -> bytes:
        """The specs come first and by themselves, as they must be registered before the task is rebuilt."""
        try:
            recipe = cloudpickle.dumps((self._specs, cloudpickle.dumps(self._make_evaluator)))
        except Exception as error:  # a caller's objects may refuse in any way
            raise WorkerError(f"the environment cannot be pickled: {error}") from error
        if len(recipe) > MAX_RECIPE_BYTES:
            raise WorkerError("the environment is too large to send: let it load its data itself")
        return recipe

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            self.close()
            LOG.warning("Training goes on in one process, as workers cannot play this environment: %s", error)
        except BaseException:  # the time limit or Ctrl-C, after which the workers would be busy with stale calls
            self.close()
            raise


def _part_for_trial(played: Played) -> Played:
    part = np.s_[-1:, :TRIAL_EPISODES]
    episodes = Episodes(*(array[part] for array in played.episodes))
    return Played(played.networks[-1:].copy(), played.seeds[:TRIAL_EPISODES], episodes, played.last_observations[part])


# The rest runs in the workers.


@lru_cache(maxsize=1)
def _evaluator(recipe: bytes) -> Any:
    specs, make_evaluator = pickle.loads(recipe)
    for spec in specs:
        gym.registry.setdefault(spec.id, spec)
    evaluator = pickle.loads(make_evaluator)()
    evaluator.warm_up()
    return evaluator


def _play(recipe: bytes, networks: np.ndarray, seeds: np.ndarray) -> tuple[Episodes, bool]:
    evaluator = _evaluator(recipe)
    before = _global_generators()
    episodes = evaluator.on_seeds(networks, seeds)
    if _global_generators() != before:
        raise WorkerError(f"it draws from a global random generator. To use every core, {SEEDING_ADVICE}")
    return episodes, evaluator.tells_success


def _repeat(recipe: bytes, trial: Played) -> None:
    """Twice, which shows an environment that carries something over from one episode to the next."""
    for _ in range(2):
        episodes, _ = _play(recipe, trial.networks, trial.seeds)
        found = [*episodes, _evaluator(recipe).last_observations(len(trial.networks))]
        expected = [*trial.episodes, trial.last_observations]
        if any(a.tobytes() != b.tobytes() for a, b in zip(found, expected, strict=True)):
            raise WorkerError(f"the same seed gave another episode there. To use every core, {SEEDING_ADVICE}")


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))
