import json

import numpy as np
import pytest
import torch
from PIL import Image

import neuro_agents as na
from neuro_agents.algorithms.supervised.samples import every_position
from neuro_agents.policies.boards import ConvolutionalNetwork
from neuro_envs import UsageError, make_game
from neuro_envs.core.planes import SYMMETRIES, per_action
from neuro_envs.dots_and_boxes.examples import prediction_image, read_examples
from neuro_envs.dots_and_boxes.solver import position
from support import make

SMALL = {"filters": 8, "depth": 2, "boards": [], "validation_episodes": 20, "device": "cpu"}


def misplayed(agent):
    lessons = every_position(make_game("tic-tac-toe", opponent=None))
    assert len(lessons.masks) == 4520
    return int((lessons.targets[range(4520), agent.act(lessons.observations)] == 0).sum())


def test_the_tic_tac_toe_network_plays_an_optimal_move_everywhere():
    run = na.train("tic-tac-toe", "imitation", seed=1, validation_episodes=100, device="cpu")
    assert run.agent.policy.describe()["sizes"] == (27, 54, 9)
    assert misplayed(run.agent) == misplayed(na.load("tic-tac-toe-imitation")) == 0


def row(move, board):
    return f"{move},  " + ", ".join({"I": "1,0,0", "X": "0,1,0", "O": "0,0,1"}[mark] for mark in board)


def test_the_workshops_csv_is_learned_from_the_movers_side(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join([row(8, "XXOOXIIOI"), row(5, "XIIIIIIII"), row(2, "IIIIIIIII")]))
    agent = na.train("tic-tac-toe", "imitation", data=tmp_path / "a.csv", validation_episodes=10).agent
    env = make("tic-tac-toe")
    assert [agent.act(env.reset(options={"moves": moves})[0]) for moves in ([0, 2, 1, 3, 4, 7], [0], [])] == [8, 5, 2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (row(9, "XIIIIIIII"), "row 2: the cell to play must be"),
        (row(0, "XIIIIIIII"), "row 2: the cell to play is taken"),
        (row(5, "XXIIIIIII"), "row 2: X must have"),
        (row(5, "XIIIIIIII").replace("0,1,0", "1,1,0"), "row 2: each cell"),
        (row(8, "XXXOOIIII"), "example 1, counting from 0, the game is over"),
    ],
)
def test_a_row_that_is_no_position_is_named(tmp_path, line, cause):
    (tmp_path / "a.csv").write_text(f"{row(2, 'I' * 9)}\n{line}")
    with pytest.raises(UsageError, match=cause):
        na.train("tic-tac-toe", "imitation", data=tmp_path / "a.csv")


def test_the_workshops_own_file_gives_perfect_play(reference_data):
    data = reference_data / "tic_tac_toe_all.csv"
    assert misplayed(na.train("tic-tac-toe", "imitation", data=data, validation_episodes=10).agent) == 0


def test_an_alphadots_file_holds_the_positions_that_its_pictures_show(tmp_path):
    lines = [([0, 5, 25, 26, 1], 48), ([7], 3), ([], 30)] * 4
    images = np.stack([prediction_image(position(moves, 4, 5), np.arange(49) == move) for moves, move in lines])
    assert images[0, 1:4, 1:4, 0].tolist() == [[215, 255, 215], [255, 150, 255], [215, 255, 215]]
    np.savez_compressed(tmp_path / "a.npz", x_train=images[..., 0], y_train=images[..., 1])
    grids, moves, _ = read_examples(tmp_path / "a.npz")
    assert moves.tolist() == [move for _, move in lines]
    assert (grids[0] == make("dots-and-boxes", observation="grid").reset(options={"moves": lines[0][0]})[0]).all()
    run = na.train("dots-and-boxes", "imitation", data=tmp_path / "a.npz", hold_out=4, generations=1, **SMALL)
    assert len(run.summary()["findings"]) == 2
    np.savez(tmp_path / "b.npz", x_train=images[..., 0], y_train=images[..., 2])
    with pytest.raises(UsageError, match="example 0: the target must have one edge"):
        read_examples(tmp_path / "b.npz")


def test_scores_under_a_symmetry_come_back_to_their_own_edges():
    network, boards = ConvolutionalNetwork(3, "edges", 4, 1), torch.randn(2, 3, 5, 7)
    network.heads = lambda planes: (planes[:, 0], None)
    for symmetry in range(SYMMETRIES):
        assert torch.equal(network.assess(boards, symmetry)[0], per_action(boards[:, 0], "edges"))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_small_network_learns_from_hard_across_a_resume(tmp_path, device):
    settings = SMALL | {"games": 32, "learning_rate": 0.02, "device": device, "out": tmp_path}
    na.train("dots-and-boxes", "imitation", generations=4, **settings)
    run = na.train("dots-and-boxes", "imitation", generations=12, resume=True, **settings)
    assert run.history[4].mean > run.history[0].mean
    assert na.evaluate(na.load(tmp_path), 100, env_kwargs={"opponent": "random"}).success_rate > 0.9


def test_the_shipped_network_beats_easy_and_plays_another_size():
    agent = na.load("dots-and-boxes-imitation")
    assert na.tournament("dots-and-boxes", {"it": agent, "easy": "easy"}, games=100).matches[0].wins >= 90
    small = make("dots-and-boxes", rows=2, cols=3, observation="grid", opponent="perfect", illegal_move="random")
    assert agent.act(small.reset(options={"moves": [0, 3, 9]})[0]) == 10


def test_watch_shows_the_probabilities(run):
    assert json.loads(run("watch dots-and-boxes-imitation --out a.png --json")[1]) == {"file": "a.png"}
    picture = np.array(Image.open("a.png"))[::24, ::24]
    assert (picture.shape, picture[..., 1].max(), picture[..., 2].max()) == ((11, 13, 3), 255, 0)
    assert not (picture[..., 0].astype(int) * picture[..., 1]).any()
    assert run("watch tic-tac-toe-imitation --probabilities --out a.gif")[0] == 0
    assert (abs(np.array(Image.open("a.gif").convert("RGB"), int) - (0x8F, 0xD9, 0xA8)).sum(2) < 20).sum() > 500
    assert "no board" in run("watch jump-runner-1 --probabilities")[2]
