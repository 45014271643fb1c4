"""Batched Gumbel tree search, with sequential halving at the root. It works on any two-player game's `Batch`."""

from collections.abc import Callable
from math import ceil, inf
from time import perf_counter
from typing import NamedTuple

import numpy as np

from neuro_agents.search.tree import (
    EXPAND,
    ILLEGAL,
    LEAF_COLUMNS,
    LEAF_TREE,
    NO_NODE,
    READ_ROOTS,
    ROOT,
    SELECT_LEAVES,
    Schedule,
    Trees,
)
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.devices import Array

Assess = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From observations to logits (batch, actions) and values (batch,) for the player to move."""

MAX_LOGIT = -ILLEGAL / 10  # the network's logits are clipped to this size, so that none looks illegal
HALF_VALUE_LEAD = 0.5  # the final lead that `worth` would map to 1/2
BATCHING_GAIN = 3  # about how much less a position costs in a batch than alone
ROUND_LEAVES = 64  # in all trees together: about as many as a network needs to gain that
FORGETTING = 0.8  # what is left of a long round's time in the estimate, a round later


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

    At the roots, it tries the best `width` of the moves in the mask `allowed`. It runs in rounds: each selects up to
    `parallel` new leaves in each tree, and evaluates them all in one call of `assess`. With `parallel=1` it
    gives what mctx's `gumbel_muzero_policy` gives. By default, few trees get more, to make a batch worth the call.
    """

    def __init__(
        self, roots: Batch, assess: Assess, simulations: int, width: int, allowed: Array, parallel: int | None = None
    ) -> None:
        self._assess = assess
        self._width = width
        self._games = len(roots)
        self._actions = roots.game.rules.actions
        parallel = parallel or min(width, ceil(ROUND_LEAVES / self._games))
        self._schedule = Schedule(np.count_nonzero(allowed, 1).clip(max=width), simulations, parallel, width)
        self._capacity = 1 + simulations  # nodes in a tree
        self._trees = Trees.empty(self._games, self._capacity, self._actions)
        self._positions = roots.clone(np.arange(self._games).repeat(self._capacity))  # one for each node
        began = perf_counter()
        leaves = np.full((self._games, LEAF_COLUMNS), ROOT, np.int64)
        leaves[:, LEAF_TREE] = range(self._games)
        self._expand(leaves, roots, roots.observe()._replace(masks=allowed))
        # An estimate from the time that the roots took, until a real round has been timed.
        self._round_seconds = (perf_counter() - began) * max(1, parallel / BATCHING_GAIN)

    def run(self, noise: Array = 0, deadline: float = inf) -> SearchResult:
        """Search until the simulations are spent, or until another round would end after `deadline`.

        `noise` is added to the roots' logits. With Gumbel noise, the move is a sample from the improved policy.
        `deadline` is a time on `perf_counter`.
        """
        noise = noise + np.zeros((self._games, self._actions))
        phases = (self._width - 1).bit_length()  # log2 of the width, rounded up
        began = perf_counter()
        while (now := perf_counter()) + self._round_seconds <= deadline:
            time_used = (now - began) / (deadline - began)
            survivors = max(2, self._width >> int(time_used * phases))
            if not self._simulate(self._schedule._replace(survivors=survivors), noise):
                break
            # Rounds differ in size, so the next may take as long as any of the last few.
            self._round_seconds = max(perf_counter() - now, FORGETTING * self._round_seconds)
        moves = np.empty(self._games, np.int64)
        logits = np.empty((self._games, self._actions))
        values = np.empty(self._games)
        READ_ROOTS.call(self._trees, noise, moves, logits, values)
        policies = np.exp(logits - logits.max(1, keepdims=True))
        policies /= policies.sum(1, keepdims=True)
        return SearchResult(moves, policies, values)

    @property
    def visits(self) -> np.ndarray:
        """(games, actions): how many simulations began with each move."""
        children = self._trees.children[:, ROOT]
        return np.take_along_axis(self._trees.nodes["visits"], children, 1) * (children != NO_NODE)

    def _simulate(self, schedule: Schedule, noise: np.ndarray) -> bool:
        """One round: select the leaves, step the games into them, and expand them. False if none is left."""
        leaves = np.empty((self._games * schedule.parallel, LEAF_COLUMNS), np.int64)
        scratch = np.empty(self._actions)
        count = SELECT_LEAVES.call(self._trees, schedule, noise, leaves, scratch)
        if not count:
            return False
        leaves = leaves[:count]
        trees, nodes, parents, actions = leaves.T
        batch = self._positions.clone(trees * self._capacity + parents)
        step = batch.step(actions)
        self._positions.restore(batch, trees * self._capacity + nodes)
        self._expand(leaves, batch, step)
        return True

    def _expand(self, leaves: np.ndarray, batch: Batch, step: StepResult) -> None:
        logits, values = self._assess(step.observations)
        signs = mover_signs(batch)
        logits = np.where(np.asarray(step.masks), logits.clip(-MAX_LOGIT, MAX_LOGIT), ILLEGAL)
        values = np.where(step.ended, worth(batch.lead), signs * values)  # from the first player's side
        EXPAND.call(self._trees, leaves, logits.astype(np.float32, order="C"), values, signs, step.ended)
