"""The solver's transposition table: bounds on the values of quiet positions."""

import numpy as np

from neuro_envs.backends.compiler import Array, cpu_rule
from neuro_envs.backends.memory import CACHE_LINE

NO, YES, UNKNOWN = range(3)
WAYS = 4  # entries in a bucket, which fills one cache line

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
    return key & (len(table) - WAYS)


@cpu_rule
def probe(table: Array, age: int, key: int, check: int, coins: int, target: int) -> int:
    """Whether the player to move can lead by `target`, as far as the table or the count of coins tells."""
    low = -coins
    high = coins
    first = bucket(table, key)
    for way in range(first, first + WAYS):
        entry = table[way]
        if entry.key == key and entry.check == np.int16(check):
            low = entry.low
            high = entry.high
            entry.age = age
    if low >= target:
        return YES
    return NO if high < target else UNKNOWN


@cpu_rule
def store(table: Array, age: int, key: int, check: int, coins: int, size: int, target: int, answer: int) -> None:
    """Record an answer. It replaces an old entry, or else the smallest position, which is cheapest to search again."""
    first = bucket(table, key)
    slot = first
    lowest = ABOVE_ANY_PRIORITY
    for way in range(first, first + WAYS):
        priority = -1 if table[way].key == key else table[way].size + CURRENT_PRIORITY * (table[way].age == age)
        if priority < lowest:
            slot = way
            lowest = priority
    entry = table[slot]
    if entry.key != key or entry.check != np.int16(check):
        entry.key = key
        entry.check = check
        entry.low = -coins
        entry.high = coins
        entry.size = size
    entry.age = age
    target += (target + coins) & 1  # a margin is even or odd as the number of coins is
    if answer == YES:
        entry.low = target
    else:
        entry.high = target - 2
