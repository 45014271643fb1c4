"""Boards seen as planes, NumPy's or torch's: where the actions lie in them, and their symmetries."""

from typing import Any, Literal, get_args

import numpy as np

from neuro_envs.backends.compiler import Array
from neuro_envs.errors import UsageError, check_choice

Layout = Literal["cells", "columns", "edges", "cells+pass", "columns+pass", "edges+pass"]
"""In "cells" each pixel is an action, and in "columns" each column. In "edges" dots lie at even coordinates, and the
actions lie between them. "+pass" adds a last action, which lies nowhere."""
PASS = "+pass"

SYMMETRIES = 8  # of a square; the bits of a symmetry's number say what it does:
UPSIDE_DOWN = 1
MIRRORED = 2
TRANSPOSED = 4
EVERY_SYMMETRY = tuple(range(1, SYMMETRIES))  # but 0, which changes nothing


def check_planes(shape: tuple[int, ...], layout: Layout | None, symmetries: tuple[int, ...]) -> None:
    """Raise unless an observation of this shape can have this layout and these symmetries."""
    if not isinstance(symmetries, tuple) or not all(symmetry in EVERY_SYMMETRY for symmetry in symmetries):
        raise UsageError(
            f"symmetries must be a tuple such as (MIRRORED, UPSIDE_DOWN | MIRRORED), or EVERY_SYMMETRY, "
            f"not {symmetries!r}"
        )
    if layout is None:
        if symmetries:
            raise UsageError("an observation with symmetries needs a layout, which tells where they take each action")
        return
    check_choice("layout", layout, get_args(Layout))
    if len(shape) != 3:
        raise UsageError(f"an observation with a layout must have the shape (planes, height, width), not {shape}")
    if layout.startswith("edges") and not all(side >= 3 and side % 2 for side in shape[1:]):
        raise UsageError(f"planes with edges begin and end with dots, so their sides must be odd and over 1: {shape}")
    if layout.startswith("columns") and any(symmetry & TRANSPOSED for symmetry in symmetries):
        raise UsageError("a game whose actions are columns cannot be TRANSPOSED, which would make them rows")


def action_count(shape: tuple[int, ...], layout: Layout) -> int:
    """For an observation of shape (planes, height, width)."""
    return per_action(np.zeros((1, *shape[1:])), layout).shape[1] + layout.endswith(PASS)


def _library(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def per_action(planes: Array, layout: Layout) -> Array:
    """From (batch, height, width) to (batch, actions), without a pass.

    A column gets the sum of its cells. Edges come row by row, the horizontal ones first.
    """
    if layout.startswith("columns"):
        return planes.sum(1)
    parts = [planes] if layout.startswith("cells") else [planes[:, ::2, 1::2], planes[:, 1::2, ::2]]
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
