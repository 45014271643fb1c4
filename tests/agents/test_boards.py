"""Agents on the board games."""

import numpy as np
import pytest

import neuro_agents as na
from neuro_agents.evaluation.board_scores import losable_games
from neuro_agents.policies import DensePolicy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.network import Network
from support import make, make_vec

SEATS = ("first", "second")
LINES = [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {0, 3, 6}, {1, 4, 7}, {2, 5, 8}, {0, 4, 8}, {2, 4, 6}]


@pytest.fixture
def lowest_cell():
    policy = DensePolicy(Network((27, 9)))
    return na.Agent(Task("tic-tac-toe"), policy, np.zeros(policy.size))


def losses_of_lowest_cell(own, others, to_move):
    if any(line <= marks for line in LINES for marks in (own, others)):
        return any(line <= others for line in LINES)
    free = sorted(set(range(9)) - own - others)
    if to_move:
        return losses_of_lowest_cell(own | {free[0]}, others, False) if free else 0
    return sum(losses_of_lowest_cell(own, others | {cell}, True) for cell in free)


def test_the_walk_counts_every_game_that_can_be_lost(lowest_cell):
    for seat in SEATS:
        assert losable_games(lowest_cell, seat) == losses_of_lowest_cell(set(), set(), seat == "first") > 0


def test_evaluate_splits_results_by_seat_and_judges_moves(lowest_cell):
    result = na.evaluate(lowest_cell, 40_000)
    seats = result.board.seats
    assert sum(seat.games * seat.wins.rate for seat in seats.values()) == pytest.approx(result.success_rate * 40_000)
    for name, seat in seats.items():
        alone = na.evaluate(lowest_cell, 40_000, env_kwargs={"seat": name})
        assert list(alone.board.seats) == [name]
        assert seat.wins.rate - seat.losses.rate == pytest.approx(alone.mean_return, abs=0.03)
    assert 0.3 < result.board.optimal_moves.rate < 0.9
    with pytest.raises(UsageError, match="both sides"):
        na.evaluate(lowest_cell, env_kwargs={"opponent": None})


@pytest.mark.parametrize("source", ["shipped", "ga", "q-learning"])
def test_tic_tac_toe_players_are_unbeatable_and_beat_random(source):
    agent = na.load("tic-tac-toe") if source == "shipped" else na.train("tic-tac-toe", source, device="cpu").agent
    result = na.evaluate(agent, 200_000, seed=1)
    assert [result.board.seats[seat].losable_games for seat in SEATS] == [0, 0]
    assert result.success_rate >= 0.95


def test_an_agent_plays_legally_without_a_mask_and_as_the_opponent_in_another_layout():
    agent = na.load("tic-tac-toe")
    observation, _ = make("tic-tac-toe", **agent.env_kwargs).reset(options={"moves": [0, 3, 1, 4]})
    assert agent.act(observation) == 2
    with pytest.raises(UsageError, match=r"agent\.env_kwargs"):
        agent.act(np.zeros(27))
    envs, rng = make_vec("tic-tac-toe", 500, opponent=agent), np.random.default_rng(0)
    _, info = envs.reset(seed=0)
    rewards = []
    for _ in range(20):
        _, reward, *_, info = envs.step((rng.random((500, 9)) + info["action_mask"]).argmax(1))
        rewards.append(reward)
    assert (np.min(rewards), np.max(rewards)) == (-1, 0)


@pytest.mark.slow
def test_an_evolved_scorer_beats_easy_and_plays_another_size():
    run = na.evolve("dots-and-boxes", generations=40, population=96, episodes=36, validation_episodes=200, device="cpu")
    assert na.evaluate(run.agent, 500, env_kwargs={"opponent": "easy"}).success_rate > 0.9
    envs, rng = make_vec("dots-and-boxes", 200, rows=5, cols=5, opponent=run.agent), np.random.default_rng(0)
    _, info = envs.reset(seed=0)
    endings = []
    for _ in range(60):
        _, rewards, ended, _, info = envs.step((rng.random((200, 60)) + info["action_mask"]).argmax(1))
        endings += rewards[ended].tolist()
    assert len(endings) >= 200
    assert np.mean(endings) < -0.9  # a random player loses to it there too


@pytest.mark.cuda
def test_boards_evolve_on_the_gpu_and_an_agent_replies_there():
    import torch

    agent = na.evolve("tic-tac-toe", device="cuda").agent
    assert [losable_games(agent, seat) for seat in SEATS] == [0, 0]
    results = []
    for device in ("cuda", "cpu"):
        envs = make_vec("tic-tac-toe", 99, device=device, opponent=agent)
        masks = envs.reset(seed=0)[1]["action_mask"]
        results.append(torch.as_tensor(envs.step(masks.argmax(1))[0]).cpu())
    assert torch.equal(*results)
