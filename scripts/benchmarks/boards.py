"""The board games, beside pgx, OpenSpiel and PettingZoo."""

import json
import os
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np

import neuro_envs
from neuro_envs import OutOfReachError
from neuro_envs.backends.base import to_numpy
from neuro_envs.core.two_player import movers_lead
from neuro_envs.devices import backend_for
from neuro_envs.dots_and_boxes.solver import EFFORT, position, solver_for
from scripts.benchmarks.measure import Row, Work, bytes_of, duration, finish, race, reference_data

TIC_TAC_TOE = neuro_envs.resolve("tic-tac-toe")
BOXES = neuro_envs.resolve("dots-and-boxes")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU with torch
RNG = np.random.default_rng(0)
MIN_PROOF_SECONDS = 2  # a quicker proof is repeated, with a new table, for the median of its times
MAX_PROOF_SECONDS = 30 * 60


def random_legal(masks: Any) -> np.ndarray:
    return (RNG.random(masks.shape, np.float32) + np.asarray(masks)).argmax(-1)


def steps_for(count: int) -> int:
    return int(np.clip(2**22 // count, 30, 600))


def ours_many(env_id: str, count: int, device: str, **options: Any) -> Work:
    """Replays a recording from a saved start. It counts the moves of both players."""
    envs: Any = gym.make_vec(env_id, count, device=device, **options)
    masks = to_numpy(envs.reset(seed=0)[1]["action_mask"])
    actions = []
    moves = 0
    start = envs.stepper.states + 0
    for _ in range(steps_for(count)):
        actions.append(backend_for(device).array(random_legal(masks)))
        free = masks.sum(1)
        masks = to_numpy(envs.step(actions[-1])[4]["action_mask"])
        if options["opponent"] is None:
            moves += int(np.count_nonzero(free))
        else:  # dots-and-boxes ends with every edge drawn
            moves += (np.where(free > 0, free, masks.shape[1]) - masks.sum(1)).sum()

    def work() -> int:
        envs.stepper.states[:] = start
        for action in actions:
            _results = envs.step(action)  # held during the next step, as in any real loop
        finish(device)
        return moves

    return work


def pgx_many(name: str, count: int, device: str) -> Work:
    import jax
    import pgx
    from pgx.experimental import auto_reset

    env = pgx.make(name)
    with jax.default_device(jax.devices("cpu" if device == "cpu" else "gpu")[0]):
        step = jax.jit(jax.vmap(auto_reset(env.step, env.init)))
        keys = jax.random.split(jax.random.PRNGKey(0), count)
        start = state = jax.jit(jax.vmap(env.init))(keys)
        actions = []
        for _ in range(steps_for(count)):
            actions.append(jax.numpy.asarray(random_legal(state.legal_action_mask), "int32"))
            state = step(state, actions[-1], keys)

    def work() -> int:
        state = start
        for action in actions:
            state = step(state, action, keys)
        jax.block_until_ready(state)
        return len(actions) * count

    return work


def open_spiel_one(name: str) -> Work:
    import pyspiel

    game = pyspiel.load_game(name)
    games = []
    for _ in range(50):
        state = game.new_initial_state()
        while not state.is_terminal():
            state.apply_action(RNG.choice(state.legal_actions()))
        games.append(state.history())

    def work() -> int:
        for moves in games:
            state = game.new_initial_state()
            for move in moves:
                state.observation_tensor()
                state.legal_actions_mask()
                state.apply_action(move)
        return sum(map(len, games))

    return work


def recorded_games() -> list[list[int]]:
    env = gym.make(TIC_TAC_TOE, opponent=None)
    games = []
    for _ in range(100):
        mask = env.reset()[1]["action_mask"]
        moves = []
        while mask.any():
            moves.append(int(random_legal(mask)))
            mask = env.step(moves[-1])[4]["action_mask"]
        games.append(moves)
    return games


def gym_one(games: list[list[int]]) -> Work:
    env = gym.make(TIC_TAC_TOE, opponent=None)

    def work() -> int:
        for moves in games:
            env.reset()
            for move in moves:
                env.step(move)
        return sum(map(len, games))

    return work


def aec_one(env: Any, games: list[list[int]]) -> Work:
    def work() -> int:
        for moves in games:
            env.reset()
            for move in moves:
                env.last()
                env.step(move)
        return sum(map(len, games))

    return work


def environments(device: str) -> Iterator[Row]:
    targets = {1024: 12, 65_536: 6} if device == "cpu" else {1024: 2, 65_536: 2, 2**20: 2}
    for count, target in targets.items():
        ours = ours_many(TIC_TAC_TOE, count, device, opponent=None)
        yield race(f"Tic-tac-toe, {count:,} games", ours, "pgx", pgx_many("tic_tac_toe", count, device), target)
    count = 4096 if device == "cpu" else 65_536
    plain, against = (ours_many(BOXES, count, device, rows=5, cols=5, opponent=who) for who in (None, "hard"))
    if device == "cpu":
        peer = open_spiel_one("dots_and_boxes(num_rows=5,num_cols=5)")
        yield race(f"Dots-and-boxes 5x5, {count:,} games", plain, "OpenSpiel from Python", peer, 250)
    what = f"Dots-and-boxes 5x5 against `hard`, {count:,} games"
    yield race(what, against, "ours with no opponent", plain, 0.25 if device == "cpu" else None)
    if device == "cpu":
        from pettingzoo.classic.tictactoe import tictactoe

        from neuro_envs.adapters import pettingzoo

        games = recorded_games()
        peer = aec_one(tictactoe.env(), games)
        yield race("Tic-tac-toe, single environment", gym_one(games), "PettingZoo", peer, 10)
        yield race("Tic-tac-toe, single environment", gym_one(games), "OpenSpiel", open_spiel_one("tic_tac_toe"))
        yield race(
            "Tic-tac-toe, our PettingZoo adapter", aec_one(pettingzoo.env(TIC_TAC_TOE), games), "PettingZoo", peer
        )


def solving(device: str) -> Iterator[Row]:
    if device != "cpu":
        return
    neuro_envs.dots_and_boxes.solve([], 1, 1)  # compiles
    yield _solved(3, 3)
    yield _solved(3, 4, (10, 2))
    yield _margin(3, 4, EFFORT, (0.5, 2))
    if games := reference_data("boxes-games.jsonl"):
        lines = games.read_text(encoding="utf-8").splitlines()
        for count in (24, 20):
            yield _winners([json.loads(line)["moves"][:count] for line in lines])
    yield _margin(4, 4, 10**10, (MAX_PROOF_SECONDS, 8))


def _winners(openings: list[list[int]]) -> Row:
    times = []
    for moves in openings:
        s = position(moves, 5, 5)
        began = perf_counter()
        solver_for(s, 10**9).reaches(1 - movers_lead(s))
        times.append(perf_counter() - began)
    what = f"Who wins on 5x5 after {len(openings[0])} moves: the median of {len(times)} games against QDab"
    return Row(what, duration(float(np.median(times))))


def _solved(rows: int, cols: int, limits: tuple[float, float] | None = None) -> Row:
    def prove() -> str:
        return f"margin {neuro_envs.dots_and_boxes.solve([], rows, cols).value}, and all best moves"

    return _proof(rows, cols, prove, limits)


def _margin(rows: int, cols: int, effort: int, limits: tuple[float, float]) -> Row:
    """As `margin` does, but giving up after `MAX_PROOF_SECONDS`."""

    def prove() -> str:
        s = position((), rows, cols)
        solver = solver_for(s, effort, perf_counter() + MAX_PROOF_SECONDS)
        try:
            return f"margin {solver.value()} alone"
        except OutOfReachError:
            return "not solved"

    return _proof(rows, cols, prove, limits)


def _proof(rows: int, cols: int, prove: Callable[[], str], limits: tuple[float, float] | None) -> Row:
    found: list[str] = []
    times: list[float] = []

    def timed() -> None:
        while sum(times) < MIN_PROOF_SECONDS:
            began = perf_counter()
            found.append(prove())
            times.append(perf_counter() - began)

    gigabytes = bytes_of(timed) / 1e9
    seconds = float(np.median(times))
    what = f"The empty {rows}x{cols} board: {found[0]}"
    ours = f"{duration(seconds)}, {gigabytes:.2g} GB"
    if not limits:
        return Row(what, ours)
    return Row(what, ours, target="{} s, {} GB".format(*limits), met=seconds <= limits[0] and gigabytes <= limits[1])
