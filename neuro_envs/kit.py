"""All that a game from outside this package needs. docs/your-own-game.md shows how."""

from neuro_envs.backends.compiler import Array, Compiled, State, cpu_rule, int32, int64, pick, rule
from neuro_envs.core.board import Board
from neuro_envs.core.board_check import check_board
from neuro_envs.core.env import GameEnv
from neuro_envs.core.game import Game, Observation, Rules, new_state, state_type
from neuro_envs.core.planes import (
    EVERY_SYMMETRY,
    MIRRORED,
    PASS,
    SYMMETRIES,
    TRANSPOSED,
    UPSIDE_DOWN,
    Layout,
    per_action,
    turned,
)
from neuro_envs.core.rng import below, mix, uniform
from neuro_envs.core.two_player import FIRST, SECOND, Prover, Solution, board_state_type, two_player_game
from neuro_envs.core.vector import GameVectorEnv
from neuro_envs.registry import register
from neuro_envs.rendering.scene import Scene
from neuro_envs.rendering.viewer import Viewer, status

__all__ = [
    "EVERY_SYMMETRY",
    "FIRST",
    "MIRRORED",
    "PASS",
    "SECOND",
    "SYMMETRIES",
    "TRANSPOSED",
    "UPSIDE_DOWN",
    "Array",
    "Board",
    "Compiled",
    "Game",
    "GameEnv",
    "GameVectorEnv",
    "Layout",
    "Observation",
    "Prover",
    "Rules",
    "Scene",
    "Solution",
    "State",
    "Viewer",
    "below",
    "board_state_type",
    "check_board",
    "cpu_rule",
    "int32",
    "int64",
    "mix",
    "new_state",
    "per_action",
    "pick",
    "register",
    "rule",
    "state_type",
    "status",
    "turned",
    "two_player_game",
    "uniform",
]
