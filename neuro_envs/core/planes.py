"""Boards seen as planes, NumPy's or torch's: where the actions lie in them, and their symmetries."""

from typing import Any, Literal

import numpy as np

from neuro_envs.backends.compiler import Array

Layout = Literal["cells", "edges"]
"""Each pixel is an action; or the planes show dots at even places, and the actions are the edges between them."""

SYMMETRIES = 8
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
    return flip(planes, flips).swapaxes(-1, -2) if transposes else flip(planes, flips)
