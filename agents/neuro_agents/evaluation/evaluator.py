"""Playing a population: by the fused rollout where it fits, and otherwise step by step."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import islice
from math import prod
from time import monotonic
from typing import Any

import numpy as np

from neuro_agents.common.deadline import OutOfTimeError, check_time
from neuro_agents.common.foreign_envs import check_finite
from neuro_agents.common.processes import usable_cores
from neuro_agents.evaluation.vector_envs import NativeVectorEnv, SingleEnvs
from neuro_agents.evaluation.workers import Played, Workers
from neuro_agents.playing import Player, VectorEnv, play, turns
from neuro_agents.policies import Policy
from neuro_agents.policies.graph_policy import compiled_copy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.core.rollout import Episodes, Rollout, consecutive_seeds
from neuro_envs.devices import Array, backend_for, to_numpy

# How many episodes are stepped side by side.
MAX_OBSERVED_NUMBERS = 2**24  # in one step of them all
MAX_VECTOR_ENVS = 2**16
MAX_SINGLE_ENVS = 256  # foreign environments can be heavy, and gain little from more
CHUNKS_PER_WORKER = 4  # of single environments, in one call to all the workers
# How many one launch of the fused rollout plays. The clock is read between launches.
FUSED_EPISODES_ON_CPU = 2**15
FUSED_EPISODES_ON_GPU = 2**22
# Episodes count as repeats if so many are alike for so many steps.
COMPARED_EPISODES = 32
COMPARED_STEPS = 1000

_workers: ContextVar[tuple[Task, Policy, Workers] | None] = ContextVar("workers", default=None)


class Evaluator:
    """Plays weight vectors of one policy on one task."""

    def __init__(self, task: Task, policy: Policy, device: Any = "cpu") -> None:
        if task.game and task.game.two_players and task.env_kwargs.get("opponent", "") is None:
            raise UsageError("with opponent=None the agent would move for both sides, and its return means nothing")
        self.task = task
        self.policy = policy.for_task(task)
        self.backend = backend_for(device)
        self.tells_success = task.game is not None  # foreign environments may, once they have been played
        opponent: Any = task.game.python_opponent.act if task.game and task.game.python_opponent else None
        self.opponent = opponent
        self._network = self.policy.network
        self._rollout = None
        self._plays_every_step = bool(self.policy.state_size)  # a memory must see the steps without a choice too
        all_fusable = self.policy.is_fusable and (opponent is None or is_fusable_opponent(opponent))
        if task.game and self._network and all_fusable:
            opponent_network = opponent and opponent.policy.network
            self._rollout = Rollout(task.game, self._network, self.backend.device, opponent_network)
        self._single_envs = SingleEnvs(task)
        self._envs = lru_cache(maxsize=4)(self._make_envs)
        fitting = max(1, MAX_OBSERVED_NUMBERS // prod(task.shape))
        self._max_envs = min(fitting, MAX_VECTOR_ENVS if task.has_vector_form else MAX_SINGLE_ENVS)

    @property
    def is_fused(self) -> bool:
        return self._rollout is not None

    def play(self, population: Array, episodes: int, seed: int) -> Episodes:
        """Play each row of `population` on the same episodes, seeded from `seed` on."""
        return self.on_seeds(population, consecutive_seeds(seed, episodes))

    def on_seeds(self, population: Array, seeds: np.ndarray) -> Episodes:
        chunks: list[Episodes] = []
        try:
            chunks.extend(self._play_in_chunks(population, seeds))
        except OutOfTimeError as error:
            if chunks:
                finished = Episodes.joined(chunks, axis=0)
                error.best_weights = to_numpy(population[int(finished.returns.mean(1).argmax())])
                error.steps = int(finished.steps.sum())
            raise
        return Episodes.joined(chunks, axis=0)

    def inseparable(self, episodes: int) -> int:
        """How many networks must be played together, as their results depend on a shared seed or on rounding."""
        is_independent = self._network and (self.task.game or not self.task.has_vector_form)
        return 1 if is_independent else self._max_envs // min(episodes, self._max_envs)

    def warm_up(self) -> None:
        """Compile now, so that no clock counts it. An endless episode also shows here, before hundreds are begun."""
        if self.task.game or self._network or self.task.may_never_end:
            self.play(self.policy.origin()[None], 1, 0)

    def distinct_episodes(self, weights: np.ndarray, seed: int, most: int) -> np.ndarray | None:
        """If the episodes from `seed` on repeat at most `most` different ones, the number of each one's first."""
        envs = SingleEnvs(self.task)
        step = envs.reset(consecutive_seeds(seed, COMPARED_EPISODES).tolist())
        histories = [hash(observation.tobytes()) for observation in step.observations]  # of all that each has shown
        for _, after in islice(turns(envs, step, self._player(weights[None], envs, COMPARED_EPISODES)), COMPARED_STEPS):
            for i, history in enumerate(histories):
                histories[i] = hash((history, after.observations[i].tobytes(), after.rewards[i].tobytes()))
            if len(set(histories)) > most:
                return None
        return np.sort(np.unique(histories, return_index=True)[1])

    def last_observations(self, networks: int) -> np.ndarray:
        """Those that ended the episodes which so many networks have just played in single environments."""
        return self._single_envs.observations.reshape(networks, -1, *self.task.shape)

    def _make_envs(self, count: int, every_step: bool) -> VectorEnv:
        if self.task.game:
            return Batch(self.task.game, count, self.backend.device, skip_forced_steps=not every_step)
        return NativeVectorEnv(self.task, count) if self.task.has_vector_form else self._single_envs

    def _player(self, population: Array, envs: VectorEnv, count: int) -> Player:
        size = self.policy.state_size
        state = self.backend.zeros((count, size), np.float32) if size else None
        forward = self.policy.batch_forward(population, self.backend)
        env_backend = backend_for(envs.device)

        def choose(step: StepResult, running: Array) -> Array:
            if not self.task.game:
                check_finite(step.observations[running], self.task.name)
                if step.masks is not None:
                    self.task.check_masks(step.masks)
            choices, scores = forward(step.observations, step.masks, self.backend.array(running), state)
            return env_backend.array(self.task.decode(choices, scores, self.policy.clips_actions))

        return choose

    def _play_in_chunks(self, population: Array, seeds: np.ndarray) -> Iterator[Episodes]:
        """The results, for as many networks at a time as can play side by side."""
        columns = min(len(seeds), self._max_envs)
        rows = self._max_envs // columns
        if self._rollout:
            rows = max(1, (FUSED_EPISODES_ON_CPU if self.backend.on_host else FUSED_EPISODES_ON_GPU) // len(seeds))
        if workers := self._own_workers():
            yield from self._play_with(workers, to_numpy(population), seeds, rows, columns)
            return
        for row in range(0, len(population), rows):
            check_time()
            networks = population[row : row + rows]
            if self._rollout:
                yield self._rollout.on_seeds(networks, seeds, self.opponent and opponent_weights(self.opponent))
            elif hasattr(self.opponent, "pool"):
                yield self._against_each_of_pool(networks, seeds, columns)
            else:
                yield self._in_columns(networks, seeds, columns)

    def _own_workers(self) -> Workers | None:
        """A callback may play something else in the middle of a run."""
        task, policy, workers = _workers.get() or (None, None, None)
        return workers if task is self.task and policy is self.policy else None

    def _play_with(
        self, workers: Workers, population: np.ndarray, seeds: np.ndarray, rows: int, columns: int
    ) -> Iterator[Episodes]:
        """Until the workers are ready, and if they fail, this process plays the same chunks as it would alone."""
        last_seeds = seeds[(len(seeds) - 1) // columns * columns :]
        row = 0
        while row < len(population):
            check_time()
            networks = population[row : row + rows * CHUNKS_PER_WORKER * workers.ready]
            play_first = partial(self._in_columns, networks[:1], seeds[:1], 1)
            episodes = workers.play(networks, seeds, play_first) if len(networks) else None
            if episodes is None:
                networks = population[row : row + rows]
                began = monotonic()
                episodes = self._in_columns(networks, seeds, columns)
                last_episodes = episodes.map(lambda array: array[:, -len(last_seeds) :])
                played = Played(networks, last_seeds, last_episodes, self.last_observations(len(networks)))
                workers.note(played, monotonic() - began, len(population) * len(seeds))
            self.tells_success |= workers.tells_success
            row += len(networks)
            yield episodes

    def _against_each_of_pool(self, networks: Array, seeds: np.ndarray, columns: int) -> Episodes:
        """As in the fused rollout, episode `e` is against member `e` of the pool, modulo its size."""
        members = min(len(self.opponent.pool), len(seeds))
        before = self.opponent.state()
        parts = []
        for member in range(members):
            self.opponent.choose(member)
            parts.append(self._in_columns(networks, seeds[member::members], columns))
        self.opponent.restore(before)
        places = self.backend.array(np.argsort(np.argsort(np.arange(len(seeds)) % members, kind="stable")))
        return Episodes.joined(parts, axis=1).map(lambda array: array[:, places])

    def _in_columns(self, networks: Array, seeds: np.ndarray, columns: int) -> Episodes:
        parts = np.split(seeds, range(columns, len(seeds), columns))
        return Episodes.joined([self._step_through(networks, part) for part in parts], axis=1)

    def _step_through(self, networks: Array, seeds: np.ndarray) -> Episodes:
        count = len(networks) * len(seeds)
        envs = self._envs(count, self._plays_every_step)
        player = self._player(networks, envs, count)
        returns, steps, successes = play(envs, envs.reset(np.tile(seeds, len(networks)).tolist()), player)
        self.tells_success |= getattr(envs, "tells_success", False)
        steps = envs.steps if isinstance(envs, Batch) else steps
        played = Episodes(self.backend.array(returns, np.float32), steps, successes, stats=envs.stats())
        played = played.map(lambda array: self.backend.array(array).reshape(len(networks), -1))
        if self._plays_every_step or not self.task.game:
            return played

        def replay() -> Episodes:
            self._plays_every_step = True
            return self._step_through(networks, seeds)

        return played.with_stats_from(replay, self.task.game.rules.every_step_stats)


@contextmanager
def on_every_core(task: Task, policy: Policy, device: str) -> Iterator[None]:
    """Within the block, evaluators of this task and policy may start worker processes. None outlives it.

    Games and vector forms need none. A module that torch runs has none, as its rounding depends on the batch.
    """
    cores = usable_cores()
    if task.has_vector_form or policy.network is None or device != "cpu" or cores < 2:
        yield
        return
    with closing(Workers(partial(Evaluator, task, compiled_copy(policy)), cores)) as workers:
        token = _workers.set((task, policy, workers))
        try:
            yield
        finally:
            _workers.reset(token)


def is_fusable_opponent(opponent: Any) -> bool:
    """Whether an opponent is a network that the fused rollout can run, with no search around it."""
    policy = getattr(opponent, "policy", None)
    return isinstance(policy, Policy) and policy.is_fusable and not opponent.budget


def opponent_weights(opponent: Any) -> np.ndarray:
    return opponent.pool if hasattr(opponent, "pool") else opponent.weights[None]


def choose_device(device: Any, task: Task) -> str:
    """With "auto", the networks stay beside what runs on the CPU: a foreign environment, or a caller's opponent."""
    opponent = task.env_kwargs.get("opponent")
    needs_cpu = not task.game or (callable(opponent) and not hasattr(opponent, "policy"))
    return backend_for("cpu" if str(device) == "auto" and needs_cpu else device).device
