"""An agent as a player in a batch of games."""

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.playing import Player
from neuro_envs.core.batch import Batch, StepResult


def agent_player(batch: Batch, agent: Agent) -> Player:
    """It sees the games by its own observation, whichever one the batch shows. It serves for one episode in each."""
    game = agent.task.game
    assert game is not None
    state = np.zeros((len(batch), agent.policy.state_size), np.float32)
    sees_the_same = game.rules.observation == batch.game.rules.observation

    def choose(step: StepResult, running: np.ndarray) -> np.ndarray:
        seen = step if sees_the_same else batch.clone(running, game=game).observe()
        rows = running if sees_the_same else slice(None)
        actions = np.zeros(len(batch), np.int64)
        masks = None if seen.masks is None else seen.masks[rows]
        if agent.policy.state_size:
            actions[running], state[running] = agent.step(seen.observations[rows], state[running], masks)
        else:
            actions[running] = agent.act(seen.observations[rows], masks)
        return actions

    return choose
