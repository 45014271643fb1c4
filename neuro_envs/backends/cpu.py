"""The CPU back end: Numba kernels that release the GIL."""

from collections.abc import Callable
from functools import partial
from math import ceil, prod
from sys import getrefcount, maxsize
from time import perf_counter
from typing import Any

import numba
import numpy as np

from neuro_envs.backends import simd
from neuro_envs.backends.base import Backend, Kernel, Primitives, to_numpy
from neuro_envs.backends.compiler import CPU_OPTIONS, Array, Compiled, RuleCompiler, State, fingerprint, no_alias_rule
from neuro_envs.backends.memory import CACHE_LINE, row_of, stack_array, state_view
from neuro_envs.backends.thread_pool import POOL, THREADS, parallel_for

# When a kernel runs on several threads.
MIN_CHUNK_SECONDS = 3e-6  # a shorter chunk is not worth handing to another thread
WAKE_SECONDS = 80e-6  # a shorter job is not worth waking a worker for, unless jobs follow each other this closely
MAX_CHUNKS_PER_THREAD = 64
SERIAL = 0  # as `chunks_per_thread`: run on the calling thread alone

# A long job returns to Python between slices, so that Ctrl-C works.
SLICE_SECONDS = 0.2
FIRST_SLICE_ITEMS = 256  # for each thread, before anything has been timed
MIN_ITEM_SECONDS = 1e-10  # keeps the estimate above zero

# Output arrays.
POOL_MIN_BYTES = 2**15  # malloc is fast enough for smaller ones
POOL_ARRAYS = 4  # how many arrays an `ArrayPool` keeps


class CpuKernel:
    """Runs a rule over a range. The time of its last run decides how many threads are worth using."""

    def __init__(self, body: Callable[[int, Any], None]) -> None:
        def items(start: int, stop: int, args: tuple[Any, ...]) -> None:
            for i in range(start, stop):
                body(i & maxsize, args)  # the mask tells LLVM that `i` is not negative, so no index wraps around

        # Cached kernels from different processes meet in one namespace, so each needs a unique name.
        items.__qualname__ = f"items_{fingerprint(items)}"
        loop = numba.njit(no_cpython_wrapper=True, pipeline_class=RuleCompiler, **CPU_OPTIONS)(items)

        def kernel(queue: Array, start: int, stop: int, chunks_per_thread: int, args: tuple[Any, ...]) -> float:
            if chunks_per_thread != SERIAL:
                return parallel_for(queue, loop, start, stop, chunks_per_thread, args)
            loop(start, stop, args)
            return 1.0

        self._kernel = Compiled(kernel)
        self._item_seconds = 0.0
        self._last_end = 0.0
        # Worker threads cannot raise, so they are not used when Numba checks bounds.
        self._threads = 1 if numba.config.BOUNDSCHECK else THREADS

    def __call__(self, count: int, *args: Any) -> None:
        if 0 < self._item_seconds * count < SLICE_SECONDS:
            self._run(0, count, args)
            return
        if not self._item_seconds:
            self._kernel.call(POOL.queue, 0, 0, SERIAL, args)  # compile outside the timing
            self._item_seconds = SLICE_SECONDS / FIRST_SLICE_ITEMS
        start = 0
        while start < count:
            size = min(count - start, self._threads * (1 + int(SLICE_SECONDS / self._item_seconds)))
            self._run(start, size, args)
            start += size

    def _run(self, start: int, size: int, args: tuple[Any, ...]) -> None:
        """Run one slice, and time it. This is on the path of every step, where even a call of `min` shows."""
        threads = self._threads
        began = perf_counter()
        seconds = self._item_seconds * size
        worth_splitting = seconds > 2 * MIN_CHUNK_SECONDS and size > 1 and threads > 1
        worth_waking = seconds > WAKE_SECONDS or began - self._last_end < WAKE_SECONDS
        if worth_splitting and worth_waking and POOL.in_use.acquire(False):
            try:
                chunks = min(int(seconds / MIN_CHUNK_SECONDS), size, threads * MAX_CHUNKS_PER_THREAD)
                POOL.wake((chunks if chunks < threads else threads) - 1)
                own_fraction = self._kernel.call(POOL.queue, start, start + size, ceil(chunks / threads), args)
            finally:
                POOL.in_use.release()
            own_items = size * (own_fraction if own_fraction * threads > 1 else 1 / threads)
        else:
            self._kernel.call(POOL.queue, start, start + size, SERIAL, args)
            own_items = size
        self._last_end = perf_counter()
        self._item_seconds = (self._last_end - began) / own_items + MIN_ITEM_SECONDS


def _aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.empty`, starting on a cache line. Otherwise each load or store of a whole vector would touch two lines."""
    size = prod(shape)
    buffer = np.empty(size + CACHE_LINE, dtype)
    skip = (-buffer.ctypes.data % CACHE_LINE) // buffer.itemsize
    return buffer[skip : skip + size].reshape(shape)


class ArrayPool:
    """Allocates arrays of one shape, and reuses those whose reference count shows that the caller has let them go.

    malloc returns large blocks to the system, so `np.empty` takes page faults on every step. With it, a step of
    65,536 board games, or of 4,096 runners seen as pixels, takes 1.5 to 1.9 times as long.
    """

    def __init__(self, shape: tuple[int, ...], dtype: type) -> None:
        self._shape = shape
        self._dtype = dtype
        self._arrays = [_aligned_empty(shape, dtype)]
        for array in self._arrays:
            self._free_references = getrefcount(array) + getrefcount(array.base)  # as below, since interpreters differ

    def __call__(self) -> np.ndarray:
        for array in self._arrays:
            # A view of the array refers to its base, and not to the array itself.
            if getrefcount(array) + getrefcount(array.base) == self._free_references and array.shape == self._shape:
                return array
        self._arrays = [_aligned_empty(self._shape, self._dtype), *self._arrays[: POOL_ARRAYS - 1]]
        return self._arrays[0]


def _row_writer(write: Callable[[State, Array], None], width: int, dtype: type) -> Callable[..., None]:
    return no_alias_rule(lambda s, matrix, i, count: write(s, row_of(matrix, i, width)))


class CpuBackend(Backend):
    device = "cpu"
    on_host = True
    primitives = Primitives(
        scratch=stack_array,
        row=row_of,
        row_writer=_row_writer,
        state_view=state_view,
        lanes=(16, 32, 48, 64),  # several registers at once hide the latency of a multiply-add
        load=simd.load,
        store=simd.store,
        total=simd.total,
        max_local_weights=300,
        speculates=True,
        copy_state_locally=False,
    )
    reward_type: type = np.float64
    empty: Any = staticmethod(np.empty)
    zeros: Any = staticmethod(np.zeros)

    def kernel(self, body: Callable[[int, Any], None]) -> Kernel:
        return CpuKernel(body)

    def array(self, values: Any, dtype: type | None = None) -> Array:
        array = np.asarray(values if type(values) is np.ndarray else to_numpy(values), dtype, order="C")
        return array if array.flags.behaved else array.copy()

    def allocator(self, shape: tuple[int, ...], dtype: type) -> Callable[[], Array]:
        large = prod(shape) * np.dtype(dtype).itemsize >= POOL_MIN_BYTES
        return ArrayPool(shape, dtype) if large else partial(np.empty, shape, dtype)

    def take_columns(self, matrix: Array, indices: Array) -> Array:
        aligned = _aligned_empty((len(matrix), len(indices)), matrix.dtype)
        return np.take(matrix, indices, axis=1, out=aligned, mode="clip")

    def is_integer(self, array: Array) -> bool:
        return array.dtype.kind in "iub"
