"""An environment with its options, as agents see it."""

import inspect
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import load_env_creator

import neuro_envs
from neuro_agents.common.arguments import as_options
from neuro_agents.common.foreign_envs import EpisodeLengthGuard, portable_spec, vector_form_matches
from neuro_agents.playing import turns
from neuro_envs import UsageError
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.devices import Array, to_numpy
from neuro_envs.kit import Board, Game
from neuro_envs.registry import adopt
from neuro_envs.rendering.display import RENDER_MODES

OPENING = 2  # random moves that begin each game against an opponent who would otherwise repeat one game
NO_STEP_LIMIT = -1  # as `max_episode_steps`, to `gym.make`
FUNCTION_IDS = "Function/"  # begins the id under which a caller's function is registered

Env = str | Callable[..., gym.Env[Any, Any]]
"""A short name, a Gymnasium id, or a function that makes an environment."""


class Task:
    """Policies see observations as arrays of `shape`, and have `outputs` outputs."""

    def __init__(self, env: Env, env_kwargs: Mapping[str, Any] | None = None) -> None:
        self.env_id, self.env_kwargs = canonical(env, env_kwargs or {})
        self.options = dict(self.env_kwargs)  # with those that we add, as the environment gets them
        self.name = neuro_envs.SHORT_NAMES.get(self.env_id, lasting_id(self.env_id))
        self.game: Game | None = None
        self.observation_space: spaces.Space[Any]
        self.action_space: spaces.Space[Any]
        if self.env_id in neuro_envs.SHORT_NAMES:
            self.game = neuro_envs.make_game(self.env_id, **self.options)
            if self._needs_opening(self.game):
                self.options["opening"] = min(OPENING, self.board.longest_opening)
                self.game = neuro_envs.make_game(self.env_id, **self.options)
            self.observation_space = self.game.observation_space()
            self.action_space = self.game.action_space()
            self.render_modes = RENDER_MODES
        else:
            with self.make() as probe:
                self.observation_space = probe.observation_space
                self.action_space = probe.action_space
                self.render_modes = probe.metadata.get("render_modes", []) if _takes_render_mode(self.env_id) else []
        if not isinstance(self.action_space, spaces.Discrete | spaces.Box):
            raise UsageError(f"{self.name} has actions {self.action_space}; agents need Discrete or Box")
        if not self.observation_space.is_np_flattenable:
            raise UsageError(f"{self.name} has observations of no fixed size: {self.observation_space}")
        self.discrete = isinstance(self.action_space, spaces.Discrete)
        self.outputs = spaces.flatdim(self.action_space)
        self.is_box = isinstance(self.observation_space, spaces.Box) and self.observation_space.shape != ()
        self.input_space: Any = self.observation_space if self.is_box else spaces.flatten_space(self.observation_space)
        self.shape = tuple(map(int, self.input_space.shape or ()))

    def _needs_opening(self, game: Game) -> bool:
        opponent = self.options.get("opponent")
        if not callable(opponent) or "opening" in self.options or "opening" not in option_defaults(self.env_id):
            return False
        is_model = hasattr(opponent, "policy")
        return is_model or _replies_alike(game)

    def but(self, env: Env | None = None, /, **env_kwargs: Any) -> "Task":
        """This task on another environment, or with other options."""
        return Task(env or self.env_id, self.env_kwargs | env_kwargs) if env or env_kwargs else self

    def __reduce__(self) -> tuple[Any, ...]:
        spec = portable_spec(gym.spec(self.env_id))
        return _adopted, (spec, neuro_envs.SHORT_NAMES.get(self.env_id), self.env_kwargs)

    def make(self, **more: Any) -> gym.Env[Any, Any]:
        try:
            env = gym.make(self.env_id, **(self.options | more))
        except (TypeError, gym.error.Error, ImportError) as error:
            raise UsageError(f"cannot make {self.env_id}: {error}") from error
        return EpisodeLengthGuard(env, self.name) if self.may_never_end else env

    @cached_property
    def step_limit(self) -> int | None:
        """Where `gym.make` cuts episodes off."""
        limit = self.options.get("max_episode_steps") or gym.spec(self.env_id).max_episode_steps
        return None if limit == NO_STEP_LIMIT else limit

    @cached_property
    def may_never_end(self) -> bool:
        """A caller who has switched the step limit off has taken that risk."""
        return self.game is None and not self.step_limit and self.options.get("max_episode_steps") != NO_STEP_LIMIT

    @cached_property
    def has_vector_form(self) -> bool:
        """Whether many episodes can be stepped in one call."""
        if self.game:
            return True
        return self.is_box and vector_form_matches(self.env_id, self.options, self.observation_space, self.action_space)

    @cached_property
    def pace(self) -> float:
        """Steps in a second of real time."""
        with self.make() as env:
            frames = env.metadata.get("render_fps", 30)
        return frames / self.env_kwargs.get("frame_skip", 1)

    @property
    def board(self) -> Board:
        if not (self.game and self.game.board):
            raise UsageError(f"{self.name} is not a two-player game")
        return self.game.board

    @property
    def masked(self) -> bool:
        return self.game is not None and self.game.rules.masked

    @property
    def per_action(self) -> bool:
        return self.game is not None and self.game.rules.observation.per_action

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    def encode(self, observation: Any) -> Array:
        """One observation as an array of `shape`."""
        if self.is_box:
            return np.reshape(observation, self.shape)
        return spaces.flatten(self.observation_space, observation)

    def encode_all(self, observations: Sequence[Any]) -> np.ndarray:
        """`encode` for many observations, several times as fast."""
        if self.is_box:
            return np.array(observations).reshape(len(observations), *self.shape)
        return _flatten_all(self.observation_space, observations)

    def check_masks(self, masks: Array, actions: int | None = None) -> None:
        """For a batch of action masks. `actions` is their number on a board of another size."""
        if not self.discrete:
            raise UsageError(f"{self.name} has continuous actions, which take no action_mask")
        if masks.shape[1:] != (actions or self.outputs,):
            raise UsageError(
                f"an action_mask has shape {tuple(masks.shape[1:])}, but there are {actions or self.outputs} actions"
            )

    def decode(self, choices: Array, scores: Array, clips: bool = False) -> Array:
        """The environment's actions, from a policy's choices or, where they are continuous, its outputs."""
        space: Any = self.action_space
        if self.discrete:
            return choices + int(space.start) if space.start else choices
        return self.squash(to_numpy(scores), np, clips).astype(space.dtype).clip(space.low, space.high)

    def squash(self, scores: Array, library: Any, clips: bool = False) -> Array:
        """Continuous outputs within their bounds, by NumPy or torch: through a tanh, or if it `clips`, cut off."""
        space: Any = self.action_space
        values = scores.reshape(-1, *space.shape)
        bounded, middle, reach, low, high = map(library.asarray, (*self._action_ranges, space.low, space.high))
        if not clips:
            values = library.where(bounded, middle + reach * library.tanh(values), values)
        return values.clip(low, high)

    @cached_property
    def _action_ranges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which continuous actions have both bounds, the middle between those, and their distance from it."""
        space: Any = self.action_space
        bounded = space.bounded_below & space.bounded_above
        low = np.where(bounded, space.low, 0)
        high = np.where(bounded, space.high, 0)
        return bounded, (low + high) / 2, (high - low) / 2


def _flatten_all(space: spaces.Space[Any], items: Sequence[Any]) -> np.ndarray:
    """`spaces.flatten` of each item. The common spaces take a few array operations for all the items."""
    if isinstance(space, spaces.Box):
        return np.array(items, space.dtype).reshape(len(items), -1)
    if isinstance(space, spaces.Discrete):
        one_hots = np.zeros((len(items), space.n), space.dtype)
        one_hots[np.arange(len(items)), np.ravel(items).astype(int) - space.start] = 1
        return one_hots
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return np.concatenate([_flatten_all(part, [item[key] for item in items]) for key, part in parts], axis=1)
    flattened: list[Any] = [spaces.flatten(space, item) for item in items]
    return np.stack(flattened)


def canonical(env: Env, env_kwargs: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The id and options. Options that turn one of our ids into another, such as `level`, give that id instead."""
    spec = gym.spec(_id_of(env))
    env_kwargs = as_options(env_kwargs)
    if spec.id in neuro_envs.SHORT_NAMES and spec.kwargs.keys() & env_kwargs.keys():
        wanted = {name: env_kwargs.get(name, value) for name, value in spec.kwargs.items()}
        for other in map(gym.spec, neuro_envs.SHORT_NAMES):
            same_values = other.kwargs.keys() == wanted.keys() and all(
                np.array_equal(value, wanted[name]) for name, value in other.kwargs.items()
            )
            if other.entry_point == spec.entry_point and same_values:
                return other.id, {name: value for name, value in env_kwargs.items() if name not in wanted}
    return spec.id, dict(env_kwargs)


