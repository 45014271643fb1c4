"""Playing a population: by the fused rollout where it fits, and otherwise step by step."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from neuro_agents.common.deadline import OutOfTimeError, check_time
from neuro_agents.common.foreign_envs import check_finite
from neuro_agents.evaluation.vector_envs import NativeVectorEnv, SingleEnvs
from neuro_agents.playing import Player, VectorEnv, play, turns
from neuro_agents.policies import DensePolicy, Policy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.core.rollout import Episodes, Rollout, consecutive_seeds
from neuro_envs.devices import Array, backend_for, to_numpy

# How many episodes are stepped side by side.
MAX_OBSERVED_NUMBERS = 2**24  # in one step of them all
MAX_VECTOR_ENVS = 2**16
MAX_SINGLE_ENVS = 256  # foreign environments can be heavy, and gain little from more
# How many one launch of the fused rollout plays. The clock is read between launches.
FUSED_EPISODES_ON_CPU = 2**15
FUSED_EPISODES_ON_GPU = 2**22
# Episodes count as repeats if so many are alike for so many steps.
COMPARED_EPISODES = 32
COMPARED_STEPS = 1000


class Evaluator:
    """Plays weight vectors of one policy on one task."""

    def __init__(self, task: Task, policy: Policy, device: Any = "cpu") -> None:
        if task.game and task.game.two_players and task.env_kwargs.get("opponent", "") is None:
            raise UsageError("with opponent=None the agent would move for both sides, and its return means nothing")
        self.task = task
        self.policy = policy.for_task(task)
        self.backend = backend_for(device)
        self.tells_success = task.game is not None  # foreign environments may, once they have been played
        self._network = policy.network if len(task.shape) == 1 or isinstance(policy, DensePolicy) else None
        self._rollout = None
        is_unscaled = self.policy.preprocessing == DensePolicy.preprocessing
        if task.game and not task.game.python_opponent and self._network and is_unscaled:
            self._rollout = Rollout(task.game, self._network, self.backend.device)
        self._envs = lru_cache(maxsize=4)(self._make_envs)
        fitting = max(1, MAX_OBSERVED_NUMBERS // prod(task.shape))
        self._max_envs = min(fitting, MAX_VECTOR_ENVS if task.has_vector_form else MAX_SINGLE_ENVS)

    def play(self, population: Array, episodes: int, seed: int) -> Episodes:
        """Play each row of `population` on the same episodes, seeded from `seed` on."""
        return self.on_seeds(population, consecutive_seeds(seed, episodes))

    def on_seeds(self, population: Array, seeds: np.ndarray) -> Episodes:
        chunks: list[Episodes] = []
        try:
            chunks.extend(self._play_in_chunks(population, seeds))
        except OutOfTimeError as error:
            if chunks:
                finished = self._joined(chunks, axis=0)
                error.best_weights = to_numpy(population[int(finished.returns.mean(1).argmax())])
                error.steps = int(finished.steps.sum())
            raise
        return self._joined(chunks, axis=0)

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
        envs = SingleEnvs(self.task, COMPARED_EPISODES)
        step = envs.reset(consecutive_seeds(seed, COMPARED_EPISODES).tolist())
        histories = [hash(observation.tobytes()) for observation in step.observations]  # of all that each has shown
        for _, after in islice(turns(envs, step, self._player(weights[None], envs)), COMPARED_STEPS):
            for i, history in enumerate(histories):
                histories[i] = hash((history, after.observations[i].tobytes(), after.rewards[i].tobytes()))
            if len(set(histories)) > most:
                return None
        return np.sort(np.unique(histories, return_index=True)[1])

    def _make_envs(self, count: int) -> VectorEnv:
        if self.task.game:
            return Batch(self.task.game, count, self.backend.device)
        return NativeVectorEnv(self.task, count) if self.task.has_vector_form else SingleEnvs(self.task, count)

    def _player(self, population: Array, envs: VectorEnv) -> Player:
        forward = self.policy.batch_forward(population, self.backend)
        env_backend = backend_for(envs.device)

        def choose(step: StepResult, running: Array) -> Array:
            if not self.task.game:
                check_finite(step.observations[running], self.task.name)
                if step.masks is not None:
                    self.task.check_masks(step.masks)
            choices, scores = forward(step.observations, step.masks, self.backend.array(running))
            return env_backend.array(self.task.decode(choices, scores))

        return choose

    def _play_in_chunks(self, population: Array, seeds: np.ndarray) -> Iterator[Episodes]:
        """The results, for as many networks at a time as can play side by side."""
        columns = min(len(seeds), self._max_envs)
        rows = self._max_envs // columns
        if self._rollout:
            rows = max(1, (FUSED_EPISODES_ON_CPU if self.backend.on_host else FUSED_EPISODES_ON_GPU) // len(seeds))
        for row in range(0, len(population), rows):
            check_time()
            networks = population[row : row + rows]
            if self._rollout:
                yield self._rollout.on_seeds(networks, seeds)
            else:
                parts = np.split(seeds, range(columns, len(seeds), columns))
                yield self._joined([self._step_through(networks, part) for part in parts], axis=1)

    def _step_through(self, networks: Array, seeds: np.ndarray) -> Episodes:
        envs = self._envs(len(networks) * len(seeds))
        returns, steps, successes = play(envs, envs.reset(seeds.tolist() * len(networks)), self._player(networks, envs))
        self.tells_success |= getattr(envs, "tells_success", False)
        results = (self.backend.array(returns, np.float32), self.backend.array(steps), self.backend.array(successes))
        return Episodes(*(result.reshape(len(networks), -1) for result in results))

    def _joined(self, parts: list[Episodes], axis: int) -> Episodes:
        if len(parts) == 1:
            return parts[0]
        if self.backend.on_host:
            return Episodes(*(np.concatenate(arrays, axis) for arrays in zip(*parts, strict=True)))
        import torch

        return Episodes(*(torch.cat(arrays, axis) for arrays in zip(*parts, strict=True)))


def choose_device(device: Any, task: Task) -> str:
    """With "auto", the networks stay beside what runs on the CPU: a foreign environment, or a caller's opponent."""
    opponent = task.env_kwargs.get("opponent")
    needs_cpu = not task.game or (callable(opponent) and not hasattr(opponent, "policy"))
    return backend_for("cpu" if str(device) == "auto" and needs_cpu else device).device
