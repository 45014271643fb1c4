"""A picture of an evolved network: inputs on the left, outputs on the right, and hidden nodes by their depth."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from neuro_agents.algorithms.evolution.neat_network import PaddedNetwork, depths

POSITIVE = "#2166ac"
NEGATIVE = "#d6604d"
MAX_LABELS = 40  # in one column
MAX_DRAWN = 400  # connections, the strongest
BEND = 0.04  # of the picture's height, for each column that a connection skips

Connections = dict[tuple[int, int], float]
"""Weights by (source, target). Nodes are numbered from 0: the inputs, the hidden nodes, and then the outputs."""


def working_connections(padded: PaddedNetwork, weights: np.ndarray) -> Connections:
    """Those from which a path leads to an output."""
    matrix, _ = padded.split(weights)
    connections = {}
    reached = list(range(padded.columns, padded.columns + padded.outputs))
    for target in reached:  # it grows as sources are found
        row = matrix[target - padded.inputs]
        for source in np.flatnonzero(row).tolist():
            connections[source, target] = float(row[source])
            if source >= padded.inputs and source not in reached:
                reached.append(source)
    return connections


def draw_network(padded: PaddedNetwork, weights: np.ndarray, name: str) -> Figure:
    connections = working_connections(padded, weights)
    columns = node_columns(padded, connections)
    places = {node: (x, -(y + 0.5) / len(nodes)) for x, nodes in enumerate(columns) for y, node in enumerate(nodes)}

    figure = Figure(figsize=(8, 5), dpi=110)
    axis = figure.add_axes((0.02, 0.07, 0.96, 0.84))
    axis.set_axis_off()
    margin = 0.15 * (len(columns) - 1)
    axis.set(xlim=(-margin, len(columns) - 1 + margin), ylim=(-1.02, 0.08))
    strongest = sorted(connections.items(), key=lambda item: abs(item[1]))[-MAX_DRAWN:]
    for (source, target), weight in strongest:
        width = 0.4 + 3 * abs(weight / strongest[-1][1])
        colour = POSITIVE if weight > 0 else NEGATIVE
        axis.add_artist(PathPatch(_curve(places[source], places[target]), fill=False, lw=width, ec=colour, alpha=0.7))
    for nodes in columns:
        xs, ys = zip(*(places[node] for node in nodes), strict=True)
        axis.scatter(xs, ys, s=min(200, 3000 / len(nodes)), color="white", edgecolors="black", zorder=3)
    for nodes, word, offset, side in ((columns[0], "input", -12, "right"), (columns[-1], "output", 12, "left")):
        for index, node in enumerate(nodes if len(nodes) <= MAX_LABELS else ()):
            label = f"{word} {index}"
            axis.annotate(label, places[node], (offset, 0), textcoords="offset points", ha=side, va="center", size=8)

    hidden = sum(map(len, columns[1:-1]))
    figure.suptitle(f"{name}: {hidden} hidden node(s), {len(connections):,} connection(s)", parse_math=False)
    caption = "Blue weights are positive, red ones negative. Thicker is stronger."
    if len(connections) > MAX_DRAWN:
        caption += f" The strongest {MAX_DRAWN} are drawn."
    figure.text(0.5, 0.03, caption, ha="center", size=9)
    return figure


def node_columns(padded: PaddedNetwork, connections: Connections) -> list[list[int]]:
    """The nodes of each column, from left to right."""
    hidden = {source for source, _ in connections if source >= padded.inputs}
    depth_of = depths(key for key in connections if hidden.issuperset(key))
    by_depth = defaultdict(list)
    for node in sorted(hidden):
        by_depth[depth_of.get(node, 1)].append(node)
    inputs = list(range(padded.inputs))
    outputs = list(range(padded.columns, padded.columns + padded.outputs))
    return [inputs, *(by_depth[depth] for depth in sorted(by_depth)), outputs]


def _curve(start: tuple[float, float], end: tuple[float, float]) -> Path:
    """It bends if it skips columns, so as not to seem to pass through their nodes."""
    skipped = end[0] - start[0] - 1
    middle = ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2 + 2 * BEND * min(skipped, 2))
    return Path([start, middle, end], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
