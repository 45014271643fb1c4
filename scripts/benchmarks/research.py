"""Benchmark: what a user brings, beside the same work done with built-in parts."""

from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import nn

import neuro_agents as na
from neuro_envs import make_game
from neuro_envs.core.network import Network
from neuro_envs.core.rollout import Rollout
from scripts.benchmarks.measure import Row, Work, duration, race
from scripts.examples import catch, t_maze

RUNNER = "jump-runner-4"
CATCH = f"{catch.__name__}:catch"
T_MAZE = f"{t_maze.__name__}:t-maze"
POPULATION = 1024
EPISODES = 8
SEEDS = range(3)
BOXES_SECONDS = 20
T_MAZE_STOP: dict[str, Any] = {"goal_success": 0.99, "time_limit": 2}
WITHIN = round(1 / 1.5, 2)


class OwnNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(9, 32)
        self.output = nn.Linear(32, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.output(torch.relu(self.hidden(x)))


class UntraceableNetwork(OwnNetwork):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x).nan_to_num()  # it changes nothing, but compiled code lacks it


def _solutions(problem: na.Problem) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((POPULATION, problem.solution_length), np.float32)


def _scoring(env: str, device: str, **options: Any) -> Work:
    """Steps that a problem plays, for random solutions in a NumPy array."""
    options.setdefault("episodes", EPISODES)
    problem = na.Problem(env, **options, device=device)
    solutions = _solutions(problem)

    def work() -> int:
        before = problem.steps
        problem(solutions)
        return problem.steps - before

    return work


def _bare(device: str) -> Work:
    """The rollout alone, on the same networks as `_scoring` has."""
    problem = na.Problem(RUNNER, hidden=[32], activation="relu", device=device)
    weights = problem.weights(torch.as_tensor(_solutions(problem), device=problem.device))
    rollout = Rollout(make_game(RUNNER), Network((9, 32, 2)), device)
    seeds = iter(range(0, 2**62, EPISODES))
    return lambda: rollout(weights, EPISODES, next(seeds)).steps.sum()


def _network_moves(device: str, against_network: bool) -> Work:
    """The moves that networks choose in dots-and-boxes, on either side."""
    opponent = (lambda observations, masks: 0) if against_network else "random"
    game = make_game("dots-and-boxes", observation="actions", opponent=opponent)
    network = Network((game.rules.observation.shape[1], 16, 1), head="scorer")
    rollout = Rollout(game, network, device, network if against_network else None)
    weights = np.random.default_rng(0).normal(size=(POPULATION // 4, network.size))
    if against_network:
        return lambda: rollout(weights, EPISODES, 0, weights[:EPISODES]).steps.shape[0] * EPISODES * game.rules.actions
    return lambda: rollout(weights, EPISODES, 0).steps.sum()


def speed(device: str) -> Iterator[Row]:
    layers: dict[str, Any] = {"hidden": [32], "activation": "relu"}
    built_in = _scoring(RUNNER, device, **layers)
    own = OwnNetwork()
    for tensor in own.parameters():
        nn.init.zeros_(tensor)  # so that the solutions mean the same networks
    bare = _bare(device)
    shaped = _scoring(RUNNER, device, **layers, fitness=lambda e: e.returns - 0.1 * e.stats["jumps"])
    counting_presses = _scoring(RUNNER, device, **layers, fitness=lambda e: e.returns - 0.1 * e.stats["presses"])
    yield race("Steps of your own class, 9-32-2", _scoring(RUNNER, device, policy=own), "built in", built_in, 0.8)
    yield race("`na.Problem` called with NumPy", built_in, "bare rollout", bare, 0.9)
    yield race("With a fitness that counts jumps", shaped, "bare rollout", bare, 0.9)
    yield race("With one that counts presses, in the air too", counting_presses, "bare rollout", bare)
    untraceable = UntraceableNetwork()
    untraceable.load_state_dict(own.state_dict())
    yield race("A class that cannot be traced", _scoring(RUNNER, device, policy=untraceable), "built in", built_in)
    for recurrent, same_work in (("elman", [16, 16]), ("gru", [16, 50])):
        ours = _scoring(CATCH, device, episodes=64, hidden=[16], recurrent=recurrent)
        peer = _scoring(CATCH, device, episodes=64, hidden=same_work, activation="tanh")
        yield race(f"Steps of `{recurrent}` with 16 units, in catch", ours, "as many multiply-adds", peer, WITHIN)
    ours = _scoring(RUNNER, device, hidden=[16], recurrent="elman")
    peer = _scoring(RUNNER, device, hidden=[16, 16], activation="tanh")
    yield race("`elman` in the runner, which must see the steps in the air", ours, "as many multiply-adds", peer)
    both_sides, one_side = (_network_moves(device, against_network) for against_network in (True, False))
    yield race("Network moves in dots-and-boxes, against a network", both_sides, "against `random`", one_side, WITHIN)


def learning(device: str) -> Iterator[Row]:
    for recurrent in (None, "elman", "gru"):
        runs = [na.evolve(T_MAZE, recurrent=recurrent, seed=seed, device=device, **T_MAZE_STOP) for seed in SEEDS]
        rates = [na.evaluate(run.agent, episodes=10_000).success_rate or 0 for run in runs]
        seconds = duration(median(run.history[-1].seconds for run in runs))
        what = f"T-maze, {f'`{recurrent}`' if recurrent else 'no memory'}, {len(runs)} seeds"
        result = f"{min(rates):.1%} to {max(rates):.1%} right, after {seconds}"
        yield Row(what, result, target="95%", met=min(rates) >= 0.95) if recurrent else Row(what, result)

    # Without `goal_success` a run stops at its first network that loses no validation game.
    runs = [na.evolve("tic-tac-toe", opponents=["self"], goal_success=None, seed=seed, device=device) for seed in SEEDS]
    boards = [run.test.board for run in runs if run.test and run.test.board]
    unbeatable = sum(not any(seat.losable_games for seat in board.seats.values()) for board in boards)
    slowest = duration(max(run.history[-1].seconds for run in runs))
    result = f"{unbeatable} of {len(runs)} unbeatable, the slowest after {slowest}"
    yield Row('Tic-tac-toe against `"self"` alone', result, target="all", met=unbeatable == len(runs))

    rates = []
    for seed in SEEDS:
        run = na.evolve("dots-and-boxes", opponents=["self"], time_limit=BOXES_SECONDS, seed=seed, device=device)
        rates.append(na.evaluate(run.agent.on(opponent="medium"), episodes=4000).success_rate or 0)
    what = f'Dots-and-boxes against `"self"` alone for {BOXES_SECONDS} s, {len(rates)} seeds'
    result = f"wins {min(rates):.1%} to {max(rates):.1%} against `medium`"
    yield Row(what, result, target="50%", met=min(rates) >= 0.5)
