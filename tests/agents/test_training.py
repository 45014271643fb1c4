"""The loop, the trainers, and resuming."""

import json
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import neuro_agents as na
import neuro_envs
from neuro_agents.common.seeds import derive
from neuro_agents.runs.folder import RunFolder
from neuro_envs import UsageError

SMALL = {"population": 16, "episodes": 2, "validation_episodes": 50, "device": "cpu"}


def course_of(run):
    return [(p.generation, p.steps, p.best, p.mean, p.validation_return) for p in run.history]


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_defaults_solve_the_first_three_levels(level):
    run = na.evolve(f"jump-runner-{level}", seed=0, device="cpu")
    assert run.solved
    assert run.test.episodes == 10_000
    assert run.test.success_rate >= 0.999


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        *(("ga", {"crossover": kind}) for kind in ("one-point", "uniform", "sbx")),
        *((algo, {}) for algo in ("pgpe", "snes", "cmaes")),
    ],
)
def test_every_algorithm_improves_its_population(algo, settings):
    run = na.train(
        "jump-runner-3", algo, generations=35, goal_success=None, **SMALL | settings | {"population": 128, "hidden": 16}
    )
    assert run.stopped_by == "generations"
    assert run.history[-1].mean > 1.5 * run.history[0].mean
    assert (np.diff([p.validation_return for p in run.history]) >= 0).all()


def test_classic_stops_when_a_network_passes_its_course():
    run = na.train("jump-runner-1", "classic", device="cpu")
    assert (run.stopped_by, run.history[-1].best) == ("finished", 1)
    assert run.agent.policy.size == 8 * 40 + 40 * 2
    assert run.agent.env_kwargs == {"observation": "classic", "frame_skip": 2}


def test_a_seed_fixes_the_run_and_seeds_share_no_episodes():
    first, again, other = (na.evolve("jump-runner-4", seed=seed, generations=3, **SMALL) for seed in (1, 1, 2))
    assert course_of(first) == course_of(again) != course_of(other)
    seeds = sorted(derive(seed, purpose) for seed in range(100) for purpose in ("training", "validation", "test"))
    assert np.diff(seeds).min() > 10**9


@pytest.mark.parametrize(("limit", "value"), [("generations", 2), ("time_limit", 1e-9), ("step_limit", 1)])
def test_a_limit_stops_the_run(limit, value):
    run = na.evolve("jump-runner-4", **{limit: value}, **SMALL)
    assert (run.stopped_by, len(run.history)) == (limit, 2 if limit == "generations" else 1)


def test_going_on_from_a_model_is_never_worse_in_validation():
    run = na.evolve("jump-runner-3", start="jump-runner-3", generations=1, **SMALL)
    assert run.history[0].validation_success == 1


@pytest.mark.parametrize(("algo", "rematches"), [("ga", 0), ("ga", 0.5), ("classic", 0), ("random", 0)])
def test_ctrl_c_in_the_middle_of_a_generation_resumes_exactly(algo, rematches, tmp_path, monkeypatch):
    from neuro_agents import Problem

    settings = SMALL | {"generations": 12, "rematches": rematches}
    whole, evaluate = na.train("jump-runner-4", algo, **settings), Problem._evaluate_batch

    def interrupted(problem, batch):
        evaluate(problem, batch)
        if problem.rounds == 7:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Problem, "_evaluate_batch", interrupted)
        na.train("jump-runner-4", algo, out=tmp_path, **settings)
    assert na.load(tmp_path).about["progress"]["generation"] == 6
    resumed = na.train("jump-runner-4", out=tmp_path, resume=True)
    assert course_of(resumed) == course_of(whole)
    assert RunFolder(tmp_path).read_log() == resumed.history
    np.testing.assert_array_equal(na.load(tmp_path).weights, whole.agent.weights)


@pytest.mark.slow
def test_a_killed_process_resumes_exactly(tmp_path):
    code = f"import neuro_agents as na; na.evolve('jump-runner-4', generations=10**6, out={str(tmp_path)!r}, **{SMALL})"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while process.poll() is None and len(RunFolder(tmp_path).read_log()) < 20:
            time.sleep(0.01)
        with pytest.raises(UsageError, match="another run is using"):
            na.evolve("jump-runner-4", out=tmp_path, resume=True)
        process.kill()
    total = len(RunFolder(tmp_path).read_log()) + 5
    resumed = na.evolve("jump-runner-4", out=tmp_path, resume=True, generations=total)
    assert course_of(resumed) == course_of(na.evolve("jump-runner-4", generations=total, **SMALL))


