"""The built-in opponents. Easy, medium and hard play as the three players of KDE's KSquares are described to."""

from functools import cache

from neuro_envs.backends.compiler import Array, State, int64, rule
from neuro_envs.core.rng import below
from neuro_envs.core.two_player import EASY, HARD, PERFECT, RANDOM, Board
from neuro_envs.dots_and_boxes import rules
from neuro_envs.dots_and_boxes.chains import (
    NO_CHAIN,
    NO_EDGE,
    OPEN_CHAIN,
    across,
    boxes_given,
    free_edge,
    survey,
    trace,
)
from neuro_envs.dots_and_boxes.rules import DRAWN, RISKY, SAFE, boxes_beside, draw, edge_of, undraw

NAMES = ("random", "easy", "medium", "hard", "perfect")
SPOILED_BY_CAPTURE = 3  # the most safe edges that taking a chain can make unsafe


@rule
def reply(s: State, opponent: int, values: Array) -> int:
    if opponent == PERFECT:
        return perfect_move(s, values)
    if opponent != RANDOM and s.ready > 0:
        return take_or_decline(s) if opponent == HARD else free_edge(s, random_ready_box(s), NO_EDGE)
    if opponent != RANDOM and s.safe > 0:
        return random_edge(s, SAFE, s.safe)
    if opponent <= EASY:
        return random_edge(s, RISKY, s.free)
    return smallest_sacrifice(s, opponent == HARD)


@rule
def random_edge(s: State, worst: int, count: int) -> int:
    """One of the `count` edges that are no worse than `worst`."""
    skipped = below(s, count)
    edge = -1
    while skipped >= 0:
        edge += 1
        skipped -= s.edges[edge] <= worst
    return edge


@rule
def random_ready_box(s: State) -> int:
    skipped = below(s, s.ready)
    box = -1
    while skipped >= 0:
        box += 1
        skipped -= s.sides[box] == 3
    return box


@rule
def smallest_sacrifice(s: State, hard_hearted: bool) -> int:
    """With no safe edge left, open the chain that gives the fewest boxes."""
    survey(s)
    chosen = 0
    fewest = s.box_count + 1
    ties = 0
    for box in range(s.box_count):
        if 0 < s.length[box] <= fewest:
            given = boxes_given(s, box)
            if given < fewest:
                fewest = given
                ties = 0
            if given == fewest:
                ties += 1
                chosen = box if below(s, ties) == 0 else chosen  # reservoir sampling
    edge = free_edge(s, chosen, NO_EDGE)
    if hard_hearted and s.length[chosen] == 2:  # opened in the middle, a pair cannot be declined
        return edge if s.sides[across(s, chosen, edge)] == 2 else free_edge(s, chosen, edge)
    return edge if below(s, 2) == 0 else free_edge(s, chosen, edge)


@rule
def take_or_decline(s: State) -> int:
    """Take from the shortest open chain, unless declining its last boxes keeps control."""
    if s.safe > SPOILED_BY_CAPTURE:  # a safe move will remain, so take all on offer, in any order
        return free_edge(s, random_ready_box(s), NO_EDGE)
    chosen = 0
    shortest = s.box_count + 1
    cheap_to_decline = False
    for box in range(s.box_count):
        if s.sides[box] == 3:
            length, kind = trace(s, box, 0, NO_CHAIN)
            if length < shortest or (length == shortest and cheap_to_decline):  # of equals, keep that one for last
                chosen = box
                shortest = length
                cheap_to_decline = kind == OPEN_CHAIN
    edge = free_edge(s, chosen, NO_EDGE)
    # The last two boxes of a chain have one ready box, and the last four of a loop have two.
    if s.ready == (1 if cheap_to_decline else 2) and shortest == 2 * s.ready:
        second = across(s, chosen, edge)
        double_deal = free_edge(s, second, edge)
        if control_pays(s, second, double_deal):
            return double_deal
    return edge


@rule
def control_pays(s: State, box: int, edge: int) -> bool:
    """Whether, once `edge` of `box` is drawn, whoever has to move must open a long chain or a loop."""
    beyond = across(s, box, edge)
    was = s.edges[edge]
    safe = int64(s.safe)
    if s.sides[beyond] == 1:
        for side in range(4):
            safe -= s.edges[edge_of(s, beyond, side)] == SAFE
    draw(s, edge)
    survey(s)
    undraw(s, edge, was)
    return safe == 0 and s.short_chains == 0 and s.long_chains + s.loops > 0


@rule
def perfect_move(s: State, values: Array) -> int:
    """`values` has the exact value of every set of free edges, as a bit mask."""
    free = 0
    for edge in range(s.edge_count):
        free |= int64(s.edges[edge] != DRAWN) << edge
    chosen = 0
    ties = 0
    for edge in range(s.edge_count):
        if s.edges[edge] != DRAWN:
            before, after = boxes_beside(s, edge)
            completed = int64(s.sides[before] == 3) + int64(s.sides[after] == 3)
            # Widened first: where branches give an int8 and an int64, the CUDA compiler drops the int8's sign.
            rest = int64(values[free ^ (1 << edge)])
            if (completed + rest if completed > 0 else -rest) == values[free]:
                ties += 1
                chosen = edge if below(s, ties) == 0 else chosen
    return chosen


@cache
def board_for(rows: int, cols: int) -> Board:
    edges = rules.edge_count(rows, cols)
    moves = (rules.clear, rules.is_legal, rules.mask_for(edges), rules.play, reply)
    return Board(rules.state_for(rows, cols), edges, *moves, rules.stats, rules.STATS, rules.open_boxes)
