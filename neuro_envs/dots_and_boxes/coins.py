"""A position as strings and coins, which is how the solver sees it.

Each open box is a coin, and each free edge a string to another coin or to the ground. Cutting a coin's last
string takes it. Sets of strings and of coins are bit masks.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from neuro_envs.core.compiler import Array, State, cpu_rule, int64
from neuro_envs.dots_and_boxes.observations import edge_places
from neuro_envs.dots_and_boxes.rules import DRAWN, boxes_beside

MAX_STRINGS = 62
GROUND = 63  # as a coin, it has no strings
CANNOT_DECLINE, PAIR, TWO_PAIRS = 0, 2, 4  # the boxes that a player must leave to make the other one move


class Graph(NamedTuple):
    ends: Array  # (strings, 2): coins
    strings: Array  # (64,): each coin's
    twins: Array  # (pairs, 2): single strings that tie one coin to the ground, and so can stand for each other
    mirrors: Array  # (symmetries, 8, 256): what each byte of a set of strings becomes


@intrinsic
def count(typing_context: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, args: builder.ctpop(args[0])


@cpu_rule
def lowest(bits: int) -> int:
    return count((bits & -bits) - 1)


def graph_of(s: State) -> tuple[Graph, list[int]]:
    """The graph of a state's free edges, and the edge that each string is."""
    edges = [edge for edge in range(s.edge_count) if s.edges[edge] != DRAWN]
    open_boxes = [box for box in range(s.box_count) if s.sides[box] < 4]
    coins = {box: coin for coin, box in enumerate(open_boxes)} | {s.box_count: GROUND}
    ends = [[coins[box] for box in boxes_beside(s, edge)] for edge in edges]
    strings, twins = [0] * (GROUND + 1), []
    grounded: dict[int, int] = {}
    for string, (one, other) in enumerate(map(sorted, ends)):
        strings[one] |= 1 << string
        if other != GROUND:
            strings[other] |= 1 << string
        elif grounded.setdefault(one, string) != string:
            twins.append((1 << grounded[one], 1 << string))
    end_pairs, twin_pairs = (np.array(pairs, np.int64).reshape(-1, 2) for pairs in (ends, twins))
    return Graph(end_pairs, np.array(strings, np.int64), twin_pairs, _mirrors(s, edges)), edges


def edge_symmetries(rows: int, cols: int) -> np.ndarray:
    """(4 or 8, edges): the permutations of the edges by flipping and turning the board, the identity first."""
    places = edge_places(rows, cols)
    plane = np.zeros((2 * rows + 1, 2 * cols + 1), int)
    plane.flat[places] = range(len(places))
    images = [plane, plane[::-1], plane[:, ::-1], plane[::-1, ::-1]]
    return np.array([image.ravel()[places] for image in images + [image.T for image in images if rows == cols]])


def _mirrors(s: State, edges: list[int]) -> np.ndarray:
    string_of = np.full(s.edge_count, -1)
    string_of[edges] = range(len(edges))
    images = string_of[edge_symmetries(s.rows, s.cols)[1:, edges]]
    images = images[(images >= 0).all(1)]  # those under which the position stays the same
    bits = np.zeros((len(images), 64), np.int64)
    bits[:, : len(edges)] = 1 << images
    return bits.reshape(-1, 8, 8) @ (np.arange(256) >> np.arange(8)[:, None] & 1)


@cpu_rule
def canonical(graph: Graph, free: int) -> int:
    """One set for all that are the same by symmetry, or by the choice between twins."""
    smallest = 1 << MAX_STRINGS
    for symmetry in range(-1, len(graph.mirrors)):
        image = free
        if symmetry >= 0:
            image = 0
            for byte in range((len(graph.ends) + 7) // 8):
                image |= graph.mirrors[symmetry, byte, free >> 8 * byte & 255]
        for k in range(len(graph.twins)):
            both = graph.twins[k, 0] | graph.twins[k, 1]
            image ^= both * (image & both == graph.twins[k, 1])
        smallest = min(smallest, image)
    return smallest


@cpu_rule
def take_all(graph: Graph, free: int, suspects: int) -> tuple[int, int, int]:
    """Take every coin that can be taken, starting from `suspects`.

    Returns the strings left, the number of coins, and how many of them must be declined to pass the move on.
    A run of coins that ends at the ground, or at a coin that stays, can be left with its last two. One that
    hangs free can be left as two pairs, if it has a string with more strings at both ends.
    """
    left, taken = free, 0
    while suspects:
        coin = lowest(suspects)
        suspects &= suspects - 1
        last = left & graph.strings[coin]
        if count(last) == 1:
            other = graph.ends[lowest(last), 0] + graph.ends[lowest(last), 1] - coin
            left ^= last
            taken |= 1 << coin
            if other != GROUND:
                suspects |= 1 << other
                taken |= int64(left & graph.strings[other] == 0) << other
    cut, price = free ^ left, CANNOT_DECLINE
    while cut and price != PAIR:
        string = lowest(cut)
        cut &= cut - 1
        inner = anchors = 0
        for end in range(2):
            coin = graph.ends[string, end]
            anchors += 1 - (taken >> coin & 1)
            inner += (taken >> coin & 1) * (count(free & graph.strings[coin]) >= 2)
        if inner + anchors == 2:
            price = PAIR if anchors else TWO_PAIRS
    return left, count(taken), price