def test_an_earlier_run_is_neither_overwritten_nor_resumed_as_something_else(tmp_path):
    na.evolve("jump-runner-4", generations=1, out=tmp_path, **SMALL)
    files = {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}
    for change, message in [
        ({}, "is not empty"),
        ({"resume": True, "seed": 5}, "has seed 0"),
        ({"resume": True, "population": 32}, "has population 16"),
        ({"resume": True, "algo": "snes"}, "has algo 'ga'"),
    ]:
        with pytest.raises(UsageError, match=message):
            na.evolve("jump-runner-4", out=tmp_path, **change)
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == files
    assert json.loads(files[tmp_path / "result.json"])["generations"] == 1


def test_a_run_against_a_function_resumes_only_with_it(tmp_path):
    options = {"opponent": lambda observations, masks: masks.argmax(1)}
    na.evolve("tic-tac-toe", generations=1, out=tmp_path, env_kwargs=options, **SMALL)
    with pytest.raises(UsageError, match="as its opponent: give it again"):
        na.evolve("tic-tac-toe", out=tmp_path, resume=True)
    assert len(na.evolve("tic-tac-toe", out=tmp_path, resume=True, generations=2, env_kwargs=options).history) == 2


def test_rematches_are_the_episodes_in_which_the_candidate_did_worst():
    from neuro_agents.algorithms.evolution.ga import GeneticTrainer
    from neuro_agents.algorithms.evolution.hard_cases import choose_round
    from neuro_agents.algorithms.planning import plan_job

    settings = {"population": 64, "episodes": 8, "rematches": 0.5}
    trainer = GeneticTrainer(plan_job("jump-runner-4", device="cpu", settings=settings))
    for _ in range(2):
        trainer.step()
    problem, (evaluator,) = trainer.problem, trainer.problem.evaluators
    seeds = choose_round(problem.job, evaluator, problem.candidate, 8, 1000).seeds
    scouted = evaluator.play(problem.candidate[None], 32 * 8, 1008).returns[0]
    assert seeds[4:].tolist() == [1004, 1005, 1006, 1007]
    assert sorted(scouted[seeds[:4] - 1008]) == sorted(scouted)[:4]


def test_an_id_can_name_the_module_that_registers_it():
    assert neuro_envs.resolve("neuro_envs:NeuroEnvs/TicTacToe-v0") == "NeuroEnvs/TicTacToe-v0"
    with pytest.raises(UsageError, match="cannot import no_such_module"):
        neuro_envs.resolve("no_such_module:Game-v0")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"population": 1}, "population: input should be greater than or equal to 4"),
        ({"population": 2**20, "hidden": 512}, "pass the limit"),
        ({"hidden": [0]}, "hidden.0"),
        ({"mutation_rate": float("nan")}, "mutation_rate"),
        ({"popsize": 9}, "'popsize' is unknown. Our name for it is 'population'; there are .*episodes"),
        ({"gamma": 0.9}, "a setting of ppo, fused-ppo, dqn, q-learning, where our name for it is 'discount'"),
        ({"populaton": 9}, "You may mean 'population'"),
        ({"algo": "magic"}, "algo must be one of ga"),
        ({"seed": -1}, "seed must be"),
        ({"resume": True}, "needs the run's folder"),
        ({"policy": nn.Linear(3, 2)}, r"cannot take observations of shape \(9,\)"),
        ({"policy": nn.Linear(9, 5)}, "needs 2 numbers"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        na.evolve("jump-runner-1", **arguments)


def test_cartpole_reaches_its_threshold():
    run = na.evolve("CartPole-v1")
    assert run.solved
    assert run.test.mean_return >= 475
    assert run.test.success_rate is None


class Aim(gym.Env):
    """Answer a number with its negative. A Dict observation, a bounded continuous action, and no step limit."""

    observation_space = gym.spaces.Dict(target=gym.spaces.Box(-1, 1), colour=gym.spaces.Discrete(3))
    action_space = gym.spaces.Box(-2, 2)

    def __init__(self, bonus=0.0):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"target": self.np_random.uniform(-1, 1, 1).astype(np.float32), "colour": 1}
        return self.seen, {}

    def step(self, action):
        assert action in self.action_space
        return self.seen, self.bonus - abs(float(action[0] + self.seen["target"][0])), True, False, {}


