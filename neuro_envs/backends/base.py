"""The interface of a device: its arrays, its kernels, and the primitives of its compiled code."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro_envs.backends.compiler import Array, State


@dataclass(frozen=True)
class Primitives:
    """The few things that compiled code does differently on the two devices."""

    # Memory.
    scratch: Callable[[int, type], Array]  # (size, dtype): an uninitialised local array of constant size
    row: Callable[[Array, int, int], Array]  # (array, index, width): `array.reshape(-1, width)[index]`
    row_writer: Callable[[Any, int, type], Any]  # (write, width, dtype): a rule that writes a state's row of a matrix
    state_view: Callable[[np.dtype], Callable[[Array], State]]  # (dtype): a rule that views int64 words as a record

    # SIMD vectors of float32.
    lanes: tuple[int, ...]  # the widths that a vector may have
    load: Callable[[Array, int, int], Any]  # (array, start, lanes)
    store: Callable[[Array, int, Any], None]  # (array, start, vector)
    total: Callable[[Any], Any]  # the sum of a vector's lanes

    # What is fast on this device.
    max_local_weights: int  # a network up to this size is copied to scratch memory for an episode
    speculates: bool  # the processor predicts branches and runs ahead of them
    copy_state_locally: bool  # a state is stepped faster as a copy in scratch memory than in place


Kernel = Callable[..., None]
"""`kernel(count, *args)` runs `body(i, args)` for each `i` below `count`, in any order."""


class Backend(ABC):
    """Arrays and kernels on one device. Types are given as NumPy's on both."""

    device: str
    on_host: bool  # reading a value back costs nothing
    primitives: Primitives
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
    def allocator(self, shape: tuple[int, ...], dtype: type) -> Callable[[], Array]:
        """A function that does `empty(shape, dtype)`, fast enough for every step, and aligned if it is large."""

    @abstractmethod
    def take_columns(self, matrix: Array, indices: Array) -> Array:
        """`matrix[:, indices]`, contiguous and aligned for SIMD loads."""

    @abstractmethod
    def is_integer(self, array: Array) -> bool:
        """Whether the array's type is an integer or a boolean."""


def to_numpy(values: Any) -> np.ndarray:
    """An array on the host, from a tensor on any device or anything that NumPy takes."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
