"""What every architecture provides."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import prod
from typing import Any, Protocol, Self

import numpy as np

from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.forward import CompiledNetworks
from neuro_envs.core.graph import Graph
from neuro_envs.core.network import Network
from neuro_envs.devices import Array, Backend, to_numpy


class BatchForward(Protocol):
    """A population on one device. The observations are split evenly among the networks, in order."""

    def __call__(
        self, observations: Array, masks: Array | None, rows: Array | None, state: Array | None = None, /
    ) -> tuple[Array, Array]:
        """The choices and the scores, at the indices `rows` (None for all). Without masks every action is legal.

        A recurrent policy needs `state`, float32 of shape (observations, state_size), and updates it in place.
        """


class Policy(ABC):
    shapes: Mapping[str, tuple[int, ...]]  # of the tensors that make up the weight vector, in order
    network: Network | Graph | None = None  # the same function for compiled code, where there is one
    obstacle: str | None = None  # what keeps a caller's module from having one
    state_size: int = 0  # the numbers that a recurrent policy remembers in each episode
    clips_actions: bool = False  # continuous outputs are cut off at their bounds, and not squashed into them
    preprocessing: Preprocessing | None = None  # until `for_task` chooses it, or a model file gives it

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The architecture, as `policy_from` reads it."""

    @abstractmethod
    def check_fits(self, task: Task) -> None:
        """Raise a `UsageError` unless this policy can play `task`."""

    def batch_forward(self, population: Array, backend: Backend) -> BatchForward:
        """By default the compiled `network`: the same code as in the fused rollout."""
        assert self.network is not None
        networks = CompiledNetworks(self.network, population, backend)

        def forward(
            observations: Array, masks: Array | None, rows: Array | None, state: Any = None
        ) -> tuple[Array, Array]:
            self.check_state(state)
            return networks(self.preprocess(backend.array(observations)), masks, rows, state)

        return forward

    def check_state(self, state: Array | None) -> None:
        if self.state_size and state is None:
            raise UsageError(
                "this network is recurrent, and needs its state from the last step: "
                "call action, state = agent.step(obs, state)"
            )

    @property
    def is_fusable(self) -> bool:
        """Whether the fused rollout can run it. That reads observations as they are."""
        return self.network is not None and self.preprocessing == Preprocessing()

    @abstractmethod
    def module(self, weights: np.ndarray) -> Any:
        """A new `torch.nn.Module` with these weights, from a batch of preprocessed observations to scores."""

    def for_task(self, task: Task) -> Self:
        """This policy, checked against `task`, and with the preprocessing for it unless it has one already."""
        self.check_fits(task)
        return self._with_preprocessing_for(task)

    def _with_preprocessing_for(self, task: Task) -> Self:
        if not self.preprocessing:
            return self.with_preprocessing(self.default_preprocessing(task))
        self.preprocessing.check_fits(task)
        return self

    def default_preprocessing(self, task: Task) -> Preprocessing:
        return Preprocessing.scaling_bytes(task)

    def run(self, module: Any, inputs: Any, state: Any = None) -> tuple[Any, Any]:
        """Call what `module()` gave. Returns the outputs, and the next state or None."""
        return module(inputs), None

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
