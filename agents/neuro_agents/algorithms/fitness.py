"""What an episode is worth: its return, or what the caller's function makes of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neuro_envs import UsageError
from neuro_envs.core.rollout import Episodes
from neuro_envs.devices import Array, to_numpy

Fitness = Callable[[Episodes], Any]
"""From episodes to a number for each, of shape (networks, episodes). It always gets NumPy arrays."""


def weigh_losses(returns: Array, loss_cost: float) -> Array:
    """The returns, with the negative ones multiplied by `loss_cost`."""
    return returns + (loss_cost - 1) * returns.clip(max=0)


def shaped(episodes: Episodes, fitness: Fitness | None, loss_cost: float) -> Array:
    if fitness is None:
        return weigh_losses(episodes.returns, loss_cost)
    values = to_numpy(fitness(episodes.map(to_numpy)))
    shape = tuple(episodes.returns.shape)
    if values.shape != shape or values.dtype.kind not in "fiub":
        raise UsageError(
            f"fitness must give a number for each episode, in the shape {shape} of its returns, "
            f"not {values.dtype} of shape {values.shape}"
        )
    if not np.isfinite(values).all():
        raise UsageError("the fitness function gave NaN or infinity")
    return values.astype(np.float32)
