"""The general path: a population of any torch module, in batched passes."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.func import functional_call, vmap

from neuro_agents.policies.base import Policy
from neuro_agents.policies.boards import BoardNetwork
from neuro_agents.policies.side_by_side import SideBySide
from neuro_envs.devices import Array, Backend, to_numpy

Parameters = dict[str, torch.Tensor]

PASS_NUMBERS = 2**20  # input numbers in one pass on the CPU, which keeps the activations in its caches
GPU_PASS_FACTOR = 64
BOARD_ACTIVATIONS = 16  # times as many numbers as the input
COMPACT_BELOW = 0.8  # when only this share of the running networks still has an episode, the others are dropped


@cache
def _keep_freed_memory() -> None:
    """Raise glibc's threshold for handing freed blocks back to the system, which it does on seeing a large one freed.

    Otherwise every pass over a large batch takes fresh pages for its activations, which cost as much as the pass.
    """
    np.empty(31 * 2**20, np.uint8)


class VectorisedModule:
    """Runs a module with many sets of parameters at once, by `vmap` or, where that fails, in a loop."""

    def __init__(self, module: nn.Module, run: Callable[..., tuple[torch.Tensor, Any]]) -> None:
        """`run(forward, inputs, state)` gives the outputs and the next state."""
        _keep_freed_memory()

        def one(parameters: Parameters, inputs: torch.Tensor, *state: torch.Tensor) -> tuple[torch.Tensor, ...]:
            results = run(lambda *args: functional_call(module, parameters, args), inputs, *state)
            return results[: 1 + len(state)]

        self._one = one
        self._vectorises = True
        convolves = any(isinstance(layer, nn.Conv2d) for layer in module.modules())
        self._mode = SideBySide if convolves else nullcontext
        self._mapped = vmap(one)
        self._mapped_with_shared_inputs = vmap(one, in_dims=(0, None))

    @torch.no_grad()
    def __call__(self, parameters: Parameters, *inputs: torch.Tensor, shared: bool = False) -> tuple[torch.Tensor, ...]:
        """All tensors have a leading dimension for the networks, except `shared` inputs, which every network gets."""
        count = len(next(iter(parameters.values())))
        if self._vectorises and count > 1:
            try:
                with self._mode():
                    return (self._mapped_with_shared_inputs if shared else self._mapped)(parameters, *inputs)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:  # some recurrent layers, or Python that branches on the data
                self._vectorises = False
        results = [
            self._one(
                {name: tensor[i] for name, tensor in parameters.items()}, *(x if shared else x[i] for x in inputs)
            )
            for i in range(count)
        ]
        return tuple(map(torch.stack, zip(*results, strict=True)))


class TorchForward:
    """A `BatchForward` for a policy whose `module` is plain torch."""

    def __init__(self, policy: Policy, population: Array, backend: Backend) -> None:
        self._policy = policy
        self._backend = backend
        self._weights = torch.as_tensor(backend.array(population, np.float32))
        module = policy.module(to_numpy(self._weights[0])).to(backend.device)
        self._pass_numbers = PASS_NUMBERS * (1 if backend.on_host else GPU_PASS_FACTOR)
        is_board_network = isinstance(module, BoardNetwork)
        if is_board_network:
            self._pass_numbers //= BOARD_ACTIVATIONS
        if is_board_network and len(self._weights) == 1:
            module = module.to(memory_format=torch.channels_last)
        self._single = partial(policy.run, module)
        self._vectorised = VectorisedModule(module, policy.run)
        self._held = np.zeros(len(self._weights), bool)  # the networks whose parameters lie ready in `_passes`
        self._passes: list[tuple[torch.Tensor, Parameters]] = []

    @torch.no_grad()
    def __call__(
        self, observations: Array, masks: Array | None, rows: Array | None, state: Array | None = None
    ) -> tuple[Array, Array]:
        backend = self._backend
        self._policy.check_state(state)
        tensors = [torch.as_tensor(backend.array(observations))] + ([] if state is None else [torch.as_tensor(state)])
        rows = np.arange(len(observations)) if rows is None else to_numpy(rows)
        scores = self._one_network(tensors, rows) if len(self._weights) == 1 else self._many_networks(tensors, rows)
        wanted = torch.as_tensor(rows, device=scores.device)
        ranked = scores[wanted]
        if masks is not None:
            ranked = ranked.nan_to_num().masked_fill(torch.as_tensor(backend.array(masks))[wanted] == 0, -torch.inf)
        choices = backend.zeros(len(scores), np.int64)
        choices[backend.array(rows)] = backend.array(ranked).argmax(1)  # NumPy's is several times quicker on short rows
        return choices, backend.array(scores)

    def _one_network(self, tensors: list[torch.Tensor], rows: np.ndarray) -> torch.Tensor:
        """It runs on just the wanted rows."""
        observations, *state = tensors
        scores = None
        rows_per_pass = max(1, self._pass_numbers // observations[0].numel())
        for part in torch.as_tensor(rows, device=observations.device).split(rows_per_pass):
            outputs, next_state = self._single(self._policy.preprocess(observations[part]), *(h[part] for h in state))
            outputs = outputs.reshape(len(part), -1)
            scores = outputs.new_zeros(len(observations), outputs.shape[1]) if scores is None else scores
            scores[part] = outputs
            for h in state:
                h[part] = next_state
        assert scores is not None
        return scores

    def _many_networks(self, tensors: list[torch.Tensor], rows: np.ndarray) -> torch.Tensor:
        """A network with any wanted row runs on all of its rows."""
        observations, *state = (tensor.unflatten(0, (len(self._weights), -1)) for tensor in tensors)
        wanted = np.zeros(len(self._weights), bool)
        wanted[rows // observations.shape[1]] = True
        if wanted.sum() < COMPACT_BELOW * self._held.sum() or (wanted & ~self._held).any():
            self._hold(wanted, max(1, self._pass_numbers // observations[0].numel()))
        scores = None
        for networks, parameters in self._passes:
            inputs = self._policy.preprocess(observations.index_select(0, networks))
            outputs, *next_state = self._vectorised(parameters, inputs, *(h[networks] for h in state))
            outputs = outputs.reshape(*inputs.shape[:2], -1)
            scores = outputs.new_zeros(len(observations), *outputs.shape[1:]) if scores is None else scores
            scores.index_copy_(0, networks, outputs)
            for h, next_h in zip(state, next_state, strict=True):
                h[networks] = next_h
        assert scores is not None
        return scores.flatten(0, 1)

    def _hold(self, wanted: np.ndarray, networks_per_pass: int) -> None:
        """Gather these networks' parameters. That takes as long as running them, so it is done only now and then."""
        self._held = wanted
        self._passes = []
        tensors = self._policy.split(self._weights)
        for networks in torch.as_tensor(np.flatnonzero(wanted), device=self._weights.device).split(networks_per_pass):
            self._passes.append((networks, {name: tensor[networks] for name, tensor in tensors.items()}))
