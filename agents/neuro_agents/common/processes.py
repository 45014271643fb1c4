"""A pool of worker processes.

`multiprocessing` would run the caller's script again in each worker, and it and loky leave a tracker process behind.
These are plain subprocesses. They work alike on every system, and end by themselves if the caller is killed.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from math import ceil
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from neuro_agents.common.deadline import check_time

PROGRAM = Path(__file__).with_name("worker_main.py")
ONE_THREAD = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
POLL_SECONDS = 0.05
EXIT_SECONDS = 2  # for an idle worker to tidy up


class WorkerError(Exception):
    """A worker could not start, raised or died."""


def usable_cores() -> int:
    """`NUMBA_NUM_THREADS`, as for our games, or else the cores that this process and its container may use."""
    if (chosen := os.environ.get("NUMBA_NUM_THREADS", "")).isdecimal():
        return int(chosen)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or one without a quota
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, ceil(quota / period))
    return cores


class ProcessPool:
    """Each call goes to the next idle worker. A thread for each worker waits on its pipe."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._threads = ThreadPoolExecutor(size)
        self._processes: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def start(self) -> None:
        """It does not wait for the workers to be ready."""
        if getattr(sys, "frozen", False) or not sys.executable:
            raise WorkerError("this program has no Python interpreter to start")
        command = [sys.executable, "-P", str(PROGRAM), *map(str, sys.path)]
        variables = os.environ | ONE_THREAD | {"PYGAME_HIDE_SUPPORT_PROMPT": "1"}
        try:
            for _ in range(self.size):
                process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)
                self._processes.append(process)
                self._idle.put(process)
        except OSError as error:
            raise WorkerError(f"no process could be started: {error}") from error

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._threads.submit(self._call, function, arguments)

    def _call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        process: Any = self._idle.get()
        try:
            pickle.dump(pickle.dumps((function, arguments)), process.stdin)  # twice, so that a bad call is read whole
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except Exception as broken:  # a closed pipe, or an answer that was cut off
            raise WorkerError("a worker process died") from broken
        finally:
            self._idle.put(process)
        if error:
            raise WorkerError(error)
        return result

    def close(self) -> None:
        """Idle workers are asked to end. If any is busy, all are killed."""
        is_busy = self._idle.qsize() < len(self._processes)
        processes: list[Any] = self._processes
        try:
            if not is_busy:
                with suppress(OSError, subprocess.TimeoutExpired):
                    for process in processes:
                        process.stdin.close()
                    for process in processes:
                        process.wait(EXIT_SECONDS)
        finally:
            for process in processes:
                process.kill()
            self._threads.shutdown(cancel_futures=True)
            for process in processes:
                with suppress(OSError), process:  # closes the pipes, and waits
                    pass


def result_of(future: Future[Any]) -> Any:
    """Wait in short spells, so that the time limit holds, and Ctrl-C works on Windows too."""
    while not wait([future], POLL_SECONDS).done:
        check_time()
    return future.result()
