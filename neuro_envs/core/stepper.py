"""Many states of one game on one device. The environments, the adapters and `Batch` are thin layers on this."""

import reprlib
import secrets
from collections.abc import Mapping, Sequence
from functools import cache
from math import ceil
from numbers import Integral
from operator import call
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded

from neuro_envs.backends.base import Backend, Kernel, to_numpy
from neuro_envs.backends.columns import BLOCK, has_wide_vectors
from neuro_envs.backends.compiler import Array, Compiled
from neuro_envs.core.blocks import block_body, suits_blocks
from neuro_envs.core.game import Game, PythonOpponent, Rules, as_words
from neuro_envs.core.kernels import (
    FLAGS,
    NO_LIMIT,
    OBSERVE,
    PLAY,
    PLAY_OR_RESTART,
    REPLY,
    RESET,
    RESTART,
    opponent_move_kernel,
    set_position_kernel,
    step_body,
)
from neuro_envs.core.opponents import Opponents
from neuro_envs.core.reset_data import add_reset_data, pack_reset_data
from neuro_envs.core.rng import mix
from neuro_envs.devices import backend_for
from neuro_envs.errors import UsageError, check_choice, check_int

MAX_GAMES = 2**26

Seeds = int | Sequence[int | None] | None


class KernelResult(NamedTuple):
    """The results of one launch, in arrays that nothing else will write to."""

    observations: Array  # (count, *shape)
    masks: Array  # (count, actions) int8; no columns if the game has no mask
    rewards: Array
    flags: Array  # (FLAGS, count) bool
    info: tuple[Array, ...]


@cache
def step_kernel(rules: Rules, backend: Backend) -> tuple[Kernel, int]:
    """The kernel, and how many games each of its items steps."""
    if backend.on_host and suits_blocks(rules) and has_wide_vectors():
        return backend.kernel(block_body(rules, backend.primitives)), BLOCK
    return backend.kernel(step_body(rules, backend.primitives)), 1


class Launcher:
    """The step kernel for one set of rules, with an allocator for each of its output arrays."""

    def __init__(self, rules: Rules, count: int, backend: Backend) -> None:
        self.kernel, games_per_item = step_kernel(rules, backend)
        self.items = ceil(count / games_per_item)
        self.observations = backend.allocator((count, *rules.observation.shape), rules.observation.dtype)
        self.masks = backend.allocator((count, rules.actions * rules.masked), np.int8)
        self.rewards = backend.allocator((count,), backend.reward_type)
        self.flags = backend.allocator((FLAGS, count), np.bool_)
        self.info = [backend.allocator((count,), dtype) for _, dtype in rules.info_types]


def _any_outside(values: np.ndarray, stop: int) -> bool:
    outside = False
    for i in range(len(values)):
        outside |= bool(np.uint64(values[i]) >= np.uint64(stop))  # unsigned, a negative number is a huge one
    return outside


_ANY_OUTSIDE = Compiled(_any_outside)  # a fifth of the time of NumPy's min and max on small batches


