"""The CPU back end's threads and cache."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numba
import numpy as np
import pytest

from neuro_envs.backends.compiler import Compiled, fingerprint, rule
from neuro_envs.devices import backend_for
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
@pytest.mark.parametrize("context", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_child_processes_work_after_the_parent_has_used_its_threads(context):
    busy = make_vec("jump-runner-3", 50_000)
    busy.reset(seed=0)
    busy.step(np.zeros(50_000, int))
    children = gym.make_vec(IDS[2], 2, "async", vector_kwargs={"context": context})
    assert_same(children.reset(seed=0)[0], busy.reset(seed=0)[0][:2])
    assert_same(children.step(np.ones(2, int))[0], busy.step(np.ones(50_000, int))[0][:2])
    children.close()


def test_a_rule_in_a_renamed_module_does_not_find_the_old_ones_code():
    def in_module(name):
        namespace = {"__name__": name}
        exec("def double(x): return 2 * x", namespace)
        return fingerprint(namespace["double"])

    assert in_module("game") == in_module("game") != in_module("renamed")


def test_the_disk_cache_is_used_and_notices_a_change_in_another_file(tmp_path):
    (tmp_path / "main.py").write_text("""
import other
from neuro_envs.backends.compiler import Compiled
def answer(x):
    return other.outer(x)
compiled = Compiled(answer)
print(compiled.call(1), sum(compiled._dispatcher.stats.cache_hits.values()))
""")
    other = """
from neuro_envs.backends.compiler import rule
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


def add_constant(x):
    return x + 0x12345678


DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "noise": lambda content: np.random.default_rng(0).bytes(len(content)),
    # This one still unpickles. In a data file it changes the constant in the machine code.
    "altered": lambda content: content.replace(b"\x78\x56\x34\x12", b"\x79\x56\x34\x12").replace(b".nbc", b"/nbc"),
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_file_is_compiled_again_and_repaired(tmp_path, monkeypatch, suffix, damage):
    def cache_hits():
        compiled = Compiled(add_constant)
        assert compiled.call(1) == add_constant(1)
        return sum(compiled._dispatcher.stats.cache_hits.values())

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert cache_hits() == 0
    (file,) = tmp_path.rglob(f"*.{suffix}")
    intact = file.read_bytes()
    file.write_bytes(DAMAGE[damage](intact))
    if file.read_bytes() == intact:
        pytest.skip("this processor's code does not hold the constant in one piece")
    assert [cache_hits(), cache_hits()] == [0, 1]


def test_with_the_jit_disabled_every_entry_point_names_the_cause():
    code = """
import gymnasium as gym, pytest, neuro_envs as ne
from neuro_envs.core.network import Network
from neuro_envs.core.rollout import Rollout
for use in (
    lambda: gym.make("NeuroEnvs/TicTacToe-v0"),
    lambda: gym.make_vec("NeuroEnvs/JumpRunnerLevel1-v0", 2),
    lambda: ne.make_game("dots-and-boxes", rows=2, cols=2, opponent="perfect"),
    lambda: ne.jump_runner.solve([40] * 8),
    lambda: ne.dots_and_boxes.solve(rows=2, cols=2),
    lambda: Rollout(ne.make_game("jump-runner-1"), Network((9, 2))),
):
    with pytest.raises(ne.UsageError, match="NUMBA_DISABLE_JIT"):
        use()
assert ne.tic_tac_toe.solve().value == 0  # plain Python
"""
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
