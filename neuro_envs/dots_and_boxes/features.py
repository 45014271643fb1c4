"""The "chains" observation: planes like those of "grid", with what a strong player counts.

Edges, boxes and dots lie on different pixels, so a plane holds one feature of each. The dots all show the same
features, those of the whole board.
"""

import numpy as np

from neuro_envs.backends.compiler import Array, State, int32, int64, rule
from neuro_envs.dots_and_boxes.chains import CHAIN, LONG, LOOP, OPEN_CHAIN, OPEN_LOOP, chain_box, survey
from neuro_envs.dots_and_boxes.rules import DRAWN, SAFE, box_pixel, boxes_beside, draw, pixel_of, undraw

PLANES = 10

# What each plane holds at the pixel of an edge,
IS_DRAWN, IS_SAFE, IS_FREE, TAKES, GIVES, DECLINES = range(6)
GAINS_CONTROL, LOSES_CONTROL, NEW_CHAIN, JOINS_CHAINS = range(6, PLANES)  # safe edges only
# of a box,
IS_OPEN, OWNER, SIDES, OF_ONE, OF_TWO, IS_LONG, LENGTH, IN_LOOP, IS_OFFERED, IS_JUNCTION = range(PLANES)
# and of a dot.
LEAD, OPEN_BOXES, SAFE_LEFT, NONE_SAFE, CONTROL, LONG_CHAINS, SHORT_CHAINS, LOOPS, ON_OFFER, CONTROLLED_VALUE = range(
    PLANES
)

# Berlekamp's fully controlled value: keeping control costs a margin of 4 in each long chain, and of 8 in each loop.
# It is summed box by box, in twelfths of a box so as to stay in integers.
TWELFTHS = 12
CHAIN_COST = 4 * TWELFTHS
LOOP_COST = 8 * TWELFTHS


@rule
def scaled(count: int, most: int) -> np.float32:
    """`count / most`, clipped to [-1, 1]. One rounding, so that every device gets the same bits."""
    return np.float32(max(min(int32(count), int32(most)), int32(-most))) * np.float32(1 / most)


@rule
def chains(s: State, out: Array) -> None:
    width = 2 * s.cols + 1
    plane = (2 * s.rows + 1) * width
    open_boxes = 0
    for k in range(PLANES * plane):
        out[k] = 0
    for box in range(s.box_count):
        open_boxes += s.sides[box] < 4
    survey(s)
    # The long chain rule: each long chain but the last costs a move that takes two boxes at once.
    long_chains = int64(s.long_chains)
    control = (s.free - open_boxes + long_chains) & 1
    for edge in range(s.edge_count):
        _edge_features(s, edge, out, pixel_of(s, edge), plane)
    controlled_value = 0
    for box in range(s.box_count):
        _box_features(s, box, out, box_pixel(s, box), plane)
        if s.length[box] >= LONG and s.kind[box] <= LOOP:
            controlled_value += TWELFTHS - (CHAIN_COST if s.kind[box] == CHAIN else LOOP_COST) // s.length[box]
    for dot in range((s.rows + 1) * (s.cols + 1)):
        row = dot // (s.cols + 1)
        column = dot % (s.cols + 1)
        at = 2 * row * width + 2 * column
        out[LEAD * plane + at] = scaled(s.lead * (1 - 2 * s.turn), 8)
        out[OPEN_BOXES * plane + at] = scaled(open_boxes, 32)
        out[SAFE_LEFT * plane + at] = scaled(s.safe, 32)
        out[NONE_SAFE * plane + at] = scaled(s.safe == 0, 1)
        out[CONTROL * plane + at] = scaled(1 - 2 * control, 1)
        out[LONG_CHAINS * plane + at] = scaled(long_chains, 4)
        out[SHORT_CHAINS * plane + at] = scaled(s.short_chains, 8)
        out[LOOPS * plane + at] = scaled(s.loops, 2)
        out[ON_OFFER * plane + at] = scaled(s.on_offer, 8)
        out[CONTROLLED_VALUE * plane + at] = scaled(controlled_value, 128)
    for edge in range(s.edge_count):  # last, as trying a move spoils the survey
        before, after = boxes_beside(s, edge)
        if s.edges[edge] == SAFE:
            change = 0
            if s.sides[before] + s.sides[after] > 0:
                draw(s, edge)
                survey(s)
                undraw(s, edge, SAFE)
                change = s.long_chains - long_chains
            at = pixel_of(s, edge)
            out[(LOSES_CONTROL if (control + change) & 1 else GAINS_CONTROL) * plane + at] = 1
            out[NEW_CHAIN * plane + at] = scaled(change > 0, 1)
            out[JOINS_CHAINS * plane + at] = scaled(change < 0, 1)


@rule
def _edge_features(s: State, edge: int, out: Array, at: int, plane: int) -> None:
    if s.edges[edge] == DRAWN:
        out[IS_DRAWN * plane + at] = 1
        return
    box = chain_box(s, edge)
    out[IS_FREE * plane + at] = 1
    out[IS_SAFE * plane + at] = scaled(s.edges[edge] == SAFE, 1)
    out[TAKES * plane + at] = scaled(s.sides[box] == 3, 1)
    out[GIVES * plane + at] = scaled((s.sides[box] == 2) & (s.kind[box] < OPEN_CHAIN), 1)
    out[DECLINES * plane + at] = scaled((s.sides[box] == 2) & (s.kind[box] >= OPEN_CHAIN), 1)


@rule
def _box_features(s: State, box: int, out: Array, at: int, plane: int) -> None:
    sides = s.sides[box]
    length = s.length[box]
    kind = s.kind[box]
    out[IS_OPEN * plane + at] = scaled(sides < 4, 1)
    out[OWNER * plane + at] = scaled(s.owners[box] * (1 - 2 * s.turn), 1)
    out[SIDES * plane + at] = scaled(sides, 4)
    out[OF_ONE * plane + at] = scaled(length == 1, 1)
    out[OF_TWO * plane + at] = scaled(length == 2, 1)
    out[IS_LONG * plane + at] = scaled(length >= LONG, 1)
    out[LENGTH * plane + at] = scaled(length, 8)
    out[IN_LOOP * plane + at] = scaled((kind == LOOP) | (kind == OPEN_LOOP), 1)
    out[IS_OFFERED * plane + at] = scaled(kind >= OPEN_CHAIN, 1)
    out[IS_JUNCTION * plane + at] = scaled(sides == 1, 1)
