"""Quicker convolutions and pooling under `vmap`, with the networks side by side in the channels.

Torch's own rules add the bias in a pass of its own, and copy the images to pool them. Small networks spend five
sixths of their time on that.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def _as_channels(images: torch.Tensor, dim: int | None) -> torch.Tensor:
    images = images if dim is None else images.movedim(dim, 1).flatten(1, 2)
    return images.contiguous(memory_format=torch.channels_last) if images.is_cpu else images


def _stacked(tensor: torch.Tensor | None, dim: int | None, count: int) -> Any:
    if tensor is None:
        return None
    return (tensor.expand(count, *tensor.shape) if dim is None else tensor.movedim(dim, 0)).flatten(0, 1)


class _Layer(torch.autograd.Function):
    """`function(images, *rest)`, for the sake of its rule under `vmap`. It has no gradient."""

    @staticmethod
    def forward(function: Callable[..., torch.Tensor], *args: Any) -> torch.Tensor:
        return function(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, dims: Any, function: Any, images: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, int]:
        count = info.batch_size
        images = _as_channels(images, dims[1])
        if function is functional.conv2d:
            weight, bias = (_stacked(tensor, dim, count) for tensor, dim in zip(rest[:2], dims[2:], strict=False))
            weight = weight.to(memory_format=torch.channels_last) if weight.is_cpu else weight
            rest = (weight, bias, *rest[2:-1], 1 if dims[1] is None else count)
        return function(images, *rest).unflatten(1, (count, -1)), 1


class SideBySide(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is functional.conv2d and args[6:] == (1,) and args[0].ndim == 4:  # as `nn.Conv2d` calls it
            return _Layer.apply(function, *args)
        if function is functional.max_pool2d and args[0].ndim == 4 and not kwargs.get("return_indices"):
            return _Layer.apply(lambda images: function(images, *args[1:], **kwargs), args[0])
        return function(*args, **kwargs)
