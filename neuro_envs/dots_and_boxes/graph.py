"""The "graph" observation: the planes of "grid", and the position as strings and coins.

A box with three or four free edges is a node. A link is a whole chain between two nodes, or a safe edge, which is a
chain of no boxes. Positions that differ only in where their chains run have the same graph. `core/graph_planes.py`
has the format.
"""

import numpy as np

from neuro_envs.backends.compiler import Array, State, int32, int64, rule
from neuro_envs.core.graph_planes import (
    AMOUNT,
    FACT,
    FORCED,
    GRAPH_PLANES,
    GROUND,
    LINK,
    MOVE,
    ONE_END,
    OTHER_END,
    ROLE,
    TOKEN,
)
from neuro_envs.dots_and_boxes.chains import (
    CHAIN,
    LONG,
    NO_CHAIN,
    NO_EDGE,
    OPEN_CHAIN,
    OPEN_LOOP,
    across,
    follow,
    free_edge,
    trace,
)
from neuro_envs.dots_and_boxes.rules import (
    DRAWN,
    MAX_SIDE,
    RISKY,
    SAFE,
    box_pixel,
    boxes_beside,
    draw,
    open_boxes,
    pixel_of,
    undraw,
)

GRID_PLANES = 3
PLANES = GRID_PLANES + GRAPH_PLANES

# What is on offer once the forced captures are made: the last boxes of a chain or of a loop, which may be declined.
NO_OFFER = 0
PAIR = 2
TWO_PAIRS = 4

# A chain's token is `LENGTHS * its shape + its length`, with all long lengths as one.
BETWEEN_NODES, TO_GROUND, GROUND_TO_GROUND, BACK_TO_NODE, RING = range(5)
LENGTHS = 6
# The tokens of the other links. Taking and declining have two each, for a pair and for two pairs.
TAKE = 30
DECLINE = 32
FINISH = 34  # the captures end the game
# The first token of each fact.
LEAD = 35
PARITIES = 42
TEMPO = 50
OFFER = 58
LEAD_STEPS = 3  # each lead up to this has a token of its own

LARGEST = MAX_SIDE**2  # no number in the planes is further from 0
LARGE = 64  # counts are clipped to this, so that a large board looks like one that a network has learned from
BOXES_PER_UNIT = 4  # of an amount: a chain's length, or the lead
COUNT_PER_UNIT = 16  # of an amount that counts over the whole board


@rule
def add_graph(s: State, out: Array) -> None:
    """Fill the planes after those of "grid", which must be written already."""
    plane = _plane_size(s)
    for k in range(GRAPH_PLANES * plane):
        out[np.uint64(GRID_PLANES * plane + k)] = 0  # unsigned, so that the loop is one fill, with no wrapping index
    first_capture, edge, offer = _take_on_trial(s)
    taken = open_boxes(s) - _boxes_left(s)
    if offer != NO_OFFER:
        double_deal = _add_offer(s, out, edge, offer)
        draw(s, double_deal)
    if first_capture != NO_EDGE and _boxes_left(s) == 0:
        _put(s, out, pixel_of(s, first_capture), MOVE, FINISH, 0.0)
    elif first_capture != NO_EDGE:
        _put(s, out, pixel_of(s, first_capture), FORCED, 0, 0.0)
    _add_chains(s, out, MOVE if offer == NO_OFFER else LINK, s.lead * (1 - 2 * s.turn) + taken, offer)
    if s.ready > 0:
        _take_back(s, out)


@rule
def _plane_size(s: State) -> int:
    return (2 * s.rows + 1) * (2 * s.cols + 1)


@rule
def _at(s: State, plane: int, pixel: int) -> int:
    return (PLANES + plane) * _plane_size(s) + pixel


@rule
def _put(s: State, out: Array, pixel: int, role: int, token: int, amount: float) -> None:
    out[_at(s, ROLE, pixel)] = int32(role)
    out[_at(s, TOKEN, pixel)] = int32(token)
    out[_at(s, AMOUNT, pixel)] = np.float32(amount)


@rule
def _boxes_left(s: State) -> int:
    """Unlike `open_boxes`, it does not count those that are taken on trial."""
    count = 0
    for box in range(s.box_count):
        count += s.sides[box] < 4
    return count


@rule
def _take_on_trial(s: State) -> tuple[int, int, int]:
    """Make every forced capture. Returns the first of them, and the edge and the size of the offer that remains."""
    first_capture = NO_EDGE
    edge, offer = _next_capture(s)
    while edge != NO_EDGE and offer == NO_OFFER:
        if first_capture == NO_EDGE:
            first_capture = edge
        draw(s, edge)
        edge, offer = _next_capture(s)
    return first_capture, edge, offer


@rule
def _take_back(s: State, out: Array) -> None:
    """Undo the trial. The first plane has the edges that are really drawn."""
    for edge in range(s.edge_count):
        if s.edges[edge] == DRAWN and out[pixel_of(s, edge)] == 0:
            undraw(s, edge, RISKY)
    for edge in range(s.edge_count):
        if s.edges[edge] != DRAWN and _is_safe(s, edge):
            s.edges[edge] = SAFE


@rule
def _is_safe(s: State, edge: int) -> bool:
    before, after = boxes_beside(s, edge)
    return s.sides[before] < 2 and s.sides[after] < 2


