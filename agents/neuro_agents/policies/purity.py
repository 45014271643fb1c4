"""Checks that a caller's module is a pure function: its output depends on its input and its weights alone."""

import copy
from collections.abc import Callable, Iterator, Mapping
from operator import call
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from neuro_agents.common.seeds import seeded_global_generators
from neuro_envs import UsageError

Run = Callable[[nn.Module, torch.Tensor], torch.Tensor]
"""Calls a module on inputs."""

MAX_DEPTH = 24  # of the search through a module's attributes


def check_stateless(module: nn.Module, inputs: torch.Tensor, other_inputs: torch.Tensor, run: Run = call) -> None:
    """Run a copy on the same inputs twice, with others in between. Nothing may differ the second time."""
    probe = shaken_copy(module)
    first_outputs = _outputs(run, probe, inputs)
    first_attributes = dict(_attributes(probe, "self", set()))
    _outputs(run, probe, other_inputs)
    same_outputs = _close(_outputs(run, probe, inputs), first_outputs)
    changed = [name for name, value in _attributes(probe, "self", set()) if first_attributes.get(name) != value]
    if changed or not same_outputs:
        sign = f"{changed[0]} changes" if changed else "the same input gives another output"
        raise UsageError(
            f"{type(module).__name__} changes as it runs ({sign}). One module serves every network and episode, "
            "so they would share that state: make forward() depend on its input alone, or for a memory, "
            "write it as forward(x, h=None) -> (y, h)"
        )


def check_rows_independent(
    module: nn.Module, inputs: torch.Tensor, other_inputs: torch.Tensor, run: Run = call
) -> None:
    """An observation's output may not depend on the others in its batch."""
    probe = shaken_copy(module)
    middle = len(inputs) // 2
    mixed = other_inputs.clone()
    mixed[middle] = inputs[middle]
    if not _close(_outputs(run, probe, inputs)[middle], _outputs(run, probe, mixed)[middle]):
        raise UsageError(
            f"{type(module).__name__} mixes the observations of a batch, which come from different episodes. "
            "A recurrent layer that takes the batch for a sequence does that, and so does batch norm "
            "without running statistics"
        )


@torch.no_grad()
def shaken_copy(module: nn.Module) -> nn.Module:
    """With noise on its weights, because a layer of zeros would hide what comes before it."""
    probe = copy.deepcopy(module)
    generator = torch.Generator().manual_seed(0)
    for tensor in probe.parameters():
        if tensor.requires_grad:
            tensor.add_(torch.randn(tensor.shape, generator=generator), alpha=0.05)
    return probe


@torch.no_grad()
def _outputs(run: Run, module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    with seeded_global_generators(0):  # noise is no state
        return run(module, inputs.clone()).reshape(len(inputs), -1).clone()


def _close(one: torch.Tensor, other: torch.Tensor) -> bool:
    return torch.allclose(one, other, rtol=1e-4, atol=1e-6, equal_nan=True)


def _attributes(value: Any, name: str, seen: set[int], depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every number, text and array that `value` holds, with the path to it."""
    if isinstance(value, torch.Tensor):
        value = value.detach().to_dense().double().numpy()
    if isinstance(value, np.ndarray):
        yield name, hash(value.tobytes())
    elif isinstance(value, int | float | str | np.generic | None):
        yield name, repr(value)
    elif id(value) not in seen and depth < MAX_DEPTH and not isinstance(value, type | ModuleType):
        seen.add(id(value))
        for key, item in _parts(value):
            is_torch_container = key in ("_modules", "_parameters", "_buffers")
            yield from _attributes(item, name if is_torch_container else f"{name}.{key}", seen, depth + 1)


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    return list(getattr(value, "__dict__", {}).items())
