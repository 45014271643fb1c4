"""All that a game from outside this package needs. docs/your-own-game.md shows how."""

from neuro_envs.core.compiler import Array, State, rule
from neuro_envs.core.env import GameEnv
from neuro_envs.core.game import Game, Observation, Rules, new_state, state_type
from neuro_envs.core.rng import below
from neuro_envs.core.scene import Scene, Viewer
from neuro_envs.core.vector import GameVectorEnv
from neuro_envs.registry import register

__all__ = [
    "Array",
    "Game",
    "GameEnv",
    "GameVectorEnv",
    "Observation",
    "Rules",
    "Scene",
    "State",
    "Viewer",
    "below",
    "new_state",
    "register",
    "rule",
    "state_type",
]
