"""The public REST API: moves, positions and verdicts. The page's board games use it too."""

import secrets
from itertools import chain, zip_longest
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from neuro_agents.agent import Agent
from neuro_agents.dashboard.boards import Position
from neuro_agents.dashboard.model_store import MAX_SECONDS, ModelStore, option_choices, size_choices
from neuro_envs import UsageError, make_game
from neuro_envs.core.two_player import OPPONENTS
from neuro_envs.errors import check_choice

Name = Annotated[str, Field(max_length=300)]
Options = Annotated[dict[Name, StrictInt | Name], Field(max_length=8, description="Such as rows and cols")]
Moves = Annotated[list[StrictInt], Field(max_length=1000, description="From the empty board")]
Seed = Annotated[int, Field(ge=0, lt=2**53)]  # the integers that JavaScript holds exactly
WORKSHOP_MODEL = "tic-tac-toe-imitation"  # answers GET /player
WORKSHOP_CELLS = 9
SEED_BITS = 63


class Body(BaseModel):
    """A JSON body, in which unknown keys, NaN and infinity are errors."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Board(Body):
    env: Name
    options: Options = Field(default={})
    moves: Moves = Field(default=[])


class BoardView(Board):
    model: Name | None = Field(default=None, description="Whose probabilities to draw")


class MoveRequest(Body):
    model: Name = Field(description="A name from /api/models, or with `env` a built-in opponent's")
    env: Name | None = None
    options: Options = Field(default={})
    moves: Moves | None = None
    observation: list[Any] | None = Field(default=None, description="Instead of moves, for any game")
    think: float | None = Field(
        default=None, ge=0, le=MAX_SECONDS, description="Seconds of search; by default the model's own"
    )


class MoveResponse(Body):
    move: int
    probabilities: list[float] | None = Field(description="The network's, for each action, unless it is recurrent")


class WorkshopResponse(Body):
    gameBoard: str
    successful: bool
    message: str


def _refuse_recurrent(agent: Agent) -> None:
    if agent.policy.state_size:
        raise UsageError("this model is recurrent, so one position does not decide its move")


def _is_built_in(request: MoveRequest) -> bool:
    own_names = option_choices(request.env).get("opponent", ()) if request.env else ()
    return request.model in (*OPPONENTS, *own_names)


def routes(store: ModelStore) -> APIRouter:
    router = APIRouter()

    @router.post("/api/move")
    def move(request: MoveRequest) -> MoveResponse:
        """A model's move in a position, with the probabilities of all moves."""
        if request.moves is not None and request.observation is not None:
            raise UsageError("give moves or an observation, not both")
        if _is_built_in(request):
            if not request.env or request.observation is not None:
                raise UsageError("a built-in opponent needs env, and moves")
            position = Position(request.env, request.options, request.moves or [])
            reply = position.reply_of(request.model, seed=secrets.randbits(SEED_BITS))
            return MoveResponse(move=reply, probabilities=None)
        agent = store.agent(request.model, request.env, request.options, request.think)
        if request.observation is None:
            env = agent.task.name
            sizes = {name: value for name, value in agent.env_kwargs.items() if name in size_choices(env)}
            position = Position(env, sizes, request.moves or [])
            if agent.policy.state_size:
                return MoveResponse(move=position.move_from_memory(agent), probabilities=None)
            observation = position.observation_for(agent)
            mask = position.mask
        else:
            _refuse_recurrent(agent)
            observation = _parse_observation(request.observation, agent.task.observation_space)
            mask = None  # the agent reads it off the observation
        probabilities = agent.probabilities(observation, mask)
        if not probabilities.any():
            raise UsageError("this position has no legal move")
        return MoveResponse(move=agent.act(observation, mask), probabilities=probabilities.tolist())

    @router.post("/api/position")
    def position(view: BoardView) -> dict[str, Any]:
        """A position as shapes, with who made each move and who is to move."""
        position = Position(view.env, view.options, view.moves)
        state = position.state
        viewer = position.game.viewer()
        scene = viewer.scene(state)
        if view.model and not state.over:
            agent = store.agent(view.model, view.env, view.options, seconds=0)
            _refuse_recurrent(agent)
            scene.show_probabilities(agent.probabilities(position.observation_for(agent), position.mask))
        winner = None
        if state.over and state.lead:
            winner = 0 if state.lead > 0 else 1
        return {
            "scene": vars(scene),
            "sides": viewer.sides,
            "has_solver": position.game.prover is not None,
            "turns": position.turns,
            "to_play": state.turn,
            "over": state.over,
            "winner": winner,
        }

    @router.post("/api/players")
    def players(board: Board) -> dict[str, list[str]]:
        """The built-in opponents and the models that can play this game at this size, and which have probabilities."""
        models = store.models_for(board.env, board.options)
        is_board = make_game(board.env).two_players
        return {
            "built_in": Position(board.env, board.options, board.moves).opponents() if is_board else [],
            "models": list(models),
            "advisers": [name for name, fit in models.items() if not fit.is_recurrent],
        }

    @router.post("/api/verdicts")
    def verdicts(board: Board) -> dict[int, dict[str, Any]] | None:
        """The solver's verdict on each legal move, or null if the position is too large to solve."""
        return Position(board.env, board.options, board.moves).verdicts()

    @router.get("/player")
    def player(board: Annotated[str, Query(alias="gameBoard")] = "", strategy: str = "default") -> WorkshopResponse:
        """The Machine Learning Exposed workshop's call: nine letters X, O and I (empty), before and after a move."""
        try:
            check_choice("strategy", strategy, ("default", "neuralNetwork"))
            moves = _workshop_moves(board)
            answer = move(MoveRequest(model=WORKSHOP_MODEL, moves=moves))
        except UsageError as error:
            cause = "the game is over" if "is over" in str(error) else str(error)
            return WorkshopResponse(gameBoard=board, successful=False, message=cause)
        cell = board.index("I") if strategy == "default" else answer.move
        mark = "XO"[len(moves) % 2]
        after = board[:cell] + mark + board[cell + 1 :]
        return WorkshopResponse(gameBoard=after, successful=True, message=f"{mark} plays cell {cell}")

    return router


def _parse_observation(values: list[Any], space: Any) -> np.ndarray:
    try:
        observation = np.array(values, float)
    except (ValueError, TypeError, OverflowError):
        observation = np.empty(0)  # fails the check of the shape below
    if observation.shape != space.shape or not ((observation >= space.low) & (observation <= space.high)).all():
        limits = f"from {space.low.min():g} to {space.high.max():g}"
        raise UsageError(f"the observation must be numbers {limits}, in the shape {space.shape}")
    return observation.astype(space.dtype)


def _workshop_moves(board: str) -> list[int]:
    """A sequence of moves that leads to this board."""
    if len(board) != WORKSHOP_CELLS or set(board) - set("XOI"):
        raise UsageError("gameBoard must be nine letters, each X, O or I")
    crosses = [cell for cell, letter in enumerate(board) if letter == "X"]
    noughts = [cell for cell, letter in enumerate(board) if letter == "O"]
    if len(crosses) - len(noughts) not in (0, 1):
        raise UsageError("X moves first, so it must have as many marks as O, or one more")
    return [cell for cell in chain(*zip_longest(crosses, noughts)) if cell is not None]
