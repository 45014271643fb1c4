"""Where imitation gets its positions: from the oracle, from a built-in player's games, or from a file."""

from collections import deque
from pathlib import Path

import numpy as np
import torch

from neuro_agents.algorithms.supervised.base import Samples
from neuro_agents.playing import play, walk_game_tree
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.devices import Array, backend_for
from neuro_envs.kit import Game

TEACHER_DRAWS = 16  # times that the teacher is asked in each position, as it picks at random among equals
MAX_EXPLORATION = 0.1  # the largest share of the teacher's moves that others make, to show it new positions


def _samples(step: StepResult, targets: Array) -> Samples:
    """Of the games that have not ended."""
    masks = torch.as_tensor(step.masks)
    targets = torch.as_tensor(targets, dtype=torch.float32, device=masks.device)
    values = targets.new_zeros(len(masks))
    return Samples(torch.as_tensor(step.observations), masks, targets, values).rows(masks.any(1))


def every_position(game: Game) -> Samples:
    """All unfinished positions of a small game, each with all its best moves."""
    oracle = game.oracle
    assert oracle is not None
    found = []

    def branches(batch: Batch, step: StepResult) -> np.ndarray:
        """Several orders of moves lead to each position, and only one of them is followed."""
        masks = np.asarray(step.masks)
        _, distinct = np.unique(step.observations, axis=0, return_index=True)
        targets = np.zeros(masks.shape)
        for i in distinct[~step.ended[distinct]]:
            targets[i, oracle(batch.state(i), None).best_moves] = 1
        found.append(_samples(batch.clone(distinct).observe(), targets[distinct]))
        return masks * np.isin(np.arange(len(batch)), distinct)[:, None]

    deque(walk_game_tree(game, branches), maxlen=0)
    return Samples.joined(found)


def draw_opponents(batch: Batch, rng: np.random.Generator, bias: float = 1) -> np.ndarray:
    """A built-in opponent's name for each game, each `bias` times as likely as the next weaker one."""
    names = list(batch.game.players)
    weights = bias ** np.arange(len(names), dtype=float)
    weights[0] *= min(1, bias / 4)  # the weakest is rarer still, as a few of its moves decide a game
    return rng.choice(names, len(batch), p=weights / weights.sum())


def let_opponents_move(batch: Batch, moves: Array, where: np.ndarray, opponents: np.ndarray) -> None:
    """In the games `where`, replace the move by that of each game's built-in opponent."""
    for name in np.unique(opponents[where]).tolist():
        rows = backend_for(batch.device).array(where & (opponents == name))
        moves[rows] = batch.opponent_moves(name)[rows]


def teachers_games(batch: Batch, teacher: str, rng: np.random.Generator) -> Samples:
    """The positions of the teacher's games against built-in opponents, with how often it picks each move."""
    first_step = batch.reset(int(rng.integers(2**62)))
    exploration = MAX_EXPLORATION * rng.random(len(batch))
    seats = rng.integers(2, size=len(batch))
    opponents = draw_opponents(batch, rng)
    found = []

    def recording_player(step: StepResult, running: Array) -> Array:
        picks = torch.stack([torch.as_tensor(batch.opponent_moves(teacher)) for _ in range(TEACHER_DRAWS)], 1)
        votes = torch.zeros((len(batch), batch.game.rules.actions), device=picks.device)
        found.append(_samples(step, votes.scatter_(1, picks, 1 / TEACHER_DRAWS, reduce="add")))
        moves = backend_for(batch.device).array(picks[:, 0])
        let_opponents_move(batch, moves, rng.random(len(batch)) < exploration, draw_opponents(batch, rng))
        let_opponents_move(batch, moves, batch.to_play != seats, opponents)
        return moves

    play(batch, first_step, recording_player)
    return Samples.joined(found)


def from_file(task: Task, path: str) -> tuple[Samples, Batch]:
    """The examples in the game's own file format, and a batch in their positions."""
    assert task.game is not None
    if task.game.read_examples is None:
        raise UsageError(f"{task.name} has no file format for examples")
    examples = task.game.read_examples(Path(path))
    as_stored = task.but(observation=examples.observation, opponent=None)
    assert as_stored.game is not None
    size = as_stored.game.rules.observation.options(examples.grids.shape[1:])
    game = as_stored.but(**size).game
    assert game is not None
    batch = Batch(game, len(examples.moves))
    batch.set_positions(examples.grids)
    batch = batch.clone(game=task.but(opponent=None, **size).game)
    step = batch.observe()
    if step.ended.any():
        raise UsageError(f"{path}: in example {step.ended.argmax()}, counting from 0, the game is over")
    return _samples(step, np.arange(game.rules.actions) == examples.moves[:, None]), batch
