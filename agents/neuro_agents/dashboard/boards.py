"""A board position given by its moves: its picture, a player's answer to it, and the solver's verdicts."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.dashboard.model_store import offered
from neuro_envs import OutOfReachError, UsageError, make_game
from neuro_envs.core.batch import Batch
from neuro_envs.core.two_player import Prover, movers_lead

VERDICT_SECONDS = 0.5
VERDICT_EFFORT = 1_000_000


class Position:
    def __init__(self, env: str, options: Mapping[str, Any], moves: Sequence[int]) -> None:
        self.env = env
        self.options = offered(env, options)
        if not make_game(env).two_players:
            raise UsageError(f"{env} has no board: give an observation")
        self.game = make_game(env, **(self.options | {"opponent": None}))
        self.batch = Batch(self.game, 1)
        self.turns = []
        step: Any = self.batch.reset(0)
        for number, move in enumerate(moves):
            if not (0 <= move < self.game.rules.actions and step.masks[0, move]):
                cause = "the game is over" if step.ended[0] else "that is no legal move"
                raise UsageError(f"moves[{number}] is {move}, but {cause}")
            self.turns.append(int(self.batch.to_play[0]))
            step = self.batch.step([move])
        self.mask = step.masks[0]
        self.state = self.batch.state(0)

    def seen_by(self, agent: Agent) -> np.ndarray:
        self._check_running()
        return self.batch.clone(game=agent.task.game).observe().observations[0]

    def reply_of(self, opponent: str, seed: int) -> int:
        self._check_running()
        offered(self.env, {"opponent": opponent})
        batch = self.batch.clone()
        batch.reseed([seed])
        return int(batch.opponent_moves(opponent)[0])

    def _check_running(self) -> None:
        if self.state.over:
            raise UsageError("after these moves the game is over")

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
