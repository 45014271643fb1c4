"""The calls that other programs use, and that the page uses to play on the boards."""

import secrets
from itertools import chain, zip_longest
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from neuro_agents.dashboard.boards import Position
from neuro_agents.dashboard.model_store import MAX_SECONDS, ModelStore
from neuro_envs import UsageError
from neuro_envs.core.two_player import OPPONENTS
from neuro_envs.errors import check_choice

Name = Annotated[str, Field(max_length=300)]
Options = Annotated[dict[Name, StrictInt | Name], Field(max_length=8, description="Such as rows and cols")]
Moves = Annotated[list[StrictInt], Field(max_length=1000, description="From the empty board")]
WORKSHOP_MODEL = "tic-tac-toe-imitation"


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Board(Body):
    env: Name
    options: Options = Field(default={})
    moves: Moves = Field(default=[])


class BoardView(Board):
    model: Name | None = Field(default=None, description="Whose probabilities to draw")


class Question(Body):
    model: Name = Field(description="A name from /api/models, or with `env` a built-in opponent's")
    env: Name | None = None
    options: Options = Field(default={})
    moves: Moves | None = None
    observation: list[Any] | None = Field(default=None, description="Instead of moves, for any game")
    think: float | None = Field(
        default=None, ge=0, le=MAX_SECONDS, description="Seconds of search; by default the model's own"
    )


class Answer(Body):
    move: int
    probabilities: list[float] | None = Field(description="The network's, for each action")


class WorkshopAnswer(Body):
    gameBoard: str
    successful: bool
    message: str


def routes(shelf: ModelStore) -> APIRouter:
    router = APIRouter()

    @router.post("/api/move")
    def move(question: Question) -> Answer:
        """A model's move in a position, with the probabilities of all moves."""
        if question.moves is not None and question.observation is not None:
            raise UsageError("give moves or an observation, not both")
        if question.model in OPPONENTS:
            if not question.env or question.observation is not None:
                raise UsageError("a built-in opponent needs env, and moves")
            position = Position(question.env, question.options, question.moves or [])
            return Answer(move=position.reply_of(question.model, secrets.randbits(63)), probabilities=None)
        agent = shelf.agent(question.model, question.env, question.options, question.think)
        if question.observation is None:
            kept = {name: value for name, value in agent.env_kwargs.items() if isinstance(value, int)}
            seen = Position(agent.task.name, kept, question.moves or []).seen_by(agent)
        else:
            seen = _observation(question.observation, agent.task.observation_space)
        chances = agent.probabilities(seen)
        if not chances.any():
            raise UsageError("this position has no legal move")
        return Answer(move=agent.act(seen), probabilities=chances.tolist())

    @router.post("/api/position")
    def position(view: BoardView) -> dict[str, Any]:
        """A position as shapes, with who made each move and who is to move."""
        position = Position(view.env, view.options, view.moves)
        scene = position.game.viewer().scene(position.state)
        s = position.state
        if view.model and not s.over:
            agent = shelf.agent(view.model, view.env, view.options, 0)
            scene.show_probabilities(agent.probabilities(position.seen_by(agent)))
        winner = int(s.lead < 0) if s.over and s.lead else None
        return {"scene": vars(scene), "turns": position.turns, "to_play": s.turn, "over": s.over, "winner": winner}

    @router.post("/api/verdicts")
    def verdicts(board: Board) -> dict[int, dict[str, Any]] | None:
        """The solver's verdict on each legal move, or null out of its reach."""
        return Position(board.env, board.options, board.moves).verdicts()

    @router.get("/player")
    def batch_forward(
        board: Annotated[str, Query(alias="gameBoard")] = "", strategy: str = "default"
    ) -> WorkshopAnswer:
        """The Machine Learning Exposed workshop's call: nine letters X, O and I (empty), before and after a move."""
        try:
            check_choice("strategy", strategy, ("default", "neuralNetwork"))
            moves = _workshop_moves(board)
            answer = move(Question(model=WORKSHOP_MODEL, moves=moves))
        except UsageError as error:
            cause = "the game is over" if "is over" in str(error) else str(error)
            return WorkshopAnswer(gameBoard=board, successful=False, message=cause)
        cell = board.index("I") if strategy == "default" else answer.move
        mark = "XO"[len(moves) % 2]
        after = board[:cell] + mark + board[cell + 1 :]
        return WorkshopAnswer(gameBoard=after, successful=True, message=f"{mark} plays cell {cell}")

    return router


def _observation(values: list[Any], space: Any) -> np.ndarray:
    try:
        seen = np.array(values, float)
    except (ValueError, TypeError, OverflowError):
        seen = np.empty(0)
    if seen.shape != space.shape or not ((seen >= space.low) & (seen <= space.high)).all():
        limits = f"from {space.low.min():g} to {space.high.max():g}"
        raise UsageError(f"the observation must be numbers {limits}, in the shape {space.shape}")
    return seen.astype(space.dtype)


def _workshop_moves(board: str) -> list[int]:
    if len(board) != 9 or set(board) - set("XOI"):
        raise UsageError("gameBoard must be nine letters, each X, O or I")
    crosses, noughts = ([cell for cell, letter in enumerate(board) if letter == mark] for mark in "XO")
    if len(crosses) - len(noughts) not in (0, 1):
        raise UsageError("X moves first, so it must have as many marks as O, or one more")
    return [cell for cell in chain(*zip_longest(crosses, noughts)) if cell is not None]
