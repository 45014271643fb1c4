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

# What a chain can end at: a coin, by its box's number, or one of these.
GROUND = MAX_SIDE**2
RING = GROUND + 1  # both "ends" of a loop that touches no junction
PLACES = RING + 1

# The cost of declining: the boxes that a player must leave in order to make the other one move (double-dealing).
CANNOT_DECLINE = 0
PAIR = 2
TWO_PAIRS = 4

# A chain is packed into one integer. From the low bits up: its lower end, its higher end, its number of coins.
END_BITS = 9
END_MASK = (1 << END_BITS) - 1
LENGTH_SHIFT = 2 * END_BITS
BOTH_ENDS_MASK = (1 << LENGTH_SHIFT) - 1

# A position has two Zobrist hashes under each symmetry: a key into the table, and a check against collisions.
KEY, CHECK = range(2)
HASHES_PER_SYMMETRY = 2
HASHES = HASHES_PER_SYMMETRY * SYMMETRIES


class Graph(NamedTuple):
    ends: Array  # (edges, 2): the coins beside each
    codes: Array  # (PLACES, HASHES): each end's random numbers for a KEY and a CHECK, under each symmetry
    hashes: int  # how many of those are in use


@cache
def zobrist_codes(rows: int, cols: int) -> tuple[np.ndarray, int]:
    """The `codes` of a `Graph`, and how many of their columns this board's symmetries fill."""
    boxes = np.arange(rows * cols).reshape(rows, cols)
    symmetries = SYMMETRIES if rows == cols else TRANSPOSED  # the lower numbers do not transpose
    images = [turned(boxes, symmetry).ravel() for symmetry in range(symmetries)]
    counters = np.arange(1, HASHES_PER_SYMMETRY * PLACES + 1, dtype=np.uint64)
    plain = mix(mix(counters)).reshape(PLACES, HASHES_PER_SYMMETRY)
    hashes = HASHES_PER_SYMMETRY * symmetries
    codes = np.tile(plain, SYMMETRIES)
    codes[: boxes.size, :hashes] = np.hstack([plain[image] for image in images])
    return codes, hashes


@cpu_rule
def pack_chain(one: int, other: int, length: int) -> int:
    return min(one, other) | (max(one, other) << END_BITS) | (length << LENGTH_SHIFT)


@cpu_rule
def unpack_chain(chain: int) -> tuple[int, int, int]:
    """Its lower end, its higher end, and its number of coins."""
    return chain & END_MASK, (chain >> END_BITS) & END_MASK, chain >> LENGTH_SHIFT


@cpu_rule
def update_keys(graph: Graph, keys: Array, chain: int, sign: int) -> None:
    """Add a chain to a position's keys (`sign` 1), or take it out (-1).

    A key is a sum, so it is the same for positions that differ only in where their chains run.
    """
    one, other, length = unpack_chain(chain)
    for column in range(graph.hashes):
        code = graph.codes[one, column] + graph.codes[other, column] + np.uint64(length)
        keys[column] += sign * int64(mix(code))


@cpu_rule
def canonical_key(graph: Graph, keys: Array) -> tuple[int, int]:
    """One key and check for all the mirror images of a position."""
    first = 0
    for column in range(HASHES_PER_SYMMETRY, graph.hashes, HASHES_PER_SYMMETRY):
        first = column if keys[column] < keys[first] else first
    return keys[first + KEY], keys[first + CHECK]


@cpu_rule
def _detach(graph: Graph, chains: Array, count: int, keys: Array, coin: int) -> tuple[int, int]:
    """Take one chain of this coin out of the first `count`. Returns its other end and its length."""
    k = count - 1
    while (chains[k] & END_MASK) != coin and ((chains[k] >> END_BITS) & END_MASK) != coin:
        k -= 1
    one, other, length = unpack_chain(chains[k])
    update_keys(graph, keys, chains[k], -1)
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
    chains[count - 1] = pack_chain(one, other, length + 1)
    update_keys(graph, keys, chains[count - 1], 1)
    return count, gain


@cpu_rule
def cut(graph: Graph, strings: Array, chains: Array, count: int, keys: Array, k: int) -> tuple[int, int, int]:
    """Open chain `k` and take away the coins that fall. `strings` has each junction's number of them.

    Returns the new count of chains, the coins, and the gain in long chains.
    """
    one, other, given = unpack_chain(chains[k])
    update_keys(graph, keys, chains[k], -1)
    count -= 1
    gain = 0
    chains[k] = chains[count]
    lost = 2 if one == other else 1  # strings, at each end
    if one == other and strings[one] == 3:  # the junction falls too, with the chain behind it
        one, behind = _detach(graph, chains, count, keys, one)
        count -= 1
        given += 1 + behind
        other = one
        lost = 1
    for end in range(1 + (one != other)):
        coin = other if end else one
        if strings[coin] - lost == 2:
            count, more = join(graph, chains, count, keys, coin)
            gain += more
    return count, given, gain


@cpu_rule
def decline_cost(chain: int) -> int:
    """What declining this chain costs, once it is opened. One of two is opened in the middle, which forbids that."""
    one, _, length = unpack_chain(chain)
    if one == RING:
        return TWO_PAIRS
    return PAIR if length >= LONG else CANNOT_DECLINE


@cpu_rule
def take_all(graph: Graph, free: Array, left: Array, before: Array, strings: Array) -> tuple[int, int, int]:
    """Take every coin that can be taken. Fills in the edges `left`, and each coin's strings `before` and after.

    Returns the number of coins taken, the number that stay, and the cost of declining.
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
    return taken, staying, _cheapest_decline(graph, free, left, before, strings)


@cpu_rule
def _cheapest_decline(graph: Graph, free: Array, left: Array, before: Array, strings: Array) -> int:
    """After `take_all`: the fewest of the taken coins that could have been left, to pass the move on.

    A run of coins that ends at the ground, or at a coin that stays, can be left with its last two. One that hangs
    free can be left as two pairs, if it has a string with more strings at both ends.
    """
    cost = CANNOT_DECLINE
    for edge in range(len(free)):
        if free[edge] and not left[edge] and cost != PAIR:
            inner = anchors = 0
            for end in range(2):
                coin = graph.ends[edge, end]
                stays = coin == GROUND or strings[coin] > 0
                anchors += stays
                inner += not stays and before[coin] >= 2
            if inner + anchors == 2:
                cost = PAIR if anchors else TWO_PAIRS
    return cost


@cpu_rule
def list_chains(graph: Graph, left: Array, strings: Array, chains: Array, keys: Array) -> int:
    """The chains and keys of the quiet position that `take_all` has left. Returns their count."""
    count = 0
    for column in range(graph.hashes):
        keys[column] = 0
    for edge in range(len(left)):
        if left[edge]:
            chains[count] = pack_chain(graph.ends[edge, 0], graph.ends[edge, 1], 0)
            update_keys(graph, keys, chains[count], 1)
            count += 1
    for coin in range(GROUND):
        if strings[coin] == 2:
            count, _ = join(graph, chains, count, keys, coin)
    return count
