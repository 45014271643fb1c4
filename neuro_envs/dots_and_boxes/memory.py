"""The solver's transposition table: bounds on the values of quiet positions."""

import numpy as np

from neuro_envs.backends.compiler import Array, cpu_rule

NO, YES, UNKNOWN = range(3)
WAYS = 4  # entries that a position may lie in: one line of the processor's cache

# The key and the check tell positions apart by 80 bits. `age` is that of the question that last needed the entry.
ENTRY = np.dtype(
    [("key", np.int64), *((name, np.int16) for name in ("check", "low", "high")), ("size", np.uint8), ("age", np.uint8)]
)


def new_table(bits: int) -> Array:
    room = np.zeros((ENTRY.itemsize << bits) + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][: ENTRY.itemsize << bits].view(ENTRY)


@cpu_rule
def bucket(table: Array, key: int) -> int:
    return key & len(table) - WAYS


@cpu_rule
def known(table: Array, age: int, key: int, check: int, coins: int, target: int) -> int:
    """Whether the player to move can lead by `target`, if that is plain or in the table."""
    low = -coins
    high = coins
    first = bucket(table, key)
    for way in range(first, first + WAYS):
        entry = table[way]
        if entry.key == key and entry.check == np.int16(check):
            low = entry.low
            high = entry.high
            entry.age = age
    return YES if low >= target else NO if high < target else UNKNOWN


@cpu_rule
def remember(table: Array, age: int, key: int, check: int, coins: int, size: int, target: int, answer: int) -> None:
    """In a full bucket an old entry goes, or else the smallest position, which is the cheapest to search again."""
    first = slot = bucket(table, key)
    least = 1 << 10
    for way in range(first, first + WAYS):
        worth = -1 if table[way].key == key else table[way].size + 256 * (table[way].age == age)
        if worth < least:
            slot = way
            least = worth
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
