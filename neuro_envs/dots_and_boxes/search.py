"""Alpha-beta search with a null window, after Barker and Korf, "Solving Dots-And-Boxes" (AAAI 2012).

It visits only quiet positions, where no coin can be taken. Whoever is offered coins takes them all, or all but
the last two or four; either way the same quiet position follows, with the one or the other player to move.
"""

from typing import NamedTuple

import numpy as np

from neuro_envs.backends.compiler import Array, cpu_rule
from neuro_envs.backends.memory import prefetch
from neuro_envs.dots_and_boxes.chains import LONG
from neuro_envs.dots_and_boxes.rules import MAX_SIDE, edge_count
from neuro_envs.dots_and_boxes.strings_and_coins import (
    BOTH_ENDS_MASK,
    CANNOT_DECLINE,
    GROUND,
    HASHES,
    LENGTH_SHIFT,
    PLACES,
    Graph,
    canonical_key,
    cut,
    decline_cost,
    list_chains,
    take_all,
    unpack_chain,
)
from neuro_envs.dots_and_boxes.transposition import NO, UNKNOWN, YES, bucket, probe, store

MAX_EDGES = edge_count(MAX_SIDE, MAX_SIDE)
MAX_CHAINS = 128
TOO_MANY = UNKNOWN + 1  # the answer for a position with more chains
ONE_WORKS = -1  # from `list_moves`: the table already shows that some move reaches the target
LEFT, AGE = range(2)  # the counters of a `Workspace`

# The history heuristic: for each chain, a moving average of whether opening it has worked.
HISTORY_SLOTS = 4096
HISTORY_MAX = 2**13  # the average lies within plus and minus this
HISTORY_DECAY_SHIFT = 7  # the latest result weighs 1/128
HASH_MULTIPLIER = 2654435761  # Knuth's multiplicative hash
HASH_SHIFT = 16

# Move ordering. The move of lowest rank is tried first: small sacrifices, and among safe moves those that make
# chains, so that the search reaches the end soon.
RANK_PER_COIN = 4
RANK_PER_LONG_CHAIN = -3
RANK_PER_JUNCTION = -2  # at an end of the chain
RANK_PER_JOIN = -4  # more, if that junction has three strings, so that its other two chains join
RANK_HISTORY_SHIFT = 9

MOVE = np.dtype(
    [
        ("chain", np.int64),  # the index of the chain that it opens
        ("key", np.int64),  # of the quiet position that follows
        ("check", np.int64),
        ("given", np.int64),  # coins that the other player can take
        ("cost", np.int64),  # to the other player, of declining
        ("rank", np.int64),
    ]
)

# The search keeps its own stack, as rules cannot recurse.
FRAME = np.dtype(
    [
        ("key", np.int64),
        ("check", np.int64),
        ("chains", np.int64),  # how many the position has
        ("coins", np.int64),
        ("target", np.int64),
        ("moves", np.int64),  # how many are listed
        ("move", np.int64),  # the index of the one being tried
        ("declined", np.int64),  # 1 while the reply being tried is to decline, 0 while it is to take all
    ]
)


class Workspace(NamedTuple):
    """All the memory that a search needs. The first five have a row for each depth."""

    frames: Array
    moves: Array
    chains: Array
    keys: Array
    strings: Array  # of each coin
    left: Array  # of the root's edges
    counters: Array  # how many positions are LEFT to search, and the AGE for the table's entries
    table: Array
    history: Array  # for each player, how often opening each chain has worked of late


def new_workspace(table: Array) -> Workspace:
    depths = MAX_CHAINS + 2
    return Workspace(
        frames=np.empty(depths, FRAME),
        moves=np.empty((depths, MAX_CHAINS), MOVE),
        chains=np.empty((depths, MAX_EDGES), np.int32),
        keys=np.empty((depths, HASHES), np.int64),
        strings=np.zeros((depths, PLACES), np.int8),
        left=np.empty(MAX_EDGES, np.bool_),
        counters=np.zeros(2, np.int64),
        table=table,
        history=np.zeros((2, HISTORY_SLOTS), np.int64),
    )


@cpu_rule
def make_move(graph: Graph, workspace: Workspace, depth: int, count: int, k: int) -> tuple[int, int, int]:
    """Put the position after opening chain `k` into the next row. Returns what `cut` does."""
    chains = workspace.chains[depth]
    after = workspace.chains[depth + 1]
    keys = workspace.keys[depth + 1]
    for i in range(count):
        after[i] = chains[i]
    for column in range(graph.hashes):
        keys[column] = workspace.keys[depth, column]
    return cut(graph, workspace.strings[depth], after, count, keys, k)


@cpu_rule
def is_dominated(chains: Array, count: int, k: int) -> bool:
    """Of two chains between the same ends, it is never better to open the longer.

    A coin more changes a position's value by 1 at most, as long as it makes no short chain long.
    """
    one, _, length = unpack_chain(chains[k])
    shortest = LONG if length >= LONG else 1 if one == GROUND else length
    ends = chains[k] & BOTH_ENDS_MASK
    dominated = False
    for i in range(count):
        same_kind = ((chains[i] & BOTH_ENDS_MASK) == ends) & ((chains[i] >> LENGTH_SHIFT) >= shortest)
        dominated |= same_kind & (chains[i] < chains[k] + (i < k))  # of equal chains, the first is kept
    return dominated


@cpu_rule
def history_slot(chain: int) -> int:
    return ((chain * HASH_MULTIPLIER) >> HASH_SHIFT) & (HISTORY_SLOTS - 1)


