"""Fail-soft alpha-beta search with a null window, after Barker and Korf, "Solving Dots-And-Boxes" (AAAI 2012).

It visits only quiet positions, where no coin can be taken. Whoever is offered coins takes them all, or all but
the last two or four; either way the same quiet position follows, with the one or the other player to move.
"""

from typing import NamedTuple

import numpy as np

from neuro_envs.backends.compiler import Array, State, cpu_rule
from neuro_envs.backends.memory import prefetch
from neuro_envs.dots_and_boxes.chains import LONG
from neuro_envs.dots_and_boxes.rules import MAX_SIDE, edge_count
from neuro_envs.dots_and_boxes.shape_keys import new_tallies, shape_key
from neuro_envs.dots_and_boxes.strings_and_coins import (
    BOTH_ENDS_MASK,
    CANNOT_DECLINE,
    GROUND,
    LENGTH_SHIFT,
    PLACES,
    count_strings,
    cut,
    decline_cost,
    list_chains,
    take_all,
    unpack_chain,
)
from neuro_envs.dots_and_boxes.transposition import bucket, probe, store

MAX_EDGES = edge_count(MAX_SIDE, MAX_SIDE)
MAX_CHAINS = 128
NO, YES, UNKNOWN, TOO_MANY = range(4)  # the last is the answer for a position with more chains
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
RANK_PER_CHAIN = 4  # that is left
RANK_PER_JUNCTION = -2  # at an end of the chain
RANK_HISTORY_SHIFT = 9

MOVE = np.dtype(
    [
        # The quiet position that follows:
        ("key", np.int64),
        ("check", np.int16),
        ("size", np.int16),  # its number of chains
        ("coins", np.int16),
        ("low", np.int16),  # bounds on its value
        ("high", np.int16),
        # The move:
        ("chain", np.int16),  # the index of the chain that it opens
        ("given", np.int16),  # coins that the other player can take
        ("cost", np.int16),  # to the other player, of declining
        ("rank", np.int64),
    ]
)

# The search keeps its own stack, as rules cannot recurse.
FRAME = np.dtype(
    [
        ("size", np.int64),
        ("junctions", np.int64),
        ("target", np.int64),
        ("moves", np.int64),  # how many are listed
        ("tried", np.int64),  # how many of those are settled
        ("low", np.int64),  # bounds on the value of the best settled move
        ("high", np.int64),
    ]
)


class Workspace(NamedTuple):
    """All the memory that a search needs. The first five have a row for each depth."""

    frames: Array
    moves: Array
    chains: Array
    strings: Array  # of each coin
    junctions: Array
    tallies: Array
    left: Array  # of the root's edges
    counters: Array  # how many positions are LEFT to search, and the AGE for the table's entries
    table: Array
    history: Array  # for each player, how often opening each chain has worked of late


def new_workspace(table: Array) -> Workspace:
    depths = MAX_CHAINS + 3
    return Workspace(
        frames=np.empty(depths, FRAME),
        moves=np.empty((depths, MAX_CHAINS), MOVE),
        chains=np.zeros((depths, MAX_EDGES + 1), np.int32),
        strings=np.zeros((depths, PLACES), np.int8),
        junctions=np.empty((depths, PLACES), np.uint16),
        tallies=new_tallies(),
        left=np.empty(MAX_EDGES, np.bool_),
        counters=np.zeros(2, np.int64),
        table=table,
        history=np.zeros((2, HISTORY_SLOTS), np.int64),
    )


@cpu_rule
def make_move(workspace: Workspace, depth: int, k: int) -> tuple[int, int, int]:
    """Put the position after opening chain `k` into the next row. Returns what `cut` does."""
    count = workspace.frames[depth].size
    chains = workspace.chains[depth]
    after = workspace.chains[depth + 1]
    for i in range(count):
        after[i] = chains[i]
    return cut(workspace.strings[depth], after, count, k)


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
def loony_bound(given: int, cost: int, coins: int) -> int:
    """The most that a move is worth if it can be declined, and leaves `coins`: the other player picks who moves."""
    return cost - given - (coins & 1)  # a value is even or odd as the number of coins is


@cpu_rule
def move_bounds(move: State) -> tuple[int, int]:
    """Bounds on the move's value, from those of the position that follows."""
    low = -move.given - move.high
    high = -move.given - move.low
    if move.cost != CANNOT_DECLINE:
        declined = 2 * move.cost - move.given
        low = min(low, declined + move.low)
        high = min(high, declined + move.high, loony_bound(move.given, move.cost, move.coins))
    return low, high


@cpu_rule
def settles(workspace: Workspace, frame: State, move: State) -> bool:
    """Whether it is known by now if the move reaches the target. If so, the frame takes in its bounds."""
    probe(workspace.table, workspace.counters[AGE], move)
    low, high = move_bounds(move)
    if low < frame.target <= high:
        return False
    frame.low = max(frame.low, low)
    frame.high = max(frame.high, high)
    return True


@cpu_rule
def describe(workspace: Workspace, move: State, chains: Array, count: int, coins: int, junctions: Array) -> None:
    """Fill in the position that follows a move, and start to fetch its entry in the table."""
    move.key, move.check = shape_key(chains, count, junctions, workspace.tallies)
    prefetch(workspace.table, bucket(workspace.table, move.key))
    move.size = count
    move.coins = move.high = coins
    move.low = -coins


