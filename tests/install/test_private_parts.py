"""One test for each use of a library's private parts. When one fails after an upgrade, it names what has moved.

A private method that we override is the worst case: if the library stops calling it, nothing raises.
"""

import inspect
import subprocess
import sys
from unittest.mock import patch

import gymnasium as gym
import numba
import numpy as np
import pytest
import ray
import torch
from evotorch import Problem
from evotorch.algorithms import SNES, SearchAlgorithm
from evotorch.operators import CopyingOperator
from gymnasium.vector.utils import batch_space
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.callconv import CPUCallConv
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy

from neuro_agents.runs import cluster
from neuro_envs.backends import compiler, simd
from neuro_envs.backends import memory as views
from neuro_envs.backends.compiler import Compiled, cpu_rule
from neuro_envs.backends.cpu import CpuKernel
from neuro_envs.backends.disk_cache import cached_binary
from neuro_envs.core.vector import batched_box


def spy(owner, name):
    """Counts the calls of a method, which still does its work. It raises if there is no such method."""
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.usefixtures("empty_cache")
class TestNumbaAndLlvmlite:
    @pytest.mark.parametrize("hook", ["_optimize_final_module", "_finalize_final_module", "get_pointer_to_function"])
    def test_a_rule_is_compiled_through_our_code_library(self, hook):
        double = cpu_rule(lambda x: 2 * x)
        with spy(compiler._RuleLibrary, hook) as called:
            assert Compiled(lambda x: double(x) + 1).call(3) == 7
        assert called.called

    def test_a_dispatcher_loads_from_the_cache_that_we_give_it(self):
        kernels = [Compiled(lambda x: x + 1) for _ in range(2)]
        assert [kernel.call(1) for kernel in kernels] == [2, 2]
        assert [len(kernel._dispatcher.stats.cache_hits) for kernel in kernels] == [0, 1]

    @pytest.mark.parametrize(
        ("owner", "hook"),
        [
            (FunctionCache, "_index_key"),
            (IndexDataCacheFile, "_open_for_write"),
            (IndexDataCacheFile, "_load_index"),
            (IndexDataCacheFile, "_load_data"),
        ],
    )
    def test_the_cache_calls_the_methods_that_we_override(self, owner, hook):
        with spy(owner, hook) as called:
            for _ in range(2):
                numba.njit(cache=True)(lambda x: x + 1)(1)
        assert called.called

    def test_cached_code_loads_and_runs_in_a_process_that_has_compiled_nothing(self, tmp_path):
        (tmp_path / "main.py").write_text(
            "import math, sys\n"
            "from neuro_envs.backends.compiler import Compiled\n"
            "print(Compiled(lambda x: math.exp(x) ** x).call(0.0), 'numba.np.linalg' in sys.modules)"
        )
        outputs = [subprocess.check_output([sys.executable, tmp_path / "main.py"], text=True) for _ in range(2)]
        assert [output.split() for output in outputs] == [["1.0", "True"], ["1.0", "False"]]

    def test_reference_counts_can_be_switched_off(self):
        with pytest.raises(Exception, match="NRT"):
            Compiled(lambda size: np.zeros(size).sum()).call(3)

    def test_the_compilers_flags_mark_a_rules_arguments_as_not_overlapping(self):
        first = compiler.no_alias_rule(lambda values: values[0])
        with spy(CPUCallConv, "decorate_function") as called:
            assert Compiled(lambda values: first(values)).call(np.ones(1)) == 1
        assert any(call.kwargs.get("noalias") for call in called.call_args_list)

    def test_the_caches_files_hold_any_bytes(self):
        built = iter([b"first", b"second"])
        assert [cached_binary(lambda: next(built)) for _ in range(2)] == [b"first", b"first"]

    def test_the_switch_for_vectorising_straight_code_exists(self):
        assert numba.config.SLP_VECTORIZE in (0, 1)

    def test_an_intrinsic_shows_its_definition_to_the_fingerprint(self):
        assert inspect.isfunction(views.row_of._defn)

    def test_an_array_can_be_built_over_memory_of_our_choice(self):
        def last_of_row(matrix):
            scratch = views.stack_array(2, np.int64)
            scratch[1] = views.row_of(matrix, 1, 3)[2]
            return scratch[1]

        assert Compiled(last_of_row).call(np.arange(6)) == 5

    def test_words_can_be_viewed_as_a_record(self):
        as_state = views.state_view(np.dtype([("first", np.int64), ("second", np.int64)]))
        assert Compiled(lambda words: as_state(words).second).call(np.array([4, 9])) == 9

    def test_a_type_of_our_own_becomes_llvm_vectors(self):
        def sum_of_squares(values):
            vector = simd.load(values, 0, 4)
            return simd.total(vector * vector)

        assert Compiled(sum_of_squares).call(np.arange(4, dtype=np.float32)) == 14

    def test_llvm_knows_our_name_for_prefetching(self):
        assert Compiled(lambda table: views.prefetch(table, 0)).call(np.zeros(1)) is None

    def test_threads_can_call_a_compiled_loop_by_its_address(self):
        @cpu_rule
        def square(i, args):
            args[0][i] = i * i

        squares = np.zeros(100_000, np.int64)
        CpuKernel(square)(len(squares), squares)
        assert (squares == np.arange(len(squares)) ** 2).all()


