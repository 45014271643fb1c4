"""The observation that shows a graph, the network that reads it, best-first search and value iteration."""

from functools import cache

import numpy as np
import pytest
import torch

import neuro_agents as na
from neuro_agents.algorithms.supervised.muon import orthogonalised
from neuro_agents.policies.compiled_message_passing import CompiledGraphNetwork
from neuro_agents.policies.message_passing import GraphNetwork
from neuro_agents.search import thinking
from neuro_agents.search.best_first import BestFirstSearch
from neuro_agents.search.graph_key import SCRATCH_ROWS, graph_key
from neuro_envs import UsageError, make_game
from neuro_envs.core.batch import Batch
from neuro_envs.core.graph_planes import AMOUNT, FORCED, LINK, MOVE, ONE_END, OTHER_END, ROLE, TOKEN, TOKENS
from neuro_envs.core.two_player import movers_lead
from neuro_envs.dots_and_boxes.solver import solve_state
from neuro_envs.kit import Compiled, per_action, turned
from support import make

KEY = Compiled(lambda board, scratch: graph_key(board, scratch))


@cache
def game():
    return make_game("dots-and-boxes", observation="graph", opponent=None)


@cache
def champion():
    return na.load("dots-and-boxes")


def positions(played, count=60):
    """Half of the games are careless, so that several chains lie open at once."""
    batch = Batch(game(), count)
    step = batch.reset(played)
    for _ in range(played):
        careless = np.arange(count) % 2 == 1
        step = batch.step(np.where(careless, batch.opponent_moves("random"), batch.opponent_moves("hard")))
    return batch, step


def offered_moves(observation):
    roles = per_action(observation[None, ROLE], "edges")[0]
    return np.flatnonzero(roles == (FORCED if FORCED in roles else MOVE)).tolist()


def key_of(observation):
    board = np.ascontiguousarray(observation).reshape(len(observation), -1)
    return KEY.call(board, np.empty((SCRATCH_ROWS, board.shape[1]), np.uint64))


def random_network(filters, depth):
    torch.manual_seed(0)
    network = GraphNetwork(8, "edges", filters, depth)
    for tensor in network.parameters():
        torch.nn.init.normal_(tensor, std=0.1)
    return network


@pytest.mark.parametrize("played", [24, 28, 32, 36, 40, 46])
def test_the_graph_offers_only_legal_moves_and_always_an_optimal_one(played):
    batch, step = positions(played)
    for i, observation in enumerate(step.observations):
        moves = offered_moves(observation)
        assert step.masks[i, moves].all()
        assert set(moves) & set(solve_state(batch.state(i)).best_moves)
        assert observation[TOKEN].max() < TOKENS


def test_in_a_quiet_position_the_links_hold_every_string_and_coin():
    for played in (0, 12, 24):
        batch, step = positions(played)
        for s, observation in zip(map(batch.state, range(len(batch))), step.observations, strict=True):
            if s.ready == 0:
                links = observation[:, observation[ROLE] >= LINK]
                ends = np.bincount(links[[ONE_END, OTHER_END]].astype(int).ravel())[1:]
                assert ends.tolist() == [4 - sides for sides in s.sides[:-1] if sides < 2]
                assert 4 * links[AMOUNT].sum() == s.sides[:-1].count(2)


def test_observing_a_graph_leaves_the_game_as_it_was():
    """Its captures on trial can reach edges that were safe, which the opponents count on."""
    shown = Batch(game(), 300)
    plain = Batch(make_game("dots-and-boxes", opponent=None), 300)
    shown.reset(0)
    plain.reset(0)
    for _ in range(49):
        for batch in (shown, plain):
            batch.step(batch.opponent_moves("random"))
        for field in ("edges", "sides", "safe", "ready", "lead"):
            assert (shown.state_dict()[field] == plain.state_dict()[field]).all()


@pytest.mark.parametrize(("filters", "depth"), [(64, 7), (20, 2)])
def test_the_compiled_network_computes_what_torch_does(filters, depth):
    network = random_network(filters, depth)
    observations = np.concatenate([positions(played)[1].observations for played in (0, 24, 36, 46)])
    scores, values = CompiledGraphNetwork(network, game().rules.observation).assess(observations)
    with torch.no_grad():
        expected_scores, expected_values = network.assess(torch.tensor(observations))
    has_choice = ~(observations[:, ROLE] == FORCED).any((1, 2))
    assert expected_values.std() > 0.05
    assert np.allclose(values, expected_values, atol=1e-3)
    assert np.allclose(scores[has_choice], expected_scores[has_choice], atol=1e-3, rtol=1e-3)


