"""Where imitation gets its positions: from the oracle, from a built-in player's games, or from a file."""

from pathlib import Path

import numpy as np
import torch

from neuro_agents.deadline import check_time
from neuro_agents.task import Task
from neuro_agents.trainers.gradient import Lessons
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch, Report
from neuro_envs.core.compiler import Array
from neuro_envs.core.game import Game, readable

OPINIONS = 16  # times that the teacher is asked in each position, as it picks at random among equals
STRAYING = 0.1  # the largest share of its own moves that others make, to show the teacher new positions


def _lessons(report: Report, targets: Array) -> Lessons:
    seen, masks = torch.as_tensor(report.observations), torch.as_tensor(report.masks)
    weights = torch.as_tensor(targets, dtype=torch.float32, device=masks.device)
    return Lessons(seen, masks, weights, weights.new_zeros(len(masks))).rows(masks.any(1))


def every_position(game: Game) -> Lessons:
    """All unfinished positions of a small game, each with all its best moves."""
    assert game.oracle is not None
    batch, found = Batch(game, 1), []
    report = batch.reset(0)
    while report.masks.any():
        targets = np.zeros(report.masks.shape)
        for row, record in zip(targets, batch.records(), strict=True):
            row[game.oracle(readable(record), None).best_moves] = 1
        _, first = np.unique(report.observations, axis=0, return_index=True)
        first = first[report.masks[first].any(1)]
        found.append(
            _lessons(
                report._replace(observations=report.observations[first], masks=report.masks[first]), targets[first]
            )
        )
        parents, actions = np.nonzero(report.masks[first])
        batch = Batch.of(game, batch.states[first[parents]])
        report = batch.step(actions)
    return Lessons.joined(found)


def built_in_players(batch: Batch, rng: np.random.Generator, bias: float = 1) -> np.ndarray:
    """One for each game, each `bias` times as likely as the next weaker. A few moves of the weakest decide a game."""
    weights = bias ** np.arange(len(batch.game.players)) * np.r_[min(1, bias / 4), np.ones(len(batch.game.players) - 1)]
    return rng.choice(list(batch.game.players), batch.count, p=weights / weights.sum())


def let_others_move(batch: Batch, moves: Array, where: np.ndarray, players: np.ndarray) -> None:
    """In the games `where`, replace the move by that of each game's built-in player."""
    for player in np.unique(players[where]).tolist():
        rows = batch.backend.array(where & (players == player))
        moves[rows] = batch.advice(player)[rows]


def teachers_games(batch: Batch, teacher: str, rng: np.random.Generator) -> Lessons:
    """The positions of the teacher's games against built-in players, with how often it picks each move."""
    report, found = batch.reset(int(rng.integers(2**62))), []
    straying = STRAYING * rng.random(batch.count)
    seats, opponents = rng.integers(2, size=batch.count), built_in_players(batch, rng)
    while report.masks.any():
        check_time()
        opinions = torch.stack([torch.as_tensor(batch.advice(teacher)) for _ in range(OPINIONS)], 1)
        votes = torch.zeros(report.masks.shape, device=opinions.device)
        found.append(_lessons(report, votes.scatter_(1, opinions, 1 / OPINIONS, reduce="add")))
        moves = batch.backend.array(opinions[:, 0])
        let_others_move(batch, moves, rng.random(batch.count) < straying, built_in_players(batch, rng))
        let_others_move(batch, moves, batch.records()["turn"] != seats, opponents)
        report = batch.step(moves)
    return Lessons.joined(found)


def from_file(task: Task, path: str) -> tuple[Lessons, Batch]:
    """The examples in the game's own file format, and a batch in their positions."""
    grid = task.but(observation="grid", opponent=None)
    assert grid.game is not None
    if grid.game.read_examples is None:
        raise UsageError(f"{task.name} has no file format for examples")
    grids, moves = grid.game.read_examples(Path(path))
    size = grid.game.rules.observation.options(grids.shape[1:])
    read, seen = grid.but(**size).game, task.but(opponent=None, **size).game
    assert read is not None
    assert seen is not None
    batch = Batch(read, len(moves))
    batch.restore(grids)
    batch = Batch.of(seen, batch.states)
    report = batch.look()
    if not (running := report.masks.any(1)).all():
        raise UsageError(f"{path}: in example {running.argmin()}, counting from 0, the game is over")
    return _lessons(report, np.arange(seen.rules.actions) == moves[:, None]), batch
