"""Tianshou: DQN learns tic-tac-toe, with the mask in the observation."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from scoring import TIC_TAC_TOE, conclude, success_rate
from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from neuro_envs.adapters.masks import MaskInObservation

GAMES = 32


def make_env() -> Any:
    # Tianshou looks for these two keys.
    return MaskInObservation(gym.make(TIC_TAC_TOE, illegal_move="raise"), "obs", "mask")


def main() -> None:
    torch.manual_seed(0)
    np.random.seed(0)
    env = make_env()
    envs = DummyVectorEnv([make_env] * GAMES)
    envs.seed(0)
    network = Net(
        state_shape=env.observation_space["obs"].shape,
        action_shape=env.action_space.n,
        hidden_sizes=[128, 128],
    )
    greedy = DiscreteQLearningPolicy(model=network, action_space=env.action_space, eps_training=0.2)
    dqn = DQN(policy=greedy, optim=AdamOptimizerFactory(lr=1e-3), gamma=0.9, target_update_freq=50)

    def policy(observations: torch.Tensor, masks: torch.Tensor) -> np.ndarray:
        return greedy(Batch(obs=Batch(obs=observations.numpy(), mask=masks.numpy()), info={})).act

    before = success_rate(policy)
    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=Collector(dqn, envs, VectorReplayBuffer(40_000, GAMES), exploration_noise=True),
            max_epochs=1,
            epoch_num_steps=40_000,
            collection_step_num_env_steps=8 * GAMES,
            update_step_num_gradient_steps_per_sample=1 / 32,
            batch_size=256,
            verbose=False,
            show_progress=False,
        )
    )
    conclude(before, success_rate(policy))


if __name__ == "__main__":
    main()