def test_mirror_images_have_one_key_and_one_value_and_other_positions_other_keys():
    batch, step = positions(18)
    mirrored = Batch(game(), len(batch))
    mirrored.set_positions(turned(step.observations, 3).copy())
    images = mirrored.observe().observations
    keys = list(map(key_of, step.observations))
    assert keys[::2] == list(map(key_of, images))[::2]
    assert len(set(keys)) == len(keys)
    network = CompiledGraphNetwork(random_network(64, 7), game().rules.observation)
    assert np.allclose(network.assess(images)[1][::2], network.assess(step.observations)[1][::2], atol=1e-4)


def test_best_first_search_with_no_knowledge_finds_the_oracles_result():
    network = CompiledGraphNetwork(GraphNetwork(8, "edges", 20, 2), game().rules.observation)
    batch, step = positions(30)
    prover = game().prover()
    winnable = 0
    for i in range(0, len(batch), 2):
        search = BestFirstSearch(batch.clone([i]), network, 3000, offered_moves(step.observations[i]))
        search.run()
        s = batch.state(i)
        prover.consider(s, 10**6)
        if prover.reaches(1 - movers_lead(s)):
            winnable += 1
            assert prover.keeps(search.ranking(np.random.default_rng(0))[0], 1 - movers_lead(s))
    assert winnable > 5


def test_the_shipped_network_alone_beats_hard_and_takes_any_observation_of_its_space():
    network = champion().thinking(0)
    assert na.tournament("dots-and-boxes", {"it": network, "hard": "hard"}, games=100).matches[0].wins > 80
    assert np.isfinite(network.scores(network.task.observation_space.sample())).all()


def test_a_seed_chooses_among_equally_good_moves():
    empty_board = make("dots-and-boxes", observation="graph", seat="first").reset()[0]

    def openings(**budget):
        agent = champion().thinking(**budget)
        return {agent.act(empty_board) for _ in range(12)}

    assert len(openings(simulations=50)) == 1
    assert len(openings(seconds=0.01)) > 1
    assert len({champion().thinking(simulations=50, seed=seed).act(empty_board) for seed in range(6)}) > 1
    with pytest.raises(UsageError, match="no effect"):
        champion().thinking(0, seed=1)


def test_a_new_size_is_compiled_before_the_first_moves_clock_starts(monkeypatch):
    agent = champion().thinking(simulations=50)
    events = []

    def log_calls(owner, name):
        original = getattr(owner, name)

        def logged(*args):
            result = original(*args)
            events.append(name)
            return result

        monkeypatch.setattr(owner, name, logged)

    log_calls(Compiled, "_compile_and_call")
    log_calls(thinking.MoveChooser, "_warm_up")
    env = make("dots-and-boxes", rows=2, cols=3, observation="graph", opponent=None)
    observation, _ = env.reset()
    ended = False
    while not ended:
        observation, _, ended, _, _ = env.step(agent.act(observation))
    assert events.count("_warm_up") == 1
    assert events[-1] == "_warm_up"


def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values():
    torch.manual_seed(0)
    matrices = torch.randn(2, 3, 16, 16) + 8 * torch.eye(16)
    left, _, right = torch.linalg.svd(matrices)
    inner = left.mT @ orthogonalised(matrices) @ right.mT
    assert torch.allclose(inner, torch.eye(16), atol=0.35)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("effort", [0, 1500])
def test_value_iteration_soon_beats_easy(effort, device):
    settings = {"boards": [], "filters": 20, "depth": 2, "batch_size": 64, "learning_rate": 0.01, "effort": effort}
    run = na.train(
        "dots-and-boxes", "value-iteration", generations=20, validation_episodes=10, device=device, **settings
    )
    players = {"it": run.agent.thinking(0), "easy": "easy"}
    assert na.tournament("dots-and-boxes", players, games=200).matches[0].wins > 130


@pytest.mark.parametrize(
    ("env", "more", "cause"),
    [
        ("jump-runner-1", {}, "two-player"),
        ("tic-tac-toe", {}, "shows a graph"),
        ("dots-and-boxes", {"env_kwargs": {"observation": "grid"}}, "shows a graph"),
        ("dots-and-boxes", {"precision": "bfloat16"}, "float32"),
    ],
)
def test_value_iteration_refuses_what_it_cannot_learn(env, more, cause):
    with pytest.raises(UsageError, match=cause):
        na.train(env, "value-iteration", **more)
