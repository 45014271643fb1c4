"""Reinforcement learning: PPO, DQN and Q-learning."""
