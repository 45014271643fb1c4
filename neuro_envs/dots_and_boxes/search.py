"""Alpha-beta search with a null window, after Barker and Korf, "Solving Dots-And-Boxes" (AAAI 2012).

It visits only quiet positions, where no coin can be taken. Whoever is offered coins takes them all, or all but
the last two or four; either way the same quiet position follows, with the one or the other player to move.
"""

from typing import NamedTuple

import numpy as np

from neuro_envs.backends.compiler import Array, cpu_rule
from neuro_envs.backends.memory import prefetch
from neuro_envs.dots_and_boxes.chains import LONG
from neuro_envs.dots_and_boxes.coins import (
    BITS,
    CANNOT_DECLINE,
    GROUND,
    LANES,
    PLACES,
    Graph,
    cut,
    identity,
    list_chains,
    parts,
    price_of,
    take_all,
)
from neuro_envs.dots_and_boxes.memory import NO, UNKNOWN, YES, bucket, known, remember
from neuro_envs.dots_and_boxes.rules import MAX_SIDE, edge_count

MAX_CHAINS = 128
TOO_MANY = UNKNOWN + 1  # the answer beyond that
MAX_EDGES = edge_count(MAX_SIDE, MAX_SIDE)
LEFT, AGE = range(2)
HISTORY, SURE, FORGETTING = 4096, 2**13, 7  # its places; its largest value; the shift that weighs the latest result

MOVE = np.dtype([(name, np.int64) for name in ("chain", "key", "check", "given", "price", "rank")])
FRAME = np.dtype(
    [(name, np.int64) for name in ("key", "check", "chains", "coins", "target", "moves", "move", "declined")]
)


class Room(NamedTuple):
    """All the memory that a search needs. The first five have a row for each depth."""

    frames: Array
    moves: Array
    chains: Array
    keys: Array
    strings: Array  # of each coin
    left: Array  # of the root's edges
    counters: Array  # how many positions are LEFT to search, and the AGE of the question
    table: Array
    history: Array  # for each player, how often opening each chain has worked of late


def new_room(table: Array) -> Room:
    depths = MAX_CHAINS + 2
    return Room(
        np.empty(depths, FRAME),
        np.empty((depths, MAX_CHAINS), MOVE),
        np.empty((depths, MAX_EDGES), np.int32),
        np.empty((depths, LANES), np.int64),
        np.zeros((depths, PLACES), np.int8),
        np.empty(MAX_EDGES, np.bool_),
        np.zeros(2, np.int64),
        table,
        np.zeros((2, HISTORY), np.int64),
    )


@cpu_rule
def make_move(graph: Graph, room: Room, depth: int, count: int, k: int) -> tuple[int, int, int]:
    """Put the position after opening chain `k` into the next row. Returns what `cut` does."""
    chains = room.chains[depth]
    after = room.chains[depth + 1]
    keys = room.keys[depth + 1]
    for i in range(count):
        after[i] = chains[i]
    for lane in range(graph.lanes):
        keys[lane] = room.keys[depth, lane]
    return cut(graph, room.strings[depth], after, count, keys, k)


@cpu_rule
def is_outdone(chains: Array, count: int, k: int) -> bool:
    """Of two chains between the same ends, it is never better to open the longer.

    A coin more changes a position's value by 1 at most, as long as it makes no short chain long.
    """
    one, _, length = parts(chains[k])
    shortest = LONG if length >= LONG else 1 if one == GROUND else length
    ends = chains[k] & (1 << 2 * BITS) - 1
    outdone = False
    for i in range(count):
        same_kind = (chains[i] & (1 << 2 * BITS) - 1 == ends) & (chains[i] >> 2 * BITS >= shortest)
        outdone |= same_kind & (chains[i] < chains[k] + (i < k))
    return outdone


@cpu_rule
def slot(chain: int) -> int:
    return (chain * 2654435761 >> 16) & HISTORY - 1


