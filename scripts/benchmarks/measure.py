"""Timing, memory measurement and result rows, shared by all the benchmarks."""

import ctypes
import gc
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

ROUNDS = 5
ROUND_SECONDS = 0.15
MIN_CALLS = 3  # timed by `seconds_of`
SLOW_CALLS_SECONDS = 2  # after this long, fewer calls will do
RATE_PREFIXES = {"G": 1e9, "M": 1e6, "k": 1e3, "": 1}
TIME_UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6}

Work = Callable[[], Any]
"""Does some work, waits for it to finish, and returns its amount, such as a number of steps."""


@dataclass(frozen=True)
class Row:
    """One line of a benchmark's table."""

    what: str
    ours: str
    peer: str = ""
    result: str = ""  # a ratio, where there is a peer
    target: str = ""
    met: bool | None = None


def rates(*works: Work) -> list[float]:
    """The median rate of each work. Their rounds are interleaved, so that drift in the machine's speed affects all."""
    samples: list[list[float]] = [[] for _ in works]
    for work in works:
        work()  # warm up
    for _ in range(ROUNDS):
        for work, kept in zip(works, samples, strict=True):
            began = perf_counter()
            done = 0.0
            while perf_counter() - began < ROUND_SECONDS:
                done += float(work())
            kept.append(done / (perf_counter() - began))
    return [statistics.median(kept) for kept in samples]


def _with_unit(value: float, units: dict[str, float]) -> str:
    """`value` in the largest unit that it reaches, or else in the smallest. `units` has the largest first."""
    *_, smallest = units
    unit = next((unit for unit, scale in units.items() if value >= scale), smallest)
    return f"{value / units[unit]:.3g} {unit}"


def per_second(rate: float) -> str:
    return f"{_with_unit(rate, RATE_PREFIXES)}/s"


def duration(seconds: float) -> str:
    return _with_unit(seconds, TIME_UNITS)


def format_ratio(ratio: float) -> str:
    if ratio < 1:
        return f"{ratio:.2g}x"
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x"


def race(what: str, ours: Work, peer_name: str, peer: Work, target: float | None = None) -> Row:
    """Compare our rate with a peer's. `target` is the least ratio that we aim for."""
    our_rate, peer_rate = rates(ours, peer)
    ratio = our_rate / peer_rate
    row = Row(what, per_second(our_rate), f"{peer_name}: {per_second(peer_rate)}", format_ratio(ratio))
    return replace(row, target=f"{target:g}x", met=ratio >= target) if target else row


def at_most(what: str, value: float, limit: float, unit: str) -> Row:
    return Row(what, f"{value:.3g} {unit}", target=f"{limit:g} {unit}", met=value <= limit)


def finish(device: str) -> None:
    """Wait for the GPU's queued work, so that it is timed too."""
    if device != "cpu":
        import torch

        torch.cuda.synchronize()


def seconds_of(work: Callable[[], Any], least: float = 0.1) -> float:
    """The median time of a call, after one to warm up. The calls go on for at least `least` seconds."""
    work()
    times: list[float] = []
    while sum(times) < least or (len(times) < MIN_CALLS and sum(times) < SLOW_CALLS_SECONDS):
        began = perf_counter()
        work()
        times.append(perf_counter() - began)
    return statistics.median(times)


def bytes_of(work: Callable[[], Any]) -> int:
    """The most resident memory that a call adds. For Linux."""

    def peak() -> int:
        _, _, rest = Path("/proc/self/status").read_text().partition("VmHWM:")
        kibibytes, *_ = rest.split()
        return 1024 * int(kibibytes)

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # give freed memory back, or the call would reuse it unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak; see proc(5)
    before = peak()
    work()
    return peak() - before


def reference_data(name: str) -> Path | None:
    """A third-party data file, from the folder that NEURO_ENVS_REFERENCE_DATA names."""
    path = Path(os.environ.get("NEURO_ENVS_REFERENCE_DATA", "runs"), name)
    return path if path.exists() else None
