import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuro_envs import OutOfReachError, UsageError, make_game
from neuro_envs.core.stepper import Stepper
from neuro_envs.core.two_player import Solution, solution
from neuro_envs.dots_and_boxes import chains, features, solve
from neuro_envs.dots_and_boxes.solver import Solver, position, value_table
from support import assert_same, make, make_vec


class Plain:
    """The game on sets of free edges, with nothing clever in it."""

    def __init__(self, rows, cols):
        first = (rows + 1) * cols
        self.edges = frozenset(range(first + rows * (cols + 1)))
        self.boxes = [
            {r * cols + c, (r + 1) * cols + c, first + r * (cols + 1) + c, first + r * (cols + 1) + c + 1}
            for r in range(rows)
            for c in range(cols)
        ]
        self.margins = cache(self.margins)

    def margins(self, free):
        """The margin after each move."""
        margins = {}
        for edge in free:
            taken, rest = (
                sum(box & free == {edge} for box in self.boxes),
                max(self.margins(free - {edge}).values(), default=0),
            )
            margins[edge] = taken + rest if taken else -rest
        return margins

    def on_offer(self, free):
        """How many boxes a greedy player takes."""
        left = free
        while last := [box & left for box in self.boxes if len(box & left) == 1]:
            left = left - last[0]
        return sum(bool(box & free) and not box & left for box in self.boxes)

    def played_until(self, count, rng, care):
        """Moves that leave `count` free edges. With `care`, safe moves come first, which builds chains and loops."""
        moves, free = [], set(self.edges)
        while len(free) > count:
            safe = free.difference(*(box for box in self.boxes if len(box & free) <= 2))
            moves.append(int(rng.choice(sorted(safe if safe and rng.random() < care else free))))
            free.remove(moves[-1])
        return moves


@pytest.mark.parametrize(
    ("rows", "cols", "positions"), [(1, 5, 100), (2, 2, 100), (2, 3, 150), (3, 3, 150), (3, 4, 40)]
)
def test_the_solver_agrees_with_exhaustive_search(rows, cols, positions):
    game, rng = Plain(rows, cols), np.random.default_rng(0)
    for k in range(positions):
        if k % 10 == 0:  # ten neighbouring positions share most of their search
            line = game.played_until(3, rng, rng.choice([0, 0.9, 1]))
            game.margins.cache_clear()
        moves = line[: max(len(line) - 10 + k % 10, 0)]
        margins, solution = game.margins(game.edges - set(moves)), solve(moves, rows, cols)
        assert solution.value == max(margins.values())
        assert solution.best_moves == sorted(edge for edge in margins if margins[edge] == solution.value)


def test_the_solver_agrees_with_the_full_table_on_thousands_of_3x3_positions():
    game, table, rng = Plain(3, 3), value_table(3, 3), np.random.default_rng(1)
    for _ in range(3000):
        moves = game.played_until(rng.integers(4, 19), rng, rng.choice([0, 0.9, 1]))
        assert solve(moves, 3, 3).value == table[sum(1 << edge for edge in game.edges - set(moves))]


@pytest.mark.parametrize(
    ("rows", "cols", "margin"),
    [
        (1, 1, -1),
        (1, 2, 0),
        (2, 2, 2),
        (2, 3, -2),
        (2, 4, 2),
        (3, 3, -3),
        (3, 4, 0),
    ],
)
def test_empty_boards_have_their_known_margins(rows, cols, margin):
    assert solve([], rows=rows, cols=cols).value == margin


def test_the_reference_positions_have_their_values_and_best_moves(reference_data):
    lines = (reference_data / "boxes-values.jsonl").read_text().splitlines()
    assert len(lines) == 450
    for known in map(json.loads, lines):
        solution = solve(known["moves"], known["rows"], known["cols"])
        assert (solution.value, solution.best_moves) == (known["margin"], sorted(known["optimal"]))


def test_a_position_out_of_reach_is_refused_with_the_reason():
    with pytest.raises(OutOfReachError, match="49 free edges, 49 of them safe"):
        solve([])
    with pytest.raises(OutOfReachError, match="1,000 positions were not enough"):
        solve([], 3, 4, effort=1000)
    with pytest.raises(OutOfReachError):
        make("dots-and-boxes", opponent="perfect", seat="second").reset()


@pytest.mark.parametrize("size", [{"rows": 0}, {"cols": 17}, {"rows": 10**9}, {"cols": 2.0}])
def test_a_size_past_the_limit_is_refused(size):
    for use in (lambda: make("dots-and-boxes", **size), lambda: solve([], **size)):
        with pytest.raises(UsageError, match="from 1 to 16"):
            use()


