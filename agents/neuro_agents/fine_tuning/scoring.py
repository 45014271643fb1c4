"""Scoring a whole swarm on data, in passes of bounded size."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from neuro_agents.common.deadline import check_time
from neuro_agents.fine_tuning.objective import MEASURES, Objective, accuracy
from neuro_agents.policies.modules import ModulePolicy
from neuro_agents.policies.purity import check_stateless
from neuro_envs import UsageError

Pair = tuple[torch.Tensor, torch.Tensor]
PASS_NUMBERS = {"cpu": 2**22, "cuda": 2**27}  # in a pass's largest layer: what the caches hold, or what fills a GPU
PASS_PARTICLES = {"cpu": 50, "cuda": 1024}
KEPT_NUMBERS = 2**24  # outputs that are held at once for the caller's functions


class Data:
    """Inputs and targets: a pair of tensors or arrays, or what yields such pairs anew, as a `DataLoader` does."""

    def __init__(self, source: Any, name: str, device: str) -> None:
        self._name = name
        self._device = device
        self.whole: Pair | None = None
        if isinstance(source, tuple | list) and len(source) == 2 and all(hasattr(part, "shape") for part in source):
            self.whole = self._checked(source)
        elif not isinstance(source, Iterable) or isinstance(source, Iterator | torch.Tensor | str):
            raise UsageError(f"{name} must be (inputs, targets) or a DataLoader, not a {type(source).__name__}")
        self._source = source

    @property
    def home(self) -> str:
        """The device that the caller's targets are on."""
        pair = self.whole or next(map(self._checked, self._source), None)
        return str(pair[1].device) if pair and pair[1].is_cuda else "cpu"

    def _checked(self, pair: Any) -> Pair:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(f"each batch of {self._name} must be (inputs, targets)")
        inputs, targets = (torch.as_tensor(part).detach() for part in pair)
        if not inputs.ndim or inputs.shape[:1] != targets.shape[:1] or not len(inputs):
            shapes = f"{tuple(inputs.shape)} and {tuple(targets.shape)}"
            raise UsageError(f"{self._name} needs as many targets as inputs, and at least one, not shapes {shapes}")
        return inputs, targets

    def batches(self, size: int) -> Iterator[Pair]:
        """Of at most `size` examples, on the device, with real inputs as float32."""
        empty = True
        for pair in [self.whole] if self.whole else map(self._checked, self._source):
            for inputs, targets in zip(pair[0].split(size), pair[1].split(size), strict=True):
                empty = False
                kind = torch.float32 if inputs.is_floating_point() else inputs.dtype
                yield inputs.to(self._device, kind), targets.to(self._device)
        if empty:
            raise UsageError(f"{self._name} has no examples")


class Scores(NamedTuple):
    fitness: torch.Tensor  # of each particle
    accuracy: torch.Tensor | None
    examples: int


class Scorer:
    def __init__(self, policy: ModulePolicy, objective: Objective, sample: Data, device: str) -> None:
        self._objective = objective
        self._run = policy.batched(device)
        self._kind = device.partition(":")[0]
        inputs = next(sample.batches(2))[0].cpu()
        self._widest, self._outputs = _sizes(policy.module(policy.origin()), inputs)
        check_stateless(policy.module(policy.origin()), inputs, inputs.flip(0))
        self._examples = 0  # in the largest data so far

    def __call__(self, weights: torch.Tensor, data: Data, with_accuracy: bool = False) -> Scores:
        group = len(weights)
        if self._objective.functions:
            self._examples = self._examples or sum(len(targets) for _, targets in data.batches(2**20))
            group = max(1, KEPT_NUMBERS // (self._examples * self._outputs))
        with_accuracy &= self._objective.classifies
        fitness, right, examples = zip(
            *(self._score(part, data, with_accuracy) for part in weights.split(group)), strict=True
        )
        return Scores(torch.cat(fitness), torch.cat(right) if with_accuracy else None, examples[0])

    def _score(self, weights: torch.Tensor, data: Data, with_accuracy: bool) -> tuple[torch.Tensor, torch.Tensor, int]:
        objective = self._objective
        numbers = PASS_NUMBERS[self._kind]
        particles = max(1, min(len(weights), PASS_PARTICLES[self._kind], numbers // self._widest))
        fitness, right = weights.new_zeros((2, len(weights)), dtype=torch.float64)
        examples = 0
        kept = []
        size = min(numbers // (particles * self._widest), KEPT_NUMBERS // (len(weights) * self._outputs))
        for inputs, targets in data.batches(max(1, size)):
            check_time()
            outputs = torch.cat([self._run(part, inputs, shared=True) for part in weights.split(particles)])
            for name, weight in objective.measures.items():
                fitness += weight * MEASURES[name](outputs, targets).sum(1)
            if with_accuracy:
                right += accuracy(outputs, targets).sum(1)
            if objective.functions:
                kept.append((outputs, targets))
            examples += len(targets)
        fitness /= examples
        if kept:
            outputs = torch.cat([part for part, _ in kept], 1)
            targets = torch.cat([part for _, part in kept])
            fitness += fitness.new_tensor([objective.of_functions(each, targets) for each in outputs])
        return fitness, right / examples, examples


@torch.no_grad()
def _sizes(module: nn.Module, inputs: torch.Tensor) -> tuple[int, int]:
    """The numbers for one example in the module's largest layer, and in its output."""
    sizes = [inputs.numel()]
    for layer in module.modules():
        layer.register_forward_hook(lambda _, __, out: sizes.append(out.numel()) if torch.is_tensor(out) else None)
    try:
        outputs = module(inputs)
    except (RuntimeError, IndexError, ValueError) as error:
        raise UsageError(f"the module cannot take inputs of shape {tuple(inputs.shape[1:])}: {error}") from error
    if not torch.is_tensor(outputs) or outputs.shape[:1] != inputs.shape[:1]:
        raise UsageError("the module must return one tensor, with a row for each example")
    return max(1, max(sizes) // len(inputs)), outputs[0].numel()
