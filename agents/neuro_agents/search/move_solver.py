"""Choosing a move with the game's exact solver: a proven win, or else the safe move that sets the best trap."""

from contextlib import suppress

import numpy as np

from neuro_envs import OutOfReachError
from neuro_envs.core.batch import Batch
from neuro_envs.core.two_player import Prover, movers_lead
from neuro_envs.kit import State

MAX_MOVES_FOR_MARGIN = 24  # with more legal moves than this, solve only for who wins, and not by how much
TRAP_SAMPLES = 12  # the opponent's replies that are sampled for each candidate trap

LOSS = -1
DRAW = 0
WIN = 1


def outcome(prover: Prover, state: State) -> int:
    """+1, 0 or -1 for the player to move in `state`, which the prover is considering."""
    lead = movers_lead(state)
    if prover.reaches(1 - lead):
        return WIN
    return DRAW if prover.reaches(-lead) else LOSS


def outcome_after(prover: Prover, state: State, move: int, best: int) -> int:
    """The same after `move`. It is no better than `best`."""
    lead = movers_lead(state)
    if best == WIN and prover.keeps(move, 1 - lead):
        return WIN
    return DRAW if best >= DRAW and prover.keeps(move, -lead) else LOSS


class MoveSolver:
    """Solves the one position in `batch`. It gives up after `effort` on any one position, or at the `deadline`.

    As for the `Prover`, a value is the lead that the player to move can still add.
    """

    def __init__(self, prover: Prover, batch: Batch, effort: int, deadline: float) -> None:
        self._prover = prover
        self._batch = batch
        self._effort = effort
        self._deadline = deadline
        self._state = batch.state(0)
        self._heuristics = [name for name in batch.game.players if name != "perfect"]  # the weakest first
        # Updated after each proof, so that what was proved so far is not lost when the solver gives up.
        self._candidates: list[int] = []

    def narrow(self, moves: list[int]) -> list[int]:
        """Of `moves`, given best first, those that are not ruled out. With enough time, only one is left."""
        self._candidates = moves
        if self._prover.is_promising(self._state, self._effort):
            with suppress(OutOfReachError):
                self._solve(moves)
        return self._candidates

    def warm_up(self) -> None:
        """Run each part once, which compiles it. The position must be a small one."""
        moves = np.flatnonzero(np.asarray(self._batch.observe().masks)).tolist()
        self.narrow(moves)
        if self._heuristics:
            with suppress(OutOfReachError):
                self._points_against(self._heuristics[-1], moves[0])

    def _consider(self, state: State) -> None:
        self._prover.consider(state, self._effort, self._deadline)

    def _solve(self, moves: list[int]) -> None:
        value_to_draw = -movers_lead(self._state)
        value_to_win = value_to_draw + 1
        self._consider(self._state)
        proven_value = None
        if wins := self._find_move(moves, value_to_win):
            proven_value = value_to_win
        elif self._find_move(moves, value_to_draw):
            proven_value = value_to_draw
        else:
            self._candidates = moves
        if np.count_nonzero(np.asarray(self._batch.observe().masks)) <= MAX_MOVES_FOR_MARGIN:
            proven_value = self._prover.value()
            optimal = (move for move in moves if self._prover.keeps(move, proven_value))
            self._candidates = [next(optimal, self._candidates[0])]
        if not wins and self._heuristics:
            self._set_trap(moves, proven_value)

    def _find_move(self, moves: list[int], value: int) -> bool:
        """Drop candidates until the first one secures `value`, and keep only that. False if none does."""
        self._candidates = list(moves)
        while len(self._candidates) > 1 and not self._prover.keeps(self._candidates[0], value):
            del self._candidates[0]
        if not self._prover.keeps(self._candidates[0], value):
            return False
        self._candidates = self._candidates[:1]
        return True

    def _set_trap(self, moves: list[int], proven_value: int | None) -> None:
        """Of the moves that keep `proven_value`, pick the one that the best heuristic player answers worst."""
        is_drawn = proven_value is not None and movers_lead(self._state) + proven_value == 0
        best_points = TRAP_SAMPLES * (DRAW if is_drawn else LOSS)
        for move in moves:
            self._consider(self._state)
            if proven_value is not None and not self._prover.keeps(move, proven_value):
                continue
            points = self._points_against(self._heuristics[-1], move)
            if points > best_points:
                best_points = points
                self._candidates = [move]
            if best_points == TRAP_SAMPLES * WIN:
                return

    def _points_against(self, opponent: str, move: int) -> int:
        """The sum of the outcomes after `move`, over a sample of the opponent's replies."""
        trials = self._batch.clone(np.zeros(TRAP_SAMPLES, int))
        trials.play_against(opponent)
        trials.reseed(np.arange(TRAP_SAMPLES))
        trials.step(np.full(TRAP_SAMPLES, move))
        return sum(self._outcome(trials.state(i)) for i in range(TRAP_SAMPLES))

    def _outcome(self, state: State) -> int:
        """For the player to move, with perfect play from here."""
        if state.over:
            return int(np.sign(movers_lead(state)))
        self._consider(state)
        return outcome(self._prover, state)
