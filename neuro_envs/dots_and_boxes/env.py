"""Dots-and-boxes as Gymnasium environments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from neuro_envs.backends.base import to_numpy
from neuro_envs.backends.compiler import Array
from neuro_envs.core.env import GameEnv
from neuro_envs.core.game import Game
from neuro_envs.core.two_player import two_player_game
from neuro_envs.core.vector import GameVectorEnv
from neuro_envs.dots_and_boxes.examples import read_examples
from neuro_envs.dots_and_boxes.observations import observations_for
from neuro_envs.dots_and_boxes.opponents import NAMES, board_for
from neuro_envs.dots_and_boxes.rules import size_fields
from neuro_envs.dots_and_boxes.solver import EFFORT, TABLE_EDGES, Solver, position, solve_state, value_table
from neuro_envs.errors import check_choice
from neuro_envs.rendering.viewer import Viewer

DASHBOARD_SIDES = range(1, 13)  # the numbers of rows and columns that the dashboard offers


@dataclass(frozen=True)
class SolvingOpponent:
    """`perfect` on boards too large for a table. In a position out of the solver's reach, it raises."""

    rows: int
    cols: int
    env_kwargs: ClassVar[dict[str, Any]] = {"observation": "flat"}

    def __call__(self, observations: Array, masks: Array) -> list[int]:
        return [self._move(mask) for mask in to_numpy(masks)]

    def _move(self, mask: np.ndarray) -> int:
        solver = Solver(EFFORT.bit_length())
        solver.consider(position(np.flatnonzero(mask == 0), self.rows, self.cols), EFFORT)
        value = solver.value()
        return next(edge for edge in np.flatnonzero(mask).tolist() if solver.keeps(edge, value))


def make_game(
    rows: int = 4,
    cols: int = 5,
    observation: str = "flat",
    opponent: Any = "random",
    seat: str = "random",
    illegal_move: str = "forfeit",
    opening: int | Sequence[int] = 0,
    reward: str = "outcome",
) -> Game:
    size = size_fields(rows, cols)
    rows = size["rows"]
    cols = size["cols"]
    parts = {}
    if opponent == "perfect" and size["edge_count"] <= TABLE_EDGES:
        parts["table"] = value_table(rows, cols)
    elif opponent == "perfect":
        opponent = SolvingOpponent(rows, cols)
    # Compiled code can play perfectly only where it has the table.
    players = [name for name in NAMES if name != "perfect" or "table" in parts]
    return two_player_game(
        board_for(rows, cols),
        size,
        observations_for(rows, cols),
        NAMES,
        players=players,
        choices={"rows": DASHBOARD_SIDES, "cols": DASHBOARD_SIDES},
        observation=observation,
        opponent=opponent,
        seat=seat,
        illegal_move=illegal_move,
        opening=opening,
        dense_reward=check_choice("reward", reward, ("outcome", "boxes")) == "boxes",
        viewer=_viewer,
        oracle=solve_state,
        prover=Solver,
        read_examples=read_examples,
        **parts,
    )


def _viewer() -> Viewer:
    from neuro_envs.dots_and_boxes.render import BoxesViewer

    return BoxesViewer()


class DotsAndBoxesEnv(GameEnv):
    make_game = staticmethod(make_game)


class DotsAndBoxesVectorEnv(GameVectorEnv):
    single = DotsAndBoxesEnv