@pytest.mark.usefixtures("empty_cache")
class TestNumbaCudaMlir:
    def test_its_tools_tell_the_toolkits_version(self):
        tools = pytest.importorskip("numba_cuda_mlir.tools")
        assert tools.get_cuda_runtime_version() >= (13, 0)

    def test_a_variable_can_stand_for_a_local_array(self, monkeypatch):
        tools = pytest.importorskip("numba_cuda_mlir.tools")
        monkeypatch.setattr(tools, "get_gpu_compute_capability", lambda kind=str: (9, 0) if kind is tuple else "sm_90")
        from neuro_envs.backends import cuda

        scratch = cuda.PRIMITIVES.scratch

        def body(i, args):
            local = scratch(4, np.int64)
            local[i & 3] = i
            args[0][i] = local[i & 3]

        assert cuda.compile_kernel(body, (torch.zeros(4, dtype=torch.int64),)).startswith(b"\x7fELF")


class TestTorch:
    def test_a_module_lists_its_hooks(self):
        layer = torch.nn.Linear(1, 1)
        assert not layer._forward_hooks
        assert not layer._forward_pre_hooks
        layer.register_forward_hook(print)
        layer.register_forward_pre_hook(print)
        assert len(layer._forward_hooks) == len(layer._forward_pre_hooks) == 1

    def test_distributions_show_whether_they_check_their_arguments(self):
        distribution = torch.distributions.Distribution
        with patch.object(distribution, "_validate_args", True):
            distribution.set_default_validate_args(False)
            assert distribution._validate_args is False

    @pytest.mark.skipif(torch.version.cuda is None, reason="a CPU build of torch")
    def test_the_current_stream_is_given_as_an_address(self):
        assert callable(torch._C._cuda_getCurrentRawStream)
        if torch.cuda.is_available():
            assert torch._C._cuda_getCurrentRawStream(0) == torch.cuda.current_stream(0).cuda_stream


class TestGymnasium:
    def test_a_box_takes_the_shape_that_we_set(self):
        single = gym.spaces.Box(0, 1, (3,))
        ours = batched_box(single, 5)
        assert ours == batch_space(single, 5)
        assert ours.sample().shape == (5, 3)

    @pytest.mark.parametrize("kind", [gym.Env, gym.vector.VectorEnv])
    def test_an_environment_keeps_its_generator_and_seed_where_we_set_them(self, kind):
        env = kind()
        env._np_random = generator = np.random.default_rng(7)
        env._np_random_seed = 7
        assert (env.np_random, env.np_random_seed) == (generator, 7)
        env.np_random = np.random.default_rng()
        assert env._np_random_seed == -1

    def test_a_space_keeps_its_generator_where_we_look(self):
        space = gym.spaces.Discrete(2)
        assert space._np_random is None
        assert space.np_random is space._np_random


