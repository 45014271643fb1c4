"""The shortcuts of the dots-and-boxes solver. Its values are also checked in test_dots_and_boxes.py."""

from itertools import permutations

import numpy as np
import pytest

from neuro_envs import OutOfReachError, UsageError
from neuro_envs.backends.compiler import Compiled
from neuro_envs.dots_and_boxes import margin, search, solver
from neuro_envs.dots_and_boxes.rules import edge_count
from neuro_envs.dots_and_boxes.solver import Solver, position
from neuro_envs.dots_and_boxes.strings_and_coins import GROUND
from neuro_envs.dots_and_boxes.transposition import new_table

REACHES = Compiled(search.reaches)
WORKSPACE = search.new_workspace(new_table(6))


def key_of(strings):
    """The table's key for any graph of coins. No position may be searched, so the search stops at its root."""
    REACHES.call(np.array(strings), WORKSPACE, np.ones(len(strings), bool), 0)
    return int(WORKSPACE.moves[0, 0]["key"])


def smallest_renumbering(strings, coins):
    names = ([*order, GROUND] for order in permutations(range(coins)))
    return min(
        tuple(sorted(tuple(sorted(name[min(end, coins)] for end in ends)) for ends in strings)) for name in names
    )


def test_graphs_that_share_a_key_are_isomorphic_and_most_isomorphic_ones_share_a_key():
    rng = np.random.default_rng(0)
    shapes = {}
    for _ in range(1000):
        ends = np.repeat(np.arange(4), rng.choice([3, 3, 3, 4], 4))
        ends = np.append(ends, [GROUND] * (2 + len(ends) % 2))
        strings = rng.permutation(ends).reshape(-1, 2).tolist()
        shape = smallest_renumbering(strings, 4)
        assert shapes.setdefault(key_of(strings), shape) == shape
    assert len(shapes) < 1.2 * len(set(shapes.values())) < 600


def test_graphs_that_colour_refinement_cannot_tell_apart_have_different_keys():
    hexagon = [(coin, (coin + 1) % 6) for coin in range(6)]
    assert key_of([*hexagon, (0, 3), (1, 4), (2, 5)]) != key_of([*hexagon, (0, 2), (1, 4), (3, 5)])


@pytest.mark.parametrize(("rows", "cols"), [(4, 4), (4, 5), (6, 2)])
def test_chains_that_cancel_or_amalgamate_keep_the_value_of_the_full_table(rows, cols):
    """The first and the last row are separate chains, and some edges between them are free."""
    rng = np.random.default_rng(rows * cols)
    edges = np.arange(edge_count(rows, cols))
    across = edges[(rows + 1) * cols :].reshape(rows, cols + 1)
    chains = across[[0, -1]].ravel()
    between = np.append(across[1:-1], edges[2 * cols : (rows - 1) * cols])
    free = np.append(chains, rng.permutation(between))[:22]
    values = solver.value_table_of(solver.string_ends(rows, cols)[free])
    prover = Solver(bits=10)
    for _ in range(300):
        kept = rng.random(len(free)) < np.where(np.isin(free, chains), 0.98, 0.85)
        prover.consider(position(np.setdiff1d(edges, free[kept]), rows, cols), 10**6)
        assert prover.value() == values[(kept << np.arange(len(free))).sum()]


def test_a_search_that_pauses_after_every_position_needs_no_more_effort(monkeypatch):
    def least_effort():
        prover = Solver(bits=12)
        prover.consider(position([], 2, 3), 10**6)
        assert prover.value() == -2
        return 10**6 - prover._left

    effort = least_effort()
    monkeypatch.setattr(solver, "SLICE_POSITIONS", 1)
    assert least_effort() == effort


def test_a_search_that_was_given_up_does_not_disturb_the_next():
    prover = Solver(bits=12)
    for effort in range(1, 200, 7):
        prover.consider(position([], 3, 4), effort)
        with pytest.raises(OutOfReachError):
            prover.value()
        prover.consider(position([], 2, 3), 10**6)
        assert prover.value() == -2


def test_the_margin_of_the_empty_3x4_board_takes_under_half_a_million_positions():
    assert margin([], rows=3, cols=4, effort=500_000) == 0


def test_margin_checks_its_effort():
    with pytest.raises(UsageError, match="effort"):
        margin([], rows=2, cols=2, effort=0)
