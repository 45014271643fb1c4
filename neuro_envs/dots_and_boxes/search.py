"""Fail-soft alpha-beta search with a null window, after Barker and Korf, "Solving Dots-And-Boxes" (AAAI 2012).

It visits only quiet positions, where no coin can be taken. Whoever is offered coins takes them all, or all but
the last two or four; either way the same quiet position follows, with the one or the other player to move.
"""

from typing import NamedTuple

import numpy as np

from neuro_envs.backends.compiler import Array, State, cpu_rule
from neuro_envs.backends.memory import prefetch
from neuro_envs.dots_and_boxes.ordering import is_dominated, new_history, parallel_ends, rank, remember, sum_join_ranks
from neuro_envs.dots_and_boxes.rules import MAX_SIDE, edge_count
from neuro_envs.dots_and_boxes.shape_keys import new_tallies, shape_key
from neuro_envs.dots_and_boxes.strings_and_coins import (
    CANNOT_DECLINE,
    GROUND,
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
NO_CHAIN = -1
ABOVE_ANY_RANK = 2**15 - 1

# The counters of a `Workspace`.
LEFT = 0  # positions that may still be searched
AGE = 1  # for the table's entries
DEPTH = 2  # at which the search ran out of positions
RESUME = 3  # set this to 1 to make the next call go on from there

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

# The search keeps its own stack, as rules cannot recurse. A frame asks whether a position's value reaches a target.
FRAME = np.dtype(
    [
        ("size", np.int64),
        ("coins", np.int64),
        ("junctions", np.int64),
        ("target", np.int64),
        ("low", np.int64),  # bounds on the value of the best move that is settled
        ("high", np.int64),
        ("favourite", np.int64),  # the chain of lowest rank while it alone has been listed, and then NO_CHAIN
        ("moves", np.int64),  # how many are listed and not settled; the last is tried first
    ]
)


class Workspace(NamedTuple):
    """All the memory that a search needs. The first six have a row for each depth."""

    frames: Array
    moves: Array
    chains: Array
    junctions: Array
    strings: Array  # of each coin
    join_ranks: Array
    history: Array
    tallies: Array
    left: Array  # of the root's edges
    counters: Array
    table: Array


def new_workspace(table: Array) -> Workspace:
    depths = MAX_CHAINS + 2
    return Workspace(
        frames=np.empty(depths, FRAME),
        moves=np.empty((depths, MAX_CHAINS), MOVE),
        chains=np.empty((depths, MAX_EDGES), np.int32),
        junctions=np.empty((depths, PLACES), np.uint16),
        strings=np.empty((depths, PLACES), np.int8),
        join_ranks=np.empty((depths, PLACES), np.int8),
        history=new_history(),
        tallies=new_tallies(),
        left=np.empty(MAX_EDGES, np.bool_),
        counters=np.zeros(RESUME + 1, np.int64),
        table=table,
    )


@cpu_rule
def loony_bound(given: int, cost: int, coins: int) -> int:
    """The most that a move is worth if it can be declined, and leaves `coins`: the other player picks who moves."""
    return cost - given - (coins & 1)  # a value is even or odd as the number of coins is


@cpu_rule
def chain_bound(chain: int, coins: int) -> int:
    """The most that opening a chain is worth, as far as can be told without making the move."""
    _, _, length = unpack_chain(chain)
    cost = decline_cost(chain)
    return coins if cost == CANNOT_DECLINE else loony_bound(length, cost, coins - length)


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
def next_target(move: State, target: int) -> int:
    """What to ask about the position after an unsettled move, which must work whether it is declined or not."""
    if_declined = target + move.given - 2 * move.cost
    if move.cost != CANNOT_DECLINE and move.low < if_declined:
        return if_declined
    return 1 - target - move.given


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
def push_move(workspace: Workspace, depth: int, count: int, coins: int) -> State:
    """List a move to the position in the next row, and start to fetch that position's entry in the table."""
    frame = workspace.frames[depth]
    move = workspace.moves[depth, frame.moves]
    frame.moves += 1
    junctions = workspace.junctions[depth, : frame.junctions]
    move.key, move.check = shape_key(workspace.chains[depth + 1], count, coins, junctions, workspace.tallies)
    prefetch(workspace.table, bucket(workspace.table, move.key))
    move.size = count
    move.coins = move.high = coins
    move.low = -coins
    return move


@cpu_rule
def list_move(workspace: Workspace, depth: int, k: int) -> None:
    count, given, dropped = make_move(workspace, depth, k)
    move = push_move(workspace, depth, count, workspace.frames[depth].coins - given - dropped)
    move.chain = k
    move.given = given
    move.cost = decline_cost(workspace.chains[depth, k])


@cpu_rule
def rank_of(workspace: Workspace, depth: int, k: int) -> int:
    history = workspace.history[depth & 1]
    return rank(workspace.chains[depth, k], workspace.strings[depth], workspace.join_ranks[depth], history)


@cpu_rule
def settle(workspace: Workspace, depth: int, move: State) -> bool:
    """Whether it is known by now if the move reaches the target. If so, the frame takes in its bounds."""
    frame = workspace.frames[depth]
    probe(workspace.table, workspace.counters[AGE], move)
    low, high = move_bounds(move)
    if low < frame.target <= high:
        return False
    frame.low = max(frame.low, low)
    frame.high = max(frame.high, high)
    if depth > 0:
        remember(workspace.history[depth & 1], workspace.chains[depth, move.chain], low >= frame.target)
    return True


@cpu_rule
def open_frame(frame: State, size: int, coins: int, target: int) -> None:
    frame.size = size
    frame.coins = coins
    frame.target = target
    frame.low = frame.high = -coins
    frame.favourite = NO_CHAIN
    frame.moves = 0


@cpu_rule
def list_favourite(workspace: Workspace, depth: int) -> None:
    """List only the move of lowest rank. It often works, and then the others need not be made."""
    frame = workspace.frames[depth]
    chains = workspace.chains[depth]
    junctions = workspace.junctions[depth]
    before = workspace.junctions[depth - 1, : workspace.frames[depth - 1].junctions]
    frame.junctions = count_strings(chains, frame.size, before, workspace.strings[depth], junctions)
    sum_join_ranks(chains, frame.size, junctions[: frame.junctions], workspace.join_ranks[depth])
    lowest = ABOVE_ANY_RANK
    for k in range(frame.size):
        most = chain_bound(chains[k], frame.coins)
        if most < frame.target:
            frame.high = max(frame.high, most)
        else:
            chain_rank = rank_of(workspace, depth, k)
            frame.favourite = k if chain_rank < lowest else frame.favourite
            lowest = min(lowest, chain_rank)
    if frame.favourite != NO_CHAIN:
        list_move(workspace, depth, frame.favourite)


@cpu_rule
def list_others(workspace: Workspace, depth: int) -> None:
    """List the other moves by rank, unless the table shows that one works: the enhanced transposition cutoff."""
    frame = workspace.frames[depth]
    chains = workspace.chains[depth]
    moves = workspace.moves[depth]
    parallel = parallel_ends(chains, frame.size)
    for k in range(frame.size):
        may_work = k != frame.favourite and chain_bound(chains[k], frame.coins) >= frame.target
        if may_work and not is_dominated(chains, frame.size, k, parallel):
            list_move(workspace, depth, k)
    frame.favourite = NO_CHAIN
    made = frame.moves
    frame.moves = 0
    held = workspace.moves[depth + 1]  # the next row is free, and holds a move while others shift
    for k in range(made):
        if not settle(workspace, depth, moves[k]):
            moves[k].rank = rank_of(workspace, depth, moves[k].chain)
            held[0] = moves[k]
            place = frame.moves
            while place > 0 and moves[place - 1].rank <= held[0].rank:
                moves[place] = moves[place - 1]
                place -= 1
            moves[place] = held[0]
            frame.moves += 1
        elif frame.low >= frame.target:
            return


@cpu_rule
def is_dense(frame: State) -> bool:
    """With more chains than coins, positions meet so often that it pays to look up every move before any search."""
    return frame.size > frame.coins


@cpu_rule
def settle_first_frame(workspace: Workspace) -> bool:
    """Search until it is known whether the first frame reaches its target. False when the budget runs out."""
    depth = workspace.counters[DEPTH]
    while True:
        frame = workspace.frames[depth]
        move = workspace.moves[depth, max(frame.moves - 1, 0)]
        is_open = frame.low < frame.target
        if is_open and frame.moves > 0 and settle(workspace, depth, move):
            frame.moves -= 1
        elif is_open and frame.favourite != NO_CHAIN and (frame.moves == 0 or is_dense(frame)):
            list_others(workspace, depth)
        elif is_open and frame.moves > 0:
            # Descend into the move.
            if workspace.counters[LEFT] <= 0:
                workspace.counters[DEPTH] = depth
                return False
            workspace.counters[LEFT] -= 1
            if depth > 0:
                make_move(workspace, depth, move.chain)
            depth += 1
            open_frame(workspace.frames[depth], move.size, move.coins, next_target(move, frame.target))
            list_favourite(workspace, depth)
        elif depth > 0:
            # Pass the answer up. The upper bound holds only if every move was settled.
            depth -= 1
            move = workspace.moves[depth, workspace.frames[depth].moves - 1]
            move.low = max(move.low, frame.low)
            if frame.low < frame.target:
                move.high = frame.high
            store(workspace.table, workspace.counters[AGE], move)
        else:
            return True


@cpu_rule
def open_first_frame(graph: Array, workspace: Workspace, free: Array, target: int) -> bool:
    """The first frame is the other player's, whose only move is the one that led here. False if it is too large."""
    left = workspace.left[: len(free)]
    strings = workspace.strings[1]
    taken, coins, cost = take_all(graph, free, left, workspace.strings[0], strings)
    count, dropped = list_chains(graph, left, strings, workspace.chains[1])
    if count > MAX_CHAINS:
        return False
    workspace.counters[DEPTH] = 0
    frame = workspace.frames[0]
    open_frame(frame, 0, taken + coins, 1 - target)
    frame.junctions = 0
    for coin in range(GROUND):
        if strings[coin] > 2:
            workspace.junctions[0, frame.junctions] = coin
            frame.junctions += 1
    move = push_move(workspace, 0, count, coins - dropped)
    move.given = taken
    move.cost = cost
    return True


def reaches(graph: Array, workspace: Workspace, free: Array, target: int) -> int:
    """Whether the player to move can lead by `target` over the coins that have `free` strings.

    `graph` is (edges, 2): the coins at the ends of each string. `UNKNOWN` when no positions are `LEFT` to search.
    """
    if not workspace.counters[RESUME] and not open_first_frame(graph, workspace, free, target):
        return TOO_MANY
    workspace.counters[RESUME] = 0
    if not settle_first_frame(workspace):
        return UNKNOWN
    return YES if workspace.frames[0].low < workspace.frames[0].target else NO
