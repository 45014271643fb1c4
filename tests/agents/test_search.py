"""Tree search, the solver's choice of moves, self-play and tournaments."""

import json
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import neuro_agents as na
from neuro_agents.evaluation.board_scores import losable_games
from neuro_agents.evaluation.tournaments import Match, ratings
from neuro_agents.models.shipped import shipped_models
from neuro_agents.search import best_first, gumbel, thinking
from neuro_agents.search.gumbel import Search
from neuro_agents.search.move_solver import MoveSolver
from neuro_envs import UsageError, make_game
from neuro_envs.core.batch import Batch
from neuro_envs.core.two_player import OPPONENTS, movers_lead
from neuro_envs.dots_and_boxes import solver
from support import make


@cache
def champion():
    return na.load("dots-and-boxes")


@pytest.mark.parametrize(("name", "played"), [("tic-tac-toe", 4), ("dots-and-boxes", 44)])
def test_search_with_no_knowledge_finds_the_oracles_result(name, played):
    """In dots-and-boxes the turn stays after a capture, which a search that alternates would get wrong."""
    game = make_game(name, opponent=None)
    batch = Batch(game, 200)
    batch.reset(0)
    for _ in range(played):
        step = batch.step(batch.opponent_moves("easy"))

    def uniform_network(observations):
        return np.zeros((len(observations), game.rules.actions)), np.zeros(len(observations))

    result = Search(batch, uniform_network, simulations=1600, width=8, allowed=step.masks).run()
    prover = game.prover()
    for s, move in zip(map(batch.state, range(200)), result.moves, strict=True):
        prover.consider(s, 10**6)
        lead = movers_lead(s)
        assert prover.keeps(move, min(prover.value(), 1 - lead)) or lead + prover.value() < 0
    assert np.allclose(result.policies.sum(1), 1)
    assert not result.policies[step.masks == 0].any()


def test_the_shipped_player_is_small_and_beats_hard():
    assert shipped_models()["dots-and-boxes"].stat().st_size < 5e6
    players = {"hard": "hard", "search": champion().thinking(simulations=160)}
    assert na.tournament("dots-and-boxes", players, games=20).matches[0].losses >= 17


class FakeClock:
    """A `perf_counter` on which 1 ms passes at each reading, however fast the machine is."""

    def __init__(self):
        self.seconds = 0.0

    def __call__(self):
        self.seconds += 0.001
        return self.seconds


def test_the_shipped_player_thinks_for_100_ms_a_move(monkeypatch):
    """It plays both sides of a game, so that the search and the solver each have more to do than time allows."""
    agent = champion()
    env = make("dots-and-boxes", **agent.env_kwargs | {"opponent": None})
    observation, _ = env.reset(seed=0)
    clock = FakeClock()
    for module in (thinking, best_first, gumbel, solver):
        monkeypatch.setattr(module, "perf_counter", clock)
    durations = []
    ended = False
    while not ended:
        began = clock.seconds
        move = agent.act(observation)
        durations.append(clock.seconds - began)
        observation, _, ended, _, _ = env.step(move)
    assert durations[0] > 0.08  # no solver reaches the empty board, so the search gets all the time
    assert max(durations) <= 0.1


def test_it_is_an_opponent_in_an_environment_of_another_size_and_takes_what_theory_gives():
    env = make("dots-and-boxes", rows=2, cols=3, opponent=champion().thinking(simulations=64), seat="first")
    for seed in range(5):
        _, info = env.reset(seed=seed)
        ended = False
        while not ended:
            move = np.random.default_rng(seed).choice(np.flatnonzero(info["action_mask"]))
            _, _, ended, _, info = env.step(move)
        assert env.unwrapped.state.lead <= -2


def test_it_plays_an_optimal_move_in_the_reference_positions(reference_data):
    agent = champion().thinking(simulations=500)
    for known in map(json.loads, (reference_data / "boxes-values.jsonl").read_text().splitlines()):
        if (known["rows"], known["cols"]) in ((2, 3), (4, 5)):  # each further size compiles; a benchmark has all
            env = make(
                "dots-and-boxes", rows=known["rows"], cols=known["cols"], observation=agent.env_kwargs["observation"]
            )
            assert agent.act(env.reset(options={"moves": known["moves"]})[0]) in known["optimal"]


