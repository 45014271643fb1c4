"""`make_batch`, against single environments."""

import numpy as np
import pytest

import neuro_envs
from neuro_envs import UsageError, make_batch, make_game
from support import FLAT, assert_same, make

BOARDS = pytest.mark.parametrize("name", ["tic-tac-toe", "dots-and-boxes"])
COURSES = [{"course": [*FLAT, 40, 40]}, None, {"course": [*FLAT, 40, 70, 40]}, {"course": [*FLAT, *FLAT]}]


def legal_moves(result, rng):
    return (rng.random(result.masks.shape) + result.masks).argmax(1)


def play_out(batch):
    """Every result until all games have ended, by the first legal action."""
    results = [batch.observe()]
    while not batch.ended.all():
        masks = results[-1].masks
        results.append(batch.step(np.zeros(len(batch), int) if masks is None else masks.argmax(1)))
    return results


def episode(results, index):
    """One game's observations, up to its end."""
    length = [result.ended[index] for result in results].index(True) + 1
    return [result.observations[index] for result in results[:length]]


def single_episode(name, seed, options, **keywords):
    env = make(name, **keywords).unwrapped
    observations = [env.reset(seed=seed, options=options)[0]]
    while not env.state.over:
        observations.append(env.step(env.action_masks().argmax())[0])
    return observations


@BOARDS
@pytest.mark.parametrize("opponent", [None, "medium"])
def test_turns_ends_and_outcomes_are_those_of_single_environments(name, opponent):
    rng = np.random.default_rng(0)
    batch = make_batch(name, 24, opponent=opponent)
    envs = [make(name, opponent=opponent) for _ in range(len(batch))]
    result = batch.reset(5)
    movers = [env.reset(seed=5 + i)[1]["to_play"] for i, env in enumerate(envs)]
    outcomes = np.zeros(len(batch), int)
    forfeits = 0
    while not batch.ended.all():
        running = np.flatnonzero(~batch.ended)
        assert batch.to_play[running].tolist() == [movers[i] for i in running]
        actions = legal_moves(result, rng)
        actions[:4] = result.masks[:4].argmin(1)  # these games end by an illegal move
        result = batch.step(actions)
        for i in running:
            observation, reward, over, _, info = envs[i].step(actions[i])
            assert_same(result.observations[i], observation)
            assert (result.rewards[i], result.ended[i], batch.ended[i]) == (reward, over, over)
            outcomes[i] = reward if movers[i] == 0 else -reward
            movers[i] = info["to_play"]
            forfeits += info.get("illegal_move", False)
        assert batch.outcome.tolist() == outcomes.tolist()
    assert forfeits >= 4


def test_a_game_that_has_ended_stands_still_until_it_is_restarted():
    batch = make_batch("tic-tac-toe", 2, opponent=None)
    batch.reset(0, [{"moves": [0, 3, 1, 4]}, None])
    won = batch.step([2, 0])
    later = batch.step([99, 1])
    assert_same(later.observations[0], won.observations[0])
    assert (won.rewards[0], later.rewards[0], batch.outcome[0]) == (1, 0, 1)
    assert batch.restart().masks.sum(1).tolist() == [9, 7]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("jump-runner-3", [*COURSES, COURSES[0]]),
        ("tic-tac-toe", [{"moves": [4]}, {}, {"moves": [0, 1]}, {"moves": []}]),
        ("dots-and-boxes", [None, {"moves": [0, 1, 2]}, {"moves": [7]}]),
    ],
)
def test_a_list_of_options_gives_each_game_its_own_start(name, options):
    batch = make_batch(name, len(options))
    for each in (options, options[::-1], [None] * len(options)):
        batch.reset(3, each)
        results = play_out(batch)
        for i, own in enumerate(each):
            assert_same(episode(results, i), single_episode(name, 3 + i, own))


@pytest.mark.parametrize(("name", "options"), [("jump-runner-3", COURSES), ("dots-and-boxes", [None] * 4)])
def test_a_clone_plays_as_its_original_would_and_leaves_it_alone(name, options):
    batch = make_batch(name, 4)
    batch.reset(3, options)
    before = batch.state_dict()
    indices = [2, 2, 0, 1]
    clone = batch.clone(indices)
    play_out(batch.clone())
    assert_same(batch.state_dict(), before)
    batch.reset(9)
    results = play_out(clone)
    for i, original in enumerate(indices):
        assert_same(episode(results, i), single_episode(name, 3 + original, options[original]))


def test_a_clone_can_have_another_observation():
    batch = make_batch("tic-tac-toe", 1)
    batch.reset(2)
    clone = batch.clone(game=make_game("tic-tac-toe", observation="grid"))
    assert_same(episode(play_out(clone), 0), single_episode("tic-tac-toe", 2, None, observation="grid"))


def test_restoring_all_games_brings_their_courses_back():
    batch = make_batch("jump-runner-3", 4)
    batch.reset(0, COURSES)
    saved = batch.clone()
    fields = batch.state_dict()
    expected = play_out(batch)
    batch.reset(1, COURSES[::-1])
    batch.restore(saved)
    assert_same(play_out(batch), expected)
    loaded = make_batch("jump-runner-3", 4)
    loaded.load_state_dict(fields)
    assert_same(play_out(loaded), expected)


