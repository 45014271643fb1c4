"""Stopping loses nothing, and a resumed run equals a straight one."""

import json
import random
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import neuro_agents as na
from neuro_agents.runs.folder import RunFolder

EVOLUTION = {"population": 16, "episodes": 2, "hidden": 4}
RL = {"envs": 4, "generation_steps": 8, "batch_size": 16}
DQN = RL | {"memory": 80, "target_steps": 20}
BOXES = {"env_kwargs": {"rows": 3, "cols": 3}, "filters": 4, "depth": 1, "games": 8}
NO_GOAL = {"goal_success": None, "goal_return": None, "goal_losses": None}
RUNS = {
    **{algo: ("jump-runner-4", algo, EVOLUTION) for algo in ("ga", "pgpe", "snes", "cmaes", "random")},
    "diagonal cmaes": ("jump-runner-4", "cmaes", EVOLUTION | {"hidden": 200}),
    "classic": ("jump-runner-4", "classic", {}),
    "pso": ("jump-runner-4", "pso", {"start": "jump-runner-3", "population": 4, "episodes": 2}),
    "ppo": ("jump-runner-4", "ppo", RL),
    "ppo with masks": ("tic-tac-toe", "ppo", RL),
    "ppo, continuous": ("Pendulum-v1", "ppo", RL | {"validation_episodes": 2}),
    "ppo with dropout": ("CartPole-v1", "ppo", RL | {"policy": "dropout"}),
    "dqn": ("tic-tac-toe", "dqn", DQN),
    "dqn, foreign": ("FrozenLake-v1", "dqn", DQN),
    "q-learning": ("tic-tac-toe", "q-learning", {"envs": 16, "generation_steps": 3}),
    "imitation": ("dots-and-boxes", "imitation", BOXES),
    "self-play": ("dots-and-boxes", "self-play", BOXES | {"think": 0.01, "effort": 100, "searched": 0.5}),
    "value-iteration": ("dots-and-boxes", "value-iteration", BOXES | {"env_kwargs": {}, "boards": [], "think": 0.01}),
}


def arguments_of(name):
    env, algo, settings = RUNS[name]
    arguments = {"env": env, "algo": algo, "device": "cpu", "validation_episodes": 20, "validate_every": 4}
    if "policy" in settings:
        torch.manual_seed(0)
        settings = settings | {"policy": nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.1), nn.Linear(4, 2))}
    return arguments | NO_GOAL | settings


def untimed(history):
    return [replace(record, seconds=0) for record in history]


def tensors_of(agent):
    return {name: tensor.tolist() for name, tensor in agent.policy.tensors(agent.weights).items()}


def stop_at(generation):
    def on_progress(record):
        if record.generation == generation:
            raise KeyboardInterrupt

    return on_progress


@pytest.fixture(autouse=True)
def _no_test_games(monkeypatch):
    """A run's closing test is not the subject here, and takes a searching agent seconds."""
    monkeypatch.setattr("neuro_agents.evaluation.api.default_episodes", lambda agent: 1)


@pytest.mark.parametrize("name", RUNS)
def test_a_resumed_run_equals_a_straight_one(name, tmp_path):
    arguments = arguments_of(name)
    straight = na.train(**arguments, generations=7)
    for generation in (3, 6):
        with pytest.raises(KeyboardInterrupt):
            na.train(**arguments, generations=7, out=tmp_path, resume=generation > 3, on_progress=stop_at(generation))
    resumed = na.train(arguments["env"], policy=arguments.get("policy"), out=tmp_path, resume=True)
    assert untimed(resumed.history) == untimed(straight.history)
    assert RunFolder(tmp_path).read_log() == resumed.history
    assert list(map(tensors_of, resumed.top)) == list(map(tensors_of, straight.top))


@pytest.mark.parametrize("name", ["snes", "ppo"])
def test_ctrl_c_saves_what_a_limit_does_and_a_raised_limit_leaves_no_trace(name, tmp_path):
    arguments = arguments_of(name) | {"validate_every": 50, "keep": 2}
    limited = na.train(**arguments, generations=6, out=tmp_path / "limited")
    with pytest.raises(KeyboardInterrupt):
        na.train(**arguments, generations=9, out=tmp_path / "stopped", on_progress=stop_at(6))
    for file, agent in zip(["model", "top-2"], limited.top, strict=True):
        assert tensors_of(na.load(tmp_path / "stopped" / f"{file}.safetensors")) == tensors_of(agent)
    straight = na.train(**arguments, generations=9)
    resumed = na.train(**arguments, generations=9, out=tmp_path / "limited", resume=True)
    assert untimed(resumed.history) == untimed(straight.history)
    assert list(map(tensors_of, resumed.top)) == list(map(tensors_of, straight.top))


def test_stopped_imitation_saves_its_latest_network(tmp_path):
    arguments = arguments_of("imitation") | {"validate_every": 50, "generations": 9}
    with pytest.raises(KeyboardInterrupt):
        na.train(**arguments, out=tmp_path, on_progress=stop_at(3))
    np.testing.assert_array_equal(na.load(tmp_path).weights, RunFolder(tmp_path).read_checkpoint()[0]["weights"])


def test_ctrl_c_while_dqn_overwrites_its_memory_resumes_exactly(tmp_path, monkeypatch):
    from stable_baselines3 import DQN

    arguments = arguments_of("dqn") | {"generations": 7}
    straight = na.train(**arguments)
    train = DQN.train

    def interrupted(model, **options):
        if model.num_timesteps == 4 * 8 * 4 + 4 * 5:
            raise KeyboardInterrupt
        train(model, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DQN, "train", interrupted)
        na.train(**arguments, out=tmp_path / "resumed")
    na.train(**arguments, out=tmp_path / "resumed", resume=True)
    na.train(**arguments, out=tmp_path / "straight")
    assert len(straight.history) == 7
    np.testing.assert_equal(*(RunFolder(tmp_path / name).read_checkpoint()[0] for name in ("resumed", "straight")))


