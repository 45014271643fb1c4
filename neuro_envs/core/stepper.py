"""Many states of one game on one device. The environments and adapters are thin faces on this."""

import secrets
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded

from neuro_envs.backends.base import Backend, to_numpy
from neuro_envs.backends.compiler import Array, Compiled
from neuro_envs.core import reset_data as scripts
from neuro_envs.core.game import Game, Rules, as_words
from neuro_envs.core.kernels import (
    FLAGS,
    LOOK,
    NO_LIMIT,
    PLAY,
    REPLY,
    RESET,
    RESTART,
    advice_kernel,
    restore_kernel,
    step_kernel,
)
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


class View:
    """A batch as one set of rules observes it: the kernel, and a supply of arrays for each of its results."""

    def __init__(self, rules: Rules, count: int, backend: Backend) -> None:
        self.kernel = step_kernel(rules, backend)
        self.supplies = [
            backend.supply((count, *rules.observation.shape), rules.observation.dtype),
            backend.supply((count, rules.actions * rules.masked), np.int8),
            backend.supply((count,), backend.reward_type),
            backend.supply((FLAGS, count), np.bool_),
            *(backend.supply((count,), dtype) for _, dtype in rules.info_types),
        ]


def _any_outside(values: np.ndarray, stop: int) -> bool:
    outside = False
    for i in range(len(values)):
        outside |= (values[i] < 0) | (values[i] >= stop)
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
        self.backend = backend = backend_for(device)
        self.table = backend.array(game.table)
        self.scripts = backend.array(scripts.pack(game.script))
        self._no_actions = backend.zeros(self.count, np.int64)
        self._view = View(game.rules, self.count, backend)
        self._rival_view = View(game.python_opponent.rules, self.count, backend) if game.python_opponent else self._view
        self.states = states
        if states is None:
            self.states = backend.empty((self.count, game.rules.words), np.int64)
            self.states[:] = backend.array(as_words(game.template))
            self._seed(self._streams_for(secrets.randbits(64)), slice(None))

    def copy(self, rows: np.ndarray, game: Game | None = None) -> "Stepper":
        """A stepper with copies of these rows of the states, for this game or a variant with the same state."""
        states = self.states[self.backend.array(rows)]
        copy = Stepper(game or self.game, len(rows), self.backend.device, self.limit, states)
        copy.scripts = self.scripts  # never changed in place
        if len(self.table) > len(copy.table):  # the states may name an opponent that needs it
            copy.table = self.table
        return copy

    def overwrite(self, rows: np.ndarray, source: "Stepper") -> None:
        """Put the states of `source` at these rows."""
        if source.scripts is not self.scripts:
            if len(rows) < self.count and not np.array_equal(to_numpy(source.scripts), to_numpy(self.scripts)):
                raise UsageError("games that were reset with other options can only be restored all together")
            self.scripts = self.backend.array(source.scripts)
        if len(source.table) > len(self.table):
            self.table = self.backend.array(source.table)
        self.states[self.backend.array(rows)] = self.backend.array(source.states)

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled code cannot be copied or pickled, so a copy builds its own and takes over the positions."""
        table = to_numpy(self.table)
        dealt_table = None if np.array_equal(table, self.game.table) else table  # a game's own can have 16 MB
        arrays = (to_numpy(self.states), to_numpy(self.scripts), dealt_table)
        return type(self), (self.game, self.count, self.backend.device, self.limit), arrays

    def __setstate__(self, arrays: tuple[np.ndarray, np.ndarray, np.ndarray | None]) -> None:
        states, packed_scripts, dealt_table = arrays
        self.states[:] = self.backend.array(states)
        self.scripts = self.backend.array(packed_scripts)
        if dealt_table is not None:
            self.table = self.backend.array(dealt_table)

    def deal(self, games: Sequence[Any]) -> None:
        """Before a reset, share the states out evenly among variants of the game, such as its opponents."""
        for k, game in enumerate(games):
            if game.rules != self.game.rules or game.python_opponent != self.game.python_opponent:
                raise UsageError("games in one batch need the same observation, and built-in opponents")
            self.states[k :: len(games)] = self.backend.array(as_words(game.template))
        self.table = self.backend.array(max((game.table for game in games), key=len))

    def field(self, name: str) -> Array:
        """One header field of every state, as a writable view. 64-bit fields come as int64."""
        dtype, offset = self.game.rules.state.fields[name][:2]  # type: ignore[index]
        like = self.backend.empty(0, np.int64 if dtype == np.uint64 else dtype.type)
        return self.states.view(like.dtype)[:, offset // dtype.itemsize]

    def records(self) -> np.ndarray:
        """The states as a structured array on the host."""
        return to_numpy(self.states).view(self.game.rules.state)[:, 0]

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of every field of the states, by name, for a checkpoint."""
        records = self.records().copy()
        return {name: records[name] for name in records.dtype.names or ()}

    def load_state_dict(self, fields: Mapping[str, np.ndarray]) -> None:
        records = self.records().copy()
        for name in records.dtype.names or ():
            records[name] = fields[name]
        self.states[:] = self.backend.array(records.view(np.int64).reshape(self.count, -1))

    def prepare(self, seeds: Seeds, options: Mapping[str, Any] | None, chosen: np.ndarray) -> None:
        """Hand seeds and options to the `chosen` games, for a `RESET`. Bad ones raise and change nothing."""
        script = self.game.script_for(options)
        if isinstance(seeds, Integral):
            self._seed(self._streams_for(_checked_seed(seeds))[chosen], self.backend.array(chosen))
        elif seeds is not None:
            if not isinstance(seeds, Sequence | np.ndarray) or len(seeds) != self.count:
                raise UsageError(f"seed must be a whole number or a list of {self.count}")
            given = [i for i in np.flatnonzero(chosen).tolist() if seeds[i] is not None]
            self.reseed(np.array([_checked_seed(seeds[i]) for i in given], np.uint64), given)
        offsets = self.field("script")
        if script is None:
            offsets[self.backend.array(chosen)] = 0
        else:
            packed, moved = scripts.add(to_numpy(self.scripts), to_numpy(offsets), script, chosen)
            self.scripts = self.backend.array(packed)
            offsets[:] = self.backend.array(moved)

    def prepare_each(self, seeds: Seeds, options: Sequence[Mapping[str, Any] | None]) -> None:
        """`prepare` for all games, each with options of its own."""
        if len(options) != self.count:
            raise UsageError(f"options must be one dict or a list of {self.count}, not of {len(options)}")
        own = [self.game.script_for(each) for each in options]
        self.prepare(seeds, None, np.ones(self.count, bool))
        pieces = [scripts.pack(script) for script in (self.game.script, *own) if script is not None]
        offsets = np.zeros(self.count, np.int32)
        offsets[[script is not None for script in own]] = np.cumsum([len(piece) for piece in pieces])[:-1]
        self.scripts = self.backend.array(np.concatenate(pieces))
        self.field("script")[:] = self.backend.array(offsets)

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

    def step(self, actions: Any, order: int = PLAY) -> KernelResult:
        """Check `actions`, ignoring those of ended games, and play them. An error changes nothing."""
        return self.run(order, self.checked(actions))

    def checked(self, actions: Any) -> Array:
        """`actions` as the kernel takes them. Raises unless they can be played now."""
        if self.game.python_opponent and self.field("waiting").any():
            raise ResetNeeded("the opponent failed to reply: call reset()")
        actions = self._as_actions(actions, self.count)
        choices = self.game.rules.actions
        if self.game.strict or (self.backend.on_host and _ANY_OUTSIDE.call(actions, choices)):
            self._refuse_bad(actions, self.look().masks if self.game.strict else None, ~self.ended(), "action")
        return actions

    def restore(self, observations: Array) -> None:
        """Put each game in the position that an observation shows, from the view of the player to move."""
        seen = self.game.rules.observation
        if seen.restore is None or observations.shape != (self.count, *seen.shape):
            raise UsageError(f"these observations of shape {tuple(observations.shape)} do not tell the positions")
        self.states[:] = self.backend.array(as_words(self.game.template))
        flat = self.backend.array(observations, seen.dtype).reshape(-1)
        restore_kernel(self.game.rules, self.backend)(self.count, self.states, flat)

    def advice(self, player: str) -> Array:
        """The moves that a built-in opponent would make in the place of whoever is to move."""
        code = self.game.players[check_choice("player", player, self.game.players)]
        actions = self.backend.empty(self.count, np.int64)
        advice_kernel(self.game.rules, self.backend)(self.count, self.states, code, self.table, actions)
        return actions

    def ended(self) -> Array:
        return self.field("over") | (self.field("steps") >= self.limit)

    def restart(self) -> KernelResult:
        """Begin the next episode in the games that have ended."""
        return self.run(RESTART, self._no_actions)

    def look(self) -> KernelResult:
        return self._launch(LOOK, self._no_actions, self._view)

    def look_as_opponent(self) -> KernelResult:
        """With the observation that an opponent written in Python gets."""
        return self._launch(LOOK, self._no_actions, self._rival_view)

    def run(self, order: int, actions: Array) -> KernelResult:
        report = self._launch(order, actions, self._view)
        return self.look() if self.game.python_opponent and self.let_rival_reply() else report

    def let_rival_reply(self) -> bool:
        """Call the python_opponent until no game awaits it. Returns whether it moved."""
        python_opponent = self.game.python_opponent
        moved = False
        assert python_opponent is not None
        waiting = self.field("waiting")
        if waiting.any():
            seen = self.look_as_opponent()
            moves = self.backend.zeros(self.count, np.int64)
            moved = True
            while count := int(waiting.sum()):
                replies = python_opponent.act(seen.observations[waiting], seen.masks[waiting])
                moves[waiting] = self._as_actions(replies, count, "the opponent's replies")
                self._refuse_bad(moves, seen.masks, waiting, "the opponent's reply")
                seen = self._launch(REPLY, moves, self._rival_view)
        return moved

    def _as_actions(self, values: Any, count: int, what: str = "actions") -> Array:
        backend = self.backend
        actions = backend.array(values)
        if actions.shape != (count,) or not backend.is_whole(actions):
            found = f"{actions.dtype} of shape {tuple(actions.shape)}"
            raise UsageError(f"{what} must be whole numbers of shape ({count},), not {found}")
        return actions if actions.dtype == self._no_actions.dtype else backend.array(actions, np.int64)

    def _refuse_bad(self, actions: Array, masks: Array | None, counted: Array, what: str) -> None:
        actions = to_numpy(actions)
        counted = to_numpy(counted)
        choices = self.game.rules.actions
        bad = counted & ((actions < 0) | (actions >= choices))
        cause = f"is not from 0 to {choices - 1}"
        if masks is not None and not bad.any():
            legal = to_numpy(masks)[np.arange(self.count), np.where(counted, actions, 0)]
            bad = counted & (legal == 0)
            cause = "is illegal in this position"
        if bad.any():
            i = int(bad.argmax())
            raise UsageError(f"{what} {actions[i]} {cause}" + (f" (environment {i})" * (self.count > 1)))

    def _launch(self, order: int, actions: Array, view: View) -> KernelResult:
        results = [supply() for supply in view.supplies]
        count = self.count
        info = tuple(results[4:])
        results[4:] = (info,)
        view.kernel(count, count, order, self.limit, self.states, self.table, self.scripts, actions, *results)
        return tuple.__new__(KernelResult, results)


def _checked_seed(seed: Any) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise UsageError(f"a seed must be a whole number from 0 up, not {seed!r}")
    return int(seed) % 2**64
