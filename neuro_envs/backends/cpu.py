"""The CPU back end: Numba kernels that release the GIL."""

import sys
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numba
import numpy as np

from neuro_envs.backends import simd as lanes
from neuro_envs.backends.base import Backend, Dialect, Kernel, to_numpy
from neuro_envs.backends.compiler import CPU_OPTIONS, Array, Compiled, RuleCompiler, State, fingerprint, rule
from neuro_envs.backends.memory import row_of, stack_array, state_view
from neuro_envs.backends.thread_pool import POOL, THREADS, parallel_for

SHARE_SECONDS = 12e-6  # a smaller share of a job is not worth handing over
WAKE_SECONDS = 80e-6  # nor is a shorter job worth waking a helper for, unless jobs follow this closely
SLICE_SECONDS = 0.2  # a long job returns to Python this often, so that Ctrl-C works
MAX_SHARES_EACH = 64
CACHE_LINE = 64
RECYCLED = 4
SMALL_BYTES = 2**15


class CpuKernel:
    """Runs a rule over a range, on as many threads as its last run says will pay."""

    def __init__(self, body: Callable[[int, Any], None]) -> None:
        def items(start: int, stop: int, args: tuple[Any, ...]) -> None:
            for i in range(start, stop):
                body(i & sys.maxsize, args)  # the mask tells LLVM that no index wraps around

        # Cached kernels from different processes meet in one namespace, so this one's name must be its own.
        items.__qualname__ = f"items_{fingerprint(items)}"
        loop = numba.njit(no_cpython_wrapper=True, pipeline_class=RuleCompiler, **CPU_OPTIONS)(items)

        def kernel(board: Array, start: int, stop: int, shares_each: int, args: tuple[Any, ...]) -> float:
            if shares_each > 0:
                return parallel_for(board, loop, start, stop, shares_each, args)
            loop(start, stop, args)
            return 1.0

        self._kernel = Compiled(kernel)
        self._seconds_each = 0.0
        self._finished = 0.0
        # Helpers cannot raise, so they sit out when Numba checks bounds.
        self._threads = 1 if numba.config.BOUNDSCHECK else THREADS

    def __call__(self, count: int, *args: Any) -> None:
        if not self._seconds_each:
            self._kernel.call(POOL.board, 0, 0, 0, args)  # compile outside the timing
            self._seconds_each = SLICE_SECONDS / 256
        start = 0
        threads = self._threads
        while start < count:
            size = min(count - start, threads * (1 + int(SLICE_SECONDS / self._seconds_each)))
            began = perf_counter()
            seconds = self._seconds_each * size
            shares = min(int(seconds / SHARE_SECONDS), size)
            pays = shares > 1 < threads and (seconds > WAKE_SECONDS or began - self._finished < WAKE_SECONDS)
            if pays and POOL.in_use.acquire(blocking=False):
                try:
                    POOL.wake(min(shares, threads) - 1)
                    shares_each = min(-(-shares // threads), MAX_SHARES_EACH)
                    part = self._kernel.call(POOL.board, start, start + size, shares_each, args)
                finally:
                    POOL.in_use.release()
            else:
                part = self._kernel.call(POOL.board, start, start + size, 0, args)
            self._finished = perf_counter()
            self._seconds_each = max((self._finished - began) / (size * max(part, 1 / threads)), 1e-10)
            start += size


class Recycler:
    """Hands out arrays of one shape, using again those that nobody refers to any more.

    The allocator returns large blocks to the system, and fresh pages cost more than the step that fills them.
    """

    def __init__(self, shape: tuple[int, ...], dtype: type) -> None:
        self._shape = shape
        self._dtype = dtype
        self._arrays: list[np.ndarray] = [np.empty(shape, dtype)]
        for array in self._arrays:
            self._unused = sys.getrefcount(array)  # measured as below, since interpreters differ

    def __call__(self) -> np.ndarray:
        for array in self._arrays:
            if sys.getrefcount(array) == self._unused and array.shape == self._shape:
                return array
        self._arrays = [np.empty(self._shape, self._dtype), *self._arrays[: RECYCLED - 1]]
        return self._arrays[0]


def _row_filler(write: Callable[[State, Array], None], width: int, dtype: type) -> Callable[..., None]:
    return rule(lambda s, matrix, i, count: write(s, row_of(matrix, i, width)))


class CpuBackend(Backend):
    device = "cpu"
    on_host = True
    dialect = Dialect(
        scratch=stack_array,
        row=row_of,
        row_filler=_row_filler,
        state_view=state_view,
        lanes=(16, 32, 48, 64),  # several registers at once hide the latency of a multiply-add
        load=lanes.load,
        store=lanes.store,
        total=lanes.total,
        registers=300,
        speculates=True,
        copies_state=False,
    )
    reward_type: type = np.float64
    empty: Any = staticmethod(np.empty)
    zeros: Any = staticmethod(np.zeros)

    def kernel(self, body: Callable[[int, Any], None]) -> Kernel:
        return CpuKernel(body)

    def array(self, values: Any, dtype: type | None = None) -> Array:
        array = np.asarray(values if type(values) is np.ndarray else to_numpy(values), dtype, order="C")
        return array if array.flags.behaved else array.copy()

    def supply(self, shape: tuple[int, ...], dtype: type) -> Callable[[], Array]:
        large = np.prod(shape) * np.dtype(dtype).itemsize > SMALL_BYTES
        return Recycler(shape, dtype) if large else partial(np.empty, shape, dtype)

    def columns(self, matrix: Array, indices: Array) -> Array:
        size = len(matrix) * len(indices)
        room = np.empty(size + CACHE_LINE, matrix.dtype)
        aligned = room[-room.ctypes.data % CACHE_LINE // room.itemsize :][:size].reshape(-1, len(indices))
        return np.take(matrix, indices, axis=1, out=aligned, mode="clip")

    def is_whole(self, array: Array) -> bool:
        return array.dtype.kind in "iub"
