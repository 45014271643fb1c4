"""The board games as PettingZoo AEC environments."""

from typing import TYPE_CHECKING, Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from neuro_envs.core.kernels import NO_LIMIT
from neuro_envs.core.two_player import FIRST
from neuro_envs.errors import UsageError, check_int, import_extra
from neuro_envs.registry import make_game, resolve

if TYPE_CHECKING:
    from pettingzoo import AECEnv
else:
    AECEnv = import_extra("pettingzoo", "pettingzoo").AECEnv


class BoardEnv(AECEnv):
    """`player_0` moves first. Each sees the board from its own side, and has an empty mask out of turn.

    `max_episode_steps` counts the moves of both players.
    """

    def __init__(self, env_id: str, **options: Any) -> None:
        super().__init__()
        if not make_game(env_id).two_players:
            raise UsageError(f"{env_id} is not a game for two players")
        for name in options.keys() & {"opponent", "seat"}:
            raise UsageError(f"{name} is no option here, as the caller moves for both players")
        if (limit := options.get("max_episode_steps")) not in (None, -1):  # to `gym.make`, -1 also means no limit
            options["max_episode_steps"] = check_int("max_episode_steps", limit, 1, NO_LIMIT)
        self._env = gym.make(resolve(env_id), opponent=None, **options)  # with the wrappers that the options ask for
        self._game = cast(Any, self._env.unwrapped)
        self.render_mode = self._env.render_mode
        self.metadata = self._game.metadata | {"name": resolve(env_id), "is_parallelizable": False}
        self.possible_agents = ["player_0", "player_1"]
        game = self._game.game
        self.action_spaces = {agent: game.action_space() for agent in self.possible_agents}
        self.observation_spaces = {
            agent: spaces.Dict(observation=game.observation_space(), action_mask=spaces.Box(0, 1, (space.n,), np.int8))
            for agent, space in self.action_spaces.items()
        }
        # Some observations, such as "actions", leave out part of the position, and "flat" does not.
        flat = {"observation": "flat"} if "flat" in game.choices.get("observation", ()) else {}
        self._whole_board = type(self._game)(**game.recipe.options | flat)
        to_play = spaces.Box(0, 1, (1,), np.float32)
        self._state_parts = spaces.Tuple((self._whole_board.observation_space, to_play))
        self.state_space = spaces.flatten_space(self._state_parts)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._observation, self._info = self._env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        self.agent_selection = self.agents[self._info["to_play"]]

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        player = self.possible_agents.index(agent)
        mask = self._info["action_mask"]
        if player == self._info["to_play"]:
            return {"observation": self._observation.copy(), "action_mask": mask.copy()}
        return {"observation": self._game.observe_with(turn=player), "action_mask": np.zeros_like(mask)}

    def state(self) -> np.ndarray:
        """The "flat" observation from the side of `player_0`, and then the player to move (0 or 1)."""
        position = self._game.state
        board = self._whole_board.observe_with(**vars(position) | {"turn": FIRST})
        return np.asarray(spaces.flatten(self._state_parts, (board, position.turn)))

    def step(self, action: Any) -> None:
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self._observation, reward, over, truncated, self._info = self._env.step(action)
        self.truncations = dict.fromkeys(self.agents, truncated)
        # At the end `to_play` is the last mover, and PettingZoo expects the other player.
        self.agent_selection = self.possible_agents[self._info["to_play"] ^ over]
        if over:
            self.rewards = {mover: float(reward), self.agent_selection: 0.0 - float(reward)}
            self.terminations = dict.fromkeys(self.agents, True)
            self.infos[mover] = {"illegal_move": self._info["illegal_move"]}
            self._accumulate_rewards()
        return None

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()


def env(env_id: str, **options: Any) -> BoardEnv:
    """A two-player AEC environment, for an id or short name and the options of `gym.make`."""
    return BoardEnv(env_id, **options)