class Stepper:
    """`count` games, each cut off after `limit` steps if that is given."""

    def __init__(
        self, game: Game, count: int, device: Any = "cpu", limit: int | None = None, states: Array = None
    ) -> None:
        self.game = game
        self.count = check_int("num_envs", count, 1, MAX_GAMES)
        self.limit = NO_LIMIT if limit is None else check_int("max_episode_steps", limit, 1, NO_LIMIT)
        backend = backend_for(device)
        self.backend = backend
        self.table = backend.array(game.table)
        self.reset_data = backend.array(pack_reset_data(game.default_reset_data))
        self._no_actions = backend.zeros(self.count, np.int64)
        self._action_type = self._no_actions.dtype
        self._action_shape = (self.count,)
        self._launcher = Launcher(game.rules, self.count, backend)
        self._launchers = {game.rules: self._launcher}  # also for the observations of Python opponents
        self.opponents = Opponents(game)
        self.states = states
        if states is None:
            self.states = backend.allocator((self.count, game.rules.words), np.int64)()
            self.states[:] = backend.array(as_words(game.template))
            self._seed(self._streams_for(secrets.randbits(64)), slice(None))

    def copy(self, rows: np.ndarray, game: Game | None = None) -> "Stepper":
        """A stepper with copies of these rows of the states, for this game or a variant with the same state."""
        states = self.states[self.backend.array(rows)]
        copy = Stepper(game or self.game, len(rows), self.backend.device, self.limit, states)
        copy.reset_data = self.reset_data  # never changed in place
        if game is None:
            copy.opponents = self.opponents.copy()
        if len(self.table) > len(copy.table):  # the states may name an opponent that needs it
            copy.table = self.table
        return copy

    def overwrite(self, rows: np.ndarray, source: "Stepper") -> None:
        """Put the states of `source` at these rows."""
        if source.reset_data is not self.reset_data:
            overwrites_all = len(np.unique(rows)) == self.count
            if not overwrites_all and not np.array_equal(to_numpy(source.reset_data), to_numpy(self.reset_data)):
                raise UsageError("games that were reset with other options can only be restored all together")
            self.reset_data = self.backend.array(source.reset_data)
        if len(source.table) > len(self.table):
            self.table = self.backend.array(source.table)
        self.opponents.in_python = source.opponents.in_python | self.opponents.in_python
        self.states[self.backend.array(rows)] = self.backend.array(source.states)

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled code cannot be copied or pickled, so a copy builds its own and takes over the positions."""
        table = to_numpy(self.table)
        # The game's own table can have 16 MB, and the copy's game brings it along.
        variant_table = None if np.array_equal(table, self.game.table) else table
        arrays = (to_numpy(self.states), to_numpy(self.reset_data), variant_table, self.opponents)
        return type(self), (self.game, self.count, self.backend.device, self.limit), arrays

    def __setstate__(self, arrays: tuple[np.ndarray, np.ndarray, np.ndarray | None, Opponents]) -> None:
        states, reset_data, variant_table, self.opponents = arrays
        self.states[:] = self.backend.array(states)
        self.reset_data = self.backend.array(reset_data)
        if variant_table is not None:
            self.table = self.backend.array(variant_table)

    def assign_variants(self, games: Sequence[Any]) -> None:
        """Before a reset, share the states out evenly among variants of the game, such as its opponents."""
        if any(game.rules != self.game.rules for game in games):
            raise UsageError("games in one batch need the same observation and opening")
        for k, game in enumerate(games):
            self.states[k :: len(games)] = self.backend.array(as_words(game.template))
            if game.python_opponent:
                self.field("opponent")[k :: len(games)] = self.opponents.code_for(game)
        self.table = self.backend.array(max((game.table for game in games), key=len))

    def set_opponent(self, opponent: Any) -> Game:
        """From each game's next episode on. Returns the variant of the game that has this opponent."""
        recipe = self.game.recipe
        if not (self.game.two_players and recipe):
            raise UsageError("only a game for two players has an opponent")
        variant = recipe.build({**recipe.options, "opponent": opponent})
        self.opponents.announce(variant, np.unique(to_numpy(self.field("opponent"))).tolist())
        if len(variant.table) > len(self.table):
            self.table = self.backend.array(variant.table)
        return variant

    def _seat_upcoming_opponent(self, mode: int, actions: Array) -> None:
        """In the games that this launch will begin."""
        if mode in (RESET, RESTART, PLAY_OR_RESTART):
            beginning = actions != 0 if mode == RESET else self.ended()
            for name, value in self.opponents.upcoming.items():
                self.field(name)[beginning] = value
            if all((self.field(name) == value).all() for name, value in self.opponents.upcoming.items()):
                self.opponents.upcoming = {}

    def field(self, name: str) -> Array:
        """One header field of every state, as a writable view. 64-bit fields come as int64."""
        dtype, offset = self.game.rules.state.fields[name][:2]  # type: ignore[index]
        # An empty array translates NumPy's type to the device's.
        device_dtype = self.backend.empty(0, np.int64 if dtype == np.uint64 else dtype.type).dtype
        return self.states.view(device_dtype)[:, offset // dtype.itemsize]

    def records(self) -> np.ndarray:
        """The states as a structured array on the host."""
        return to_numpy(self.states).view(self.game.rules.state)[:, 0]

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of every field of the states, by name, for a checkpoint."""
        records = self.records().copy()
        fields = {name: records[name] for name in records.dtype.names or ()}
        if records["reset_offset"].any():  # the states point into it
            fields["reset_data"] = to_numpy(self.reset_data).copy()
        return fields

    def load_state_dict(self, fields: Mapping[str, np.ndarray]) -> None:
        records = self.records().copy()
        for name in records.dtype.names or ():
            records[name] = fields[name]
        self.states[:] = self.backend.array(records.view(np.int64).reshape(self.count, -1))
        if "reset_data" in fields:
            self.reset_data = self.backend.array(fields["reset_data"], np.int16)

    def prepare(self, seeds: Seeds, options: Mapping[str, Any] | None, chosen: np.ndarray) -> None:
        """Hand seeds and options to the `chosen` games, for a `RESET`. Bad ones raise and change nothing."""
        values = self.game.reset_data_for(options)
        if isinstance(seeds, Integral):
            self._seed(self._streams_for(_checked_seed(seeds))[chosen], self.backend.array(chosen))
        elif seeds is not None:
            if not isinstance(seeds, Sequence | np.ndarray) or len(seeds) != self.count:
                raise UsageError(f"seed must be a whole number or a list of {self.count}")
            given = [i for i in np.flatnonzero(chosen).tolist() if seeds[i] is not None]
            self.reseed(np.array([_checked_seed(seeds[i]) for i in given], np.uint64), given)
        offsets = self.field("reset_offset")
        if values is None:
            offsets[self.backend.array(chosen)] = 0
        else:
            packed, new_offsets = add_reset_data(to_numpy(self.reset_data), to_numpy(offsets), values, chosen)
            self.reset_data = self.backend.array(packed)
            offsets[:] = self.backend.array(new_offsets)

    def prepare_each(self, seeds: Seeds, options: Sequence[Mapping[str, Any] | None]) -> None:
        """`prepare` for all games, each with options of its own."""
        if len(options) != self.count:
            raise UsageError(f"options must be one dict or a list of {self.count}, not of {len(options)}")
        # Games that were given the same dict share its reset data, so that it is checked and stored once.
        distinct = {id(each): each for each in options if each}
        lists = [pack_reset_data(self.game.default_reset_data)]
        end = len(lists[0])
        offset_of = {}
        for key, each in distinct.items():
            if not isinstance(each, Mapping):
                raise UsageError(f"each game's options must be a dict or None, not {reprlib.repr(each)}")
            if (values := self.game.reset_data_for(each)) is not None:
                offset_of[key] = end
                lists.append(pack_reset_data(values))
                end += len(lists[-1])
        self.prepare(seeds, None, np.ones(self.count, bool))
        self.reset_data = self.backend.array(np.concatenate(lists))
        if offset_of:
            offsets = [offset_of.get(id(each), 0) for each in options]
            self.field("reset_offset")[:] = self.backend.array(offsets, np.int32)

    def reseed(self, seeds: np.ndarray, indices: Sequence[int] | np.ndarray) -> None:
        """Give uint64 `seeds` to the games at `indices`, for the episodes that they are about to begin."""
        self._seed(mix(seeds), indices)

    def _streams_for(self, seed: int) -> np.ndarray:
        return mix(np.uint64(seed) + np.arange(self.count, dtype=np.uint64))

    def _seed(self, streams: np.ndarray, where: Any) -> None:
        self.field("stream")[where] = self.backend.array(streams.view(np.int64))

    def reset(
        self, seeds: Seeds = None, options: Mapping[str, Any] | None = None, chosen: np.ndarray | None = None
    ) -> KernelResult:
        """Begin an episode in all games, or the `chosen` ones. A single seed `s` gives game i `s + i`."""
        chosen = np.ones(self.count, bool) if chosen is None else chosen
        self.prepare(seeds, options, chosen)
        return self.run(RESET, self.backend.array(chosen, np.int64))

    def step(self, actions: Any, mode: int = PLAY) -> KernelResult:
        """Check `actions`, ignoring those of ended games, and play them. An error changes nothing."""
        return self.run(mode, self.check_actions(actions))

    def check_actions(self, actions: Any) -> Array:
        """`actions` as the kernel takes them. Raises unless they can be played now."""
        if self.opponents.in_python and self.field("waiting").any():
            raise ResetNeeded("the opponent failed to reply: call reset()")
        # Most callers give just what the kernel takes, and this test is quicker than converting.
        is_ready = type(actions) is np.ndarray and actions.dtype is self._action_type and actions.flags.carray
        if not (is_ready and actions.shape == self._action_shape):
            actions = self._as_actions(actions, self.count)
        choices = self.game.rules.actions
        if self.game.strict or (self.backend.on_host and _ANY_OUTSIDE.call(actions, choices)):
            masks = self.observe().masks if self.game.strict else None
            self._check_legal(actions, masks, ~self.ended(), "action")
        return actions

    def set_positions(self, observations: Array) -> None:
        """Put each game in the position that an observation shows, from the view of the player to move."""
        observation = self.game.rules.observation
        observations = self.backend.array(observations, observation.dtype)
        if observation.restore is None or observations.shape != (self.count, *observation.shape):
            raise UsageError(f"these observations of shape {tuple(observations.shape)} do not tell the positions")
        self.states[:] = self.backend.array(as_words(self.game.template))
        flat = observations.reshape(-1)
        set_position_kernel(self.game.rules, self.backend)(self.count, self.states, flat)

    def opponent_moves(self, player: str) -> Array:
        """The moves that a built-in opponent would make in the place of whoever is to move."""
        code = self.game.players[check_choice("player", player, self.game.players)]
        actions = self.backend.empty(self.count, np.int64)
        opponent_move_kernel(self.game.rules, self.backend)(self.count, self.states, code, self.table, actions)
        return actions

    def ended(self) -> Array:
        return self.field("over") | (self.field("steps") >= self.limit)

    def restart(self) -> KernelResult:
        """Begin the next episode in the games that have ended."""
        return self.run(RESTART, self._no_actions)

    def observe(self) -> KernelResult:
        return self._launch(OBSERVE, self._no_actions, self._launcher)

    def observe_as(self, opponent: PythonOpponent) -> KernelResult:
        """With the observation that this opponent gets."""
        return self._launch(OBSERVE, self._no_actions, self._launcher_for(opponent.rules))

    def _launcher_for(self, rules: Rules) -> Launcher:
        if rules not in self._launchers:
            self._launchers[rules] = Launcher(rules, self.count, self.backend)
        return self._launchers[rules]

    def run(self, mode: int, actions: Array) -> KernelResult:
        """Launch the step kernel in one of its modes, and let Python opponents reply."""
        if self.opponents.upcoming:
            self._seat_upcoming_opponent(mode, actions)
        result = self._launch(mode, actions, self._launcher)
        if self.opponents.in_python and self.play_python_opponents():
            return self.observe()
        return result

    def play_python_opponents(self) -> bool:
        """Call the Python opponents until no game is waiting for one. Returns whether any moved."""
        waiting = self.field("waiting")  # a view, which each launch updates
        has_moved = False
        while waiting.any():
            moves = self.backend.zeros(self.count, np.int64)
            for code, variant in self.opponents.in_python.items():
                its_games = waiting & (self.field("opponent") == code)
                if count := int(its_games.sum()):
                    assert variant.python_opponent is not None
                    seen = self.observe_as(variant.python_opponent)
                    replies = variant.python_opponent.act(seen.observations[its_games], seen.masks[its_games])
                    moves[its_games] = self._as_actions(replies, count, "the opponent's replies")
                    self._check_legal(moves, seen.masks, its_games, "the opponent's reply")
            self._launch(REPLY, moves, self._launcher)
            has_moved = True
        return has_moved

    def _as_actions(self, values: Any, count: int, what: str = "actions") -> Array:
        backend = self.backend
        actions = backend.array(values)
        if actions.shape != (count,) or not backend.is_integer(actions):
            found = f"{actions.dtype} of shape {tuple(actions.shape)}"
            raise UsageError(f"{what} must be whole numbers of shape ({count},), not {found}")
        return actions if actions.dtype == self._action_type else backend.array(actions, np.int64)

    def _check_legal(self, actions: Array, masks: Array | None, active: Array, what: str) -> None:
        """Raise if a game that is `active` has an action out of range, or one that `masks` forbids."""
        actions = to_numpy(actions)
        active = to_numpy(active)
        choices = self.game.rules.actions
        bad = active & ((actions < 0) | (actions >= choices))
        cause = f"is not from 0 to {choices - 1}"
        if masks is not None and not bad.any():
            legal = to_numpy(masks)[np.arange(self.count), np.where(active, actions, 0)]
            bad = active & (legal == 0)
            cause = "is illegal in this position"
        if bad.any():
            i = int(bad.argmax())
            where = f" (environment {i})" if self.count > 1 else ""
            raise UsageError(f"{what} {actions[i]} {cause}{where}")

    def _launch(self, mode: int, actions: Array, launcher: Launcher) -> KernelResult:
        info = tuple(map(call, launcher.info))
        outputs = (launcher.observations(), launcher.masks(), launcher.rewards(), launcher.flags(), info)
        launcher.kernel(
            launcher.items, self.count, mode, self.limit, self.states, self.table, self.reset_data, actions, *outputs
        )
        return tuple.__new__(KernelResult, outputs)  # skips the NamedTuple's `__new__`, which is Python code


def _checked_seed(seed: Any) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise UsageError(f"a seed must be a whole number from 0 up, not {seed!r}")
    return int(seed) % 2**64