def test_restoring_some_games_leaves_the_others():
    batch = make_batch("dots-and-boxes", 3)
    start = batch.reset(0).observations
    saved = batch.clone([0, 1])
    end = play_out(batch)[-1].observations
    batch.restore(saved, [2, 0])
    assert_same(batch.observe().observations, np.stack([start[1], end[1], start[0]]))
    assert_same(episode(play_out(batch), 2), single_episode("dots-and-boxes", 0, None))


@pytest.mark.parametrize("indices", [[0, 1], [0, 0, 1, 1]])
def test_games_with_other_courses_cannot_be_restored_one_by_one(indices):
    batch = make_batch("jump-runner-3", 4)
    batch.reset(0, COURSES)
    saved = batch.clone(indices)
    batch.reset(0, COURSES[::-1])
    with pytest.raises(UsageError, match="all together"):
        batch.restore(saved, indices)


def test_reseeded_clones_go_different_ways():
    batch = make_batch("dots-and-boxes", 1)
    batch.reset(0)

    def endings(seeds):
        clones = batch.clone([0] * 4)
        clones.reseed(seeds)
        return [row.tobytes() for row in play_out(clones)[-1].observations]

    assert len(set(endings([7] * 4))) == 1
    assert len(set(endings(7))) == 4
    assert endings(7) == endings([7, 8, 9, 10])


@BOARDS
def test_an_opponent_can_take_over_in_the_middle_of_a_game(name):
    options = [{"moves": [0]}, {"moves": [0, 4]}]
    batch = make_batch(name, 2, opponent=None)
    batch.reset(0, options)
    batch.play_against("medium")
    assert batch.seat.tolist() == [1, 0]
    results = play_out(batch)
    for i, own in enumerate(options):
        assert_same(episode(results, i), single_episode(name, i, own, opponent="medium"))


def test_after_a_position_is_set_the_caller_is_to_move_and_the_opponent_replies():
    observation, _ = make("tic-tac-toe", observation="grid").reset(seed=0, options={"moves": [4]})
    batch = make_batch("tic-tac-toe", 1, observation="grid")
    batch.set_positions([observation])
    assert_same(batch.observe().observations[0], observation)
    assert batch.step([0]).masks.sum() == 6


@pytest.mark.parametrize(
    ("name", "size", "moves"),
    [
        ("tic-tac-toe", {}, 3),
        ("dots-and-boxes", {"rows": 3, "cols": 3}, 10),  # by a table
        ("dots-and-boxes", {"rows": 4, "cols": 5}, 36),  # by search
    ],
)
def test_the_perfect_opponents_moves_are_among_the_solvers(name, size, moves):
    solve = getattr(neuro_envs, name.replace("-", "_")).solve
    rng = np.random.default_rng(0)
    batch = make_batch(name, 6, opponent=None, **size)
    openings = [rng.permutation(batch.game.rules.actions)[:moves].tolist() for _ in range(len(batch))]
    before = batch.reset(0, [{"moves": opening} for opening in openings])
    for opening, move in zip(openings, batch.opponent_moves("perfect"), strict=True):
        assert move in solve(opening, **size).best_moves
    assert_same(batch.observe(), before)
    play_out(batch)
    assert not batch.opponent_moves("perfect").any()


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda batch: batch.step([0]), r"shape \(2,\)"),
        (lambda batch: batch.step([0, 9]), "not from 0 to 8"),
        (lambda batch: batch.reset(0, [None]), "a list of 2"),
        (lambda batch: batch.reset(0, [4, 0]), "must be a dict or None"),
        (lambda batch: batch.reset(0, [None, {"moves": [4, 4]}]), "illegal"),
        (lambda batch: batch.reset([0, -1], [None, {"moves": [4]}]), "a seed must be"),
        (lambda batch: batch.clone([2]), "games 0 to 1"),
        (lambda batch: batch.clone([]), "games 0 to 1"),
        (lambda batch: batch.clone([0.5]), "games 0 to 1"),
        (lambda batch: batch.clone(game=make_game("dots-and-boxes")), "same game"),
        (lambda batch: batch.restore(batch.clone([0])), "takes 2 game"),
        (lambda batch: batch.reseed([1, 2, 3]), "a list of 2"),
        (lambda batch: batch.reseed([0.5, 1]), "whole number"),
        (lambda batch: batch.play_against("hard"), "must be one of"),
        (lambda batch: batch.opponent_moves(None), "must be one of"),
        (lambda batch: batch.set_positions(np.zeros((2, 27))), "do not tell the positions"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(misuse, cause):
    batch = make_batch("tic-tac-toe", 2)
    batch.reset(1)
    before = batch.state_dict()
    with pytest.raises(UsageError, match=cause):
        misuse(batch)
    assert_same(batch.state_dict(), before)


def test_a_batch_needs_games_and_a_reset_and_a_runner_has_no_turns():
    with pytest.raises(UsageError, match="count must be"):
        make_batch("jump-runner-1", 0)
    batch = make_batch("jump-runner-1", 1)
    with pytest.raises(UsageError, match="call reset"):
        batch.clone()
    batch.reset()
    for misuse in (lambda: batch.outcome, lambda: batch.play_against("easy"), lambda: batch.opponent_moves("easy")):
        with pytest.raises(UsageError, match="two players"):
            misuse()
