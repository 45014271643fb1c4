"""The results of a population's episodes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from neuro_envs.backends.compiler import Array
from neuro_envs.errors import UsageError


class UnknownStatError(UsageError, KeyError):
    __str__ = UsageError.__str__  # a KeyError would put the message in quotes


class Stats(Mapping[str, Array]):
    """Statistics by name. Each is computed when it is first asked for."""

    def __init__(self, names: Collection[str], compute: Callable[[str], Array]) -> None:
        self._names = tuple(names)
        self._compute = compute
        self._known: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise UnknownStatError(f"there is no statistic {name!r}: this environment has {', '.join(self) or 'none'}")
        if name not in self._known:
            self._known[name] = self._compute(name)
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _Results(NamedTuple):
    returns: Array  # float32
    steps: Array  # int32
    successes: Array  # bool


class Episodes(_Results):
    """How each network did in each episode, in arrays of shape (networks, episodes).

    It unpacks into `returns`, `steps` and `successes`. `stats` has the game's own statistics, as float32.
    """

    stats: Mapping[str, Array]

    def __new__(
        cls, returns: Array, steps: Array, successes: Array, stats: Mapping[str, Array] | None = None
    ) -> "Episodes":
        episodes = super().__new__(cls, returns, steps, successes)
        episodes.stats = {} if stats is None else stats
        return episodes

    def map(self, function: Callable[[Array], Array]) -> "Episodes":
        """With `function` applied to every array."""
        returns, steps, successes = map(function, self)
        return Episodes(returns, steps, successes, Stats(self.stats, lambda name: function(self.stats[name])))

    def with_stats_from(self, replay: Callable[[], "Episodes"], names: Collection[str]) -> "Episodes":
        """These statistics come from playing the episodes again, if anybody asks for them."""
        replay_once = cache(replay)
        stats = Stats(self.stats, lambda name: (replay_once() if name in names else self).stats[name])
        return Episodes(self.returns, self.steps, self.successes, stats)

    @staticmethod
    def joined(parts: Sequence["Episodes"], axis: int) -> "Episodes":
        """More networks (axis 0), or more episodes (axis 1)."""
        if len(parts) == 1:
            return parts[0]
        returns, steps, successes = (_concatenate(arrays, axis) for arrays in zip(*parts, strict=True))
        names = [name for name in parts[0].stats if all(name in part.stats for part in parts)]
        stats = Stats(names, lambda name: _concatenate([part.stats[name] for part in parts], axis))
        return Episodes(returns, steps, successes, stats)


def _concatenate(arrays: Sequence[Array], axis: int) -> Array:
    if isinstance(arrays[0], np.ndarray):
        return np.concatenate(arrays, axis)
    import torch

    return torch.cat(list(arrays), axis)
