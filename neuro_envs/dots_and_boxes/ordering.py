"""Which moves the solver tries first, and which it need not try at all.

The move of lowest rank comes first: small sacrifices, and among safe moves those that make chains, so that the
search reaches the end soon. The weights were tuned for the fewest positions searched.
"""

import numpy as np

from neuro_envs.backends.compiler import Array, cpu_rule, int64
from neuro_envs.dots_and_boxes.chains import LONG
from neuro_envs.dots_and_boxes.strings_and_coins import BOTH_ENDS_MASK, GROUND, decline_cost, unpack_chain

RANK_PER_COIN = 9  # that is given away, or that declining costs
RANK_IF_SEPARATE = -4
RANK_PER_JUNCTION = -7  # at an end of the chain
RANK_PER_JOINED = np.array([-5, -10, -16, -11])  # for each chain that joins another: by its length, up to LONG

# The history heuristic: for each chain, a moving average of whether opening it has worked.
HISTORY_SLOTS = 4096
HISTORY_MAX = 2**13  # the average lies within plus and minus this
HISTORY_DECAY_SHIFT = 7  # the latest result weighs 1/128
RANK_HISTORY_SHIFT = 8
HASH_MULTIPLIER = 2654435761  # Knuth's multiplicative hash
HASH_SHIFT = 16


def new_history() -> Array:
    """A row for each player."""
    return np.zeros((2, HISTORY_SLOTS), np.int16)


@cpu_rule
def _hashed(chain: int) -> int:
    """A number below `HISTORY_SLOTS`."""
    return ((chain * HASH_MULTIPLIER) >> HASH_SHIFT) & (HISTORY_SLOTS - 1)


@cpu_rule
def remember(history: Array, chain: int, worked: bool) -> None:
    slot = _hashed(chain)
    history[slot] += ((HISTORY_MAX if worked else -HISTORY_MAX) - history[slot]) >> HISTORY_DECAY_SHIFT


@cpu_rule
def sum_join_ranks(chains: Array, count: int, junctions: Array, join_ranks: Array) -> None:
    """For each junction, add up `RANK_PER_JOINED` over its chains."""
    for coin in junctions:
        join_ranks[coin] = 0
    for k in range(count):
        one, other, length = unpack_chain(chains[k])
        join_ranks[one] += RANK_PER_JOINED[min(length, LONG)]
        join_ranks[other] += RANK_PER_JOINED[min(length, LONG)]


@cpu_rule
def rank(chain: int, strings: Array, join_ranks: Array, history: Array) -> int:
    one, other, length = unpack_chain(chain)
    total = RANK_PER_COIN * (length + decline_cost(chain)) + RANK_IF_SEPARATE * (one == GROUND)
    for coin in (one, other):
        joined = join_ranks[coin] - RANK_PER_JOINED[min(length, LONG)]
        total += RANK_PER_JUNCTION * (coin < GROUND) + joined * (strings[coin] == 3)
    return total - (history[_hashed(chain)] >> RANK_HISTORY_SHIFT)


@cpu_rule
def _ends_bit(chain: int) -> int:
    return 1 << (_hashed(chain & BOTH_ENDS_MASK) & 63)


@cpu_rule
def parallel_ends(chains: Array, count: int) -> int:
    """A Bloom filter of the pairs of ends that several chains run between."""
    once = twice = 0
    for k in range(count):
        twice |= once & _ends_bit(chains[k])
        once |= _ends_bit(chains[k])
    return twice


@cpu_rule
def is_dominated(chains: Array, count: int, k: int, parallel: int) -> bool:
    """Of two chains between the same ends, it is never better to open the longer.

    A coin more changes a position's value by 1 at most, as long as it makes no short chain long.
    """
    if not parallel & _ends_bit(chains[k]):
        return False
    one, _, length = unpack_chain(chains[k])
    shortest = LONG if length >= LONG else 1 if one == GROUND else length
    for i in range(count):
        if (chains[i] ^ chains[k]) & BOTH_ENDS_MASK == 0:
            _, _, other_length = unpack_chain(chains[i])
            if shortest <= other_length < length + int64(i < k):  # of equal chains, the first is kept
                return True
    return False
