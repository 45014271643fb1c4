"""Batched tree search with sequential halving at the root. It knows a game only by its compiled step."""

from collections.abc import Callable
from math import inf
from time import perf_counter
from typing import NamedTuple

import numpy as np

from neuro_agents.search.tree import DESCEND, EXPAND, ILLEGAL, IMPROVE_ROOTS, ROOT, Trees
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.devices import Array

Assess = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From observations to scores (batch, actions) and values (batch,) for the player to move."""


class Findings(NamedTuple):
    moves: np.ndarray
    policies: np.ndarray  # better probabilities than the network's own
    values: np.ndarray  # for the player to move


def worth(lead: Array) -> Array:
    """A final lead as a value: mostly its sign, and a little its size."""
    return lead / (abs(lead) + 0.5)


def mover_signs(batch: Batch) -> np.ndarray:
    """+1 where the first player is to move, and -1 for the second."""
    return 1 - 2 * batch.to_play


class Search:
    """One tree for each game of `roots`. A round sends `width` simulations down each, and assesses the leaves at once.

    The games must have no opponent. Only the `allowed` moves are tried at the roots.
    """

    def __init__(self, roots: Batch, assess: Assess, simulations: int, width: int, allowed: Array) -> None:
        self._assess = assess
        self._width = min(width, simulations)
        self._rounds = -(-simulations // self._width)
        self._count = len(roots)
        self._actions = roots.game.rules.actions
        self._capacity = 1 + self._rounds * self._width  # nodes in a tree
        self._trees = Trees.empty(self._count, self._capacity, self._actions)
        self._positions = roots.clone(np.arange(self._count).repeat(self._capacity))  # one for each node
        began = perf_counter()
        leaves = np.zeros((self._count, 4), np.int64)
        leaves[:, 0] = range(self._count)
        self._expand(leaves, roots, roots.observe()._replace(masks=allowed))
        self._round_seconds = (perf_counter() - began) * self._width / 3  # a guess, until a round has been timed

    def run(self, noise: Array = 0, deadline: float = inf) -> Findings:
        """`noise` is added to the root's scores: Gumbel noise makes the choice a sample of the improved policy."""
        scores = self._trees.scores[:, ROOT]
        ranked = np.argsort(-(scores + noise), 1)[:, : self._width]
        legal = (scores > ILLEGAL).sum(1, keepdims=True)
        phases = max(1, (ranked.shape[1] - 1).bit_length())
        began = perf_counter()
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
        scores = np.empty((self._count, self._actions))
        values = np.empty(self._count)
        IMPROVE_ROOTS.call(self._trees, scores, values)
        return scores, values

    def _best_first(self, moves: np.ndarray, noise: Array) -> np.ndarray:
        scores = np.take_along_axis(self._improved()[0] + noise, moves, 1)
        return np.take_along_axis(moves, np.argsort(-scores, 1), 1)

    def _simulate(self, first_moves: np.ndarray) -> None:
        leaves = np.empty((first_moves.size, 4), np.int64)
        scratch = np.empty(self._actions)
        leaves = leaves[: DESCEND.call(self._trees, np.ascontiguousarray(first_moves), leaves, scratch)]
        if len(leaves):
            trees, nodes, parents, actions = leaves.T
            batch = self._positions.clone(trees * self._capacity + parents)
            step = batch.step(actions)
            self._positions.restore(batch, trees * self._capacity + nodes)
            self._expand(leaves, batch, step)

    def _expand(self, leaves: np.ndarray, batch: Batch, step: StepResult) -> None:
        scores, values = self._assess(step.observations)
        signs = mover_signs(batch)
        scores = np.where(np.asarray(step.masks), scores.clip(ILLEGAL / 10, -ILLEGAL / 10), ILLEGAL)
        values = np.where(step.ended, worth(batch.lead), signs * values)
        EXPAND.call(self._trees, leaves, scores.astype(np.float32, order="C"), values, signs, step.ended)
