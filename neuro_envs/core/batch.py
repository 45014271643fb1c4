"""A batch of games that you can step, ask, clone and restore: what a tree search or a training loop needs."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neuro_envs.backends.base import to_numpy
from neuro_envs.backends.compiler import Array, State
from neuro_envs.core.game import Game, readable
from neuro_envs.core.kernels import RESET, SUCCESS, TERMINATED, skipping_forced_steps, stats_kernel
from neuro_envs.core.stepper import MAX_GAMES, KernelResult, Seeds, Stepper
from neuro_envs.core.two_player import FIRST
from neuro_envs.errors import UsageError, check_choice, check_int

Options = Mapping[str, Any]


class StepResult(NamedTuple):
    """One row for each game: NumPy arrays on the CPU, torch tensors on a GPU. No later step overwrites them."""

    observations: Array
    masks: Array | None  # int8, 1 for each legal action; None if every action is always legal
    rewards: Array
    ended: Array
    successes: Array
    info: Mapping[str, Array] = {}


class Batch:
    """`count` games on one device. Unlike in a vector environment, a game that has ended stands still.

    `to_play`, `seat`, `lead`, `outcome` and `ended` are NumPy arrays, with one value for each game.
    With `skip_forced_steps`, a step plays on through positions where no action could change the return.
    """

    def __init__(self, game: Game, count: int, device: Any = "cpu", *, skip_forced_steps: bool = False) -> None:
        if skip_forced_steps and (rules := skipping_forced_steps(game.rules)) is not game.rules:
            game = replace(game, rules=rules)
        self._stepper = Stepper(game, check_int("count", count, 1, MAX_GAMES), device)
        self._has_begun = False

    @property
    def game(self) -> Game:
        return self._stepper.game

    @property
    def device(self) -> str:
        return self._stepper.backend.device

    def __len__(self) -> int:
        return self._stepper.count

    def reset(self, seed: Seeds = None, options: Options | Sequence[Options | None] | None = None) -> StepResult:
        """Begin all games. A single seed `s` gives game i the seed `s + i`.

        `options` are those of an environment's `reset`, such as `{"moves": [4, 0]}`. A list has one for each game.
        """
        everyone = np.ones(len(self), bool)
        if options is None or isinstance(options, Mapping):
            self._stepper.prepare(seed, options, everyone)
        else:
            self._stepper.prepare_each(seed, options)
        self._has_begun = True
        return self._result(self._stepper.run(RESET, self._stepper.backend.array(everyone, np.int64)))

    def step(self, actions: Any) -> StepResult:
        """Play one action in each game. Those of games that have ended are ignored."""
        return self._result(self._begun().step(actions))

    def observe(self) -> StepResult:
        """The games as they stand."""
        return self._result(self._begun().observe())

    def restart(self) -> StepResult:
        """Begin the next episode in the games that have ended."""
        return self._result(self._begun().restart())

    def set_positions(self, observations: Array) -> None:
        """Put each game in the running position that an observation shows, with the caller to move.

        The observation needs a rule `restore`, as `grid`, `chains` and `graph` have on our boards.
        """
        self._stepper.set_positions(observations)
        if self.game.two_players:
            self._stepper.field("seat")[:] = self._stepper.field("turn")
        self._has_begun = True

    def mix(self, variants: Sequence[Game]) -> None:
        """Before a reset, share the games out evenly among variants that differ in their opponent."""
        self._stepper.assign_variants(variants)

    @property
    def ended(self) -> np.ndarray:
        return self._field("over")

    @property
    def steps(self) -> np.ndarray:
        """How many steps each episode has taken."""
        return self._field("steps")

    def stats(self) -> Mapping[str, Array]:
        """The game's statistics of each episode so far, by name."""
        stepper = self._begun()
        rules = self.game.rules
        stats = stepper.backend.empty((len(self), len(rules.stat_names)), np.float32)
        if rules.stat_names:
            stats_kernel(rules, stepper.backend)(len(self), stepper.states, stats)
        return {name: stats[:, k] for k, name in enumerate(rules.stat_names)}

    @property
    def to_play(self) -> np.ndarray:
        """0 where the first player is to move, and 1 for the second. Once a game has ended, the same as `seat`."""
        return self._board_field("turn")

    @property
    def seat(self) -> np.ndarray:
        """Which of the two players the caller is, in games against an opponent."""
        return self._board_field("seat")

    @property
    def lead(self) -> np.ndarray:
        """How far the first player is ahead: in points such as boxes, or else by 1 after a win."""
        return self._board_field("lead")

    @property
    def outcome(self) -> np.ndarray:
        """For the first player: +1 for a win, -1 for a loss, and 0 for a draw or a game that has not ended."""
        by_forfeit = np.where(self.to_play == FIRST, -1, 1)  # after a forfeit, `to_play` is who made it
        return np.where(self._field("illegal"), by_forfeit, np.sign(self.lead) * self.ended)

    def state(self, index: int) -> State:
        """A copy of one game's state, with its fields as attributes."""
        return readable(self._begun().records()[index])

    def clone(self, indices: Any = None, *, game: Game | None = None) -> "Batch":
        """A copy of all games, or of those at `indices`, which may repeat. It draws the same random numbers.

        `game` is a variant that the copy is seen as, such as one with another observation.
        """
        stepper = self._begun()
        if game is not None and game.rules.state != self.game.rules.state:
            raise UsageError("a clone needs the same game and board size")
        rows = self._rows(indices)
        clone = object.__new__(Batch)
        clone._stepper = stepper.copy(rows, game)
        clone._has_begun = True
        return clone

    def restore(self, saved: "Batch", indices: Any = None) -> None:
        """Overwrite all games, or those at `indices`, with the games of `saved`, which is usually a clone."""
        rows = self._rows(indices)
        if saved.game.rules.state != self.game.rules.state or len(saved) != len(rows):
            raise UsageError(f"restoring takes {len(rows)} game(s) of the same kind and board size")
        stepper = self._stepper if indices is None else self._begun()  # the other games must have begun
        stepper.overwrite(rows, saved._begun())
        self._has_begun = True

    def reseed(self, seeds: Any) -> None:
        """Change the random numbers of the rest of each episode, so that clones go different ways.

        `seeds` has one for each game. A single seed `s` gives game i the seed `s + i`.
        """
        stepper = self._begun()
        seeds = to_numpy(seeds)
        if seeds.dtype.kind not in "iu" or seeds.shape not in ((), (len(self),)):
            raise UsageError(f"seeds must be a whole number or a list of {len(self)}")
        if seeds.ndim == 0:
            seeds = seeds.astype(np.int64) + np.arange(len(self))
        stepper.field("rng")[:] = stepper.backend.array(seeds, np.int64)

    def play_against(self, opponent: str) -> None:
        """From here on the caller is whoever is to move in each game, and this built-in opponent replies."""
        self._require_two_players()
        stepper = self._begun()
        stepper.field("opponent")[:] = self.game.players[check_choice("opponent", opponent, self.game.players)]
        stepper.field("seat")[:] = stepper.field("turn")

    def opponent_moves(self, opponent: str) -> Array:
        """The moves that a built-in opponent would make in the place of whoever is to move; 0 in ended games."""
        self._require_two_players()
        game = self.game
        check_choice("opponent", opponent, game.opponent_names)
        if opponent in game.players or not game.recipe:
            return self._begun().opponent_moves(opponent)
        # An opponent that needs a table or a solver comes only with the variant that plays against it.
        variant = game.recipe.build({**game.recipe.options, "opponent": opponent})
        copy = self._begun().copy(self._rows(None), variant)
        if not variant.python_opponent:
            return copy.opponent_moves(opponent)
        result = copy.observe_as(variant.python_opponent)
        running = copy.backend.array(~self.ended)
        replies = variant.python_opponent.act(result.observations[running], result.masks[running])
        moves = copy.backend.zeros(len(self), np.int64)
        moves[running] = copy.backend.array(replies, np.int64)
        return moves

    def state_dict(self) -> dict[str, np.ndarray]:
        """Every field of the games' states by name, for a checkpoint."""
        return self._begun().state_dict()

    def load_state_dict(self, fields: Mapping[str, np.ndarray]) -> None:
        self._stepper.load_state_dict(fields)
        self._has_begun = True

    def _begun(self) -> Stepper:
        if not self._has_begun:
            raise UsageError("the games have not begun: call reset() first")
        return self._stepper

    def _rows(self, indices: Any) -> np.ndarray:
        """The games that `indices` selects, as in NumPy, or all of them for None."""
        rows = np.arange(len(self))
        if indices is None:
            return rows
        try:
            rows = np.atleast_1d(rows[to_numpy(indices)])
        except IndexError:
            rows = rows[:0]
        if rows.ndim != 1 or len(rows) == 0:
            raise UsageError(f"indices must list some of the games 0 to {len(self) - 1}, not {reprlib.repr(indices)}")
        return rows

    def _require_two_players(self) -> None:
        if not self.game.two_players:
            raise UsageError("only a game for two players has turns, seats, a lead and opponents")

    def _field(self, name: str) -> np.ndarray:
        return self._begun().records()[name].copy()

    def _board_field(self, name: str) -> np.ndarray:
        self._require_two_players()
        return self._field(name).astype(np.int64)

    def _result(self, result: KernelResult) -> StepResult:
        rules = self.game.rules
        masks = result.masks if rules.masked else None
        info = {name: values for (name, _), values in zip(rules.info_types, result.info, strict=True)}
        return StepResult(
            result.observations, masks, result.rewards, result.flags[TERMINATED], result.flags[SUCCESS], info
        )
