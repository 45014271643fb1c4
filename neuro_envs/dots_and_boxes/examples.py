"""The images of AlphaDots: its files of moves to imitate, and its picture of a prediction.

An image is the "grid" observation with a border of one pixel, in grey levels.
"""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from neuro_envs.backends.compiler import State
from neuro_envs.core.planes import per_action
from neuro_envs.core.two_player import Examples
from neuro_envs.dots_and_boxes.observations import edge_pixels
from neuro_envs.dots_and_boxes.rules import DRAWN, MAX_SIDE
from neuro_envs.errors import UsageError, check_size

# Grey levels.
FIRST_BOX = 65
SECOND_BOX = 150
DOT = 215
EDGE = 255

MAX_BYTES = 2**28  # unpacked: a million examples of 4x5 boxes are near it
ARRAYS = ("x_train", "y_train")
READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, SyntaxError, TokenError)


def read_examples(path: Path) -> Examples:
    """`x_train` has the positions, and `y_train` one pixel at 255 for each. The files do not say who is to move."""
    images, targets = _arrays(path)
    sides = [(length - 3) / 2 for length in images.shape[1:]]
    if images.ndim != 3 or images.shape != targets.shape or not np.isin(sides, range(1, MAX_SIDE + 1)).all():
        shapes = f"{images.shape} and {targets.shape}"
        raise UsageError(f"{path}: both arrays must have the shape (examples, 2 rows + 3, 2 cols + 3), not {shapes}")
    if not len(images):
        raise UsageError(f"{path} has no examples")
    images = images[:, 1:-1, 1:-1]
    targets = targets[:, 1:-1, 1:-1]
    edges = per_action(images, "edges")
    chosen = per_action(targets, "edges") == EDGE
    for good, rule in (
        (((edges == 0) | (edges == EDGE)).all(1), f"an edge must be 0 or {EDGE}"),
        (chosen.sum(1) == 1, f"the target must have one edge at {EDGE}"),
        (~(chosen & (edges == EDGE)).any(1), "the target is an edge that is drawn"),
    ):
        if not good.all():
            raise UsageError(f"{path}, example {good.argmin()}: {rule}")
    is_edge = np.indices(images.shape[1:]).sum(0) % 2 == 1
    boxes = (images == FIRST_BOX).astype(np.int8) - (images == SECOND_BOX)
    drawn = (images == EDGE) & is_edge
    free = (images == 0) & is_edge
    return Examples(np.stack([drawn, boxes, free], axis=1), chosen.argmax(1))


def _arrays(path: Path) -> list[np.ndarray]:
    check_size(path, MAX_BYTES, "a file of examples")
    try:
        with zipfile.ZipFile(path) as archive:
            return [_array(archive, f"{name}.npy") for name in ARRAYS]
    except (*READ_ERRORS, KeyError, TypeError) as error:
        raise UsageError(f"{path} is not an NPZ file with {' and '.join(ARRAYS)}: {error}") from None


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """NumPy allocates whatever a header claims, so that is checked first."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype.kind not in "uif" or np.prod(shape, dtype=float) * dtype.itemsize > MAX_BYTES:
            raise ValueError(f"{name} holds {dtype} of shape {shape}, and may hold {MAX_BYTES:,} bytes of numbers")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def prediction_image(s: State, probabilities: np.ndarray) -> np.ndarray:
    """RGB, a pixel for each place: the board in red, and the probabilities in green, the largest at full."""
    red, green = np.zeros((2, 2 * s.rows + 1, 2 * s.cols + 1), np.uint8)
    red[::2, ::2] = DOT
    red[1::2, 1::2] = np.array([0, FIRST_BOX, SECOND_BOX])[s.owners[:-1]].reshape(s.rows, s.cols)
    places = edge_pixels(s.rows, s.cols)
    red.flat[places] = np.where(np.equal(s.edges, DRAWN), EDGE, 0)
    green.flat[places] = np.rint(EDGE * probabilities / probabilities.max())
    return np.pad(np.stack([red, green, np.zeros_like(red)], 2), ((1, 1), (1, 1), (0, 0)))
