"""Benchmark: our particle swarm against EvoX's. EvoX is not a dependency: `pip install evox` first."""

import copy
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

import neuro_agents as na
from neuro_agents.fine_tuning.objective import Objective
from neuro_agents.fine_tuning.scoring import Data, Scorer
from neuro_agents.policies.modules import ModulePolicy
from scripts.benchmarks.measure import Row, duration, finish, reference_data, seconds_of
from scripts.examples import mnist

SEEDS = range(5, 10)  # the swarm's defaults were chosen on other starts
PARTICLES = 100
EVOX_RADIUS = 0.01  # how far its bounds lie from the trained weights, as in its tutorial
TIMED_GENERATIONS = 5  # after one that warms up


def evox_workflow(network: nn.Module, problem: Any, device: str, transform: Any = None) -> Any:
    from evox.algorithms import PSO
    from evox.workflows import StdWorkflow

    centre = nn.utils.parameters_to_vector(network.parameters()).detach().to(device)
    swarm = PSO(PARTICLES, centre - EVOX_RADIUS, centre + EVOX_RADIUS, device=torch.device(device))
    workflow = StdWorkflow(swarm, problem, solution_transform=transform, device=device)
    workflow.init_step()
    return workflow


def evox_gain(network: nn.Module, train: Any, validation: Any, test: Any, device: str) -> float:
    """The points of test accuracy that EvoX's swarm gains.

    It runs on our scorer, which gives the same losses sooner. Like ours, its result is the best in validation.
    """
    from evox.core import Problem

    policy = ModulePolicy(network)
    leaders = [nn.utils.parameters_to_vector(network.parameters()).detach().to(device)]
    train, validation, test = (Data(part, "data", device) for part in (train, validation, test))
    scorer = Scorer(policy, Objective("cross-entropy"), train, device)

    class Losses(Problem):
        def evaluate(self, swarm: torch.Tensor) -> torch.Tensor:
            losses = -scorer(swarm, train).fitness.float()
            leaders.append(swarm[losses.argmin()].clone())
            return losses

    workflow = evox_workflow(network, Losses(), device)
    for _ in range(mnist.GENERATIONS - 1):
        workflow.step()
    best = leaders[int(scorer(torch.stack(leaders), validation).fitness.argmax())]
    accuracy = scorer(torch.stack([leaders[0], best]), test, with_accuracy=True).accuracy
    assert accuracy is not None
    before, after = accuracy.tolist()
    return 100 * (after - before)


def evox_seconds(network: nn.Module, data: Any, batch: int, device: str) -> float:
    from evox.problems.neuroevolution.supervised_learning import SupervisedLearningProblem
    from evox.utils import ParamsAndVector

    network = copy.deepcopy(network).to(device).requires_grad_(False)
    batches = list(zip(*(part.to(device).split(batch) for part in data), strict=True))
    loss = nn.CrossEntropyLoss(reduction="none")
    problem = SupervisedLearningProblem(network, batches, loss, -1, PARTICLES, torch.device(device))
    workflow = evox_workflow(network, problem, device, ParamsAndVector(network))

    def generation() -> None:
        workflow.step()
        finish(device)

    return seconds_of(generation)


def _mnist() -> Any:
    return mnist.load(reference_data("mnist") or Path("runs/mnist"))


def gains(device: str) -> Iterator[Row]:
    train, validation, test = _mnist()
    ours = []
    theirs = []
    part = tuple(tensor[: mnist.IMAGES] for tensor in train)
    for seed in SEEDS:
        network = mnist.trained_by_adam(train, seed)
        run = na.fine_tune(network, part, validation, test, generations=mnist.GENERATIONS, seed=seed, device=device)
        before = run.before["test"].accuracy
        after = run.after["test"].accuracy
        assert before is not None and after is not None
        ours.append(100 * (after - before))
        theirs.append(evox_gain(network, part, validation, test, device))
        yield Row(f"Seed {seed}, from {before:.2%}", f"{ours[-1]:+.2f}", f"EvoX: {theirs[-1]:+.2f}")
    yield median_gain(ours, theirs)


def median_gain(ours: list[float], theirs: list[float]) -> Row:
    mine = statistics.median(ours)
    peer = statistics.median(theirs)
    what = f"Median points of test accuracy, in {mnist.GENERATIONS} generations on {mnist.IMAGES:,} images"
    ratio = f"{mine / peer:.1f}x" if peer > 0 else ""
    return Row(what, f"{mine:+.2f}", f"EvoX: {peer:+.2f}", ratio, "+2, and 2x", mine >= max(2, 2 * peer))


def speed(device: str) -> Iterator[Row]:
    train, _, _ = _mnist()
    if device == "cpu":
        images = 500
        batch_sizes = [4, 10, 25, 100, 500]
        target = 3
    else:
        images = 50_000
        batch_sizes = [500, 2000, 10_000]
        target = 4
    network = mnist.trained_by_adam(train, 0)
    data = tuple(tensor[:images].to(device) for tensor in train)
    theirs, batch = min((evox_seconds(network, data, batch, device), batch) for batch in batch_sizes)
    validation = [part[:2] for part in data]  # tiny, so that only the swarm is timed
    history = na.fine_tune(network, data, validation, generations=1 + TIMED_GENERATIONS, device=device).history
    ours = (history[-1].seconds - history[0].seconds) / TIMED_GENERATIONS
    peer = f"EvoX, at its best batch size, {batch}: {duration(theirs)}"
    what = f"A generation of {PARTICLES} on {images:,} images"
    yield Row(what, duration(ours), peer, f"{theirs / ours:.1f}x", f"{target}x", theirs / ours >= target)
    half_trained = na.train("jump-runner-4", "ppo", goal_success=0.4, validation_episodes=500, validate_every=1).agent
    tuned = na.fine_tune(half_trained, device=device).agent
    before = na.evaluate(half_trained).success_rate or 0
    after = na.evaluate(tuned).success_rate or 0
    what = "A half-trained PPO agent on level 4, tuned for 60 s"
    yield Row(what, f"passes {before:.1%}, then {after:.1%}", target="+10 points", met=after - before >= 0.1)
