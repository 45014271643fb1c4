"""Helper threads that share a kernel's work with the thread that called it.

Numba's own pools spin against torch's, and none survives both a fork and two callers at once. A Python pool
needs 40 microseconds to hand over and back, as long as a step of 4,096 games. So the job goes on a board in
shared memory, where helpers take shares without the GIL. They watch the board for about a tenth of a
millisecond after a job, yielding the processor all the while, and then sleep. The caller never waits for a
helper to arrive: it takes whatever shares are left.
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
PATIENCE = 150  # looks at an empty board before a helper sleeps

# The board has a row for the job, one for the count of finished shares, and one for each thread with the
# number of its shares that nobody has taken. Threads start on their own, which their cache still holds.
JOB, FINISHED, QUEUES = range(3)
CODE, ARGUMENTS, START, COUNT, SHARES_EACH = range(5)
ROW = 16  # int64 words, so that no two rows share a cache line

_yield_processor = types.ExternalFunction("SwitchToThread" if os.name == "nt" else "sched_yield", types.int32())
_ENTRY = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)


def _cell(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    board = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(board.data, [builder.mul(args[1], args[1].type(ROW))])


@intrinsic
def _read(typing_context: Any, board: Any, row: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_cell(context, builder, signature, args), "acquire", align=8)

    return types.int64(board, types.int64), build


def _atomic(operation: str) -> Any:
    """`(board, row, value)`: change the row's first word in one step, and return what it was."""

    @intrinsic
    def change(typing_context: Any, board: Any, row: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, _cell(context, builder, signature, args), args[2], "acq_rel")

        return types.int64(board, types.int64, types.int64), build

    return change


_add = _atomic("add")
_set = _atomic("xchg")


@intrinsic
def _addresses(typing_context: Any, loop: Any, arguments: Any) -> Any:
    """Those of a plain function that calls `loop(start, stop, arguments)`, and of `arguments` on the stack."""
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
def _take_shares(board: Array, me: int) -> int:
    """Run shares until none is left. Returns how many."""
    threads = len(board) - QUEUES
    taken = 0
    for offset in range(threads):
        owner = (me + offset) % threads
        while _read(board, QUEUES + owner) > 0:
            left = _add(board, QUEUES + owner, -1)
            if left > 0:  # the job cannot end before this share does, so it is safe to read
                job = board[JOB]
                share = (owner + 1) * job[SHARES_EACH] - left
                shares = threads * job[SHARES_EACH]
                start = job[COUNT] * share // shares
                stop = job[COUNT] * (share + 1) // shares
                _call(job[CODE], job[START] + start, job[START] + stop, job[ARGUMENTS])
                taken += 1
    if taken:
        _add(board, FINISHED, taken)
    return taken


@cpu_rule
def parallel_for(board: Array, loop: Any, start: int, stop: int, shares_each: int, arguments: Any) -> float:
    """Run `loop` over a range with whoever helps. Returns the part of it that this thread ran."""
    threads = len(board) - QUEUES
    job = board[JOB]
    job[CODE], job[ARGUMENTS] = _addresses(loop, arguments)
    job[START] = start
    job[COUNT] = stop - start
    job[SHARES_EACH] = shares_each
    _set(board, FINISHED, 0)
    for thread in range(threads):
        _set(board, QUEUES + thread, shares_each)
    taken = _take_shares(board, 0)
    while _read(board, FINISHED) < threads * shares_each:
        _yield_processor()
    return taken / (threads * shares_each)


def _watch(board: Array, me: int) -> None:
    idle = 0
    while idle < PATIENCE:
        idle = 0 if _take_shares(board, me) else idle + 1
        _yield_processor()


_WATCH = Compiled(_watch)


class ThreadPool:
    """One process's helpers. Hold `in_use` to post a job; a second caller works alone meanwhile."""

    def __init__(self) -> None:
        self.board = np.zeros((QUEUES + THREADS, ROW), np.int64)
        self.in_use = threading.Lock()
        self._alarms: list[threading.Lock] = []

    def wake(self, helpers: int) -> None:
        while len(self._alarms) < helpers:
            _WATCH.call(self.board, 0)  # compile here, so that no helper holds Numba's lock at a fork
            self._alarms.append(threading.Lock())
            arguments = (self._alarms[-1], len(self._alarms))
            threading.Thread(target=self._help, args=arguments, name="neuro-envs", daemon=True).start()
        for alarm in self._alarms[:helpers]:
            if alarm.locked():
                alarm.release()

    def _help(self, alarm: threading.Lock, me: int) -> None:
        while alarm.acquire():
            _WATCH.call(self.board, me)


POOL = ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.__init__)  # type: ignore[misc]  # a child has no threads but one
