"""Batched tree search with sequential halving at the root. It knows a game only by its compiled step."""

from collections.abc import Callable
from math import inf
from time import perf_counter
from typing import NamedTuple

import numpy as np

from neuro_agents.search.tree import DESCEND, EXPAND, ILLEGAL, IMPROVE_ROOTS, ROOT, Trees
from neuro_envs.core.batch import Batch, Report
from neuro_envs.core.compiler import Array
from neuro_envs.core.game import Game

Assess = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From observations to scores (batch, actions) and values (batch,) for the player to move."""


class Findings(NamedTuple):
    moves: np.ndarray
    policies: np.ndarray  # better probabilities than the network's own
    values: np.ndarray  # for the player to move


def worth(lead: Array) -> Array:
    """A final lead as a value: mostly its sign, and a little its size."""
    return lead / (abs(lead) + 0.5)


def mover_signs(records: np.ndarray) -> np.ndarray:
    return 1 - 2 * records["turn"].astype(np.int64)


class Search:
    """One tree for each of `states`. A round sends `width` simulations down each, and assesses the leaves at once.

    `game` must have no opponent. Only the `allowed` moves are tried at the roots.
    """

    def __init__(self, game: Game, assess: Assess, states: Array, simulations: int, width: int, allowed: Array) -> None:
        self._game, self._assess, self._width = game, assess, min(width, simulations)
        self._rounds, count = -(-simulations // self._width), len(states)
        room = 1 + self._rounds * self._width
        self._trees = Trees.empty(count, room, game.rules.actions)
        self._states = np.empty((count, room, game.rules.words), np.int64)
        began = perf_counter()
        roots, batch = np.zeros((count, 4), np.int64), Batch.of(game, states)
        roots[:, 0] = range(count)
        self._expand(roots, batch, batch.look()._replace(masks=allowed))
        self._round_seconds = (perf_counter() - began) * self._width / 3  # a guess, until a round has been timed

    def run(self, noise: Array = 0, deadline: float = inf) -> Findings:
        """`noise` is added to the root's scores: Gumbel noise makes the choice a sample of the improved policy."""
        scores = self._trees.scores[:, ROOT]
        ranked = np.argsort(-(scores + noise), 1)[:, : self._width]
        legal = (scores > ILLEGAL).sum(1, keepdims=True)
        phases, began = max(1, (ranked.shape[1] - 1).bit_length()), perf_counter()
        for number in range(self._rounds):
            now = perf_counter()
            if now + self._round_seconds > deadline:
                break
            done = max(number / self._rounds, (now - began) / (deadline - began))
            ranked = self._best_first(ranked, noise)[:, : max(2, self._width >> int(done * phases))]
            self._simulate(np.take_along_axis(ranked, np.arange(self._width) % legal.clip(max=ranked.shape[1]), 1))
            self._round_seconds = perf_counter() - now
        improved, values = self._improved()
        policies = np.exp(improved - improved.max(1, keepdims=True))
        return Findings(self._best_first(ranked, noise)[:, 0], policies / policies.sum(1, keepdims=True), values)

    def _improved(self) -> tuple[np.ndarray, np.ndarray]:
        scores, values = np.empty(self._trees.scores[:, ROOT].shape), np.empty(len(self._states))
        IMPROVE_ROOTS.call(self._trees, scores, values)
        return scores, values

    def _best_first(self, moves: np.ndarray, noise: Array) -> np.ndarray:
        scores = np.take_along_axis(self._improved()[0] + noise, moves, 1)
        return np.take_along_axis(moves, np.argsort(-scores, 1), 1)

    def _simulate(self, firsts: np.ndarray) -> None:
        leaves, room = np.empty((firsts.size, 4), np.int64), np.empty(self._game.rules.actions)
        leaves = leaves[: DESCEND.call(self._trees, np.ascontiguousarray(firsts), leaves, room)]
        if len(leaves):
            trees, _, parents, actions = leaves.T
            batch = Batch.of(self._game, self._states[trees, parents])
            self._expand(leaves, batch, batch.step(actions))

    def _expand(self, leaves: np.ndarray, batch: Batch, report: Report) -> None:
        self._states[leaves[:, 0], leaves[:, 1]] = batch.states
        records = batch.records()
        scores, values = self._assess(report.observations)
        signs, ended = mover_signs(records), records["over"].copy()
        scores = np.where(report.masks, scores.clip(ILLEGAL / 10, -ILLEGAL / 10), ILLEGAL).astype(np.float32, order="C")
        EXPAND.call(self._trees, leaves, scores, np.where(ended, worth(records["lead"]), signs * values), signs, ended)
