"""The GPU gives what the CPU gives. Without one, its kernels are still compiled."""

import subprocess
import sys
from unittest.mock import patch

import gymnasium as gym
import numba
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

import neuro_envs
from neuro_envs import UsageError
from neuro_envs.backends.base import to_numpy
from neuro_envs.core import rollout, stepper
from neuro_envs.core.network import Network
from own_modules import Everything, WithCell
from scripts.examples import cart_pole, catch
from support import FLAT, VARIANTS, make_vec, mostly_legal_actions, network_for, over

# Options that are only fields of the state share their kernels.
DISTINCT = list(
    {neuro_envs.make_game(env_id, **options).rules: (env_id, options) for env_id, options in VARIANTS}.values()
)
DISTINCT.append((neuro_envs.resolve(f"{catch.__name__}:catch"), {}))
QUICK = [("tic-tac-toe", {})]


@pytest.fixture
def compiled(monkeypatch):
    """Makes the drivers compile for an H100 instead of launching. Collects the machine code."""
    tools = pytest.importorskip("numba_cuda_mlir.tools")
    monkeypatch.setattr(tools, "get_gpu_compute_capability", lambda kind=str: (9, 0) if kind is tuple else "sm_90")
    from neuro_envs.backends import cuda

    binaries = []

    class CompileOnly(cuda.CudaBackend):
        def kernel(self, body):
            return lambda count, *args: binaries.append(cuda.compile_kernel(body, args))

    backend = CompileOnly(0)
    backend._device = torch.device("cpu")
    for module in (stepper, rollout):
        monkeypatch.setattr(module, "backend_for", lambda device: backend)
    return binaries, backend


@pytest.mark.parametrize(("env_id", "options"), QUICK)
def test_the_kernels_compile(env_id, options, compiled):
    check_compiles(env_id, options, compiled)


@pytest.mark.slow
@over(DISTINCT)
def test_the_kernels_of_every_variant_compile(env_id, options, compiled):
    check_compiles(env_id, options, compiled)


def check_compiles(env_id, options, compiled):
    game = neuro_envs.make_game(env_id, **options)
    stepper.Stepper(game, 2).observe()
    fused = len(game.rules.observation.shape) < 3
    if fused:
        network = network_for(game, (8,), activation="tanh")
        rollout.Rollout(game, network)(np.zeros((1, network.size)), 1, 0)
    assert [binary[:4] for binary in compiled[0]] == [b"\x7fELF"] * (1 + fused)


def test_the_kernel_behind_act_compiles(compiled):
    from neuro_agents.policies import DensePolicy

    policy = DensePolicy(Network((3, 4, 1), head="scorer"))
    policy.batch_forward(np.zeros((1, policy.size)), compiled[1])(np.zeros((2, 5, 3)), np.ones((2, 5)), None)
    assert compiled[0][0].startswith(b"\x7fELF")


def test_the_kernels_of_fused_ppo_compile(compiled, monkeypatch):
    from neuro_agents.algorithms.planning import plan_job
    from neuro_agents.algorithms.rl.fused_ppo import trainer

    binaries, backend = compiled
    backend.device = "cpu"  # for torch's share of the work
    monkeypatch.setattr(backend, "empty", lambda shape, dtype: torch.from_numpy(np.zeros(shape, dtype)))
    monkeypatch.setattr(trainer, "backend_for", lambda device: backend)
    trainer.FusedPpoTrainer(plan_job(f"{cart_pole.__name__}:cart-pole", "fused-ppo", settings={"hidden": [4]}))
    assert [binary[:4] for binary in binaries] == [b"\x7fELF"] * 3  # collecting, the loss and Adam


def add_one(i, args):
    args[0][i] += 1


def add_two(i, args):
    args[0][i] += 2


@pytest.fixture
def compiles(compiled, tmp_path, monkeypatch):
    """`compiles(body, dtype)` asks for a kernel, and tells whether it was missing from a cache that began empty."""
    from neuro_envs.backends import cuda

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    built = set()

    def compiles(body=add_one, dtype=torch.int64):
        with patch.object(cuda.compiler, "compile_cubin", wraps=cuda.compiler.compile_cubin) as compiler:
            binary = cuda.compile_kernel(body, (torch.zeros(1, dtype=dtype),))
        assert binary.startswith(b"\x7fELF")
        assert compiler.called or binary in built
        built.add(binary)
        return compiler.called

    return compiles


def test_a_kernel_is_cached_for_its_rules_types_gpu_and_compiler(compiles, monkeypatch):
    from neuro_envs.backends import cuda

    assert [compiles(), compiles()] == [True, False]
    assert compiles(add_two)
    assert compiles(dtype=torch.int32)
    with monkeypatch.context() as changed:
        changed.setattr(cuda.tools, "get_gpu_compute_capability", lambda kind=str: (8, 0) if kind is tuple else "sm_80")
        assert compiles()
    with monkeypatch.context() as changed:
        changed.setattr(cuda.mlir, "__version__", "another")
        assert compiles()
    assert not compiles()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_kernel_is_compiled_again_and_repaired(compiles, tmp_path, suffix):
    compiles()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize("write", ["tempfile.TemporaryFile", "os.replace"], ids=["read-only", "disk-full"])
