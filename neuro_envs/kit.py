"""All that a game from outside this package needs. docs/your-own-game.md shows how."""

from neuro_envs.backends.compiler import Array, Compiled, State, cpu_rule, int32, int64, pick, rule
from neuro_envs.core.env import GameEnv
from neuro_envs.core.game import Game, Observation, Rules, new_state, state_type
from neuro_envs.core.planes import SYMMETRIES, Layout, per_action, turned
from neuro_envs.core.rng import below, uniform
from neuro_envs.core.vector import GameVectorEnv
from neuro_envs.registry import register
from neuro_envs.rendering.scene import Scene
from neuro_envs.rendering.viewer import Viewer

__all__ = [
    "SYMMETRIES",
    "Array",
    "Compiled",
    "Game",
    "GameEnv",
    "GameVectorEnv",
    "Layout",
    "Observation",
    "Rules",
    "Scene",
    "State",
    "Viewer",
    "below",
    "cpu_rule",
    "int32",
    "int64",
    "new_state",
    "per_action",
    "pick",
    "register",
    "rule",
    "state_type",
    "turned",
    "uniform",
]
