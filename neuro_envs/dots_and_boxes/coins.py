"""A position as strings and coins, which is how the solver sees it.

Each open box is a coin, and each free edge a string to another coin or to the ground. Cutting a coin's last
string takes it. In a quiet position no coin can be taken, so each is a junction, with three or four strings, or
lies in a chain between junctions. Such a position is a list of chains; a safe string is a chain of no coins.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from neuro_envs.backends.compiler import Array, cpu_rule, int64
from neuro_envs.core.planes import SYMMETRIES, TRANSPOSED, turned
from neuro_envs.core.rng import mix
from neuro_envs.dots_and_boxes.chains import LONG
from neuro_envs.dots_and_boxes.rules import MAX_SIDE

GROUND = MAX_SIDE**2
RING = GROUND + 1  # both "ends" of a loop that touches no junction
PLACES = RING + 1
CANNOT_DECLINE, PAIR, TWO_PAIRS = 0, 2, 4  # the boxes that a player must leave to make the other one move
BITS = 9  # of each of a chain's three numbers
KEY, CHECK = range(2)
LANES = 2 * SYMMETRIES


class Graph(NamedTuple):
    ends: Array  # (edges, 2): the coins beside each
    codes: Array  # (PLACES, LANES): each end's random numbers for a KEY and a CHECK, under each symmetry
    lanes: int  # how many of those are in use


@cache
def codes_for(rows: int, cols: int) -> tuple[np.ndarray, int]:
    numbers = np.arange(rows * cols).reshape(rows, cols)
    images = [turned(numbers, k).ravel() for k in range(SYMMETRIES if rows == cols else TRANSPOSED)]
    plain = mix(mix(np.arange(1, 2 * PLACES + 1, dtype=np.uint64))).reshape(PLACES, 2)
    codes = np.tile(plain, SYMMETRIES)
    codes[: numbers.size, : 2 * len(images)] = np.hstack([plain[image] for image in images])
    return codes, 2 * len(images)


@cpu_rule
def chain_of(one: int, other: int, length: int) -> int:
    return min(one, other) | max(one, other) << BITS | length << 2 * BITS


@cpu_rule
def parts(chain: int) -> tuple[int, int, int]:
    """Its lower end, its higher end, and its number of coins."""
    return chain & (1 << BITS) - 1, chain >> BITS & (1 << BITS) - 1, chain >> 2 * BITS


@cpu_rule
def tally(graph: Graph, keys: Array, chain: int, sign: int) -> None:
    """Add a chain to a position's keys, or take it out.

    A key is a sum, so it is the same for positions that differ only in where their chains run.
    """
    one, other, length = parts(chain)
    for lane in range(graph.lanes):
        code = graph.codes[one, lane] + graph.codes[other, lane] + np.uint64(length)
        keys[lane] += sign * int64(mix(code))


@cpu_rule
def identity(graph: Graph, keys: Array) -> tuple[int, int]:
    """One key and check for all the mirror images of a position."""
    first = 0
    for lane in range(2, graph.lanes, 2):
        first = lane if keys[lane] < keys[first] else first
    return keys[first + KEY], keys[first + CHECK]


@cpu_rule
def _detach(graph: Graph, chains: Array, count: int, keys: Array, coin: int) -> tuple[int, int]:
    """Take one chain of this coin out of the first `count`. Returns its other end and its length."""
    k = count - 1
    while chains[k] & (1 << BITS) - 1 != coin and chains[k] >> BITS & (1 << BITS) - 1 != coin:
        k -= 1
    one, other, length = parts(chains[k])
    tally(graph, keys, chains[k], -1)
    chains[k] = chains[count - 1]
    return one + other - coin, length


@cpu_rule
def join(graph: Graph, chains: Array, count: int, keys: Array, coin: int) -> tuple[int, int]:
    """A coin has two strings left, so its chains become one. Returns the new count, and the gain in long chains."""
    one, length = _detach(graph, chains, count, keys, coin)
    gain = -int64(length >= LONG)
    if one == coin:
        one = other = RING
    else:
        count -= 1
        other, more = _detach(graph, chains, count, keys, coin)
        length += more
        gain += int64(length + 1 >= LONG) - int64(more >= LONG)
    chains[count - 1] = chain_of(one, other, length + 1)
    tally(graph, keys, chains[count - 1], 1)
    return count, gain


@cpu_rule
def cut(graph: Graph, strings: Array, chains: Array, count: int, keys: Array, k: int) -> tuple[int, int, int]:
    """Open chain `k` and take away the coins that fall. `strings` has each junction's number of them.

    Returns the new count of chains, the coins, and the gain in long chains.
    """
    one, other, given = parts(chains[k])
    tally(graph, keys, chains[k], -1)
    count = count - 1
    gain = 0
    chains[k] = chains[count]
    lost = 2 if one == other else 1  # strings, at each end
    if one == other and strings[one] == 3:  # the junction falls too, with the chain behind it
        one, behind = _detach(graph, chains, count, keys, one)
        count = count - 1
        given = given + 1 + behind
        other = one
        lost = 1
    for end in range(1 + (one != other)):
        coin = other if end else one
        if strings[coin] - lost == 2:
            count, more = join(graph, chains, count, keys, coin)
            gain += more
    return count, given, gain


@cpu_rule
def price_of(chain: int) -> int:
    """A chain of two is opened in the middle, where it cannot be declined."""
    one, _, length = parts(chain)
    return TWO_PAIRS if one == RING else PAIR if length >= LONG else CANNOT_DECLINE


@cpu_rule
def take_all(graph: Graph, free: Array, left: Array, before: Array, strings: Array) -> tuple[int, int, int]:
    """Take every coin that can be taken. Fills in the strings `left`, and each coin's `before` and now.

    Returns the coins taken, those that stay, and how many must be declined to pass the move on. A run of coins
    that ends at the ground, or at a coin that stays, can be left with its last two. One that hangs free can be
    left as two pairs, if it has a string with more strings at both ends.
    """
    for coin in range(PLACES):
        before[coin] = 0
    for edge in range(len(free)):
        left[edge] = free[edge]
        for end in range(2):
            before[graph.ends[edge, end]] += free[edge] * (graph.ends[edge, end] != GROUND)
    for coin in range(PLACES):
        strings[coin] = before[coin]
    changed = True
    while changed:
        changed = False
        for edge in range(len(free)):
            one = graph.ends[edge, 0]
            other = graph.ends[edge, 1]
            if left[edge] and (strings[one] == 1 or strings[other] == 1):
                left[edge] = False
                changed = True
                strings[one] -= one != GROUND
                strings[other] -= other != GROUND
    taken = staying = 0
    for coin in range(GROUND):
        taken += (before[coin] > 0) & (strings[coin] == 0)
        staying += strings[coin] > 0
    price = CANNOT_DECLINE
    for edge in range(len(free)):
        if free[edge] and not left[edge] and price != PAIR:
            inner = anchors = 0
            for end in range(2):
                coin = graph.ends[edge, end]
                stays = coin == GROUND or strings[coin] > 0
                anchors = anchors + stays
                inner = inner + (not stays and before[coin] >= 2)
            if inner + anchors == 2:
                price = PAIR if anchors else TWO_PAIRS
    return taken, staying, price


@cpu_rule
def list_chains(graph: Graph, left: Array, strings: Array, chains: Array, keys: Array) -> int:
    """The chains and keys of the quiet position that `take_all` has left. Returns their count."""
    count = 0
    for lane in range(graph.lanes):
        keys[lane] = 0
    for edge in range(len(left)):
        if left[edge]:
            chains[count] = chain_of(graph.ends[edge, 0], graph.ends[edge, 1], 0)
            tally(graph, keys, chains[count], 1)
            count += 1
    for coin in range(GROUND):
        if strings[coin] == 2:
            count, _ = join(graph, chains, count, keys, coin)
    return count
