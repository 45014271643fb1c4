"""What `evaluate` adds for two-player games: results by seat, and the distance from perfect play."""

import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.intervals import Share
from neuro_envs import OutOfReachError
from neuro_envs.core.batch import Batch
from neuro_envs.core.game import readable
from neuro_envs.core.two_player import SEATS

WALKABLE_ACTIONS = 9  # up to this many, every line of play can be walked
JUDGED_MOVES = 4_000  # games are judged until they hold about this many edges or cells
JUDGING_EFFORT = 10_000  # positions that the solver may search for one verdict


@dataclass(frozen=True)
class Seat:
    games: int
    wins: Share
    draws: Share
    losses: Share
    losable_games: int | None  # against any opponent at all; None where there are too many to walk

    @classmethod
    def of(cls, agent: Agent, seat: str, returns: np.ndarray, sampled: bool) -> "Seat":
        wins, draws, losses = (Share.of((np.sign(returns) == sign).sum(), len(returns), sampled) for sign in (1, 0, -1))
        losable = losable_games(agent, seat) if agent.task.outputs <= WALKABLE_ACTIONS else None
        return cls(len(returns), wins, draws, losses, losable)


@dataclass(frozen=True)
class BoardScores:
    opponent: str
    seats: dict[str, Seat]
    judged_moves: int  # those in the solver's reach, which on large boards is the end of each game
    optimal_moves: Share | None

    def lines(self) -> list[str]:
        lines = []
        for name, seat in self.seats.items():
            lines += [f"  {name} to move, against {self.opponent}"]
            lines += [f"    {kind:<11}{getattr(seat, kind)}" for kind in ("wins", "draws", "losses")]
            if seat.losable_games is not None:
                lines += [f"    {seat.losable_games:,} games can be lost, over every possible reply"]
        if self.optimal_moves:
            lines += [f"  optimal      {self.optimal_moves} of {self.judged_moves:,} moves in the solver's reach"]
        return lines


def losable_games(agent: Agent, seat: str) -> int:
    """How many different games end in the agent's defeat, by trying every reply to each of its moves."""
    game = agent.task.but(opponent=None).game
    assert game is not None
    batch, lost = Batch(game, 1), 0
    report = batch.reset(0)
    while report.masks.any():
        tried, its_turn = report.masks.copy(), batch.records()["turn"] == SEATS[seat]
        if (asked := np.flatnonzero(its_turn & tried.any(1))).size:
            choices = agent.act(report.observations[asked], tried[asked])
            tried[asked] = np.arange(game.rules.actions) == choices[:, None]
        parents, actions = np.nonzero(tried)
        batch = Batch.of(game, batch.states[parents])
        report = batch.step(actions)
        lost += int((report.rewards * np.where(its_turn[parents], 1, -1) < 0).sum())
    return lost


def seats_taken(agent: Agent, episodes: int, seed: int) -> np.ndarray:
    """An episode's seat is drawn before anyone moves, so a reset against any opponent shows it."""
    game = agent.task.but(opponent="random", observation="flat").game
    assert game is not None
    batch, seats = Batch(game, min(episodes, 2**14)), []
    for first in range(0, episodes, batch.count):
        batch.reset(seed + first)
        seats.append(batch.records()["seat"].copy())
    return np.concatenate(seats)[:episodes]


def judge_moves(agent: Agent, seeds: np.ndarray) -> tuple[int, int]:
    """Play some games, and count the agent's optimal moves and all that the solver can judge."""
    game = agent.task.game
    assert game is not None
    assert game.oracle is not None
    seeds = seeds[: max(1, JUDGED_MOVES // game.rules.actions)]
    batch = Batch(game, len(seeds))
    report, history = batch.reset(seeds.tolist()), []
    while (running := np.flatnonzero(report.masks.any(1))).size:
        actions = np.zeros(batch.count, np.int64)
        actions[running] = agent.act(report.observations[running], report.masks[running])
        history.append((batch.records().copy(), actions))
        report = batch.step(actions)
    verdicts = []
    for i in range(batch.count):
        try:  # backwards, as what comes before a position out of reach is out of reach too
            for records, actions in reversed(history):
                if not records[i]["over"]:
                    verdicts.append(actions[i] in game.oracle(readable(records[i]), JUDGING_EFFORT).best_moves)
        except OutOfReachError:
            continue
    return sum(verdicts), len(verdicts)


def board_scores(agent: Agent, returns: np.ndarray, seed: int, episodes: np.ndarray, sampled: bool) -> BoardScores:
    """For the `returns` of the episodes seeded `seed + episodes`. Only a random sample of them gets intervals."""
    optimal, judged = judge_moves(agent, seed + episodes[:JUDGED_MOVES])
    taken = seats_taken(agent, int(episodes[-1]) + 1, seed)[episodes]
    seats = {
        name: Seat.of(agent, name, returns[taken == seat], sampled) for name, seat in SEATS.items() if seat in taken
    }
    opponent = option_text(agent.env_kwargs.get("opponent", "random"))
    return BoardScores(opponent, seats, judged, Share.of(optimal, judged, sampled) if judged else None)


def option_text(value: Any) -> str:
    """An environment's option, for people to read."""
    if callable(value):
        return getattr(value, "source", None) or "the given player"
    return value if isinstance(value, str) else reprlib.repr(np.asarray(value).tolist())
