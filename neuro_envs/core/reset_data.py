"""Scripts: lists of numbers, such as a course or opening moves, that an episode is told to follow.

They lie end to end in one int16 array, each after its length. `s.script` is the offset of a state's own.
Offset 0 holds the game's default script, which is usually empty.
"""

from collections.abc import Sequence

import numpy as np

from neuro_envs.backends.compiler import Array, State, rule


@rule
def script_length(s: State, scripts: Array) -> int:
    return scripts[s.script]


@rule
def script_item(s: State, scripts: Array, index: int) -> int:
    return scripts[s.script + 1 + index]


def pack(script: Sequence[int] | np.ndarray) -> np.ndarray:
    """The array that holds one script."""
    return np.concatenate([[len(script)], script]).astype(np.int16)


def add(
    scripts: np.ndarray, offsets: np.ndarray, script: Sequence[int], chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give `script` to the `chosen` states. Returns new scripts and offsets, without those now unused."""
    kept = np.union1d([0], offsets[~chosen])
    pieces = [scripts[offset : offset + 1 + int(scripts[offset])] for offset in kept]
    starts = np.cumsum([0, *map(len, pieces)])
    moved = starts[np.where(chosen, len(kept), np.searchsorted(kept, offsets))]
    return np.concatenate([*pieces, pack(script)]), moved.astype(offsets.dtype)
