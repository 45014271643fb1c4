"""What the drivers need from a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from neuro_envs.core.compiler import Array, State, require_jit
from neuro_envs.errors import UsageError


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


def backend_for(device: Any) -> Backend:
    """The back end for "cpu", "cuda", "cuda:N", a `torch.device`, or "auto": CUDA where it is usable."""
    require_jit()
    return _backend_for(str(device))


@cache
def _backend_for(device: str) -> Backend:
    if device == "cpu":
        from neuro_envs.core.cpu import CpuBackend

        return CpuBackend()
    if device == "auto":
        from importlib.util import find_spec

        if find_spec("numba_cuda_mlir") is None:
            return _backend_for("cpu")
        import torch

        return _backend_for("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = device.partition(":")
    if kind != "cuda" or not (device == "cuda" or index.isdecimal()):
        raise UsageError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    import torch

    if not torch.cuda.is_available():
        raise UsageError(f"device {device} was asked for, but PyTorch {torch.__version__} finds no GPU")
    if not index:
        return _backend_for(f"cuda:{torch.cuda.current_device()}")
    if int(index) >= torch.cuda.device_count():
        raise UsageError(f"there is no {device}: PyTorch finds {torch.cuda.device_count()} GPU(s)")
    from neuro_envs.core.cuda import CudaBackend

    return CudaBackend(int(index))
