"""Particle swarm optimisation as an EvoTorch algorithm."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from evotorch import Problem
from evotorch.algorithms import SearchAlgorithm
from pydantic import Field

from neuro_agents.algorithms.evolution.operators import as_batch
from neuro_agents.algorithms.settings import OneOrMore, Positive, Rate
from neuro_agents.common.checked import checked
from neuro_agents.policies import Policy
from neuro_envs import UsageError

# The attributes that a checkpoint holds, by their names in it.
STORED = {"places": "positions", "speeds": "velocities", "best_places": "best_positions", "best_scores": "best_scores"}


@checked
class SwarmSettings:
    inertia: Rate = 0.6
    """The fraction of its velocity that a particle keeps."""
    own_pull: Positive = 0.7
    """How strongly a particle is drawn to the best position that it has found itself."""
    swarm_pull: Positive = 2
    """How strongly a particle is drawn to the swarm's best positions."""
    leaders: Rate = 0.1
    """The swarm is drawn to a weighted mean of this fraction of the best positions. 0 is the single best, as in the
    classic algorithm."""
    layers: Annotated[tuple[str, ...], OneOrMore, Field(max_length=1000)] = ()
    """The names of the layers or parameters to tune. By default all that are not frozen."""


class ParticleSwarm(SearchAlgorithm):
    """Maximises the problem's objective, from the particles that it generates.

    Where scores are `noisy`, each step scores the particles' best positions again, together with their new ones.
    """

    def __init__(self, problem: Problem, popsize: int, settings: SwarmSettings, noisy: bool = False) -> None:
        super().__init__(problem, centre=lambda: self.best)
        self._settings = settings
        self._noisy = noisy
        self.positions = self.best_positions = problem.generate_values(popsize)
        self.velocities = torch.zeros_like(self.positions)
        self.scores = self.best_scores = torch.full_like(self.positions[:, 0], -torch.inf)

    @property
    def best(self) -> torch.Tensor:
        return self.best_positions[self.best_scores.argmax()]

    def _attractor(self) -> torch.Tensor:
        """A mean of the best positions, weighted by rank. With hundreds of weights it is far better than any one."""
        count = max(1, round(self._settings.leaders * len(self.positions)))
        weights = ((count + 0.5) / torch.arange(1, count + 1, device=self.positions.device)).log()
        return (
            weights
            / weights.sum()
            @ self.best_positions[self.best_scores.argsort(descending=True, stable=True)[:count]]
        )

    def _step(self) -> None:
        settings = self._settings
        has_begun = bool(self.best_scores.isfinite().any())
        if has_begun:
            own, shared = torch.rand(
                (2, *self.positions.shape), generator=self.problem.generator, device=self.positions.device
            )
            attractor = self._attractor()
            self.velocities = settings.inertia * self.velocities
            self.velocities.addcmul_(own, self.best_positions - self.positions, value=settings.own_pull)
            self.velocities.addcmul_(shared, attractor - self.positions, value=settings.swarm_pull)
            self.velocities[0] = attractor - self.positions[0]  # one particle tries the attractor itself
            self.positions = self.positions + self.velocities
        if has_begun and self._noisy:
            self.scores, self.best_scores = self._score(torch.cat([self.positions, self.best_positions])).chunk(2)
        else:
            self.scores = self._score(self.positions)
        self.best_positions = self.positions.where((self.scores > self.best_scores)[:, None], self.best_positions)
        self.best_scores = self.scores.maximum(self.best_scores)

    def _score(self, positions: torch.Tensor) -> torch.Tensor:
        batch = as_batch(self.problem, positions)
        self.problem.evaluate(batch)
        return batch.access_evals(0)

    def state(self) -> dict[str, torch.Tensor]:
        return {key: getattr(self, name) for key, name in STORED.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        for key, name in STORED.items():
            now = getattr(self, name)
            setattr(self, name, torch.tensor(state[key], device=now.device).reshape(now.shape))


def in_layers(names: Sequence[str], layers: Sequence[str]) -> list[str]:
    """Those of the parameters' `names` that lie in the `layers`."""
    for layer in layers:
        if not any(f"{name}.".startswith(f"{layer}.") for name in names):
            raise UsageError(f"there is no layer {layer!r} to tune: the parameters are {', '.join(names)}")
    return [name for name in names if not layers or any(f"{name}.".startswith(f"{layer}.") for layer in layers)]


def scales(policy: Policy, weights: np.ndarray, layers: Sequence[str] = ()) -> np.ndarray:
    """The unit in which each weight moves: the typical size of those in its tensor, or 0 if it is not tuned."""
    natural = policy.split(policy.spread())
    tuned = in_layers(list(policy.shapes), layers)
    for name, tensor in policy.split(weights).items():
        natural[name] = (np.sqrt(np.square(tensor).mean()) or natural[name]) * (natural[name] > 0) * (name in tuned)
    return policy.join(natural)
