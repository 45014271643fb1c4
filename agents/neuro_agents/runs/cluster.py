"""Workers on Ray. Nothing here runs unless a caller asks for workers."""

import gc
import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import ray
import torch
from ray._private import ray_constants

from neuro_envs import UsageError
from neuro_envs.errors import check_int

MAX_WORKERS = 1024
RETRIES = 3  # of a call whose worker died
POLL_SECONDS = 2
CLUSTER_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"

ParallelMap = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterator[Any]]
"""`map(function, calls)` yields `function(worker_state, *call)` for each call, in order."""


class Worker:
    """A Ray actor that runs the functions it is sent."""

    def __init__(self, make_state: Callable[[], Any]) -> None:
        self._make_state = make_state

    @cached_property
    def _state(self) -> Any:
        """Made in the first call, so that a mistake reaches the caller and does not kill the actor."""
        return self._make_state()

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return function(self._state, *args)
        except UsageError as error:
            return error  # as it is, without Ray's wrapping


class Cluster:
    """Each worker has one core, or with a CUDA `device` one GPU."""

    def __init__(self, workers: int | None, device: str) -> None:
        self._resource = "CPU" if device == "cpu" else "GPU"
        self.device = device.partition(":")[0]
        self.workers = workers or max(1, self._capacity())
        self._actors: list[Any] = []
        self._check_capacity()

    def _capacity(self) -> int:
        return int(ray.cluster_resources().get(self._resource, 0))

    def _check_capacity(self) -> None:
        if (capacity := self._capacity()) < self.workers:
            raise UsageError(f"{self.workers} worker(s) need a {self._resource} each, and the cluster has {capacity}")

    def start(self, make_state: Callable[[], Any]) -> ParallelMap:
        """Start the workers. Each keeps the state that it makes, and makes it again if Ray restarts it."""
        remote_worker: Any = ray.remote(
            num_cpus=int(self._resource == "CPU"),
            num_gpus=int(self._resource == "GPU"),
            max_restarts=-1,
            max_task_retries=RETRIES,
            runtime_env={"env_vars": {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}},
        )(Worker)
        actors = [remote_worker.remote(make_state) for _ in range(self.workers)]
        self._actors += actors
        return lambda function, calls: self._map(actors, function, calls)

    def _map(self, actors: list[Any], function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        idle = actors[::-1]
        busy = {}
        results = {}
        waiting = list(enumerate(calls))[::-1]
        for wanted in range(len(calls)):
            while wanted not in results:
                while idle and waiting:
                    actor = idle.pop()
                    (number, call) = waiting.pop()
                    busy[actor.run.remote(function, *call)] = number, actor
                ready, _ = ray.wait(list(busy), timeout=POLL_SECONDS)
                if not ready:
                    self._check_capacity()  # a worker whose machine has gone would wait for it for ever
                for answer in ready:
                    number, actor = busy.pop(answer)
                    results[number] = _result(answer)
                    idle.append(actor)
            yield results.pop(wanted)

    def stop(self) -> None:
        for actor in self._actors:
            ray.kill(actor)


def _result(answer: Any) -> Any:
    try:
        result = ray.get(answer)
    except ray.exceptions.RayActorError as error:
        raise UsageError(f"a worker died {RETRIES + 1} times over, or cannot start: {error}") from error
    if isinstance(result, UsageError):
        raise result
    return result


@contextmanager
def connected(workers: int | None, address: str | None, device: str) -> Iterator[Cluster]:
    """The cluster at `address`, or the one that the caller has joined, or else a new one on this machine alone."""
    if workers is not None:
        check_int("workers", workers, 1, MAX_WORKERS)
    joins = not ray.is_initialized()
    if joins:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address:
            hidden = _is_on_loopback_alone(address)
            try:
                with _on_loopback() if hidden else nullcontext():
                    ray.init(address, **quiet)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from error
        else:
            if workers and workers > 4 * (os.cpu_count() or 1):
                raise UsageError(f"{workers} workers are too many for this machine's {os.cpu_count()} cores")
            sizes: dict[str, Any] = {"num_cpus": workers, "num_gpus": torch.cuda.device_count()}
            with _on_loopback():
                ray.init("local", include_dashboard=False, **sizes, **quiet)
    cluster = None
    try:
        yield (cluster := Cluster(workers, device))
    finally:
        if cluster:
            cluster.stop()
        if joins:
            ray.shutdown()
            gc.collect()  # Ray's connections crash a forked child that collects them


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Ray would swap 127.0.0.1 for the machine's outer address, where anyone could have it run code.

    This switch stops that. Ray reads it on import, and so do the processes that it starts.
    """
    variable_before = os.environ.get(CLUSTER_SWITCH)
    constant_before = ray_constants.ENABLE_RAY_CLUSTER
    os.environ[CLUSTER_SWITCH] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = constant_before
        del os.environ[CLUSTER_SWITCH]
        if variable_before is not None:
            os.environ[CLUSTER_SWITCH] = variable_before


def _is_on_loopback_alone(address: str) -> bool:
    """Raises if nothing answers at all, as Ray would keep trying for minutes."""
    if address == "auto":
        return False
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not _answers(host.strip("[]"), port):
        raise UsageError(f"no Ray cluster answers at {address}, which must be HOST:PORT or auto")
    return host in ("127.0.0.1", "localhost") and not _answers(ray.util.get_node_ip_address(), port)


def _answers(host: str, port: str) -> bool:
    try:
        socket.create_connection((host, int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True
