"""How a benchmark is timed and reported."""

import ctypes
import gc
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

ROUNDS = 5
ROUND_SECONDS = 0.15

Work = Callable[[], Any]
"""Does some work, waits for it to finish, and returns how much it was."""


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    peer: str = ""
    result: str = ""  # a ratio, where there is a peer
    target: str = ""
    met: bool | None = None


def rates(*works: Work) -> list[float]:
    """Each one's median rate. They take turns, so that a change in the machine's speed hits all alike."""
    samples: list[list[float]] = [[] for _ in works]
    for work in works:
        work()
    for _ in range(ROUNDS):
        for work, kept in zip(works, samples, strict=True):
            began = perf_counter()
            done = 0.0
            while perf_counter() - began < ROUND_SECONDS:
                done += float(work())
            kept.append(done / (perf_counter() - began))
    return [statistics.median(kept) for kept in samples]


def per_second(rate: float) -> str:
    scale, prefix = next(
        step for step in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if rate >= step[0] or not step[1]
    )
    return f"{rate / scale:.3g} {prefix}/s"


def race(what: str, ours: Work, peer_name: str, peer: Work, target: float | None = None) -> Row:
    mine, theirs = rates(ours, peer)
    ratio = mine / theirs
    shown = f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.2g}x" if ratio < 1 else f"{ratio:.1f}x"
    row = (what, per_second(mine), f"{peer_name}: {per_second(theirs)}", shown)
    return Row(*row, f"{target:g}x", ratio >= target) if target else Row(*row)


def at_most(what: str, value: float, limit: float, unit: str) -> Row:
    return Row(what, f"{value:.3g} {unit}", target=f"{limit:g} {unit}", met=value <= limit)


def finish(device: str) -> None:
    if device != "cpu":
        import torch

        torch.cuda.synchronize()


def seconds_of(work: Callable[[], Any], least: float = 0.1) -> float:
    """The median time of a call, after one to warm up."""
    work()
    times: list[float] = []
    while sum(times) < least or (len(times) < 3 and sum(times) < 2):
        began = perf_counter()
        work()
        times.append(perf_counter() - began)
    return statistics.median(times)


def bytes_of(work: Callable[[], Any]) -> int:
    """The most resident memory that a call adds. For Linux."""

    def peak() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts anew
    before = peak()
    work()
    return peak() - before


def duration(seconds: float) -> str:
    scale, unit = next(step for step in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if seconds >= step[0] or step[1] == "us")
    return f"{seconds / scale:.3g} {unit}"


def reference_data(name: str) -> Path | None:
    """A file of other people's, from the folder that NEURO_ENVS_REFERENCE_DATA names."""
    path = Path(os.environ.get("NEURO_ENVS_REFERENCE_DATA", "runs"), name)
    return path if path.exists() else None
