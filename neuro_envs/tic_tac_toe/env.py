"""Tic-tac-toe as Gymnasium environments."""

from collections.abc import Sequence
from typing import Any

from neuro_envs.core.env import GameEnv
from neuro_envs.core.game import Game
from neuro_envs.core.two_player import two_player_game
from neuro_envs.core.vector import GameVectorEnv
from neuro_envs.rendering.viewer import Viewer
from neuro_envs.tic_tac_toe.examples import read_examples
from neuro_envs.tic_tac_toe.observations import OBSERVATIONS
from neuro_envs.tic_tac_toe.opponents import BOARD, NAMES
from neuro_envs.tic_tac_toe.solver import Solver, solve_state, values


def make_game(
    observation: str = "flat",
    opponent: Any = "random",
    seat: str = "random",
    illegal_move: str = "forfeit",
    opening: int | Sequence[int] = 0,
) -> Game:
    return two_player_game(
        BOARD,
        {"draw_succeeds": opponent == "perfect"},
        OBSERVATIONS,
        NAMES,
        observation=observation,
        opponent=opponent,
        seat=seat,
        illegal_move=illegal_move,
        opening=opening,
        viewer=_viewer,
        oracle=solve_state,
        prover=Solver,
        read_examples=read_examples,
        table=values(),
    )


def _viewer() -> Viewer:
    from neuro_envs.tic_tac_toe.render import TicTacToeViewer

    return TicTacToeViewer()


class TicTacToeEnv(GameEnv):
    make_game = staticmethod(make_game)


class TicTacToeVectorEnv(GameVectorEnv):
    single = TicTacToeEnv
