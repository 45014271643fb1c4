"""What the boards share, and each against OpenSpiel."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from pettingzoo.test import api_test, seed_test

from neuro_envs import UsageError
from neuro_envs.adapters import pettingzoo
from support import assert_same, make, make_vec, play_both

BOARDS = pytest.mark.parametrize("name", ["tic-tac-toe", "dots-and-boxes"])


def lowest(observations, masks):
    return masks.argmax(1)


@pytest.mark.parametrize(
    ("name", "size", "games"),
    [
        ("tic-tac-toe", {}, 10_000),
        ("connect-four", {}, 10_000),
        pytest.param("dots-and-boxes", {"rows": 1, "cols": 1}, 500, marks=pytest.mark.slow),
        ("dots-and-boxes", {"rows": 2, "cols": 3}, 5000),
        ("dots-and-boxes", {"rows": 4, "cols": 5}, 5000),
        pytest.param("dots-and-boxes", {"rows": 12, "cols": 12}, 100, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_random_games_agree_with_open_spiel(name, size, games):
    pyspiel = pytest.importorskip("pyspiel")
    envs = make_vec(name, games, opponent=None, **size)
    theirs = pyspiel.load_game(name.replace("-", "_"), {f"num_{side}": length for side, length in size.items()})
    states, rng = dict(enumerate(theirs.new_initial_state() for _ in range(games))), np.random.default_rng(0)
    _, info = envs.reset(seed=0)
    while states:
        masks, movers = info["action_mask"], info["to_play"]
        actions = (rng.random(masks.shape) + masks).argmax(1)
        _, rewards, ended, _, info = envs.step(actions)
        for i, state in list(states.items()):
            assert (masks[i].tolist(), movers[i]) == (state.legal_actions_mask(), state.current_player())
            state.apply_action(actions[i])
            assert (ended[i], rewards[i]) == (state.is_terminal(), state.returns()[movers[i]])
            if ended[i]:
                assert (info["to_play"][i], info["is_success"][i]) == (movers[i], rewards[i] > 0)
                assert not info["action_mask"][i].any()
                del states[i]


@BOARDS
@pytest.mark.parametrize(("seat", "share"), [("first", 0), ("second", 1), ("random", 0.5)])
def test_the_seat_decides_who_opens(name, seat, share):
    _, info = make_vec(name, 4000, seat=seat).reset(seed=0)
    assert_same((info["action_mask"] == 0).sum(1), info["to_play"])
    assert info["to_play"].mean() == pytest.approx(share, abs=0.03)


@BOARDS
def test_an_illegal_move_forfeits_raises_or_is_replaced(name):
    def after_illegal(illegal_move):
        env = make(name, opponent=None, illegal_move=illegal_move)
        env.reset(seed=0, options={"moves": [0]})
        return env.step(0)

    _, reward, ended, _, info = after_illegal("forfeit")
    assert (reward, ended, info["illegal_move"], info["is_success"], info["to_play"]) == (-1, True, True, False, 1)
    assert not info["action_mask"].any()
    _, reward, ended, _, info = after_illegal("random")
    assert (reward, ended, (info["action_mask"] == 0).sum()) == (0, False, 2)
    with pytest.raises(UsageError, match="action 0 is illegal"):
        after_illegal("raise")
    envs = make_vec(name, 2, illegal_move="raise")
    before = envs.reset(seed=0, options={"moves": [0]})[1]["action_mask"]
    with pytest.raises(UsageError, match=r"action 0 is illegal in this position \(environment 1\)"):
        envs.step([1, 0])
    assert_same(envs.action_masks(), before)


@BOARDS
@pytest.mark.parametrize("moves", [[], [4], [4, 2]])
def test_given_moves_leave_the_caller_to_move_for_one_episode(name, moves):
    env = make(name, seat="second")
    _, info = env.reset(seed=0, options={"moves": moves})
    assert (np.flatnonzero(info["action_mask"] == 0).tolist(), info["to_play"]) == (sorted(moves), len(moves) % 2)
    assert (env.reset()[1]["action_mask"] == 0).sum() == 1


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ([0, 0], r"moves\[1\] is 0, but that is illegal"),
        ([9], r"moves\[0\] must be a whole number from 0 to 8"),
        ([0.0], "whole number"),
        ([0, 3, 1, 4, 2], "the game is over"),
        ([0, 3, 1, 4, 2, 5], "the game is over"),
        (range(10**12), "at most 9 moves"),
        ("012", "list of actions"),
        (np.array(3), "list of actions"),
    ],
)
def test_a_bad_list_of_moves_is_explained(moves, message):
    with pytest.raises(UsageError, match=message):
        make("tic-tac-toe").reset(options={"moves": moves})


@BOARDS
@pytest.mark.parametrize(
    "option", [{"opponent": "sly"}, {"opponent": 3}, {"seat": 0}, {"illegal_move": "x"}, {"observation": "x"}]
)
def test_a_bad_option_is_named(name, option):
    with pytest.raises(UsageError, match=f"{next(iter(option))} must be one of"):
        make(name, **option)


@BOARDS
@pytest.mark.parametrize("observation", ["flat", "grid", "actions"])
def test_the_mask_can_be_read_off_every_observation(name, observation):
    envs, rng = make_vec(name, 50, observation=observation), np.random.default_rng(0)
    seen, info = envs.reset(seed=0)
    for _ in range(30):
        masks = info["action_mask"]
        assert (envs.game.rules.observation.legal(seen) == masks)[masks.any(1)].all()
        seen, *_, info = envs.step((rng.random(masks.shape) + masks).argmax(1))


@BOARDS
def test_a_callable_opponent_plays_as_the_caller_would_for_it(name):
    against, both = make(name, opponent=lowest, seat="second"), make(name, opponent=None)
    (seen, info), (expected, shown), ended = against.reset(), both.reset(), False
    while not ended:
        while shown["to_play"] == 0:
            expected, *_, shown = both.step(shown["action_mask"].argmax())
        assert_same((seen, info), (expected, shown))
        move = np.flatnonzero(info["action_mask"])[-1]
        seen, reward, ended, _, info = against.step(move)
        expected, *_, shown = both.step(move)
    assert reward == -np.sign(against.unwrapped.state.lead)
    assert_same(seen, against.unwrapped.observe_with(turn=1))


@BOARDS
@pytest.mark.parametrize("mode", AutoresetMode)
def test_with_a_callable_opponent_the_vector_environment_equals_single_ones(name, mode):
    native = make_vec(name, 4, opponent=lowest, autoreset_mode=mode)
    sync = make_vec(name, 4, opponent=lowest, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode})
    play_both(native, sync, 60, seed=2)


def test_a_callable_opponent_gets_a_batch_in_the_layout_that_it_names():
    class Picky:
        def __init__(self):
            self.env_kwargs = {"observation": "grid"}

        def __call__(self, observations, masks):
            assert (observations.shape, masks.shape) == ((1, 3, 3, 3), (1, 9))
            assert observations[0, 2, 1, 1] == 1  # the caller's centre is "theirs"
            return [0]

    env = make("tic-tac-toe", opponent=Picky(), seat="first")
    env.reset()
    assert env.step(4)[4]["action_mask"].tolist() == [0, 1, 1, 1, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(("reply", "message"), [([4], "reply 4 is illegal"), ([9], "not from 0 to 8"), (0, "shape")])
def test_an_illegal_reply_raises_and_the_caller_cannot_move_in_its_place(reply, message):
    single = make("tic-tac-toe", opponent=lambda *_: reply, seat="first")
    vector = make_vec("tic-tac-toe", 1, opponent=lambda *_: reply, seat="first")
    for env, wrap in ((single, int), (vector, np.atleast_1d)):
        env.reset()
        with pytest.raises(UsageError, match=message):
            env.step(wrap(4))
        with pytest.raises(gym.error.ResetNeeded):
            env.step(wrap(0))


@pytest.mark.parametrize("name", ["tic-tac-toe", "dots-and-boxes", "connect-four"])
def test_pettingzoos_own_checks_pass(name):
    with warnings.catch_warnings(action="ignore"):  # its advice against Dict observations, which its own boards use
        api_test(pettingzoo.env(name))
    seed_test(lambda: pettingzoo.env(name))


def test_pettingzoo_players_see_their_own_side_and_get_opposite_rewards():
    env = pettingzoo.env("NeuroEnvs/TicTacToe-v0")
    env.reset(options={"moves": [0, 3, 1, 4]})
    mover, other = env.observe("player_0"), env.observe("player_1")
    assert (mover["observation"][:3].tolist(), other["observation"][:3].tolist()) == ([0, 1, 0], [0, 0, 1])
    assert (mover["action_mask"].sum(), other["action_mask"].sum()) == (5, 0)
    env.step(2)
    totals = {}
    for agent in env.agent_iter():
        totals[agent] = env.last()[1]
        env.step(None)
    assert totals == {"player_0": 1, "player_1": -1}
    with pytest.raises(UsageError, match="not a game for two"):
        pettingzoo.env("jump-runner-1")