@cpu_rule
def list_moves(graph: Graph, workspace: Workspace, depth: int, count: int, coins: int, target: int) -> int:
    """List the moves worth trying, best first, and return their number or `ONE_WORKS`."""
    chains = workspace.chains[depth]
    strings = workspace.strings[depth]
    moves = workspace.moves[depth]
    # Count each junction's strings.
    for k in range(count):
        one, other, _ = unpack_chain(chains[k])
        strings[one] = strings[other] = 0
    for k in range(count):
        one, other, _ = unpack_chain(chains[k])
        strings[one] += one < GROUND
        strings[other] += other < GROUND
    # Make and rank the moves. Their table entries are prefetched now, and read in the next loop.
    made = 0
    for k in range(count):
        one, other, length = unpack_chain(chains[k])
        cost = decline_cost(chains[k])
        if cost != CANNOT_DECLINE and target > cost - length:
            continue  # declining or not, the other player gets more than that
        if not is_dominated(chains, count, k):
            _, given, gain = make_move(graph, workspace, depth, count, k)
            move = moves[made]
            move.chain = k
            move.given = given
            move.cost = cost
            move.key, move.check = canonical_key(graph, workspace.keys[depth + 1])
            prefetch(workspace.table, bucket(workspace.table, move.key))
            history = workspace.history[depth & 1, history_slot(chains[k])] >> RANK_HISTORY_SHIFT
            move.rank = RANK_PER_COIN * (given + cost) + RANK_PER_LONG_CHAIN * gain - history
            for coin in (one, other):
                move.rank += RANK_PER_JUNCTION * (coin < GROUND) + RANK_PER_JOIN * (strings[coin] == 3)
            made += 1
    # Enhanced transposition cutoffs, and an insertion sort of the moves that the table does not settle.
    listed = 0
    for k in range(made):
        move = moves[k]
        rest = coins - move.given
        needed = 1 - target - move.given
        refuted = probe(workspace.table, workspace.counters[AGE], move.key, move.check, rest, needed)
        if refuted == NO and move.cost == CANNOT_DECLINE:
            return ONE_WORKS
        if refuted != YES:
            workspace.moves[depth + 1, 0] = move  # the next row is free, and holds the move while others shift
            place = listed
            while place > 0 and moves[place - 1].rank > workspace.moves[depth + 1, 0].rank:
                moves[place] = moves[place - 1]
                place -= 1
            moves[place] = workspace.moves[depth + 1, 0]
            listed += 1
    return listed


@cpu_rule
def quiet_reaches(graph: Graph, workspace: Workspace, count: int, coins: int, target: int) -> int:
    """Whether the player to move in the first row can lead by `target`. `UNKNOWN` when the budget runs out."""
    frames = workspace.frames
    moves = workspace.moves
    table = workspace.table
    age = workspace.counters[AGE]
    depth = -1
    key, check = canonical_key(graph, workspace.keys[0])
    while True:
        # Ask about the position in the row after `depth`.
        answer = probe(table, age, key, check, coins, target)
        if answer == UNKNOWN:
            workspace.counters[LEFT] -= 1
            if workspace.counters[LEFT] < 0:
                return UNKNOWN
            listed = list_moves(graph, workspace, depth + 1, count, coins, target)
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
                answer = YES if listed == ONE_WORKS else NO
                store(table, age, key, check, coins, count, target, answer)
        # Pass the answer up the stack. A move works if the other player falls short both by taking and by declining.
        while answer != UNKNOWN:
            if depth < 0:
                return answer
            frame = frames[depth]
            works = answer == (YES if frame.declined else NO)
            slot = history_slot(workspace.chains[depth, moves[depth, frame.move].chain])
            result = HISTORY_MAX * (2 * works - 1)
            workspace.history[depth & 1, slot] += (result - workspace.history[depth & 1, slot]) >> HISTORY_DECAY_SHIFT
            if works and not frame.declined and moves[depth, frame.move].cost != CANNOT_DECLINE:
                frame.declined = 1
                answer = UNKNOWN
            elif not works and frame.move + 1 < frame.moves:
                frame.move += 1
                frame.declined = 0
                answer = UNKNOWN
            else:
                answer = YES if works else NO
                store(table, age, frame.key, frame.check, frame.coins, frame.chains, frame.target, answer)
                depth -= 1
        # Descend into the top frame's current move.
        frame = frames[depth]
        move = moves[depth, frame.move]
        count, _, _ = make_move(graph, workspace, depth, frame.chains, move.chain)
        key = move.key
        check = move.check
        coins = frame.coins - move.given
        target = frame.target + move.given - 2 * move.cost if frame.declined else 1 - frame.target - move.given


def reaches(graph: Graph, workspace: Workspace, free: Array, target: int) -> int:
    """Whether the player to move can lead by `target` over the coins that have `free` strings."""
    left = workspace.left[: len(free)]
    taken, coins, cost = take_all(graph, free, left, workspace.strings[1], workspace.strings[0])
    count = list_chains(graph, left, workspace.strings[0], workspace.chains[0], workspace.keys[0])
    if count > MAX_CHAINS:
        return TOO_MANY
    answer = NO
    # Try taking all that is on offer, and then declining, after which the answer is the other player's.
    for declines in range(1 + (cost != CANNOT_DECLINE)):
        needed = taken - 2 * cost - target + 1 if declines else target - taken
        answer = quiet_reaches(graph, workspace, count, coins, needed)
        answer = YES - answer if declines and answer != UNKNOWN else answer
        if answer != NO:
            break
    return answer
