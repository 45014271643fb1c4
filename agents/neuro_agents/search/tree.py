"""Search trees stored in arrays, with the compiled selection, expansion and backup steps.

The selection rule is from Danihelka et al., "Policy improvement by planning with Gumbel" (ICLR 2022). The players
need not alternate, so values are stored from the first player's side, and each node records who is to move.
"""

from math import ceil, log2
from typing import NamedTuple

import numpy as np

from neuro_envs.kit import Array, Compiled, cpu_rule

ROOT = 0
NO_NODE = 0  # in `Trees.children`. The root is nobody's child, so its index is free for this.

# A node's status.
PENDING = 0  # selected, but not yet evaluated by the network
EXPANDED = 1
TERMINAL = 2

# The columns of a `leaves` array, which has a row for each new node.
LEAF_COLUMNS = 4
LEAF_TREE, LEAF_NODE, LEAF_PARENT, LEAF_ACTION = range(LEAF_COLUMNS)

ILLEGAL = -1e4  # the logit of an illegal move. It is finite, because -inf times 0 is NaN.

# The paper's c_visit and c_scale: a Q-value adds (C_VISIT + the largest visit count) * C_SCALE times itself to a logit.
# Values lie between -1 and 1 already, so they are not rescaled by each node's range (mctx's `rescale_values=False`).
C_VISIT = 50
C_SCALE = 0.2
EPSILON = 1e-30

NODE = np.dtype(
    [
        ("raw_value", np.float32),  # the network's value, or the result if the game has ended
        ("value_sum", np.float32),  # of the values backed up through this node
        ("backups", np.int32),  # how many values that sum has
        ("visits", np.int32),  # the backups, plus the simulations that still wait for the network
        ("parent", np.int32),
        ("sign", np.int16),  # +1 if the first player is to move, and -1 otherwise
        ("status", np.int16),
    ]
)


class Trees(NamedTuple):
    nodes: Array  # (trees, capacity) of NODE
    logits: Array  # (trees, capacity, actions): the network's, or `ILLEGAL`
    children: Array  # (trees, capacity, actions): node indices, or `NO_NODE`
    sizes: Array  # (trees,): how many nodes are in use

    @classmethod
    def empty(cls, trees: int, capacity: int, actions: int) -> "Trees":
        return cls(
            nodes=np.zeros((trees, capacity), NODE),
            logits=np.empty((trees, capacity, actions), np.float32),
            children=np.empty((trees, capacity, actions), np.int16),
            sizes=np.ones(trees, int),
        )


class Schedule(NamedTuple):
    """How sequential halving spends the simulations. It visits the root's moves in passes, each move once in a pass."""

    candidates: Array  # (trees,): how many moves the first pass visits
    simulations: int  # for each tree, in all
    parallel: int  # the most new leaves of a tree in one round
    survivors: int  # the most moves in a pass from now on, which halves them early when time runs out first


@cpu_rule
def improved_logits(trees: Trees, tree: int, node: int, out: Array) -> float:
    """Write the node's logits plus its scaled Q-values into `out`, and return its value for the player to move.

    That value is the paper's "mixed value". It also stands in as the Q-value of each move that is not yet tried.
    """
    nodes = trees.nodes[tree]
    logits = trees.logits[tree, node]
    children = trees.children[tree, node]
    sign = nodes[node].sign
    max_logit = ILLEGAL
    for action in range(len(logits)):
        max_logit = max(max_logit, logits[action])

    weighted_q_sum = 0.0
    prior_sum = EPSILON
    backups = 0
    max_backups = 0
    for action in range(len(logits)):
        child = nodes[children[action]]
        if children[action] != NO_NODE and child.backups > 0:
            prior = np.exp(logits[action] - max_logit)
            weighted_q_sum += prior * child.value_sum / child.backups
            prior_sum += prior
            backups += child.backups
            max_backups = max(max_backups, child.backups)
    mixed_value = (nodes[node].raw_value + backups * weighted_q_sum / prior_sum) / (1 + backups)

    q_scale = (C_VISIT + max_backups) * C_SCALE * sign
    for action in range(len(logits)):
        child = nodes[children[action]]
        tried = children[action] != NO_NODE and child.backups > 0
        q_value = child.value_sum / child.backups if tried else mixed_value
        out[action] = logits[action] + q_scale * q_value
    return sign * mixed_value


@cpu_rule
def select_action(trees: Trees, tree: int, node: int, scratch: Array) -> int:
    """The legal move whose share of the visits is furthest below its probability under the improved policy."""
    improved_logits(trees, tree, node, scratch)
    max_logit = ILLEGAL
    for action in range(len(scratch)):
        max_logit = max(max_logit, scratch[action])
    softmax_sum = 0.0
    for action in range(len(scratch)):
        scratch[action] = np.exp(scratch[action] - max_logit)
        softmax_sum += scratch[action]

    best_action = 0
    best_shortfall = -np.inf
    for action in range(len(scratch)):
        child = trees.children[tree, node, action]
        child_visits = (child != NO_NODE) * trees.nodes[tree, child].visits
        shortfall = scratch[action] / softmax_sum - child_visits / trees.nodes[tree, node].visits
        if trees.logits[tree, node, action] > ILLEGAL and shortfall > best_shortfall:
            best_action = action
            best_shortfall = shortfall
    return best_action


