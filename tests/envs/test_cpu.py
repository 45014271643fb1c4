"""The CPU back end's threads and cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest

from neuro_envs.core.backend import backend_for
from neuro_envs.core.compiler import rule
from support import IDS, assert_same, make_vec


@rule
def count_visit(i, args):
    visits, effort = args
    noise = 1.0
    for _ in range(effort):
        noise = noise * 0.5 + i
    visits[i] += 1 + (noise < 0)


def test_every_item_runs_exactly_once_whatever_the_sizes_and_callers():
    kernel = backend_for("cpu").kernel(count_visit)

    def call_often(seed):
        rng = np.random.default_rng(seed)
        for _ in range(1500):
            visits = np.zeros(rng.integers(1, 2000), np.int64)
            kernel(len(visits), visits, int(rng.integers(100)))
            assert (visits == 1).all()

    call_often(0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call_often, range(3)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_child_processes_work_after_the_parent_has_used_its_threads(context):
    busy = make_vec("jump-runner-3", 50_000)
    busy.reset(seed=0)
    busy.step(np.zeros(50_000, int))
    children = gym.make_vec(IDS[2], 2, "async", vector_kwargs={"context": context})
    assert_same(children.reset(seed=0)[0], busy.reset(seed=0)[0][:2])
    assert_same(children.step(np.ones(2, int))[0], busy.step(np.ones(50_000, int))[0][:2])
    children.close()


def test_the_disk_cache_is_used_and_notices_a_change_in_another_file(tmp_path):
    (tmp_path / "main.py").write_text("""
import other
from neuro_envs.core.compiler import Compiled
def answer(x):
    return other.outer(x)
compiled = Compiled(answer)
print(compiled.call(1), sum(compiled._dispatcher.stats.cache_hits.values()))
""")
    other = """
from neuro_envs.core.compiler import rule
STEP = {}
inner = rule(lambda x: x + STEP)
outer = rule(lambda x: inner(x))
"""
    outputs = []
    for step in (1, 1, 20):
        (tmp_path / "other.py").write_text(other.format(step))
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        outputs.append(subprocess.check_output([sys.executable, tmp_path / "main.py"], text=True, env=environment))
    assert outputs == ["2 0\n", "2 1\n", "21 0\n"]