def test_a_budget_is_kept_by_files_copies_and_names_and_the_mask_is_obeyed(tmp_path):
    na.save(champion().thinking(simulations=8), tmp_path / "a.safetensors")
    agent = pickle.loads(pickle.dumps(na.load(tmp_path / "a.safetensors")))
    assert agent.budget.simulations == 8
    assert na.load("dots-and-boxes@0").budget is None
    assert na.load("dots-and-boxes@0.5").on(opponent="easy").budget.seconds == 0.5
    observation = make("dots-and-boxes", observation=agent.env_kwargs["observation"], seat="first").reset()[0]
    assert agent.act(observation, np.isin(np.arange(49), (3, 40))) in (3, 40)
    for mistake in (lambda: na.load("tic-tac-toe@1"), lambda: agent.thinking(-1), agent.thinking):
        with pytest.raises(UsageError):
            mistake()


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_self_play_learns_tic_tac_toe_without_the_solver_across_a_resume(tmp_path, device):
    settings = {"effort": 0, "filters": 16, "depth": 1, "games": 128, "simulations": 16, "learning_rate": 0.01}
    na.train("tic-tac-toe", "self-play", out=tmp_path, generations=3, device=device, **settings)
    run = na.train("tic-tac-toe", out=tmp_path, resume=True, generations=12)
    assert run.history[-1].validation_success > 0.85
    assert losable_games(run.agent, "second") == 0


@pytest.mark.slow
def test_self_play_on_dots_and_boxes_soon_takes_what_it_is_given():
    settings = {"boards": [], "games": 24, "searched": 0.1, "filters": 8, "depth": 1, "learning_rate": 0.05}
    agent = na.train(
        "dots-and-boxes", "self-play", generations=6, batch_size=32, validation_episodes=10, **settings
    ).agent
    assert na.tournament("dots-and-boxes", {"it": agent.thinking(0), "random": "random"}, games=50).matches[0].wins > 45


@pytest.mark.parametrize(
    ("env", "more", "cause"),
    [
        ("jump-runner-1", {}, "two-player"),
        ("tic-tac-toe", {"env_kwargs": {"observation": "flat"}}, "planes"),
        ("dots-and-boxes", {"start": "dots-and-boxes-imitation"}, "a model of its own"),
    ],
)
def test_self_play_refuses_what_it_cannot_learn(env, more, cause):
    with pytest.raises(UsageError, match=cause):
        na.train(env, "self-play", **more)


def test_ratings_follow_the_elo_formula_and_their_intervals_narrow():
    def rated(games):
        return ratings(["a", "b", "c"], [Match("a", "b", games, 0, 3 * games), Match("b", "c", games, 0, 3 * games)])

    few = rated(25)
    many = rated(10_000)
    assert [(r.player, round(r.elo)) for r in many] == [("c", 382), ("b", 191), ("a", 0)]  # 400 log10(3) a step
    error = 400 / np.log(10) / np.sqrt(100 * 3 / 16)
    assert np.diff(few[1].interval)[0] == pytest.approx(2 * 1.96 * error, rel=0.15)
    assert np.isfinite(ratings(["a", "b"], [Match("a", "b", 0, 0, 400)])[0].interval).all()


def test_the_tournament_command_ranks_opponents_and_models(run):
    result = json.loads(run("tournament tic-tac-toe random medium perfect tic-tac-toe --games 200 --json")[1])
    assert [rating["player"] for rating in result["ratings"]][2:] == ["medium", "random"]
    assert all(match["wins"] == 0 for match in result["matches"] if match["opponent"] not in ("medium", "random"))
    assert "two-player" in run("tournament jump-runner-1 a b")[2]


def test_a_drawn_position_gets_the_move_that_the_other_player_may_answer_wrongly():
    """After a corner and the middle, all moves draw, but only a threat can go unanswered by a careless player."""
    game = replace(make_game("tic-tac-toe", opponent=None), players={"easy": OPPONENTS["easy"]})
    batch = Batch(game, 1)
    batch.reset(0, {"moves": [0, 4]})
    assert MoveSolver(game.prover(), batch, 10**6, np.inf).narrow([5, 7, 1]) == [1]
