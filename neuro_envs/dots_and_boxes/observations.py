"""The ways to see the board, all from the side of the player to move."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from neuro_envs.backends.compiler import Array, State, int32, int64, rule
from neuro_envs.core.game import Observation
from neuro_envs.core.graph_planes import GRAPH_PLANES
from neuro_envs.core.planes import EVERY_SYMMETRY, per_action
from neuro_envs.dots_and_boxes.chains import LOOP, OPEN_CHAIN, OPEN_LOOP, chain_box, survey
from neuro_envs.dots_and_boxes.features import PLANES, chains, scaled
from neuro_envs.dots_and_boxes.graph import GRID_PLANES, LARGEST, add_graph
from neuro_envs.dots_and_boxes.rules import DRAWN, SAFE, box_pixel, boxes_beside, clear, edge_count, pixel_of, play

# The columns of "actions". None depends on the size of the board.
LEGAL, IS_SAFE, TAKES, GIVES, DECLINES, FEWER_SIDES, LENGTH, OF_ONE, OF_TWO, IN_LOOP = range(10)  # of the edge
NONE_SAFE, SAFE_LEFT, ODD_SAFE, ON_OFFER, SHORT_CHAINS, LONG_CHAINS = range(10, 16)  # of the board
NAMES = (
    *("legal", "safe", "takes", "gives", "declines", "fewer sides", "length", "of one", "of two", "in loop"),
    *("none safe", "safe left", "odd safe", "on offer", "short chains", "long chains"),
)
FEATURES = len(NAMES)

DRAWN_PLANE, BOX_PLANE, FREE_PLANE = range(3)  # of "grid"


def flat_for(edges: int, boxes: int) -> Callable[[State, Array], None]:
    """With the sizes as constants, the loops compile to a few whole vectors."""

    @rule
    def flat(s: State, out: Array) -> None:
        sign = int32(1 - 2 * s.turn)
        for edge in range(edges):
            out[edge] = int32(s.edges[edge] == DRAWN)
        for box in range(boxes):
            out[edges + box] = int32(s.owners[box] * sign)

    return flat


@rule
def grid(s: State, out: Array) -> None:
    width = 2 * s.cols + 1
    plane = (2 * s.rows + 1) * width
    for k in range(3 * plane):
        out[k] = 0
    edge = 0
    for vertical in range(2):
        for row in range(s.rows + 1 - vertical):
            for column in range(s.cols + vertical):
                shown = DRAWN_PLANE if s.edges[edge] == DRAWN else FREE_PLANE
                out[shown * plane + (2 * row + vertical) * width + 2 * column + 1 - vertical] = 1
                edge += 1
    for row in range(s.rows):
        for column in range(s.cols):
            owner = s.owners[row * s.cols + column] * (1 - 2 * s.turn)
            out[BOX_PLANE * plane + (2 * row + 1) * width + 2 * column + 1] = int32(owner)


@rule
def graph(s: State, out: Array) -> None:
    grid(s, out)
    add_graph(s, out)


@rule
def from_grid(s: State, observed: Array) -> None:
    """Undo `grid`, with the player to move as the first one. It undoes "chains" and "graph" too."""
    plane = (2 * s.rows + 1) * (2 * s.cols + 1)
    clear(s)
    for edge in range(s.edge_count):
        if observed[pixel_of(s, edge)] > 0:
            play(s, edge)
    s.turn = s.lead = 0
    for box in range(s.box_count):
        owner = observed[BOX_PLANE * plane + box_pixel(s, box)]
        s.owners[box] = (s.sides[box] == 4) * (1 - 2 * int64(owner < 0))
        s.lead += s.owners[box]


@cache
def edge_pixels(rows: int, cols: int) -> list[int]:
    """Where each edge lies in a flattened plane of "grid"."""
    height = 2 * rows + 1
    width = 2 * cols + 1
    pixels = np.arange(height * width).reshape(1, height, width)
    return per_action(pixels, "edges")[0].tolist()


def _planes(write: Callable[[State, Array], None], count: int, rows: int, cols: int) -> Observation:
    return Observation(
        write,
        (count, 2 * rows + 1, 2 * cols + 1),
        -1,
        1,
        legal=lambda observed: per_action(observed[:, FREE_PLANE], "edges"),
        layout="edges",
        symmetries=EVERY_SYMMETRY,
        restore=from_grid,
        options=lambda shape: {"rows": shape[1] // 2, "cols": shape[2] // 2},
    )


@rule
def actions(s: State, out: Array) -> None:
    survey(s)
    none_safe = scaled(s.safe == 0, 1)
    safe_left = scaled(s.safe, 8)
    odd_safe = scaled(s.safe & 1, 1)
    on_offer = scaled(s.on_offer, 8)
    short_chains = scaled(s.short_chains, 2)
    long_chains = scaled(s.long_chains + s.loops, 2)
    for k in range(s.edge_count * FEATURES):
        out[k] = 0
    for edge in range(0 if s.over else s.edge_count):
        if s.edges[edge] != DRAWN:
            before, after = boxes_beside(s, edge)
            box = chain_box(s, edge)
            row = edge * FEATURES
            sides = s.sides[box]
            length = s.length[box]
            kind = s.kind[box]
            out[row + LEGAL] = 1
            out[row + IS_SAFE] = scaled(s.edges[edge] == SAFE, 1)
            out[row + TAKES] = scaled(sides == 3, 1)
            out[row + GIVES] = scaled((sides == 2) & (kind < OPEN_CHAIN), 1)
            out[row + DECLINES] = scaled((sides == 2) & (kind >= OPEN_CHAIN), 1)
            out[row + FEWER_SIDES] = scaled(min(s.sides[before], s.sides[after]), 2)
            out[row + LENGTH] = scaled(length, 8)
            out[row + OF_ONE] = scaled(length == 1, 1)
            out[row + OF_TWO] = scaled(length == 2, 1)
            out[row + IN_LOOP] = scaled((kind == LOOP) | (kind == OPEN_LOOP), 1)
            out[row + NONE_SAFE] = none_safe
            out[row + SAFE_LEFT] = safe_left
            out[row + ODD_SAFE] = odd_safe
            out[row + ON_OFFER] = on_offer
            out[row + SHORT_CHAINS] = short_chains
            out[row + LONG_CHAINS] = long_chains


@cache
def observations_for(rows: int, cols: int) -> dict[str, Observation]:
    edges = edge_count(rows, cols)
    return {
        "flat": Observation(
            flat_for(edges, rows * cols),
            (edges + rows * cols,),
            -1,
            1,
            legal=lambda observed: observed[:, :edges] == 0,
            variant=f"{rows}x{cols}",
        ),
        "grid": _planes(grid, 3, rows, cols),
        "chains": _planes(chains, PLANES, rows, cols),
        "graph": replace(
            _planes(graph, GRID_PLANES + GRAPH_PLANES, rows, cols), low=-LARGEST, high=LARGEST, is_graph=True
        ),
        "actions": Observation(
            actions, (edges, FEATURES), 0, 1, per_action=True, names=NAMES, legal=lambda observed: observed[..., LEGAL]
        ),
    }
