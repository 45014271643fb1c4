"""The board games as PettingZoo AEC environments."""

from typing import TYPE_CHECKING, Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from neuro_envs.errors import UsageError, import_extra
from neuro_envs.registry import make_game, resolve

if TYPE_CHECKING:
    from pettingzoo import AECEnv
else:
    AECEnv = import_extra("pettingzoo", "pettingzoo").AECEnv


class BoardEnv(AECEnv):
    """`player_0` moves first. Each sees the board from its own side, and has an empty mask out of turn."""

    def __init__(self, env_id: str, **options: Any) -> None:
        super().__init__()
        if not make_game(env_id).two_players:
            raise UsageError(f"{env_id} is not a game for two players")
        for name in options.keys() & {"opponent", "seat"}:
            raise UsageError(f"{name} is no option here, as the caller moves for both players")
        self._game: Any = gym.make(resolve(env_id), opponent=None, **options).unwrapped
        self.render_mode = self._game.render_mode
        self.metadata = self._game.metadata | {"name": resolve(env_id), "is_parallelizable": False}
        self.possible_agents = ["player_0", "player_1"]
        game = cast(Any, self._game).game
        self.action_spaces = {agent: game.action_space() for agent in self.possible_agents}
        self.observation_spaces = {
            agent: spaces.Dict(observation=game.observation_space(), action_mask=spaces.Box(0, 1, (space.n,), np.int8))
            for agent, space in self.action_spaces.items()
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._seen, self._info = self._game.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        self.agent_selection = self.agents[self._info["to_play"]]

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        player, mask = self.possible_agents.index(agent), self._info["action_mask"]
        if player == self._info["to_play"]:
            return {"observation": self._seen.copy(), "action_mask": mask.copy()}
        return {"observation": self._game.observe_with(turn=player), "action_mask": np.zeros_like(mask)}

    def step(self, action: Any) -> None:
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self._seen, reward, over, _, self._info = self._game.step(action)
        self.agent_selection = self.possible_agents[self._info["to_play"] ^ over]
        if over:
            self.rewards = {mover: reward, self.agent_selection: 0.0 - reward}
            self.terminations = dict.fromkeys(self.agents, True)
            self.infos[mover] = {"illegal_move": self._info["illegal_move"]}
            self._accumulate_rewards()
        return None

    def render(self) -> Any:
        return self._game.render()

    def close(self) -> None:
        self._game.close()


def env(env_id: str, **options: Any) -> BoardEnv:
    """A two-player AEC environment, for an id or short name and the options of `gym.make`."""
    return BoardEnv(env_id, **options)
