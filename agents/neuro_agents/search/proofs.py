"""What the solver makes of a move: prove a win, or else keep what there is and set a trap."""

from contextlib import suppress

import numpy as np

from neuro_envs import OutOfReachError
from neuro_envs.core.batch import Batch
from neuro_envs.core.two_player import PERFECT, Prover, movers_lead
from neuro_envs.kit import State

EXACT_UP_TO = 24  # legal moves. From there on the margin counts, and before only who wins.
REPLIES = 12  # that are tried for each trap


class Proofs:
    """For the position in `batch`. The solver stops after `effort` on any one position, or at the `deadline`."""

    def __init__(self, prover: Prover, batch: Batch, effort: int, deadline: float) -> None:
        self._prover = prover
        self._batch = batch
        self._limits = (effort, deadline)
        self._state = batch.state(0)
        self._left: list[int] = []

    def narrow(self, moves: list[int]) -> list[int]:
        """Those of `moves`, best first, that are left to choose from: one, if there is time to prove enough."""
        self._left = moves
        if self._prover.is_promising(self._state, self._limits[0]):
            with suppress(OutOfReachError):
                self._prove(moves)
        return self._left

    def _prove(self, moves: list[int]) -> None:
        prover = self._prover
        lead = movers_lead(self._state)
        needed = None
        prover.consider(self._state, *self._limits)
        for goal in (1 - lead, -lead):  # to win, or else to draw
            self._left = list(moves)
            while len(self._left) > 1 and not prover.keeps(self._left[0], goal):
                del self._left[0]
            if prover.keeps(self._left[0], goal):
                needed = goal
                self._left = self._left[:1]
                break
        else:
            self._left = moves
        wins = needed == 1 - lead
        if len(moves) <= EXACT_UP_TO:
            needed = prover.value()
            self._left = [next((move for move in moves if prover.keeps(move, needed)), self._left[0])]
        if not wins:
            self._set_trap(moves, needed)

    def _set_trap(self, moves: list[int], needed: int | None) -> None:
        """Of the moves that keep what is `needed`, the one that does best against a sound player who does not plan."""
        prover = self._prover
        best = 0 if needed is None else REPLIES * int(movers_lead(self._state) + needed == 0)
        players = self._batch.game.players
        strongest_heuristic = max((name for name in players if players[name] != PERFECT), key=players.__getitem__)
        for move in moves:
            prover.consider(self._state, *self._limits)
            if needed is None or prover.keeps(move, needed):
                trial = self._batch.clone(np.zeros(REPLIES, int))
                trial.play_against(strongest_heuristic)
                trial.reseed(np.arange(REPLIES))
                trial.step(np.full(REPLIES, move))
                if (points := sum(self._points(trial.state(i)) for i in range(REPLIES))) > best:
                    best = points
                    self._left = [move]
                if best == 2 * REPLIES:
                    return

    def _points(self, s: State) -> int:
        """With perfect play from here: 2 for a win, and 1 for a draw."""
        if s.over:
            return int(np.sign(movers_lead(s))) + 1
        self._prover.consider(s, *self._limits)
        return self._prover.reaches(-movers_lead(s)) and 1 + self._prover.reaches(1 - movers_lead(s))