@cpu_rule
def back_up(nodes: Array, node: int, value: float, visits: int, backups: int) -> None:
    """Add to the statistics of `node` and of all its ancestors."""
    while True:
        nodes[node].value_sum += value
        nodes[node].visits += visits
        nodes[node].backups += backups
        if node == ROOT:
            return
        node = nodes[node].parent


@cpu_rule
def root_visits(trees: Trees, tree: int, action: int) -> int:
    child = trees.children[tree, ROOT, action]
    return (child != NO_NODE) * trees.nodes[tree, child].visits


@cpu_rule
def pass_size(candidates: int, simulations: int, number: int) -> int:
    """The schedule of sequential halving: how many moves get a visit in the pass with this number, from 0.

    Each phase has an equal share of the simulations, and keeps the better half of the moves, down to two.
    """
    phases = ceil(log2(max(candidates, 2)))
    while candidates > 2:
        number -= max(1, simulations // (phases * candidates))  # the passes of this phase
        if number < 0:
            break
        candidates = max(2, candidates // 2)
    return candidates


@cpu_rule
def most_visits(trees: Trees, tree: int) -> tuple[int, int]:
    """The most visits that a move at the root has, and how many moves have that many."""
    most = 0
    count = 0
    for action in range(trees.logits.shape[2]):
        visits = root_visits(trees, tree, action)
        if visits > most:
            most = visits
            count = 0
        count += visits == most
    return most, count


@cpu_rule
def best_root_action(trees: Trees, tree: int, visits: int, noise: Array, scratch: Array) -> int:
    """Of the legal moves with this many visits, the one with the largest sum of noise, logit and scaled Q-value."""
    improved_logits(trees, tree, ROOT, scratch)
    best_action = 0
    best_score = -np.inf
    for action in range(len(scratch)):
        score = noise[tree, action] + scratch[action]
        is_candidate = trees.logits[tree, ROOT, action] > ILLEGAL and root_visits(trees, tree, action) == visits
        if is_candidate and score > best_score:
            best_action = action
            best_score = score
    return best_action


@cpu_rule
def descend(trees: Trees, tree: int, action: int, scratch: Array) -> tuple[int, int]:
    """Walk down from the root by `action`. Returns the last expanded node, and the action that leaves it."""
    node = ROOT
    child = trees.children[tree, node, action]
    while child != NO_NODE and trees.nodes[tree, child].status == EXPANDED:
        node = child
        action = select_action(trees, tree, node, scratch)
        child = trees.children[tree, node, action]
    return node, action


def _select_leaves(trees: Trees, schedule: Schedule, noise: Array, leaves: Array, scratch: Array) -> int:
    """One round of simulations in each tree. Fill `leaves`, and return how many there are."""
    count = 0
    for tree in range(len(trees.nodes)):
        nodes = trees.nodes[tree]
        candidates = schedule.candidates[tree]
        first_leaf = count
        while count - first_leaf < schedule.parallel and nodes[ROOT].visits < schedule.simulations and candidates > 0:
            most, visited = most_visits(trees, tree)
            if most > 0 and visited < min(pass_size(candidates, schedule.simulations, most - 1), schedule.survivors):
                most -= 1  # that pass is not yet complete
            elif count > first_leaf and visited > pass_size(candidates, schedule.simulations, most):
                break  # halving must wait for the values of this round's leaves
            node, action = descend(trees, tree, best_root_action(trees, tree, most, noise, scratch), scratch)
            child = trees.children[tree, node, action]
            if child == NO_NODE:
                child = trees.sizes[tree]
                trees.sizes[tree] += 1
                trees.children[tree, node, action] = child
                nodes[child].parent = node
                # A virtual visit, counted before its value is known, steers the round's other simulations elsewhere.
                back_up(nodes, child, value=0.0, visits=1, backups=0)
                leaves[count, LEAF_TREE] = tree
                leaves[count, LEAF_NODE] = child
                leaves[count, LEAF_PARENT] = node
                leaves[count, LEAF_ACTION] = action
                count += 1
            elif nodes[child].status == TERMINAL:
                back_up(nodes, child, value=nodes[child].raw_value, visits=1, backups=1)
            else:
                break  # a leaf of this round again, below which the search can go only once it has its value
    return count


def _expand(trees: Trees, leaves: Array, logits: Array, values: Array, signs: Array, ended: Array) -> None:
    """Store the network's results for the new leaves, and back their values up."""
    for i in range(len(leaves)):
        tree = leaves[i, LEAF_TREE]
        node = leaves[i, LEAF_NODE]
        leaf = trees.nodes[tree, node]
        leaf.raw_value = values[i]
        leaf.sign = signs[i]
        leaf.status = TERMINAL if ended[i] else EXPANDED
        for action in range(logits.shape[1]):
            trees.logits[tree, node, action] = logits[i, action]
            trees.children[tree, node, action] = NO_NODE
        back_up(trees.nodes[tree], node, value=values[i], visits=0, backups=1)


def _read_roots(trees: Trees, noise: Array, moves: Array, logits: Array, values: Array) -> None:
    """Write each root's best move among the most visited ones, its logits under the improved policy, and its value."""
    for tree in range(len(logits)):
        most, _ = most_visits(trees, tree)
        moves[tree] = best_root_action(trees, tree, most, noise, logits[tree])
        values[tree] = improved_logits(trees, tree, ROOT, logits[tree])


SELECT_LEAVES = Compiled(_select_leaves)
EXPAND = Compiled(_expand)
READ_ROOTS = Compiled(_read_roots)
