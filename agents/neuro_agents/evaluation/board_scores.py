"""What `evaluate` adds for two-player games: results by seat and, with a solver, the distance from perfect play."""

import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.evaluation.intervals import Share
from neuro_agents.evaluation.players import agent_player
from neuro_agents.playing import is_walkable, play, walk_game_tree
from neuro_agents.task import option_defaults
from neuro_envs import OutOfReachError
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.core.two_player import SEATS
from neuro_envs.kit import Game, State

JUDGED_MOVES = 4_000  # games are judged until they could hold this many moves
JUDGING_EFFORT = 10_000  # positions that the solver may search for one verdict


@dataclass(frozen=True)
class Seat:
    games: int
    wins: Share
    draws: Share
    losses: Share
    losable_games: int | None  # against any opponent at all; None where there are too many to walk

    @classmethod
    def of(cls, agent: Agent, seat: str, outcomes: np.ndarray, sampled: bool) -> "Seat":
        wins, draws, losses = (Share.of((outcomes == outcome).sum(), len(outcomes), sampled) for outcome in (1, 0, -1))
        can_count = not agent.policy.state_size and is_walkable(_from_the_start(agent))
        losable = losable_games(agent, seat) if can_count else None
        return cls(len(outcomes), wins, draws, losses, losable)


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

    def rows(self) -> list[tuple[str, str]]:
        """The same in short, for a table."""
        rows = []
        for name, seat in self.seats.items():
            shares = f"wins {seat.wins.rate:.1%}, draws {seat.draws.rate:.1%}, losses {seat.losses.rate:.1%}"
            rows.append((f"{name} to move, against {self.opponent}", shares))
        return rows + ([("optimal moves", str(self.optimal_moves))] if self.optimal_moves else [])


def losable_games(agent: Agent, seat: str) -> int:
    """How many different games end in the agent's defeat, by trying every reply to each of its moves."""
    game = _from_the_start(agent)

    def branches(batch: Batch, step: StepResult) -> np.ndarray:
        moves = np.array(step.masks)
        its_turn = np.flatnonzero((batch.to_play == SEATS[seat]) & ~step.ended)
        if len(its_turn):
            choices = agent_player(batch, agent)(step, its_turn)
            moves[its_turn] = np.arange(game.rules.actions) == choices[its_turn, None]
        return moves

    defeat = 1 if seat == "second" else -1  # as the first player's outcome
    return sum(int((batch.outcome == defeat).sum()) for batch in walk_game_tree(game, branches))


def _from_the_start(agent: Agent) -> Game:
    """The agent's game, with no opponent and no random opening."""
    no_opening = {"opening": 0} if "opening" in agent.env_kwargs else {}
    game = agent.task.but(opponent=None, **no_opening).game
    assert game is not None
    return game


def judge_moves(agent: Agent, seeds: np.ndarray) -> tuple[int, int]:
    """Play some games, and count the agent's optimal moves and all that the solver can judge."""
    game = agent.task.game
    assert game is not None
    if game.oracle is None:
        return 0, 0
    seeds = seeds[: max(1, JUDGED_MOVES // agent.task.board.longest_game)]
    batch = Batch(game, len(seeds))
    player = agent_player(batch, agent)
    histories: list[list[tuple[State, int]]] = [[] for _ in seeds]

    def recording_player(step: StepResult, running: np.ndarray) -> np.ndarray:
        actions = player(step, running)
        for i in running:
            histories[i].append((batch.state(i), actions[i]))
        return actions

    play(batch, batch.reset(seeds.tolist()), recording_player)
    verdicts = []
    for history in histories:
        with suppress(OutOfReachError):  # backwards, as what comes before a position out of reach is out of reach too
            for state, action in reversed(history):
                verdicts.append(action in game.oracle(state, JUDGING_EFFORT).best_moves)
    return sum(verdicts), len(verdicts)


def board_scores(agent: Agent, stats: Mapping[str, np.ndarray], seeds: np.ndarray, sampled: bool) -> BoardScores:
    """For the episodes with these statistics and seeds. Only a random sample of them gets intervals."""
    optimal, judged = judge_moves(agent, seeds)
    seats = {
        name: Seat.of(agent, name, stats["outcome"][stats["seat"] == seat], sampled)
        for name, seat in SEATS.items()
        if seat in stats["seat"]
    }
    opponent = option_text(agent.env_kwargs.get("opponent", option_defaults(agent.env_id)["opponent"]))
    return BoardScores(opponent, seats, judged, Share.of(optimal, judged, sampled) if judged else None)


def option_text(value: Any) -> str:
    """An environment's option, for people to read."""
    if callable(value):
        return getattr(value, "source", None) or "the given player"
    return value if isinstance(value, str) else reprlib.repr(np.asarray(value).tolist())
