"""Benchmark: the strength of the shipped dots-and-boxes players."""

import json
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from math import ceil
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np

import neuro_agents as na
from neuro_agents.algorithms.supervised.samples import from_file
from neuro_agents.evaluation.intervals import Share
from neuro_agents.evaluation.tournaments import entrant_player, play_match
from neuro_envs import make_game
from neuro_envs.backends.thread_pool import THREADS
from neuro_envs.core.batch import Batch, StepResult
from scripts.benchmarks.measure import Row, duration, reference_data

BOXES = "dots-and-boxes"
DOUBLE_DEAL = 10  # the index of an example in AlphaDots' file whose best move is a double-deal
STRENGTH_GAMES = 100  # at least
VALUE_3X3 = -3  # the first player's final lead with perfect play


def seat_signs(games: int) -> np.ndarray:
    """The model moves first (+1) in the even games, and second (-1) in the odd ones."""
    return np.resize([1, -1], games)


def match(model: str, opponent: str, rows: int, cols: int, games: int, seed: int) -> tuple[np.ndarray, list[float]]:
    """The model's leads, and the seconds of each of its moves if it is the one that searches."""
    size = {"rows": rows, "cols": cols}
    times = []
    batch = Batch(make_game(BOXES, opponent=None, **size), games)
    player = entrant_player(batch, na.load(model).on(**size))

    def timed(step: StepResult, running: np.ndarray) -> np.ndarray:
        moves = np.zeros(games, np.int64)
        for row in running:
            began = perf_counter()
            moves[row] = player(step, np.array([row]))[row]
            times.append(perf_counter() - began)
        return moves

    play_match(batch, timed if model == BOXES else player, entrant_player(batch, opponent), 0, seed)
    return batch.lead * seat_signs(games), times


def wins(leads: np.ndarray, what: str, target: float) -> Row:
    share = Share.of((leads > 0).sum(), len(leads))
    return Row(f"{what}, {len(leads):,} games", f"wins {share}", target=f"{target:.0%}", met=share.rate >= target)


def imitation(device: str) -> Iterator[Row]:
    for opponent, rows, cols, target in (("easy", 4, 5, 0.9), ("hard", 4, 5, 0.3), ("easy", 6, 6, 0.8)):
        leads, _ = match(f"{BOXES}-imitation", opponent, rows, cols, games=2000, seed=0)
        yield wins(leads, f"`{BOXES}-imitation` against `{opponent}` on {rows}x{cols}", target)
    if path := reference_data("firstTry.npz"):
        run = na.train(BOXES, "imitation", data=path, hold_out=10, generations=25, precision="bfloat16", device=device)
        agent = run.agent
        ours, teacher = agent.about["findings"].values()
        yield Row("Trained on 90% of `firstTry.npz`: agreement with the rest", f"{ours:.1%}", f"`hard`: {teacher:.1%}")
        example = from_file(agent.task, str(path))[0].rows(DOUBLE_DEAL)
        probability = float(agent.probabilities(example.observations) @ example.targets.numpy())
        plays = bool(example.targets[agent.act(example.observations)])
        yield Row(
            "The double-deal of its held-out example 10", f"probability {probability:.0%}", target="played", met=plays
        )


def strength(device: str) -> Iterator[Row]:
    """The search uses one core, so the games are divided among one process for each core."""
    games = 2 * ceil(STRENGTH_GAMES / 2 / THREADS)  # for each process; even, so that the seats are balanced
    with ProcessPoolExecutor(THREADS, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(match, BOXES, "hard", 5, 5, games, seed) for seed in range(THREADS)]
        leads, times = map(np.concatenate, zip(*(future.result() for future in futures), strict=True))
    yield wins(leads, f"`{BOXES}` at 100 ms against `hard` on 5x5", target=0.97)
    slowest = times.max()
    what = f"The slowest of those {len(times):,} moves"
    yield Row(what, duration(slowest), target="150 ms", met=bool(slowest <= 0.15))
    leads, _ = match(f"{BOXES}@0", "hard", rows=5, cols=5, games=4000, seed=0)
    yield wins(leads, "Its network alone against `hard` on 5x5", target=0.9)
    leads, _ = match(BOXES, "perfect", rows=3, cols=3, games=200, seed=0)
    short = int((leads < VALUE_3X3 * seat_signs(len(leads))).sum())
    yield Row("Against `perfect` on 3x3: games of 200 below the game's value", str(short), target="0", met=not short)
    if path := reference_data("boxes-values.jsonl"):
        agent = na.load(BOXES)
        known = list(map(json.loads, path.read_text().splitlines()))
        right = sum(_move(agent, position) in position["optimal"] for position in known)
        yield Row(
            "Optimal moves in the solved reference positions",
            f"{right} of {len(known)}",
            target="all",
            met=right == len(known),
        )


def _move(agent: na.Agent, position: dict[str, Any]) -> int:
    env = gym.make(agent.env_id, **agent.env_kwargs | {"rows": position["rows"], "cols": position["cols"]})
    observation, _ = env.reset(options={"moves": position["moves"]})
    return agent.act(observation)


def _ratings(players: list[str], games: int) -> Iterator[Row]:
    for rating in na.tournament(BOXES, players, games=games, env_kwargs={"rows": 5, "cols": 5}).ratings:
        low, high = rating.interval
        yield Row(f"`{rating.player}`", f"{rating.elo:.0f} ({low:.0f} to {high:.0f})")


def ratings(device: str) -> Iterator[Row]:
    return _ratings(["hard", "medium", "easy", f"{BOXES}-ppo", f"{BOXES}-imitation", f"{BOXES}@0"], games=400)


def thinking_time(device: str) -> Iterator[Row]:
    return _ratings([f"{BOXES}@{seconds}" for seconds in (0, 0.01, 0.03, 0.1)], games=60)
