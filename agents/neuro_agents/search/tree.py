"""Search trees as arrays, and the compiled walks through them.

The selection rule is that of Danihelka et al., "Policy improvement by planning with Gumbel" (ICLR 2022). A move
need not pass the turn, so values are kept from the first player's side, and each node knows who is to move.
"""

from typing import NamedTuple

import numpy as np

from neuro_envs.kit import Array, Compiled, cpu_rule

ROOT = NO_NODE = 0
AWAITED, OPEN, ENDED = range(3)
ILLEGAL = -1e4  # as a score: no probability, and no NaN in a product with 0
C_VISIT, C_SCALE = 50, 0.2  # a value counts for (C_VISIT + the most visits) * C_SCALE in the scores

NODE = np.dtype(
    [
        ("guess", np.float32),  # the network's value, or the result of an ended game
        ("total", np.float32),  # of the values that have come back through it
        ("returned", np.int32),
        ("visits", np.int32),  # with those still on their way
        ("parent", np.int32),
        ("sign", np.int16),  # +1 if the first player is to move
        ("status", np.int16),
    ]
)


class Trees(NamedTuple):
    nodes: Array  # (trees, room) NODE
    scores: Array  # (trees, room, actions): the network's, and `ILLEGAL`
    children: Array  # (trees, room, actions)
    sizes: Array  # (trees,)

    @classmethod
    def empty(cls, trees: int, room: int, actions: int) -> "Trees":
        shape = (trees, room, actions)
        return cls(
            np.zeros(shape[:2], NODE), np.empty(shape, np.float32), np.empty(shape, np.int16), np.ones(trees, int)
        )


@cpu_rule
def improve(trees: Trees, t: int, node: int, out: Array) -> float:
    """Write the node's scores, each raised by its move's value, and return the node's value. Both for its mover."""
    nodes = trees.nodes[t]
    scores = trees.scores[t, node]
    children = trees.children[t, node]
    top = ILLEGAL
    sign = nodes[node].sign
    for action in range(len(scores)):
        top = max(top, scores[action])
    weighed = 0.0
    weight = 1e-30
    returned = 0
    most = 0
    for action in range(len(scores)):
        child = nodes[children[action]]
        if children[action] != NO_NODE and child.returned > 0:
            chance = np.exp(scores[action] - top)
            weighed = weighed + chance * child.total / child.returned
            weight = weight + chance
            returned = returned + child.returned
            most = max(most, child.returned)
    value = (nodes[node].guess + returned * weighed / weight) / (1 + returned)  # also that of the moves not tried
    for action in range(len(scores)):
        child = nodes[children[action]]
        tried = children[action] != NO_NODE and child.returned > 0
        out[action] = scores[action] + (C_VISIT + most) * C_SCALE * sign * (
            child.total / child.returned if tried else value
        )
    return sign * value


@cpu_rule
def next_action(trees: Trees, t: int, node: int, room: Array) -> int:
    """The move whose share of the visits lags furthest behind its improved probability."""
    improve(trees, t, node, room)
    top = ILLEGAL
    total = 0.0
    best = 0
    lag = -2.0
    for action in range(len(room)):
        top = max(top, room[action])
    for action in range(len(room)):
        room[action] = np.exp(room[action] - top)
        total += room[action]
    for action in range(len(room)):
        child = trees.children[t, node, action]
        behind = room[action] / total - (child != NO_NODE) * trees.nodes[t, child].visits / trees.nodes[t, node].visits
        if trees.scores[t, node, action] > ILLEGAL and behind > lag:
            best = action
            lag = behind
    return best


@cpu_rule
def add_up(nodes: Array, node: int, value: float, visits: int, returned: int) -> None:
    """From a node to the root."""
    while True:
        nodes[node].total += value
        nodes[node].visits += visits
        nodes[node].returned += returned
        if node == ROOT:
            return
        node = nodes[node].parent


def _descend(trees: Trees, firsts: Array, leaves: Array, room: Array) -> int:
    """Walk down from each of each tree's `firsts` moves. New `leaves` are rows of (tree, node, parent, action)."""
    count = 0
    for t in range(len(firsts)):
        nodes = trees.nodes[t]
        for k in range(firsts.shape[1]):
            node = ROOT
            action = firsts[t, k]
            child = trees.children[t, node, action]
            while child != NO_NODE and nodes[child].status == OPEN:
                node = child
                action = next_action(trees, t, child, room)
                child = trees.children[t, node, action]
            if child == NO_NODE:
                child = trees.children[t, node, action] = trees.sizes[t]
                trees.sizes[t] += 1
                nodes[child].parent = node
                add_up(nodes, child, 0.0, 1, 0)
                leaves[count, 0] = t
                leaves[count, 1] = child
                leaves[count, 2] = node
                leaves[count, 3] = action
                count += 1
            elif nodes[child].status == ENDED:
                add_up(nodes, child, nodes[child].guess, 1, 1)
    return count


def _expand(trees: Trees, leaves: Array, scores: Array, values: Array, signs: Array, ended: Array) -> None:
    for i in range(len(leaves)):
        t = leaves[i, 0]
        node = leaves[i, 1]
        leaf = trees.nodes[t, node]
        leaf.guess = values[i]
        leaf.sign = signs[i]
        leaf.status = ENDED if ended[i] else OPEN
        for action in range(scores.shape[1]):
            trees.scores[t, node, action] = scores[i, action]
            trees.children[t, node, action] = NO_NODE
        add_up(trees.nodes[t], node, values[i], 0, 1)


def _improve_roots(trees: Trees, scores: Array, values: Array) -> None:
    for t in range(len(scores)):
        values[t] = improve(trees, t, ROOT, scores[t])


DESCEND = Compiled(_descend)
EXPAND = Compiled(_expand)
IMPROVE_ROOTS = Compiled(_improve_roots)
