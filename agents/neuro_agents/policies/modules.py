"""Any `torch.nn.Module` as a policy, with a whole population in each batched pass."""

import copy
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.func import functional_call, vmap

from neuro_agents.policies.base import BatchForward, Policy, check_shapes
from neuro_agents.policies.boards import BoardNetwork
from neuro_agents.policies.dense import DensePolicy
from neuro_agents.policies.networks import compiled_twin, with_weights
from neuro_agents.policies.purity import check_rows_independent, check_stateless
from neuro_agents.policies.side_by_side import SideBySide
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.devices import Array, Backend, to_numpy

PASS_NUMBERS = 2**20  # input numbers in one pass on the CPU, which keeps the activations in its caches


@cache
def _keep_freed_memory() -> None:
    """Raise glibc's threshold for handing freed blocks back to the system, which it does on seeing a large one freed.

    Otherwise every pass over a large batch takes fresh pages for its activations, which cost as much as the pass.
    """
    np.empty(31 * 2**20, np.uint8)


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
        self.network = compiled_twin(self._module) if tuned is None else None
        if not self.size:
            raise UsageError(f"{type(module).__name__} has no parameters to train")

    def describe(self) -> dict[str, Any]:
        return self._description

    def settings(self) -> dict[str, Any]:
        names = ["hidden", "convolutions", "filters", "depth"]
        if self._description.get("hidden") or self._description.get("convolutions"):
            names.append("activation")
        return {name: self._description[name] for name in names if name in self._description}

    def check_trainable(self, task: Task) -> None:
        if self._description["kind"] == "custom":
            space = task.input_space
            low, high = np.clip(np.array([space.low, space.high], float), -255, 255)
            samples = np.random.default_rng(0).uniform(low, high, (2, 3, *task.shape))
            samples = samples if space.dtype.kind == "f" else samples.round()
            inputs, other_inputs = self.preprocess(torch.as_tensor(samples))
            check_stateless(self._module, inputs, other_inputs)
            check_rows_independent(self._module, inputs, other_inputs)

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
        return policy, policy.origin()

    def check_fits(self, task: Task) -> None:
        try:
            with torch.no_grad():
                outputs = copy.deepcopy(self._module)(torch.zeros(2, *task.shape))
        except (RuntimeError, IndexError, ValueError) as error:
            raise UsageError(f"the module cannot take observations of shape {task.shape}: {error}") from error
        if not isinstance(outputs, torch.Tensor) or outputs.numel() != 2 * task.outputs:
            found = tuple(outputs.shape[1:]) if isinstance(outputs, torch.Tensor) else type(outputs).__name__
            raise UsageError(
                f"the module gives {found} for an observation, but {task.name} needs {task.outputs} numbers"
            )

    def takes(self, shape: tuple[int, ...]) -> bool:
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
        return self.origin()

    def batched(self, device: Any) -> Callable[..., torch.Tensor]:
        """`(population, inputs, shared=False) -> outputs`, with one leading dimension for the networks.

        With `shared`, the inputs have no such dimension, and every network gets them all.
        """
        _keep_freed_memory()
        module = copy.deepcopy(self._module).to(device)
        vectorises = True
        convolves = any(isinstance(layer, nn.Conv2d) for layer in module.modules())

        def one(parameters: dict[str, torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
            return functional_call(module, parameters, (inputs,))

        @torch.no_grad()
        def run(population: torch.Tensor, inputs: torch.Tensor, shared: bool = False) -> torch.Tensor:
            nonlocal vectorises
            if vectorises and len(population) > 1:
                try:
                    with SideBySide() if convolves else nullcontext():
                        return vmap(one, in_dims=(0, None if shared else 0))(self.split(population), inputs)
                except torch.OutOfMemoryError:
                    raise
                except RuntimeError:  # recurrent layers, or Python that branches on the data
                    vectorises = False
            return torch.stack([one(self.split(w), inputs if shared else inputs[i]) for i, w in enumerate(population)])

        return run

    def batch_forward(self, population: Array, backend: Backend) -> BatchForward:
        general = cache(lambda: self._torch_forward(population, backend))
        if not self.network:
            return general()
        assert self.preprocessing is not None
        compiled = DensePolicy(self.network).with_preprocessing(self.preprocessing).batch_forward(population, backend)

        def play(observations: Array, masks: Array | None, rows: Array | None) -> tuple[Array, Array]:
            return (compiled if observations.ndim == 2 else general())(observations, masks, rows)

        return play

    def _torch_forward(self, population: Array, backend: Backend) -> BatchForward:
        weights = torch.as_tensor(backend.array(population, np.float32))
        run = self.batched(backend.device)
        activation_factor = 1
        single_module: Any = self.module(to_numpy(weights[0])).to(backend.device) if len(weights) == 1 else None
        if isinstance(self._module, BoardNetwork):
            single_module = single_module and single_module.to(memory_format=torch.channels_last)
            activation_factor = 16

        @torch.no_grad()
        def play(observations: Array, masks: Array | None, rows: Array | None) -> tuple[Array, Array]:
            inputs = torch.as_tensor(backend.array(observations))
            count = len(observations)
            wanted = torch.arange(count, device=inputs.device) if rows is None else torch.as_tensor(rows)
            # One network runs on just the wanted rows. Of several, those with a wanted row run on all theirs.
            group = 1 if len(weights) == 1 else count // len(weights)
            groups = inputs.reshape(-1, group, *inputs.shape[1:])
            groups_per_pass = max(
                1, PASS_NUMBERS * (1 if backend.on_host else 64) // (groups[0].numel() * activation_factor)
            )
            scores = None
            for part in torch.unique_consecutive(wanted // group).split(groups_per_pass):
                first = int(part[0])
                last = int(part[-1])
                # Gathering a network's weights takes as long as running it, so a range with few gaps runs whole.
                chosen = slice(first, last + 1) if last - first < 1.5 * len(part) else part
                x = self.preprocess(groups[chosen])
                y = (run(weights[chosen], x) if single_module is None else single_module(x[:, 0])).reshape(
                    len(x), group, -1
                )
                scores = y.new_zeros(len(groups), *y.shape[1:]) if scores is None else scores
                scores[chosen] = y
            assert scores is not None
            scores = ranked = scores.flatten(0, 1)
            if masks is not None:
                ranked = scores.nan_to_num().masked_fill(torch.as_tensor(backend.array(masks)) == 0, -torch.inf)
            return backend.array(ranked.argmax(1)), backend.array(scores)

        return play
