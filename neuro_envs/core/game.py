"""What a game provides: its state type, its compiled rules, its observations and its options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from gymnasium import spaces

from neuro_envs.backends.compiler import Array, State, int64, rule
from neuro_envs.core.board import Board
from neuro_envs.core.options import COMMON_OPTIONS, read_reset_options
from neuro_envs.core.planes import Layout, check_planes
from neuro_envs.rendering.viewer import Viewer

# The fields that every game's state begins with.
HEADER = [
    ("stream", np.uint64),  # the counter that seeds each new episode
    ("rng", np.uint64),  # the counter for this episode's random numbers
    ("steps", np.int32),
    ("reset_offset", np.int32),  # where this episode's reset data starts; see `core.reset_data`
    ("reward", np.float32),  # of the last step; the drivers zero it first
    ("over", np.bool_),
    ("success", np.bool_),
    ("illegal", np.bool_),  # the episode ended by an illegal move
    ("waiting", np.bool_),  # for a `PythonOpponent` to move
]


def state_type(*fields: tuple[Any, ...]) -> np.dtype:
    """The record type for a game with these fields, after the ones that every game has."""
    return np.dtype([*HEADER, *fields], align=True)


def new_state(dtype: np.dtype, **values: Any) -> np.void:
    """A record that is zero but for `values`."""
    state = np.zeros(1, dtype)[0]
    for name, value in values.items():
        state[name] = value
    return state


def readable(record: np.void) -> State:
    """A copy of a record with Python's numbers in it, on which rules run uncompiled and nothing overflows."""
    return SimpleNamespace(**{name: record[name].tolist() for name in record.dtype.names or ()})


def as_words(state: np.void) -> np.ndarray:
    """A record as int64 words, which is how the back ends hold it."""
    return np.frombuffer(state.tobytes(), np.int64).copy()


@rule
def no_mask(s: State, mask: Array) -> None:
    """Every action is always legal."""


@rule
def no_stats(s: State, out: Array) -> None:
    """The game has no statistics."""


@rule
def steps_taken(s: State) -> tuple[int]:
    return (int64(s.steps),)


@rule
def always(s: State) -> bool:
    return True


@rule
def never(s: State) -> bool:
    return False


@dataclass(frozen=True)
class Observation:
    """One way to see a game. `write(s, out)` fills every element of the flattened array `out`."""

    write: Callable[[State, Array], None]
    shape: tuple[int, ...]
    low: float
    high: float
    dtype: type = np.float32
    per_action: bool = False  # one row of features for each action, for a network that scores them
    legal: Callable[[Array], Array] | None = None  # reads the action masks off a batch of observations
    names: tuple[str, ...] = ()  # of its numbers, or of a row's, where they are few
    variant: str = ""  # tells apart observations with the same rule and shape, such as those of 2x3 and 3x2 boards
    marks: int = 0  # for tabular learners: each action's cell is one-hot in this many numbers; 0 if not
    layout: Layout | None = None  # where the actions lie in its planes, for a network that plays any size
    is_graph: bool = False  # its last planes show a graph, as `graph_planes.py` says
    restore: Callable[[State, Array], None] | None = None  # the rule that undoes `write`, for search
    options: Callable[[tuple[int, ...]], dict[str, Any]] = lambda shape: {}  # the game options that give a shape
    symmetries: tuple[int, ...] = ()  # the ways to turn its planes that give an equally good position; see `planes`

    def __post_init__(self) -> None:
        check_planes(self.shape, self.layout, self.symmetries)

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class Rules:
    """The compiled part of a game. Games with equal `Rules` share their machine code.

    `start(s, table, reset_data)` sets up an episode. `step(s, action, table, reset_data)` sets `s.reward`, and at
    the end `s.over` and `s.success`. It must cope with any action, since none is checked on the GPU.
    """

    state: np.dtype
    actions: int
    start: Callable[[State, Array, Array], None]
    step: Callable[[State, int, Array, Array], None]
    observation: Observation
    info: Callable[[State], tuple[Any, ...]] = steps_taken  # one value for each of `info_types`, and at least one
    info_types: tuple[tuple[str, type], ...] = (("steps", np.int64),)
    mask: Callable[[State, Array], None] = no_mask  # writes 1 for each legal action, 0 for the others
    opponent_move: Callable[[State, int, Array], int] | None = None  # (state, opponent's code, table)
    has_choice: Callable[[State], bool] = always  # false where no action could change the return
    stats: Callable[[State, Array], None] = no_stats  # at an episode's end, writes a number for each of `stat_names`
    stat_names: tuple[str, ...] = ()
    every_step_stats: tuple[str, ...] = ()  # those that an action can change even where `has_choice` is false
    # Hints for `blocks`, which runs such steps and starts as vector instructions across games. They change no result.
    is_routine: Callable[[State, int], bool] | None = None  # (state, action): `step` will reach no loop
    has_routine_start: Callable[[State], bool] = never  # `start` will reach none either, if there is no reset data

    @property
    def words(self) -> int:
        """The size of a state in int64 words, which is how the back ends hold it."""
        return self.state.itemsize // np.dtype(np.int64).itemsize

    @property
    def masked(self) -> bool:
        return self.mask is not no_mask


