"""The native vector environment, for any game: NumPy arrays on the CPU, torch tensors on the GPU."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from neuro_envs.core.backend import to_numpy
from neuro_envs.core.batch import Batch, Report, Seeds
from neuro_envs.core.compiler import Array
from neuro_envs.core.display import Display
from neuro_envs.core.env import GameEnv
from neuro_envs.core.game import readable
from neuro_envs.core.stepping import PLAY, PLAY_OR_RESTART
from neuro_envs.errors import UsageError, one_of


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
        self.game = self.single.build_game(options)
        self.batch = Batch(self.game, num_envs, device, max_episode_steps)
        self.num_envs, self.device, self.render_mode = (self.batch.count, self.batch.backend.device, render_mode)
        if not isinstance(autoreset_mode, AutoresetMode):
            one_of("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.single.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = self.game.observation_space()
        self.single_action_space = self.game.action_space()
        self.observation_space = batched_box(self.single_observation_space, self.num_envs)
        self.action_space = spaces.MultiDiscrete(np.full(self.num_envs, self.game.rules.actions))
        self._display = Display(self.game, render_mode, self.metadata["render_fps"])
        self._on_host, self._masked = self.batch.backend.on_host, self.game.rules.masked
        self._info_keys = [(name, f"_{name}") for name, _ in self.game.rules.info_types]
        self._everyone = self.batch.backend.array(np.ones(self.num_envs, bool))
        self._started = False

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """`seed` is a list, or a number `s` that gives environment i `s + i`."""
        chosen = options.get("reset_mask") if options else None
        if chosen is not None:
            chosen = to_numpy(chosen)
            if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
                raise UsageError(f"reset_mask must be booleans of shape ({self.num_envs},)")
            if not chosen.all():
                self._need_start()
        report = self.batch.reset(seed, options, chosen)
        super().reset(seed=seed if isinstance(seed, int) else None)
        self._started = True
        info = self._info(report)
        if chosen is not None:
            info = _only(info, self.batch.backend.array(chosen.copy()))
        if self.render_mode == "human":
            self.render()
        return report.observations, info

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        self._need_start()
        mode, batch = self.autoreset_mode, self.batch
        if mode is AutoresetMode.DISABLED and self._on_host and batch.ended().any():
            raise gym.error.ResetNeeded("an episode has ended: reset it with options={'reset_mask': ...}")
        report = batch.step(actions, PLAY_OR_RESTART if mode is AutoresetMode.NEXT_STEP else PLAY)
        observations, flags = report.observations, report.flags
        if self._on_host:  # NumPy indexes faster than it unpacks, and torch the reverse
            flags = flags[0], flags[1], flags[2], flags[3]
        terminated, truncated, success, illegal = flags
        info = self._info(report)
        if self._maybe_any(terminated):
            info["is_success"], info["_is_success"] = success, terminated
            if self._masked:
                info["illegal_move"], info["_illegal_move"] = illegal, terminated
        if mode is AutoresetMode.SAME_STEP and self._maybe_any(ended := terminated | truncated):
            final = {"final_obs": observations, "_final_obs": ended}
            final |= {"final_info": _only(info, ended), "_final_info": ended}
            fresh = batch.restart()
            observations, info = fresh.observations, self._info(fresh) | final
        if self.render_mode == "human":
            self.render()
        return observations, report.rewards, terminated, truncated, info

    def _maybe_any(self, flags: Array) -> bool:
        """Asking the GPU would stall it, so there the keys of an episode's end are always present."""
        return not self._on_host or bool(np.count_nonzero(flags))

    def _info(self, report: Report) -> dict[str, Any]:
        reported = self._everyone.copy() if self._on_host else self._everyone
        info = {"action_mask": report.masks, "_action_mask": reported} if self._masked else {}
        for i, (key, mask_key) in enumerate(self._info_keys):
            info[key], info[mask_key] = report.info[i], reported
        return info

    def _need_start(self) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("there are no games yet: call reset() first")

    def action_masks(self) -> Array:
        """int8 (num_envs, actions), 1 for each legal action."""
        self._need_start()
        if self._masked:
            return self.batch.look().masks
        return self.batch.backend.array(np.ones((self.num_envs, self.game.rules.actions), np.int8))

    def render(self) -> tuple[Any, ...] | None:
        self._need_start()
        return self._display.render(map(readable, self.batch.records()))

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_display"):  # older Gymnasiums also close one that failed to build
            self._display.close()


def _only(info: dict[str, Array], chosen: Array) -> dict[str, Array]:
    """`info` with zeros for the environments that are not chosen, as Gymnasium's own gives it."""
    return {key: value * (chosen if value.ndim == 1 else chosen[:, None]) for key, value in info.items()}


def batched_box(single: spaces.Box, count: int) -> spaces.Box:
    """Gymnasium's `batch_space` stores four copies of the bounds for each environment; these are views."""
    box = spaces.Box(single.low[None], single.high[None], dtype=single.dtype.type)
    box._shape = (count, *single.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(box, name, np.broadcast_to(getattr(box, name), box._shape))
    return box