def _id_of(env: Any) -> str:
    if isinstance(env, str):
        if env.startswith(FUNCTION_IDS) and env not in gym.registry:
            raise UsageError(f"its environment came from the function {lasting_id(env)}: give that again, as env=...")
        return neuro_envs.resolve(env)
    if not callable(env):
        advice = ": give a function that makes it, such as lambda: Wrapper(gym.make(...))" * hasattr(env, "reset")
        raise UsageError(f"env must be a short name, a Gymnasium id or a function, not {type(env).__name__}{advice}")
    for spec in gym.registry.values():
        if spec.id.startswith(FUNCTION_IDS) and spec.entry_point == env:
            return spec.id
    # The random part keeps a stored id from meaning another function in another process.
    name = re.sub(r"\W", "", getattr(env, "__name__", type(env).__name__), flags=re.ASCII)
    env_id = f"{FUNCTION_IDS}{name}.{secrets.token_hex(4)}"
    gym.register(env_id, env, disable_env_checker=True, order_enforce=False)
    return env_id


def lasting_id(env_id: str) -> str:
    """Without the part that differs between processes."""
    return env_id.rpartition(".")[0] if env_id.startswith(FUNCTION_IDS) else env_id


def _takes_render_mode(env_id: str) -> bool:
    if not env_id.startswith(FUNCTION_IDS):
        return True
    make: Any = gym.spec(env_id).entry_point
    parameters = inspect.signature(make).parameters.values()
    return any(each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters)


@lru_cache
def option_defaults(env_id: str) -> dict[str, Any]:
    """The options of one of our games, with their defaults."""
    env_class: Any = load_env_creator(str(gym.spec(env_id).entry_point))
    return {name: option.default for name, option in inspect.signature(env_class.make_game).parameters.items()}


def first_legal_move(step: StepResult, running: Array) -> Array:
    assert step.masks is not None
    return step.masks.argmax(1)


def _replies_alike(game: Game) -> bool:
    """Whether an opponent written in Python is deterministic: the same moves against it give one game for each seat."""
    batch = Batch(game, 16)
    played = turns(batch, batch.reset(0), first_legal_move)
    return all(len(np.unique(turn.result.observations, axis=0)) <= 2 for turn in played)


def _adopted(spec: Any, short_name: str | None, env_kwargs: Mapping[str, Any]) -> Task:
    adopt(spec, short_name)
    return Task(spec.id, env_kwargs)
