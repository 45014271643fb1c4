"""A board position given by its moves: its picture, a player's answer to it, and the solver's verdicts."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.dashboard.shelf import offered
from neuro_envs import OutOfReachError, UsageError, make_game
from neuro_envs.core.batch import Batch
from neuro_envs.core.game import readable
from neuro_envs.core.two_player import Prover, movers_lead

VERDICT_SECONDS, VERDICT_EFFORT = 0.5, 1_000_000


class Position:
    def __init__(self, env: str, options: Mapping[str, Any], moves: Sequence[int]) -> None:
        self.env, self.options = env, offered(env, options)
        if not make_game(env).two_players:
            raise UsageError(f"{env} has no board: give an observation")
        self.game = make_game(env, **(self.options | {"opponent": None}))
        self.batch, self.turns = Batch(self.game, 1), []
        report = self.batch.reset(0)
        for number, move in enumerate(moves):
            if not (0 <= move < self.game.rules.actions and report.masks[0, move]):
                cause = "that is no legal move" if report.masks.any() else "the game is over"
                raise UsageError(f"moves[{number}] is {move}, but {cause}")
            self.turns.append(int(report.info[0][0]))
            report = self.batch.step([move])
        self.mask, self.state = report.masks[0], readable(self.batch.records()[0])

    def seen_by(self, agent: Agent) -> np.ndarray:
        if self.state.over:
            raise UsageError("after these moves the game is over")
        assert agent.task.game is not None
        return Batch.of(agent.task.game, self.batch.states).look().observations[0]

    def reply_of(self, opponent: str, seed: int) -> int:
        if self.state.over:
            raise UsageError("after these moves the game is over")
        game = make_game(self.env, **offered(self.env, self.options | {"opponent": opponent, "observation": "flat"}))
        batch = Batch.of(game, self.batch.states)
        batch.field("rng")[:] = seed
        return int((game.rival.act(*batch.look()[:2]) if game.rival else batch.advice(opponent))[0])

    def verdicts(self) -> dict[int, dict[str, Any]] | None:
        """For each legal move, how the game ends with perfect play after it, and whether it is among the best."""
        if self.state.over or not self.game.prover:
            return None
        prover, alone = _prover(self.game.prover)
        lead = movers_lead(self.state)
        if not prover.is_promising(self.state, VERDICT_EFFORT):
            return None

        def verdict(move: int, value: int) -> dict[str, Any]:
            outcome = "win" if prover.keeps(move, 1 - lead) else "draw" if prover.keeps(move, -lead) else "loss"
            return {"outcome": outcome, "best": prover.keeps(move, value)}

        try:
            with alone:
                prover.consider(self.state, 10 * VERDICT_EFFORT, perf_counter() + VERDICT_SECONDS)
                value = prover.value()
                return {move: verdict(move, value) for move in np.flatnonzero(self.mask).tolist()}
        except OutOfReachError:
            return None


@cache
def _prover(make: Callable[[], Prover]) -> tuple[Prover, threading.Lock]:
    return make(), threading.Lock()
