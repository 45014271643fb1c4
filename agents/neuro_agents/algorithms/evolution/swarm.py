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

MEMORY = ("places", "speeds", "best_places", "best_scores")


@checked
class SwarmSettings:
    inertia: Rate = 0.6
    own_pull: Positive = 0.7
    swarm_pull: Positive = 2
    leaders: Rate = 0.1  # the share of the particles whose best places the swarm is drawn to; 0 for the best alone
    layers: Annotated[tuple[str, ...], OneOrMore, Field(max_length=1000)] = ()  # to tune; by default all


class ParticleSwarm(SearchAlgorithm):
    """Maximises the problem's objective, from the particles that it generates.

    Where scores are `noisy`, each step scores the particles' best places again, together with their new ones.
    """

    def __init__(self, problem: Problem, popsize: int, settings: SwarmSettings, noisy: bool = False) -> None:
        super().__init__(problem, centre=lambda: self.best)
        self._settings = settings
        self._noisy = noisy
        self.places = self.best_places = problem.generate_values(popsize)
        self.speeds = torch.zeros_like(self.places)
        self.scores = self.best_scores = torch.full_like(self.places[:, 0], -torch.inf)

    @property
    def best(self) -> torch.Tensor:
        return self.best_places[self.best_scores.argmax()]

    def _goal(self) -> torch.Tensor:
        """A mean of the best places, weighted by rank. With hundreds of weights it is far better than any one."""
        count = max(1, round(self._settings.leaders * len(self.places)))
        weights = ((count + 0.5) / torch.arange(1, count + 1, device=self.places.device)).log()
        return (
            weights / weights.sum() @ self.best_places[self.best_scores.argsort(descending=True, stable=True)[:count]]
        )

    def _step(self) -> None:
        settings = self._settings
        begun = bool(self.best_scores.isfinite().any())
        if begun:
            own, shared = torch.rand(
                (2, *self.places.shape), generator=self.problem.generator, device=self.places.device
            )
            self.speeds, goal = settings.inertia * self.speeds, self._goal()
            self.speeds.addcmul_(own, self.best_places - self.places, value=settings.own_pull)
            self.speeds.addcmul_(shared, goal - self.places, value=settings.swarm_pull)
            self.speeds[0] = goal - self.places[0]  # one particle tries the goal itself
            self.places = self.places + self.speeds
        if begun and self._noisy:
            self.scores, self.best_scores = self._score(torch.cat([self.places, self.best_places])).chunk(2)
        else:
            self.scores = self._score(self.places)
        self.best_places = self.places.where((self.scores > self.best_scores)[:, None], self.best_places)
        self.best_scores = self.scores.maximum(self.best_scores)

    def _score(self, places: torch.Tensor) -> torch.Tensor:
        batch = as_batch(self.problem, places)
        self.problem.evaluate(batch)
        return batch.access_evals(0)

    def state(self) -> dict[str, torch.Tensor]:
        return {name: getattr(self, name) for name in MEMORY}

    def restore(self, state: Mapping[str, Any]) -> None:
        for name in MEMORY:
            now = getattr(self, name)
            setattr(self, name, torch.tensor(state[name], device=now.device).reshape(now.shape))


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
