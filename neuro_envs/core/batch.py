"""A batch of games that you can step, ask, clone and restore: what a tree search or a training loop needs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from neuro_envs.backends.base import to_numpy
from neuro_envs.backends.compiler import Array, State
from neuro_envs.core.game import Game, readable
from neuro_envs.core.kernels import RESET, SUCCESS, TERMINATED
from neuro_envs.core.stepper import KernelResult, Seeds, Stepper
from neuro_envs.errors import UsageError, check_choice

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
    """

    def __init__(self, game: Game, count: int, device: Any = "cpu") -> None:
        self._stepper = Stepper(game, count, device)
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
        return self._result(self._begun().look())

    def restart(self) -> StepResult:
        """Begin the next episode in the games that have ended."""
        return self._result(self._begun().restart())

    def set_positions(self, observations: Array) -> None:
        """Put each game in the position that an observation shows. Boards can do this for `grid` and `chains`."""
        self._stepper.restore(observations)
        self._has_begun = True

    def mix(self, variants: Sequence[Game]) -> None:
        """Before a reset, share the games out evenly among variants that differ in their built-in opponent."""
        self._stepper.deal(variants)

    @property
    def ended(self) -> np.ndarray:
        return self._field("over")

    @property
    def to_play(self) -> np.ndarray:
        """0 where the first player is to move, and 1 for the second."""
        return self._board_field("turn")

    @property
    def seat(self) -> np.ndarray:
        """Which of the two players the caller is, in games against an opponent."""
        return self._board_field("seat")

    @property
    def lead(self) -> np.ndarray:
        """How far the first player is ahead: in boxes, or in tic-tac-toe by 1 after a win."""
        return self._board_field("lead")

    @property
    def outcome(self) -> np.ndarray:
        """For the first player: +1 for a win, -1 for a loss, and 0 for a draw or a game that has not ended."""
        forfeits = self._field("illegal")
        return np.where(forfeits, 2 * self.to_play - 1, np.sign(self.lead) * self.ended)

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
        rows = np.atleast_1d(np.arange(len(self))[slice(None) if indices is None else to_numpy(indices)])
        clone = object.__new__(Batch)
        clone._stepper = stepper.copy(rows, game)
        clone._has_begun = True
        return clone

    def restore(self, saved: "Batch", indices: Any = None) -> None:
        """Overwrite all games, or those at `indices`, with the games of `saved`, which is usually a clone."""
        rows = np.atleast_1d(np.arange(len(self))[slice(None) if indices is None else to_numpy(indices)])
        if saved.game.rules.state != self.game.rules.state or len(saved) != len(rows):
            raise UsageError(f"restoring takes {len(rows)} game(s) of the same kind and board size")
        (self._stepper if indices is None else self._begun()).overwrite(rows, saved._begun())
        self._has_begun = True

    def reseed(self, seeds: Any) -> None:
        """Change the random numbers of the rest of each episode, so that clones go different ways."""
        self._begun().field("rng")[:] = self._stepper.backend.array(seeds, np.int64)

    def play_against(self, opponent: str) -> None:
        """From here on the caller is whoever is to move in each game, and this built-in opponent replies."""
        self._begun().field("opponent")[:] = self.game.players[check_choice("opponent", opponent, self.game.players)]
        self._stepper.field("seat")[:] = self._stepper.field("turn")

    def opponent_moves(self, opponent: str) -> Array:
        """The moves that a built-in opponent would make in the place of whoever is to move."""
        if opponent in self.game.players or not self.game.recipe:
            return self._begun().advice(opponent)
        # An opponent that needs a table or a solver comes only with the variant that plays against it.
        variant = self.game.recipe.build({**self.game.recipe.options, "opponent": opponent})
        if not variant.python_opponent:
            return self.clone(game=variant).opponent_moves(opponent)
        seen = self._begun().copy(np.arange(len(self)), variant).look_as_opponent()
        running = self._stepper.backend.array(~self.ended)
        moves = self._stepper.backend.zeros(len(self), np.int64)
        replies = variant.python_opponent.act(seen.observations[running], seen.masks[running])
        moves[running] = self._stepper.backend.array(replies, np.int64)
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

    def _field(self, name: str) -> np.ndarray:
        return self._begun().records()[name].copy()

    def _board_field(self, name: str) -> np.ndarray:
        if not self.game.two_players:
            raise UsageError("only a game for two players has turns, seats and a lead")
        return self._field(name).astype(np.int64)

    def _result(self, result: KernelResult) -> StepResult:
        rules = self.game.rules
        masks = result.masks if rules.masked else None
        info = {name: values for (name, _), values in zip(rules.info_types, result.info, strict=True)}
        return StepResult(
            result.observations, masks, result.rewards, result.flags[TERMINATED], result.flags[SUCCESS], info
        )
