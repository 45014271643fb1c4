"""A convolution, ReLU and max pooling as one compiled loop, with a particle in each lane of a SIMD vector.

Torch's CPU convolutions fill their vectors with channels, so a layer of a few channels leaves most lanes idle.
They also write every value to memory, only for the ReLU and the pooling to read it back.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from neuro_envs.devices import Array, backend_for
from neuro_envs.kit import cpu_rule

LANES = 16

Size = tuple[int, int]  # rows and columns


class Block(NamedTuple):
    """A convolution, then perhaps a ReLU, then max pooling over windows that do not overlap."""

    stride: Size
    padding: Size
    relu: bool
    window: Size  # (1, 1) for no pooling


def to_lanes(values: torch.Tensor) -> torch.Tensor:
    """From (particles, ...) to (groups, ..., LANES), with zeros in the last group's spare lanes."""
    spare = values.new_zeros(-len(values) % LANES, *values.shape[1:])
    return torch.cat([values, spare]).unflatten(0, (-1, LANES)).movedim(1, -1).contiguous()


def from_lanes(values: torch.Tensor, particles: int) -> torch.Tensor:
    return values.movedim(-1, 1).flatten(0, 1)[:particles]


def apply_block(block: Block, images: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """The block's outputs, as (groups, examples, channels, rows, columns, LANES).

    `images` have that form too, or are (examples, channels, rows, columns) if all particles get the same.
    `weight` and `bias` are `nn.Conv2d`'s, after `to_lanes`.
    """
    shared = images.ndim == 4
    if shared:
        images = images[None, ..., None]
    pad_rows, pad_columns = block.padding
    if pad_rows or pad_columns:
        images = functional.pad(images, (0, 0, pad_columns, pad_columns, pad_rows, pad_rows))
    _, examples, _, rows, columns, _ = images.shape
    groups, out_channels, in_channels, filter_rows, filter_columns, _ = weight.shape
    out_rows = ((rows - filter_rows) // block.stride[0] + 1) // block.window[0]
    out_columns = ((columns - filter_columns) // block.stride[1] + 1) // block.window[1]
    out_shape = (out_channels, out_rows, out_columns)
    kernel = _kernel(block, shared, (in_channels, rows, columns), (filter_rows, filter_columns), out_shape)
    outputs = images.new_empty(groups, examples, *out_shape, LANES)
    arrays = [tensor.contiguous().view(-1).numpy() for tensor in (images, weight, bias, outputs)]
    kernel(groups * examples, examples, *arrays)
    return outputs


@cache
def _kernel(
    block: Block, shared: bool, in_shape: tuple[int, ...], filter_size: Size, out_shape: tuple[int, ...]
) -> Any:
    """Its item is one example for one group of particles. The sizes are constants, so that the small loops unroll."""
    backend = backend_for("cpu")
    load = backend.primitives.load
    store = backend.primitives.store
    in_channels, rows, columns = in_shape
    out_channels, out_rows, out_columns = out_shape
    filter_rows, filter_columns = filter_size
    row_stride, column_stride = block.stride
    window_rows, window_columns = block.window
    zero = np.float32(0)
    floor = np.float32(0 if block.relu else -np.inf)  # a ReLU is one more candidate for the window's maximum

    @cpu_rule
    def convolve(images: Array, corner: int, weight: Array, tap: int, sums: Any) -> Any:
        """Add the filter that begins at `tap`, times the patch that begins at `corner`."""
        for channel in range(in_channels):
            for row in range(filter_rows):
                for column in range(filter_columns):
                    pixel = corner + (channel * rows + row) * columns + column
                    factor = load(
                        weight, (tap + (channel * filter_rows + row) * filter_columns + column) * LANES, LANES
                    )
                    if shared:
                        sums = sums + factor * images[np.uint64(pixel)]
                    else:
                        sums = sums + factor * load(images, pixel * LANES, LANES)
        return sums

    @cpu_rule
    def pool(images: Array, corner: int, weight: Array, tap: int, bias: Any) -> Any:
        """The largest convolution in the window that begins at `corner`."""
        largest = max(floor, convolve(images, corner, weight, tap, bias))
        for place in range(1, window_rows * window_columns):
            offset = place // window_columns * row_stride * columns + place % window_columns * column_stride
            value = convolve(images, corner + offset, weight, tap, bias)
            largest = max(largest, value) + largest * zero  # `max` alone would drop a NaN
        return largest

    @cpu_rule
    def one_example(item: int, args: Any) -> None:
        examples, images, weight, bias, outputs = args
        image = (item % examples if shared else item) * in_channels * rows * columns
        for channel in range(out_channels):
            unit = item // examples * out_channels + channel
            tap = unit * in_channels * filter_rows * filter_columns
            for row in range(out_rows):
                for column in range(out_columns):
                    corner = image + row * window_rows * row_stride * columns + column * window_columns * column_stride
                    place = ((item * out_channels + channel) * out_rows + row) * out_columns + column
                    store(outputs, place * LANES, pool(images, corner, weight, tap, load(bias, unit * LANES, LANES)))

    return backend.kernel(one_example)
