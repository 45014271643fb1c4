"""Plays random games, to find what a board or its observations declare wrongly."""

from typing import Any

import numpy as np

from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.core.game import Game, Observation
from neuro_envs.core.planes import per_action, turned
from neuro_envs.errors import UsageError, check_int


def check_board(game: Game, games: int = 200, seed: int = 0) -> None:
    """Raise unless so many random games agree with the board's length, mask and opponents, and with each observation's
    `legal`, `restore` and `symmetries`. `game` comes from `neuro_envs.make_game`."""
    if not (isinstance(game, Game) and game.board and game.recipe):
        raise UsageError("check_board takes a game for two players, from neuro_envs.make_game(name)")
    options = {**game.recipe.options, "opponent": None}
    options |= {"opening": 0} if game.has_option("opening") else {}
    variants = [{"observation": name} for name in game.choices.get("observation", ())] or [{}]
    for variant in variants:
        _check_games(Batch(game.recipe.build(options | variant), check_int("games", games, 1, 10**5)), seed)


def _require(holds: Any, mistake: str) -> None:
    if not np.all(holds):
        raise UsageError(mistake)


def _check_games(batch: Batch, seed: int) -> None:
    board = batch.game.board
    assert board is not None
    rng = np.random.default_rng(seed)
    batch.reset(seed)
    for moves in range(1, board.longest_game + 1):
        before = batch.observe()
        masks = np.asarray(before.masks)
        _require(masks.any(1), "a running game has no legal move: end it, or give it a pass")
        _check_moves(batch, masks, rng)
        actions = (masks + rng.random(masks.shape)).argmax(1)
        after = batch.step(actions)
        _check_observation(batch.game, before, actions, after)
        _require(np.asarray(after.masks)[after.ended] == 0, "the mask must be all zero once the game is over")
        is_early = moves < board.shortest_game and after.ended.any()
        _require(not is_early, f"a game ended after {moves} move(s), but shortest_game is {board.shortest_game}")
        if after.ended.all():
            return
        batch = batch.clone(~after.ended)
    raise UsageError(f"a game goes on after {board.longest_game} moves, which is its longest_game")


def _check_moves(batch: Batch, masks: np.ndarray, rng: np.random.Generator) -> None:
    """`is_legal` and the opponents must agree with the mask."""
    board = batch.game.board
    assert board is not None
    for i, action in enumerate(rng.integers(board.actions, size=len(batch)).tolist()):
        _require(board.is_legal(batch.state(i), action) == masks[i, action], f"mask and is_legal differ on {action}")
    for name in batch.game.players:
        replies = batch.opponent_moves(name)
        is_legal = (masks * (np.arange(board.actions) == replies[:, None])).any(1)
        _require(is_legal, f"the opponent {name} has chosen an illegal move")


def _check_observation(game: Game, before: StepResult, actions: np.ndarray, after: StepResult) -> None:
    """From a restored position, turned by any symmetry, the matching move must lead to the matching position."""
    observation = game.rules.observation
    name = f"the observation {observation.write.__name__} of shape {observation.shape}"
    if observation.legal:
        _require((observation.legal(before.observations) != 0) == before.masks, f"`legal` of {name} is not the mask")
    if not observation.restore:
        return
    for symmetry in (0, *observation.symmetries):
        shown = turned(before.observations, symmetry)
        if shown.shape != before.observations.shape:  # transposed, it is a board of another size
            continue
        mistake = f"symmetry {symmetry} of {name} changes the game" if symmetry else f"`restore` does not undo {name}"
        copy = Batch(game, len(actions))
        copy.set_positions(shown)
        moves = _turned_actions(observation, game.rules.actions, symmetry)[actions]
        now = copy.observe()
        _require(now.observations == shown, mistake)
        _require(np.asarray(now.masks)[np.arange(len(moves)), moves], mistake)
        result = copy.step(moves)
        _require(result.observations == turned(after.observations, symmetry), mistake)
        _require((result.ended == after.ended) & (result.rewards == after.rewards), mistake)


def _turned_actions(observation: Observation, actions: int, symmetry: int) -> np.ndarray:
    """Where the symmetry takes each action. A pass stays a pass."""
    moved = np.arange(actions)
    if symmetry and observation.layout:
        _, height, width = observation.shape
        pixels = np.arange(height * width).reshape(1, height, width)
        labels = per_action(pixels, observation.layout)[0]
        turned_labels = per_action(turned(pixels, symmetry), observation.layout)[0]
        moved[: len(labels)] = (labels[:, None] == turned_labels).argmax(1)
    return moved