@cpu_rule
def list_moves(workspace: Workspace, depth: int, coins: int) -> None:
    """List the frame's moves that the table does not settle. One that it shows to work ends the list.

    This is the enhanced transposition cutoff. Each move is looked up while the next is made, to hide the wait.
    """
    frame = workspace.frames[depth]
    chains = workspace.chains[depth]
    moves = workspace.moves[depth]
    before = workspace.junctions[depth - 1, : workspace.frames[depth - 1].junctions]
    frame.junctions = count_strings(chains, frame.size, before, workspace.strings[depth], workspace.junctions[depth])
    junctions = workspace.junctions[depth, : frame.junctions]
    waiting = False
    for k in range(frame.size):
        one, other, length = unpack_chain(chains[k])
        cost = decline_cost(chains[k])
        most = loony_bound(length, cost, coins - length)
        if cost != CANNOT_DECLINE and most < frame.target:
            frame.high = max(frame.high, most)
        elif not is_dominated(chains, frame.size, k):
            move = moves[frame.moves + waiting]
            count, given, dropped = make_move(workspace, depth, k)
            describe(workspace, move, workspace.chains[depth + 1], count, coins - given - dropped, junctions)
            move.chain = k
            move.given = given
            move.cost = cost
            history = workspace.history[depth & 1, history_slot(chains[k])] >> RANK_HISTORY_SHIFT
            move.rank = RANK_PER_COIN * (given + cost) + RANK_PER_CHAIN * count - history
            move.rank += RANK_PER_JUNCTION * (np.int64(one < GROUND) + (other < GROUND))
            if waiting:
                if not settles(workspace, frame, moves[frame.moves]):
                    frame.moves += 1
                elif frame.low >= frame.target:
                    return
                else:
                    moves[frame.moves] = move
            waiting = True
    if waiting and not settles(workspace, frame, moves[frame.moves]):
        frame.moves += 1


@cpu_rule
def sort_moves(workspace: Workspace, depth: int) -> None:
    """An insertion sort by rank."""
    moves = workspace.moves[depth]
    held = workspace.moves[depth + 1]  # the next row is free
    for k in range(1, workspace.frames[depth].moves):
        held[0] = moves[k]
        place = k
        while place > 0 and moves[place - 1].rank > held[0].rank:
            moves[place] = moves[place - 1]
            place -= 1
        moves[place] = held[0]


@cpu_rule
def open_frame(frame: State, size: int, coins: int, target: int) -> None:
    frame.size = size
    frame.target = target
    frame.moves = frame.tried = 0
    frame.low = frame.high = -coins


@cpu_rule
def next_target(move: State, target: int) -> int:
    """What to ask about the position after an unsettled move, which must work whether it is declined or not."""
    if_declined = target + move.given - 2 * move.cost
    if move.cost != CANNOT_DECLINE and move.low < if_declined:
        return if_declined
    return 1 - target - move.given


@cpu_rule
def settle_first_frame(workspace: Workspace) -> bool:
    """Search until it is known whether the first frame reaches its target. False when the budget runs out."""
    depth = 0
    while True:
        frame = workspace.frames[depth]
        if frame.low >= frame.target or frame.tried == frame.moves:
            if depth == 0:
                return True
            depth -= 1
            move = workspace.moves[depth, workspace.frames[depth].tried]
            move.low = max(move.low, frame.low)
            if frame.low < frame.target:
                move.high = frame.high
            store(workspace.table, workspace.counters[AGE], move)
            continue
        move = workspace.moves[depth, frame.tried]
        if settles(workspace, frame, move):
            frame.tried += 1
            slot = history_slot(workspace.chains[depth, move.chain])
            result = HISTORY_MAX if frame.low >= frame.target else -HISTORY_MAX
            workspace.history[depth & 1, slot] += (result - workspace.history[depth & 1, slot]) >> HISTORY_DECAY_SHIFT
            continue
        if workspace.counters[LEFT] == 0:
            return False
        workspace.counters[LEFT] -= 1
        if depth > 0:
            make_move(workspace, depth, move.chain)
        depth += 1
        new = workspace.frames[depth]
        open_frame(new, move.size, move.coins, next_target(move, frame.target))
        list_moves(workspace, depth, move.coins)
        if new.low < new.target:
            sort_moves(workspace, depth)


def reaches(graph: Array, workspace: Workspace, free: Array, target: int) -> int:
    """Whether the player to move can lead by `target` over the coins that have `free` strings."""
    left = workspace.left[: len(free)]
    chains = workspace.chains[1]
    strings = workspace.strings[1]
    taken, coins, cost = take_all(graph, free, left, workspace.strings[0], strings)
    count, dropped = list_chains(graph, left, strings, chains)
    if count > MAX_CHAINS:
        return TOO_MANY
    # The first frame is the other player's, whose only move is the one that led here.
    frame = workspace.frames[0]
    open_frame(frame, 0, taken + coins, 1 - target)
    frame.moves = 1
    move = workspace.moves[0, 0]
    frame.junctions = 0
    for coin in range(GROUND):
        workspace.junctions[0, frame.junctions] = coin
        frame.junctions += strings[coin] > 2
    junctions = workspace.junctions[0, : frame.junctions]
    describe(workspace, move, chains, count, coins - dropped, junctions)
    move.chain = 0
    move.given = taken
    move.cost = cost
    if not settle_first_frame(workspace):
        return UNKNOWN
    return YES if frame.low < frame.target else NO
