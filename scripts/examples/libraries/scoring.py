"""The evaluation that all the library examples use, so that their scores can be compared."""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import neuro_envs

TIC_TAC_TOE = neuro_envs.resolve("tic-tac-toe")
TEST_SEED = 10**9  # far from the seeds of training
WIN_RATE = 0.75  # random moves win about 45% against `random`, and the first free cell about 62%

Policy = Callable[[torch.Tensor, torch.Tensor], Any]
"""From a batch of observations and of boolean masks, on the CPU, to a batch of actions."""


@torch.no_grad()
def success_rate(policy: Policy, env_id: str = TIC_TAC_TOE, episodes: int = 2000, seed: int = TEST_SEED) -> float:
    """The share of episodes that are won or passed. An illegal move loses."""
    envs: Any = gym.make_vec(env_id, episodes)
    observations, _ = envs.reset(seed=seed)
    playing = np.ones(episodes, bool)
    successes = 0
    while playing.any():
        actions = policy(torch.from_numpy(observations), torch.from_numpy(envs.action_masks()).bool())
        observations, _, ended, _, info = envs.step(actions)
        # Only the first episode of each counts, or short episodes would weigh more.
        successes += int(np.sum(playing & info.get("is_success", False)))
        playing &= ~ended
    return successes / episodes


def agent_success_rate(agent: Any) -> float:
    """The same for an agent of ours, on its own environment."""
    return success_rate(agent.act, agent.env_id)


def conclude(before: float, after: float, goal: float = WIN_RATE) -> None:
    """Print both scores, and exit with status 1 unless training reached the goal."""
    print(f"success rate: {before:.1%} before training, {after:.1%} after")
    if after < goal or after <= before:
        sys.exit(f"did not learn: the goal is {goal:.0%}, and more than before")
