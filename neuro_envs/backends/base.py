"""What the drivers need from a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro_envs.backends.compiler import Array, State


@dataclass(frozen=True)
class Dialect:
    """The few things that compiled code does differently on the two devices."""

    scratch: Callable[[int, type], Array]  # an uninitialised array of constant size, private to one item
    row: Callable[[Array, int, int], Array]  # (array, index, width): the array seen as rows of that width
    row_filler: Callable[[Any, int, type], Any]  # (write, width, dtype) makes the rule (s, matrix, i, count)
    state_view: Callable[[np.dtype], Callable[[Array], State]]  # makes a rule that sees int64 words as a record
    lanes: tuple[int, ...]  # how many float32 a SIMD vector may hold; the next three work on such vectors
    load: Callable[[Array, int, int], Any]  # (array, start, lanes)
    store: Callable[[Array, int, Any], None]  # (array, start, vector)
    total: Callable[[Any], Any]
    registers: int  # how many weights are worth copying into scratch memory before an episode
    speculates: bool  # the processor runs ahead of a branch that it can predict
    copies_state: bool  # a state is changed faster in scratch memory than where it lies


Kernel = Callable[..., None]
"""`kernel(count, *args)` runs `body(i, args)` for each `i` below `count`, in any order."""


class Backend(ABC):
    """Arrays and kernels on one device. Types are given as NumPy's on both."""

    device: str
    on_host: bool  # reading a value back costs nothing
    dialect: Dialect
    reward_type: type

    @abstractmethod
    def kernel(self, body: Callable[[int, Any], None]) -> Kernel:
        """Compile a rule. Its arguments are ints, contiguous arrays and tuples of these."""

    @abstractmethod
    def empty(self, shape: int | tuple[int, ...], dtype: type) -> Array: ...

    @abstractmethod
    def zeros(self, shape: int | tuple[int, ...], dtype: type) -> Array: ...

    @abstractmethod
    def array(self, values: Any, dtype: type | None = None) -> Array:
        """`values` as a contiguous array on this device, copied only if need be."""

    @abstractmethod
    def supply(self, shape: tuple[int, ...], dtype: type) -> Callable[[], Array]:
        """The quickest way to call `empty(shape, dtype)` again and again."""

    @abstractmethod
    def columns(self, matrix: Array, indices: Array) -> Array:
        """`matrix[:, indices]`, contiguous and aligned for SIMD loads."""

    @abstractmethod
    def is_whole(self, array: Array) -> bool:
        """Whether the array's type is an integer or a boolean."""


def to_numpy(values: Any) -> np.ndarray:
    """An array on the host, from a tensor on any device or anything that NumPy takes."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
