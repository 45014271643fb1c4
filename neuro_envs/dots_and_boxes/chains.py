"""Chains and loops: runs of boxes with two or three sides, joined by edges that are not drawn."""

from neuro_envs.backends.compiler import State, rule
from neuro_envs.dots_and_boxes.rules import DRAWN, boxes_beside, edge_of

# An open chain has a box with three sides at one end, and an open loop at both.
NO_CHAIN, CHAIN, LOOP, OPEN_CHAIN, OPEN_LOOP = range(5)
LONG = 3  # boxes, from which a chain counts as long
NO_EDGE = -1


@rule
def free_edge(s: State, box: int, besides: int) -> int:
    """An edge of the box that is not drawn, or `NO_EDGE`."""
    found = NO_EDGE
    for side in range(4):
        edge = edge_of(s, box, side)
        if s.edges[edge] != DRAWN and edge != besides:
            found = edge
    return found


@rule
def across(s: State, box: int, edge: int) -> int:
    """The box on the other side of `edge`."""
    before, after = boxes_beside(s, edge)
    return before + after - box


@rule
def follow(s: State, start: int, edge: int, length: int, kind: int) -> tuple[int, int, int]:
    """Leave `start` by `edge` and walk to the end of its chain, labelling the boxes with `length` and `kind`.

    Returns their number, the box at which the walk stopped, and the edge that led into it. That box is the
    outside, a junction with fewer than two sides, the chain's own open end, or in a loop `start`.
    """
    passed = 0
    box = across(s, start, edge)
    while box != start and s.sides[box] >= 2:
        passed += 1
        s.length[box] = length
        s.kind[box] = kind
        if s.sides[box] == 3:
            break
        edge = free_edge(s, box, edge)
        box = across(s, box, edge)
    return passed, box, edge


@rule
def trace(s: State, box: int, length: int, kind: int) -> tuple[int, int]:
    """Label the whole chain through `box`, and return its true length and kind."""
    s.length[box] = length
    s.kind[box] = kind
    boxes = 1
    open_ends = s.sides[box] - 2
    edge = NO_EDGE
    for _ in range(4 - s.sides[box]):
        edge = free_edge(s, box, edge)
        passed, end, _ = follow(s, box, edge, length, kind)
        if end == box:
            return 1 + passed, LOOP
        boxes += passed
        open_ends += s.sides[end] == 3
    return boxes, CHAIN if open_ends == 0 else OPEN_CHAIN if open_ends == 1 else OPEN_LOOP


@rule
def survey(s: State) -> None:
    """Note in the state each box's chain, and count the closed chains and the boxes on offer."""
    s.on_offer = s.short_chains = s.long_chains = s.loops = 0
    for box in range(s.box_count):
        s.length[box] = 0
        s.kind[box] = NO_CHAIN
    for box in range(s.box_count):
        if s.length[box] == 0 and 2 <= s.sides[box] <= 3:
            length = 0
            kind = NO_CHAIN
            for _ in range(2):  # once to measure, once to label
                length, kind = trace(s, box, length, kind)
            s.on_offer += length * (kind >= OPEN_CHAIN)
            s.loops += kind == LOOP
            s.short_chains += kind == CHAIN and length < LONG
            s.long_chains += kind == CHAIN and length >= LONG


@rule
def chain_box(s: State, edge: int) -> int:
    """The box beside an edge that has more sides. If either is in a chain, this one is."""
    before, after = boxes_beside(s, edge)
    return before if s.sides[before] > s.sides[after] else after


@rule
def boxes_given(s: State, box: int) -> int:
    """How many the other player can take once the closed chain through `box` is opened. Needs a survey."""
    length = s.length[box]
    kind = s.kind[box]
    if kind == LOOP:
        return length
    one_way = free_edge(s, box, NO_EDGE)
    _, junction, first_edge = follow(s, box, one_way, length, kind)
    _, other_end, second_edge = follow(s, box, free_edge(s, box, one_way), length, kind)
    if junction != other_end or s.sides[junction] != 1:
        return length
    # Both ends meet in a box that then has three sides, so it falls too, with the chain behind it.
    behind = 0
    for side in range(4):
        edge = edge_of(s, junction, side)
        if s.edges[edge] != DRAWN and edge != first_edge and edge != second_edge:
            behind = s.length[across(s, junction, edge)]
    return length + 1 + behind
