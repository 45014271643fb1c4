"""Worker processes give the run that one process gives, whatever the environment does, and none outlives it."""

import subprocess
import sys
import time
from concurrent.futures import wait

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import pendulum

import neuro_agents as na
from neuro_agents.common import processes
from neuro_agents.common.deadline import OutOfTimeError, time_allowed
from neuro_agents.evaluation import evaluator, workers

SETTINGS = {"generations": 3, "population": 10, "episodes": 3, "validation_episodes": 5}


@pytest.fixture
def train(monkeypatch):
    """Trains on so many cores, with workers that start at once. Returns the run's facts, and the workers' calls."""
    start = processes.ProcessPool.start
    note = workers.Workers.note
    play = workers.Workers.play
    started = []
    answered = []

    def recorded_start(self):
        start(self)
        started.extend(self._processes)

    def note_and_wait(self, *arguments):
        note(self, *arguments)
        wait(self._trials)

    def recorded_play(self, *arguments):
        episodes = play(self, *arguments)
        answered.append(episodes is not None)
        return episodes

    def call(env, cores, **more):
        monkeypatch.setattr(evaluator, "usable_cores", lambda: cores)
        run = na.evolve(env, **SETTINGS | more)
        history = [(record.steps, record.best, record.mean, record.validation_return) for record in run.history]
        return (history, run.agent.weights.tolist()), answered

    monkeypatch.setattr(workers, "WORTH_STARTING_SECONDS", 0)
    monkeypatch.setattr(processes.ProcessPool, "start", recorded_start)
    monkeypatch.setattr(workers.Workers, "note", note_and_wait)
    monkeypatch.setattr(workers.Workers, "play", recorded_play)
    yield call
    assert all(process.poll() is not None for process in started)


def register_walk(noise):
    """A class that no worker can import, under an id that only this process knows."""

    class Walk(gym.Env):
        observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
        action_space = gym.spaces.Box(-1, 1, (1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.place = self.np_random.normal(size=1).astype(np.float32)
            return self.place, {}

        def step(self, action):
            self.place = self.place + action + np.float32(noise(self))
            distance = abs(float(self.place[0]))
            return self.place, -distance, distance > 3, False, {"distance": distance}

    gym.registry.pop("Walk-v0", None)
    gym.register("Walk-v0", Walk, max_episode_steps=10, disable_env_checker=True)
    return lambda: gym.make("Walk-v0")


def test_workers_give_the_same_run_until_a_callback_changes_the_environment(train, caplog):
    size = [0.1]
    env = register_walk(lambda env: size[0] * env.np_random.normal())

    def harder(record):
        size[0] = 0.1 if record.generation != 2 else 1

    options = {"on_progress": harder, "fitness": lambda episodes: episodes.returns - episodes.stats["distance"]}
    alone, _ = train(env, 1, **options)
    together, answered = train(env, 2, **options)
    assert together == alone
    assert answered[:2] == [True, True]
    assert "a variable that the environment uses has changed" in caplog.text


def test_an_environment_that_draws_from_a_global_generator_stays_in_one_process(train, caplog):
    env = register_walk(lambda env: np.random.normal())
    assert train(env, 2) == (train(env, 1)[0], [False])
    assert "self.np_random" in caplog.text


def test_an_environment_that_cannot_be_pickled_stays_in_one_process(train, caplog):
    zeros = iter(lambda: 0, 1)
    numbers = (zero for zero in zeros)
    env = register_walk(lambda env: next(numbers))
    assert train(env, 2) == (train(env, 1)[0], [])
    assert "cannot be pickled" in caplog.text


def test_a_pool_reports_errors_and_deaths_and_does_not_wait_for_a_busy_worker():
    pool = processes.ProcessPool(2)
    pool.start()
    assert processes.result_of(pool.submit(print, "this must not reach the pipe")) is None
    with pytest.raises(processes.WorkerError, match="by zero"):
        processes.result_of(pool.submit(divmod, 1, 0))
    with pytest.raises(OutOfTimeError), time_allowed(0.1):
        processes.result_of(pool.submit(time.sleep, 1000))
    with pytest.raises(processes.WorkerError, match="died"):
        processes.result_of(pool.submit(sys.exit))
    pool.close()
    assert all(process.poll() is not None for process in pool._processes)


def test_workers_end_when_their_caller_is_killed():
    program = """
import os
from neuro_agents.common.processes import ProcessPool
pool = ProcessPool(1)
pool.start()
pool.submit(abs, 1).result()
os._exit(0)
"""
    # The worker shares the pipe for errors, so this returns only when it has ended too.
    assert not subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).stderr


def test_a_change_in_an_imported_module_reaches_the_run(train, caplog, monkeypatch):
    original = pendulum.angle_normalize

    def change(record):
        if record.generation == 2:
            monkeypatch.setattr(pendulum, "angle_normalize", lambda angle: 2 * original(angle))

    def run_on(cores):
        monkeypatch.setattr(pendulum, "angle_normalize", original)
        return train("Pendulum-v1", cores, env_kwargs={"max_episode_steps": 5}, on_progress=change, generations=4)

    (facts, answered), (alone, _) = run_on(2), run_on(1)
    assert facts == alone
    assert answered[-2:] == [True, False]
    assert "has changed" in caplog.text
