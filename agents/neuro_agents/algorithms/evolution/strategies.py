"""Evolution strategies, which move one centre as their candidate: what they share, and EvoTorch's SNES and CMA-ES."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from evotorch.algorithms import CMAES, SNES

from neuro_agents.algorithms.base import State, prefixed, under
from neuro_agents.algorithms.evolution.base import (
    SearchSettings,
    SearchTrainer,
    genes_and_scores,
)
from neuro_agents.algorithms.evolution.operators import as_batch
from neuro_agents.algorithms.job import Job, Override
from neuro_agents.algorithms.settings import Positive
from neuro_agents.common.checked import checked

FULL_COVARIANCE_UP_TO = 2_000  # weights; beyond that, CMA-ES keeps only the diagonal
# Where every sample scores the same, step sizes drift without end. These bounds keep them within float32.
NOISE_RANGE = 1e6  # either way from the first noise
MAX_CONDITION = 1e5  # the ratio of the largest eigenvalue to the smallest, in a covariance matrix that was repaired


@checked
class StrategySettings(SearchSettings):
    noise: Positive = 0.5
    """The standard deviation of the first samples around the centre of the search. EvoTorch: `stdev_init`."""


class StrategyTrainer(SearchTrainer):
    """A subclass supplies `begin`. Unless it has an `evolve` of its own, that makes EvoTorch's algorithm."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.restart()

    def restart(self) -> None:
        self.centre = self.problem.generate_values(1)[0]
        self.begin()

    @abstractmethod
    def begin(self) -> None:
        """Set up a search around `centre`."""

    def search_options(self) -> dict[str, Any]:
        return {"popsize": self.settings.population, "stdev_init": self.settings.noise, "center_init": self.centre}

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        self.search.step()
        self.centre = torch.as_tensor(self.search.status["center"]).as_subclass(torch.Tensor).clone()
        return self.centre, genes_and_scores(self.search.population)[1]

    @classmethod
    def overrides(cls, job: Job) -> dict[str, Override]:
        overrides = super().overrides(job)
        if job.first_weights().any():
            overrides["initial_scale"] = Override("the search starts at the given weights, and `noise` is its spread")
        return overrides

    def state(self) -> State:
        return super().state() | {"centre": self.centre}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.centre = self.tensor(state["centre"]).reshape(self.centre.shape)
        self.begin()
        super().restore(state)  # last, as beginning draws random numbers


class SnesTrainer(StrategyTrainer):
    """A step first learns from the last population, so that belongs to the state."""

    Settings = StrategySettings

    def begin(self) -> None:
        bounds = {"stdev_min": self.settings.noise / NOISE_RANGE, "stdev_max": self.settings.noise * NOISE_RANGE}
        self.search = SNES(self.problem, **bounds, **self.search_options())

    def state(self) -> State:
        if self.search.population is None:
            return super().state()
        genes, scores = self.population()
        noise = self.search._distribution.sigma
        return super().state() | {"genes": genes.clone(), "scores": scores.clone(), "noise": noise.clone()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        if "noise" in state:
            search = self.search
            search._distribution = search._distribution.modified_copy(sigma=self.tensor(state["noise"]))
            search._population = as_batch(self.problem, self.tensor(state["genes"]))
            search._population.set_evals(self.tensor(state["scores"]))
            search._first_iter = False


class LeanCmaes(CMAES):
    """EvoTorch's CMA-ES in less memory, and guarded against rounding in float32."""

    STATE = ("sigma", "C", "A", "p_sigma", "p_c")
    sigma: torch.Tensor
    C: torch.Tensor
    p_c: torch.Tensor

    def __init__(self, *args: Any, stdev_init: float, **options: Any) -> None:
        super().__init__(*args, stdev_init=stdev_init, **options)
        self._sigma_bounds = (stdev_init / NOISE_RANGE, stdev_init * NOISE_RANGE)

    def update_sigma(self) -> None:
        super().update_sigma()
        self.sigma = self.sigma.clamp(*self._sigma_bounds)

    def decompose_C(self) -> None:
        """Rounding can leave the covariance matrix with negative eigenvalues. Those are then raised to a floor."""
        largest = self.C.max()
        if not 1 / NOISE_RANGE < largest < NOISE_RANGE:  # move its scale into the step size
            self.C = self.C / largest
            self.p_c = self.p_c / largest.sqrt()
            self.sigma = (self.sigma * largest.sqrt()).clamp(*self._sigma_bounds)
        if self.separable:
            self.C = self.C.clamp(min=self.C.max() / NOISE_RANGE**2)
            self.A = self.C.sqrt()
            return
        factor, failed = torch.linalg.cholesky_ex(self.C)
        if failed:
            values, vectors = torch.linalg.eigh(self.C.double())
            repaired = vectors * values.clamp(min=values.max() / MAX_CONDITION) @ vectors.T
            self.C = repaired.float()
            factor = torch.linalg.cholesky(repaired).float()
        self.A = factor.contiguous()  # as a checkpoint holds it, so that products round alike

    def update_C(self, zs: torch.Tensor, ys: torch.Tensor, assigned_weights: torch.Tensor, h_sig: torch.Tensor) -> None:
        """The samples' term as one matrix product. EvoTorch builds a matrix for each, which takes gigabytes."""
        if self.separable:
            return super().update_C(zs, ys, assigned_weights, h_sig)
        super().update_C(zs[:0], ys[:0], assigned_weights[:0], h_sig)
        shrunk = assigned_weights * zs.shape[1] / zs.square().sum(1)  # active CMA-ES, for the negative weights
        weights = assigned_weights.where(assigned_weights > 0, shrunk) if self.active else assigned_weights
        self.C = self.C.addmm(ys.T * weights, ys, alpha=float(self.c_mu))
        return None


class CmaesTrainer(StrategyTrainer):
    Settings = StrategySettings

    def begin(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "To copy construct")  # EvoTorch's own call of torch.tensor
            separable = self.policy.size > FULL_COVARIANCE_UP_TO
            self.search = LeanCmaes(self.problem, separable=separable, **self.search_options())

    def state(self) -> State:
        tensors = {name: torch.as_tensor(getattr(self.search, name)) for name in LeanCmaes.STATE}
        return super().state() | prefixed("cma", tensors | {"steps": np.array(self.search.step_count)})

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        if stored := under("cma", state):
            for name in LeanCmaes.STATE:
                setattr(self.search, name, self.tensor(stored[name]))
            self.search._steps_count = int(stored["steps"])
