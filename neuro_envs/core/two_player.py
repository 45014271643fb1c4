"""What two-player games share: seats, the opponent's replies, masks and illegal moves."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np

from neuro_envs.backends.compiler import Array, State, int32, int64, pick, rule
from neuro_envs.core.board import FIELDS, USUAL_OPPONENTS, Board
from neuro_envs.core.game import (
    Game,
    Observation,
    PythonOpponent,
    Rules,
    never,
    new_state,
    no_stats,
    readable,
    state_type,
)
from neuro_envs.core.planes import action_count
from neuro_envs.core.reset_data import reset_data_item, reset_data_length
from neuro_envs.core.rng import below
from neuro_envs.errors import UsageError, check_choice, check_int

FIRST, SECOND, EITHER = range(3)  # the two players, and a seat that is drawn for each episode
SEATS = {"random": EITHER, "first": FIRST, "second": SECOND}
NOBODY = 0  # as the opponent's code
RANDOM, EASY, MEDIUM, HARD, PERFECT = range(1, 6)  # the codes of the usual opponents
OPPONENTS = dict(zip(USUAL_OPPONENTS, (RANDOM, EASY, MEDIUM, HARD, PERFECT), strict=True))


def board_state_type(*fields: tuple[Any, ...]) -> np.dtype:
    """The record type for a board with these fields, after the ones that every board has."""
    return state_type(*FIELDS, *fields)


@dataclass(frozen=True)
class Solution:
    """A position's exact value for the player to move, and every move that keeps it."""

    value: int
    best_moves: list[int]


class Prover(Protocol):
    """An oracle for a player who has little time. Values are the lead that the player to move can add."""

    def is_promising(self, s: State, effort: int) -> bool:
        """Whether `effort` stands a chance."""

    def consider(self, s: State, effort: int, deadline: float = inf) -> None:
        """Set the position. Questions raise `OutOfReachError` once `effort` is spent or `perf_counter` is past."""

    def value(self) -> int: ...

    def reaches(self, value: int) -> bool:
        """Whether the position has that value or more, which is quicker to tell."""

    def keeps(self, move: int, value: int) -> bool:
        """Whether `move` leads to that value or more."""


def movers_lead(s: State) -> int:
    """How far the player to move is ahead."""
    return s.lead * (1 - 2 * s.turn)


def solution(prover: Prover, legal: Iterable[int]) -> Solution:
    value = prover.value()
    return Solution(value, [move for move in legal if prover.keeps(move, value)])


class Examples(NamedTuple):
    """Positions, each with a teacher's move."""

    grids: np.ndarray
    moves: np.ndarray
    observation: str = "grid"  # the one that shows positions as `grids` has them


@rule
def info(s: State) -> tuple[int]:
    return (int64(s.turn),)


@rule
def _has_no_opponent(s: State) -> bool:
    return s.opponent == NOBODY


@cache
def _routine_rule(board: Board) -> Callable[[State, int], bool]:
    """Replying, and drawing a move in place of an illegal one, both take a loop."""
    is_legal = board.is_legal
    return rule(lambda s, action: _has_no_opponent(s) & is_legal(s, action))


@cache
def rules_for(
    board: Board, observation: Observation, opening: tuple[int, int] = (0, 0), dense_reward: bool = False
) -> Rules:
    if observation.layout and (count := action_count(observation.shape, observation.layout)) != board.actions:
        raise UsageError(
            f"planes of shape {observation.shape} with the layout {observation.layout!r} have {count} actions, "
            f"but the board has {board.actions}"
        )
    start, step = _turn_rules(board, opening, dense_reward)
    return Rules(
        state=board.state,
        actions=board.actions,
        start=start,
        step=step,
        observation=observation,
        info=info,
        info_types=(("to_play", np.int64),),
        mask=board.mask,
        opponent_move=board.reply,
        stats=_stats_rule(board),
        stat_names=(*board.stat_names, "outcome", "seat"),
        is_routine=_routine_rule(board) if board.vectorises else None,
        has_routine_start=_has_no_opponent if opening == (0, 0) else never,
    )


@cache
def _stats_rule(board: Board) -> Callable[..., None]:
    """The board's own statistics, then the caller's outcome (+1, 0 or -1) and seat."""
    write_own = board.stats or no_stats
    own = len(board.stat_names)

    @rule
    def stats(s: State, out: Array) -> None:
        write_own(s, out)
        lead = s.lead * (1 - 2 * s.seat) * s.over
        out[own] = pick(s.illegal, -1, int64(lead > 0) - int64(lead < 0))
        out[own + 1] = int32(s.seat)

    return stats


@rule
def _one_point(s: State) -> int:
    return 1


