"""Kills, full disks and the like."""

import errno
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import neuro_agents as na

SMALL = {"device": "cpu", "population": 8, "hidden": 2, "validation_episodes": 50}
LINE = "train jump-runner-4 --device cpu --population 8 --hidden 2 --set validation_episodes=50 --out run"


def bests(history):
    return [record.best for record in history]


def test_a_full_disk_is_named_and_the_run_resumes_when_there_is_room(run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run(f"{LINE} --generations 2")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        status, _, error = run(f"{LINE} --generations 5 --resume")
    assert (status, error.count("\n")) == (2, 1)
    assert "No space left" in error
    resumed = na.train("jump-runner-4", out="run", resume=True, generations=5)
    assert bests(resumed.history) == bests(na.train("jump-runner-4", generations=5, **SMALL).history)


def test_running_out_of_gpu_memory_is_one_line(run, monkeypatch):
    def exhausted(*args):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 80 GiB")

    monkeypatch.setattr(na.Problem, "score", exhausted)
    status, _, error = run(LINE)
    assert (status, error.count("\n")) == (2, 1)
    assert "use a smaller population" in error


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("line", ["train tic-tac-toe", "finetune tic-tac-toe", "evaluate tic-tac-toe"])
def test_cuda_without_a_gpu_is_one_line(run, line):
    status, _, error = run(f"{line} --device cuda")
    assert (status, error.count("\n")) == (2, 1)
    assert "finds no GPU" in error


def test_a_kill_before_the_first_checkpoint_does_not_lose_the_start(tmp_path):
    na.fine_tune("jump-runner-4", out=tmp_path, generations=1, population=4, validation_episodes=16)
    (tmp_path / "checkpoint.safetensors").rename(tmp_path / ".checkpoint-0123abcd.safetensors")
    assert na.train("jump-runner-4", out=tmp_path, resume=True).history[-1].validation_success > 0.9
    assert not list(tmp_path.glob(".check*"))


# A child that has loaded everything forks each victim, which saves after every generation.
VICTIMS = """
import os, sys, neuro_agents as na, neuro_agents.runs.loop as loop, json
loop.CHECKPOINT_SECONDS, settings = 0, json.loads(sys.argv[1])
na.train("jump-runner-4", **settings | {"generations": 1})
for folder in sys.stdin:
    if not (pid := os.fork()):
        print(os.getpid(), flush=True)
        na.train("jump-runner-4", out=folder.strip(), **settings)
        os._exit(0)
    print(os.waitpid(pid, 0)[1], flush=True)
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="it forks")
@pytest.mark.parametrize("more", [{"algo": "ga"}, {"algo": "pso", "start": "jump-runner-3"}], ids=["ga", "pso"])
def test_twenty_kills_at_random_moments_each_leave_a_run_that_resumes_to_the_same_result(more, tmp_path):
    settings = {"device": "cpu", "population": 16, "generations": 150, "validation_episodes": 200, **more}
    whole, rng, cut_at = na.train("jump-runner-4", **settings), np.random.default_rng(0), set()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", VICTIMS, json.dumps(settings)], **pipes) as parent:
        for folder in (tmp_path / str(number) for number in range(20)):
            print(folder, file=parent.stdin, flush=True)
            victim = int(parent.stdout.readline())
            while not (folder / "run.json").exists():
                time.sleep(0.001)
            time.sleep(rng.random() * whole.seconds)
            os.kill(victim, 9)
            assert parent.stdout.readline() == "9\n"
            cut_at.add(sum(path.stat().st_size for path in folder.glob("log.jsonl")))
            resumed = na.train("jump-runner-4", out=folder, resume=True, **settings)
            assert bests(resumed.history) == bests(whole.history)
            assert [top.weights.tolist() for top in resumed.top] == [top.weights.tolist() for top in whole.top]
    assert len(cut_at) > 5
