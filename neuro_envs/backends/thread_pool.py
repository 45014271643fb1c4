"""A work-stealing thread pool for CPU kernels, which hands work over without the GIL.

Numba's own pools spin against torch's, and none survives both a fork and two callers at once. A Python pool
needs 40 microseconds to hand over and back, as long as a step of 4,096 games. So a job is split into chunks, and
posted to a work queue in shared memory, from which threads claim them with atomic operations. After a job the
workers poll the queue for about a tenth of a millisecond, yielding the processor, and then sleep. The caller
works too, and never waits for a worker to wake: it steals whatever chunks are left.
"""

import os
import threading
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from neuro_envs.backends.compiler import Array, Compiled, cpu_rule

THREADS: int = numba.config.NUMBA_NUM_THREADS
MAX_POLLS = 60  # of an empty queue, before a worker sleeps
SPINS = 4000  # loads, a microsecond or two, before a waiting thread yields the processor

# The queue's rows: the job, the count of finished chunks, and from `UNCLAIMED` on each thread's count of unclaimed
# chunks. A thread starts on its own chunks, whose data its cache still holds from the last job.
JOB, FINISHED, UNCLAIMED = range(3)
CODE, ARGUMENTS, START, COUNT, CHUNKS_PER_THREAD = range(5)  # the columns of the job's row
ROW_WORDS = 16  # int64 words, so that no two rows share a cache line

_yield_processor = types.ExternalFunction("SwitchToThread" if os.name == "nt" else "sched_yield", types.int32())
_ENTRY = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)


def _row_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of a row's first word, for the arguments `(queue, row, ...)`."""
    queue = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(queue.data, [builder.mul(args[1], args[1].type(ROW_WORDS))])


@intrinsic
def _atomic_load(typing_context: Any, queue: Any, row: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_row_address(context, builder, signature, args), "acquire", align=8)

    return types.int64(queue, types.int64), build


def _atomic(operation: str) -> Any:
    """The intrinsic `(queue, row, value)` that atomically changes the row's first word, and returns its old value."""

    @intrinsic
    def change(typing_context: Any, queue: Any, row: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, _row_address(context, builder, signature, args), args[2], "acq_rel")

        return types.int64(queue, types.int64, types.int64), build

    return change


_atomic_add = _atomic("add")
_atomic_store = _atomic("xchg")


@intrinsic
def _addresses(typing_context: Any, loop: Any, arguments: Any) -> Any:
    """What `_call` needs: the addresses of a C function that runs `loop`, and of `arguments` on the stack."""
    call = loop.get_call_type(typing_context, (types.int64, types.int64, arguments), {})

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        start, stop, address = entry.args
        loaded = inner.load(inner.inttoptr(address, args[1].type.as_pointer()))
        compiled = loop.dispatcher.overloads[call.args]
        context.add_linking_libs([compiled.library])
        context.call_internal_no_propagate(inner, compiled.fndesc, call, (start, stop, loaded))
        inner.ret_void()
        pointers = (entry, cgutils.alloca_once_value(builder, args[1]))
        return context.make_tuple(builder, signature.return_type, [builder.ptrtoint(p, start.type) for p in pointers])

    return types.UniTuple(types.int64, 2)(loop, arguments), build


@intrinsic
def _call(typing_context: Any, code: Any, start: Any, stop: Any, arguments: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.call(builder.inttoptr(args[0], _ENTRY.as_pointer()), args[1:])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64, types.int64), build


@cpu_rule
def _await(queue: Array, row: int, least: int) -> bool:
    """Spin until a row's count is at least `least`, or else yield once. Returns whether it is.

    Yielding at once would be slower to notice: the system call takes as long as a small chunk.
    """
    for _ in range(SPINS):
        if _atomic_load(queue, row) >= least:
            return True
    _yield_processor()
    return False


@cpu_rule
def _run_chunks(queue: Array, thread_id: int) -> int:
    """Run this thread's chunks, then steal the others' until none is left. Returns how many."""
    threads = len(queue) - UNCLAIMED
    taken = 0
    for offset in range(threads):
        owner = (thread_id + offset) % threads
        while _atomic_load(queue, UNCLAIMED + owner) > 0:
            left = _atomic_add(queue, UNCLAIMED + owner, -1)
            if left > 0:  # the job cannot end before this chunk does, so it is safe to read
                job = queue[JOB]
                chunk = (owner + 1) * job[CHUNKS_PER_THREAD] - left
                chunks = threads * job[CHUNKS_PER_THREAD]
                start = job[COUNT] * chunk // chunks
                stop = job[COUNT] * (chunk + 1) // chunks
                _call(job[CODE], job[START] + start, job[START] + stop, job[ARGUMENTS])
                taken += 1
    if taken:
        _atomic_add(queue, FINISHED, taken)
    return taken


@cpu_rule
def parallel_for(queue: Array, loop: Any, start: int, stop: int, chunks_per_thread: int, arguments: Any) -> float:
    """Run `loop` over a range on this thread and any workers. Returns the fraction that this thread ran."""
    threads = len(queue) - UNCLAIMED
    job = queue[JOB]
    job[CODE], job[ARGUMENTS] = _addresses(loop, arguments)
    job[START] = start
    job[COUNT] = stop - start
    job[CHUNKS_PER_THREAD] = chunks_per_thread
    _atomic_store(queue, FINISHED, 0)
    for thread in range(threads):
        _atomic_store(queue, UNCLAIMED + thread, chunks_per_thread)
    taken = _run_chunks(queue, 0)
    while not _await(queue, FINISHED, threads * chunks_per_thread):
        pass
    return taken / (threads * chunks_per_thread)


def _poll(queue: Array, thread_id: int) -> None:
    idle = 0
    while idle < MAX_POLLS:
        _await(queue, UNCLAIMED + thread_id, 1)
        idle = 0 if _run_chunks(queue, thread_id) else idle + 1


_POLL = Compiled(_poll)


class ThreadPool:
    """One process's worker threads. Hold `in_use` to post a job; a second caller works alone meanwhile."""

    def __init__(self) -> None:
        self.queue = np.zeros((UNCLAIMED + THREADS, ROW_WORDS), np.int64)
        self.in_use = threading.Lock()
        self._wake_locks: list[threading.Lock] = []

    def wake(self, workers: int) -> None:
        """Have this many workers poll the queue, starting them if need be. Each sleeps on a lock of its own."""
        while len(self._wake_locks) < workers:
            _POLL.call(self.queue, 0)  # compile here, so that no worker holds Numba's lock at a fork
            self._wake_locks.append(threading.Lock())
            arguments = (self._wake_locks[-1], len(self._wake_locks))
            threading.Thread(target=self._work, args=arguments, name="neuro-envs", daemon=True).start()
        for wake_lock in self._wake_locks[:workers]:
            if wake_lock.locked():
                wake_lock.release()

    def _work(self, wake_lock: threading.Lock, thread_id: int) -> None:
        while wake_lock.acquire():
            _POLL.call(self.queue, thread_id)


POOL = ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.__init__)  # type: ignore[misc]  # threads do not survive a fork
