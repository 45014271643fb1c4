"""The rules of dots-and-boxes. Boxes are numbered row by row.

Edges are numbered as in OpenSpiel: the horizontal ones first, row by row.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from neuro_envs.backends.compiler import Array, State, int64, pick, rule
from neuro_envs.core.two_player import board_state_type
from neuro_envs.errors import check_int

MAX_SIDE = 16
SAFE, RISKY, DRAWN = range(3)  # a safe edge gives no box a third or fourth side
TOP, BOTTOM, LEFT, RIGHT = range(4)


def edge_count(rows: int, cols: int) -> int:
    return (rows + 1) * cols + rows * (cols + 1)


def size_fields(rows: int, cols: int) -> dict[str, int]:
    """The fields that give a state its size."""
    rows = check_int("rows", rows, 1, MAX_SIDE)
    cols = check_int("cols", cols, 1, MAX_SIDE)
    return {"rows": rows, "cols": cols, "box_count": rows * cols, "edge_count": edge_count(rows, cols)}


@cache
def state_for(rows: int, cols: int) -> np.dtype:
    boxes = rows * cols + 1  # the last stands for all that is outside the board, and never gets a side
    return board_state_type(
        *((name, np.int16) for name in size_fields(rows, cols)),
        ("free", np.int16),  # edges not drawn
        ("safe", np.int16),  # edges
        ("ready", np.int16),  # boxes with three sides
        ("last", np.int16),  # the edge drawn last, or -1
        # The results of `chains.survey`:
        *((name, np.int16) for name in ("on_offer", "short_chains", "long_chains", "loops")),
        ("length", np.int16, (boxes,)),
        ("kind", np.int8, (boxes,)),
        ("sides", np.int8, (boxes,)),
        ("owners", np.int8, (boxes,)),  # +1 for the first player, -1 for the second
        ("edges", np.int8, (edge_count(rows, cols),)),
    )


@rule
def boxes_beside(s: State, edge: int) -> tuple[int, int]:
    """Above and below, or left and right. `s.box_count` stands for the outside."""
    outside = s.box_count
    vertical = edge - s.box_count - s.cols  # its number among the vertical edges; negative for a horizontal one
    # Unsigned division is faster, as it needs no correction for negative numbers.
    row = int64(np.uint32(max(vertical, 0)) // np.uint32(s.cols + 1))
    column = vertical - row * (s.cols + 1)
    box = vertical - row
    above = pick(edge >= s.cols, edge - s.cols, outside)
    below = min(edge, outside)
    left = pick(column > 0, box - 1, outside)
    right = pick(column < s.cols, box, outside)
    return pick(vertical < 0, above, left), pick(vertical < 0, below, right)


@rule
def edge_of(s: State, box: int, side: int) -> int:
    if side <= BOTTOM:
        return box + side * s.cols
    row = int64(np.uint32(box) // np.uint32(s.cols))
    return s.box_count + s.cols + box + row + side - LEFT


@rule
def pixel_of(s: State, edge: int) -> int:
    """Where an edge lies in a flattened plane that has a pixel for each dot, edge and box."""
    vertical = edge - s.box_count - s.cols
    if vertical < 0:
        return 2 * edge + 2 * (s.cols + 1) * (edge // s.cols) + 1
    return 2 * vertical + 2 * s.cols * (vertical // (s.cols + 1) + 1) + 1


@rule
def box_pixel(s: State, box: int) -> int:
    """Where a box lies in that plane."""
    row = box // s.cols
    column = box % s.cols
    return (2 * row + 1) * (2 * s.cols + 1) + 2 * column + 1


@rule
def clear(s: State) -> None:
    s.free = s.safe = s.edge_count
    s.ready = 0
    s.last = -1
    for edge in range(s.edge_count):
        s.edges[edge] = SAFE
    for box in range(s.box_count):
        s.sides[box] = s.owners[box] = 0


@rule
def is_legal(s: State, edge: int) -> bool:
    return s.edges[edge] != DRAWN


@cache
def mask_for(edges: int) -> Callable[[State, Array], None]:
    """With the number of edges as a constant, the loop compiles to a few whole vectors."""

    @rule
    def mask(s: State, out: Array) -> None:
        running = not s.over
        for edge in range(edges):
            out[edge] = is_legal(s, edge) & running

    return mask


@rule
def play(s: State, edge: int) -> None:
    s.safe -= s.edges[edge] == SAFE
    s.edges[edge] = DRAWN
    s.last = edge
    s.free -= 1
    before, after = boxes_beside(s, edge)
    completed = add_side(s, before) + add_side(s, after)
    s.lead += completed * (1 - 2 * s.turn)
    s.turn = pick(completed > 0, s.turn, 1 - s.turn)
    s.over = s.free == 0


@rule
def add_side(s: State, box: int) -> int:
    """Returns 1 if that completes the box."""
    sides = s.sides[box] + (box != s.box_count)
    s.sides[box] = sides
    s.ready += int64(sides == 3) - int64(sides == 4)
    s.owners[box] = (sides == 4) * (1 - 2 * s.turn)
    if sides == 2:
        for side in range(4):
            edge = edge_of(s, box, side)
            was_safe = s.edges[edge] == SAFE
            s.safe -= was_safe
            s.edges[edge] += was_safe * (RISKY - SAFE)
    return int64(sides == 4)


@rule
def draw(s: State, edge: int) -> None:
    """Draw an edge on trial, to see the chains that would follow. It keeps no score, and `undraw` takes it back."""
    _mark(s, edge, DRAWN, 1)


@rule
def undraw(s: State, edge: int, was: int) -> None:
    _mark(s, edge, was, -1)


@rule
def _mark(s: State, edge: int, kind: int, sides: int) -> None:
    before, after = boxes_beside(s, edge)
    s.edges[edge] = kind
    s.sides[before] += sides * (before != s.box_count)
    s.sides[after] += sides * (after != s.box_count)


@rule
def open_boxes(s: State) -> int:
    count = 0
    for box in range(s.box_count):
        count += s.owners[box] == 0
    return count


STATS = ("boxes", "margin")


@rule
def stats(s: State, out: Array) -> None:
    """The caller's boxes, and those less the opponent's."""
    margin = s.lead * (1 - 2 * s.seat)
    out[0] = (s.box_count - open_boxes(s) + margin) // 2
    out[1] = margin
