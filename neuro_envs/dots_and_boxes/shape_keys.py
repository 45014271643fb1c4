"""A hash of a quiet position's shape, so that positions meet in the table wherever on a board their chains lie.

The junctions are labelled by colour refinement (Weisfeiler and Leman): in each round, a junction's colour takes in
its chains' lengths and the colours at their other ends. Junctions of one colour are then numbered, so no two have
the same label. The key hashes every chain with the labels of its ends. So positions with one key are isomorphic,
barring a collision, and all that too few rounds can do is to give isomorphic positions different keys.
"""

import numpy as np

from neuro_envs.backends.compiler import Array, cpu_rule, int64
from neuro_envs.backends.memory import stack_array
from neuro_envs.core.rng import mix
from neuro_envs.dots_and_boxes.strings_and_coins import GROUND, PLACES, RING, unpack_chain

_RANDOM = mix(mix(np.arange(1, PLACES + 4, dtype=np.uint64))) | np.uint64(1)
JUNCTION_COLOUR, GROUND_COLOUR, RING_COLOUR = _RANDOM[:3]
LENGTH_CODES = _RANDOM[3:]

# Junctions are tallied by the top bits of their colours. So that the tallies need no clearing, each position counts
# from a new zero, above all earlier counts, which is kept in the last place.
TALLY_BITS = 10
TALLY_SHIFT = np.uint64(64 - TALLY_BITS)
CHECK_SHIFT = 48  # the table keeps 16 bits


def new_tallies() -> Array:
    return np.zeros(2**TALLY_BITS + 1, np.int64)


@cpu_rule
def _add_neighbours(chains: Array, count: int, colours: Array, sums: Array) -> None:
    """One round: to each junction's sum, add a product for each of its chains."""
    for k in range(count):
        one, other, length = unpack_chain(chains[k])
        code = LENGTH_CODES[length] + np.uint64(one == other)
        sums[one] += code * colours[other]
        sums[other] += code * colours[one]


@cpu_rule
def shape_key(chains: Array, count: int, coins: int, junctions: Array, tallies: Array) -> tuple[int, int]:
    """A key into the table, and a check against collisions. `junctions` may also list former ones."""
    colours = stack_array(PLACES, np.uint64)
    sums = stack_array(PLACES, np.uint64)
    colours[GROUND] = GROUND_COLOUR
    colours[RING] = RING_COLOUR
    for coin in junctions:
        colours[coin] = sums[coin] = JUNCTION_COLOUR
    # Where chains have many coins, their lengths tell the junctions apart. The fewer they have, the more rounds.
    for _ in range(int64(3 * count > 2 * coins) + int64(3 * count > 4 * coins)):
        _add_neighbours(chains, count, colours, sums)
        for coin in junctions:
            colours[coin] = mix(sums[coin])
    _add_neighbours(chains, count, colours, sums)
    zero = tallies[-1] + PLACES
    tallies[-1] = zero
    for coin in junctions:
        slot = sums[coin] >> TALLY_SHIFT
        tally = max(tallies[slot], zero)
        tallies[slot] = tally + 1
        colours[coin] = mix(sums[coin] + np.uint64(tally - zero))
    key = squares = JUNCTION_COLOUR
    for k in range(count):
        one, other, length = unpack_chain(chains[k])
        code = mix(colours[one] + colours[other] + np.uint64(length))
        key += code
        squares += code * code
    return int64(key), int64(squares) >> CHECK_SHIFT
