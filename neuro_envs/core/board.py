"""What a game for two players declares: its rules, its length and its opponents."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from neuro_envs.backends.compiler import Array, State
from neuro_envs.errors import UsageError, check_int

# The state fields that every board has.
FIELDS = (
    ("lead", np.int16),  # positive when the first player is ahead; at the end it names the winner
    ("turn", np.int8),  # who is to move, and whose view the observation is; at the end, the caller
    ("seat", np.int8),  # the caller's
    ("seating", np.int8),  # the `seat` option: FIRST, SECOND or EITHER
    ("opponent", np.int8),  # who replies: 0 for nobody, else see `Board.code_of` and `Board.python_code`
    ("forgiving", np.bool_),  # an illegal move is replaced by a random one
    ("draw_succeeds", np.bool_),  # a draw counts as a success, as nothing beats this opponent
)

USUAL_OPPONENTS = ("random", "easy", "medium", "hard", "perfect")
RESERVED_NAMES = ("none", "self")  # for no opponent, and for a run's own earlier champions
MAX_OPPONENTS = 32
MAX_NUMBER = 2**15 - 1  # of actions, and of moves in a game: reset data holds both as int16


@dataclass(frozen=True)
class Board:
    """The rules of one board. They know nothing of seats or rewards. A running game always has a legal move."""

    state: np.dtype  # with `FIELDS`
    actions: int
    clear: Callable[[State], None]
    is_legal: Callable[[State, int], bool]
    mask: Callable[[State, Array], None]  # all zero once the game is over
    play: Callable[[State, int], None]  # sets `turn`, `lead` and `over`
    reply: Callable[[State, int, Array], int]  # (state, opponent's code, table): that opponent's move
    stats: Callable[[State, Array], None] | None = None  # writes its own statistics, as `Rules.stats` does
    stat_names: tuple[str, ...] = ()
    open_points: Callable[[State], int] | None = None  # what can still be won, if the lead grows during a game
    vectorises: bool = False  # a move is plain arithmetic on the state's fields, with no loop and no index that varies
    _: KW_ONLY
    opponents: tuple[str, ...] = USUAL_OPPONENTS  # the weakest first; their codes count from 1
    longest_game: int = 0  # in moves of both players; by default `actions`, as when each is played once
    shortest_game: int = 0  # by default `longest_game`

    def __post_init__(self) -> None:
        if not set(dict(FIELDS)) <= set(getattr(self.state, "names", None) or ()):
            raise UsageError("a board's state must come from board_state_type, which adds the fields for two players")
        check_int("a board's actions", self.actions, 1, MAX_NUMBER)
        longest = check_int("longest_game", self.longest_game or self.actions, 2, MAX_NUMBER)
        shortest = check_int("shortest_game", self.shortest_game or longest, 2, longest)
        object.__setattr__(self, "longest_game", longest)
        object.__setattr__(self, "shortest_game", shortest)
        object.__setattr__(self, "opponents", _checked_names(self.opponents))

    def code_of(self, opponent: str) -> int:
        """What `reply` gets for this opponent."""
        if opponent not in self.opponents:
            raise UsageError(f"{opponent!r} is not among the board's opponents: name it in Board(opponents=...)")
        return 1 + self.opponents.index(opponent)

    @property
    def python_code(self) -> int:
        """A batch can have several opponents written in Python, with the codes from this one up."""
        return 1 + len(self.opponents)

    @property
    def longest_opening(self) -> int:
        """The most random moves that may begin a game. They leave room for the opponent's move, and the caller's."""
        return min(max(2, self.longest_game // 3), self.shortest_game - 2)


def _checked_names(names: object) -> tuple[str, ...]:
    if not isinstance(names, tuple | list) or not all(isinstance(name, str) and name for name in names):
        raise UsageError(f"a board's opponents must be a list of names, not {names!r}")
    check_int("the number of a board's opponents", len(names), 1, MAX_OPPONENTS)
    if len(set(names)) < len(names) or set(names) & set(RESERVED_NAMES):
        raise UsageError(f"each opponent needs a name of its own, other than {' or '.join(RESERVED_NAMES)}: {names!r}")
    return tuple(names)
