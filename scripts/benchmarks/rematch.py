"""Benchmark: the dots-and-boxes player against the one of the first release, which runs from its own commit."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuro_agents.evaluation.intervals import Share
from neuro_agents.task import OPENING
from neuro_envs.backends.thread_pool import THREADS
from neuro_envs.dots_and_boxes.rules import edge_count, open_boxes
from neuro_envs.dots_and_boxes.solver import position
from scripts.benchmarks import mover
from scripts.benchmarks.measure import Row, duration

RELEASE = "5fdc9b4"
OUR_SECONDS = 0.1


class Pairing(NamedTuple):
    rows: int
    cols: int
    their_seconds: float
    games: int
    target: float


@contextmanager
def released_code() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.zip")
        subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=Path(__file__).parents[2], check=True)
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)
        yield Path(folder)


@contextmanager
def released_mover(code: Path, pairing: Pairing) -> Iterator[mover.Mover]:
    """Its process is idle while ours thinks, and has compiled its code before the first game."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(code / "agents")])}
    command = [sys.executable, "-P", mover.__file__, *map(str, (pairing.rows, pairing.cols, pairing.their_seconds))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as child:
        answers = child.stdout
        assert answers is not None
        answers.readline()

        def move(moves: list[int]) -> int:
            print(json.dumps(moves), file=child.stdin, flush=True)
            return int(answers.readline())

        yield move


def first_players_outcome(pairing: Pairing, opening: list[int], movers: list[mover.Mover]) -> int:
    """The game stops when the boxes that are left can no longer change who wins."""
    moves = list(opening)
    while not (s := position(moves, pairing.rows, pairing.cols)).over and abs(s.lead) <= open_boxes(s):
        moves.append(movers[s.turn](moves))
    return int(np.sign(s.lead))


def our_outcomes(code: Path, pairing: Pairing, seeds: range) -> list[int]:
    """Two games for each seed: its opening from both seats."""
    outcomes = []
    ours = mover.shipped_mover(pairing.rows, pairing.cols, OUR_SECONDS)
    with released_mover(code, pairing) as theirs:
        for seed in seeds:
            opening = np.random.default_rng(seed).permutation(edge_count(pairing.rows, pairing.cols))[:OPENING].tolist()
            outcomes.append(first_players_outcome(pairing, opening, [ours, theirs]))
            outcomes.append(-first_players_outcome(pairing, opening, [theirs, ours]))
    return outcomes


def rows_for(*pairings: Pairing) -> Iterator[Row]:
    """Each player thinks on one core, so the games are divided among one process for each core."""
    with released_code() as code, ProcessPoolExecutor(THREADS, multiprocessing.get_context("spawn")) as pool:
        for pairing in pairings:
            shares = [range(first, pairing.games // 2, THREADS) for first in range(THREADS)]
            futures = [pool.submit(our_outcomes, code, pairing, seeds) for seeds in shares]
            outcomes = np.concatenate([future.result() for future in futures])
            wins, draws, losses = (int((outcomes == outcome).sum()) for outcome in (1, 0, -1))
            points = (wins + draws / 2) / len(outcomes)
            yield Row(
                f"{pairing.rows}x{pairing.cols}, {duration(OUR_SECONDS)} a move against "
                f"{duration(pairing.their_seconds)}, {len(outcomes)} games",
                f"wins {Share.of(wins, len(outcomes))}, with {draws} draws and {losses} losses",
                target=f"{pairing.target:.0%} of the points",
                met=points >= pairing.target,
            )


def equal_time(device: str) -> Iterator[Row]:
    return rows_for(
        Pairing(5, 5, OUR_SECONDS, games=400, target=0.8),
        Pairing(4, 5, OUR_SECONDS, games=100, target=0.5),
        Pairing(7, 7, OUR_SECONDS, games=60, target=0.5),
    )


def handicap(device: str) -> Iterator[Row]:
    return rows_for(Pairing(5, 5, 2.0, games=100, target=0.5))
