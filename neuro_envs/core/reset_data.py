"""Reset data: a list of numbers that sets up an episode, such as a course or opening moves.

The lists of a batch lie end to end in one int16 array, each after its length. `s.reset_offset` is where a state's
own list starts. Offset 0 holds the game's default, which is usually empty.
"""

from collections.abc import Sequence

import numpy as np

from neuro_envs.backends.compiler import Array, State, rule


@rule
def reset_data_length(s: State, reset_data: Array) -> int:
    return reset_data[s.reset_offset]


@rule
def reset_data_item(s: State, reset_data: Array, index: int) -> int:
    return reset_data[s.reset_offset + 1 + index]


def pack_reset_data(values: Sequence[int] | np.ndarray) -> np.ndarray:
    """The array that holds one list."""
    return np.concatenate([[len(values)], values]).astype(np.int16)


def add_reset_data(
    reset_data: np.ndarray, offsets: np.ndarray, values: Sequence[int], chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give `values` to the `chosen` states, and drop the lists that no state uses. Returns the array and offsets."""
    kept = np.union1d([0], offsets[~chosen])
    lists = [reset_data[offset : offset + 1 + int(reset_data[offset])] for offset in kept]
    starts = np.cumsum([0, *map(len, lists)])
    list_of_state = np.where(chosen, len(kept), np.searchsorted(kept, offsets))
    return np.concatenate([*lists, pack_reset_data(values)]), starts[list_of_state].astype(offsets.dtype)
