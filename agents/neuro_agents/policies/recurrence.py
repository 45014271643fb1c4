"""Recurrent modules in EvoTorch's convention, `forward(x, h=None) -> (y, h)`, with one vector `h` per episode."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any

import torch
from torch import nn
from torch.func import vmap

from neuro_agents.policies.purity import shaken_copy
from neuro_envs import UsageError

PROBE_SIZES = (3, 5)  # two batches, which show where a state has its batch dimension


def takes_state(module: nn.Module) -> bool:
    return len(inspect.signature(module.forward).parameters) > 1


class StateLayout:
    """Packs a module's `h`, which may be any nest of tensors, into a float32 vector that starts as zeros.

    The module takes batches or, as EvoTorch's own recurrent layers do, one observation at a time.
    """

    def __init__(self, module: nn.Module, inputs: torch.Tensor, is_batched: bool) -> None:
        """`inputs` is a batch of `max(PROBE_SIZES)` observations."""
        probe = shaken_copy(module)
        self._is_batched = is_batched
        small, large = (_pair(probe(inputs[:size] if is_batched else inputs[0]))[1] for size in PROBE_SIZES)
        self._example = small
        self._batch_dims = list(map(_batch_dim, _leaves(small), _leaves(large))) if is_batched else []
        leaves = self._batch_first(small) if is_batched else [leaf[None] for leaf in _leaves(small)]
        self._shapes = [tuple(leaf.shape[1:]) for leaf in leaves]
        self._sizes = list(map(prod, self._shapes))
        self.size = sum(self._sizes)
        self._has_own_start = False
        from_zeros = torch.cat(self(probe, inputs, inputs.new_zeros(len(inputs), self.size)), 1)
        if not torch.allclose(from_zeros, torch.cat(self._step(probe, inputs, None), 1), atol=1e-5):
            self._has_own_start = True  # `h=None` does not mean zeros, so one more number says if the episode has begun
            self.size += 1

    def __call__(
        self, forward: Callable[..., Any], inputs: torch.Tensor, state: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs (batch, numbers) and the next state (batch, size), by the module's `forward`."""
        if not self._has_own_start:
            return self._step(forward, inputs, state)
        has_begun = state[:, -1:]
        later = self._step(forward, inputs, state[:, :-1])
        first = self._step(forward, inputs, None)
        outputs, state = (has_begun * a + (1 - has_begun) * b for a, b in zip(later, first, strict=True))
        return outputs, torch.cat([state, torch.ones_like(has_begun)], 1)

    def _step(
        self, forward: Callable[..., Any], inputs: torch.Tensor, state: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        count = inputs.shape[0]
        leaves = []
        if state is not None:  # a copy, as the module may change it in place
            parts = state.clone().split(self._sizes, 1)
            leaves = [part.reshape(count, *shape) for part, shape in zip(parts, self._shapes, strict=True)]

        def on_leaves(x: torch.Tensor, *given: torch.Tensor) -> tuple[torch.Tensor, Any]:
            return _pair(forward(x, _nested(iter(given), self._example)) if given else forward(x))

        if self._is_batched:
            moved = (leaf.movedim(0, dim).contiguous() for leaf, dim in zip(leaves, self._batch_dims, strict=False))
            outputs, h = on_leaves(inputs, *moved)
            leaves = self._batch_first(h)
        else:  # a trace has one observation, and sees through `vmap` less well
            outputs, h = (
                on_leaves(inputs[0], *(leaf[0] for leaf in leaves)) if count == 1 else vmap(on_leaves)(inputs, *leaves)
            )
            leaves = _leaves(h)
        return outputs.reshape(count, -1), torch.cat([leaf.reshape(count, -1).float() for leaf in leaves], 1)

    def _batch_first(self, h: Any) -> list[torch.Tensor]:
        return [leaf.movedim(dim, 0) for leaf, dim in zip(_leaves(h), self._batch_dims, strict=True)]


def _pair(result: Any) -> tuple[torch.Tensor, Any]:
    if not (isinstance(result, tuple) and len(result) == 2 and _leaves(result[1])):
        raise UsageError("a recurrent module must return (outputs, state)")
    return result


def _batch_dim(small: torch.Tensor, large: torch.Tensor) -> int:
    dims = [dim for dim, sizes in enumerate(zip(small.shape, large.shape, strict=True)) if sizes == PROBE_SIZES]
    if len(dims) != 1:
        raise UsageError(
            f"a recurrent module's state needs a row for each observation of the batch, but for {PROBE_SIZES[0]} "
            f"observations it has shape {tuple(small.shape)}. nn.GRU and nn.LSTM need x[None]: a sequence of one step"
        )
    return dims[0]


def _leaves(nest: Any) -> list[torch.Tensor]:
    if isinstance(nest, Mapping | tuple | list):
        return [leaf for item in (nest.values() if isinstance(nest, Mapping) else nest) for leaf in _leaves(item)]
    if not isinstance(nest, torch.Tensor):
        raise UsageError(f"a recurrent module's state must be made of tensors, not {type(nest).__name__}")
    return [nest]


def _nested(leaves: Iterator[torch.Tensor], like: Any) -> Any:
    """The inverse of `_leaves`."""
    if isinstance(like, Mapping):
        return {key: _nested(leaves, item) for key, item in like.items()}
    if isinstance(like, tuple | list):
        items = [_nested(leaves, item) for item in like]
        return like._make(items) if hasattr(like, "_make") else type(like)(items)
    return next(leaves).to(like.dtype)