GAME = Plain(4, 5)
TOP_CHAIN = [25, 26, 27, 28, 29, 30]  # the five boxes of the first row
BOTTOM_CHAIN = [43, 44, 45, 46, 47, 48]
LOOP = [5, 6, 26, 32]  # the four boxes in the top left corner


def turn_after(opponent, free, move, games=100):
    """On 4x5 with `free` edges left, the caller draws `move`. Returns the sets of edges that the opponent draws."""
    envs = make_vec("dots-and-boxes", games, opponent=opponent)
    envs.reset(seed=0, options={"moves": sorted(GAME.edges - set(free))})
    masks = envs.step(np.full(games, move))[4]["action_mask"]
    return {frozenset(free) - {move, *np.flatnonzero(mask).tolist()} for mask in masks}


def test_hard_double_deals_in_a_chain():
    assert turn_after("hard", TOP_CHAIN + BOTTOM_CHAIN, 25) == {frozenset([26, 27, 28, 30])}


def test_hard_double_deals_in_a_loop():
    assert turn_after("hard", LOOP + BOTTOM_CHAIN, 26) == {frozenset([32])}


def test_hard_takes_everything_when_control_is_worth_nothing():
    assert turn_after("hard", TOP_CHAIN, 25) == {frozenset(TOP_CHAIN[1:])}
    opens_the_pair_in_the_middle = {frozenset([*BOTTOM_CHAIN[1:], 9])}
    assert turn_after("hard", [*BOTTOM_CHAIN, *LOOP, 4, 9, 36], 43) == opens_the_pair_in_the_middle
    spare = [0, 1, 5, 6, 25, 26, 27, 31, 32, 33, 10, 11]  # four empty boxes, whose edges are all safe
    assert all(drawn > set(BOTTOM_CHAIN[1:]) for drawn in turn_after("hard", BOTTOM_CHAIN + spare, 43))


@given(st.integers(0, 2**32), st.integers(18, 32), st.sampled_from(["easy", "medium"]))
def test_easy_and_medium_take_all_then_play_safe_and_medium_gives_the_fewest(seed, count, opponent):
    *moves, move = GAME.played_until(count, np.random.default_rng(seed), 0.97)
    before = GAME.edges - set(moves)
    if any(box & before == {move} for box in GAME.boxes):
        return  # the caller moves again
    free = before - {move}
    while last := [box & free for box in GAME.boxes if len(box & free) == 1]:
        free = free - last[0]
    gifts = {edge: GAME.on_offer(free - {edge}) for edge in free}
    for drawn in turn_after(opponent, before, move):
        assert drawn >= before - {move} - free
        assert len(drawn & free) == min(len(free), 1)
        for final in drawn & free:
            assert gifts[final] == min(gifts.values()) or (opponent == "easy" and min(gifts.values()) > 0)


def play_as(player, opponent, games, **size):
    """The returns of one built-in opponent against another."""
    envs = make_vec("dots-and-boxes", games, opponent=opponent, **size)
    envs.reset(seed=0)
    returns = np.zeros(games)
    while not (envs.stepper.records()["over"]).all():
        returns += envs.stepper.step(envs.stepper.opponent_moves(player)).rewards
    return returns


@pytest.mark.parametrize(("opponent", "low", "high"), [("medium", 0.90, 0.97), ("easy", 0.95, 1)])
def test_hard_wins_as_often_as_in_ksquares(opponent, low, high):
    assert low <= (play_as("hard", opponent, 2000, rows=5, cols=5) > 0).mean() <= high


@pytest.mark.parametrize(("seat", "result"), [("first", -1), ("second", 1)])
def test_perfect_against_perfect_gives_the_games_value(seat, result):
    assert (play_as("perfect", "perfect", 300, rows=2, cols=3, seat=seat) == result).all()


def test_on_a_larger_board_perfect_is_the_solver():
    assert turn_after("perfect", TOP_CHAIN + BOTTOM_CHAIN, 25, games=2) == {frozenset([26, 27, 28, 30])}


def test_the_observations_are_from_the_movers_side():
    moves = [0, 5, 25, 26, 1]  # the second player completes the first box, and moves again
    flat, grid, actions = (
        make("dots-and-boxes", observation=layout).reset(options={"moves": moves})[0]
        for layout in ("flat", "grid", "actions")
    )
    assert (np.flatnonzero(flat).tolist(), flat[49]) == ([*sorted(moves), 49], -1)
    assert np.argwhere(grid[0]).tolist() == [[0, 1], [0, 3], [1, 0], [1, 2], [2, 1]]
    assert (grid[1].sum(), grid[1, 1, 1], grid[2].sum(), (grid[0] * grid[2]).sum()) == (-1, -1, 44, 0)
    assert not actions[moves].any()
    assert actions[6].tolist() == [1, 0, 0, 1, 0, 0, 1 / 8, 1, 0, 0, 0, 1, 0, 0, 0.5, 0]  # it gives box 1 away


