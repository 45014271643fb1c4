"""Scoring every particle of a swarm on data, in forward passes of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from neuro_agents.common.deadline import check_time
from neuro_agents.fine_tuning.gauss_newton import QuadraticModel
from neuro_agents.fine_tuning.narrow_convolutions import with_compiled_convolutions
from neuro_agents.fine_tuning.objective import MEASURES, Objective, accuracy
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.policies.purity import check_stateless
from neuro_envs import UsageError

# Limits on one forward pass, by device type. A CPU's pass should fit its caches, and a GPU's should fill the GPU.
# Compiled convolutions cut a pass into chunks of their own, so theirs can be larger.
MAX_ACTIVATIONS = {"cpu": 2**22, "compiled": 2**25, "cuda": 2**27}  # in the largest layer, over the whole pass
MAX_PARTICLES = {"cpu": 50, "compiled": 128, "cuda": 1024}
MAX_OUTPUTS = 2**24  # output values held in memory at once
COUNTING_BATCH_SIZE = 2**20
TOLERANCE = 1e-4  # relative, between compiled code's outputs and torch's

Forward = Callable[..., torch.Tensor]  # as from `ModulePolicy.batched`


class Pair(NamedTuple):
    inputs: torch.Tensor
    targets: torch.Tensor


class Data:
    """A data set: (inputs, targets) as tensors or arrays, or a reusable iterable of such pairs, like a `DataLoader`."""

    def __init__(self, source: Any, name: str, device: str) -> None:
        self._name = name
        self._device = device
        self.whole: Pair | None = None  # the full data set, unless it comes in batches
        if isinstance(source, tuple | list) and len(source) == 2 and all(hasattr(part, "shape") for part in source):
            self.whole = self._checked(source)
        elif not isinstance(source, Iterable) or isinstance(source, Iterator | torch.Tensor | str):
            raise UsageError(f"{name} must be (inputs, targets) or a DataLoader, not a {type(source).__name__}")
        self._source = source

    @property
    def source_device(self) -> str:
        """The device that the caller's targets are on."""
        pair = self.whole or next(map(self._checked, self._source), None)
        return str(pair.targets.device) if pair and pair.targets.is_cuda else "cpu"

    def _checked(self, pair: Any) -> Pair:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(f"each batch of {self._name} must be (inputs, targets)")
        inputs, targets = (torch.as_tensor(part).detach() for part in pair)
        if not inputs.ndim or inputs.shape[:1] != targets.shape[:1] or not len(inputs):
            shapes = f"{tuple(inputs.shape)} and {tuple(targets.shape)}"
            raise UsageError(f"{self._name} needs as many targets as inputs, and at least one, not shapes {shapes}")
        return Pair(inputs, targets)

    def batches(self, size: int) -> Iterator[Pair]:
        """Batches of at most `size` examples, on the device, with floating-point inputs as float32."""
        pairs = [self.whole] if self.whole else map(self._checked, self._source)
        empty = True
        for pair in pairs:
            for inputs, targets in zip(pair.inputs.split(size), pair.targets.split(size), strict=True):
                empty = False
                dtype = torch.float32 if inputs.is_floating_point() else inputs.dtype
                yield Pair(inputs.to(self._device, dtype), targets.to(self._device))
        if empty:
            raise UsageError(f"{self._name} has no examples")


class Scores(NamedTuple):
    fitness: torch.Tensor  # of each particle
    accuracy: torch.Tensor | None
    examples: int