@dataclass(frozen=True)
class PythonOpponent:
    """An opponent written in Python. It moves in the games that are `waiting`, and sees them by `rules`."""

    act: Callable[[Array, Array], Array]
    rules: Rules


class Recipe(NamedTuple):
    """How a game was made: `build(options)`."""

    build: Callable[[Mapping[str, Any]], Game]
    options: Mapping[str, Any]
    option_names: tuple[str, ...]  # all that `build` takes


@dataclass(frozen=True, eq=False)
class Game:
    """A game with its options chosen.

    Options that keep the shapes, such as the level or the opponent, are fields of `template`, which every
    state starts as a copy of. So changing them compiles nothing.
    """

    rules: Rules
    template: np.void
    viewer: Callable[[], Viewer]  # called on the first render, so that drawing libraries load late
    read_options: Callable[[Mapping[str, Any]], Sequence[int] | None] = lambda options: None
    """Checks the options of a reset, and turns them into reset data for `rules.start`."""
    default_reset_data: Sequence[int] = ()  # for episodes whose reset gives none
    table: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int8))  # int8, for the rules to look up
    strict: bool = False  # an illegal action raises
    python_opponent: PythonOpponent | None = None
    players: Mapping[str, int] = field(default_factory=dict)  # each compiled opponent's code, by name
    oracle: Callable[[State, int | None], Any] | None = None  # (state, effort): a two-player `Solution`
    prover: Callable[[], Any] | None = None  # makes a two-player `Prover`
    action_names: tuple[str, ...] = ()
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the options that the dashboard offers
    read_examples: Callable[[Path], Any] | None = None  # two-player `Examples`, from the game's own file format
    board: Board | None = None  # of a game for two players
    recipe: Recipe | None = field(default=None, init=False)  # not an argument, so that `replace` drops it

    def with_recipe(self, recipe: Recipe) -> Game:
        on_offer = {name: values for name, values in self.choices.items() if name in recipe.option_names}
        game = replace(self, choices=on_offer)
        object.__setattr__(game, "recipe", recipe)
        return game

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Rules are closures, which cannot be pickled, so a copy is built from the recipe."""
        return (self.recipe.build, (self.recipe.options,)) if self.recipe else super().__reduce_ex__(protocol)

    def has_option(self, name: str) -> bool:
        """Whether `name` is a keyword with which this game's environments are made."""
        return name in COMMON_OPTIONS or (self.recipe is not None and name in self.recipe.option_names)

    def reset_data_for(self, options: Mapping[str, Any] | None) -> Sequence[int] | None:
        """The reset data that the options of a reset ask for, if any. Bad options raise."""
        return read_reset_options(self.read_options, options, self.has_option) if options else None

    @property
    def two_players(self) -> bool:
        return self.board is not None

    @property
    def opponent_names(self) -> Sequence[str]:
        """The built-in opponents, the weakest first, with those that compiled code cannot play."""
        return self.choices.get("opponent", list(self.players))

    def observation_space(self) -> spaces.Box:
        observation = self.rules.observation
        return spaces.Box(observation.low, observation.high, observation.shape, observation.dtype)

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.rules.actions)