@pytest.mark.parametrize("algo", ["ga", "ppo", "dqn"])
def test_training_leaves_the_callers_generators_and_cudnn_alone(algo, monkeypatch):
    def draws():
        return random.random(), np.random.random(), torch.rand(1).item()

    def seed():
        random.seed(5)
        np.random.seed(5)
        torch.manual_seed(5)

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    seed()
    expected = [draws() for _ in range(3)]
    seed()
    seen = []
    na.train(**arguments_of(algo), generations=2, on_progress=lambda _: seen.append(draws()))
    assert [*seen, draws()] == expected
    assert (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic) == (True, False)


def test_another_start_or_opponent_is_refused_by_name(run, tmp_path):
    small = "--generations 1 --population 4 --set validation_episodes=16"
    assert run(f"finetune jump-runner-3 --out tuned {small}")[0] == 0
    for other in ("jump-runner-2", "jump-runner-3-ppo"):
        status, _, error = run(f"finetune {other} --env jump-runner-3 --out tuned --resume --generations 2")
        assert (status, "has start 'model " in error) == (2, True)
    assert run("finetune jump-runner-3 --out tuned --resume --generations 2")[0] == 0

    assert run(f"train tic-tac-toe --env-arg opponent=tic-tac-toe --set episodes=4 --out duel {small}")[0] == 0
    for change, cause in [
        ("--env-arg opponent=tic-tac-toe-ppo", "has opponent 'model "),
        ("--env-arg opponent=random", "not 'random'"),
        ("--start tic-tac-toe", "has start None"),
    ]:
        status, _, error = run(f"train tic-tac-toe --out duel --resume {change}")
        assert (status, cause in error) == (2, True)
    assert run("train tic-tac-toe --out duel --resume --generations 2")[0] == 0


class Slow(gym.Wrapper):
    """CartPole, on a clock that each step moves on by a millisecond."""

    now = 0.0

    def __init__(self):
        super().__init__(gym.make("CartPole-v1").unwrapped)

    def step(self, action):
        Slow.now += 1e-3
        return self.env.step(action)


gym.register("Slow-v0", lambda: Slow(), max_episode_steps=50)


@pytest.mark.parametrize(
    ("algo", "settings", "generations"),
    [
        ("ga", {"population": 1000}, 1),
        ("ppo", {"generation_steps": 2000}, 1),
        ("ga", {"population": 40, "validation_episodes": 4, "hidden": []}, 1),
    ],
)
def test_a_time_limit_holds_within_a_generation(algo, settings, generations, tmp_path, monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith("neuro_agents") and hasattr(module, "perf_counter"):
            monkeypatch.setattr(module, "perf_counter", lambda: Slow.now)
    run = na.train("Slow-v0", algo, time_limit=8, out=tmp_path, **settings)
    assert (run.stopped_by, len(run.history)) == ("time_limit", generations)
    assert 8 <= run.seconds < 10
    assert run.history[-1].steps > 0
    assert na.load(tmp_path).weights.any()
    assert na.train("Slow-v0", out=tmp_path, resume=True, time_limit=0.1).stopped_by == "time_limit"


@pytest.mark.slow
def test_a_closed_pipe_and_a_narrow_encoding_do_not_end_a_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    line = "train jump-runner-4 --population 8 --generations 3 --set validation_episodes=16 --out läuft-运行"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "neuro_agents", *line.split()], cwd=tmp_path, **pipes) as process:
        process.stderr.close()
        assert rb"-\u8fd0\u884c: " in process.stdout.read()
    assert process.returncode == 0
    assert json.loads((tmp_path / "läuft-运行" / "result.json").read_text())["generations"] == 3


@pytest.mark.skipif(sys.platform == "win32", reason="quotes for a POSIX shell, and sends a signal")
@pytest.mark.parametrize("command", ["train", "compare"])
def test_a_request_to_terminate_says_how_to_go_on(command, tmp_path, monkeypatch, capsys):
    from neuro_agents.cli import main, progress

    monkeypatch.setattr(progress, "describe", lambda record: signal.raise_signal(signal.SIGTERM) or time.sleep(1))
    before = signal.signal(signal.SIGTERM, lambda *_: pytest.fail("the command did not handle it"))
    with pytest.raises(SystemExit, match="130"):
        main([command, "jump-runner-4", "--out", str(tmp_path / "my run"), "--device", "cpu"])
    signal.signal(signal.SIGTERM, before)
    assert shlex.split(capsys.readouterr().err.partition(" with ")[2]) == [
        "--out",
        str(tmp_path / "my run"),
        "--resume",
    ]
    assert list(tmp_path.rglob("checkpoint.safetensors"))


def test_a_model_file_that_is_held_open_does_not_end_the_run(tmp_path, monkeypatch):
    from neuro_agents.runs import loop, training

    refusals = [PermissionError("in use")] * 2
    save = training.save

    def held_open(*args, **options):
        if refusals and (tmp_path / "model.safetensors").exists():
            raise refusals.pop()
        save(*args, **options)

    monkeypatch.setattr(training, "save", held_open)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "SAVING_SHARE", np.inf)
    run = na.train(**arguments_of("ga"), generations=5, out=tmp_path)
    assert not refusals
    assert tensors_of(na.load(tmp_path)) == tensors_of(run.agent)