def test_a_kernel_that_cannot_be_stored_works_all_the_same(compiles, tmp_path, write):
    with patch(write, side_effect=OSError):
        assert [compiles(), compiles()] == [True, True]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_another_process_gets_the_same_fingerprints():
    pytest.importorskip("numba_cuda_mlir")
    code = """
import neuro_envs
from neuro_envs.backends import compiler, cuda
from neuro_envs.core import kernels, network, rollout
rules = neuro_envs.make_game("jump-runner-3").rules
plays = rollout.rollout_body(rules, network.Network((9, 2)).graph, None, cuda.PRIMITIVES)
digest = compiler.fingerprint((plays, kernels.step_body(rules, cuda.PRIMITIVES)))
"""
    here = {}
    exec(code, here)
    assert subprocess.check_output([sys.executable, "-c", f"{code}print(digest)"], text=True).strip() == here["digest"]


def traced(env, module, **options):
    import neuro_agents as na

    return na.as_agent(module, env, **options).policy.network


def special_rollouts():
    """A game, a network and perhaps an opponent, for each way in which the kernel differs from the plain one."""
    flat = neuro_envs.make_game("tic-tac-toe", observation="flat")
    yield flat, traced("tic-tac-toe", Everything(flat.rules.observation.size, 9), observation="flat"), None
    yield neuro_envs.make_game("jump-runner-4"), traced("jump-runner-4", WithCell(9, 2)), None
    options = {"observation": "actions", "reward": "boxes", "opening": (0, 4), "opponent": lambda boards, masks: 0}
    boxes = neuro_envs.make_game("dots-and-boxes", **options)
    yield boxes, network_for(boxes, (8,)), network_for(boxes, (4,))


def play_randomly(game, network, opponent, device="cpu"):
    rng = np.random.default_rng(0)
    opponents = opponent and rng.normal(size=(3, opponent.size))
    return rollout.Rollout(game, network, device, opponent)(rng.normal(size=(100, network.size)), 33, 5, opponents)


@pytest.mark.slow
def test_the_kernels_for_traced_modules_memory_and_opponents_compile(compiled):
    for players in special_rollouts():
        play_randomly(*players)
    assert [binary[:4] for binary in compiled[0]] == [b"\x7fELF"] * 3


@pytest.mark.cuda
def test_traced_modules_memory_and_opponents_agree():
    for players in special_rollouts():
        gpu, cpu = (play_randomly(*players, device) for device in ("cuda", "cpu"))
        for ours, theirs in zip([*gpu, *gpu.stats.values()], [*cpu, *cpu.stats.values()], strict=True):
            assert np.isclose(to_numpy(ours), theirs).mean() >= 0.99


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_gpu_says_so():
    with pytest.raises(UsageError, match="finds no GPU"):
        make_vec("jump-runner-1", 2, device="cuda")


def assert_equal_values(on_gpu, on_cpu):
    if isinstance(on_cpu, dict):
        for key in on_cpu:
            assert_equal_values(on_gpu[key], on_cpu[key])
        assert not any(on_gpu[key].any() for key in on_gpu.keys() - on_cpu.keys() if key.startswith("_"))
    elif isinstance(on_cpu, tuple | list):
        for pair in zip(on_gpu, on_cpu, strict=True):
            assert_equal_values(*pair)
    else:
        assert on_gpu.is_cuda
        np.testing.assert_array_equal(to_numpy(on_gpu), on_cpu)


@pytest.mark.cuda
@over(VARIANTS)
def test_environments_agree_exactly(env_id, options):
    for mode in AutoresetMode:
        gpu, cpu = (gym.make_vec(env_id, 131, device=d, autoreset_mode=mode, **options) for d in ("cuda", "cpu"))
        rng, ours, theirs = np.random.default_rng(0), [gpu.reset(seed=4)], [cpu.reset(seed=4)]
        for _ in range(150):
            actions = mostly_legal_actions(rng, cpu, {"action_mask": cpu.action_masks()})
            ours.append(gpu.step(torch.as_tensor(actions, device="cuda")))
            theirs.append(cpu.step(actions))
            if mode is AutoresetMode.DISABLED and theirs[-1][2].any():
                ours.append(gpu.reset(options={"reset_mask": ours[-1][2]}))
                theirs.append(cpu.reset(options={"reset_mask": theirs[-1][2]}))
        assert_equal_values(ours, theirs)


@pytest.mark.cuda
@over([variant for variant in VARIANTS if variant[1].get("observation") not in ("grid", "pixels")])
def test_rollouts_agree(env_id, options):
    game = neuro_envs.make_game(env_id, **options)
    network = network_for(game, (16,))
    population = np.random.default_rng(0).normal(size=(200, network.size))
    gpu, cpu = (rollout.Rollout(game, network, device)(population, 33, 5) for device in ("cuda", "cpu"))
    assert (np.array([to_numpy(result) for result in gpu]) == np.array(cpu)).all(0).mean() >= 0.999


@pytest.mark.cuda
def test_a_given_course_and_an_action_out_of_range_work_on_the_gpu():
    gpu, cpu = make_vec("jump-runner-3", 2, device="cuda"), make_vec("jump-runner-3", 2)
    assert_equal_values(*(envs.reset(seed=0, options={"course": [*FLAT, 30]}) for envs in (gpu, cpu)))
    for _ in range(120):
        assert_equal_values(gpu.step(torch.tensor([7, -1], device="cuda")), cpu.step([0, 0]))


@pytest.mark.cuda
def test_a_step_can_be_captured_in_a_cuda_graph():
    gpu, cpu = make_vec("jump-runner-3", 64, device="cuda"), make_vec("jump-runner-3", 64)
    gpu.reset(seed=0)
    cpu.reset(seed=0)
    actions, graph = torch.ones(64, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = gpu.step(actions)
    for _ in range(100):
        graph.replay()
        assert_equal_values(result[:4], cpu.step(np.ones(64, int))[:4])
