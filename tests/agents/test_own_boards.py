"""Games for two from outside the package: Connect Four, and the small game in stacks.py."""

import io
import json
import shutil
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pettingzoo.test import api_test

import neuro_agents as na
import stacks
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.dashboard.model_store import ModelStore
from neuro_agents.dashboard.rest import routes
from neuro_agents.playing import is_walkable
from neuro_agents.policies.boards import BoardNetwork
from neuro_envs import UsageError, kit, make_batch, make_game
from neuro_envs.adapters import pettingzoo
from scripts.examples import connect_four
from stacks import PASS
from support import make, make_vec

SMALL = {"filters": 8, "depth": 1, "games": 64, "validation_episodes": 20}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a short run of self-play on stacks."""
    folder = tmp_path_factory.mktemp("stacks")
    na.train("stacks", "self-play", out=folder, generations=8, simulations=16, learning_rate=0.02, **SMALL)
    return folder


def test_a_game_may_have_more_moves_than_actions():
    moves = [move for cell in range(6) for move in (PASS, cell, PASS, cell)]
    env = make("stacks", opponent=None)
    _, info = env.reset(options={"moves": moves[:-1]})
    assert np.flatnonzero(info["action_mask"]).tolist() == [5, PASS]
    assert env.step(5)[1:3] == (1, True)
    with pytest.raises(UsageError, match="at most 24 moves"):
        env.reset(options={"moves": [*moves, PASS]})


def test_each_of_many_opponents_plays_under_its_own_name_beside_those_in_python():
    envs = make_vec("stacks", 50)
    for opponent, cell in [("first-cell", 0), (lambda _, masks: np.full(len(masks), 3), 3), ("last-cell", 5)]:
        envs.set_opponent(opponent)
        envs.reset(seed=0, options={"moves": []})
        observations = envs.step(np.full(50, PASS))[0]
        assert (observations[:, stacks.THEIRS].reshape(50, -1).argmax(1) == cell).all()
    env = make("stacks", opponent="coverer")
    env.reset(options={"moves": []})
    assert env.step(4)[4]["action_mask"][4] == 0
    with pytest.raises(UsageError, match="opponent must be one of idle, first-cell"):
        make("stacks", opponent="random")


def test_pettingzoos_own_checks_pass():
    with warnings.catch_warnings(action="ignore"):
        api_test(pettingzoo.env("stacks"))


def test_self_play_learns_when_to_pass_and_gets_results_by_seat_without_a_solver(trained):
    agent = na.load(trained).thinking(0)
    env = make("stacks", opponent=None)
    for moves, is_pass_right in [([0, PASS], True), ([PASS, 0, PASS], True), ([0, 0, PASS], True), ([0], False)]:
        observation, info = env.reset(options={"moves": moves})
        for player in (agent, agent.thinking(simulations=32)):
            assert (player.act(observation, info["action_mask"]) == PASS) == is_pass_right
    scores = na.evaluate(agent, 200).board
    assert (scores.opponent, scores.optimal_moves) == ("dizzy", None)
    assert sum(seat.games for seat in scores.seats.values()) == 200
    assert all(seat.losable_games is None and seat.wins.rate > 2 * seat.losses.rate for seat in scores.seats.values())
    with pytest.raises(UsageError, match="give the action_mask"):
        agent.thinking(simulations=32).act(observation)


def test_the_commands_know_its_opponents(trained, run, monkeypatch):
    result = json.loads(run(f"tournament stacks idle coverer {trained}@0 {trained}@0.01 --games 2 --json")[1])
    assert len(result["matches"]) == 6
    assert "against coverer" in run(f"evaluate {trained}@0 --episodes 10 --env-arg opponent=coverer")[1]
    for line in ("play stacks --opponent hard", "tournament stacks idle hard"):
        assert "must be one of idle, first-cell" in run(line)[2]
    monkeypatch.setattr("sys.stdin", io.StringIO(f"0\n{PASS}\n"))
    assert " wins" in run("play stacks --opponent idle")[1]


def test_imitation_learns_from_the_strongest_opponents_games():
    agent = na.train("stacks", "imitation", generations=15, learning_rate=0.05, batch_size=16, **SMALL).agent
    env = make("stacks", opponent=None)
    for moves, expected in [([2], 2), ([4], 4), ([], PASS)]:
        observation, info = env.reset(options={"moves": moves})
        assert agent.act(observation, info["action_mask"]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ga", "pgpe", "snes", "cmaes", "neat", "pso", "random", "ppo", "fused-ppo", "dqn"])
@pytest.mark.parametrize(("name", "opponent"), [("stacks", "coverer"), ("connect-four", "careful")])
def test_the_other_algorithms_run(name, opponent, algo):
    run = na.train(name, algo, generations=2, opponents=[opponent, "self"], validation_episodes=20)
    assert len(run.history) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stacks", "connect-four"])
def test_onnx_gives_the_networks_scores(name, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    agent = na.train(name, "self-play", generations=1, **SMALL).agent
    na.save(agent, tmp_path / "a.onnx")
    observations = make_vec(name, 8, **agent.env_kwargs).reset(seed=0)[0]
    scores, _, _ = runtime.InferenceSession(tmp_path / "a.onnx").run(None, {"observation": observations})
    np.testing.assert_allclose(scores, agent.scores(observations), atol=1e-5)


def test_self_play_on_connect_four_takes_the_planes_and_only_mirrors_them(monkeypatch):
    used = set()
    assess = BoardNetwork.assess

    def recording(network, boards, symmetry=0):
        used.add(symmetry)
        return assess(network, boards, symmetry)

    monkeypatch.setattr(BoardNetwork, "assess", recording)
    agent = na.train("connect-four", "self-play", generations=1, simulations=2, batch_size=32, **SMALL).agent
    assert (agent.env_kwargs, used) == ({"observation": "grid"}, {0, kit.MIRRORED})
    observation, _ = make("connect-four", observation="grid").reset(options={"moves": [0, 6, 0, 6, 0]})
    assert agent.thinking(simulations=200).act(observation) == 0


def test_a_columns_score_comes_back_from_the_mirror():
    network = BoardNetwork(1, "columns+pass")
    network.heads = lambda planes: (planes[:, 0], None)
    boards = torch.arange(6.0).reshape(1, 1, 2, 3)
    assert network.assess(boards, kit.MIRRORED)[0].tolist() == [[3, 5, 7, 0]]


def test_greedy_wins_when_it_can_and_careful_also_blocks():
    batch = make_batch("connect-four", 100, opponent=None)
    for moves, expected in [([0, 6, 0, 6, 0], {"careful": 0}), ([0, 6, 0, 6, 0, 6], {"greedy": 0, "careful": 0})]:
        batch.reset(0, {"moves": moves})
        for name in connect_four.OPPONENTS:
            assert set(batch.opponent_moves(name)) == ({expected[name]} if name in expected else set(range(7)))


@pytest.mark.parametrize(
    ("name", "size", "is_small"),
    [
        ("tic-tac-toe", {}, True),
        ("dots-and-boxes", {"rows": 2, "cols": 3}, False),
        ("connect-four", {}, False),
        ("stacks", {}, False),
    ],
)
def test_only_a_small_game_is_walked(name, size, is_small):
    assert is_walkable(make_game(name, opponent=None, **size)) == is_small


def test_an_opening_cannot_end_the_game():
    with pytest.raises(UsageError, match="opening must be a whole number from 0 to 5"):
        make("connect-four", opening=6)
    with pytest.raises(UsageError, match="opening must be a whole number from 0 to 6"):
        na.tournament("connect-four", ["random", "greedy"], opening=7)


def test_without_restore_self_play_gives_an_agent_that_does_not_search(monkeypatch):
    monkeypatch.setattr(stacks, "PLANES", replace(stacks.PLANES, restore=None))
    assert "think" in plan_job("stacks", "self-play").unused
    with pytest.raises(UsageError, match="no rule `restore`"):
        plan_job("stacks", "self-play", settings={"think": 1})


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("BOARD", {"state": kit.state_type()}, "board_state_type"),
        ("BOARD", {"actions": 8}, "have 7 actions, but the board has 8"),
        ("BOARD", {"longest_game": 1.5}, "longest_game must be a whole number"),
        ("BOARD", {"shortest_game": 25}, "shortest_game must be a whole number from 2 to 24"),
        ("BOARD", {"opponents": "dizzy"}, "list of names"),
        ("BOARD", {"opponents": ()}, "number of a board's opponents"),
        ("BOARD", {"opponents": ("dizzy", "self")}, "name of its own"),
        ("BOARD", {"opponents": ("dizzy", "dizzy")}, "name of its own"),
        ("PLANES", {"layout": "rows"}, "layout must be one of cells, columns"),
        ("PLANES", {"layout": "cells"}, "have 6 actions, but the board has 7"),
        ("PLANES", {"layout": "edges"}, "must be odd"),
        ("PLANES", {"layout": None}, "needs a layout"),
        ("PLANES", {"shape": (24,)}, r"\(planes, height, width\)"),
        ("PLANES", {"symmetries": kit.MIRRORED}, "must be a tuple"),
        ("PLANES", {"layout": "columns", "symmetries": kit.EVERY_SYMMETRY}, "cannot be TRANSPOSED"),
    ],
)
def test_a_bad_declaration_is_explained(part, changes, message, monkeypatch):
    with pytest.raises(UsageError, match=message):
        monkeypatch.setattr(stacks, part, replace(getattr(stacks, part), **changes))
        make_game("stacks")


@pytest.mark.parametrize(
    "name",
    [
        "stacks",
        "connect-four",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("tic-tac-toe", "dots-and-boxes")),
    ],
)
def test_check_board_finds_nothing_wrong(name):
    kit.check_board(make_game(name), games=50)


@kit.rule
def forgets_the_pass(s, observed):
    stacks.restore(s, observed)
    s.passes = 0


@kit.rule
def always_the_first_cell(s, opponent, table):
    return 0


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("BOARD", {"longest_game": 7}, "goes on after 7 moves"),
        ("BOARD", {"shortest_game": 3}, "ended after 2 move"),
        ("PLANES", {"legal": lambda observed: np.ones((len(observed), 7))}, "`legal` of .* is not the mask"),
        pytest.param("PLANES", {"restore": forgets_the_pass}, "`restore` does not undo", marks=pytest.mark.slow),
        pytest.param("BOARD", {"reply": always_the_first_cell}, "idle has chosen an illegal", marks=pytest.mark.slow),
    ],
)
def test_check_board_finds_a_wrong_declaration(part, changes, message, monkeypatch):
    monkeypatch.setattr(stacks, part, replace(getattr(stacks, part), **changes))
    with pytest.raises(UsageError, match=message):
        kit.check_board(make_game("stacks"))


def test_check_board_finds_that_gravity_allows_no_flip(monkeypatch):
    monkeypatch.setitem(connect_four.OBSERVATIONS, "grid", replace(connect_four.GRID, symmetries=(kit.UPSIDE_DOWN,)))
    with pytest.raises(UsageError, match=r"symmetry 1 of .* changes the game"):
        kit.check_board(make_game("connect-four"), games=10)


def test_the_dashboard_plays_legally_where_the_observation_does_not_tell_the_legal_moves(trained, tmp_path):
    shutil.copytree(trained, tmp_path / "mine")
    app = FastAPI()
    app.include_router(routes(ModelStore(tmp_path)))
    moves = [move for cell in range(6) for move in (PASS, cell, PASS, cell)][:-1]
    answer = TestClient(app).post("/api/move", json={"model": "runs/mine", "moves": moves}).json()
    assert np.flatnonzero(answer["probabilities"]).tolist() == [5, PASS]
    assert answer["move"] in (5, PASS)
