"""Keeps the options of a reset apart from those that are fixed when an environment is made."""

from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from neuro_envs.errors import UsageError

COMMON_OPTIONS = ("render_mode", "max_episode_steps")  # every game is made with these, besides its own


def fixed_option_advice(name: str) -> str:
    if name == "opponent":
        return "call set_opponent on a vector environment, or give opponent=... to gym.make"
    return f"make a new environment, and give {name}=... to gym.make, gym.make_vec or make_vec_env"


class _ReadTracker(UserDict[str, Any]):
    """A mapping that notes which keys are looked up."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)


def read_reset_options(
    read: Callable[[Mapping[str, Any]], Sequence[int] | None],
    options: Mapping[str, Any],
    is_fixed: Callable[[str], bool],
) -> Sequence[int] | None:
    """`read(options)`, but raises if that would ignore an option that `is_fixed`.

    Some names are options of both `gym.make` and `reset`, as the runner's `course` is. Tracking which keys `read`
    looks up finds those, in any game. Unknown keys pass, as the checkers of Gymnasium and PettingZoo send some.
    """
    fixed = [name for name in options if is_fixed(name)]
    if not fixed:
        return read(options)
    tracker = _ReadTracker(options)
    reset_data = read(tracker)
    for name in fixed:
        if name not in tracker.read:
            raise UsageError(f"a reset cannot change {name!r}: {fixed_option_advice(name)}")
    return reset_data
