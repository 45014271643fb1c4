"""A board position, replayed from its list of moves: observations, opponents' replies and the solver's verdicts."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.dashboard.model_store import check_options
from neuro_agents.search.move_solver import DRAW, LOSS, WIN, outcome_after
from neuro_envs import OutOfReachError, UsageError, make_game
from neuro_envs.core.batch import Batch
from neuro_envs.core.two_player import Prover

# Effort, and not time, limits the solver. So neither compiling nor a busy machine makes a verdict go missing.
VERDICT_EFFORT = 1_000_000  # the solver is asked only where it expects to search fewer positions than this
MAX_VERDICT_EFFORT = 10 * VERDICT_EFFORT  # it may then search this many, as that estimate is rough

OUTCOME_NAMES = {WIN: "win", DRAW: "draw", LOSS: "loss"}


class Position:
    def __init__(self, env: str, options: Mapping[str, Any], moves: Sequence[int]) -> None:
        self.env = env
        self.options = check_options(env, options)
        if not make_game(env).two_players:
            raise UsageError(f"{env} has no board: give an observation")
        self.game = make_game(env, **(self.options | {"opponent": None}))
        self.batch = Batch(self.game, 1)
        self.moves = list(moves)
        self.turns = []  # who made each move
        step: Any = self.batch.reset(0)
        for number, move in enumerate(moves):
            if not (0 <= move < self.game.rules.actions and step.masks[0, move]):
                cause = "the game is over" if step.ended[0] else "that is no legal move"
                raise UsageError(f"moves[{number}] is {move}, but {cause}")
            self.turns.append(int(self.batch.to_play[0]))
            step = self.batch.step([move])
        self.mask = step.masks[0]
        self.state = self.batch.state(0)

    def observation_for(self, agent: Agent) -> np.ndarray:
        self._check_running()
        return self.batch.clone(game=agent.task.game).observe().observations[0]

    def move_from_memory(self, agent: Agent) -> int:
        """A recurrent agent's move. It first sees each earlier position in which its side was to move."""
        state = None
        for number, turn in enumerate(self.turns):
            if turn == self.state.turn:
                earlier = Position(self.env, self.options, self.moves[:number])
                _, state = agent.step(earlier.observation_for(agent), state, earlier.mask)
        move, _ = agent.step(self.observation_for(agent), state, self.mask)
        return move

    def opponents(self) -> list[str]:
        """The built-in opponents that can play on from here. One that needs the solver must have it in reach."""
        names = list(self.game.opponent_names)
        if not self.game.prover or _shared_prover(self.game.prover)[0].is_promising(self.state, VERDICT_EFFORT):
            return names
        return [name for name in names if name in make_game(self.env, **self.options | {"opponent": name}).players]

    def reply_of(self, opponent: str, seed: int) -> int:
        self._check_running()
        check_options(self.env, {"opponent": opponent})
        batch = self.batch.clone()
        batch.reseed([seed])
        return int(batch.opponent_moves(opponent)[0])

    def _check_running(self) -> None:
        if self.state.over:
            raise UsageError("after these moves the game is over")

    def verdicts(self) -> dict[int, dict[str, Any]] | None:
        """For each legal move, how the game ends with perfect play after it, and whether it is among the best.

        None if the solver does not reach that far.
        """
        if self.state.over or not self.game.prover:
            return None
        prover, lock = _shared_prover(self.game.prover)
        if not prover.is_promising(self.state, VERDICT_EFFORT):
            return None

        def verdict(move: int, value: int) -> dict[str, Any]:
            outcome = OUTCOME_NAMES[outcome_after(prover, self.state, move, best=WIN)]
            return {"outcome": outcome, "best": prover.keeps(move, value)}

        try:
            with lock:
                prover.consider(self.state, MAX_VERDICT_EFFORT)
                value = prover.value()
                return {move: verdict(move, value) for move in np.flatnonzero(self.mask).tolist()}
        except OutOfReachError:
            return None


@cache
def _shared_prover(make: Callable[[], Prover]) -> tuple[Prover, threading.Lock]:
    """One solver for each game, so that requests share its transposition table. They must take turns."""
    return make(), threading.Lock()
