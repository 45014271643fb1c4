"""Search trees stored in arrays, with the compiled selection, expansion and backup steps.

The selection rule is from Danihelka et al., "Policy improvement by planning with Gumbel" (ICLR 2022). The players
need not alternate, so values are stored from the first player's side, and each node records who is to move.
"""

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


def _select_leaves(trees: Trees, root_actions: Array, leaves: Array, scratch: Array) -> int:
    """Walk down once from each of `root_actions` (trees, simulations). Fill `leaves`, and return how many there are."""
    count = 0
    for tree in range(len(root_actions)):
        nodes = trees.nodes[tree]
        for simulation in range(root_actions.shape[1]):
            node = ROOT
            action = root_actions[tree, simulation]
            child = trees.children[tree, node, action]
            while child != NO_NODE and nodes[child].status == EXPANDED:
                node = child
                action = select_action(trees, tree, node, scratch)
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


def _improve_roots(trees: Trees, logits: Array, values: Array) -> None:
    for tree in range(len(logits)):
        values[tree] = improved_logits(trees, tree, ROOT, logits[tree])


SELECT_LEAVES = Compiled(_select_leaves)
EXPAND = Compiled(_expand)
IMPROVE_ROOTS = Compiled(_improve_roots)
