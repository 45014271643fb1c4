"""Gymnasium's `np_random` and `np_random_seed`, for games whose random numbers come from counters in their states.

A seed sets a game's counter, and the episodes that follow need no generator. A generator that the caller assigns has
no seed, so a seed is drawn from it for each episode.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from numbers import Integral

import numpy as np
from gymnasium.utils import seeding

from neuro_envs.core.stepper import Seeds, Stepper

ASSIGNED = -1  # Gymnasium's `np_random_seed` once a generator has been assigned


def draw_seeds(generator: np.random.Generator, count: int) -> np.ndarray:
    """uint64 (count,). From `bytes`, which NumPy's legacy `RandomState` has too."""
    return np.frombuffer(generator.bytes(8 * count), "<u8")


class VectorSeeding:
    """The seed and generator of each sub-environment. At first, number i has the seed `first + i`."""

    def __init__(self, count: int, first: int) -> None:
        self._count = count
        self._first = first
        self.assigned: np.ndarray | None = None  # bool (count,): which ones draw from the caller's generators

    # Both tables are built on first use, as they would outweigh the states of a million games.
    @cached_property
    def seeds(self) -> np.ndarray:
        return np.arange(self._count).astype(object) + self._first  # Python ints: Gymnasium's seeds have 128 bits

    @cached_property
    def _generators(self) -> np.ndarray:
        return np.full(self._count, None)

    @property
    def seed(self) -> int | tuple[int, ...]:
        """All the seeds as `reset` takes them: one number if they are consecutive, else a tuple."""
        if "seeds" not in vars(self):
            return self._first
        all_assigned = (self.seeds == ASSIGNED).all()
        consecutive = self.assigned is None and (np.diff(self.seeds) == 1).all()
        if all_assigned or consecutive:
            return self.seeds[0]
        return tuple(self.seeds)

    def generator(self, index: int) -> np.random.Generator:
        if self._generators[index] is None:
            self._generators[index], _ = seeding.np_random(self.seeds[index])
        return self._generators[index]

    def record(self, seeds: Seeds, chosen: np.ndarray) -> None:
        """Note the seeds that a reset has given to the `chosen` sub-environments."""
        if seeds is None:
            return
        for i in np.flatnonzero(chosen).tolist():
            seed = int(seeds) + i if isinstance(seeds, int | Integral) else seeds[i]
            if seed is not None:
                self.seeds[i] = int(seed)
                self._generators[i] = None
        assigned = self.seeds == ASSIGNED
        self.assigned = assigned if assigned.any() else None

    def assign(self, generators: Sequence[np.random.Generator] | np.random.Generator) -> None:
        """Give a generator to each sub-environment, or one to all."""
        self._generators[:] = generators
        self.seeds[:] = ASSIGNED
        self.assigned = np.ones(self._count, bool)

    def draw(self, stepper: Stepper, starting: np.ndarray) -> None:
        """Seed those of the `starting` games that have an assigned generator, in order, as `SyncVectorEnv` would."""
        if self.assigned is not None and len(indices := np.flatnonzero(starting & self.assigned)):
            runs = groupby(self._generators[indices])  # one call for all that share a generator
            seeds = [draw_seeds(generator, len(list(run))) for generator, run in runs]
            stepper.reseed(np.concatenate(seeds), indices)