@rule
def _next_capture(s: State) -> tuple[int, int]:
    """An edge that takes a box, and the offer that goes with it. With `NO_OFFER`, taking that box loses nothing.

    One offer to decline is enough, so of several only the cheapest is kept.
    """
    dearest_edge = NO_EDGE
    dearest = NO_OFFER
    on_offer = 0
    for box in range(s.box_count):
        if s.sides[box] == 3:
            length, kind = trace(s, box, 0, NO_CHAIN)
            edge = free_edge(s, box, NO_EDGE)
            if not ((kind == OPEN_CHAIN and length == PAIR) or (kind == OPEN_LOOP and length == TWO_PAIRS)):
                return edge, NO_OFFER
            on_offer += PAIR  # two pairs are met from both ends
            if length > dearest:
                dearest_edge = edge
                dearest = length
    return dearest_edge, dearest if on_offer == dearest else NO_OFFER


@rule
def _add_offer(s: State, out: Array, take: int, offer: int) -> int:
    """Add the two moves, to take and to decline. Returns the one that declines."""
    before, after = boxes_beside(s, take)
    double_deal = free_edge(s, before if s.sides[before] == 2 else after, take)
    _put(s, out, pixel_of(s, take), MOVE, TAKE + int64(offer == TWO_PAIRS), 0.0)
    _put(s, out, pixel_of(s, double_deal), MOVE, DECLINE + int64(offer == TWO_PAIRS), 0.0)
    return double_deal


@rule
def _add_chains(s: State, out: Array, role: int, lead: int, offer: int) -> None:
    """Add a link for each safe edge and each closed chain, and then the facts."""
    nodes = 0
    for box in range(s.box_count):  # a node's number is kept at its box's pixel, for its links to look up
        s.length[box] = 0
        if s.sides[box] < 2:
            nodes += 1
            out[_at(s, ONE_END, box_pixel(s, box))] = int32(nodes)
    safe = 0
    for edge in range(s.edge_count):
        if s.edges[edge] != DRAWN and _is_safe(s, edge):
            before, after = boxes_beside(s, edge)
            _add_link(s, out, role, edge, before, after, 0)
            safe += 1
    coins = nodes
    short_chains = long_chains = loops = 0
    for box in range(s.box_count):
        if s.sides[box] == 2 and s.length[box] == 0:
            length, is_loop = _add_chain(s, out, role, box)
            coins += length
            loops += is_loop
            short_chains += length < LONG
            long_chains += length >= LONG and not is_loop
    # The long chain rule: who gets control depends on the parity of strings, less coins, plus long chains.
    # A chain has one string more than it has coins, and a loop has none more.
    control = (safe + short_chains - nodes) & 1
    can_draw = 1 - (s.box_count & 1)
    lead_step = LEAD_STEPS + max(-LEAD_STEPS, min(lead, LEAD_STEPS))
    parities = 4 * control + 2 * (long_chains & 1) + can_draw
    tempo = 4 * control + 2 * (safe & 1) + (short_chains & 1)
    width = 2 * s.cols + 1
    last = _plane_size(s) - 1
    # The facts lie on the four corner dots.
    _put(s, out, 0, FACT, LEAD + lead_step, max(-LARGE, min(lead, LARGE)) / BOXES_PER_UNIT)
    _put(s, out, width - 1, FACT, PARITIES + parities, min(coins, LARGE) / COUNT_PER_UNIT)
    _put(s, out, last - width + 1, FACT, TEMPO + tempo, min(safe, LARGE) / COUNT_PER_UNIT)
    _put(s, out, last, FACT, OFFER + offer + control, (long_chains + loops) / BOXES_PER_UNIT)


@rule
def _add_chain(s: State, out: Array, role: int, box: int) -> tuple[int, bool]:
    """Add the closed chain through `box`, and mark its boxes as seen. Returns its length, and whether it is a loop."""
    s.length[box] = 1
    edge = free_edge(s, box, NO_EDGE)
    passed, one_end, _ = follow(s, box, edge, 1, CHAIN)
    if one_end == box:
        _put(s, out, pixel_of(s, edge), role, _chain_token(RING, 1 + passed), (1 + passed) / BOXES_PER_UNIT)
        return 1 + passed, True
    other_edge = free_edge(s, box, edge)
    more, other_end, _ = follow(s, box, other_edge, 1, CHAIN)
    # A chain of two is opened in the middle, so that it cannot be declined.
    opening = edge if s.sides[across(s, box, edge)] == 2 else other_edge
    length = 1 + passed + more
    _add_link(s, out, role, opening, one_end, other_end, length)
    return length, False


@rule
def _add_link(s: State, out: Array, role: int, edge: int, one_box: int, other_box: int, length: int) -> None:
    one = _node(s, out, one_box)
    other = _node(s, out, other_box)
    shape = int64(one == GROUND) + int64(other == GROUND)  # BETWEEN_NODES, TO_GROUND or GROUND_TO_GROUND
    if one == other and one != GROUND:
        shape = BACK_TO_NODE
    pixel = pixel_of(s, edge)
    _put(s, out, pixel, role, _chain_token(shape, length), length / BOXES_PER_UNIT)
    out[_at(s, ONE_END, pixel)] = int32(one)
    out[_at(s, OTHER_END, pixel)] = int32(other)


@rule
def _node(s: State, out: Array, box: int) -> int:
    return GROUND if box == s.box_count else int64(out[_at(s, ONE_END, box_pixel(s, box))])


@rule
def _chain_token(shape: int, length: int) -> int:
    return LENGTHS * shape + min(length, LENGTHS - 1)
