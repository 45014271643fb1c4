"""Ray, on a cluster of two nodes on this machine."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import ray
from ray.cluster_utils import Cluster

import neuro_agents as na
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.runs.api import run_to_end
from neuro_agents.runs.cluster import connected
from neuro_agents.runs.training import Training
from neuro_envs import UsageError

SETTINGS = {"generations": 6, "population": 31, "validation_episodes": 100}


@pytest.fixture
def two_nodes(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps every process on 127.0.0.1
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests would starve the workers
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 2**27}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    yield cluster
    cluster.shutdown()


def course_of(run):
    return [replace(record, seconds=0) for record in run.history], run.agent.weights.tolist()


@pytest.mark.slow
def test_two_workers_give_the_local_result_even_if_one_is_killed(two_nodes):
    job = plan_job("jump-runner-4", device="cpu", settings=SETTINGS)
    with connected(None, two_nodes.address, "cpu") as cluster:
        training = Training(replace(job, cluster=cluster))

        def whereabouts():
            ask = training.trainer.problem._map
            return list(ask(lambda _: (os.getpid(), ray.get_runtime_context().get_node_id()), [(), ()]))

        (victim, one_node), (_, other_node) = whereabouts()
        run = run_to_end(
            training,
            lambda record: record.generation == 3 and os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM)),
        )
        assert one_node != other_node
        assert victim not in dict(whereabouts())
    assert course_of(run) == course_of(na.train("jump-runner-4", device="cpu", **SETTINGS))
    assert not ray.is_initialized()


@pytest.mark.slow
def test_a_lost_machine_ends_the_run_with_the_cause_and_it_resumes(two_nodes, tmp_path):
    def pull_the_plug(record):
        if record.generation == 3:
            two_nodes.remove_node(*two_nodes.worker_nodes)

    common = {"device": "cpu", "out": tmp_path, **SETTINGS}
    with pytest.raises(UsageError, match="the cluster has 1"):
        na.train("jump-runner-4", ray_address=two_nodes.address, on_progress=pull_the_plug, **common)
    resumed = na.train("jump-runner-4", resume=True, **common)
    assert course_of(resumed) == course_of(na.train("jump-runner-4", device="cpu", **SETTINGS))


@pytest.mark.slow
@pytest.mark.parametrize(("env", "algo", "workers"), [("CartPole-v1", "pgpe", 2), ("dots-and-boxes", "ga", 1)])
def test_a_cluster_of_its_own_gives_the_local_result(env, algo, workers):
    settings = SETTINGS | {"population": 30, "device": "cpu"}
    assert course_of(na.train(env, algo, workers=workers, **settings)) == course_of(na.train(env, algo, **settings))


@pytest.mark.slow
def test_compare_spreads_its_runs(two_nodes, tmp_path):
    common = {"algos": ["ga"], "seeds": 2, "device": "cpu", **SETTINGS}
    spread = na.compare("jump-runner-4", out=tmp_path / "a", ray_address=two_nodes.address, **common)
    local = na.compare("jump-runner-4", out=tmp_path / "b", **common)
    assert [entry.test for entry in spread.entries] == [entry.test for entry in local.entries]
    assert (na.load(tmp_path / "a/ga-1").weights == na.load(tmp_path / "b/ga-1").weights).all()


def test_without_the_flags_ray_is_never_started():
    code = (
        "import neuro_agents as na, ray; ray.init = None; print(len(na.train('jump-runner-4', generations=2).history))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2\n"


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"workers": 0}, "workers must be"),
        ({"workers": 1000}, "too many"),
        ({"algo": "ppo", "workers": 2}, "no population"),
        ({"ray_address": "127.0.0.1"}, "HOST:PORT"),
    ],
)
def test_a_mistake_starts_no_cluster(more, cause):
    with pytest.raises(UsageError, match=cause):
        na.train("jump-runner-1", **more)
