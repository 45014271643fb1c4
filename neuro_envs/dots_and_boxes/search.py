"""Alpha-beta search with a null window, after Barker and Korf, "Solving Dots-And-Boxes" (AAAI 2012).

It visits only quiet positions, where no coin can be taken. Whoever is offered coins takes them all, or all but
the last two or four; either way the same quiet position follows, with the one or the other player to move.
"""

import numpy as np

from neuro_envs.core.compiler import Array, cpu_rule, int64
from neuro_envs.core.rng import mix
from neuro_envs.dots_and_boxes.coins import (
    CANNOT_DECLINE,
    GROUND,
    MAX_STRINGS,
    Graph,
    canonical,
    count,
    lowest,
    take_all,
)

NO, YES, UNKNOWN = range(3)
WAYS = 4  # entries of the table that a position may lie in

ENTRY = np.dtype([("key", np.int64), ("low", np.int8), ("high", np.int8), ("strings", np.int8)], align=True)
MOVE = np.dtype([("left", np.int64), ("key", np.int64), ("given", np.int64), ("price", np.int64), ("rank", np.int64)])
FRAME = np.dtype([(name, np.int64) for name in ("key", "coins", "target", "moves", "move", "declined")])


def workspace() -> tuple[Array, Array]:
    return np.empty(MAX_STRINGS + 1, FRAME), np.empty((MAX_STRINGS + 1, MAX_STRINGS), MOVE)


@cpu_rule
def bucket(table: Array, key: int) -> int:
    return int64(mix(np.uint64(key))) & len(table) - WAYS


@cpu_rule
def known(table: Array, key: int, coins: int, target: int) -> int:
    """Whether the player to move can reach `target`, if that is plain or in the table."""
    low, high, first = -coins, coins, bucket(table, key)
    for way in range(first, first + WAYS):
        if table[way].key == key and key != 0:
            low, high = table[way].low, table[way].high
    return YES if low >= target else NO if high < target else UNKNOWN


@cpu_rule
def remember(table: Array, key: int, coins: int, target: int, answer: int) -> None:
    """In a full bucket, the position with the fewest strings goes, as it is the cheapest to search again."""
    first = slot = bucket(table, key)
    for way in range(first, first + WAYS):
        if table[slot].key != key and (table[way].key == key or table[way].strings < table[slot].strings):
            slot = way
    entry = table[slot]
    if entry.key != key:
        entry.key, entry.low, entry.high, entry.strings = key, -coins, coins, count(key)
    target += (target + coins) & 1  # a margin is even or odd as the number of coins is
    if answer == YES:
        entry.low = target
    else:
        entry.high = target - 2


@cpu_rule
def list_moves(graph: Graph, table: Array, free: int, coins: int, target: int, moves: Array) -> int:
    """Fill `moves` with those worth trying, best first, and return their number; or -1 if one is known to work."""
    listed, untried = 0, free
    while untried:
        string = lowest(untried)
        untried &= untried - 1
        one, other = graph.ends[string, 0], graph.ends[string, 1]
        left, given, price = take_all(graph, free ^ 1 << string, (1 << one | 1 << other) & ~(1 << GROUND))
        if price != CANNOT_DECLINE and target > price - given:
            continue  # declining or not, the other player gets more than that
        key = canonical(graph, left)
        repeated = False
        for k in range(listed):  # the same chain, opened elsewhere
            repeated |= moves[k].key == key and (moves[k].price == price or moves[k].price == CANNOT_DECLINE)
        refuted = NO if repeated else known(table, key, coins - given, 1 - target - given)
        if repeated or refuted == YES:
            continue
        if refuted == NO and price == CANNOT_DECLINE:
            return -1
        # Small gifts first; among safe moves, those that use up the most safe moves, to reach the end soon.
        rank = 16 * given + 4 * price
        for coin in (one, other):
            rank -= (coin != GROUND) + 2 * (count(free & graph.strings[coin]) == 3)
        place = listed
        while place > 0 and moves[place - 1].rank > rank:
            moves[place] = moves[place - 1]
            place -= 1
        move = moves[place]
        move.left, move.key, move.given, move.price, move.rank = left, key, given, price, rank
        listed += 1
    return listed


@cpu_rule
def quiet_reaches(
    graph: Graph, table: Array, room: tuple[Array, Array], budget: Array, free: int, coins: int, target: int
) -> int:
    """Whether the player to move in a quiet position can lead by `target`. `UNKNOWN` when the budget runs out."""
    frames, moves = room
    depth, key = -1, canonical(graph, free)
    while True:
        # Ask about the position (free, key, coins, target).
        answer = known(table, key, coins, target)
        if answer == UNKNOWN:
            budget[0] -= 1
            if budget[0] < 0:
                return UNKNOWN
            listed = list_moves(graph, table, free, coins, target, moves[depth + 1])
            if listed > 0:
                depth += 1
                new = frames[depth]
                new.key, new.coins, new.target, new.moves, new.move, new.declined = (key, coins, target, listed, 0, 0)
            else:
                answer = YES if listed < 0 else NO
                remember(table, key, coins, target, answer)
        # Hand the answer up. A move works if the other player falls short both by taking and by declining.
        while answer != UNKNOWN:
            if depth < 0:
                return answer
            frame = frames[depth]
            holds = answer == (YES if frame.declined else NO)
            if holds and not frame.declined and moves[depth, frame.move].price != CANNOT_DECLINE:
                frame.declined, answer = 1, UNKNOWN
            elif not holds and frame.move + 1 < frame.moves:
                frame.move, frame.declined, answer = frame.move + 1, 0, UNKNOWN
            else:
                answer = YES if holds else NO
                remember(table, frame.key, frame.coins, frame.target, answer)
                depth -= 1
        frame = frames[depth]
        move = moves[depth, frame.move]
        free, key, coins = move.left, move.key, frame.coins - move.given
        target = frame.target + move.given - 2 * move.price if frame.declined else 1 - frame.target - move.given


def reaches(graph: Graph, table: Array, room: tuple[Array, Array], budget: Array, free: int, target: int) -> int:
    """Whether the player to move can lead by `target` over the coins that still have strings."""
    coins = 0
    for coin in range(GROUND):
        coins |= int64(free & graph.strings[coin] != 0) << coin
    left, taken, price = take_all(graph, free, coins)
    answer = NO
    for declines in range(1 + (price != CANNOT_DECLINE)):
        needed = taken - 2 * price - target + 1 if declines else target - taken
        answer = quiet_reaches(graph, table, room, budget, left, count(coins) - taken, needed)
        answer = YES - answer if declines and answer != UNKNOWN else answer
        if answer != NO:
            break
    return answer
