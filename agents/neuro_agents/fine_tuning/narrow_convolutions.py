"""Finding a module's narrow convolutions, and running them for a whole swarm by the compiled kernel."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from neuro_agents.fine_tuning.convolution_kernel import Block, Size, apply_block, from_lanes, to_lanes

MAX_CHANNEL_PAIRS = 128  # input times output channels; torch is as quick on wider layers
CHUNK_PIXELS = 2**13  # so many go through all the blocks together, which keeps their values in the CPU's caches


def with_compiled_convolutions(module: nn.Module) -> nn.Module | None:
    """A copy in which each `nn.Sequential` runs its leading narrow convolutions by the kernel. None if none has any.

    The copy is for the CPU, has no gradients, and skips any hooks on those layers.
    """
    module = copy.deepcopy(module)
    found = [part for part in module.modules() if type(part) is nn.Sequential and _leading_blocks(list(part))[0]]
    for sequential in found:
        sequential.__class__ = _CompiledSequential  # which keeps its layers and its parameters' names
    return module if found else None


class _CompiledSequential(nn.Sequential):
    def forward(self, values: Any) -> Any:
        layers = list(self)
        blocks, covered = _leading_blocks(layers)
        if blocks and values.ndim == 4 and values.dtype == torch.float32:
            parameters = []
            for layer in layers[:covered]:
                if isinstance(layer, nn.Conv2d):
                    parameters += [layer.weight, torch.zeros(layer.out_channels) if layer.bias is None else layer.bias]
            values = _Blocks.apply(partial(_run, blocks), values, *parameters)
            layers = layers[covered:]
        for layer in layers:
            values = layer(values)
        return values


class _Blocks(torch.autograd.Function):
    """Takes `(run, images, weight, bias, weight, ...)`. It is a `Function` for the sake of its rule under `vmap`."""

    @staticmethod
    def forward(*args: Any) -> torch.Tensor:
        run, images, *parameters = args
        return run(images, [tensor[None] for tensor in parameters])[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, dims: Any, run: Any, images: torch.Tensor, *parameters: Any) -> tuple[torch.Tensor, int]:
        _, images_dim, *parameter_dims = dims
        stacked = [
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(parameters, parameter_dims, strict=True)
        ]
        return run(images if images_dim is None else to_lanes(images.movedim(images_dim, 0)), stacked), 0


def _run(blocks: Sequence[Block], images: torch.Tensor, parameters: Sequence[torch.Tensor]) -> torch.Tensor:
    """`parameters` and the result have a leading dimension for the particles."""
    in_lanes = [to_lanes(tensor) for tensor in parameters]
    examples_dim = 0 if images.ndim == 4 else 1
    pixels = images.shape[examples_dim + 1 : examples_dim + 4].numel()
    outputs = []
    for values in images.split(max(1, CHUNK_PIXELS // pixels), examples_dim):
        for block, weight, bias in zip(blocks, in_lanes[::2], in_lanes[1::2], strict=True):
            values = apply_block(block, values, weight, bias)
        outputs.append(values)
    return from_lanes(torch.cat(outputs, 1), len(parameters[0]))


def _leading_blocks(layers: Sequence[Any]) -> tuple[tuple[Block, ...], int]:
    """The blocks that these layers begin with, and how many of the layers they cover.

    A ReLU and max pooling may come in either order, as they commute.
    """
    blocks: list[Block] = []
    covered = 0
    for layer in layers:
        if _is_narrow_convolution(layer):
            blocks.append(Block(layer.stride, layer.padding, relu=False, window=(1, 1)))
        elif blocks and type(layer) is nn.ReLU:
            blocks[-1] = blocks[-1]._replace(relu=True)
        elif blocks and blocks[-1].window == (1, 1) and _is_plain_pooling(layer):
            blocks[-1] = blocks[-1]._replace(window=_pair(layer.kernel_size))
        else:
            break
        covered += 1
    return tuple(blocks), covered


def _is_narrow_convolution(layer: Any) -> bool:
    return (
        type(layer) is nn.Conv2d
        and layer.in_channels * layer.out_channels <= MAX_CHANNEL_PAIRS
        and (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
        and not isinstance(layer.padding, str)
    )


def _is_plain_pooling(layer: Any) -> bool:
    return (
        type(layer) is nn.MaxPool2d
        and _pair(layer.stride) == _pair(layer.kernel_size)
        and (_pair(layer.padding), _pair(layer.dilation)) == ((0, 0), (1, 1))
        and not (layer.ceil_mode or layer.return_indices)
    )


def _pair(size: Any) -> Size:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])
