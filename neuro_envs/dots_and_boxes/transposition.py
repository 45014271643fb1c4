"""The solver's transposition table: bounds on the values of quiet positions."""

import numpy as np

from neuro_envs.backends.compiler import Array, State, cpu_rule
from neuro_envs.backends.memory import CACHE_LINE

WAYS = 4  # entries in a bucket, which fills one cache line
INDEX_MASK = 2**40 - 1  # changes no index, but shows the compiler that none is negative

ENTRY = np.dtype(
    [
        ("key", np.int64),  # with `check`, 80 bits that tell positions apart
        ("check", np.int16),
        ("low", np.int16),  # bounds on the value
        ("high", np.int16),
        ("size", np.uint8),  # the position's number of chains
        ("age", np.uint8),  # of the last search that used the entry
    ]
)
AGES = 256  # after so many, ages wrap around

# The replacement scheme keeps the entries of highest priority: an entry's size, plus this if its age is current.
CURRENT_PRIORITY = 256
ABOVE_ANY_PRIORITY = 2 * CURRENT_PRIORITY


def new_table(bits: int) -> Array:
    """`2**bits` empty entries, aligned to a cache line."""
    size = ENTRY.itemsize << bits
    buffer = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -buffer.ctypes.data % CACHE_LINE
    return buffer[skip : skip + size].view(ENTRY)


@cpu_rule
def bucket(table: Array, key: int) -> int:
    """The index of the first entry that `key` may lie in."""
    return key & (len(table) - WAYS) & INDEX_MASK


@cpu_rule
def probe(table: Array, age: int, position: State) -> None:
    """Narrow the position's bounds, `low` and `high`, to those in the table."""
    first = bucket(table, position.key)
    slot = first
    for way in range(1, WAYS):
        slot += way * (table[first + way].key == position.key)
    entry = table[slot]
    if (entry.key == position.key) & (entry.check == position.check):
        position.low = max(position.low, entry.low)
        position.high = min(position.high, entry.high)
        entry.age = age


@cpu_rule
def store(table: Array, age: int, position: State) -> None:
    """Record its bounds. They replace an old entry, or else the smallest position, the cheapest to search again."""
    first = bucket(table, position.key)
    slot = first
    lowest = ABOVE_ANY_PRIORITY
    for way in range(first, first + WAYS):
        entry = table[way]
        priority = -1 if entry.key == position.key else entry.size + CURRENT_PRIORITY * (entry.age == age)
        if priority < lowest:
            slot = way
            lowest = priority
    entry = table[slot]
    entry.key = position.key
    entry.check = position.check
    entry.low = position.low
    entry.high = position.high
    entry.size = position.size
    entry.age = age