gym.register("Aim-v0", Aim, reward_threshold=-0.1)


def test_continuous_actions_and_structured_observations_evolve(tmp_path):
    assert na.evolve("Aim-v0", out=tmp_path, population=32, generations=200).solved
    action = na.load(tmp_path).act({"target": np.array([0.5], np.float32), "colour": 1})
    assert action == pytest.approx([-0.5], abs=0.3)


def test_a_nan_reward_is_named():
    with pytest.raises(UsageError, match="NaN or infinite"):
        na.evolve("Aim-v0", env_kwargs={"bonus": float("nan")}, population=4)


def test_a_foreign_environments_masks_are_obeyed():
    taxi = next(env_id for env_id in gym.registry if env_id.startswith("Taxi"))
    run = na.evolve(taxi, generations=1, population=4, episodes=1, validation_episodes=3)
    assert run.history[0].mean >= -200  # an illegal pick-up would cost 10 on top of a step's 1


class Recurrent(nn.Module):
    """Nothing that vmap can batch."""

    def __init__(self):
        super().__init__()
        self.cell, self.norm = nn.GRU(4, 2), nn.BatchNorm1d(4)

    def forward(self, x):
        return self.cell(self.norm(x)[None] if x.sum() < 1e9 else None)[0][0]


@pytest.mark.parametrize("build", [lambda: nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 2)), Recurrent])
def test_any_module_evolves_is_left_unchanged_and_loads_again(build, tmp_path):
    torch.manual_seed(0)
    module = build()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    run = na.evolve("CartPole-v1", policy=module, out=tmp_path, generations=4, **SMALL | {"validation_episodes": 8})
    assert run.history[-1].validation_return > 30
    torch.testing.assert_close(module.state_dict(), before)
    if build is Recurrent:  # it cannot be traced, so the file does not have its architecture
        with pytest.raises(UsageError, match=r"module=\.\.\."):
            na.load(tmp_path)
    np.testing.assert_array_equal(na.load(tmp_path, module=build()).weights, run.agent.weights)


@pytest.mark.parametrize("observation", ["grid", "pixels"])
def test_images_train_save_and_load(observation, tmp_path):
    options = {"observation": observation, "frame_skip": 4}
    run = na.evolve("jump-runner-1", env_kwargs=options, generations=2, **SMALL | {"validation_episodes": 4})
    na.save(run.agent, tmp_path / "model.safetensors")
    assert na.evaluate(na.load(tmp_path), 8) == na.evaluate(run.agent, 8)


@pytest.mark.cuda
@pytest.mark.parametrize("algo", ["ga", "classic", "pgpe", "snes", "cmaes"])
def test_training_on_the_gpu_resumes_and_keeps_its_population_there(algo, tmp_path):
    from neuro_agents.algorithms.planning import plan_job
    from neuro_agents.runs.training import Training

    settings = {"population": 64, "hidden": 16, "validation_episodes": 64}
    training = Training(plan_job("jump-runner-4", algo, device="cuda", settings=settings | {"generations": 6}))
    whole = [record.mean for record in training]
    assert training.trainer.search.population.values.is_cuda
    na.train("jump-runner-4", algo, device="cuda", out=tmp_path, generations=3, **settings)
    resumed = [record.mean for record in na.train("jump-runner-4", out=tmp_path, resume=True, generations=6).history]
    assert resumed == whole


@pytest.mark.cuda
def test_the_gpu_solves_level_3_and_takes_the_general_path():
    assert na.evolve("jump-runner-3", device="cuda").test.success_rate >= 0.999
    assert na.evolve("CartPole-v1", device="cuda").solved
    run = na.evolve("jump-runner-1", device="cuda", env_kwargs={"observation": "grid"}, generations=2)
    assert run.history[-1].steps > 0


@pytest.mark.slow
@pytest.mark.parametrize(("env", "options"), [("jump-runner-4", {}), ("jump-runner-1", {"observation": "grid"})])
def test_the_hard_tasks_reach_ninety_percent(env, options):
    assert na.evolve(env, env_kwargs=options).test.success_rate >= 0.9