@cache
def _turn_rules(
    board: Board, opening: tuple[int, int], dense_reward: bool
) -> tuple[Callable[..., None], Callable[..., None]]:
    """The `start` and `step` of `Rules`, which add seats, replies and rewards to a board."""
    actions = board.actions
    clear = board.clear
    is_legal = board.is_legal
    play = board.play
    reply = board.reply
    python_code = board.python_code
    forfeit_cost = board.open_points if dense_reward and board.open_points else _one_point
    shortest_opening, longest_opening = opening

    @rule
    def let_opponent_move(s: State, table: Array) -> None:
        while not s.over and s.turn != s.seat and not s.waiting:
            if s.opponent >= python_code:
                s.waiting = True
            else:
                play(s, reply(s, s.opponent, table))

    @rule
    def start(s: State, table: Array, reset_data: Array) -> None:
        s.turn = FIRST
        s.lead = 0
        clear(s)
        for k in range(reset_data_length(s, reset_data)):
            play(s, reset_data_item(s, reset_data, k))
        if longest_opening > 0 and s.reset_offset == 0:
            moves = shortest_opening
            if longest_opening > shortest_opening:
                moves += below(s, longest_opening - shortest_opening + 1)
            for _ in range(moves):
                if not s.over:  # a wrong `shortest_game` must not leave us looking for a legal move for ever
                    play(s, random_legal_move(s))
        if s.reset_offset != 0 or s.opponent == NOBODY:
            s.seat = s.turn
        else:
            s.seat = below(s, 2) if s.seating == EITHER else s.seating
            let_opponent_move(s, table)

    @rule
    def step(s: State, action: int, table: Array, reset_data: Array) -> None:
        s.waiting = False
        if s.opponent == NOBODY:
            s.seat = s.turn
        if not (0 <= action < actions and is_legal(s, action)):
            if not s.forgiving:
                s.over = s.illegal = True
                s.reward = -forfeit_cost(s)
                return
            action = random_legal_move(s)
        lead_before = int64(s.lead)
        play(s, action)
        if s.opponent != NOBODY:
            let_opponent_move(s, table)
        # Branchless, as the CPU cannot predict which games of a batch have just ended.
        lead = s.lead * (1 - 2 * s.seat) * s.over
        if dense_reward:  # a Python opponent's replies add to it, except those before the caller's first move
            s.reward += int32((s.lead - lead_before) * (1 - 2 * s.seat) * (s.steps > 0))
        else:
            s.reward = int32(lead > 0) - int32(lead < 0)
        s.success = (lead > 0) | (s.over & s.draw_succeeds & (lead == 0))
        s.turn = pick(s.over, s.seat, s.turn)

    @rule
    def random_legal_move(s: State) -> int:
        action = below(s, actions)
        while not is_legal(s, action):
            action = below(s, actions)
        return action

    return start, step


def position_after(board: Board, template: np.void, moves: Any) -> State:
    """The state after `moves`, with Python's numbers in it. An illegal list raises."""
    if isinstance(moves, str) or not isinstance(moves, Sequence | np.ndarray) or getattr(moves, "ndim", 1) != 1:
        raise UsageError(f"moves must be a list of actions, not {reprlib.repr(moves)}")
    if len(moves) > board.longest_game:
        raise UsageError(f"a game has at most {board.longest_game} moves (its longest_game), not {len(moves):,}")
    s = readable(template)
    board.clear(s)
    for number, move in enumerate(moves):
        move = check_int(f"moves[{number}]", move, 0, board.actions - 1)
        if s.over or not board.is_legal(s, move):
            raise UsageError(f"moves[{number}] is {move}, but {'the game is over' if s.over else 'that is illegal'}")
        board.play(s, move)
    return s


def _read_options(board: Board, template: np.void, options: Mapping[str, Any]) -> list[int] | None:
    if (moves := options.get("moves")) is None:
        return None
    if position_after(board, template, moves).over:
        raise UsageError("after these moves the game is over")
    return [int(move) for move in moves]


def _checked_opening(opening: Any, board: Board) -> tuple[int, int]:
    is_pair = isinstance(opening, list | tuple) and len(opening) == 2
    shortest, longest = opening if is_pair else (opening, opening)
    longest = check_int("opening", longest, 0, board.longest_opening)
    return check_int("opening", shortest, 0, longest), longest


def two_player_game(
    board: Board,
    fields: Mapping[str, Any],
    observations: Mapping[str, Observation],  # the default one first
    opponents: Sequence[str] | None = None,
    *,
    observation: str,
    opponent: Any,
    seat: str,
    illegal_move: str,
    opening: int | Sequence[int] = 0,
    dense_reward: bool = False,
    players: Sequence[str] | None = None,
    choices: Mapping[str, Sequence[Any]] | None = None,
    **parts: Any,
) -> Game:
    """A `Game` from a board, values for its own `fields`, the caller's options, and further `parts` of a `Game`.

    `opponents` names those of the board's that are on offer, and `players` those of them that `board.reply` can play
    (default: all). Each game begins with `opening` random moves, or with a number of them between a pair's two.
    With `dense_reward`, each step earns the lead that it gains.
    """
    opponents = opponents or board.opponents
    opening_range = _checked_opening(opening, board)

    def rules_with(name: str) -> Rules:
        return rules_for(
            board, observations[check_choice("observation", name, observations)], opening_range, dense_reward
        )

    python_opponent = None
    if callable(opponent):
        code = board.python_code
        # An opponent with `env_kwargs`, such as a trained agent, sees the observation that those ask for.
        opponents_observation = observation
        if (env_kwargs := getattr(opponent, "env_kwargs", None)) is not None:
            opponents_observation = env_kwargs.get("observation", next(iter(observations)))
        python_opponent = PythonOpponent(opponent, rules_with(opponents_observation))
        if check := getattr(opponent, "check_observation", None):
            check(python_opponent.rules.observation)
    elif opponent is None:
        code = NOBODY
    else:
        code = board.code_of(check_choice("opponent", opponent, opponents))
    illegal_move = check_choice("illegal_move", illegal_move, ("forfeit", "raise", "random"))
    seating = SEATS[check_choice("seat", seat, SEATS)]
    template = new_state(board.state, seating=seating, opponent=code, forgiving=illegal_move == "random", **fields)
    read_options = partial(_read_options, board, template)
    return Game(
        rules_with(observation),
        template,
        read_options=read_options,
        strict=illegal_move == "raise",
        python_opponent=python_opponent,
        board=board,
        players={name: board.code_of(name) for name in players or opponents},
        choices={"observation": list(observations), "opponent": list(opponents), **(choices or {})},
        **parts,
    )
