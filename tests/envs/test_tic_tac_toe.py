from functools import cache

import numpy as np
import pytest

from neuro_envs.tic_tac_toe import solve
from support import make, make_vec

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


@cache
def minimax(own, others):
    """The value and the best moves, on sets of cells."""
    if any(others >= set(line) for line in LINES):
        return -1, []
    values = {cell: -minimax(others, own | {cell})[0] for cell in range(9) if cell not in own | others}
    best = max(values.values(), default=0)
    return best, [cell for cell, value in values.items() if value == best]


def sides(moves):
    return frozenset(moves[len(moves) % 2 :: 2]), frozenset(moves[1 - len(moves) % 2 :: 2])


def test_the_solver_is_minimax_in_every_position():
    positions, queue = {}, [[]]
    while queue:
        moves = queue.pop()
        if positions.setdefault(sides(moves), moves) is moves and minimax(*sides(moves))[1]:
            queue += [[*moves, cell] for cell in range(9) if cell not in moves]
    assert len(positions) == 5478
    for key, moves in positions.items():
        assert (solve(moves).value, solve(moves).best_moves) == minimax(*key)


def test_the_workshops_labels_are_best_moves(reference_data):
    rows = np.loadtxt(reference_data / "tic_tac_toe_all.csv", int, delimiter=",")
    assert len(rows) == 4520
    for label, *inputs in rows:
        crosses, noughts = np.flatnonzero(inputs[1::3]), np.flatnonzero(inputs[2::3])
        moves = np.zeros(len(crosses) + len(noughts), int)
        moves[::2], moves[1::2] = crosses, noughts
        assert label in solve(moves).best_moves


@pytest.mark.parametrize(
    ("opponent", "moves", "replies"),
    [
        ("random", [0, 3, 1], [2, 4, 5, 6, 7, 8]),
        ("easy", [0, 3, 1], [2, 4, 5, 6, 7, 8]),
        ("easy", [0, 3, 1, 4, 8], [5]),
        ("medium", [0, 3, 1], [2]),
        ("medium", [0, 3, 1, 4, 8], [5]),
        ("medium", [4], [0, 1, 2, 3, 5, 6, 7, 8]),
        ("perfect", [4], [0, 2, 6, 8]),
        ("perfect", [0, 4, 8], [1, 3, 5, 7]),
    ],
)
def test_an_opponent_picks_evenly_among_the_cells_it_likes(opponent, moves, replies):
    envs = make_vec("tic-tac-toe", 6000, opponent=opponent)
    envs.reset(seed=0, options={"moves": moves[:-1]})
    theirs = envs.step(np.full(6000, moves[-1]))[0][:, 2::3].mean(0)
    theirs[moves] = 0
    np.testing.assert_allclose(theirs, np.isin(range(9), replies) / len(replies), atol=0.025)


@pytest.mark.parametrize(("opponent", "success"), [("perfect", True), ("medium", False)])
def test_a_draw_is_a_success_only_against_perfect(opponent, success):
    env = make("tic-tac-toe", opponent=opponent)
    env.reset(options={"moves": [0, 4, 8, 1, 7, 6, 2]})
    _, reward, ended, _, info = env.step(5)
    assert (reward, ended, info["is_success"]) == (0, True, success)


def test_the_observations_are_from_the_movers_side():
    flat, grid, actions = (
        make("tic-tac-toe", observation=layout).reset(options={"moves": [0, 4, 1]})[0]
        for layout in ("flat", "grid", "actions")
    )
    assert flat.reshape(9, 3).argmax(1).tolist() == [2, 2, 0, 0, 1, 0, 0, 0, 0]
    assert (flat.reshape(9, 3) == grid.reshape(3, 9).T).all()
    own, others = sides([0, 4, 1])
    kinds = [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (0, 2)]
    for cell in range(9):
        found = [
            [(len(own & set(line)), len(others & set(line))) for line in LINES if wanted(line)]
            for wanted in ({cell}.intersection, len)
        ]
        row = [1, *(found[0].count(kind) / 2 for kind in kinds), *(found[1].count(kind) / 4 for kind in kinds)]
        assert actions[cell].tolist() == ([0] * 13 if cell in own | others else row)


def test_the_text_shows_marks_free_cells_and_the_result():
    env = make("tic-tac-toe", opponent=None, render_mode="ansi")
    env.reset(options={"moves": [0, 3, 1, 4]})
    env.step(2)
    assert env.render() == " X | X | X\n---+---+---\n O | O | 5\n---+---+---\n 6 | 7 | 8\nX wins\n"