@cpu_rule
def list_moves(graph: Graph, room: Room, depth: int, count: int, coins: int, target: int) -> int:
    """List the moves worth trying, best first, and return their number; or -1 if one is known to work."""
    chains = room.chains[depth]
    strings = room.strings[depth]
    moves = room.moves[depth]
    for k in range(count):
        one, other, _ = parts(chains[k])
        strings[one] = strings[other] = 0
    for k in range(count):
        one, other, _ = parts(chains[k])
        strings[one] += one < GROUND
        strings[other] += other < GROUND
    made = 0
    for k in range(count):
        (one, other, length) = parts(chains[k])
        price = price_of(chains[k])
        if price != CANNOT_DECLINE and target > price - length:
            continue  # declining or not, the other player gets more than that
        if not is_outdone(chains, count, k):
            _, given, gain = make_move(graph, room, depth, count, k)
            move = moves[made]
            move.chain = k
            move.given = given
            move.price = price
            move.key, move.check = identity(graph, room.keys[depth + 1])
            prefetch(room.table, bucket(room.table, move.key))
            # Small gifts first; among safe moves, those that make chains, to reach the end soon.
            move.rank = 4 * (given + price) - 3 * gain - (room.history[depth & 1, slot(chains[k])] >> 9)
            for coin in (one, other):
                move.rank -= 2 * (coin < GROUND) + 4 * (strings[coin] == 3)
            made += 1
    listed = 0
    for k in range(made):
        move = moves[k]
        rest = coins - move.given
        needed = 1 - target - move.given
        refuted = known(room.table, room.counters[AGE], move.key, move.check, rest, needed)
        if refuted == NO and move.price == CANNOT_DECLINE:
            return -1
        if refuted != YES:
            room.moves[depth + 1, 0] = move
            place = listed
            while place > 0 and moves[place - 1].rank > room.moves[depth + 1, 0].rank:
                moves[place] = moves[place - 1]
                place -= 1
            moves[place] = room.moves[depth + 1, 0]
            listed += 1
    return listed


@cpu_rule
def quiet_reaches(graph: Graph, room: Room, count: int, coins: int, target: int) -> int:
    """Whether the player to move in the first row can lead by `target`. `UNKNOWN` when the budget runs out."""
    frames = room.frames
    moves = room.moves
    table = room.table
    age = room.counters[AGE]
    depth = -1
    (key, check) = identity(graph, room.keys[0])
    while True:
        # Ask about the position in the row after `depth`.
        answer = known(table, age, key, check, coins, target)
        if answer == UNKNOWN:
            room.counters[LEFT] -= 1
            if room.counters[LEFT] < 0:
                return UNKNOWN
            listed = list_moves(graph, room, depth + 1, count, coins, target)
            if listed > 0:
                depth += 1
                new = frames[depth]
                new.key = key
                new.check = check
                new.chains = count
                new.coins = coins
                new.target = target
                new.moves = listed
                new.move = 0
                new.declined = 0
            else:
                answer = YES if listed < 0 else NO
                remember(table, age, key, check, coins, count, target, answer)
        # Hand the answer up. A move works if the other player falls short both by taking and by declining.
        while answer != UNKNOWN:
            if depth < 0:
                return answer
            frame = frames[depth]
            holds = answer == (YES if frame.declined else NO)
            at = slot(room.chains[depth, moves[depth, frame.move].chain])
            room.history[depth & 1, at] += SURE * (2 * holds - 1) - room.history[depth & 1, at] >> FORGETTING
            if holds and not frame.declined and moves[depth, frame.move].price != CANNOT_DECLINE:
                frame.declined = 1
                answer = UNKNOWN
            elif not holds and frame.move + 1 < frame.moves:
                frame.move = frame.move + 1
                frame.declined = 0
                answer = UNKNOWN
            else:
                answer = YES if holds else NO
                remember(table, age, frame.key, frame.check, frame.coins, frame.chains, frame.target, answer)
                depth -= 1
        frame = frames[depth]
        move = moves[depth, frame.move]
        count, _, _ = make_move(graph, room, depth, frame.chains, move.chain)
        key = move.key
        check = move.check
        coins = frame.coins - move.given
        target = frame.target + move.given - 2 * move.price if frame.declined else 1 - frame.target - move.given


def reaches(graph: Graph, room: Room, free: Array, target: int) -> int:
    """Whether the player to move can lead by `target` over the coins that have `free` strings."""
    left = room.left[: len(free)]
    taken, coins, price = take_all(graph, free, left, room.strings[1], room.strings[0])
    count = list_chains(graph, left, room.strings[0], room.chains[0], room.keys[0])
    if count > MAX_CHAINS:
        return TOO_MANY
    answer = NO
    for declines in range(1 + (price != CANNOT_DECLINE)):
        needed = taken - 2 * price - target + 1 if declines else target - taken
        answer = quiet_reaches(graph, room, count, coins, needed)
        answer = YES - answer if declines and answer != UNKNOWN else answer
        if answer != NO:
            break
    return answer
