"""Boards seen as planes, NumPy's or torch's: where the actions lie in them, and their symmetries."""

from typing import Any, Literal

import numpy as np

from neuro_envs.backends.compiler import Array

Layout = Literal["cells", "edges"]
"""In "cells" each pixel is an action. In "edges" dots lie at even coordinates, and the actions lie between them."""

SYMMETRIES = 8  # of a square; the bits of a symmetry's number say what it does:
UPSIDE_DOWN = 1
MIRRORED = 2
TRANSPOSED = 4


def _library(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def per_action(planes: Array, layout: Layout) -> Array:
    """From (batch, height, width) to (batch, actions). Edges come row by row, the horizontal ones first."""
    parts = [planes] if layout == "cells" else [planes[:, ::2, 1::2], planes[:, 1::2, ::2]]
    return _library(planes).concatenate([part.reshape(-1, part.shape[1] * part.shape[2]) for part in parts], 1)


def turned(planes: Array, symmetry: int, back: bool = False) -> Array:
    """The last two dimensions under one of the `SYMMETRIES`, or with `back` under its inverse."""
    flips = [axis for axis, bit in ((-2, UPSIDE_DOWN), (-1, MIRRORED)) if symmetry & bit]
    flip = _library(planes).flip
    transposes = symmetry & TRANSPOSED
    if back:
        return flip(planes.swapaxes(-1, -2) if transposes else planes, flips)
    flipped = flip(planes, flips)
    return flipped.swapaxes(-1, -2) if transposes else flipped
