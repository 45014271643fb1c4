"""Small games as Gymnasium environments. Importing this registers the ids and loads nothing heavy."""

import importlib
from types import ModuleType

from neuro_envs.errors import OutOfReachError, UsageError
from neuro_envs.registry import SHORT_NAMES, make_batch, make_game, register, resolve

__all__ = ["SHORT_NAMES", "OutOfReachError", "UsageError", "make_batch", "make_game", "register", "resolve"]

for _level in (1, 2, 3, 4):
    register(
        f"NeuroEnvs/JumpRunnerLevel{_level}-v0",
        f"jump-runner-{_level}",
        "neuro_envs.jump_runner.env:JumpRunner",
        level=_level,
    )
register("NeuroEnvs/TicTacToe-v0", "tic-tac-toe", "neuro_envs.tic_tac_toe.env:TicTacToe")
register("NeuroEnvs/DotsAndBoxes-v0", "dots-and-boxes", "neuro_envs.dots_and_boxes.env:DotsAndBoxes")


def __getattr__(name: str) -> ModuleType:
    """Import a subpackage when it is first used, as in `neuro_envs.jump_runner.solve`."""
    from importlib.util import find_spec

    if find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
