"""Where value iteration gets its samples: games of the network against itself, in which it looks one move ahead."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from neuro_agents.algorithms.supervised.base import Samples
from neuro_agents.algorithms.supervised.samples import draw_opponents, let_opponents_move
from neuro_agents.playing import play
from neuro_agents.policies.compiled_message_passing import CompiledGraphNetwork
from neuro_agents.search.gumbel import mover_signs
from neuro_agents.search.move_solver import outcome, outcome_after
from neuro_envs import OutOfReachError
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.core.graph_planes import FORCED, MOVE, ROLE
from neuro_envs.kit import Prover

# Backward training, as in BoxesZero (Niu et al., 2025): an early position can learn only from later ones. A game's
# samples begin when a share of its actions is still legal: `LATEST_START`, plus an exponential random head start.
LATEST_START = 0.57
HEAD_STARTS = (0.04, 0.2)  # its mean, at the beginning and at the end of a run
SURE = 0.9  # a position whose value is further from 0 has little to teach
SURE_SHARE = 0.2  # of such positions, those that become samples all the same

LAMBDA = 0.7  # how much of what the rest of a game shows goes into a position's value
NEARLY_BEST = 0.1  # after a move that looked worse than the best by more, the rest of the game says little
SPARE_EFFORT = 30  # the solver starts on a position if one proof looks cheap enough, and may take this many times more

# The scales of the Gumbel noise with which moves are chosen.
QUICK_NOISE = 0.05  # by the network alone
SHORTLIST_NOISE = 0.3  # to be tried
PLAY_NOISE = 0.02  # after they were tried


class Ply(NamedTuple):
    """The samples of one move, from some of the games. Values are for the player to move."""

    games: np.ndarray
    observations: np.ndarray
    tried: np.ndarray  # (games, actions)
    targets: np.ndarray  # (games, actions): the value of each move that was tried, and -1 for the others
    values: np.ndarray
    solved: np.ndarray  # the values are exact
    signs: np.ndarray  # +1 where the first player is to move
    moves: np.ndarray  # that were played


class LookaheadGames:
    """A batch of games with no opponent. `settings` are those of value iteration, whose `progress` is from 0 to 1."""

    def __init__(
        self,
        batch: Batch,
        network: CompiledGraphNetwork,
        prover: Prover | None,
        settings: Any,
        progress: float,
        rng: np.random.Generator,
    ) -> None:
        self._batch = batch
        self._network = network
        self._prover = prover
        self._settings = settings
        self._rng = rng
        head_starts = rng.exponential(np.interp(progress, (0, 1), HEAD_STARTS), len(batch))
        self._learning_from = batch.game.rules.actions * (LATEST_START + head_starts)
        self._straying = rng.random(len(batch)) ** 2  # the share of each opening's moves that built-in opponents make
        self._plies: list[Ply] = []

    def play(self) -> tuple[Samples, int]:
        """The samples, and the number of moves in the games."""
        batch = self._batch
        episodes = play(batch, batch.reset(int(self._rng.integers(2**62))), self._choose)
        _blend_in_later_values(self._plies, batch.outcome.astype(np.float32))
        plies = Ply(*map(np.concatenate, zip(*self._plies, strict=True)))
        parts = (plies.observations, plies.tried, plies.targets, plies.values)
        return Samples(*map(torch.as_tensor, parts)), int(episodes.steps.sum())

    def _choose(self, step: StepResult, running: np.ndarray) -> np.ndarray:
        rng = self._rng
        count = len(self._batch)
        roles = step.observations[:, ROLE].reshape(count, -1)[:, self._network.pixels]
        has_choice = ~step.ended & ~(roles == FORCED).any(1)
        scores = (roles == FORCED).astype(np.float32)
        values = np.zeros(count)
        scores[has_choice], values[has_choice] = self._network.assess(step.observations[has_choice])
        moves = (scores + QUICK_NOISE * has_choice[:, None] * rng.gumbel(size=scores.shape)).argmax(1)

        in_opening = np.count_nonzero(np.asarray(step.masks), 1) > self._learning_from
        strays = has_choice & in_opening & (rng.random(count) < self._straying)
        let_opponents_move(self._batch, moves, strays, draw_opponents(self._batch, rng, bias=4.0))

        teaches = (abs(values) < SURE) | (rng.random(count) < SURE_SHARE) | (not self._plies)
        games = np.flatnonzero(has_choice & ~in_opening & teaches)
        if len(games):
            tried = self._shortlist(scores[games], roles[games] == MOVE)
            self._plies.append(self._look_ahead(games, step.observations[games], tried))
            moves[games] = self._plies[-1].moves
        return moves

    def _shortlist(self, scores: np.ndarray, offered: np.ndarray) -> np.ndarray:
        """A mask of the best move and a sample of the others, by the Gumbel top-k trick."""
        noisy = np.tanh(scores) + SHORTLIST_NOISE * self._rng.gumbel(size=scores.shape)
        noisy[~offered] = -np.inf
        noisy[np.arange(len(scores)), scores.argmax(1)] = np.inf
        ranks = np.argsort(-noisy, 1).argsort(1)
        return offered & (ranks < self._settings.lookahead)

    def _look_ahead(self, games: np.ndarray, observations: np.ndarray, tried: np.ndarray) -> Ply:
        """Value the `tried` moves: by the solver where it is quick, and otherwise by the network after the move."""
        rng = self._rng
        signs = mover_signs(self._batch)[games]
        targets = np.full(tried.shape, -1, np.float32)
        values = np.full(len(games), np.nan, np.float32)
        for row, game in enumerate(games.tolist()):
            values[row] = self._solve(game, tried[row], targets[row])
        solved = ~np.isnan(values)
        parents, actions = np.nonzero(tried & ~solved[:, None])
        if len(parents):
            children = self._batch.clone(games[parents])
            step = children.step(actions)
            _, guesses = self._network.assess(step.observations)
            first_players_values = np.where(step.ended, children.outcome, mover_signs(children) * guesses)
            targets[parents, actions] = signs[parents] * first_players_values
        values[~solved] = targets[~solved].max(1)
        is_greedy = rng.random((len(games), 1)) >= self._settings.exploration
        noisy = targets * is_greedy + PLAY_NOISE * rng.gumbel(size=tried.shape)
        moves = np.where(tried, noisy, -np.inf).argmax(1)
        return Ply(games, observations, tried, targets, values, solved, signs, moves)

    def _solve(self, game: int, tried: np.ndarray, targets: np.ndarray) -> float:
        """Write the outcome of each tried move into `targets`. Returns the position's, or NaN if it is too large."""
        prover = self._prover
        effort = self._settings.effort
        if prover and prover.is_promising(state := self._batch.state(game), effort):
            with suppress(OutOfReachError):
                prover.consider(state, SPARE_EFFORT * effort)
                best = outcome(prover, state)
                targets[tried] = [outcome_after(prover, state, move, best) for move in np.flatnonzero(tried).tolist()]
                return best
        return np.nan


def _blend_in_later_values(plies: list[Ply], outcomes: np.ndarray) -> None:
    """Lambda-returns: the value of each move that was played moves towards what the rest of its game showed."""
    later = outcomes  # for the first player
    for ply in reversed(plies):
        played = (np.arange(len(ply.games)), ply.moves)
        correction = LAMBDA * ~ply.solved * (ply.signs * later[ply.games] - ply.targets[played])
        was_nearly_best = ply.values - ply.targets[played] < NEARLY_BEST
        ply.values[:] = (ply.values + was_nearly_best * correction).clip(-1, 1)
        ply.targets[played] += correction
        later[ply.games] = ply.signs * ply.values
