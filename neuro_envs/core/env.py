"""The single environment, for any game."""

import inspect
import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding

from neuro_envs.backends.compiler import Array, Compiled, State
from neuro_envs.backends.memory import state_view
from neuro_envs.core.game import Game, Recipe, Rules, readable
from neuro_envs.core.kernels import NO_LIMIT, OBSERVE, PLAY, RESET, advance_rule
from neuro_envs.core.seeding import ASSIGNED, draw_seeds
from neuro_envs.core.stepper import Stepper
from neuro_envs.errors import UsageError
from neuro_envs.rendering.display import RENDER_MODES, Display

ONLY_GAME = np.ones(1, bool)  # the mask that chooses the one game of a single environment's stepper


@cache
def _compiled_step(rules: Rules) -> Compiled:
    """One game's step. It skips the batch kernel, whose launch would cost more than the step."""
    advance = advance_rule(rules)
    as_state = state_view(rules.state)
    observe = rules.observation.write
    write_mask = rules.mask
    get_info = rules.info

    def step(mode: int, action: int, arrays: Any, observation: Array, mask: Array) -> tuple[Any, ...]:
        words, table, reset_data = arrays
        s = as_state(words)
        advance(s, mode, action, NO_LIMIT, table, reset_data)
        observe(s, observation)
        write_mask(s, mask)
        return s.reward, s.over, s.success, s.illegal, get_info(s)

    return Compiled(step)


class GameEnv(gym.Env[np.ndarray, Any]):
    """One game. A subclass sets `make_game`, whose keywords are the environment's options."""

    make_game: ClassVar[Callable[..., Game]]
    metadata: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": 2}  # noqa: RUF012

    @classmethod
    def build_game(cls, options: Mapping[str, Any]) -> Game:
        known = inspect.signature(cls.make_game).parameters
        for name in options:
            if name not in known:
                raise UsageError(f"unknown option {name!r}: the options are {', '.join(known)}")
        game = cls.make_game(**options)
        if game.two_players and "opponent" not in known:
            raise UsageError("the make_game of a game for two players must take the option `opponent`")
        return game.with_recipe(Recipe(cls.build_game, dict(options), tuple(known)))

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = render_mode
        self._options = options
        self._running = self._started = False
        self._build()
        self.observation_space = self.game.observation_space()
        self.action_space = self.game.action_space()

    def _build(self) -> None:
        self.game = self.build_game(self._options)
        self._display = Display(self.game.viewer, self.render_mode, self.metadata["render_fps"])
        self._stepper = Stepper(self.game, 1)
        rules = self.game.rules
        self._step = _compiled_step(rules)
        self._observation: np.ndarray = np.empty(rules.observation.shape, rules.observation.dtype)
        self._flat_observation = self._observation.reshape(-1)
        self._mask = np.ones(rules.actions, np.int8)
        self._actions = rules.actions
        self._masked = rules.masked
        self._info_names = [name for name, _ in rules.info_types]
        self._cache_arrays()

    def _cache_arrays(self) -> None:
        """Keep the stepper's arrays in a tuple for the compiled step. Call this whenever it may have replaced one."""
        self._arrays = (self._stepper.states[0], self._stepper.table, self._stepper.reset_data)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        # Preparing takes longer than a whole game of tic-tac-toe, so plain resets skip it.
        needs_seed = not self._started or self._np_random_seed == ASSIGNED
        has_reset_data = len(self._stepper.reset_data) > 1
        if seed is not None or options or needs_seed or has_reset_data:
            self._prepare(seed, options)
        self._started = self._running = True
        observation, _, _, _, info = self._advance(RESET, action=1)  # any action but 0 chooses the game
        return observation, info

    def _prepare(self, seed: int | None, options: dict[str, Any] | None) -> None:
        """Hand the game its seed and options. Bad ones raise and change nothing."""
        if seed is not None:
            seeded = seeding.np_random(seed)
            self._stepper.prepare(seed, options, ONLY_GAME)
            self._np_random, self._np_random_seed = seeded
        elif self.np_random_seed == ASSIGNED:
            self._stepper.prepare(None, options, ONLY_GAME)
            self._stepper.reseed(draw_seeds(self.np_random, 1), [0])
        else:
            self._stepper.prepare(None if self._started else self.np_random_seed, options, ONLY_GAME)
        self._cache_arrays()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gym.error.ResetNeeded("no episode is running: call reset() before step()")
        try:
            index = operator.index(action)
        except TypeError:
            index = int(action) if isinstance(action, np.bool_) else -1
        if not 0 <= index < self._actions:
            raise UsageError(f"action must be a whole number from 0 to {self._actions - 1}, not {action!r}")
        if self.game.strict and not self._mask[index]:
            raise UsageError(f"action {index} is illegal in this position")
        return self._advance(PLAY, index)

    def _advance(self, mode: int, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        result = self._step.call(mode, action, self._arrays, self._flat_observation, self._mask)
        if self.game.python_opponent:
            self._running = False  # stays so if the opponent raises, as it is still to move
            self._stepper.play_python_opponents()
            self._running = True
            result = self._step.call(OBSERVE, 0, self._arrays, self._flat_observation, self._mask)
        reward, over, success, illegal, values = result
        info = dict(zip(self._info_names, values))  # noqa: B905 (the keyword would cost a tenth of the step)
        if self._masked:
            info["action_mask"] = self._mask.copy()
        if over:
            self._running = False
            info["is_success"] = success
            if self._masked:
                info["illegal_move"] = illegal
        if self.render_mode == "human":
            self.render()
        return self._observation.copy(), reward, over, False, info

    def action_masks(self) -> np.ndarray:
        """int8, 1 for each legal action. sb3-contrib looks for this name."""
        return self._mask.copy()

    def observe_with(self, **fields: Any) -> np.ndarray:
        """The observation if these fields of the state were different, such as `turn` for the other side's."""
        records = self._stepper.records().copy()
        for name, value in fields.items():
            records[name] = value
        observation = np.empty_like(self._observation)
        arrays = (records.view(np.int64), *self._arrays[1:])
        self._step.call(OBSERVE, 0, arrays, observation.reshape(-1), self._mask.copy())
        return observation

    def mirror(self, words: np.ndarray, reset_data: np.ndarray) -> None:
        """Show one row of a batch's states, so that a vector environment can ask this one about it."""
        self._stepper.states[0] = words
        self._stepper.reset_data = reset_data
        self._cache_arrays()
        self._started = True
        self._step.call(OBSERVE, 0, self._arrays, self._flat_observation, self._mask)

    @property
    def state(self) -> State:
        """A copy of the game's state, with its fields as attributes."""
        if not self._started:
            raise gym.error.ResetNeeded("there is no game yet: call reset() first")
        return readable(self._stepper.records()[0])

    def render(self) -> Any:
        frames = self._display.render([self.state])
        return frames[0] if frames else None

    def close(self) -> None:
        self._display.close()

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code cannot be copied or pickled, so a copy builds its own and takes over the position."""
        built = ("game", "_display", "_stepper", "_step", "_flat_observation")
        kept = {name: value for name, value in vars(self).items() if name not in built}
        return kept | {"_arrays": (self._stepper.states, self._stepper.reset_data)}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        vars(self).update(kept)
        self._build()
        states, reset_data = kept["_arrays"]
        self._stepper.states[:] = states
        self._stepper.reset_data = reset_data
        self._mask[:] = kept["_mask"]
        self._cache_arrays()
