"""Self-play: a policy and value network learns from its own tree search, and from the solver where that reaches."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field

from neuro_agents.algorithms.base import State, prefixed, under
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Positive, Rate
from neuro_agents.algorithms.supervised.base import (
    GradientSettings,
    GradientTrainer,
    Samples,
    Think,
    board_policy,
    board_tasks,
    shuffled,
)
from neuro_agents.algorithms.supervised.samples import draw_opponents, let_opponents_move
from neuro_agents.common.checked import checked
from neuro_agents.playing import play
from neuro_agents.policies import Policy
from neuro_agents.policies.boards import PolicyValueNetwork
from neuro_agents.policies.catalogue import Depth, Filters
from neuro_agents.search.budget import Budget
from neuro_agents.search.gumbel import Search, mover_signs, worth
from neuro_agents.search.rankers import assessor
from neuro_agents.task import Task
from neuro_envs import OutOfReachError, UsageError
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.core.two_player import movers_lead, solution
from neuro_envs.kit import Game

WIDTH = 8  # moves that the search considers at the root
LAMBDA = 0.7  # the part of a searched position's value that is the next one's
FOLLOW_UP_SHARE = 0.2  # of the moves that follow the same player's, those that become samples
MAX_TREE_NUMBERS = 2**28


@checked
class SelfPlaySettings(GradientSettings):
    simulations: Annotated[int, Field(ge=2, le=1024)] = 24
    """How many simulations the tree search runs for a move."""
    effort: Annotated[int, Field(ge=0, le=10**7)] = 5_000
    """How many positions the solver may search for a move. 0 is self-play without a solver."""
    searched: Rate = 1
    """The fraction of the games that use the search. In the others, built-in opponents move until the solver can
    take over, which is far cheaper."""
    straying: Rate = 0.5
    """For variety, built-in opponents make up to this fraction of the moves in a searched game."""
    memory: Annotated[int, Field(ge=1, le=64)] = 4
    """For how many generations a position is learned."""
    think: Think = 0.1
    """How many seconds a move the resulting agent searches. Validation plays the network alone."""
    learning_rate: Positive = 2e-3
    filters: Filters = 48
    depth: Depth = 4


class Ply(NamedTuple):
    """One move in each game of a batch."""

    observations: np.ndarray
    masks: np.ndarray
    targets: np.ndarray
    values: np.ndarray  # for the player to move
    signs: np.ndarray  # +1 where that is the first player
    labelled: np.ndarray  # the solver or the search gave targets and a value
    followed: np.ndarray  # the search's own move was played


class SelfPlayTrainer(GradientTrainer):
    Settings = SelfPlaySettings

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        own = board_policy(task, settings, "policy-value")
        policy = brought or own
        if not (policy and isinstance(policy.module(policy.origin()), PolicyValueNetwork)):
            raise UsageError(
                "self-play needs an observation of planes that has a layout, and can start only from a model of its own"
            )
        return policy

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        overrides = super().overrides(job)
        assert job.task.game is not None
        if not job.task.game.prover:
            overrides["effort"] = Override(f"{job.task.name} has no solver", 0)
        if not (job.task.game.prover and job.settings.effort):
            overrides["searched"] = Override("without a solver every game is searched", 1)
        if not job.task.game.rules.observation.restore:
            overrides["think"] = Override("the agent cannot search, as its observation has no rule `restore`")
        return overrides

    def __init__(self, job: Job) -> None:
        tasks = board_tasks(job)
        settings = job.settings
        if settings.games * settings.simulations * max(task.outputs for task in tasks) > MAX_TREE_NUMBERS:
            raise UsageError(f"games times simulations times actions may be {MAX_TREE_NUMBERS:,} at most")
        super().__init__(job)
        self.budget = None if "think" in job.unused else Budget(seconds=settings.think)
        self._games = [task.game for task in tasks if task.game]
        self._renew_prover()
        self._assess = assessor(self.policy, self.module, settings.precision)
        self._memory: deque[list[Samples]] = deque(maxlen=settings.memory)
        for game in self._games:
            self._play(game, 1, np.random.default_rng(0))  # compiles

    def _renew_prover(self) -> None:
        """What it remembers decides how far it gets, and no checkpoint holds that. So each generation has a new one."""
        make = self._games[0].prover
        self._prover: Any = make() if make and self.settings.effort else None

    def state(self) -> State:
        """With the positions that later generations will learn again."""
        state = super().state()
        for age, sets in enumerate(self._memory):
            for board, samples in enumerate(sets):
                state |= prefixed(f"memory/{age}/{board}", samples._asdict())
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)

        def stored(age: int, board: int) -> Samples:
            parts = under(f"memory/{age}/{board}", state)
            return Samples(**{name: torch.tensor(part, device=self.job.device) for name, part in parts.items()})

        for age in range(self.settings.memory):
            if f"memory/{age}/0/masks" in state:
                self._memory.append([stored(age, board) for board in range(len(self._games))])

    def batches(self, rng: np.random.Generator) -> Iterator[Samples]:
        self._renew_prover()
        self._memory.append([self._play(game, self.settings.games, rng) for game in self._games])
        return shuffled([samples for sets in self._memory for samples in sets], self.settings.batch_size, rng)

    def loss(self, log_probs: torch.Tensor, values: Any, samples: Samples) -> torch.Tensor:
        return super().loss(log_probs, values, samples) + (values.float() - samples.values).square().mean()

    def _play(self, game: Game, count: int, rng: np.random.Generator) -> Samples:
        settings = self.settings
        batch = Batch(game, count)
        first_step = batch.reset(int(rng.integers(2**62)))
        exploration = settings.straying * rng.random(count)
        is_searched_game = np.arange(count) < settings.searched * count
        plies: list[Ply] = []

        def recording_player(step: StepResult, running: np.ndarray) -> np.ndarray:
            masks = np.asarray(step.masks)
            signs = mover_signs(batch)
            # A move that follows the same player's is mostly obvious, so few of those are worth a sample.
            follows_own = signs == plies[-1].signs if plies else np.zeros(count, bool)
            wanted = ~step.ended & (~follows_own | (rng.random(count) < FOLLOW_UP_SHARE))
            solved, targets, values = self._solve(batch, masks, wanted)
            moves = np.zeros(count, np.int64)
            moves[solved] = (targets[solved] * rng.random(targets[solved].shape)).argmax(1)
            searched = wanted & is_searched_game & ~solved
            if searched.any():
                search = Search(batch.clone(searched), self._assess, settings.simulations, WIDTH, masks[searched])
                moves[searched], targets[searched], values[searched] = search.run(
                    rng.gumbel(size=masks[searched].shape)
                )
            labelled = solved | searched
            explores = ~labelled | (rng.random(count) < exploration)
            let_opponents_move(batch, moves, explores, draw_opponents(batch, rng, bias=4.0))
            observations = step.observations.astype(np.float16)
            plies.append(Ply(observations, masks, targets, values, signs, labelled, searched & ~explores))
            return moves

        self.steps += int(play(batch, first_step, recording_player).steps.sum())
        _blend_in_later_values(plies, worth(batch.lead))
        games = Ply(*map(np.stack, zip(*plies, strict=True)))
        parts = (games.observations, games.masks, games.targets.astype(np.float32), games.values.astype(np.float32))
        return Samples(*(torch.as_tensor(part[games.labelled], device=self.job.device) for part in parts))

    def _solve(self, batch: Batch, masks: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where the solver reaches the `wanted` positions, and there their best moves and exact values."""
        effort = self.settings.effort
        solved = np.zeros(len(batch), bool)
        targets = np.zeros(masks.shape)
        values = np.zeros(len(batch))
        for i in np.flatnonzero(wanted).tolist() if self._prover else ():
            state = batch.state(i)
            if self._prover.is_promising(state, max(1, effort // 8)):  # all best moves take far more than one proof
                with suppress(OutOfReachError):
                    self._prover.consider(state, effort)
                    found = solution(self._prover, np.flatnonzero(masks[i]).tolist())
                    solved[i] = True
                    targets[i, found.best_moves] = 1
                    values[i] = worth(movers_lead(state) + found.value)
        return solved, targets, values


def _blend_in_later_values(plies: list[Ply], results: np.ndarray) -> None:
    """Lambda-returns: a searched position's value moves towards the next one's, if the search's move led there."""
    later = results  # for the first player
    for ply in reversed(plies):
        ply.values[:] += ply.followed * LAMBDA * (ply.signs * later - ply.values)
        later = np.where(ply.labelled, ply.signs * ply.values, later)
