"""Benchmark: start-up times and peak memory, each measured in a fresh process."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from time import perf_counter

from scripts.benchmarks.measure import Row, at_most, duration

START_UP_ROUNDS = 3  # the median also leaves out a first round that compiles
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


def python_seconds(*args: str, **environment: str) -> float:
    """From start to exit. Python may keep bytecode, as it has that of an installed package."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    with tempfile.TemporaryDirectory() as folder:
        began = perf_counter()
        subprocess.run([sys.executable, *args], check=True, capture_output=True, cwd=folder, env=environment)
        return perf_counter() - began


def command_seconds(line: str, **environment: str) -> float:
    return python_seconds("-m", "neuro_agents", *line.split(), **environment)


def beside_imports(line: str, libraries: str, max_ratio: float, allowance: float = 0, **environment: str) -> Row:
    """A command against a process that only imports `libraries`. It may always take `allowance` seconds."""
    commands = []
    imports = []
    for _ in range(START_UP_ROUNDS):
        commands.append(command_seconds(line, **environment))
        imports.append(python_seconds("-c", f"import {libraries}"))
    ours = statistics.median(commands)
    theirs = statistics.median(imports)
    return Row(
        f"`neuro-envs {line}`, with compiled code cached",
        duration(ours),
        f"`import {libraries}`: {duration(theirs)}",
        f"takes {ours / theirs:.2f}x",
        f"at most {max_ratio:g}x" + (f", or {allowance:g} s" if allowance else ""),
        met=ours <= max(max_ratio * theirs, allowance),
    )


def memory_of_a_million(name: str, limit: float, **options: int) -> Row:
    gigabytes = number_printed_by(PRINT_PEAK_KIB.format(name=name, options=options)) * 1024 / 1e9
    return at_most(f"Peak memory of a process with a million `{name}` environments", gigabytes, limit, "GB")


def rows(device: str) -> Iterator[Row]:
    if device != "cpu":
        return
    yield at_most("`import neuro_envs`, after Gymnasium", 1000 * number_printed_by(PRINT_IMPORT_SECONDS), 50, "ms")
    yield at_most("`neuro-envs --help`", command_seconds("--help"), 0.5, "s")
    with tempfile.TemporaryDirectory() as cache:
        train = "train jump-runner-3"
        yield at_most(f"`neuro-envs {train}`, the first time", command_seconds(train, NUMBA_CACHE_DIR=cache), 60, "s")
        yield beside_imports(train, "numba, gymnasium, evotorch.algorithms", 1.3, NUMBA_CACHE_DIR=cache)
        yield beside_imports("evaluate jump-runner-3", "numba, gymnasium", 1.5, allowance=1, NUMBA_CACHE_DIR=cache)
    yield memory_of_a_million("jump-runner-3", limit=1)
    yield memory_of_a_million("dots-and-boxes", limit=2, rows=5, cols=5)
