"""The one loop that plays episodes, and the one walk over a game tree."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from neuro_agents.common.deadline import check_time
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.core.rollout import Episodes
from neuro_envs.devices import Array, backend_for
from neuro_envs.kit import Game

MAX_WALKED_GAMES = 10**6  # tic-tac-toe has 255,168
PROBING_GAMES = 64

Player = Callable[[StepResult, Array], Array]
"""`player(step, running)` gives an action for every episode. Only those at the indices `running` are used."""


class VectorEnv(Protocol):
    """Episodes side by side, such as a `Batch` of our games. The rows of those that ended earlier mean nothing."""

    @property
    def device(self) -> str: ...

    def reset(self, seed: Any, /) -> StepResult: ...

    def step(self, actions: Array, /) -> StepResult: ...

    def stats(self) -> Mapping[str, Array]: ...


class Turn(NamedTuple):
    running: Array  # the indices of the episodes that took this step
    result: StepResult


def turns(envs: VectorEnv, step: StepResult, player: Player) -> Iterator[Turn]:
    """Play on from `step`, which the environments have just returned, until every episode has ended."""
    running = backend_for(envs.device).array(np.arange(len(step.ended)))[~step.ended]
    while len(running):
        check_time()
        step = envs.step(player(step, running))
        yield Turn(running, step)
        ended = step.ended[running]
        if ended.any():
            running = running[~ended]


def play(envs: VectorEnv, step: StepResult, player: Player) -> Episodes:
    """Play to the end, and add up each episode's rewards and steps."""
    backend = backend_for(envs.device)
    count = len(step.ended)
    returns = backend.zeros(count, np.float64)
    steps = backend.zeros(count, np.int32)
    successes = backend.zeros(count, np.bool_)
    for number, (running, result) in enumerate(turns(envs, step, player), 1):
        returns[running] += result.rewards[running]
        finished = running[result.ended[running]]
        steps[finished] = number
        successes[finished] = result.successes[finished]
    return Episodes(returns, steps, successes)


def built_in_player(batch: Batch, name: str) -> Player:
    """One of the game's own opponents, moving for the caller."""

    def choose(step: StepResult, running: Array) -> Array:
        actions = np.zeros(len(batch), np.int64)
        actions[running] = batch.clone(running).opponent_moves(name)
        return actions

    return choose


def is_walkable(game: Game) -> bool:
    """Whether there are few enough different games to walk them all. `game` has no opponent.

    It multiplies the most legal moves that some random games have at each depth. Beyond their end, all count as legal.
    """
    assert game.board is not None
    batch = Batch(game, PROBING_GAMES)
    step: Any = batch.reset(0)
    rng = np.random.default_rng(0)
    games = 1
    depth = 0
    while games <= MAX_WALKED_GAMES and not step.ended.all():
        games *= int(step.masks.sum(1).max())
        depth += 1
        step = batch.step((step.masks + rng.random(step.masks.shape)).argmax(1))
    return games * game.rules.actions ** max(0, game.board.longest_game - depth) <= MAX_WALKED_GAMES


def walk_game_tree(game: Game, branches: Callable[[Batch, StepResult], np.ndarray]) -> Iterator[Batch]:
    """Breadth first from the empty board, yielding the positions after each number of moves.

    `branches(batch, step)` gives a mask of the moves to follow from each position. `game` has no opponent.
    """
    batch = Batch(game, 1)
    step = batch.reset(0)
    while (moves := branches(batch, step)).any():
        parents, actions = np.nonzero(moves)
        batch = batch.clone(parents)
        step = batch.step(actions)
        yield batch
