"""How well the shipped board players play."""

import json
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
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
DOUBLE_DEAL = 10  # an example in AlphaDots' file


def match(model: str, opponent: str, rows: int, cols: int, games: int, seed: int) -> tuple[np.ndarray, list[float]]:
    """The model's leads, and the seconds of each of its moves if it thinks."""
    size = {"rows": rows, "cols": cols}
    times = []
    batch = Batch(make_game(BOXES, opponent=None, **size), games)
    player = entrant_player(batch, model, BOXES, size)

    def timed(step: StepResult, running: np.ndarray) -> np.ndarray:
        moves = np.zeros(games, np.int64)
        for row in running:
            began = perf_counter()
            moves[row] = player(step, np.array([row]))[row]
            times.append(perf_counter() - began)
        return moves

    play_match(batch, timed if model == BOXES else player, entrant_player(batch, opponent, BOXES, size), 0, seed)
    return batch.lead * (1 - 2 * (np.arange(games) % 2)), times


def wins(leads: np.ndarray, what: str, target: float) -> Row:
    share = Share.of((leads > 0).sum(), len(leads))
    return Row(f"{what}, {len(leads):,} games", f"wins {share}", target=f"{target:.0%}", met=share.rate >= target)


def imitation(device: str) -> Iterator[Row]:
    for opponent, rows, cols, target in (("easy", 4, 5, 0.9), ("hard", 4, 5, 0.3), ("easy", 6, 6, 0.8)):
        leads, _ = match(f"{BOXES}-imitation", opponent, rows, cols, 2000, 0)
        yield wins(leads, f"`{BOXES}-imitation` against `{opponent}` on {rows}x{cols}", target)
    if path := reference_data("firstTry.npz"):
        agent = na.train(
            BOXES, "imitation", data=path, hold_out=10, generations=25, precision="bfloat16", device=device
        ).agent
        ours, teacher = agent.about["findings"].values()
        yield Row("Trained on 90% of `firstTry.npz`: agreement with the rest", f"{ours:.1%}", f"`hard`: {teacher:.1%}")
        example = from_file(agent.task, str(path))[0].rows(DOUBLE_DEAL)
        chance = float(agent.probabilities(example.observations) @ example.targets.numpy())
        plays = bool(example.targets[agent.act(example.observations)])
        yield Row("The double-deal of its held-out example 10", f"probability {chance:.0%}", target="played", met=plays)


def strength(device: str) -> Iterator[Row]:
    """A move is thought on one core, so each core plays its share of the games."""
    slowest = 0.0
    count = 0
    with ProcessPoolExecutor(THREADS, multiprocessing.get_context("spawn")) as pool:
        for rows, cols, target in ((5, 5, 0.97), (4, 5, 0.97), (7, 7, 0.9)):
            shares = [pool.submit(match, BOXES, "hard", rows, cols, 2 * -(-200 // THREADS), k) for k in range(THREADS)]
            leads, times = map(np.concatenate, zip(*(share.result() for share in shares), strict=True))
            slowest = max(slowest, times.max())
            count = count + len(times)
            yield wins(leads, f"`{BOXES}` at 100 ms against `hard` on {rows}x{cols}", target)
    yield Row(f"The slowest of those {count:,} moves", duration(slowest), target="150 ms", met=bool(slowest <= 0.15))
    yield wins(match(f"{BOXES}@0", "hard", 5, 5, 4000, 0)[0], "Its network alone against `hard` on 5x5", 0.6)
    leads = match(BOXES, "perfect", 3, 3, 200, 0)[0]
    short = int((leads < np.resize([-3, 3], len(leads))).sum())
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
    seen = env.reset(options={"moves": position["moves"]})[0]
    agent.act(seen)  # the first move on a board of a new size compiles
    return agent.act(seen)


def ratings(device: str) -> Iterator[Row]:
    players = ["hard", "medium", "easy", f"{BOXES}-ppo", f"{BOXES}-imitation", f"{BOXES}@0", f"{BOXES}@0.02"]
    for rating in na.tournament(BOXES, players, games=50, env_kwargs={"rows": 5, "cols": 5}).ratings:
        yield Row(f"`{rating.player}`", "{:.0f} ({:.0f} to {:.0f})".format(rating.elo, *rating.interval))
