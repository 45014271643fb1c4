"""The native vector environment, for any game: NumPy arrays on the CPU, torch tensors on the GPU."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from neuro_envs.backends.base import to_numpy
from neuro_envs.backends.compiler import Array
from neuro_envs.core.env import GameEnv
from neuro_envs.core.game import readable
from neuro_envs.core.kernels import ILLEGAL, PLAY, PLAY_OR_RESTART, RESET, SUCCESS, TERMINATED, TRUNCATED
from neuro_envs.core.options import fixed_option_advice
from neuro_envs.core.seeding import ASSIGNED, VectorSeeding
from neuro_envs.core.stepper import KernelResult, Seeds, Stepper
from neuro_envs.errors import UsageError, check_choice
from neuro_envs.rendering.display import Display

# Looking up a member of an enum is slow, for something that every step does.
NEXT_STEP = AutoresetMode.NEXT_STEP
SAME_STEP = AutoresetMode.SAME_STEP
DISABLED = AutoresetMode.DISABLED


class GameVectorEnv(gym.vector.VectorEnv):
    """`num_envs` games. A subclass sets `single`, the environment that this one plays exactly like."""

    single: ClassVar[type[GameEnv]]

    def __init__(
        self,
        num_envs: int = 1,
        *,
        device: Any = "cpu",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        self._options = options
        self._max_episode_steps = max_episode_steps
        self._attributes: dict[str, tuple[Any, ...]] = {}  # the caller's own, from `set_attr`
        self.game = self.single.build_game(options)
        self.stepper = Stepper(self.game, num_envs, device, max_episode_steps)
        self.num_envs = self.stepper.count
        self.device = self.stepper.backend.device
        self.render_mode = render_mode
        if not isinstance(autoreset_mode, AutoresetMode):
            check_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.single.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space: spaces.Box = self.game.observation_space()
        self.single_action_space = self.game.action_space()
        self.observation_space = batched_box(self.single_observation_space, self.num_envs)
        self.action_space = spaces.MultiDiscrete(np.full(self.num_envs, self.game.rules.actions))
        self._display = Display(self.game.viewer, render_mode, self.metadata["render_fps"])
        self._on_host = self.stepper.backend.on_host
        self._masked = self.game.rules.masked
        self._info_keys = [(name, f"_{name}") for name, _ in self.game.rules.info_types]
        self._all_true = self.stepper.backend.array(np.ones(self.num_envs, bool))
        self._started = False

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """`seed` is a list, or a number `s` that gives environment i `s + i`."""
        chosen = options.get("reset_mask") if options else None
        if chosen is not None:
            chosen = to_numpy(chosen)
            if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
                raise UsageError(f"reset_mask must be booleans of shape ({self.num_envs},)")
            if not chosen.all():
                self._require_reset()
        starting = np.ones(self.num_envs, bool) if chosen is None else chosen
        self._prepare(seed, options, starting)
        result = self.stepper.run(RESET, self.stepper.backend.array(starting, np.int64))
        self._started = True
        info = self._info(result)
        if chosen is not None:
            info = _masked_info(info, self.stepper.backend.array(chosen.copy()))
        if self.render_mode == "human":
            self.render()
        return result.observations, info

    def _prepare(self, seed: Seeds, options: dict[str, Any] | None, starting: np.ndarray) -> None:
        """Hand the `starting` games their seeds and options. Bad ones raise and change nothing."""
        if isinstance(seed, Integral) and starting.all():
            self.stepper.prepare(seed, options, starting)
            super().reset(seed=int(seed))
            self._seeding = VectorSeeding(self.num_envs, int(seed))
            return
        if not self._started and self._seeding.assigned is None:
            self.stepper.prepare(self._seeding.seed, None, starting)  # for those to which `seed` gives none
        self.stepper.prepare(seed, options, starting)
        self._seeding.record(seed, starting)
        self._seeding.draw(self.stepper, starting)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        self._require_reset()
        mode = self.autoreset_mode
        stepper = self.stepper
        if mode is DISABLED and self._on_host and stepper.ended().any():
            raise gym.error.ResetNeeded("an episode has ended: reset it with options={'reset_mask': ...}")
        draws_seeds = self._seeding.assigned is not None
        actions = stepper.check_actions(actions)  # first, as bad ones must leave the generators alone
        if draws_seeds and mode is NEXT_STEP:
            self._seeding.draw(stepper, to_numpy(stepper.ended()))
        result = stepper.run(PLAY_OR_RESTART if mode is NEXT_STEP else PLAY, actions)
        observations = result.observations
        flags = result.flags if self._on_host else result.flags.unbind()  # torch is slow to index
        terminated = flags[TERMINATED]
        truncated = flags[TRUNCATED]
        info = self._info(result)
        if self._maybe_any(terminated):
            info["is_success"] = flags[SUCCESS]
            info["_is_success"] = terminated
            if self._masked:
                info["illegal_move"] = flags[ILLEGAL]
                info["_illegal_move"] = terminated
        if mode is SAME_STEP and self._maybe_any(ended := terminated | truncated):
            final = {"final_obs": observations, "_final_obs": ended}
            final |= {"final_info": _masked_info(info, ended), "_final_info": ended}
            if draws_seeds:
                self._seeding.draw(stepper, to_numpy(ended))
            restarted = stepper.restart()
            observations = restarted.observations
            info = self._info(restarted) | final
        if self.render_mode == "human":
            self.render()
        return observations, result.rewards, terminated, truncated, info

    def _maybe_any(self, flags: Array) -> bool:
        """`flags.any()` on the CPU. Always true on a GPU, where finding out would synchronise with the device."""
        return not self._on_host or flags.item(flags.argmax())  # several times quicker than `any`

    def _info(self, result: KernelResult) -> dict[str, Any]:
        reported = self._all_true.copy() if self._on_host else self._all_true
        info = {"action_mask": result.masks, "_action_mask": reported} if self._masked else {}
        for i, (key, mask_key) in enumerate(self._info_keys):
            info[key] = result.info[i]
            info[mask_key] = reported
        return info

    def _require_reset(self) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("there are no games yet: call reset() first")

    def set_opponent(self, opponent: Any) -> None:
        """Change the opponent, from each game's next episode on. It is anything that the option `opponent` takes."""
        self.game = self.stepper.set_opponent(opponent)
        self._options = self._options | {"opponent": opponent}

    def action_masks(self) -> Array:
        """int8 (num_envs, actions), 1 for each legal action."""
        self._require_reset()
        if self._masked:
            return self.stepper.observe().masks
        return self.stepper.backend.array(np.ones((self.num_envs, self.game.rules.actions), np.int8))

    def render(self) -> tuple[Any, ...] | None:
        self._require_reset()
        return self._display.render(map(readable, self.stepper.records()))

    @cached_property
    def _seeding(self) -> VectorSeeding:
        """Made on first use, as Gymnasium's generator is, so that copies of an unused environment play differently."""
        return VectorSeeding(self.num_envs, super().np_random_seed or 0)

    @property
    def np_random_seed(self) -> Any:
        """The `seed` that replays the episodes: a number, or a tuple if they were seeded apart. -1 if unknown."""
        return self._seeding.seed

    @property
    def np_random(self) -> np.random.Generator:
        """Once a generator is assigned to this, every episode of every sub-environment draws its seed from it."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._seeding.assign(generator)
        self._np_random = generator
        self._np_random_seed = ASSIGNED

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each sub-environment's attribute `name`, or the result of calling it if it is a method."""
        if name in ("reset", "step", "close", "unwrapped"):
            raise UsageError(f"there are no separate environments to call: use the vector environment's own {name}")
        return tuple(value(*args, **kwargs) if callable(value) else value for value in self._values_of(name))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """The same as `call(name)`, as in `SyncVectorEnv`."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set `np_random`, or an attribute of the caller's own, to one value or to a list with one for each."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise UsageError(f"set_attr takes one value or a list of {self.num_envs}, not of {len(values)}")
        if name == "np_random":
            self._seeding.assign(values)
        elif self.game.has_option(name):
            raise UsageError(f"set_attr cannot change {name!r}: {fixed_option_advice(name)}")
        elif hasattr(self.single, name) or name in vars(self._proxy):
            raise UsageError(f"set_attr cannot change {name!r}: of an environment's attributes, only np_random")
        else:
            self._attributes[name] = tuple(values)

    def _values_of(self, name: str) -> Iterator[Any]:
        """Each sub-environment's attribute. Lazy, as a method must be called while the proxy still shows its game."""
        if name in self._attributes:
            yield from self._attributes[name]
        elif name == "np_random":
            yield from map(self._seeding.generator, range(self.num_envs))
        elif name == "np_random_seed":
            yield from self._seeding.seeds
        else:
            reset_data = to_numpy(self.stepper.reset_data)
            for words in to_numpy(self.stepper.states):
                if self._started:
                    self._proxy.mirror(words, reset_data)
                yield getattr(self._proxy, name)

    @cached_property
    def _proxy(self) -> GameEnv:
        """A single environment that mirrors each game in turn, and so answers for any attribute of its class."""
        env = self.single(self.render_mode, **self._options)
        if self.spec is not None:
            options = self._options | ({"render_mode": self.render_mode} if self.render_mode else {})
            env.spec = replace(self.spec, kwargs=options, max_episode_steps=self._max_episode_steps)
        return env

    def __getstate__(self) -> dict[str, Any]:
        """Pickle would write out the bounds of `observation_space` for each game, so a copy makes its own views."""
        kept = {name: value for name, value in vars(self).items() if name != "_proxy"}
        return kept | {"observation_space": self.observation_space._np_random}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        vars(self).update(kept)
        self.observation_space = batched_box(self.single_observation_space, self.num_envs)
        self.observation_space._np_random = kept["observation_space"]

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_display"):  # older Gymnasiums also close one that failed to build
            self._display.close()
        if "_proxy" in vars(self):
            self._proxy.close()


def _masked_info(info: dict[str, Array], chosen: Array) -> dict[str, Array]:
    """`info` with zeros for the environments that are not chosen, as Gymnasium's own gives it."""
    return {key: value * (chosen if value.ndim == 1 else chosen[:, None]) for key, value in info.items()}


def batched_box(single: spaces.Box, count: int) -> spaces.Box:
    """Gymnasium's `batch_space` stores four copies of the bounds for each environment; these are views."""
    box = spaces.Box(single.low[None], single.high[None], dtype=single.dtype.type)
    box._shape = (count, *single.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(box, name, np.broadcast_to(getattr(box, name), box._shape))
    return box
