"""What every architecture provides."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, Self

import numpy as np

from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.network import Network
from neuro_envs.devices import Array, Backend, to_numpy

BatchForward = Callable[[Array, Array | None, Array | None], tuple[Array, Array]]
"""`(observations, masks, rows) -> (choices, scores)` for a population on one device.

The observations are split evenly among the networks, in order. Results are needed only at the indices `rows`
(None for all); the other choices are 0. Without masks every action is legal.
"""


class Policy(ABC):
    shapes: Mapping[str, tuple[int, ...]]  # of the tensors that make up the weight vector, in order
    network: Network | None = None  # the same function as compiled code, where there is one
    preprocessing: Preprocessing | None = None  # until `for_task` chooses it, or a model file gives it

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The architecture, as `policy_from` reads it."""

    @abstractmethod
    def check_fits(self, task: Task) -> None:
        """Raise a `UsageError` unless this policy can play `task`."""

    @abstractmethod
    def batch_forward(self, population: Array, backend: Backend) -> BatchForward: ...

    @abstractmethod
    def module(self, weights: np.ndarray) -> Any:
        """A new `torch.nn.Module` with these weights, from a batch of preprocessed observations to scores."""

    def for_task(self, task: Task) -> Self:
        """This policy, checked against `task`, and with the preprocessing for it unless it has one already."""
        self.check_fits(task)
        return self if self.preprocessing else self.with_preprocessing(Preprocessing.scaling_bytes(task))

    def with_preprocessing(self, preprocessing: Preprocessing) -> Self:
        policy = copy.copy(self)
        policy.preprocessing = preprocessing
        return policy

    def preprocess(self, observations: Array) -> Array:
        assert self.preprocessing is not None, "call for_task first"
        return self.preprocessing(observations)

    def settings(self) -> dict[str, Any]:
        """The values of the training settings that describe this architecture. A caller's module has none."""
        return {}

    def check_trainable(self, task: Task) -> None:  # noqa: B027 (our own architectures all are)
        """Raise a `UsageError` if training would give wrong results."""

    def with_statistics(self) -> "Policy":
        """This policy with a weight vector that also holds what gradient training changes besides the parameters."""
        return self

    def without_statistics(self, weights: np.ndarray) -> tuple["Policy", np.ndarray]:
        """The inverse of `with_statistics`: a policy that holds the statistics in `weights`, and the parameters."""
        return self, weights

    def completed(self, weights: np.ndarray) -> np.ndarray:
        """A weight vector for `with_statistics()`, from one that may lack the statistics."""
        return weights if len(weights) == self.size else np.concatenate([weights, self.origin()[len(weights) :]])

    def weights_of(self, module: Any) -> np.ndarray:
        """The weight vector of a module that `module()` gave, after it has been trained."""
        tensors = dict(module.named_parameters()) | dict(module.named_buffers())
        return self.join({name: to_numpy(tensors[name]) for name in self.shapes})

    def action_scores(self, outputs: np.ndarray) -> np.ndarray:
        """A score for each action, from a batch of the network's outputs."""
        return outputs

    def takes(self, shape: tuple[int, ...]) -> bool:
        """Whether it also plays on observations of this shape, from a board of another size."""
        return False

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes.values()))

    def origin(self) -> np.ndarray:
        """The weights that a search starts around."""
        return np.zeros(self.size, np.float32)

    def spread(self) -> np.ndarray:
        """A natural scale for each weight, so that the same search settings suit any architecture."""
        scales = []
        scale = 1.0
        for shape in self.shapes.values():
            if len(shape) > 1:  # a bias keeps the scale of the weights before it
                scale = prod(shape[1:]) ** -0.5
            scales.append(np.full(prod(shape), scale, np.float32))
        return np.concatenate(scales)

    def split(self, weights: Array) -> dict[str, Array]:
        """The tensors in a weight vector, or in each row of a population, as views."""
        tensors = {}
        start = 0
        for name, shape in self.shapes.items():
            stop = start + prod(shape)
            tensors[name] = weights[..., start:stop].reshape((*weights.shape[:-1], *shape))
            start = stop
        return tensors

    def tensors(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """All that a model file holds."""
        return self.split(weights)

    def adopt(self, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
        """The weight vector in a model file's tensors: the inverse of `tensors`."""
        check_shapes(tensors, self.shapes)
        return self.join(tensors)

    def join(self, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.concatenate([tensors[name].ravel() for name in self.shapes], dtype=np.float32, casting="unsafe")


def check_shapes(tensors: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]]) -> None:
    for name in {*shapes, *tensors}:
        found = tensors[name].shape if name in tensors else None
        wanted = shapes.get(name)
        if found != wanted:
            raise UsageError(f"tensor {name!r} has shape {found}, where the architecture has {wanted}")
