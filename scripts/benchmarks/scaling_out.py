"""What Ray's workers cost, and a foreign environment beside EvoTorch's `VecGymNE`."""

from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np
import torch

import neuro_agents as na
from neuro_agents.runs.cluster import connected
from scripts.benchmarks.measure import Row, duration, per_second, seconds_of
from scripts.benchmarks.width import generation

POPULATIONS = (16, 1024, 16_384)
WORKERS = 2


def generation_seconds(population: int, **more: Any) -> float:
    run = na.train("jump-runner-4", population=population, generations=21, validate_every=99, **more)
    return float(np.median(np.diff([record.seconds for record in run.history])))


def ray(device: str) -> Iterator[Row]:
    local = [generation_seconds(population, device=device) for population in POPULATIONS]
    overheads = []
    with connected(WORKERS, None, device):
        for population, alone in zip(POPULATIONS, local, strict=True):
            spread = generation_seconds(population, device=device, workers=WORKERS)
            overheads.append(spread - alone)
            what = f"A GA generation of {population:,} on level 4, by {WORKERS} workers on the same cores"
            yield Row(what, duration(spread), f"no workers: {duration(alone)}", f"{1000 * (spread - alone):+.1f} ms")
    # A second machine halves the games, and each generation pays a fixed overhead and one for each network.
    largest = POPULATIONS[-1]
    trainer = generation("ga", device=device, population=POPULATIONS[-1])
    for _ in range(10):
        trainer.step()
    weights = trainer.problem.weights(trainer.population()[0])
    saving = (seconds_of(lambda: trainer.problem.score(weights)) / 2 - (overheads[-1] - overheads[0])) / largest
    pays = f"from {overheads[0] / saving:,.0f} networks" if saving > 0 else "never"
    yield Row("So a second such machine pays, if the network between them is as quick", pays)


def vec_gym_ne_rate(population: int, actors: int | None) -> float:
    from evotorch.algorithms import PGPE
    from evotorch.neuroevolution import VecGymNE

    network = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2))
    problem = VecGymNE("CartPole-v1", network, num_actors=actors)
    search = PGPE(problem, popsize=population, stdev_init=0.2, center_learning_rate=0.05, stdev_learning_rate=0.1)
    search.step()
    before = search.status["total_interaction_count"]
    began = perf_counter()
    while perf_counter() < began + 2:
        search.step()
    rate = (search.status["total_interaction_count"] - before) / (perf_counter() - began)
    if actors:
        problem.kill_actors()
    return rate


def beside_vec_gym_ne() -> Row:
    def ours(population: int) -> float:
        last = na.train("CartPole-v1", "pgpe", population=population, time_limit=2, goal_return=None).history[-1]
        return last.steps / last.seconds

    mine, size = max((ours(population), population) for population in (256, 2048, 8192))
    with connected(WORKERS, None, "cpu"):
        tried = [(vec_gym_ne_rate(n, actors), n, actors or 0) for n in (64, 512, 4096) for actors in (None, WORKERS)]
    peer, population, actors = max(tried)
    best = f"`VecGymNE`, {population:,} networks, {actors} actors: {per_second(peer)}"
    return Row(
        "PGPE on `CartPole-v1`, steps",
        f"{size:,} networks: {per_second(mine)}",
        best,
        f"{mine / peer:.0f}x",
        "2x",
        mine >= 2 * peer,
    )


def foreign_vector_env(device: str) -> Iterator[Row]:
    yield beside_vec_gym_ne()
