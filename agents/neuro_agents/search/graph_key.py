"""A hash of the graph that an observation shows, which does not depend on how the graph is numbered or drawn.

It is colour refinement (Weisfeiler and Leman). Graphs that this confuses are ones that a graph network of as many
rounds cannot tell apart either.
"""

import numpy as np

from neuro_envs.core.graph_planes import AMOUNT, FACT, GROUND, LINK, ONE_END, OTHER_END, ROLE, TOKEN, TOKENS
from neuro_envs.kit import Array, cpu_rule, int64, mix

ROUNDS = 4
AMOUNT_STEPS = 1024  # amounts that differ by less than one over this count as equal

SCRATCH_ROWS = 4
LINK_COLOURS, NODE_COLOURS, ONE, OTHER = range(SCRATCH_ROWS)


@cpu_rule
def graph_key(board: Array, scratch: Array) -> int:
    """`board` is (planes, pixels), and `scratch` is uint64 of (SCRATCH_ROWS, pixels)."""
    key = np.uint64(0)
    links = 0
    for pixel in range(board.shape[1]):
        role = board[ROLE, pixel]
        if role == FACT or role >= LINK:
            amount = int64(board[AMOUNT, pixel] * AMOUNT_STEPS)
            colour = mix(np.uint64(amount * TOKENS + int64(board[TOKEN, pixel]) + 1))
            key += colour
            scratch[LINK_COLOURS, links] = colour
            scratch[ONE, links] = board[ONE_END, pixel]
            scratch[OTHER, links] = board[OTHER_END, pixel]
            links += role >= LINK
    nodes = scratch[NODE_COLOURS]
    for _ in range(ROUNDS):
        for node in range(len(nodes)):
            nodes[node] = 0
        for k in range(links):
            nodes[scratch[ONE, k]] += scratch[LINK_COLOURS, k]
            nodes[scratch[OTHER, k]] += scratch[LINK_COLOURS, k]
        nodes[GROUND] = 0
        for k in range(links):
            ends = mix(nodes[scratch[ONE, k]]) + mix(nodes[scratch[OTHER, k]])
            scratch[LINK_COLOURS, k] = mix(scratch[LINK_COLOURS, k] + ends)
    for k in range(links):
        key += scratch[LINK_COLOURS, k]
    return int64(key)
