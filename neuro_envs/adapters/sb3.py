"""Our games as a native Stable-Baselines3 `VecEnv`."""

import inspect
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from neuro_envs.core.game import Game, readable
from neuro_envs.core.kernels import ILLEGAL, RESET, SUCCESS, TERMINATED, TRUNCATED
from neuro_envs.core.options import fixed_option_advice
from neuro_envs.core.stepper import MAX_GAMES, KernelResult, Stepper
from neuro_envs.errors import UsageError, check_int
from neuro_envs.registry import make_game, resolve
from neuro_envs.rendering.display import Display

Info = dict[str, Any]

SHARED_ATTRIBUTES = ("action_space", "metadata", "observation_space", "render_mode", "spec")


class GameVecEnv(VecEnv):
    """`n_envs` games that play as a `DummyVecEnv` of the single environments does."""

    def __init__(
        self,
        env_id: str,
        n_envs: int,
        *,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        game = make_game(env_id, **options)
        self.game = game
        self.stepper = Stepper(game, check_int("n_envs", n_envs, 1, MAX_GAMES), limit=max_episode_steps)
        self._reset_columns: dict[str, np.ndarray] = {}  # the info that each running episode began with
        self.spec = gym.spec(resolve(env_id))
        self.render_mode = render_mode
        super().__init__(self.stepper.count, game.observation_space(), game.action_space())
        single: Any = load_env_creator(str(self.spec.entry_point))
        self.metadata = dict(single.metadata)
        self._display = Display(game.viewer, render_mode, single.metadata["render_fps"])
        self._masks = np.ones((self.num_envs, game.rules.actions), np.int8)
        self._actions: Any = None
        self._started = False

    @property
    def reset_infos(self) -> list[Info]:
        """Built only when asked for, as they are seldom read and short games restart all the time."""
        return self._infos(self._reset_columns, {})

    @reset_infos.setter
    def reset_infos(self, infos: list[Info]) -> None:
        """`VecEnv.__init__` assigns a list of empty dicts, which is what no columns give."""
        self._reset_columns = {}

    def reset(self) -> np.ndarray:
        if len(self._options) != self.num_envs:
            raise UsageError(f"set_options takes one dict or a list of {self.num_envs}")
        self.stepper.prepare_each(self._seeds, self._options)
        result = self.stepper.run(RESET, np.ones(self.num_envs, np.int64))
        self._reset_seeds()
        self._reset_options()
        self._reset_columns = {key: column.copy() for key, column in self._columns(result).items()}
        self._started = True
        return self._set_current(result)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self._require_reset()
        result = self.stepper.step(self._actions)
        rewards = result.rewards.astype(np.float32)
        dones = result.flags[TERMINATED] | result.flags[TRUNCATED]
        infos = self._infos(self._columns(result), {"TimeLimit.truncated": False})
        ended = dones.nonzero()[0]
        if len(ended):
            self._add_final_info([infos[i] for i in ended.tolist()], result, ended)
            result = self.stepper.restart()
            for key, column in self._columns(result).items():
                self._reset_columns[key][ended] = column.take(ended, axis=0)
        return self._set_current(result), rewards, dones, infos

    def set_opponent(self, opponent: Any) -> None:
        """Change the opponent, from each game's next episode on. It is anything that the option `opponent` takes."""
        self.game = self.stepper.set_opponent(opponent)

    def mix(self, variants: Sequence[Game]) -> None:
        """Before a reset, share the environments out evenly among variants that differ in their opponent."""
        self.stepper.assign_variants(variants)

    def state_dict(self) -> dict[str, np.ndarray]:
        """Every field of the games' states by name, for a checkpoint."""
        return self.stepper.state_dict()

    def load_state_dict(self, fields: Mapping[str, np.ndarray]) -> np.ndarray:
        """After a reset, go on from a `state_dict`. Returns the observations."""
        self.stepper.load_state_dict(fields)
        return self._set_current(self.stepper.observe())

    def _columns(self, result: KernelResult) -> dict[str, np.ndarray]:
        """The infos as one array for each key."""
        rules = self.game.rules
        columns = {name: column for (name, _), column in zip(rules.info_types, result.info, strict=True)}
        return columns | {"action_mask": result.masks} if rules.masked else columns

    def _infos(self, columns: dict[str, np.ndarray], common: Info) -> list[Info]:
        """One dict for each game. Most of a step goes here, and filling them key by key is fastest."""
        infos = list(map(dict.copy, repeat(common, self.num_envs)))
        for key, column in columns.items():
            _fill(infos, key, column.tolist() if column.ndim == 1 else column.copy())
        return infos

    def _add_final_info(self, infos: list[Info], result: KernelResult, ended: np.ndarray) -> None:
        _fill(infos, "terminal_observation", result.observations.take(ended, axis=0))
        masked = self.game.rules.masked
        flags = result.flags.take(ended, axis=1).tolist()
        for info, over, success, illegal in zip(infos, flags[TERMINATED], flags[SUCCESS], flags[ILLEGAL], strict=True):
            if over:
                info["is_success"] = success
                if masked:
                    info["illegal_move"] = illegal
            else:
                info["TimeLimit.truncated"] = True

    def _set_current(self, result: KernelResult) -> np.ndarray:
        """Make `result` the position that the caller acts on, and return its observations."""
        if self.game.rules.masked:
            self._masks[:] = result.masks
        if self.render_mode == "human":
            self._render()
        return result.observations

    def _require_reset(self) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("there are no games yet: call reset() first")

    def _render(self, indices: VecEnvIndices = None) -> list[Any]:
        self._require_reset()
        records = self.stepper.records()[list(self._get_indices(indices))]
        return list(self._display.render(map(readable, records)) or [None] * len(records))

    def _action_masks(self, indices: VecEnvIndices = None) -> list[np.ndarray]:
        return list(self._masks.copy() if indices is None else self._masks[list(self._get_indices(indices))])

    def _method(self, name: str) -> Callable[..., list[Any]]:
        methods = {"action_masks": self._action_masks, "render": self._render}
        if name not in methods:
            known = ", ".join([*SHARED_ATTRIBUTES, *methods])
            raise AttributeError(f"the environments have no {name!r}, only {known}")
        return methods[name]

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call `action_masks` or `render`."""
        return self._method(method_name)(*args, indices=indices, **kwargs)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        chosen = self._get_indices(indices)
        if attr_name in SHARED_ATTRIBUTES:
            return [getattr(self, attr_name) for _ in chosen]
        method = self._method(attr_name)
        return [partial(lambda i: method(i)[0], int(i)) for i in chosen]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if self.game.has_option(attr_name):
            raise AttributeError(f"{attr_name!r} cannot be set: {fixed_option_advice(attr_name)}")
        raise AttributeError(f"{attr_name!r} cannot be set: there are no separate environments, as a DummyVecEnv has")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[np.ndarray | None]:
        if self.render_mode == "rgb_array":
            return self._render()
        warnings.warn(f"images need render_mode='rgb_array', not {self.render_mode!r}", stacklevel=2)
        return [None] * self.num_envs

    def close(self) -> None:
        self._display.close()


class GameMonitor(VecMonitor):
    """A `VecMonitor` that visits only the ended episodes, and writes into the dicts that it is given."""

    def __init__(self, venv: GameVecEnv) -> None:
        super().__init__(venv)

    def __getstate__(self) -> dict[str, Any]:
        """Every `VecEnvWrapper` lists the members of its class, some of which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "class_attributes"}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        vars(self).update(kept, class_attributes=dict(inspect.getmembers(type(self))))

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        returns = self.episode_returns
        lengths = self.episode_lengths
        returns += rewards
        lengths += 1
        ended = dones.nonzero()[0]
        if len(ended):
            seconds = round(time.time() - self.t_start, 6)
            for i, total, length in zip(ended.tolist(), returns[ended].tolist(), lengths[ended].tolist(), strict=True):
                infos[i]["episode"] = {"r": total, "l": length, "t": seconds}
            returns[ended] = lengths[ended] = 0
            self.episode_count += len(ended)
        return observations, rewards, dones, infos


def _fill(infos: list[Info], key: str, values: Any) -> None:
    for info, value in zip(infos, values, strict=False):  # strict would make NumPy raise at its array's end
        info[key] = value


def make_vec_env(env_id: str, n_envs: int, seed: int | None = None, **options: Any) -> VecMonitor:
    """`n_envs` monitored games, for an id or short name and the options of `gym.make`.

    With a `seed`, environment i plays as a single one seeded `seed + i`.
    """
    envs = GameMonitor(GameVecEnv(env_id, n_envs, **options))
    if seed is not None:
        envs.seed(check_int("seed", seed, 0, 2**64 - 1))
    return envs
