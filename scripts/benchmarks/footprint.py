"""Benchmark: start-up times and peak memory, each measured in a fresh process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from time import perf_counter

from scripts.benchmarks.measure import Row, at_most

PRINT_PEAK_KIB = """
import gymnasium, numpy, neuro_envs
envs = gymnasium.make_vec(neuro_envs.resolve({name!r}), 10**6, **{options!r})
result = envs.reset(seed=0)
for _ in range(10):
    result = envs.step(numpy.zeros(10**6, int))
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
PRINT_IMPORT_SECONDS = """
import gymnasium, time
began = time.perf_counter()
import neuro_envs
print(time.perf_counter() - began)
"""


def number_printed_by(code: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", code]))


def command_seconds(line: str, **environment: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = perf_counter()
        command = [sys.executable, "-m", "neuro_agents", *line.split()]
        subprocess.run(command, check=True, capture_output=True, cwd=folder, env=os.environ | environment)
        return perf_counter() - began


def memory_of_a_million(name: str, limit: float, **options: int) -> Row:
    gigabytes = number_printed_by(PRINT_PEAK_KIB.format(name=name, options=options)) * 1024 / 1e9
    return at_most(f"Peak memory of a process with a million `{name}` environments", gigabytes, limit, "GB")


def rows(device: str) -> Iterator[Row]:
    if device != "cpu":
        return
    yield at_most("`import neuro_envs`, after Gymnasium", 1000 * number_printed_by(PRINT_IMPORT_SECONDS), 50, "ms")
    yield at_most("`neuro-envs --help`", command_seconds("--help"), 0.5, "s")
    with tempfile.TemporaryDirectory() as cache:
        for when, limit in (("the first time", 60), ("with compiled code cached", 15)):
            seconds = command_seconds("train jump-runner-3", NUMBA_CACHE_DIR=cache)
            yield at_most(f"`neuro-envs train jump-runner-3`, {when}", seconds, limit, "s")
    yield memory_of_a_million("jump-runner-3", limit=1)
    yield memory_of_a_million("dots-and-boxes", limit=2, rows=5, cols=5)
