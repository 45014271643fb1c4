"""Any `torch.nn.Module` as a policy: traced into compiled code where that is possible, and otherwise run by torch."""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from neuro_agents.policies.base import BatchForward, Policy, check_shapes
from neuro_agents.policies.boards import BoardNetwork
from neuro_agents.policies.fitting import SAMPLES, Fit, sample_inputs, state_layout, traced
from neuro_agents.policies.networks import with_weights
from neuro_agents.policies.preprocessing import Preprocessing
from neuro_agents.policies.purity import check_rows_independent, check_stateless
from neuro_agents.policies.torch_forward import TorchForward, VectorisedModule
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.devices import Array, Backend, to_numpy

TRACED_KINDS = ("custom", "recurrent")
PROBES = 3  # observations in a batch that only checks a module


def state_of(module: nn.Module) -> dict[str, np.ndarray]:
    if not isinstance(module, nn.Module):
        raise UsageError(f"a model must be an agent or a torch.nn.Module, not {type(module).__name__}")
    tensors = module.state_dict().items()
    return {name: to_numpy(t.float() if t.dtype == torch.bfloat16 else t) for name, t in tensors}  # NumPy lacks that


def with_state(module: nn.Module, tensors: Mapping[str, np.ndarray]) -> nn.Module:
    """A copy of the module, with all that `state_of` gave."""
    check_shapes(tensors, {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()})
    module = copy.deepcopy(module)
    module.load_state_dict({name: torch.tensor(tensor) for name, tensor in tensors.items()})
    return module


class ModulePolicy(Policy):
    """The module takes preprocessed observations, as float32 of shape (batch, *shape).

    It returns a score for each action, or one number for each dimension of a continuous one. The policy keeps
    its own copy, in evaluation mode, so that batch norm and dropout stay fixed. Its weights are
    the `tuned` parameters, by default all.
    """

    def __init__(
        self, module: nn.Module, description: dict[str, Any] | None = None, tuned: Collection[str] | None = None
    ) -> None:
        if not isinstance(module, nn.Module):
            raise UsageError(f"a policy must be a torch.nn.Module, not {type(module).__name__}")
        self._module = copy.deepcopy(module).to("cpu", torch.float32).eval()
        self._description = description or {"kind": "custom", "name": type(module).__name__}
        named = self._module.named_parameters()
        self.shapes = {name: tuple(tensor.shape) for name, tensor in named if tuned is None or name in tuned}
        self._fit = Fit()
        self._fitted_to: tuple[Any, ...] = ()
        if not self.size:
            raise UsageError(f"{type(module).__name__} has no parameters to train")

    def describe(self) -> dict[str, Any]:
        """A caller's module that was traced is described by its graph too, so that it loads without its class."""
        if self._fit.graph and self._description["kind"] == "custom":
            return self._description | {"tensors": tuple(self.shapes.items()), "graph": asdict(self._fit.graph)}
        return self._description

    def settings(self) -> dict[str, Any]:
        description = self._description
        names = ["hidden", "convolutions", "filters", "depth", "recurrent"]
        plain_layers = description.get("hidden", ())["recurrent" in description :]
        if plain_layers or description.get("convolutions"):
            names.append("activation")
        return {name: self._description[name] for name in names if name in self._description}

    def check_trainable(self, task: Task) -> None:
        if self._description["kind"] == "custom":
            inputs, other_inputs = self._samples(task, 2 * PROBES).chunk(2)

            def run(module: nn.Module, x: torch.Tensor) -> torch.Tensor:
                return self.run(module, x, x.new_zeros(len(x), self.state_size))[0]

            check_stateless(self._module, inputs, other_inputs, run)
            check_rows_independent(self._module, inputs, other_inputs, run)

    def with_statistics(self) -> Policy:
        """Batch norm keeps its statistics in buffers. Ours has them as frozen parameters already."""
        if self._description["kind"] != "custom":
            return self
        stored = self._module.state_dict()
        policy = copy.copy(self)
        policy.shapes = dict(self.shapes) | {
            name: tuple(tensor.shape)
            for name, tensor in self._module.named_buffers()
            if name in stored and tensor.isfinite().all() and tensor.float().to(tensor.dtype).equal(tensor)
        }
        return policy

    def without_statistics(self, weights: np.ndarray) -> tuple[Policy, np.ndarray]:
        if self.shapes.keys() <= dict(self._module.named_parameters()).keys():
            return self, weights
        policy = ModulePolicy(self.module(weights), self._description)
        policy.preprocessing = self.preprocessing
        policy.clips_actions = self.clips_actions
        return policy, policy.origin()

    def for_task(self, task: Task) -> Self:
        """It also finds out whether the module is recurrent, and traces it."""
        key = (task.shape, task.outputs, task.per_action, tuple(self.shapes))
        if key == self._fitted_to:
            return self
        policy = copy.copy(self._with_preprocessing_for(task))
        is_traced = self._description["kind"] in TRACED_KINDS
        inputs = policy._samples(task, SAMPLES if is_traced else PROBES)
        layout = state_layout(self._module, task, inputs)
        policy._fit = traced(self._module, self.shapes, layout, task, inputs) if is_traced else Fit()
        policy._fitted_to = key
        policy.network = policy._fit.graph
        policy.obstacle = policy._fit.obstacle
        policy.state_size = layout.size if layout else 0
        return policy

    def check_fits(self, task: Task) -> None:
        self.for_task(task)

    def _samples(self, task: Task, count: int) -> torch.Tensor:
        return sample_inputs(task, self.preprocessing or Preprocessing(), count)

    def run(self, module: Any, inputs: Any, state: Any = None) -> tuple[Any, Any]:
        return self._fit.layout(module, inputs, state) if self._fit.layout else (module(inputs), None)

    def takes(self, shape: tuple[int, ...]) -> bool:
        if (graph := self._fit.graph) and graph.head == "scorer":
            return shape[1:] == (graph.inputs,)
        return isinstance(self._module, BoardNetwork) and self._module.takes(shape)

    def spread(self) -> np.ndarray:
        """A board network's frozen parameters are the statistics of its batch norm, which must stay as they are."""
        if not isinstance(self._module, BoardNetwork):
            return super().spread()
        tensors = list(map(self._module.get_parameter, self.shapes))
        return super().spread() * np.repeat([t.requires_grad for t in tensors], [t.numel() for t in tensors])

    def origin(self) -> np.ndarray:
        return self.weights_of(self._module)

    def module(self, weights: np.ndarray) -> nn.Module:
        return with_weights(self._module, self.split(weights))

    def tensors(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        return state_of(self.module(weights))

    def adopt(self, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
        self._module = with_state(self._module, tensors)
        self._fitted_to = ()  # a trace holds the buffers as constants
        return self.origin()

    def batched(self, device: Any) -> Callable[..., torch.Tensor]:
        """`(population, inputs, shared=False) -> outputs`, with one leading dimension for the networks.

        With `shared`, the inputs have no such dimension, and every network gets them all.
        """
        vectorised = VectorisedModule(copy.deepcopy(self._module).to(device), self.run)
        return lambda population, inputs, shared=False: vectorised(self.split(population), inputs, shared=shared)[0]

    def batch_forward(self, population: Array, backend: Backend) -> BatchForward:
        return super().batch_forward(population, backend) if self.network else TorchForward(self, population, backend)