def test_the_text_shows_edges_owners_and_the_numbers_of_free_edges():
    env = make("dots-and-boxes", rows=2, cols=3, render_mode="ansi")
    env.reset(options={"moves": [0, 3, 9, 10]})
    assert env.render().splitlines() == [
        " + ----- +   1   +   2   +",
        " |   B   |       11      12",
        " + ----- +   4   +   5   +",
        " 13      14      15      16",
        " +   6   +   7   +   8   +",
        "Red 0, Blue 1. Blue to move",
    ]


@pytest.mark.parametrize(("rows", "cols"), [(4, 4), (5, 6), (2, 9)])
def test_one_solver_agrees_with_exhaustive_search_on_the_chains_and_loops_of_larger_boards(rows, cols):
    """The solver keeps its small table from one position to the next, so entries are reused and replaced."""
    game, rng, solver, kinds = Plain(rows, cols), np.random.default_rng(2), Solver(bits=8), set()
    for _ in range(25):
        game.margins.cache_clear()
        corner = rng.integers(rows - 1) * cols + rng.integers(cols - 1)
        square = [game.boxes[corner + k] for k in (0, 1, cols + 1, cols)]
        free = {min(square[k] & square[k - 1]) for k in range(4) if rng.random() < 0.8}
        patch = [corner]
        while len(free) < 12:  # a connected patch of boxes, with a loop or a loose end here and there
            box = game.boxes[rng.choice(patch)]
            free.add(int(rng.choice(sorted(box))))
            patch = [k for k, other in enumerate(game.boxes) if other & free] + [rng.integers(len(game.boxes))]
            for other in game.boxes:
                if len(other & free) == 1 and len(free) < 12 and rng.random() < 0.8:
                    free.add(int(rng.choice(sorted(other - free))))
        for _ in range(40):
            kept = frozenset(edge for edge in free if rng.random() < 0.93)
            s, margins = position(sorted(game.edges - kept), rows, cols), game.margins(kept)
            solver.consider(s, 10**6)
            value = max(margins.values())
            assert solution(solver, sorted(kept)) == Solution(value, sorted(e for e in kept if margins[e] == value))
            chains.survey(s)
            kinds |= set(s.kind[:-1])
    assert kinds >= {chains.CHAIN, chains.LOOP, chains.OPEN_CHAIN, chains.OPEN_LOOP}


def test_an_endgame_of_hundreds_of_edges_has_the_value_that_theory_gives():
    """Sixteen chains of sixteen: whoever is in control declines two of each but the last."""
    assert solve(range(17 * 16), 16, 16).value == -(15 * (14 - 2) + 16)


def test_chains_shows_the_count_that_decides_control():
    moves = [*range(10), *range(15, 25)]  # two chains of five, and ten boxes between them with one side each
    seen = make("dots-and-boxes", observation="chains").reset(options={"moves": moves})[0]
    grid = make("dots-and-boxes", observation="grid").reset(options={"moves": moves})[0]
    assert (seen[[0, 2], ::2, 1::2] == grid[[0, 2], ::2, 1::2]).all()
    assert seen[features.IS_LONG, 1::2, 1::2].sum(1).tolist() == [5, 0, 0, 5]
    assert seen[features.LONG_CHAINS, 0, 0] == 2 / 4
    assert seen[features.CONTROL, 0, 0] == 1 - 2 * ((29 - 20 + 2) % 2)
    assert seen[features.GAINS_CONTROL, 3, 0] + seen[features.LOSES_CONTROL, 3, 0] == 1


@pytest.mark.parametrize(
    ("name", "layout"), [("tic-tac-toe", "grid"), ("dots-and-boxes", "chains"), ("dots-and-boxes", "graph")]
)
def test_a_position_restored_from_its_observation_looks_and_plays_the_same(name, layout):
    game = make_game(name, observation=layout, opponent=None)
    played, restored = Stepper(game, 50), Stepper(game, 50)
    report = played.reset(0)
    while (running := report.masks.any(1)).any():
        restored.set_positions(report.observations)
        moves = played.opponent_moves("easy")
        report, twin = played.step(moves), restored.step(moves)
        assert_same([part[running] for part in twin[:3]], [part[running] for part in report[:3]])
