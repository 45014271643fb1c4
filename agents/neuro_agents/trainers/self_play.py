"""Self-play: a policy and value network learns from its own tree search, and from the solver where that reaches."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from neuro_agents.checked import checked
from neuro_agents.deadline import check_time
from neuro_agents.policies import Policy
from neuro_agents.policies.boards import PolicyValueNetwork
from neuro_agents.policies.catalogue import Depth, Filters
from neuro_agents.search.budget import Budget
from neuro_agents.search.gumbel import Search, mover_signs, worth
from neuro_agents.search.thinking import assessor
from neuro_agents.task import Task
from neuro_agents.trainers.gradient import (
    GradientSettings,
    GradientTrainer,
    Lessons,
    board_policy,
    board_tasks,
    shuffled,
)
from neuro_agents.trainers.lessons import built_in_players, let_others_move
from neuro_agents.training.job import Job, Override, State, prefixed, under
from neuro_agents.training.settings import Positive, Rate
from neuro_envs import OutOfReachError, UsageError
from neuro_envs.core.batch import Batch
from neuro_envs.core.game import Game, readable
from neuro_envs.core.two_player import movers_lead, solution

WIDTH = 8
FORESIGHT = 0.7  # the part of a searched position's value that is the next one's
REPEATS = 0.2
MAX_TREE_NUMBERS = 2**28


@checked
class SelfPlaySettings(GradientSettings):
    simulations: Annotated[int, Field(ge=2, le=1024)] = 24
    effort: Annotated[int, Field(ge=0, le=10**7)] = 5_000  # the solver's, in each position; 0 for no solver
    searched: Rate = 1  # the share of the games with search. Built-in players take the others into the solver's reach.
    straying: Rate = 0.5  # the largest share of a game's other moves that they make
    memory: Annotated[int, Field(ge=1, le=64)] = 4  # generations in which a position is learned
    think: Annotated[float, Field(ge=0.01, le=60)] = 0.1  # seconds a move, for the agent that comes of it
    learning_rate: Positive = 2e-3
    filters: Filters = 48
    depth: Depth = 4


class SelfPlayTrainer(GradientTrainer):
    Settings = SelfPlaySettings

    @classmethod
    def choose_policy(cls, task: Task, settings: Any, brought: Policy | None) -> Policy:
        own = board_policy(task, settings, "policy-value")
        policy = brought or own
        if not (policy and isinstance(policy.module(policy.origin()), PolicyValueNetwork)):
            raise UsageError("self-play needs an observation of planes, and can start only from a model of its own")
        return policy

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        overrides = super().overrides(job)
        assert job.task.game is not None
        if not job.task.game.prover:
            overrides["effort"] = Override(f"{job.task.name} has no solver", 0)
        if not (job.task.game.prover and job.settings.effort):
            overrides["searched"] = Override("without a solver every game is searched", 1)
        return overrides

    def __init__(self, job: Job) -> None:
        tasks = board_tasks(job)
        settings = job.settings
        if settings.games * settings.simulations * max(task.outputs for task in tasks) > MAX_TREE_NUMBERS:
            raise UsageError(f"games times simulations times actions may be {MAX_TREE_NUMBERS:,} at most")
        super().__init__(job)
        self.budget = Budget(seconds=settings.think)
        self._games = [task.game for task in tasks if task.game]
        self._renew_prover()
        self._assess = assessor(self.policy, self.module, settings.precision)
        self._memory: deque[list[Lessons]] = deque(maxlen=settings.memory)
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
            for board, lessons in enumerate(sets):
                state |= prefixed(f"memory/{age}/{board}", lessons._asdict())
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)

        def stored(age: int, board: int) -> Lessons:
            parts = under(f"memory/{age}/{board}", state)
            return Lessons(**{name: torch.tensor(part, device=self.job.device) for name, part in parts.items()})

        for age in range(self.settings.memory):
            if f"memory/{age}/0/masks" in state:
                self._memory.append([stored(age, board) for board in range(len(self._games))])

    def batches(self, rng: np.random.Generator) -> Iterator[Lessons]:
        self._renew_prover()
        self._memory.append([self._play(game, self.settings.games, rng) for game in self._games])
        return shuffled([lessons for sets in self._memory for lessons in sets], self.settings.batch_size, rng)

    def loss(self, log_chances: torch.Tensor, values: Any, lessons: Lessons) -> torch.Tensor:
        return super().loss(log_chances, values, lessons) + (values.float() - lessons.values).square().mean()

    def _play(self, game: Game, count: int, rng: np.random.Generator) -> Lessons:
        settings, batch = self.settings, Batch(game, count)
        report, plies = batch.reset(int(rng.integers(2**62))), []
        straying, searches = settings.straying * rng.random(count), np.arange(count) < settings.searched * count
        before = np.zeros(count)
        while (running := report.masks.any(1)).any():
            check_time()
            signs = mover_signs(batch.records())
            # A move that follows the same player's is mostly plain, so few of those are worth a lesson.
            wanted, before = running & ((signs != before) | (rng.random(count) < REPEATS)), signs
            targets, values, moves = np.zeros(report.masks.shape), np.zeros(count), np.zeros(count, np.int64)
            solved = self._solve(batch, report.masks, wanted, targets, values)
            moves[solved] = (targets[solved] * rng.random(targets[solved].shape)).argmax(1)
            if (searched := wanted & searches & ~solved).any():
                states, masks = batch.states[searched], report.masks[searched]
                search = Search(game, self._assess, states, settings.simulations, WIDTH, masks)
                moves[searched], targets[searched], values[searched] = search.run(rng.gumbel(size=masks.shape))
            counted = solved | searched
            strays = ~counted | (rng.random(count) < straying)
            let_others_move(batch, moves, strays, built_in_players(batch, rng, bias=4.0))
            seen, followed = report.observations.astype(np.float16), searched & ~strays
            plies.append((seen, report.masks, targets, values, signs, counted, followed))
            report, self.steps = batch.step(moves), self.steps + int(running.sum())
        seen, masks, targets, values, signs, counted, followed = map(np.stack, zip(*plies, strict=True))
        # A searched position looks ahead to the next one's value, as long as the search's own move led there.
        ahead = worth(batch.records()["lead"])
        for ply in reversed(range(len(plies))):
            values[ply] += followed[ply] * FORESIGHT * (signs[ply] * ahead - values[ply])
            ahead = np.where(counted[ply], signs[ply] * values[ply], ahead)
        parts = (seen, masks, targets.astype(np.float32), values.astype(np.float32))
        return Lessons(*(torch.as_tensor(part[counted], device=self.job.device) for part in parts))

    def _solve(self, batch: Batch, masks: Any, wanted: Any, targets: Any, values: Any) -> np.ndarray:
        """Fill in the exact `targets` and `values` where the solver reaches, and return where that is."""
        solved, records, effort = np.zeros(batch.count, bool), batch.records(), self.settings.effort
        for i in np.flatnonzero(wanted) if self._prover else ():
            s = readable(records[i])
            if self._prover.is_promising(s, max(1, effort // 8)):  # all best moves take far more than one proof
                with suppress(OutOfReachError):
                    self._prover.consider(s, effort)
                    found = solution(self._prover, np.flatnonzero(masks[i]).tolist())
                    targets[i, found.best_moves], solved[i] = 1, True
                    values[i] = worth(movers_lead(s) + found.value)
        return solved
