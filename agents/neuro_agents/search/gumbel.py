"""Batched Gumbel tree search, with sequential halving at the root. It works on any two-player game's `Batch`."""

from collections.abc import Callable
from math import ceil, inf
from time import perf_counter
from typing import NamedTuple

import numpy as np

from neuro_agents.search.tree import EXPAND, ILLEGAL, IMPROVE_ROOTS, LEAF_COLUMNS, LEAF_TREE, ROOT, SELECT_LEAVES, Trees
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.devices import Array

Assess = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From observations to logits (batch, actions) and values (batch,) for the player to move."""

MAX_LOGIT = -ILLEGAL / 10  # the network's logits are clipped to this size, so that none looks illegal
HALF_VALUE_LEAD = 0.5  # the final lead that `worth` would map to 1/2
BATCHING_GAIN = 3  # about how much less a position costs in a batch than alone


class SearchResult(NamedTuple):
    moves: np.ndarray  # (games,)
    policies: np.ndarray  # (games, actions): the improved policy, which is self-play's training target
    values: np.ndarray  # (games,): for the player to move


def worth(lead: Array) -> Array:
    """Squash a final lead into a value between -1 and 1. Who won counts most, and the margin a little."""
    return lead / (abs(lead) + HALF_VALUE_LEAD)


def mover_signs(batch: Batch) -> np.ndarray:
    """+1 where the first player is to move, and -1 for the second."""
    return 1 - 2 * batch.to_play


class Search:
    """One search tree for each game of `roots`. The games must have no built-in opponent.

    The search runs in rounds. A round sends `width` simulations down each tree, and then evaluates all the new leaves
    in one call of `assess`. At the roots, only the moves in the mask `allowed` are tried.
    """

    def __init__(self, roots: Batch, assess: Assess, simulations: int, width: int, allowed: Array) -> None:
        self._assess = assess
        self._width = min(width, simulations)
        self._rounds = ceil(simulations / self._width)
        self._games = len(roots)
        self._actions = roots.game.rules.actions
        self._capacity = 1 + self._rounds * self._width  # nodes in a tree
        self._trees = Trees.empty(self._games, self._capacity, self._actions)
        self._positions = roots.clone(np.arange(self._games).repeat(self._capacity))  # one for each node
        began = perf_counter()
        leaves = np.full((self._games, LEAF_COLUMNS), ROOT, np.int64)
        leaves[:, LEAF_TREE] = range(self._games)
        self._expand(leaves, roots, roots.observe()._replace(masks=allowed))
        # An estimate from the time that the roots took, until a real round has been timed.
        self._round_seconds = (perf_counter() - began) * self._width / BATCHING_GAIN

    def run(self, noise: Array = 0, deadline: float = inf) -> SearchResult:
        """Search until the simulations are spent, or until another round would end after `deadline`.

        `noise` is added to the roots' logits. With Gumbel noise, the move is a sample from the improved policy.
        `deadline` is a time on `perf_counter`.
        """
        logits = self._trees.logits[:, ROOT]
        candidates = np.argsort(-(logits + noise), 1)[:, : self._width]
        legal_counts = (logits > ILLEGAL).sum(1, keepdims=True)
        phases = max(1, (candidates.shape[1] - 1).bit_length())  # log2 of the candidates, rounded up
        began = perf_counter()
        for finished_rounds in range(self._rounds):
            now = perf_counter()
            if now + self._round_seconds > deadline:
                break
            # Sequential halving: each phase of the budget keeps the better half of the candidates, down to two.
            budget_used = max(finished_rounds / self._rounds, (now - began) / (deadline - began))
            survivors = max(2, self._width >> int(budget_used * phases))
            candidates = self._best_first(candidates, noise)[:, :survivors]
            # Deal the round's simulations to the legal candidates in turn.
            ranks = np.arange(self._width) % legal_counts.clip(max=candidates.shape[1])
            self._simulate(np.take_along_axis(candidates, ranks, 1))
            self._round_seconds = perf_counter() - now
        improved_logits, values = self._improve_roots()
        policies = np.exp(improved_logits - improved_logits.max(1, keepdims=True))
        policies /= policies.sum(1, keepdims=True)
        moves = self._best_first(candidates, noise)[:, 0]
        return SearchResult(moves, policies, values)

    def _improve_roots(self) -> tuple[np.ndarray, np.ndarray]:
        """The roots' logits under the improved policy, and their values."""
        logits = np.empty((self._games, self._actions))
        values = np.empty(self._games)
        IMPROVE_ROOTS.call(self._trees, logits, values)
        return logits, values

    def _best_first(self, moves: np.ndarray, noise: Array) -> np.ndarray:
        logits, _ = self._improve_roots()
        scores = np.take_along_axis(logits + noise, moves, 1)
        return np.take_along_axis(moves, np.argsort(-scores, 1), 1)

    def _simulate(self, root_actions: np.ndarray) -> None:
        """One round: select the leaves, step the games into them, and expand them."""
        leaves = np.empty((root_actions.size, LEAF_COLUMNS), np.int64)
        scratch = np.empty(self._actions)
        count = SELECT_LEAVES.call(self._trees, np.ascontiguousarray(root_actions), leaves, scratch)
        if not count:
            return
        leaves = leaves[:count]
        trees, nodes, parents, actions = leaves.T
        batch = self._positions.clone(trees * self._capacity + parents)
        step = batch.step(actions)
        self._positions.restore(batch, trees * self._capacity + nodes)
        self._expand(leaves, batch, step)

    def _expand(self, leaves: np.ndarray, batch: Batch, step: StepResult) -> None:
        logits, values = self._assess(step.observations)
        signs = mover_signs(batch)
        logits = np.where(np.asarray(step.masks), logits.clip(-MAX_LOGIT, MAX_LOGIT), ILLEGAL)
        values = np.where(step.ended, worth(batch.lead), signs * values)  # from the first player's side
        EXPAND.call(self._trees, leaves, logits.astype(np.float32, order="C"), values, signs, step.ended)