class Scorer:
    """Scores a swarm's weights, of shape (particles, parameters), on a data set."""

    def __init__(self, policy: ModulePolicy, objective: Objective, sample: Data, device: str) -> None:
        self._objective = objective
        self._device_type = device.partition(":")[0]
        inputs = next(sample.batches(2)).inputs.cpu()
        self._largest_layer, self._output_size = _measure_sizes(policy.module(policy.origin()), inputs)
        check_stateless(policy.module(policy.origin()), inputs, inputs.flip(0))
        self._forward = policy.batched(device)
        self._max_activations = MAX_ACTIVATIONS[self._device_type]
        self._max_particles = MAX_PARTICLES[self._device_type]
        if device == "cpu" and (compiled := _compiled_forward(policy, self._forward, inputs)):
            self._forward = compiled
            self._max_activations = MAX_ACTIVATIONS["compiled"]
            self._max_particles = MAX_PARTICLES["compiled"]
        self._examples = 0  # counted once, in the first data set scored

    def __call__(
        self, weights: torch.Tensor, data: Data, with_accuracy: bool = False, model: QuadraticModel | None = None
    ) -> Scores:
        """A `model` is given every batch's outputs. It needs a fitness without the caller's functions."""
        group_size = len(weights)
        if self._objective.functions:  # they need all of a particle's outputs at once, so fewer particles fit
            if not self._examples:
                self._examples = sum(len(batch.targets) for batch in data.batches(COUNTING_BATCH_SIZE))
            group_size = max(1, MAX_OUTPUTS // (self._examples * self._output_size))
        with_accuracy &= self._objective.classifies
        groups = [self._score_group(group, data, with_accuracy, model) for group in weights.split(group_size)]
        fitness, accuracies, examples = zip(*groups, strict=True)
        return Scores(torch.cat(fitness), torch.cat(accuracies) if with_accuracy else None, examples[0])

    def _pass_size(self, particles: int) -> tuple[int, int]:
        """How many of the particles, and how many examples, go into one forward pass."""
        max_evaluations = self._max_activations // self._largest_layer  # particles times examples
        pass_particles = max(1, min(particles, self._max_particles, max_evaluations))
        batch_size = min(max_evaluations // pass_particles, MAX_OUTPUTS // (particles * self._output_size))
        return pass_particles, max(1, batch_size)

    def _score_group(
        self, weights: torch.Tensor, data: Data, with_accuracy: bool, model: QuadraticModel | None
    ) -> Scores:
        objective = self._objective
        pass_particles, batch_size = self._pass_size(len(weights))
        fitness = weights.new_zeros(len(weights), dtype=torch.float64)
        correct = torch.zeros_like(fitness)
        examples = 0
        all_outputs = []
        all_targets = []
        for inputs, targets in data.batches(batch_size):
            check_time()
            outputs = torch.cat([self._forward(part, inputs, shared=True) for part in weights.split(pass_particles)])
            for name, weight in objective.measures.items():
                fitness += weight * MEASURES[name](outputs, targets).sum(1)
            if with_accuracy:
                correct += accuracy(outputs, targets).sum(1)
            if model:
                model.add(outputs, targets)
            if objective.functions:
                all_outputs.append(outputs)
                all_targets.append(targets)
            examples += len(targets)
        fitness /= examples
        if objective.functions:
            outputs = torch.cat(all_outputs, 1)
            targets = torch.cat(all_targets)
            fitness += fitness.new_tensor([objective.score_functions(particle, targets) for particle in outputs])
        return Scores(fitness, correct / examples, examples)


def _compiled_forward(policy: ModulePolicy, plain: Forward, inputs: torch.Tensor) -> Forward | None:
    """`plain` with compiled convolutions. None if the module has none, or if they change its outputs, as hooks can."""
    module = with_compiled_convolutions(policy.module(policy.origin()))
    if module is None:
        return None
    compiled = ModulePolicy(module, tuned=policy.shapes).batched("cpu")
    noise = torch.randn(2, policy.size, generator=torch.Generator().manual_seed(0))
    swarm = torch.tensor(policy.origin()) * (1 + 0.1 * noise)
    expected = plain(swarm, inputs, shared=True)
    actual = compiled(swarm, inputs, shared=True)
    agrees = actual.shape == expected.shape and (actual - expected).norm() <= TOLERANCE * expected.norm()
    return compiled if agrees else None


@torch.no_grad()
def _measure_sizes(module: nn.Module, inputs: torch.Tensor) -> tuple[int, int]:
    """How many values one example has in the module's largest layer, and in its output."""
    sizes = [inputs.numel()]

    def record_size(_layer: nn.Module, _inputs: Any, output: Any) -> None:
        if torch.is_tensor(output):
            sizes.append(output.numel())

    for layer in module.modules():
        layer.register_forward_hook(record_size)
    try:
        outputs = module(inputs)
    except (RuntimeError, IndexError, ValueError) as error:
        raise UsageError(f"the module cannot take inputs of shape {tuple(inputs.shape[1:])}: {error}") from error
    if not torch.is_tensor(outputs) or outputs.shape[:1] != inputs.shape[:1]:
        raise UsageError("the module must return one tensor, with a row for each example")
    return max(1, max(sizes) // len(inputs)), outputs[0].numel()
