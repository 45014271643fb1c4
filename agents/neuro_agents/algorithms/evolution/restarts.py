"""Telling when a search is stuck, so that it can begin again."""

from collections.abc import Mapping
from math import inf

import numpy as np


class FlatFitness:
    """Counts the generations in a row in which no network did better than the median, so that selection was blind.

    Those at the best fitness ever seen do not count, as the task may be mastered, unless there never was any other.
    """

    def __init__(self, patience: int | None) -> None:
        self._patience = patience or inf
        self._generations = 0
        self._lowest = inf
        self._highest = -inf

    @property
    def is_stuck(self) -> bool:
        return self._generations >= self._patience

    def record(self, scores: np.ndarray) -> None:
        best = float(scores.max())
        self._lowest = min(self._lowest, float(scores.min()))
        self._highest = max(self._highest, best)
        is_flat = 2 * np.count_nonzero(scores == best) > len(scores)
        is_mastered = self._lowest < best == self._highest
        self._generations = self._generations + 1 if is_flat and not is_mastered else 0

    def restart(self) -> None:
        self._generations = 0

    def state(self) -> dict[str, np.ndarray]:
        return {"flat_fitness": np.array([self._generations, self._lowest, self._highest])}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if "flat_fitness" in state:
            generations, self._lowest, self._highest = state["flat_fitness"].tolist()
            self._generations = int(generations)