class TestRay:
    def test_a_switch_keeps_it_on_the_loopback_address(self):
        with cluster._on_loopback():
            assert ray.util.get_node_ip_address() == "127.0.0.1"


class TestEvoTorch:
    @pytest.fixture
    def problem(self):
        return Problem("max", lambda genes: genes.sum(), solution_length=2, initial_bounds=(0, 1))

    def test_a_problem_makes_solutions_with_fill(self, problem):
        with spy(Problem, "_fill") as called:
            problem.generate_batch(2)
        assert called.called

    def test_a_problem_scores_solutions_with_evaluate_batch(self, problem):
        with spy(Problem, "_evaluate_batch") as called:
            problem.evaluate(problem.generate_batch(2))
        assert called.called

    def test_an_operator_is_its_do(self, problem):
        result = problem.generate_batch(2)

        class Constant(CopyingOperator):
            def _do(self, batch):
                return result

        assert Constant(problem)(problem.generate_batch(2)) is result

    def test_an_algorithm_is_its_step(self, problem):
        with patch.object(SearchAlgorithm, "_step") as called:
            SearchAlgorithm(problem).step()
        assert called.called

    def test_a_gaussian_strategy_goes_on_from_the_distribution_and_population_that_we_set(self, problem):
        first, second = (SNES(problem, stdev_init=1, popsize=8) for _ in range(2))
        first.step()
        second._distribution = first._distribution.modified_copy(sigma=first._distribution.sigma)
        second._population = first.population.clone()
        second._first_iter = False
        first.step()
        second.step()
        assert torch.equal(first.status["center"], second.status["center"])

    def test_an_algorithm_counts_its_steps_where_we_set_them(self, problem):
        algorithm = SearchAlgorithm(problem)
        algorithm._steps_count = 7
        assert algorithm.step_count == 7


class TestStableBaselines3:
    def test_dqn_chooses_with_sample_action_for_its_last_obs(self):
        model = DQN("MlpPolicy", "CartPole-v1", buffer_size=10, train_freq=1, device="cpu")
        with patch.object(DQN, "_sample_action", return_value=(np.ones(1, int), np.ones(1, int))):
            model.learn(3)
        assert model.replay_buffer.actions[:3].all()
        assert (model._last_obs == model.replay_buffer.next_observations[2]).all()

    @pytest.mark.parametrize("kind", [ActorCriticPolicy, MaskableActorCriticPolicy])
    def test_ppo_builds_its_networks_with_build_mlp_extractor(self, kind):
        with spy(kind, "_build_mlp_extractor") as called:
            kind(gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2), lambda _: 0.1)
        assert called.called

    def test_an_algorithm_wraps_its_environment_with_wrap_env(self):
        envs = make_vec_env("CartPole-v1", 1)
        with patch.object(DQN, "_wrap_env", return_value=envs):
            assert DQN("MlpPolicy", "CartPole-v1", buffer_size=10, device="cpu").env is envs

    def test_learning_goes_on_from_the_observation_and_the_count_of_calls_that_we_set(self):
        model = DQN("MlpPolicy", "CartPole-v1", buffer_size=10, train_freq=1, device="cpu")
        model.env.reset()
        model._last_obs = np.full((1, 4), 0.5, np.float32)
        model._n_calls = 7
        model.learn(1, reset_num_timesteps=False)
        assert (model.replay_buffer.observations[0] == 0.5).all()
        assert model._n_calls == 8

    def test_a_vec_env_keeps_seeds_and_options_for_the_next_reset(self):
        envs = make_vec_env("CartPole-v1", 2)
        envs.seed(5)
        envs.set_options({"low": 0})
        assert (envs._seeds, envs._options) == ([5, 6], [{"low": 0}] * 2)
        envs._reset_seeds()
        envs._reset_options()
        assert (envs._seeds, envs._options) == ([None, None], [{}, {}])

    def test_a_vec_env_spells_out_indices(self):
        envs = make_vec_env("CartPole-v1", 2)
        assert [list(envs._get_indices(indices)) for indices in (None, 1, [0])] == [[0, 1], [1], [0]]
